"""The layout that all pages share, and the navigation between them."""

from functools import partial
from pathlib import Path

import streamlit as st

from streamx_frontend.client import BackendClient
from streamx_frontend.component import RUN_PARAMETER
from streamx_frontend.pages import compare, experiments, live, new_run, runs

_ASSETS = Path(__file__).parent / "assets"


def show_app(backend: BackendClient) -> None:
    """Streamlit's entry point, called on every rerun."""
    st.set_page_config(
        page_title="Stream-X Lab",
        page_icon=_read_asset("icon.svg"),
        layout="wide",
        # The menu, which has the theme selector, appears only if it has an item.
        menu_items={"About": "**Stream-X Lab**: a live instrument for streaming deep reinforcement learning."},
    )
    st.logo(_read_asset("logo.svg"))
    st.html(_ASSETS / "pages.css")

    def open_run(run_id: str) -> None:
        st.switch_page(live_page, query_params={RUN_PARAMETER: run_id})

    def compare_runs(run_ids: list[str]) -> None:
        st.switch_page(compare_page, query_params={RUN_PARAMETER: run_ids})

    compare_page = st.Page(partial(compare.show_page, backend), title="Compare", url_path="compare")
    new_page = st.Page(partial(new_run.show_page, backend, open_run), title="New run", url_path="new")
    live_page = st.Page(partial(live.show_page, backend, new_page), title="Live", default=True)
    runs_page = st.Page(
        partial(runs.show_page, backend, open_run, compare_runs, new_page), title="Runs", url_path="runs"
    )
    experiments_page = st.Page(
        partial(experiments.show_page, backend, open_run), title="Experiments", url_path="experiments"
    )
    st.navigation([live_page, compare_page, experiments_page, runs_page, new_page], position="top").run()


def _read_asset(asset: str) -> str:
    return (_ASSETS / asset).read_text(encoding="utf-8")
