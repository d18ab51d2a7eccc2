"""The Inspect dialog in a real Chromium, on the default run while it trains at full speed and at the demo's pace."""

import random
import tempfile

from benchmarks.forks import format_durations
from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.browser.live_page import LivePage
from tests.servers import Server

STEPS = 1_000_000
INSPECTIONS = 20

# From the key press to the paint after the maps are replaced.
TIMER = """content => {
  window.drawn = new Promise(resolve => {
    let pressedAt;
    addEventListener("keydown", event => { pressedAt = event.timeStamp; }, { once: true, capture: true });
    const report = () => setTimeout(() => resolve((performance.now() - pressedAt) / 1000));
    new MutationObserver(() => requestAnimationFrame(report)).observe(content, { childList: true });
  });
}"""


def time_inspection(live: LivePage, step: int) -> float:
    field = live.get_field("Inspected step")
    field.fill(str(step))
    live.page.locator(".inspection .content[aria-busy=false]").evaluate(TIMER)
    field.press("Enter")
    return live.page.evaluate("window.drawn")


def measure_rows() -> list[tuple[str, str]]:
    rng, rows = random.Random(0), []
    with tempfile.TemporaryDirectory() as data, Server(data, "--no-demo") as server, launch_chromium() as browser:
        run_id = server.start_run(steps=10**9)
        server.wait_for_run(run_id, step=STEPS)
        live = LivePage(browser.new_page(viewport=LAPTOP_VIEWPORT))
        live.open(f"{server.url}/?run={run_id}&inspect=step:1,baseline:{STEPS // 2}")
        for label, pace in (("2,000 steps per second", 2_000), ("full speed", None)):
            server.send_command(run_id, "set_pace", pace=pace)
            seconds = [time_inspection(live, step) for step in rng.sample(range(STEPS), INSPECTIONS)]
            rows.append((f"Key press to the maps of two steps, training at {label}", format_durations(seconds)))
    return rows
