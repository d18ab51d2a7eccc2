"""The relay and access control, between a real front end and a real backend."""

import json
import socket

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.frontend.frontend_server import serve_frontend
from tests.servers import TIMEOUT_SECONDS, Server, find_free_port


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("runs"), "--no-demo", command="serve") as server:
        yield server


@pytest.fixture(scope="module")
def http(backend):
    with (
        serve_frontend(backend.url, "--allow-host", "lab.test", "--no-token") as url,
        httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def run_id(backend, http):
    run_id = http.post("/api/runs", json={"steps": 3_000, "name": "ξ"}).json()["id"]
    backend.wait_for_run(run_id, "finished")
    return run_id


def open_socket(http, path, *, host=None, origin=None):
    """Open a websocket to the test's front end on loopback, with `host` only in the handshake's Host header."""
    port = http.base_url.port
    tcp_socket = socket.create_connection(("127.0.0.1", port))
    return connect(
        f"ws://{host or '127.0.0.1'}:{port}{path}", sock=tcp_socket, origin=origin, open_timeout=TIMEOUT_SECONDS
    )


def iter_messages(stream):
    while True:
        message = stream.recv(TIMEOUT_SECONDS)
        yield json.loads(message) if isinstance(message, str) else {"type": "frame"}


@pytest.mark.parametrize("path", ["runs/{}", "runs/{}/export?format=csv", "runs/missing", "docs", "openapi.json"])
def test_a_response_passes_unchanged(backend, http, run_id, path):
    relayed, direct = (client.get(f"/api/{path.format(run_id)}") for client in (http, backend.http))
    assert (relayed.status_code, relayed.content) == (direct.status_code, direct.content)
    for header in ("content-type", "content-disposition"):
        assert relayed.headers.get(header) == direct.headers.get(header)


def test_an_error_response_keeps_its_message(http):
    response = http.post("/api/runs", json={"gama": 0.9})
    assert response.is_client_error
    assert 'Did you mean "gamma"?' in response.json()["detail"]


@pytest.mark.parametrize("host", ["localhost:9000", "lab.test"])
def test_the_pages_origin_and_host_are_not_forwarded_to_the_backend(http, host):
    assert http.get("/api/runs", headers={"host": host, "origin": f"http://{host}"}).status_code == 200


def test_the_websocket_carries_commands_and_frames_uncompressed(http, run_id):
    with open_socket(http, f"/api/runs/{run_id}/stream", origin=str(http.base_url).rstrip("/")) as stream:
        assert "sec-websocket-extensions" not in stream.response.headers
        incoming = iter_messages(stream)
        assert next(incoming)["run"]["name"] == "ξ"
        next(message for message in incoming if message["type"] == "frame")
        stream.send(json.dumps({"command": "switch_regime", "regime": "inverted", "id": "one"}))
        reply = next(message for message in incoming if message["type"] in ("reply", "error"))
        assert reply == {"type": "reply", "id": "one", "step": 3_000, "scheduled": False, "evaluation": None}


def get_close_code(connection):
    with connection as stream, pytest.raises(ConnectionClosed) as closed:
        list(iter_messages(stream))
    return closed.value.rcvd.code


def test_the_close_code_for_no_such_run_is_passed_on(http):
    assert get_close_code(open_socket(http, "/api/runs/missing/stream")) == 4404


def test_an_absent_backend_is_reported():
    with (
        serve_frontend(f"http://127.0.0.1:{find_free_port()}") as url,
        httpx.Client(base_url=url, trust_env=False) as http,
    ):
        response = http.get("/api/health", timeout=TIMEOUT_SECONDS)
        assert response.status_code == 502
        assert "backend is not answering" in response.json()["detail"]
        assert get_close_code(open_socket(http, "/api/runs/any/stream")) == 1013


@pytest.mark.parametrize("path", ["/", "/_stcore/health", "/api/health"])
@pytest.mark.parametrize("headers", [{"host": "foreign.test"}, {"origin": "http://foreign.test"}])
def test_access_control_covers_every_route(http, path, headers):
    assert http.get(path).status_code == 200
    response = http.get(path, headers=headers)
    assert response.status_code == 403
    assert "foreign.test" in response.json()["detail"]


@pytest.mark.parametrize("path", ["/_stcore/stream", "/api/runs/any/stream"])
# Streamlit by itself would accept both: any host, and any port of localhost as the origin.
@pytest.mark.parametrize("foreign", [{"host": "foreign.test"}, {"origin": "http://localhost:1"}])
def test_access_control_covers_every_socket(http, path, foreign):
    with open_socket(http, path) as accepted:
        assert accepted.response.status_code == 101
    with pytest.raises(InvalidStatus, match="403"), open_socket(http, path, **foreign):
        pass
