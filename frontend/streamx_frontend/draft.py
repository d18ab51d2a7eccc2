"""Inputs whose values last for the whole session, even while another page or a selector hides them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypedDict

import streamlit as st

from streamx_core.errors import InputError
from streamx_frontend.number_parsing import parse_integer, parse_number

# Text is otherwise sent only on Enter or blur, and the browser's Back button causes neither.
_COMMIT_DELAY = "400ms"
_COMMIT_SCRIPT = Path(__file__).parent / "assets" / "commit_text_areas.js"


class WidgetOptions(TypedDict):
    key: str
    persist_state: Literal["session"]


class Draft:
    """The inputs of the form `name` during one script run. It collects their errors, to report them together."""

    def __init__(self, name: str) -> None:
        self._generation_key = f"{name}-generation"
        # Part of every key, so that incrementing it discards the values of hidden inputs too.
        self._prefix = f"{name}-{st.session_state.get(self._generation_key, 0)}"
        self.errors: list[str] = []

    def get_options(self, key: str) -> WidgetOptions:
        """Return the keyword arguments that make a Streamlit widget part of this draft."""
        return {"key": f"{key}-{self._prefix}", "persist_state": "session"}

    def get_value(self, key: str) -> Any:
        """Return the value of an input, even before this script run has shown it. It is None if it was never shown."""
        return st.session_state.get(self.get_options(key)["key"])

    def clear(self) -> None:
        st.session_state[self._generation_key] = st.session_state.get(self._generation_key, 0) + 1

    def show_text(self, label: str, default: str = "", placeholder: str | None = None, key: str = "") -> str:
        options = self.get_options(key or label)
        return st.text_input(label, default, placeholder=placeholder, live=_COMMIT_DELAY, **options).strip()

    def show_text_area(
        self, label: str, default: str, height: int, placeholder: str | None = None, key: str = ""
    ) -> str:
        """Show a monospaced editor."""
        text = st.text_area(
            label, default, height, placeholder=placeholder, **self.get_options(f"source-{key or label}")
        )
        st.html(f"<script>{_COMMIT_SCRIPT.read_text(encoding='utf-8')}</script>", unsafe_allow_javascript=True)
        return text

    def show_number(self, label: str, default: str = "", placeholder: str | None = None, key: str = "") -> float | None:
        return self.parse_text(parse_number, label, self.show_text(label, default, placeholder, key))

    def show_integer(self, label: str, default: str = "", placeholder: str | None = None, key: str = "") -> int | None:
        return self.parse_text(parse_integer, label, self.show_text(label, default, placeholder, key))

    def parse_text[T](self, parse: Callable[[str, str], T], label: str, text: str) -> T | None:
        """Return `parse(label, text)`. Return None if `text` is empty, or invalid, which adds to `errors`."""
        try:
            return parse(label, text) if text else None
        except InputError as error:
            self.errors.append(str(error))
            return None

    def require_valid(self) -> None:
        if self.errors:
            raise InputError("\n".join(self.errors))

    def show_uploader(self, label: str, max_bytes: int) -> st.typing.UploadedFile | None:
        """Return the latest upload. It is kept here, since Streamlit empties an uploader that it hides."""
        widget_key, file_key = (self.get_options(f"{label}-{suffix}")["key"] for suffix in ("uploader", "file"))

        def keep_file() -> None:
            st.session_state[file_key] = st.session_state[widget_key]

        is_empty = not st.file_uploader(label, key=widget_key, on_change=keep_file, max_upload_size=max_bytes // 2**20)
        file: st.typing.UploadedFile | None = st.session_state.get(file_key)
        if file and is_empty:
            st.text(f"Using {file.name}, uploaded earlier.")
        return file
