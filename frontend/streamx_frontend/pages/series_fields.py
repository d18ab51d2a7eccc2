"""The part of the New run page that uploads a CSV file and selects the column to predict."""

from dataclasses import dataclass

import streamlit as st

from streamx_core.config.catalog import get_catalog
from streamx_core.config.run_spec import NONE, SeriesSpec
from streamx_core.protocol.upload import MAX_UPLOAD_BYTES, Upload
from streamx_frontend.client import BackendClient, BackendError
from streamx_frontend.draft import Draft
from streamx_frontend.forms import FormField, build_form
from streamx_frontend.notices import show_error
from streamx_frontend.number_parsing import parse_integer

SERIES_AGENT = next(name for name, algorithm in get_catalog().agents.items() if "prediction" in algorithm.features)

_UPLOAD_KEY = "series_upload"
_MAX_NAME_LENGTH = 80
_MAX_PROBLEMS = 3
_PARSER_OPTIONS = ("missing", "time", "order", "decimal", "header_row")
_COLUMN_OPTIONS = ("target", "inputs", "view", "learn")


@dataclass(frozen=True)
class SeriesSelection:
    file_id: str
    upload: Upload
    fields: dict[str, object]
    """A scenario's `series`."""
    title: str


def show_series_fields(draft: Draft, backend: BackendClient) -> SeriesSelection | None:
    """Show the upload and series fields. Return their values, or None until a readable file has been uploaded."""
    file = draft.show_uploader("CSV file", MAX_UPLOAD_BYTES)
    if file is None:
        agent_title = get_catalog().agents[SERIES_AGENT].title
        st.caption(
            f"A header and one row per time step. {agent_title} reads the rows in order and predicts one column."
        )
        return None
    form_fields = {field.name: field for field in build_form("series", SeriesSpec, ("recorded_means",)).fields}
    # Keyed by the file, so that one file's options never apply to the next. The widgets set them before a rerun.
    keys = {name: f"{name}-{file.file_id}" for name in (*_PARSER_OPTIONS, *_COLUMN_OPTIONS)}
    options = {name: draft.get_value(keys[name]) for name in _PARSER_OPTIONS}
    options["header_row"] = draft.parse_text(parse_integer, "header_row", (options["header_row"] or "").strip())
    options = {name: value for name, value in options.items() if value not in (None, [])}
    if draft.errors:
        show_error("\n".join(draft.errors), "options")
    if st.session_state.get(_UPLOAD_KEY, (None,))[0] != (file.file_id, options):
        try:
            with st.spinner("Reading…"):
                st.session_state[_UPLOAD_KEY] = (file.file_id, options), backend.upload_series(file, file.name, options)
        except BackendError as error:
            show_error(str(error), "upload")
            st.session_state.pop(_UPLOAD_KEY, None)
    upload: Upload | None = st.session_state.get(_UPLOAD_KEY, (None, None))[1]
    for index, problem in enumerate(upload.problems[:_MAX_PROBLEMS] if upload else ()):
        show_error(f"A column is left out: {problem}", f"column-{index}")
    _show_parser_options(draft, keys, form_fields, [str(name) for name in upload.preview[0]] if upload else [])
    if upload is None:
        return None
    _show_preview(upload)

    cells = dict(zip(_COLUMN_OPTIONS, st.columns(len(_COLUMN_OPTIONS)), strict=True))
    widgets = {name: draft.get_options(keys[name]) for name in cells}
    target = cells["target"].selectbox("target", upload.columns, len(upload.columns) - 1, **widgets["target"])
    inputs = cells["inputs"].multiselect("inputs", upload.columns, placeholder="all", **widgets["inputs"])
    inputs = inputs or (upload.columns if upload.problems else [])
    fields: dict[str, object] = {"file": upload.file, "target": target, "inputs": inputs or None, **options}
    for name in ("view", "learn"):
        fields[name] = cells[name].selectbox(name, form_fields[name].choices, **widgets[name])
    for name, cell in cells.items():
        cell.caption(form_fields[name].description)
    title = "".join(filter(str.isprintable, f"{target} in {file.name}"))[:_MAX_NAME_LENGTH].strip()
    return SeriesSelection(file.file_id, upload, fields, title)


def _show_parser_options(
    draft: Draft, keys: dict[str, str], form_fields: dict[str, FormField], names: list[str]
) -> None:
    for cell, name in zip(st.columns(len(_PARSER_OPTIONS)), _PARSER_OPTIONS, strict=True):
        options = draft.get_options(keys[name])
        with cell:
            if name in ("missing", "time"):
                choices = dict.fromkeys(
                    [*(draft.get_value(keys[name]) or ()), *(names if name == "time" else ()), NONE]
                )
                st.multiselect(name, choices, placeholder="detect", accept_new_options=True, **options)
            elif name == "header_row":
                draft.show_text(name, placeholder="detect", key=keys[name])
            else:
                st.selectbox(name, form_fields[name].choices, None, _format_choice, placeholder="detect", **options)
            st.caption(form_fields[name].description)


def _format_choice(choice: str) -> str:
    return {".": "point (1.5)", ",": "comma (1,5)"}.get(choice, choice)


def _show_preview(upload: Upload) -> None:
    import pandas as pd  # Slow to import, so it must not delay the front end's start.

    st.container(key="detail-upload").text("\n".join([f"{upload.rows:,} rows.", *upload.notes]))
    names, *rows = upload.preview
    row_numbers = [*range(1, len(rows) // 2 + 1), *range(upload.rows - (len(rows) - 1) // 2, upload.rows + 1)]
    # As text, since the grid would round the numbers, or add thousands separators to them.
    cells = [[f"{cell:.15g}" if isinstance(cell, float) else cell or "" for cell in row] for row in rows]
    # A grid needs distinct names, and a time column can also be an input.
    labels = [f"{name}{' ' * names[:index].count(name)}" for index, name in enumerate(names)]
    st.dataframe(pd.DataFrame(cells, pd.Index(row_numbers, name="row"), labels), row_height=26, height="content")
    st.caption("The oldest and the newest rows, as they were parsed. A missing value is empty.")
