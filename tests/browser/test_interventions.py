"""Interventions composed on the page, and the diagnostics that show their effect."""

import io

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from streamx_core import Run, RunSpec
from tests.browser.live_page import build_paused_schedule, parse_number
from tests.servers import wait_until

TRACES = ["actor_trace", "critic_trace"]


def test_interventions_reach_the_run(server, page, live, open_run):
    run_id = open_run("paused", steps=3_000, schedule=build_paused_schedule(1_000))
    name = "<b>early</b> **x**"
    live.intervene("save", name=name)
    live.intervene("freeze", parts=["actor", "obs_stats"])
    live.get_button("Intervene…").click()
    live.submit_command("set", lam=1.5, obs_half_life="500", steps=300)
    expect(live.editor.get_by_role("alert")).to_have_text("lam: should be less than or equal to 1, not 1.5")
    expect(live.editor.locator(".field").filter(has_text="Traces decay by")).to_contain_text("now 0.8")
    live.submit_command("set", lam=0.5)
    expect(live.learner.locator(".tag")).to_have_text(
        ["actor frozen×", "obs_stats frozen×", "lam = 0.5", "obs_half_life = 500", f"saved: {name}"]
    )
    live.get_button("Unfreeze actor").click()
    expect(live.learner).not_to_contain_text("actor frozen")

    live.set_timing("after every switch", 3)
    live.get_button("Reset both traces").click()
    expect(live.replies).to_have_text("Reset both traces 3 steps after every switch")
    live.intervene("reset", ("after next switch",), parts=["critic"])
    live.get_button("Cancel reset critic").click()
    expect(live.get_button("Cancel reset critic")).to_have_count(0)
    live.intervene("cycle regimes", ("at step", 1_500), regimes=["inverted", "base"], every=400, switches=2)
    live.intervene("restore", ("at step", 2_500), name=name, parts=["actor"])
    live.get_button("Resume").click()
    expect(live.status).to_have_text("finished")
    expect(live.learner).not_to_contain_text("lam")

    all_but_actor = ["critic", *TRACES, "obs_stats", "reward_stats", "optimizer"]
    schedule = [
        {"command": "save", "name": name, "at": 1_000},
        {"command": "freeze", "parts": ["obs_stats"], "at": 1_000},
        {"command": "set", "lam": 0.5, "obs_half_life": 500, "steps": 300, "at": 1_000},
        {"command": "switch_regime", "regime": "inverted", "at": 1_500},
        {"command": "reset", "parts": TRACES, "at": 1_503},
        {"command": "switch_regime", "regime": "base", "at": 1_900},
        {"command": "reset", "parts": TRACES, "at": 1_903},
        {"command": "restore", "name": name, "parts": all_but_actor, "at": 2_500},
    ]
    table, expected = server.export_table(run_id), Run(RunSpec(schedule=schedule)).advance(3_000)
    for signal in ("regime", "td_error", "actor_trace_l1", "critic_trace_l1"):
        np.testing.assert_array_equal(table[signal], expected[signal])

    live.get_panel("Trace memory").get_by_role("button", name="Last switch").click()
    live.wait_until_drawn(start=1_890, width=1)
    live.point_at("Trace memory", 1_901)
    for label, signal in [("critic old share", "critic_trace_old_share"), ("(γλ)ᵏ", "trace_decay")]:
        shown = parse_number(live.get_legend_value("Trace memory", label).inner_text())
        assert shown == pytest.approx(table[signal][1_901], rel=5e-3)

    live.get_button("Intervene…").click()
    live.submit_command("evaluate", regime="inverted", episodes=3)
    result = live.editor.get_by_role("list", name="Evaluations").get_by_role("listitem")
    expect(result).to_contain_text("Step 3,000, in inverted")
    evaluation = server.send_command(run_id, "evaluate", regime="inverted", episodes=3)["evaluation"]
    assert [parse_number(text) for text in result.last.locator("small").inner_text().split()] == evaluation["returns"]


@pytest.mark.slow
def test_the_heat_map_shows_which_dimensions_are_stale(server, live, open_run):
    run_id = open_run(
        "finished",
        steps=8_000,
        regimes={"skewed": {"observation": {"offset": [0, 0, 3, -30]}}},
        schedule=[
            {"command": "freeze", "parts": ["obs_stats"], "at": 4_000},
            {"command": "switch_regime", "regime": "skewed", "at": 4_000},
        ],
    )
    expect(live.get_panel("Mean staleness")).to_contain_text("largest of 4")
    wait_until(lambda: live.read_pixels("Mean staleness")[..., 3].any())
    pixels = live.read_pixels("Mean staleness")
    height, width, _ = pixels.shape

    def get_cell(dimension, fraction):
        return pixels[int((dimension + 0.5) / 4 * height), int(fraction * width)]

    assert list(get_cell(2, 0.9)) == [226, 84, 12, 255]
    assert list(get_cell(3, 0.9)) == [31, 127, 212, 255]
    assert get_cell(2, 0.4)[3] < 100
    assert get_cell(3, 0.4)[3] < 100

    samples = pd.read_parquet(io.BytesIO(server.http.get(f"/api/runs/{run_id}/export?samples=true").content))
    recorded = samples[samples["step"] == 7_000].filter(like="obs_mean_staleness").to_numpy()[0]
    live.zoom(6_900, 7_100)
    live.point_at("Mean staleness", 7_050, y_fraction=0.9)
    shown = parse_number(live.get_panel("Mean staleness").locator("output b").inner_text())
    assert shown == pytest.approx(np.hstack(recorded)[3], rel=5e-3)


@pytest.mark.slow
def test_drift_is_drawn_as_a_ramp_and_missing_signals_are_explained(live, open_run):
    drift = {"command": "switch_regime", "regime": "heavy", "over": 1_000, "at": 1_000}
    open_run("finished", steps=2_000, optimizer="sgd", schedule=[drift])
    expect(live.get_panel("Update size")).to_be_visible()
    expect(live.get_panel("SGD scale")).to_have_count(0)
    expect(live.get_panel("Effective step size")).to_contain_text("SGD has no bound on it")
    # This panel has almost no other content to disturb the measurement.
    wait_until(lambda: live.read_pixels("Actor rank")[..., 3].any())
    shaded = (live.read_pixels("Actor rank")[..., 3] > 30).mean(axis=0)
    for fraction, expected in [(0.3, 0), (0.625, 0.25), (0.875, 0.75)]:
        column = int(fraction * len(shaded))
        assert np.median(shaded[column - 5 : column + 6]) == pytest.approx(expected, abs=0.06)
    live.zoom(0, 500)
    expect(live.get_panel("Trace memory")).to_contain_text("is missing before the first switch")
