"""The Experiments page: the form and the list, or the one experiment whose id is in the URL."""

import math
from collections.abc import Callable

import streamlit as st

from streamx_core.protocol.messages import ExperimentState
from streamx_frontend import labels
from streamx_frontend.client import BackendClient, BackendError
from streamx_frontend.experiment_client import ExperimentClient
from streamx_frontend.notices import fetch_or_wait, show_error
from streamx_frontend.pages.experiment_detail import (
    EXPERIMENT_PARAMETER,
    navigate_to_experiment,
    show_badge,
    show_experiment,
    show_progress,
)
from streamx_frontend.pages.experiment_form import show_experiment_form

_REFRESH_SECONDS = 2
_ROWS_PER_PAGE = 15


def show_page(backend: BackendClient, open_run: Callable[[str], None]) -> None:
    experiments = ExperimentClient(backend)
    with st.container(key="column"):
        if experiment_id := st.query_params.get(EXPERIMENT_PARAMETER):
            show_experiment(experiments, experiment_id, open_run)
            return
        built_ins, environments = (
            fetch_or_wait(experiments.list_built_ins),
            fetch_or_wait(experiments.list_environments),
        )
        st.subheader("Experiments", anchor=False)
        with st.container(border=True):
            if started := show_experiment_form(experiments, built_ins, environments):
                navigate_to_experiment(started.id)
        _show_list(experiments)


@st.fragment(run_every=_REFRESH_SECONDS)
def _show_list(experiments: ExperimentClient) -> None:
    try:
        states = experiments.list_states()
    except BackendError as error:
        show_error(str(error), "list")
        return
    if not states:
        st.text("No experiments yet. Start one above, or repeat a what-if from its Compare page.")
    page_count = math.ceil(len(states) / _ROWS_PER_PAGE)
    rows = st.container(gap="xsmall")
    page = st.selectbox("Page", range(1, page_count + 1), width=120) if page_count > 1 else 1
    with rows:
        for state in states[(page - 1) * _ROWS_PER_PAGE : page * _ROWS_PER_PAGE]:
            _show_row(state)


def _show_row(state: ExperimentState) -> None:
    with st.container(border=True, key=f"experiment-{state.id}"):
        summary, status, progress, action = st.columns([13, 2, 5, 2], vertical_alignment="center")
        with summary.container(gap=None):
            st.container(key=f"title-{state.id}").text(state.question or state.name)
            details = [state.name, state.env, labels.format_age(state.started)]
            st.container(key=f"detail-{state.id}").text(" · ".join(filter(None, details)))
        with status:
            show_badge(state)
        with progress:
            show_progress(state)
        if action.button("Open", key=f"open-{state.id}", width="stretch"):
            navigate_to_experiment(state.id)
