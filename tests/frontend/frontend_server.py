"""Starts the real front end by itself, so that a test can choose when its backend is there."""

import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx

from tests.servers import find_free_port, wait_until

FRONTEND_COMMAND = [sys.executable, "-m", "streamx_frontend"]


@contextmanager
def serve_frontend(backend_url, *flags):
    """Run the front end for `backend_url` in a subprocess, and yield its URL."""
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*FRONTEND_COMMAND, "--port", str(port), "--backend", backend_url, *flags]) as process:

        def is_responding():
            assert process.poll() is None, "the front end exited"
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/_stcore/health", trust_env=False).is_success

        try:
            wait_until(is_responding, "the front end to answer")
            yield url
        finally:
            process.kill()
