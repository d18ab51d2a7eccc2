"""The page while the backend is starting, suspended or stopped."""

import signal

import pytest
from playwright.sync_api import expect

from tests.browser.live_page import build_paused_schedule
from tests.frontend.frontend_server import serve_frontend
from tests.servers import Server


@pytest.mark.slow
def test_page_waits_for_the_backend_and_reconnects(tmp_path, page, live):
    backend = Server(tmp_path, command="serve")
    with serve_frontend(backend.url) as url:
        page.goto(url)
        expect(page.get_by_text("Waiting for the backend")).to_be_visible()
        with backend:
            expect(live.status).to_have_text("running")
            live.get_button("inverted").click()
            switched = live.wait_for_reply("Switch to inverted")

            backend.process.send_signal(signal.SIGSTOP)
            try:
                expect(live.status).to_have_text("stalled")
            finally:
                backend.process.send_signal(signal.SIGCONT)
            expect(live.status).to_have_text("running")

            backend.stop()
            expect(live.status).to_have_text("reconnecting")
            live.get_button("base").click()
            expect(live.replies).to_contain_text("Not sent: there is no connection to the run.")

            backend.start()
            expect(live.status).not_to_have_text("reconnecting")
            live.get_button("Reset actor trace").click()
            reset = live.wait_for_reply("Reset actor trace")
            expect(live.log.get_by_role("listitem").filter(has_text="switch")).to_have_text(
                [f"{switched:,}switch to inverted"]
            )
            live.wait_until_drawn(start=0, condition=lambda drawn: drawn["step"] >= reset)


@pytest.mark.slow
def test_a_command_whose_reply_is_lost_is_applied_once(server, page, live, open_run):
    lost = []

    def drop_first_reply(client):
        def handle_server_message(message):
            if not lost and isinstance(message, str) and '"reply"' in message:
                lost.append(message)
                client.close(code=4000)
            else:
                client.send(message)

        client.connect_to_server().on_message(handle_server_message)

    page.route_web_socket("**/api/runs/*/stream", drop_first_reply)
    run_id = open_run("paused", steps=1_000, schedule=build_paused_schedule(100))
    live.get_button("Extend").click()
    assert live.wait_for_reply("Extend") == 100
    assert len(lost) == 1
    assert server.get_run(run_id)["steps"] == 1_001_000
    expect(live.log.get_by_role("listitem")).to_have_text(["100extend by 1,000,000", "100pause"])


@pytest.mark.slow
def test_a_deleted_run_is_reported(server, live, open_run):
    run_id = open_run("finished", steps=100)
    server.http.delete(f"/api/runs/{run_id}")
    expect(live.notice).to_contain_text("There is no such run")
    for name in ("inverted", "Reset both traces", "Intervene…", "What if…", "Extend"):
        expect(live.get_button(name)).to_be_disabled()
