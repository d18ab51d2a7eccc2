"""Error messages and waiting notices for the pages."""

from collections.abc import Callable

import streamlit as st

from streamx_frontend.client import BackendError

_RETRY_SECONDS = 0.3


def show_error(message: str, key: str = "") -> None:
    """Show `message` as plain text. `st.error` would render the user's names in it as Markdown."""
    st.container(key=f"problem-{key}").text(message)


def rerun_when(condition: Callable[[], object]) -> None:
    """Poll `condition` in the background, and rerun the page once it is true."""

    @st.fragment(run_every=_RETRY_SECONDS)
    def poll_condition() -> None:
        try:
            if condition():
                st.rerun()
        except BackendError:
            pass

    poll_condition()


def fetch_or_wait[T](request: Callable[[], T]) -> T:
    """Return `request()`. If it fails, show a notice and stop the script, which reruns once `request` succeeds."""
    try:
        return request()
    except BackendError as error:
        st.subheader("Waiting for the backend…", anchor=False)
        st.text(f"This page will load automatically. Last error: {error}.")
        rerun_when(lambda: request() is not None)
        st.stop()
