"""The time from a click on Diagnose to its first rows and its answer, in a real Chromium."""

import tempfile
import time
from statistics import median

from playwright.sync_api import Page

from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.browser.live_page import LivePage
from tests.servers import TIMEOUT_SECONDS, Server, wait_until

CLICKS = 5
SWITCH_STEP = 40_000
SWITCH = {"command": "switch_regime", "regime": "sensor_offset", "at": SWITCH_STEP}
PACE = {"command": "set_pace", "pace": 2_000, "at": SWITCH_STEP}

# Resolves to the seconds from the click until the page has a row, and until it has the answer.
TIMER = """button => new Promise(resolve => {
  const dialog = button.getRootNode().querySelector("dialog.diagnosis");
  button.click();
  const [start, seconds] = [performance.now(), []];
  new MutationObserver((_, observer) => {
    if (!dialog.querySelector("[role=option]")) return;
    seconds[0] ??= (performance.now() - start) / 1000;
    if (dialog.dataset.state !== "finished") return;
    observer.disconnect();
    resolve([seconds[0], (performance.now() - start) / 1000]);
  }).observe(dialog, { subtree: true, childList: true, attributes: true });
})"""


def time_clicks(server: Server, page: Page) -> list[list[float]]:
    """Diagnose the default run, which keeps running at the dashboard's pace, after a sensor offset."""
    run_id = server.start_run(steps=3_000_000, probe_interval=2_000, schedule=[SWITCH, PACE])
    server.wait_for_run(run_id, step=SWITCH_STEP)
    live, durations = LivePage(page), []
    live.open(f"{server.url}/?run={run_id}")
    for _ in range(CLICKS):
        durations.append(live.get_button("Diagnose").evaluate(TIMER))
        live.get_button("Close the diagnosis").click()
    server.http.delete(f"/api/runs/{run_id}")
    return durations


def time_mujoco_ranking(server: Server) -> list[float]:
    """Return the seconds until every candidate on HalfCheetah has an interval, and until the answer."""
    run_id = server.start_run(env="HalfCheetah-v5", steps=SWITCH_STEP + 500, schedule=[SWITCH])
    server.wait_for_run(run_id, "finished")
    path, started, durations = f"/api/runs/{run_id}/diagnoses", time.perf_counter(), []
    path += f"/{server.post(path)['id']}"

    def has_intervals() -> bool:
        rows = server.http.get(path).json()["rows"]
        return bool(rows) and all(row["replicas"] >= 2 for row in rows)

    wait_until(has_intervals)
    durations.append(time.perf_counter() - started)
    while server.http.get(path).json()["status"] == "running":
        time.sleep(0.5)
    return [*durations, time.perf_counter() - started]


def measure_rows() -> list[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as data, Server(data, "--no-demo") as server:
        with launch_chromium() as browser, browser.new_page(viewport=LAPTOP_VIEWPORT) as page:
            page.set_default_timeout(1_000 * TIMEOUT_SECONDS)
            first_rows, answers = zip(*time_clicks(server, page), strict=True)
        ranking, answer = time_mujoco_ranking(server)
    return [
        ("CartPole, click to first rows", f"median {median(first_rows):.2f} s, worst {max(first_rows):.2f} s"),
        ("CartPole, click to answer", f"median {median(answers):.1f} s, worst {max(answers):.1f} s"),
        ("HalfCheetah, request to every row with an interval", f"{ranking:.0f} s"),
        ("HalfCheetah, request to answer", f"{answer:.0f} s"),
    ]
