"""The form that starts an experiment."""

from collections.abc import Sequence
from pathlib import PurePath

import streamlit as st

from streamx_core.errors import InputError
from streamx_core.experiments.loading import MAX_FILE_BYTES
from streamx_core.protocol.messages import BuiltInExperiment, ExperimentDetail
from streamx_frontend.client import BackendError
from streamx_frontend.draft import Draft
from streamx_frontend.experiment_client import ExperimentClient
from streamx_frontend.notices import show_error

_BUILT_IN, _EDITED, _UPLOADED = "Built-in", "Edit a copy", "Upload a file"
_DEFAULT_BUILT_IN = "trace-reset"
_MAX_NAME_LENGTH = 80
_EDITOR_HEIGHT = 380


def show_experiment_form(
    experiments: ExperimentClient, built_ins: Sequence[BuiltInExperiment], environments: Sequence[str]
) -> ExperimentDetail | None:
    """Show the form. Return the new experiment if it was submitted and accepted."""
    draft = Draft("experiment")
    with st.container(horizontal=True, vertical_alignment="center"):
        kinds = [_BUILT_IN, _EDITED, _UPLOADED]
        kind = st.radio(
            "Start from",
            kinds,
            horizontal=True,
            label_visibility="collapsed",
            width="stretch",
            **draft.get_options("kind"),
        )
        st.button("Reset form", on_click=draft.clear)
        submitted = st.button("Start experiment", type="primary")
    status_area = st.empty()
    source, env, seeds = st.columns([3, 3, 2])
    env_placeholder, seeds_placeholder = "from the file", "from the file"
    if kind == _UPLOADED:
        with source:
            file = draft.show_uploader("experiment file", MAX_FILE_BYTES)
        fields = _read_uploaded_file(draft, file)
    else:
        by_name = {built_in.name: built_in for built_in in built_ins}
        index = list(by_name).index(_DEFAULT_BUILT_IN)
        selected = by_name[source.selectbox("built-in", by_name, index, **draft.get_options("built-in"))]
        if kind == _EDITED:
            fields = {"name": selected.name, "text": _show_editor(draft, selected.text, selected.name)}
        else:
            st.container(key="title-question").text(selected.question)
            st.container(key="detail-notes").text(selected.notes)
            fields, env_placeholder, seeds_placeholder = {"built_in": selected.name}, selected.env, str(selected.seeds)
    with seeds:
        overrides = {
            "env": env.selectbox("env", environments, None, placeholder=env_placeholder, **draft.get_options("env")),
            "seeds": draft.show_integer("seeds", placeholder=seeds_placeholder),
        }
    if not submitted:
        return None
    with status_area:
        if not fields:
            show_error("First upload an experiment file that can be read.")
            return None
        try:
            draft.require_valid()
            with st.spinner("Checking…"):
                return experiments.start(fields | overrides)
        except (InputError, BackendError) as error:
            show_error(str(error))
            return None


def _read_uploaded_file(draft: Draft, file: st.typing.UploadedFile | None) -> dict[str, str | None]:
    if file is None:
        return {}
    try:
        text = file.getvalue().decode("utf-8-sig")
    except UnicodeDecodeError:
        show_error(f"{file.name}: an experiment file must be saved as UTF-8 text", "upload")
        return {}
    name = "".join(filter(str.isprintable, PurePath(file.name).stem))[:_MAX_NAME_LENGTH].strip()
    return {"name": name or None, "text": _show_editor(draft, text, file.file_id)}


def _show_editor(draft: Draft, text: str, source: str) -> str:
    return draft.show_text_area("file (TOML)", text, _EDITOR_HEIGHT, key=source)
