"""The view of one experiment: its progress, actions and findings."""

import math
import time
from collections.abc import Callable

import streamlit as st

from streamx_core.experiments.findings import Findings
from streamx_core.protocol.messages import (
    ACTIVE_EXPERIMENT_STATUSES,
    ExperimentDetail,
    ExperimentState,
    ExperimentStatus,
)
from streamx_frontend.client import BackendError
from streamx_frontend.experiment_client import ExperimentClient, get_experiment_path
from streamx_frontend.notices import fetch_or_wait, show_error
from streamx_frontend.pages.experiment_findings import show_findings

EXPERIMENT_PARAMETER = "experiment"

_REFRESH_SECONDS = 1
# Each finished seed reruns the page, which must not clear an error before it has been read.
_ERROR_DISPLAY_SECONDS = 15
# After each analysis, wait this many times its duration before the next, since the server also serves live runs.
_BACKOFF_FACTOR = 4
_FINDINGS_KEY = "experiment_findings"
_BACKOFF_END_KEY = "experiment_backoff_end"
_ERROR_KEY = "experiment_error"
_STATUS_COLORS: dict[ExperimentStatus, str] = {
    "starting": "violet",
    "tuning": "blue",
    "running": "blue",
    "finished": "gray",
    "stopped": "orange",
    "failed": "red",
}


def navigate_to_experiment(experiment_id: str | None) -> None:
    st.query_params.from_dict({EXPERIMENT_PARAMETER: experiment_id} if experiment_id else {})
    st.rerun()


def show_badge(state: ExperimentState) -> None:
    st.markdown(f":{_STATUS_COLORS[state.status]}-badge[{state.status}]")


def show_progress(state: ExperimentState) -> None:
    remaining = "" if state.seconds_left is None else f" · about {_format_duration(state.seconds_left)} left"
    failed = f" · {state.seeds_failed:,} failed" if state.seeds_failed else ""
    st.progress(state.share, f"{state.seeds_done:,} of {state.seeds:,} seeds{failed}{remaining}")


def show_experiment(experiments: ExperimentClient, experiment_id: str, open_run: Callable[[str], None]) -> None:
    try:
        detail = experiments.get_detail(experiment_id)
    except BackendError as error:
        fetch_or_wait(experiments.list_environments)
        show_error(str(error))
        if st.button("All experiments"):
            navigate_to_experiment(None)
        return
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if st.button("All experiments", icon=":material/arrow_back:", type="tertiary"):
            navigate_to_experiment(None)
        st.space("stretch")
        _show_actions(experiments, detail)
    summary, progress = st.columns([2, 1], vertical_alignment="center", gap="large")
    with summary.container(gap=None):
        st.container(key="title-experiment").text(detail.question or detail.name)
        st.container(key="detail-experiment").text(" · ".join(filter(None, [detail.name, detail.env])))
    # Always created, so that later elements keep their position and their figures are not remounted.
    error_area = st.container()
    with error_area:
        error_id, request_error, expiry_time = st.session_state.get(_ERROR_KEY, (None, "", 0))
        if message := request_error if error_id == detail.id and time.monotonic() < expiry_time else detail.error:
            show_error(message)
    if detail.branches:
        _show_open_run_form(experiments, detail, open_run)
    with progress:
        _poll_progress(experiments, detail)
    try:
        if findings := _fetch_findings(experiments, detail):
            show_findings(findings, detail)
        elif detail.branches:
            st.text("Curves, effects and verdicts appear here as seeds finish.")
    except BackendError as error:
        with error_area:
            show_error(str(error), "findings")


def _show_actions(experiments: ExperimentClient, detail: ExperimentDetail) -> None:
    if detail.status in ACTIVE_EXPERIMENT_STATUSES:
        if st.button("Stop", help="The seeds that have finished are kept."):
            _send_and_rerun(experiments.stop, detail)
    elif detail.status != "finished" or detail.seeds_failed:
        label = "Retry failed seeds" if detail.status == "finished" else "Resume"
        if st.button(label, type="primary"):
            _send_and_rerun(experiments.resume, detail)
    for label, output in (("report.html", "report"), ("results.parquet", "results")):
        url = f"{get_experiment_path(detail.id)}/{output}"
        st.link_button(label, url, icon=":material/download:", disabled=detail.status != "finished")
    with st.popover("Delete", key="experiment-delete"):
        st.text("The experiment and all its results will be removed from the disk. This cannot be undone.")
        if st.button("Delete experiment", type="primary"):
            _send_and_rerun(experiments.delete, detail, on_success=lambda: navigate_to_experiment(None))


def _show_open_run_form(
    experiments: ExperimentClient, detail: ExperimentDetail, open_run: Callable[[str], None]
) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        seed = st.selectbox("seed", range(detail.first_seed, detail.first_seed + detail.seeds), width=110)
        branch = st.selectbox("branch", detail.branches, width=380)
        hint = "Repeats it bit for bit, with every signal, and slows down just before the fork."
        if st.button("Open as a live run", help=hint):
            _send_and_rerun(lambda _: open_run(experiments.open_as_run(detail.id, seed, branch).id), detail)


def _poll_progress(experiments: ExperimentClient, shown: ExperimentDetail) -> None:
    """Refresh the progress bar periodically. Rerun the whole page when a seed finishes or the status changes."""
    prefetched = [shown]

    @st.fragment(run_every=None if shown.status == "finished" else _REFRESH_SECONDS)
    def refresh_progress() -> None:
        try:
            detail = prefetched.pop() if prefetched else experiments.get_detail(shown.id)
        except BackendError:
            st.rerun()
        status, bar = st.columns([1, 4], vertical_alignment="center")
        with status:
            show_badge(detail)
        with bar:
            show_progress(detail)
        is_backoff_over = time.monotonic() >= st.session_state.get(_BACKOFF_END_KEY, 0)
        if detail.status != shown.status or (is_backoff_over and detail.seeds_done != shown.seeds_done):
            st.rerun()

    refresh_progress()


def _fetch_findings(experiments: ExperimentClient, detail: ExperimentDetail) -> Findings | None:
    """Return the latest findings, cached in the session, or None if no seed has finished.

    They are requested even before the first seed finishes, so that the server does its slow imports early.
    """
    if not detail.branches:
        return None
    version = detail.id, detail.started, detail.seeds_done
    if st.session_state.get(_FINDINGS_KEY, (None,))[0] != version:
        start_time = time.monotonic()
        st.session_state[_FINDINGS_KEY] = version, experiments.get_findings(detail.id)
        st.session_state[_BACKOFF_END_KEY] = time.monotonic() + _BACKOFF_FACTOR * (
            time.monotonic() - start_time
        ) * bool(detail.seeds_done)
    findings: Findings = st.session_state[_FINDINGS_KEY][1]
    return findings if findings.seeds else None


def _send_and_rerun(
    request: Callable[[str], None], detail: ExperimentDetail, on_success: Callable[[], None] = st.rerun
) -> None:
    """Call `request` with the experiment's id, then `on_success`. If it fails, rerun the page to show the error."""
    st.session_state.pop(_ERROR_KEY, None)
    try:
        request(detail.id)
    except BackendError as error:
        st.session_state[_ERROR_KEY] = detail.id, str(error), time.monotonic() + _ERROR_DISPLAY_SECONDS
        st.rerun()
    on_success()


def _format_duration(seconds: float) -> str:
    if seconds >= 5_400:
        return f"{seconds / 3_600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{math.ceil(seconds)} s"
