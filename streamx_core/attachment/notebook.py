"""`show_run`: a run's live page inside a notebook."""

import atexit
import html
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from streamx_core.errors import InputError, quote_value
from streamx_core.store.dashboard_address import find_dashboard
from streamx_core.store.folder import RunFolder

_START_TIMEOUT_SECONDS = 120
_MAX_OUTPUT_SHOWN = 2_000


@dataclass(frozen=True)
class RunPage:
    """A notebook displays it as a frame."""

    url: str
    height: int

    def _repr_html_(self) -> str:
        style = f"width: 100%; height: {self.height}px; border: 0"
        return f'<iframe title="Stream-X Lab" src="{html.escape(self.url)}" style="{style}"></iframe>'


def show_run(directory: str | Path, *, url: str | None = None, height: int = 720) -> RunPage:
    """Return the live page of the run in `directory`, to display in a notebook, `height` pixels tall.

    It uses the dashboard at `url`, or else the one on this machine that serves the directory's parent. If there is
    none, it starts one on a loopback port, which ends with this process.
    """
    path = Path(directory).resolve()
    RunFolder(path).require_known_format()
    if url is not None and urlsplit(url).scheme not in ("http", "https"):
        raise InputError(f"url: expected an address such as http://localhost:8501, not {quote_value(url)}")
    address = urlsplit(url or find_dashboard(path.parent) or _start_dashboard(path.parent))
    query = "&".join(filter(None, [address.query, urlencode({"run": path.name})]))
    return RunPage(address._replace(path=address.path or "/", query=query).geturl(), int(height))


def _start_dashboard(data_directory: Path) -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    flags = ["--no-demo", "--host", "127.0.0.1", "--port", str(port), "--data", str(data_directory)]
    with tempfile.TemporaryFile("a+") as output:
        # Its own session keeps it from being interrupted with a cell. It exits when its stdin closes.
        process = subprocess.Popen(
            [sys.executable, "-m", "streamx_backend.supervision.exit_with_parent", "streamx_backend", "up", *flags],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        atexit.register(process.terminate)
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            if url := find_dashboard(data_directory):
                return url
            time.sleep(0.05)
        process.terminate()
        output.seek(0)
        raise InputError(f"the dashboard for {data_directory} did not start: {output.read()[-_MAX_OUTPUT_SHOWN:]}")
