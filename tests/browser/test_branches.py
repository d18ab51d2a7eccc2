"""Forks made on the page, and the Compare page, checked against the recorded steps."""

import numpy as np
import pytest
from playwright.sync_api import expect

from streamx_core import Run
from streamx_core.config.run_spec import load_scenario
from tests.browser.live_page import build_paused_schedule, parse_number
from tests.servers import wait_until

FIRST_COLORS = [[0x00, 0x72, 0xB2], [0xD9, 0x7C, 0x00]]


def build_switch(regime, at):
    return {"command": "switch_regime", "regime": regime, "at": at}


def test_clicked_step_is_forked_and_both_branches_are_drawn(server, page, live, open_run):
    parent = open_run("finished", steps=8_000, schedule=[build_switch("inverted", 6_001)])
    page.mouse.dblclick(*live.get_step_position("TD error", 2_000))
    expect(live.what_if).to_be_hidden()
    page.mouse.click(*live.get_step_position("Episode return", 3_000))
    assert parse_number(live.get_field("Fork at step").input_value()) == pytest.approx(3_000, abs=20)
    page.mouse.click(*live.get_step_position("Episode return", 6_020))
    expect(live.get_field("Fork at step")).to_have_value("6,001")
    expect(live.what_if).to_contain_text("Just after: switch to inverted")

    live.get_field("Fork at step").fill("9000")
    live.get_button("What if: reset traces").click()
    expect(live.what_if.get_by_role("alert")).to_contain_text("cannot be forked at step 9,000")
    live.get_button("← Switch").click()
    live.what_if.get_by_text("Options").click()
    live.what_if.get_by_label("steps", exact=True).fill("3999")
    live.get_button("What if: reset obs_stats").click()

    control, treated = live.wait_for_comparison()
    expect(live.status).to_have_text(["finished", "finished"])
    live.wait_until_drawn(start=1_001, stop=10_000)
    expect(live.get_run_entry("A")).to_contain_text("Fork of CartPole-v1 at step 6,001")
    expect(live.get_run_entry("B").get_by_role("listitem")).to_have_text(["6,001reset obs_stats"])
    expect(live.get_run_entry("A").get_by_role("listitem")).to_have_count(0)
    original, without, changed = (server.export_table(run_id)["td_error"] for run_id in (parent, control, treated))
    np.testing.assert_array_equal(without[:8_000], original)
    np.testing.assert_array_equal(changed[:6_001], original[:6_001])
    assert (changed[6_002:6_100] != without[6_002:6_100]).all()

    def are_both_drawn():
        pixels = live.read_pixels("Episode return")
        solid = pixels[pixels[..., 3] > 200][:, :3]
        return all((np.abs(solid - color).max(axis=1) < 12).sum() > 100 for color in FIRST_COLORS)

    wait_until(are_both_drawn)
    live.get_run_entry("B").get_by_role("button", name="reset obs_stats").click()
    live.wait_until_drawn(start=5_991, width=1)
    live.point_at("TD error", 6_020)
    for letter, errors in (("A", without), ("B", changed)):
        assert parse_number(live.get_legend_value("TD error", letter).inner_text()) == pytest.approx(
            errors[6_020], rel=5e-3
        )

    live.get_field("Steps to extend").fill("500")
    live.get_button("Extend").click()
    expect(live.step).to_have_text(["10,500", "10,500"])
    page.get_by_role("link", name="Open B").click()
    expect(page.locator(".lineage")).to_contain_text("Fork of CartPole-v1 at step 6,001: reset obs_stats")
    with page.expect_download() as download:
        page.get_by_role("link", name="Scenario").click()
    repeated = Run(load_scenario(download.value.path())).advance(10_500)
    np.testing.assert_array_equal(repeated["td_error"], server.export_table(treated)["td_error"])


@pytest.mark.slow
def test_a_what_if_takes_any_commands_from_the_editor(server, live, open_run):
    open_run("paused", schedule=build_paused_schedule(1_000))
    live.get_button("What if…").click()
    live.get_field("Fork at step").fill("700")
    live.get_button("+ Add a command").click()
    live.submit_command("switch regime", ("at step", 800), regime="big_rewards")
    live.get_button("+ Add a command").click()
    live.submit_command("freeze", ("after next switch", 50), parts=["reward_stats"])
    live.what_if.get_by_text("Options").click()
    live.what_if.get_by_label("steps", exact=True).fill("300")
    live.get_button("Run both").click()

    control, treated = live.wait_for_comparison()
    expect(live.status).to_have_text(["finished", "finished"])
    expect(live.get_run_entry("B").get_by_role("listitem")).to_have_text(
        ["800switch to big_rewards", "850freeze reward_stats"]
    )
    assert set(server.export_table(control)["regime"]) == {0}
    table = server.export_table(treated)
    assert table["regime"].ne(0).idxmax() == 800
    assert table["reward_std"][800:850].nunique() > 1
    assert table["reward_std"][850:].nunique() == 1


@pytest.mark.slow
def test_single_fork_opens_live_unless_its_environment_cannot_be_restored(server, page, live, open_run):
    open_run("finished", env="Unrepeatable-v0", steps=600)
    live.get_button("What if…").click()
    live.get_button("Fork only").click()
    expect(live.what_if.get_by_role("alert")).to_contain_text("Unrepeatable-v0 cannot be restored exactly")
    assert len(server.list_runs()) == 1

    parent = open_run("finished", steps=600)
    server.send_command(parent, "set_pace", pace=50)
    live.get_button("What if…").click()
    live.get_button("Fork only").click()
    expect(page.locator(".lineage")).to_contain_text("Fork of CartPole-v1 at step 600: no intervention")
    page.get_by_role("link", name="Compare with it").click()
    assert live.wait_for_comparison() == [parent, server.list_runs()[0]["id"]]
    expect(live.status).to_have_text(["finished", "running"])
    live.get_button("Pause").click()
    expect(live.status.last).to_have_text("paused")


@pytest.mark.slow
def test_runs_picked_from_the_list_are_aligned_on_a_switch(server, page, live):
    name = "<i>early</i> **x**"
    early = server.start_run(
        name=name, steps=2_000, schedule=[build_switch("inverted", 300), build_switch("base", 1_500)]
    )
    late = server.start_run(seed=1, steps=2_000, schedule=[build_switch("inverted", 1_200)])
    for run_id in (early, late):
        server.wait_for_run(run_id, "finished")
    fork = server.fork_run(early, step=200, steps=10)["id"]
    page.goto(f"{server.url}/runs")
    expect(page.locator(f".st-key-run-{fork}")).to_contain_text(f"fork of {name} at step 200")
    for count, run_id in enumerate((early, late), 1):
        page.locator(f".st-key-pick-{run_id} label").click()
        expect(live.get_button(f"Compare {count}")).to_be_enabled()
    live.get_button("Compare 2").click()
    assert live.wait_for_comparison() == [early, late]
    expect(live.get_run_entry("A").get_by_role("heading")).to_have_text(name)
    expect(live.get_run_entry("B")).to_contain_text("seed = 1")

    live.get_field("Align on").select_option(label="switch number")
    live.wait_until_drawn(start=-1_200, stop=1_700)
    live.get_button("Around 0").click()
    live.wait_until_drawn(start=-10, width=1)
    for step in (-4, 7):
        live.point_at("TD error", step)
        for letter, run_id, zero in (("A", early, 300), ("B", late, 1_200)):
            recorded = server.export_table(run_id)["td_error"][zero + step]
            assert parse_number(live.get_legend_value("TD error", letter).inner_text()) == pytest.approx(
                recorded, rel=5e-3
            )

    live.get_field("Align on number").fill("2")
    live.get_field("Align on number").press("Enter")
    expect(live.get_run_entry("B")).to_contain_text("Not drawn")
    live.get_field("Align on").select_option(label="the last switch")
    page.reload()
    live.wait_until_drawn(start=-1_500, stop=800)
    live.get_field("Add a run").select_option(fork)
    expect(live.get_run_entry("C")).to_contain_text("Fork of A at step 200")
    server.http.delete(f"/api/runs/{late}")
    expect(live.get_run_entry("B")).to_contain_text("There is no such run")
