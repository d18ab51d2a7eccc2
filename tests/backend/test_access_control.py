import pytest
from websockets.exceptions import InvalidStatus

from streamx_backend.access_control import AccessPolicy, is_loopback
from streamx_core import InputError
from tests.backend.viewer import Viewer


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:8501", None, 200),
        ("LOCALHOST", None, 200),
        ("127.0.0.1:9999", "http://127.0.0.1:9999", 200),
        ("[::1]:8501", "http://[::1]:8501", 200),
        ("lab.test:443", "https://lab.test", 200),
        ("other.test", None, 403),
        ("localhost.other.test", None, 403),
        ("other.test@localhost", None, 403),
        ("localhost:port", None, 403),
        ("other.test", "http://other.test", 403),
        ("localhost:8501", "http://other.test:8501", 403),
        ("localhost:8501", "http://localhost:3000", 403),
        ("localhost:8501", "null", 403),
    ],
)
def test_only_requests_for_this_host_from_its_own_pages_pass(server, host, origin, status):
    response = server.http.get("/api/health", headers={"host": host} | ({"origin": origin} if origin else {}))
    assert response.status_code == status
    assert ("detail" in response.json()) == (status == 403)


def test_a_websocket_from_a_foreign_page_is_rejected(server, idle_run):
    with pytest.raises(InvalidStatus, match="403"), Viewer(server, idle_run, origin="http://other.test"):
        pass
    with Viewer(server, idle_run, origin=server.url) as viewer:
        assert viewer.receive()["type"] == "hello"


def test_loopback_names():
    assert all(map(is_loopback, ["localhost", "127.0.0.1", "127.1.2.3", "::1"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "192.0.2.1", "localhost.test"]))


def test_a_server_that_others_can_reach_has_a_token(monkeypatch):
    monkeypatch.delenv("STREAMX_TOKEN", raising=False)
    assert AccessPolicy.from_options("127.0.0.1", []).token is None
    tokens = {
        AccessPolicy.from_options(*options).token
        for options in [("0.0.0.0", []), ("::", []), ("127.0.0.1", ["lab.test"])]
    }
    assert [len(token) for token in tokens] == [48] * 3
    assert AccessPolicy.from_options("0.0.0.0", ["lab.test"], use_token=False).token is None
    monkeypatch.setenv("STREAMX_TOKEN", "my-own-long-token")
    assert AccessPolicy.from_options("::1", []).format_url("::1", 80) == "http://[::1]:80/?token=my-own-long-token"
    monkeypatch.setenv("STREAMX_TOKEN", "short")
    with pytest.raises(InputError, match="STREAMX_TOKEN: expected 16"):
        AccessPolicy.from_options("127.0.0.1", [])
