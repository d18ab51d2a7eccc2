"""The live charts in Firefox."""

import pytest

from tests.browser.firefox import find_firefox, open_firefox_page
from tests.browser.live_page import build_paused_schedule, parse_number
from tests.servers import wait_until

PANEL = "[aria-label='TD error']"
COUNT_BLUE_COLUMNS = """(canvas) => {
  const { width, data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const columns = new Set();
  for (let i = 0; i < data.length; i += 4)
    if (data[i] < 60 && data[i + 2] > 150 && data[i + 3] > 100) columns.add((i / 4) % width);
  return columns.size;
}"""


@pytest.mark.slow
@pytest.mark.skipif(find_firefox() is None, reason="Firefox is not installed")
def test_charts_stream_zoom_and_show_the_recorded_values(server, tmp_path):
    run_id = server.start_run(steps=3_000, pace=3_000, schedule=build_paused_schedule(100))
    server.wait_for_run(run_id, "paused")
    with open_firefox_page(tmp_path) as page:

        def wait_until_drawn(condition):
            def get_matching_view():
                drawn = page.evaluate("[data-drawn]", "(root) => JSON.parse(root.dataset.drawn)")
                return condition(drawn) and drawn

            return wait_until(get_matching_view, "the charts to be drawn")

        page.open(f"{server.url}/?run={run_id}")
        wait_until_drawn(lambda drawn: drawn["step"] == 100)
        server.send_command(run_id, "resume")
        wait_until_drawn(lambda drawn: drawn["step"] == 3_000)
        box = page.evaluate(f"{PANEL} .u-over", "(plot) => plot.getBoundingClientRect()")
        assert page.evaluate(f"{PANEL} canvas", COUNT_BLUE_COLUMNS) > 0.9 * box["width"]

        def get_position(fraction):
            return box["x"] + fraction * box["width"], box["y"] + box["height"] / 2

        page.use_mouse(get_position(0.5), "down", get_position(0.52), get_position(0.55), "up")
        view = wait_until_drawn(lambda drawn: drawn["width"] == 1)
        assert (view["start"], view["stop"]) == pytest.approx((1_500, 1_650), abs=15)
        assert page.evaluate(PANEL, "() => location.search").endswith(f"view={view['start']}:{view['stop']}")

        step = view["start"] + 40
        page.use_mouse(get_position(40.5 / (view["stop"] - view["start"])))
        wait_until(lambda: page.evaluate(".tooltip", "(node) => node.textContent").startswith(f"step {step:,}"))
        reading = page.evaluate(f"{PANEL} .legend b", "(node) => node.textContent")
        assert parse_number(reading) == pytest.approx(server.export_table(run_id)["td_error"][step], rel=5e-3)
        assert page.errors == []
