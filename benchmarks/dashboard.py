"""The dashboard in a real Chromium, with the run unpaced.

The runs record gigabytes to temporary directories, which are removed afterwards.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page

from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.servers import Server

WARM_UP_SECONDS = 3
CLICKS = 60
SECONDS_BETWEEN_CLICKS = 0.25
LONG_RUN_STEPS = 10_000_000
ZOOMS = 200

# Each time is taken in a task of its own, which the browser runs only after it has painted the change.
RECORDER = """dashboard => {
  const log = (window.log = { ages: [], replies: [], since: performance.now() });
  const afterPaint = action => {
    const channel = new MessageChannel();
    channel.port1.onmessage = action;
    channel.port2.postMessage(null);
  };
  let drawnStep, clickedAt;
  new MutationObserver(() => {
    const { step, time } = JSON.parse(dashboard.dataset.drawn);
    if (step !== drawnStep) afterPaint(() => log.ages.push(Date.now() - 1000 * time));
    drawnStep = step;
  }).observe(dashboard, { attributeFilter: ["data-drawn"] });
  dashboard.addEventListener("click", event => { clickedAt = event.timeStamp; }, true);
  new MutationObserver(() => {
    const since = clickedAt;
    requestAnimationFrame(() => afterPaint(() => log.replies.push(performance.now() - since)));
  }).observe(dashboard.querySelector(".replies"), { subtree: true, attributeFilter: ["data-outcome"] });
}"""

# From the gesture to the paint after the first drawing that holds the new view's own data.
ZOOM_TIMER = """dashboard => {
  let gestureAt, report;
  for (const type of ["mouseup", "keydown"]) dashboard.addEventListener(type, e => { gestureAt = e.timeStamp; }, true);
  const view = () => Object.values(JSON.parse(dashboard.dataset.drawn)).slice(0, 2).join();
  let shown = view();
  new MutationObserver(() => {
    if (view() === shown) return;
    shown = view();
    const channel = new MessageChannel();
    channel.port1.onmessage = () => report(performance.now() - gestureAt);
    channel.port2.postMessage(null);
  }).observe(dashboard, { attributeFilter: ["data-drawn"] });
  window.expectZoom = () => { window.zoomed = new Promise(resolve => { report = resolve; }); };
}"""


def measure_rows() -> list[tuple[str, str]]:
    with launch_chromium() as browser:
        # In this order, so that the engine is compiled before the start is timed.
        return [*_measure_streaming(browser), *_measure_zooms(browser), _measure_first_chart(browser)]


def _measure_streaming(browser: Browser) -> list[tuple[str, str]]:
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(Path(directory), "--no-demo") as server,
        browser.new_page(viewport=LAPTOP_VIEWPORT) as page,
    ):
        run_id = server.start_run(steps=10**10, pace=1_000)
        server.wait_for_run(run_id, step=1)
        page.goto(server.url)
        wait_for_chart(page)
        # Found beforehand, because searching the page would take time from it.
        boxes = [page.get_by_role("button", name=name, exact=True).bounding_box() for name in ("inverted", "base")]
        server.send_command(run_id, "set_pace")
        time.sleep(WARM_UP_SECONDS)
        heap, first_step = measure_heap_megabytes(page), server.get_run(run_id)["step"]
        page.locator(".dashboard").evaluate(RECORDER)
        for click in range(CLICKS):
            box = boxes[click % 2]
            assert box
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            time.sleep(SECONDS_BETWEEN_CLICKS)
        log = page.evaluate("({ ...log, seconds: (performance.now() - log.since) / 1000 })")
        speed = (server.get_run(run_id)["step"] - first_step) / log["seconds"]
        growth = measure_heap_megabytes(page) - heap
        assert not page.locator("[data-outcome=rejected]").count()
    return [
        (f"Chart updates per second, at {speed:,.0f} steps per second", f"{len(log['ages']) / log['seconds']:.1f}"),
        ("Age of the newest point, p95", f"{np.percentile(log['ages'], 95):.0f} ms"),
        ("Click to acknowledgement, p95", f"{np.percentile(log['replies'], 95):.0f} ms"),
        (f"Growth of the page's heap in {log['seconds']:.0f} s", f"{growth:+.1f} MB"),
    ]


def _measure_zooms(browser: Browser) -> list[tuple[str, str]]:
    """Time views of random length and position.

    Each is typed in, and then a random part of it is selected by dragging.
    """
    rng = np.random.default_rng(0)
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(Path(directory), "--no-demo") as server,
        browser.new_page(viewport=LAPTOP_VIEWPORT) as page,
    ):
        cycle = {"command": "cycle_regimes", "regimes": ["base", "inverted"], "every": 500_000, "at": 0}
        server.wait_for_run(server.start_run(steps=LONG_RUN_STEPS, schedule=[cycle]), "finished")
        page.goto(server.url)
        wait_for_chart(page)
        page.locator(".dashboard").evaluate(ZOOM_TIMER)
        first, last = page.get_by_label("First step"), page.get_by_label("Last step")
        box = page.locator(".u-over").first.bounding_box()
        assert box
        times = []
        for _ in range(ZOOMS // 2):
            length = int(10 ** rng.uniform(2, np.log10(LONG_RUN_STEPS)))
            start = rng.integers(LONG_RUN_STEPS - length)
            first.fill(str(start))
            last.fill(str(start + length))
            page.evaluate("expectZoom()")
            page.keyboard.press("Enter")
            times.append(page.evaluate("zoomed"))
            page.mouse.move(box["x"] + rng.uniform(0.02, 0.45) * box["width"], box["y"] + 50)
            page.mouse.down()
            page.mouse.move(box["x"] + rng.uniform(0.55, 0.98) * box["width"], box["y"] + 50, steps=2)
            page.evaluate("expectZoom()")
            page.mouse.up()
            times.append(page.evaluate("zoomed"))
    label = f"Zoom to drawing, {ZOOMS} views of {LONG_RUN_STEPS:,} steps"
    return [
        (f"{label}, {name}", f"{value:.0f} ms")
        for name, value in (("median", np.median(times)), ("slowest", max(times)))
    ]


def _measure_first_chart(browser: Browser) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as directory, browser.new_page(viewport=LAPTOP_VIEWPORT) as page:
        start = time.perf_counter()
        with Server(Path(directory)) as server:
            page.goto(server.url, wait_until="commit")
            wait_for_chart(page)
            return "From streamx up to the first chart", f"{time.perf_counter() - start:.1f} s"


def wait_for_chart(page: Page) -> None:
    page.wait_for_function(
        """() => {
          const host = document.querySelector("[data-testid=stBidiComponentIsolated]");
          const dashboard = host?.shadowRoot?.querySelector("[data-drawn]:has(.uplot)");
          return dashboard && JSON.parse(dashboard.dataset.drawn).step > 0;
        }"""
    )


def measure_heap_megabytes(page: Page) -> float:
    session = page.context.new_cdp_session(page)
    session.send("HeapProfiler.collectGarbage")
    usage = session.send("Runtime.getHeapUsage")
    session.detach()
    return float(usage["usedSize"] + usage["backingStorageSize"]) / 1e6
