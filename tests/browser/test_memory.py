"""Regime memory on the page."""

from playwright.sync_api import expect

from tests.browser.live_page import build_paused_schedule


def test_the_page_shows_beliefs_and_a_command_follows_a_detection(server, page, live, open_run):
    schedule = [{"at": 3_000, "command": "switch_regime", "regime": "inverted"}, *build_paused_schedule(6_000)]
    run_id = open_run("paused", memory="detected", steps=7_000, schedule=schedule)
    score = page.get_by_role("status", name="Detections")
    expect(score).to_contain_text("Detected 1 of 1 change, after")
    expect(page.get_by_role("region", name="Evidence of a change")).to_be_attached()

    live.set_timing("after every detection", 2)
    live.get_button("Reset both traces").click()
    expect(live.replies).to_have_text("Reset both traces 2 steps after every detection")
    live.get_button("base").click()
    live.wait_for_reply("Switch to base")
    live.get_button("Resume").click()
    expect(score).to_contain_text("Detected 2 of 2 changes")
    expect(score).to_contain_text("with 0 false alarms. 2 known regimes.")

    server.wait_for_run(run_id, "finished")
    table = server.export_table(run_id)
    recalled = table.step[table.believed_regime == 1].max() + 1
    expect(live.log).to_contain_text(f"{recalled:,}detected known #0, after {recalled - 6_000} steps")
    expect(live.log).to_contain_text(f"{recalled + 2:,}reset actor_trace, critic_trace")
