"""Mounts a figure that is updated in place, and serves the Plotly that draws it."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version

import streamlit as st
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from streamlit.components.v2.types import ComponentRenderer

from streamx_core.experiments.reporting.figures import Figure
from streamx_frontend.component import BUNDLE_DIRECTORY, NOT_BUILT_MESSAGE
from streamx_frontend.notices import show_error

_PLOTLY_FILE = f"plotly-{version('plotly')}.js"


def _serve_plotly(_: Request) -> Response:
    from plotly.offline import get_plotlyjs

    # Compression would block the relay, which shares this process.
    headers = {"Cache-Control": "max-age=31536000, immutable", "Content-Encoding": "identity"}
    return Response(get_plotlyjs(), media_type="text/javascript", headers=headers)


PLOTLY_ROUTE = Route(f"/{_PLOTLY_FILE}", _serve_plotly)


def show_figure(figure: Figure, name: str, key: str, rows: Sequence[Sequence[object]]) -> None:
    """Draw `figure` in the element `key`. The zoom and hidden lines persist while `name` is unchanged.

    `rows` are the header and the rows of its CSV download.
    """
    try:
        render = _load_renderer()
    except FileNotFoundError:
        show_error(NOT_BUILT_MESSAGE, key)
        return
    data = {"library": _PLOTLY_FILE, "name": name, "figure": figure, "rows": rows}
    render(key=key, data=data, height=figure["layout"]["height"])


@cache
def _load_renderer() -> ComponentRenderer:
    js = (BUNDLE_DIRECTORY / "figure.js").read_text(encoding="utf-8")
    # Plotly puts its styles in the document's head.
    return st.components.v2.component("streamx_figure", js=js, isolate_styles=False)
