"""The list of runs: open, compare, stop, export and delete."""

import math
import re
from collections.abc import Callable

import streamlit as st
from streamlit.navigation.page import Page

from streamx_core.config.commands import Stop
from streamx_core.config.run_spec import SERIES
from streamx_core.protocol.messages import RunState
from streamx_frontend import labels
from streamx_frontend.client import BackendClient, BackendError, get_run_path
from streamx_frontend.component import MAX_COMPARED_RUNS
from streamx_frontend.notices import fetch_or_wait, show_error

_REFRESH_SECONDS = 2
_RUNS_PER_PAGE = 15
_RUN_TO_DELETE_KEY = "run_to_delete"
_SELECTED_KEY = "runs_selected"
_ERROR_KEY = "runs_error"
_BADGES = {
    "running": ":blue-badge[running]",
    "paused": ":orange-badge[paused]",
    "finished": ":gray-badge[finished]",
    "stopped": ":gray-badge[stopped]",
    "ended": ":gray-badge[ended]",
    "compiling": ":violet-badge[compiling]",
    "failed": ":red-badge[failed]",
}


def show_page(
    backend: BackendClient, open_run: Callable[[str], None], compare_runs: Callable[[list[str]], None], new_page: Page
) -> None:
    run_ids = {run.id for run in fetch_or_wait(backend.list_runs)}
    # Stored separately from the checkboxes, which lose their state when a search or another page hides their rows.
    selected = st.session_state[_SELECTED_KEY] = [
        run_id for run_id in st.session_state.get(_SELECTED_KEY, []) if run_id in run_ids
    ]
    with st.container(key="column"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader("Runs", anchor=False)
            search = st.text_input(
                "Search",
                key="runs-search",
                placeholder="Search, such as: cartpole reset critic",
                label_visibility="collapsed",
                live=True,
                width=280,
                persist_state="session",
            )
            label = f"Compare {len(selected)}" if selected else "Compare"
            if st.button(
                label, disabled=not selected, help=None if selected else f"Select up to {MAX_COMPARED_RUNS} runs."
            ):
                compare_runs(selected)
            if st.button("New run", type="primary"):
                st.switch_page(new_page)
        if message := st.session_state.pop(_ERROR_KEY, None):
            show_error(message)
        _show_list(backend, open_run, search)
    # Opened outside the list, whose refreshes would close it.
    if run := st.session_state.pop(_RUN_TO_DELETE_KEY, None):
        _confirm_deletion(backend, run)


@st.fragment(run_every=_REFRESH_SECONDS)
def _show_list(backend: BackendClient, open_run: Callable[[str], None], search: str) -> None:
    try:
        runs = [run for run in backend.list_runs() if matches_search(run, search)]
    except BackendError as error:
        show_error(str(error), "list")
        return
    if not runs:
        st.text("No run matches the search." if search.strip() else "No runs yet.")
    page_count = math.ceil(len(runs) / _RUNS_PER_PAGE)
    rows = st.container(gap="xsmall")
    page = st.selectbox("Page", range(1, page_count + 1), width=120) if page_count > 1 else 1
    with rows:
        for run in runs[(page - 1) * _RUNS_PER_PAGE : page * _RUNS_PER_PAGE]:
            _show_row(backend, open_run, run)


def matches_search(run: RunState, search: str) -> bool:
    """Return whether each term of `search` is in the run's label or status, in any order, or `search` is its id.

    A number must match whole, and "seed 3" is one term, so that it finds neither seed 13 nor a fork at step 3,000.
    """
    text = _normalize_text(f"{labels.format_full_label(run)} {labels.format_status(run)}")
    terms = re.findall(r"\bseed \d+\b|\S+", _normalize_text(search))
    return search.strip() == run.id or all(
        re.search(rf"(?<![\w.]){term}(?![\d.])", text) if re.fullmatch(r"(seed )?\d+", term) else term in text
        for term in terms
    )


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().replace(",", "").split())


def _show_row(backend: BackendClient, open_run: Callable[[str], None], run: RunState) -> None:
    with st.container(border=True, key=f"run-{run.id}"):
        checkbox, summary, status, progress, actions = st.columns([0.5, 9, 2, 4, 7], vertical_alignment="center")
        with checkbox:
            _show_compare_checkbox(run)
        with summary.container(gap=None):
            st.container(key=f"title-{run.id}").text(run.title)
            size = [] if run.disk_bytes is None else [f"{run.disk_bytes / 1e6:,.1f} MB"]
            exactness = [] if run.exact_until is None else [f"exact only before step {run.exact_until:,}"]
            details = [labels.format_details(run), labels.format_age(run.created), *size, *exactness]
            st.container(key=f"detail-{run.id}").text(" · ".join(details))
            if run.origin:
                st.container(key=f"detail-origin-{run.id}").text(labels.format_lineage(run))
        status.markdown(_BADGES[labels.format_status(run)])
        if run.stopped:
            progress.text(f"after {run.step:,} steps")
        elif run.attached and run.step >= run.steps:
            progress.text(f"{run.step:,} steps")
        else:
            fraction = run.step / run.steps if run.step < run.steps else 1.0
            progress.progress(fraction, f"{run.step:,} of {run.steps:,} steps")
        with actions.container(horizontal=True, horizontal_alignment="right", gap="xsmall"):
            if st.button("Open", key=f"open-{run.id}"):
                open_run(run.id)
            if st.button("Stop", key=f"stop-{run.id}", disabled=run.attached or run.status in ("finished", "failed")):
                _send_and_rerun(lambda: backend.send_command(run.id, Stop()))
            with st.popover("Export"):
                st.link_button("Parquet", f"{get_run_path(run.id)}/export", width="stretch")
                st.link_button("CSV", f"{get_run_path(run.id)}/export?format=csv", width="stretch")
                if not run.attached:
                    st.link_button("Scenario", f"{get_run_path(run.id)}/scenario", width="stretch")
                if run.env == SERIES:
                    st.link_button("The scenario's data", f"{get_run_path(run.id)}/data", width="stretch")
            if st.button("Delete", key=f"delete-{run.id}"):
                st.session_state[_RUN_TO_DELETE_KEY] = run
                st.rerun()
        if run.error:
            show_error(run.error, run.id)


def _show_compare_checkbox(run: RunState) -> None:
    selected: list[str] = st.session_state[_SELECTED_KEY]
    was_selected = run.id in selected
    is_at_limit = not was_selected and len(selected) >= MAX_COMPARED_RUNS
    if (
        st.checkbox("Compare", was_selected, key=f"pick-{run.id}", disabled=is_at_limit, label_visibility="collapsed")
        != was_selected
    ):
        (selected.remove if was_selected else selected.append)(run.id)
        st.rerun()


@st.dialog("Delete this run?")
def _confirm_deletion(backend: BackendClient, run: RunState) -> None:
    st.text(f"{run.title}\n{labels.format_details(run)}")
    st.text("The run and all its recorded steps will be removed from the disk. This cannot be undone.")
    with st.container(horizontal=True, horizontal_alignment="right"):
        if st.button("Cancel"):
            st.rerun()
        if st.button("Delete run", type="primary"):
            _send_and_rerun(lambda: backend.delete_run(run.id))


def _send_and_rerun(request: Callable[[], None]) -> None:
    """Call `request` and rerun the page, which shows the error if there was one."""
    try:
        request()
    except BackendError as error:
        st.session_state[_ERROR_KEY] = str(error)
    st.rerun()
