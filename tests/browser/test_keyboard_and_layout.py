"""The controls stay in view in a short window, and work from the keyboard."""

from playwright.sync_api import expect

from tests.browser.live_page import build_paused_schedule


def test_controls_stay_in_view_and_keep_the_focus(server, page, live, open_run):
    switches = [{"command": "switch_regime", "regime": name, "at": 500} for name in ("heavy", "weak", "inverted")]
    run_id = open_run("paused", schedule=build_paused_schedule(1_600, *switches))
    for height, entry_count in [(720, 4), (600, 3)]:
        page.set_viewport_size({"width": 1280, "height": height})
        controls = [live.get_button(name) for name in ("Resume", "Extend", "base", "Reset both traces", "What if…")]
        for control in (*controls, live.get_field("When"), live.log.get_by_role("listitem").nth(entry_count - 1)):
            expect(control).to_be_in_viewport(ratio=0.99)

    for key, start, stop in [("+", 600, 1_000), ("ArrowRight", 800, 1_200), ("ArrowLeft", 600, 1_000), ("-", 0, 1_600)]:
        page.keyboard.press(key)
        live.wait_until_drawn(start=start, stop=stop)
    page.mouse.move(*live.get_step_position("Episode return", 800))
    for key, delta, is_expected in [
        ("Control", -100, lambda drawn: drawn["start"] > 0),
        ("Shift", 600, lambda drawn: drawn["stop"] == 1_600),
    ]:
        page.keyboard.down(key)
        page.mouse.wheel(0, delta)
        page.keyboard.up(key)
        live.wait_until_drawn(is_expected)
    page.keyboard.press("0")
    live.wait_until_drawn(start=0, stop=1_600)

    live.zoom(100, 199)
    expect(live.get_field("Last step")).to_be_focused()
    live.get_field("When").press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(live.get_field("When")).to_have_value("after:switch_regime")
    expect(live.get_field("When")).to_be_focused()

    for opener in ("Intervene…", "What if…", "+ Custom"):
        live.get_button(opener).press("Enter")
        expect(live.get_button(opener)).not_to_be_focused()
        page.keyboard.press("Escape")
        expect(live.get_button(opener)).to_be_focused()

    entry = live.log.get_by_role("button", name="switch to weak")
    entry.focus()
    server.send_command(run_id, "freeze", parts=["actor", "critic"])
    expect(live.log).to_contain_text("freeze actor")
    expect(entry).to_be_focused()
    live.get_button("Unfreeze actor").focus()
    server.send_command(run_id, "unfreeze", parts=["actor"])
    expect(live.learner).to_be_focused()
    page.keyboard.press("Tab")
    expect(live.get_button("Unfreeze critic")).to_be_focused()
