"""`python -m streamx_frontend`: serve the dashboard in front of a backend."""

import argparse
import os
from urllib.parse import urlsplit

import uvicorn

from streamx_backend.access_control import TOKEN_VARIABLE, AccessPolicy
from streamx_core.errors import InputError, quote_value
from streamx_frontend.client import BACKEND_VARIABLE, get_backend_url


def _parse_port(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 65_535):
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 65535, not {quote_value(text)}")
    return int(text)


def _parse_http_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise argparse.ArgumentTypeError(f"expected a URL such as http://127.0.0.1:8000, not {quote_value(text)}")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m streamx_frontend", description="Serve the Stream-X Lab dashboard.")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=_parse_port, default=8501, help="the port to listen on (default: %(default)s)")
    parser.add_argument(
        "--backend",
        type=_parse_http_url,
        default=get_backend_url(),
        metavar="URL",
        help=f"the backend (default: ${BACKEND_VARIABLE}, or %(default)s)",
    )
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="a host name to accept, besides loopback"
    )
    parser.add_argument("--no-token", action="store_true", help="require no token, even of other machines")
    flags = parser.parse_args()
    try:
        access = AccessPolicy.from_options(flags.host, flags.allow_host, not flags.no_token)
    except InputError as error:
        parser.error(str(error))
    if access.token and not os.environ.get(TOKEN_VARIABLE):
        print(f"The dashboard is at {access.format_url(flags.host, flags.port)}", flush=True)

    from streamx_frontend.app import create_app  # Streamlit is slow to import, so flags are checked first.

    uvicorn.run(
        create_app(flags.backend, access),
        host=flags.host,
        port=flags.port,
        # Compressing frames costs more time than it saves.
        ws_per_message_deflate=False,
        log_level="warning",
        timeout_graceful_shutdown=2,
    )


if __name__ == "__main__":
    main()
