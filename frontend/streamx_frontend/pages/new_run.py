"""The form that starts a run. Its fields, defaults and help are those of `RunSpec` and the server's catalog."""

from collections.abc import Callable

import streamlit as st

from streamx_core.config.run_spec import RunSpec
from streamx_core.errors import InputError
from streamx_frontend.client import BackendClient, BackendError
from streamx_frontend.draft import Draft
from streamx_frontend.notices import fetch_or_wait, show_error
from streamx_frontend.pages.learner_fields import DEFAULT_PROBE_INTERVAL, Fields, LearnerForm
from streamx_frontend.pages.series_fields import show_series_fields
from streamx_frontend.parameter_inputs import format_value

# Slow enough for a person to follow. A scenario's own default is full speed.
_DEFAULT_PACE = 2_000
_DEFAULT_SERIES_SECONDS = 30
_ENVIRONMENT, _SERIES = "Environment", "CSV time series"


def show_page(backend: BackendClient, open_run: Callable[[str], None]) -> None:
    catalog, environments = fetch_or_wait(backend.get_catalog), fetch_or_wait(backend.list_environments)
    draft = Draft("new")
    # Not an `st.form`, since the agent and the file decide which other fields there are.
    with st.container(key="column"):
        # At the top, since the fields can be taller than the window.
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader("New run", anchor=False)
            kinds = [_ENVIRONMENT, _SERIES]
            kind = st.radio(
                "Learn from", kinds, horizontal=True, label_visibility="collapsed", **draft.get_options("kind")
            )
            st.button("Reset form", on_click=draft.clear)
            submitted = st.button("Start run", type="primary")
        status_area, summary_area = st.empty(), st.container(key="detail-changes")
        with st.container(border=True):
            st.markdown("**Run**")
            if kind == _SERIES:
                scenario = _show_series_inputs(draft, backend)
            else:
                scenario = _show_environment_inputs(draft, environments)
        if scenario is None:
            if submitted:
                with status_area:
                    show_error("First upload a CSV file that can be read.")
            return
        changes = LearnerForm(draft, catalog, scenario).show()
        # They may date from an earlier visit, and be too far down to see.
        summary = ", ".join(f"{name} = {format_value(value)}" for name, value in changes.items())
        summary_area.text(f"Changed below: {summary or 'nothing'}")
        if not submitted:
            return
        try:
            draft.require_valid()
            fields = {name: value for name, value in scenario.items() if value is not None}
            with status_area, st.spinner("Starting…"):
                run = backend.start_run({"probe_interval": DEFAULT_PROBE_INTERVAL} | fields | changes)
        except (InputError, BackendError) as error:
            with status_area:
                show_error(str(error))
        else:
            open_run(run.id)


def _show_environment_inputs(draft: Draft, environments: list[str]) -> Fields:
    default = RunSpec.model_fields["env"].default
    index = environments.index(default) if default in environments else 0
    return _show_row(
        [3, 3, 2, 2, 2],
        env=lambda: st.selectbox("env", environments, index, **draft.get_options("env")),
        name=lambda: draft.show_text("name", placeholder="optional") or None,
        seed=lambda: _show_count(draft, "seed"),
        steps=lambda: _show_count(draft, "steps"),
        pace=lambda: draft.show_number("pace", format_value(_DEFAULT_PACE), "full speed"),
    )


def _show_series_inputs(draft: Draft, backend: BackendClient) -> Fields | None:
    if (series := show_series_fields(draft, backend)) is None:
        return None
    default_pace = float(f"{max(series.upload.rows / _DEFAULT_SERIES_SECONDS, 10):.1g}")
    default_gamma = _format_default("gamma")
    fields = _show_row(
        [1, 1, 1, 1],
        {"gamma": "γ, the discount. A prediction looks about 1/(1 − γ) rows ahead; with 0, at the next row."},
        gamma=lambda: draft.show_number("gamma", default_gamma, default_gamma, "series-gamma"),
        name=lambda: draft.show_text("name", placeholder=series.title) or series.title,
        seed=lambda: _show_count(draft, "seed"),
        pace=lambda: draft.show_number("pace", format_value(default_pace), "full speed", f"pace-{series.file_id}"),
    )
    return fields | {"series": series.fields}


def _show_count(draft: Draft, name: str) -> int | None:
    return draft.show_integer(name, _format_default(name), placeholder=_format_default(name))


def _show_row(widths: list[int], captions: dict[str, str] | None = None, **inputs: Callable[[], object]) -> Fields:
    """Show each of `inputs` in a column, over its entry in `captions` or else its field's description."""
    values: Fields = {}
    for column, (name, show_input) in zip(st.columns(widths), inputs.items(), strict=True):
        with column:
            values[name] = show_input()
            st.caption((captions or {}).get(name) or RunSpec.model_fields[name].description)
    return values


def _format_default(name: str) -> str:
    return format_value(RunSpec.model_fields[name].default)
