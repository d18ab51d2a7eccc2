"""Commands given on the page, checked against the steps that the run recorded."""

import numpy as np
import pytest
from playwright.sync_api import expect

from streamx_core import Run, RunSpec
from tests.browser.live_page import build_paused_schedule, parse_number
from tests.servers import Server


def test_a_first_visit_switches_regime_and_resets_traces(tmp_path, page, live):
    with Server(tmp_path) as server:
        live.open(server.url)
        run_id = server.list_runs()[0]["id"]
        expect(page).to_have_url(f"{server.url}/?run={run_id}")
        expect(live.status).to_have_text("running")
        live.wait_until_drawn(lambda drawn: drawn["step"] > 500)
        for part in (
            live.get_field("The agent"),
            live.get_button("inverted"),
            live.get_button("Extend"),
            live.get_panel("Trace norms"),
        ):
            expect(part).to_be_in_viewport(ratio=0.99)
        expect(page.get_by_text("Deploy")).to_have_count(0)

        live.get_button("inverted").click()
        switched = live.wait_for_reply("Switch to inverted")
        expect(live.get_button("inverted")).to_have_attribute("aria-pressed", "true")
        live.wait_until_drawn(lambda drawn: drawn["step"] > switched + 500)
        live.get_button("Reset both traces").click()
        reset = live.wait_for_reply("Reset both traces")
        live.wait_until_drawn(lambda drawn: drawn["step"] > reset + 500)
        live.get_button("Pause").click()
        paused = live.wait_for_reply("Pause")
        expect(live.status).to_have_text("paused")
        expect(live.step).to_have_text(f"{paused:,}")
        expect(live.log.get_by_role("listitem")).to_have_text(
            [f"{paused:,}pause", f"{reset:,}reset actor_trace, critic_trace", f"{switched:,}switch to inverted"]
        )

        table = server.export_table(run_id)
        assert list(table["regime"]) == [0] * switched + [1] * (paused - switched)
        schedule = [
            {"command": "switch_regime", "regime": "inverted", "at": switched},
            {"command": "reset", "parts": ["actor_trace", "critic_trace"], "at": reset},
        ]
        expected = Run(RunSpec(schedule=schedule)).advance(paused)
        for signal in ("td_error", "actor_trace_l1", "critic_trace_l1"):
            np.testing.assert_array_equal(table[signal], expected[signal])

        live.log.get_by_role("button", name="reset actor_trace").click()
        live.wait_until_drawn(start=reset - 10, width=1)
        live.point_at("Trace norms", reset)
        expect(live.tooltip).to_contain_text(f"step {reset:,} · inverted")
        expect(live.tooltip).to_contain_text("reset actor_trace, critic_trace")
        shown = parse_number(live.get_legend_value("Trace norms", "critic trace").inner_text())
        assert shown == pytest.approx(table["critic_trace_l1"][reset], rel=5e-3)


@pytest.mark.slow
def test_pacing_and_commands_at_an_exact_step(server, page, live, open_run):
    run_id = open_run("paused", steps=2_000, schedule=build_paused_schedule(1_000))

    live.set_timing("at step", 999)
    live.get_button("inverted").click()
    expect(live.replies).to_contain_text("step 999 has passed; the run is at step 1,000")
    when = page.locator(".sidebar").get_by_label("When, in steps")
    expect(when).to_have_value("999")
    when.fill("1.2k")
    live.get_button("inverted").click()
    expect(live.replies).to_have_text("Switch to inverted scheduled for step 1,200")
    expect(live.log).to_contain_text("1,200pending: switch regime inverted")

    live.get_field("Steps to advance").fill("1,5")
    live.get_button("Advance").click()
    expect(live.replies).to_contain_text('steps: expected a whole number, such as 5000 or 1.5M, not "1,5"')
    live.get_field("Steps to advance").fill("7")
    live.get_button("Advance").click()
    expect(live.step).to_have_text("1,007")
    expect(live.status).to_have_text("paused")

    live.get_field("Pace").select_option(label="real time (50/s)")
    assert live.wait_for_reply("Pace: real time") == 1_007
    assert server.get_run(run_id)["pace"] == 50
    live.get_field("Pace").select_option(label="full speed")
    live.get_button("Resume").click()
    expect(live.status).to_have_text("finished")
    live.get_field("Steps to extend").fill("1,000")
    live.get_button("Extend").click()
    expect(live.step).to_have_text("3,000")
    assert list(server.export_table(run_id)["regime"]) == [0] * 1_200 + [1] * 1_800


@pytest.mark.slow
def test_custom_regime_is_validated_and_applied(server, page, live, open_run):
    run_id = open_run("paused", steps=600, schedule=build_paused_schedule(500))
    name = "<img src=x> **moon**"
    editor = page.get_by_role("dialog")

    live.get_button("+ Custom").click()
    live.get_field("Name").fill(name)
    live.get_field("Start from").select_option("inverted")
    live.get_field("physics.gravity").fill("0.17")
    live.get_field("reward.scale").fill("three")
    live.get_field("observation.offset").fill("1, 2")
    live.get_button("Define and switch").click()
    expect(editor.get_by_role("alert")).to_have_text('reward.scale: expected a number, not "three"')
    live.get_field("reward.scale").fill("3")
    live.get_button("Define and switch").click()
    expect(editor.get_by_role("alert")).to_contain_text("one for each of the 4 dimensions")
    live.get_field("observation.offset").fill("1, 2, 0, -0.5")
    live.get_button("Define and switch").click()

    expect(live.get_button(name)).to_have_attribute("aria-pressed", "true")
    expect(editor).to_be_hidden()
    assert server.get_run(run_id)["regimes"][-1]["definition"] == {
        "physics": {"gravity": 0.17},
        "action": {"invert": True, "gain": 1, "delay": 0},
        "observation": {"offset": [1, 2, 0, -0.5], "gain": 1, "noise": 0},
        "reward": {"scale": 3, "shift": 0, "sign": 1},
    }
    live.get_button("Resume").click()
    expect(live.status).to_have_text("finished")
    assert list(server.export_table(run_id)["reward"]) == [1] * 500 + [3] * 100
