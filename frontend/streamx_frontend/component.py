"""Mounts the live chart component, which is built from frontend/component."""

from functools import cache
from pathlib import Path
from typing import Literal

import streamlit as st
from pydantic import BaseModel
from streamlit.components.v2.types import ComponentRenderer

from streamx_frontend.forms import Forms, build_forms
from streamx_frontend.notices import show_error

RUN_PARAMETER = "run"
MAX_COMPARED_RUNS = 8

PageName = Literal["live", "compare"]

BUNDLE_DIRECTORY = Path(__file__).parent / "bundle"
NOT_BUILT_MESSAGE = "The live charts are not built. Run `make install`, or `npm run build` in frontend/component."


class Mount(BaseModel):
    """Data that the page passes to the component, which requests everything else from the backend."""

    page: PageName
    runs: list[str]
    max_runs: int
    forms: Forms


def show_runs(page: PageName, run_ids: list[str]) -> None:
    try:
        render = _load_renderer()
    except FileNotFoundError:
        show_error(NOT_BUILT_MESSAGE)
        return
    render(key=page, data=Mount(page=page, runs=run_ids, max_runs=MAX_COMPARED_RUNS, forms=build_forms()).model_dump())


@cache
def _load_renderer() -> ComponentRenderer:
    js, css = ((BUNDLE_DIRECTORY / name).read_text(encoding="utf-8") for name in ("live.js", "live.css"))
    return st.components.v2.component("streamx_live", js=js, css=css)
