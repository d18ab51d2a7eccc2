"""Many tabs on one run, and a tab whose front end is killed."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import LAPTOP_VIEWPORT
from tests.browser.live_page import LivePage, build_paused_schedule
from tests.servers import TIMEOUT_SECONDS, is_alive, wait_until


@pytest.mark.slow
def test_twenty_tabs_show_commands_from_any_tab(server, browser):
    run_id = server.start_run(schedule=build_paused_schedule(500))
    server.wait_for_run(run_id, "paused")
    with browser.new_context(viewport=LAPTOP_VIEWPORT) as window, ExitStack() as stack:
        window.set_default_timeout(TIMEOUT_SECONDS * 1_000)
        tabs = [LivePage(stack.enter_context(window.new_page())) for _ in range(20)]
        for tab in tabs:
            tab.open(f"{server.url}/?run={run_id}")
        tabs[0].get_button("inverted").click()
        assert tabs[0].wait_for_reply("Switch to inverted") == 500
        tabs[-1].get_button("Advance").click()
        step = server.wait_for_run(run_id, "paused", step=501)["step"]
        for tab in tabs:
            expect(tab.log).to_contain_text("500switch to inverted")
            tab.wait_until_drawn(step=step)


@pytest.mark.slow
def test_killed_frontend_restarts_and_its_tab_reconnects(start_server, page, live):
    server = start_server()
    live.open(server.url)
    (run,) = server.list_runs()
    worker = server.find_worker(run["id"])
    (frontend,) = (child for child in server.list_children() if "streamx_frontend" in child.cmdline())
    frontend.kill()
    wait_until(lambda: not is_alive(frontend) and server.is_responding())

    step = server.get_run(run["id"])["step"]
    live.wait_until_drawn(lambda drawn: drawn["step"] > step + 1_000, start=0)
    live.get_button("inverted").click()
    assert live.wait_for_reply("Switch to inverted") > step
    assert server.find_worker(run["id"]) == worker
