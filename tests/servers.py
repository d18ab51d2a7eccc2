"""Starts the real `streamx up` or `streamx serve` on a free loopback port, for tests and benchmarks.

with Server(tmp_path / "runs") as server:    # `streamx up`, with its CartPole demo run
    page.goto(server.url)
    run_id = server.start_run(steps=1_000)
    server.wait_for_run(run_id, status="finished")
    table = server.export_table(run_id)
"""

import io
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pyarrow.parquet as pq

STREAMX = [sys.executable, "-m", "streamx_backend"]
# Reached only by a failing test. It allows for a first compilation on a busy machine.
TIMEOUT_SECONDS = 180


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, description="the condition"):
    """Poll `condition()` and return its first true value. `description` is for the timeout message."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.02)
    return value


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Server:
    """A server subprocess, with `flags` as extra arguments. It can be stopped and restarted on the same port."""

    def __init__(self, data_directory, *flags, command="up", port=None, program=STREAMX):
        self.data, self.port = Path(data_directory), port or find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.arguments = [*program, command, "--port", str(self.port), "--data", str(data_directory), *map(str, flags)]
        self.http = httpx.Client(base_url=self.url, timeout=TIMEOUT_SECONDS, trust_env=False)
        self.process = None
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.stop()
        self.http.close()
        self._log.close()

    def start(self):
        self.process = subprocess.Popen(self.arguments, stdout=self._log, stderr=subprocess.STDOUT)
        try:
            wait_until(self.is_responding, "the server to answer")
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self, signal_number=signal.SIGINT):
        """Send `signal_number`, wait for the server to exit, and return its child processes that are still alive."""
        if self.process.poll() is not None:
            return []
        children = self.list_children()
        self.process.send_signal(signal_number)
        try:
            self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.process.kill()
        return [process for process in children if is_alive(process)]

    def list_children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def read_output(self):
        """Return everything that the server has printed."""
        return Path(self._log.name).read_text()

    def get_stream_url(self, run_id):
        return f"ws://127.0.0.1:{self.port}/api/runs/{run_id}/stream"

    def list_runs(self):
        return self._send_request("GET", "/api/runs").json()

    def get_run(self, run_id):
        return self._send_request("GET", f"/api/runs/{run_id}").json()

    def start_run(self, **scenario):
        return self._send_request("POST", "/api/runs", scenario).json()["id"]

    def send_command(self, run_id, command, **fields):
        return self._send_request("POST", f"/api/runs/{run_id}/commands", {"command": command, **fields}).json()

    def fork_run(self, run_id, **request):
        """Fork a run, and return the fork's detail."""
        return self.post(f"/api/runs/{run_id}/forks", **request)

    def post(self, path, **body):
        return self._send_request("POST", path, body).json()

    def find_worker(self, run_id):
        """Return the process that holds the run's lock, or None."""
        lock = str((self.data / run_id / "writer.lock").resolve())
        for child in self.list_children():
            with suppress(psutil.NoSuchProcess):
                if any(file.path == lock for file in child.open_files()):
                    return child
        return None

    def wait_for_run(self, run_id, status=None, step=0):
        """Wait until the run has `status`, if given, and has reached `step`. Return its detail."""

        def get_run_if_ready():
            run = self.get_run(run_id)
            assert run["status"] != "failed" or status == "failed", run["error"]
            return run if status in (None, run["status"]) and run["step"] >= step else None

        return wait_until(get_run_if_ready, f"{run_id} to be {status or 'active'} at step {step}")

    def export_table(self, run_id):
        """Return the run's export as a pandas DataFrame."""
        return pq.read_table(io.BytesIO(self._send_request("GET", f"/api/runs/{run_id}/export").content)).to_pandas()

    def _send_request(self, method, path, body=None):
        response = self.http.request(method, path, json=body)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response

    def is_responding(self):
        assert self.process.poll() is None, f"the server exited:\n{self.read_output()}"
        with suppress(httpx.TransportError):
            return self.http.get("/api/health").is_success
