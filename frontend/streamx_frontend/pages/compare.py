"""Several runs on shared axes. Their ids are in the URL."""

import streamlit as st

from streamx_frontend import labels
from streamx_frontend.client import BackendClient
from streamx_frontend.component import MAX_COMPARED_RUNS, RUN_PARAMETER, show_runs
from streamx_frontend.notices import fetch_or_wait, show_error

_LAST_SEEN_KEY = "last_comparison"


def show_page(backend: BackendClient) -> None:
    run_ids = list(dict.fromkeys(filter(None, st.query_params.get_all(RUN_PARAMETER))))
    if 0 < len(run_ids) <= MAX_COMPARED_RUNS:
        st.session_state[_LAST_SEEN_KEY] = run_ids
        show_runs("compare", run_ids)
        return
    runs = {run.id: labels.format_full_label(run) for run in fetch_or_wait(backend.list_runs)}
    with st.container(key="column"):
        st.subheader("Compare runs", anchor=False)
        if run_ids:
            show_error(f"At most {MAX_COMPARED_RUNS} runs can be compared, and this URL names {len(run_ids)}.")
        st.text("Choose runs to overlay. To compare a run with and without an intervention, click a Live chart.")
        last_seen = [run_id for run_id in st.session_state.get(_LAST_SEEN_KEY, []) if run_id in runs]
        selected = st.multiselect(
            "Runs", runs, last_seen, format_func=runs.__getitem__, max_selections=MAX_COMPARED_RUNS
        )
        if st.button("Compare", type="primary", disabled=not selected):
            st.query_params[RUN_PARAMETER] = selected
            st.rerun()
