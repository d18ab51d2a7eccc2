"""A server reached directly, and through an SSH tunnel and nginx as the docs set them up."""

import getpass
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.servers import Server, find_free_port, wait_until


@pytest.fixture(scope="module")
def token_server(tmp_path_factory):
    """A server that requires a token, and the token that it printed."""
    with Server(tmp_path_factory.mktemp("guarded"), "--allow-host", "lab.test") as server:
        yield server, wait_until(lambda: re.search(r"http://\S+\?token=(\w+)", server.read_output()))[1]


def test_pages_api_and_websockets_need_the_token(token_server):
    server, token = token_server
    for path in ("/", "/runs", "/api/runs", "/_stcore/health", f"/api/runs?token={token[:-1]}", "/?token=é"):
        assert server.http.get(path).status_code == 401, path
    assert server.http.post("/api/runs", json={}, headers={"authorization": ""}).status_code == 401
    bearer = {"authorization": f"Bearer {token}"}
    assert server.http.get("/api/runs", headers=bearer | {"origin": "http://other.test"}).status_code == 403
    (run,) = server.http.get("/api/runs", headers=bearer | {"host": "any.test"}).json()
    for url in (server.get_stream_url(run["id"]), f"ws://127.0.0.1:{server.port}/_stcore/stream"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(url, proxy=None)
    with connect(f"{server.get_stream_url(run['id'])}?token={token}", proxy=None) as socket:
        assert '"hello"' in socket.recv()
    (backend,) = [child.cmdline() for child in server.list_children() if "--backend" in child.cmdline()]
    assert token not in " ".join(backend)
    assert httpx.get(f"{backend[backend.index('--backend') + 1]}/api/runs", trust_env=False).status_code == 401


@pytest.mark.slow
def test_token_is_removed_from_the_url(token_server, page, live):
    server, token = token_server
    live.open(f"{server.url}/?token={token}")
    assert token not in page.url
    page.reload()
    live.get_button("inverted").click()
    live.wait_for_reply("Switch to inverted")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not on the path")
def test_dashboard_works_behind_nginx_with_a_base_path(token_server, page, live, tmp_path):
    (server, token), port = token_server, find_free_port()
    location = re.search(r"```nginx\n(.*?)```", Path("docs/guides/access.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    temp_paths = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = f"server {{ listen 127.0.0.1:{port}; {location.replace('8501', str(server.port))} }}"
    settings = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temp_paths} {site} }}"
    (tmp_path / "nginx.conf").write_text(settings)
    url = f"http://127.0.0.1:{port}/lab/"

    def is_rejected():
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False).status_code == 401

    with subprocess.Popen(["nginx", "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]) as nginx:
        try:
            wait_until(is_rejected, "nginx to answer")
            page.goto(f"{url}runs?token={token}")
            expect(page.get_by_text("CartPole-v1").first).to_be_attached()
            assert page.url == f"{url}runs"
            page.get_by_role("link", name="Live").click()
            live.get_button("heavy").click()
            live.wait_for_reply("Switch to heavy")
            assert page.url.startswith(f"{url}?run=")
        finally:
            nginx.terminate()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("sshd"), reason="sshd is not on the path")
def test_dashboard_works_through_an_ssh_tunnel(server, page, live, tmp_path):
    key, port = tmp_path / "key", find_free_port()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    # An sshd for this one connection, which uses its standard input and listens on no port.
    sshd = f"{shutil.which('sshd')} -i -f /dev/null -h {key} -o AuthorizedKeysFile={key}.pub -o StrictModes=no"
    options = [f"ProxyCommand={sshd}", f"UserKnownHostsFile={tmp_path / 'known'}", "StrictHostKeyChecking=accept-new"]
    ssh = ["ssh", "-F", "none", "-N", "-i", key, "-oBatchMode=yes", *(f"-o{option}" for option in options)]
    server.start_run(pace=2_000)

    def is_responding():
        assert tunnel.poll() is None, "ssh exited"
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/api/health", trust_env=False).is_success

    with subprocess.Popen([*ssh, "-L", f"{port}:localhost:{server.port}", f"{getpass.getuser()}@localhost"]) as tunnel:
        try:
            wait_until(is_responding, "the tunnel to open")
            live.open(f"http://127.0.0.1:{port}")
            live.get_button("heavy").click()
            step = live.wait_for_reply("Switch to heavy")
            live.wait_until_drawn(lambda drawn: drawn["step"] > step)
        finally:
            tunnel.terminate()
