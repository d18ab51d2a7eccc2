"""One run, live. The component puts its id in the URL, so that a reload or a copied link shows the same run."""

import streamlit as st
from streamlit.navigation.page import Page

from streamx_frontend.client import BackendClient
from streamx_frontend.component import RUN_PARAMETER, show_runs
from streamx_frontend.notices import fetch_or_wait, rerun_when

_LAST_SEEN_KEY = "last_run"


def show_page(backend: BackendClient, new_page: Page) -> None:
    run_id = st.query_params.get(RUN_PARAMETER) or _choose_run(backend)
    if run_id is None:
        st.subheader("No runs yet", anchor=False)
        st.page_link(new_page, label="Start a run", icon=":material/add:")
        rerun_when(backend.list_runs)
        return
    st.session_state[_LAST_SEEN_KEY] = run_id
    show_runs("live", [run_id])


def _choose_run(backend: BackendClient) -> str | None:
    """Return the id of the run that this tab showed last.

    Otherwise prefer running runs, then paused ones, then non-forks, then the newest.
    """
    runs = fetch_or_wait(backend.list_runs)
    last_seen = st.session_state.get(_LAST_SEEN_KEY)
    best = max(
        runs,
        key=lambda run: (run.id == last_seen, run.status == "running", run.status == "paused", not run.origin),
        default=None,
    )
    return None if best is None else best.id
