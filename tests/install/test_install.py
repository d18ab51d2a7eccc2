"""The package as users get it: installed into a new environment, and started away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.browser.live_page import LivePage
from tests.servers import TIMEOUT_SECONDS, Server, wait_until

CHECKOUT = Path(__file__).parents[2]


def build_wheel(directory):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", directory, CHECKOUT], check=True
    )
    (wheel_file,) = directory.glob("*.whl")
    return wheel_file


def get_git_url(_):
    """Return a pip URL for the last commit."""
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.install
@pytest.mark.parametrize("source", [build_wheel, get_git_url], ids=["wheel", "git_url"])
def test_streamx_up_serves_live_charts(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("PYTHONPATH", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(variable, raising=False)
    bin_directory = tmp_path / "environment" / "bin"
    subprocess.run([sys.executable, "-m", "venv", bin_directory.parent], check=True)
    pip = [bin_directory / "pip", "install", "--quiet", "--constraint", CHECKOUT / "constraints.txt"]
    subprocess.run([*pip, source(tmp_path)], check=True)

    with (
        Server("runs", program=[bin_directory / "streamx"]) as server,
        launch_chromium() as browser,
        browser.new_page(viewport=LAPTOP_VIEWPORT) as page,
    ):
        page.set_default_timeout(TIMEOUT_SECONDS * 1_000)
        live = LivePage(page)
        live.open(server.url)
        live.get_button("inverted").click()
        switched = live.wait_for_reply("Switch to inverted")
        live.wait_until_drawn(lambda drawn: drawn["step"] > switched + 1_000)
        assert live.read_pixels("TD error")[..., 3].any()

        # The built-in experiments and the report's template are files that a wheel could leave out.
        path = "/api/experiments/" + server.post("/api/experiments", built_in="trace-memory", seeds=2)["id"]
        wait_until(lambda: server.http.get(path).json()["status"] in ("finished", "failed"))
        assert "</html>" in server.http.get(f"{path}/report").text
        assert "Traceback" not in server.read_output()
