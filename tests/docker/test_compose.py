"""docker-compose.yml under a Docker engine, as a project of its own, with its own port, volume and plugins.

With STREAMX_IMAGES_ARE_BUILT=1, the images streamx-lab-test-backend and streamx-lab-test-frontend are used as they are.
"""

import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.browser.live_page import LivePage
from tests.servers import TIMEOUT_SECONDS, find_free_port, wait_until

CHECKOUT = Path(__file__).parents[2]
TIMEOUT_MS = TIMEOUT_SECONDS * 1_000

pytestmark = pytest.mark.install


def has_docker_engine():
    return shutil.which("docker") and all(
        subprocess.run(["docker", *arguments], capture_output=True).returncode == 0
        for arguments in (["compose", "version"], ["ps"])
    )


class ComposeProject:
    def __init__(self, plugin_directory):
        port = find_free_port()
        self.url, self.plugin_directory = f"http://127.0.0.1:{port}", plugin_directory
        self._variables = {"STREAMX_PORT": str(port), "STREAMX_PLUGINS": str(plugin_directory)}

    def run_compose(self, *arguments, check=True):
        command = ["docker", "compose", "--project-name", "streamx-lab-test", *arguments]
        result = subprocess.run(command, cwd=CHECKOUT, env=os.environ | self._variables, capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result

    def send_request(self, path, body=None):
        method = "GET" if body is None else "POST"
        response = httpx.request(method, f"{self.url}/api/{path}", json=body, timeout=TIMEOUT_SECONDS, trust_env=False)
        assert response.is_success, response.text
        return response.json()


@pytest.fixture
def project(tmp_path):
    if not has_docker_engine():
        pytest.skip("needs a Docker engine and docker compose")
    project = ComposeProject(tmp_path / "plugins")
    if not os.environ.get("STREAMX_IMAGES_ARE_BUILT"):
        project.run_compose("build")
    yield project
    project.run_compose("down", "--volumes")


def test_plugin_run_is_steered_in_a_browser_and_resumes_in_new_containers(project):
    project.plugin_directory.mkdir()
    for name in ("ferry.py", "jump_obgd.py"):
        shutil.copy(CHECKOUT / "examples" / name, project.plugin_directory)
    project.run_compose("up", "--wait")
    assert "Ferry-v0" in project.send_request("envs")
    scenario = {"env": "Ferry-v0", "optimizer": "jump-obgd", "critic_jump_factor": 0.5, "pace": 2_000}
    run_id = project.send_request("runs", scenario)["id"]
    project.send_request(f"runs/{run_id}/commands", {"command": "scale_head", "factor": 0.9})
    with launch_chromium() as browser:
        live = LivePage(browser.new_page(viewport=LAPTOP_VIEWPORT))
        live.page.set_default_timeout(TIMEOUT_MS)
        live.open(f"{project.url}/?run={run_id}")
        live.wait_until_drawn(lambda drawn: drawn["step"] > 1_000)
        live.get_button("inverted").click()
        wait_until(lambda: project.send_request(f"runs/{run_id}")["regime"] == "inverted", "the switch")
        live.get_button("Inspect…").click()
        expect(live.page.get_by_role("img", name="Value")).to_be_visible(timeout=TIMEOUT_MS)

    project.run_compose("down")
    project.run_compose("up", "--wait")
    step = project.send_request(f"runs/{run_id}")["step"]
    wait_until(lambda: project.send_request(f"runs/{run_id}")["step"] > step, "the run to resume")
    run = project.send_request(f"runs/{run_id}")
    assert (run["regime"], run["exact_until"]) == ("inverted", None)


def test_missing_plugin_directory_is_accepted_and_a_broken_plugin_is_named(project):
    project.run_compose("up", "--wait", "backend")
    project.run_compose("down")
    # Docker has created the directory, which now belongs to root.
    project.plugin_directory.rmdir()
    project.plugin_directory.mkdir()
    (project.plugin_directory / "broken.py").write_text("1 / 0\n")
    result = project.run_compose("run", "--rm", "backend", check=False)
    assert result.returncode != 0
    assert "--plugin /plugins/broken.py: ZeroDivisionError" in result.stdout + result.stderr
