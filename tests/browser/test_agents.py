"""Each agent gets the panels and controls that apply to it, checked against its recorded steps."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.live_page import build_paused_schedule, parse_number

Q = {"agent": "stream-q", "hidden": [32, 32]}
TD = {"agent": "stream-td", "hidden": [32, 32]}
AVG = {"agent": "avg", "env": "Pendulum-v1", "hidden": [32, 32]}


def get_button_labels(container):
    return container.get_by_role("button").all_inner_texts()


def assert_legend_matches(live, title, label, step, recorded):
    live.zoom(step - 20, step + 20)
    live.point_at(title, step)
    assert parse_number(live.get_legend_value(title, label).inner_text()) == pytest.approx(recorded[step], rel=5e-3)


@pytest.mark.slow
def test_stream_q_shows_only_supported_signals_and_controls(server, page, live, open_run):
    run_id = open_run("paused", **Q, exploration_steps=1_000, schedule=build_paused_schedule(600))
    expect(live.agent_summary).to_have_text("Stream Q · recipe 2024 · MLP 32×32 · ObGD")
    expect(live.get_panel("TD error")).to_contain_text("δ = r̂ + γ′·max q(s′, ·) − q(s, a)")
    assert "actor" not in " ".join(page.locator(".card").all_text_contents()).lower().replace("factor", "")
    assert "actor" not in live.get_field("Add a signal").text_content()
    expect(live.unavailable_signals).to_contain_text("Stream Q has no actor. Not shown: entropy, actor scale")
    assert_legend_matches(live, "Exploration", "ε", 500, server.export_table(run_id)["epsilon"])

    assert get_button_labels(page.locator(".traces")) == ["Critic"]
    live.get_button("Reset critic trace").click()
    assert live.wait_for_reply("Reset critic trace") == 600
    live.get_button("Intervene…").click()
    parts = live.editor.get_by_role("group", name="parts")
    assert get_button_labels(parts) == ["critic", "critic_trace", "obs_stats", "reward_stats", "optimizer"]
    live.submit_command("save", name="early")
    live.intervene("restore", name="early")
    expect(live.log).to_contain_text("restore all from early")
    live.get_button("Intervene…").click()
    live.editor.get_by_role("button", name="set", exact=True).click()
    expect(live.get_field("epsilon")).to_be_visible()
    for name in ("actor_alpha", "actor_kappa", "entropy_weight"):
        expect(live.get_field(name)).to_be_hidden()
    live.get_button("Close").click()

    live.get_button("What if…").click()
    assert get_button_labels(live.what_if.get_by_role("region", name="Reset")) == [
        "traces",
        "obs_stats",
        "reward_stats",
        "critic",
    ]
    live.what_if.get_by_text("Options").click()
    live.what_if.get_by_label("steps", exact=True).fill("10")
    live.get_button("What if: reset traces").click()
    live.wait_for_comparison()
    expect(live.get_run_entry("B").get_by_role("listitem")).to_have_text(["600reset critic_trace"])


@pytest.mark.slow
def test_the_panels_follow_a_change_of_optimizer_and_of_traces(server, page, live, open_run):
    ablated = {"traces": False, "normalize_observations": False}
    run_id = open_run("paused", **Q, **ablated, steps=400, schedule=build_paused_schedule(200))
    expect(live.agent_summary.locator(".tag")).to_have_text(["normalize_observations = false", "traces = false"])
    expect(live.get_panel("Observation mean")).to_contain_text("Shown, but not applied")
    expect(live.get_panel("Gradient norms")).to_be_attached()
    for absent in (
        live.get_panel("Update size"),
        live.get_panel("Trace memory"),
        live.get_button("Reset critic trace"),
    ):
        expect(absent).to_have_count(0)

    live.intervene("set", optimizer="adam", lam=0.5)
    expect(live.learner.get_by_role("button")).to_have_text(["lam = 0.5", "optimizer = adam", "critic_alpha = 3e−4"])
    expect(live.agent_summary).to_contain_text("Adam")
    expect(live.get_button("Reset critic trace")).to_be_visible()
    live.get_button("Resume").click()
    live.wait_until_drawn(step=400)
    titles, table = live.titles.all_inner_texts(), server.export_table(run_id)
    assert titles[3:8] == ["ObGD scale", "Update size", "Exploration", "Trace norms", "Trace memory"]
    assert_legend_matches(live, "ObGD scale", "critic scale", 100, table["critic_scale"])
    assert_legend_matches(live, "Update size", "critic update", 300, table["critic_update_l1"])
    expect(live.get_panel("ObGD scale")).to_contain_text("There is none under Adam")
    page.reload()
    expect(live.titles).to_have_text(titles)


@pytest.mark.slow
def test_stream_td_shows_the_prediction_panel_first(server, live, open_run):
    run_id = open_run("finished", **TD, steps=500)
    expect(live.titles.first).to_have_text("Prediction")
    expect(live.get_legend_value("Prediction", "realised")).to_have_count(0)
    expect(live.get_panel("Episode return")).to_contain_text("acts at random")
    assert_legend_matches(live, "Prediction", "prediction", 400, server.export_table(run_id)["prediction"])


@pytest.mark.slow
def test_avg_shows_its_error_scale_and_update_in_place_of_traces_and_obgd(server, live, open_run):
    run_id = open_run("finished", **AVG, steps=500)
    table = server.export_table(run_id)
    assert_legend_matches(live, "Error scale", "error scale", 400, table["td_error_scale"])
    assert_legend_matches(live, "Update size", "actor update", 300, table["actor_update_l1"])
    assert not {"ObGD scale", "Trace norms", "Trace memory", "Reward scale"} & set(live.titles.all_inner_texts())
    expect(live.get_panel("TD error")).to_contain_text("δ = (r + γ′·(q(s′, a′) − η·log π(a′|s′)) − q(s, a))/σ")
    expect(live.get_panel("Reward staleness")).to_contain_text("Shown, but not applied")
    expect(live.get_legend_value("Effective step size", "ξ bound")).to_have_count(0)
    expect(live.unavailable_signals).to_contain_text("There is no bound on ξ under Adam")
    live.get_button("What if…").click()
    resets = get_button_labels(live.what_if.get_by_role("region", name="Reset"))
    assert resets == ["obs_stats", "reward_stats", "optimizer", "actor", "critic"]


@pytest.mark.slow
def test_comparison_mixes_agents_and_commands_skip_a_failed_run(server, page, live):
    ids = [
        server.start_run(**scenario, steps=500) for scenario in (Q, AVG, Q | {"optimizer": "sgd", "critic_alpha": 1e6})
    ]
    for run_id, status in zip(ids, ("finished", "finished", "failed"), strict=True):
        server.wait_for_run(run_id, status)
    live.open(f"{server.url}/compare?run={'&run='.join(ids)}")
    expect(live.get_panel("Episode return").locator(".legend span")).to_have_text(["A Stream Q", "B AVG", "C Stream Q"])
    expect(live.get_panel("Exploration").locator(".legend span")).to_have_text(["A", "C"])
    expect(live.get_panel("Exploration")).to_contain_text("Not drawn for B. AVG is not ε-greedy.")
    expect(live.get_panel("Prediction")).to_have_count(0)
    assert_legend_matches(live, "Policy change", "B", 400, server.export_table(ids[1])["policy_kl"])
    live.get_button("Definitions for TD error").click()
    expect(live.get_panel("TD error")).to_contain_text("A, C: δ = r̂ + γ′·max q")
    expect(live.get_panel("TD error")).to_contain_text("B: δ = (r + γ′·(q(s′, a′)")

    live.get_field("Steps to extend").fill("100")
    live.get_button("Extend").click()
    expect(live.replies.locator("[data-outcome=accepted]")).to_have_text("Extend A: at step 500 B: at step 500")


@pytest.mark.slow
def test_a_regime_can_name_the_dimensions_that_it_shifts(server, live, open_run):
    run_id = open_run("paused", **Q, schedule=build_paused_schedule(10))
    live.get_button("+ Custom").click()
    expect(live.get_field("action.gain")).to_have_count(0)
    live.get_field("Name").fill("tilted")
    live.get_field("observation.gain").fill("pole spin = 2")
    live.get_field("observation.offset").fill("0.5; pole angel = 1")
    live.get_button("Define and switch").click()
    expect(live.page.get_by_role("dialog").get_by_role("alert")).to_contain_text('no dimension is named "pole angel"')
    live.get_field("observation.offset").fill("0.5; pole angle = 1")
    live.get_button("Define and switch").click()
    expect(live.log).to_contain_text("switch to tilted")
    shift = server.get_run(run_id)["regimes"][-1]["definition"]["observation"]
    np.testing.assert_array_equal([shift["gain"], shift["offset"]], [[1, 1, 1, 2], [0.5, 0.5, 1, 0.5]])


@pytest.mark.slow
def test_series_prediction_is_drawn_with_realised_values(server, live, open_run):
    rows = np.arange(600)
    text = pd.DataFrame({"wave": np.sin(rows / 5) + 20, "weekday": rows % 7}).to_csv(index=False)
    file = server.http.post("/api/uploads?name=wave.csv", content=text).json()["file"]
    run_id = open_run("finished", series={"file": file, "target": "wave"}, gamma=0.5)
    assert live.titles.all_inner_texts()[:2] == ["Prediction", "Prediction error"]
    expect(live.get_panel("Episode return")).to_have_count(0)
    table = server.export_table(run_id)
    for signal in ("prediction", "realised"):
        assert_legend_matches(live, "Prediction", signal, 400, table[signal])
    expect(live.get_button("Advance")).to_be_disabled()
    live.get_button("Intervene…").click()
    tabs = get_button_labels(live.editor.get_by_role("navigation"))
    assert "reset" in tabs
    assert "evaluate" not in tabs
