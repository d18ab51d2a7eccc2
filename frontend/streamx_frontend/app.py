"""The front end as one ASGI application: access control, then the API relay and Streamlit."""

from functools import partial

import streamlit as st
from starlette.middleware import Middleware
from streamlit.web.bootstrap import load_config_options

from streamx_backend.access_control import AccessMiddleware, AccessPolicy
from streamx_frontend.client import BackendClient, get_backend_url
from streamx_frontend.experiment_figure import PLOTLY_ROUTE
from streamx_frontend.navigation import show_app
from streamx_frontend.relay import Relay

_STREAMLIT_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "minimal",
    "client.showErrorLinks": False,
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.enableAgentApi": False,
    # A full garbage collection after each script run would block the relay, which shares this process.
    "runner.postScriptGC": False,
    "theme.baseFontSize": 14,
    "theme.baseRadius": "6px",
    "theme.paddingTop": "0",
    "theme.paddingBottom": "10px",
    "theme.light.primaryColor": "#0b6bb0",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f2f4f7",
    "theme.light.textColor": "#1c2430",
    "theme.light.borderColor": "#d9dee6",
    "theme.dark.primaryColor": "#2b7fc3",
    "theme.dark.backgroundColor": "#10141b",
    "theme.dark.secondaryBackgroundColor": "#1b212b",
    "theme.dark.textColor": "#e4e8ee",
    "theme.dark.borderColor": "#303947",
}


def create_app(backend: str | None = None, access: AccessPolicy | None = None) -> st.App:
    """Return the dashboard for the backend at the URL `backend`. Both use the token of `access`.

    The defaults come from STREAMX_BACKEND and STREAMX_TOKEN.
    """
    url, access = (backend or get_backend_url()).rstrip("/"), access or AccessPolicy.from_options("localhost", ())
    relay = Relay(url, access.headers)
    app = st.App(
        partial(show_app, BackendClient(url, access.headers)),
        routes=[*relay.routes, PLOTLY_ROUTE],
        lifespan=relay.lifespan,
        # Runs before Streamlit's own middleware and routes, so it covers Streamlit's socket too.
        middleware=[Middleware(AccessMiddleware, access=access)],
    )
    load_config_options(_STREAMLIT_OPTIONS)
    return app
