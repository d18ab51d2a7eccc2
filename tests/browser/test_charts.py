"""The panels' drawings and legend values, checked against the recorded steps."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.live_page import build_paused_schedule, parse_number
from tests.servers import wait_until

ERROR_COLOR = [0xBF, 0x43, 0x00, 0xFF]


def find_blue_columns(pixels):
    """Return the indices of the pixel columns that contain the first series' colour, even faintly."""
    red, _, blue, alpha = np.moveaxis(pixels, -1, 0)
    return np.flatnonzero(((blue > 150) & (red < 100) & (alpha > 50)).any(axis=0))


def test_single_step_outlier_is_visible_at_every_zoom(server, page, live, open_run):
    outlier_step, steps = 123_457, 400_000
    run_id = open_run(
        "finished",
        steps=steps,
        regimes={"jackpot": {"reward": {"scale": 1_000}}},
        schedule=[
            {"command": "switch_regime", "regime": "jackpot", "at": outlier_step},
            {"command": "switch_regime", "regime": "base", "at": outlier_step + 1},
        ],
    )
    table = server.export_table(run_id)
    live.get_field("Add a signal").select_option("reward")
    wait_until(lambda: len(find_blue_columns(live.read_pixels("Reward"))))
    pixels = live.read_pixels("Reward")
    spike = find_blue_columns(pixels[: len(pixels) // 4])
    assert spike.mean() / pixels.shape[1] == pytest.approx(outlier_step / steps, abs=0.01)
    expect(live.get_button("inverted")).to_be_in_viewport()
    expect(live.get_button("Whole run")).to_be_in_viewport()

    while (view := live.wait_until_drawn())["stop"] - view["start"] > 100:
        x, y = live.get_step_position("Reward", outlier_step)
        page.mouse.move(x - 20, y)
        page.mouse.down()
        page.mouse.move(x + 20, y, steps=3)
        page.mouse.up()
        live.wait_until_drawn(lambda drawn, view=view: drawn["start"] > view["start"])
    assert view["width"] == 1
    live.point_at("Reward", outlier_step)
    expect(live.tooltip).to_contain_text("jackpot")
    expect(live.get_legend_value("Reward", "reward")).to_have_text("1,000")
    for title, label, signal in [("TD error", "TD error", "td_error"), ("ObGD scale", "actor scale", "actor_scale")]:
        assert parse_number(live.get_legend_value(title, label).inner_text()) == pytest.approx(
            table[signal][outlier_step], rel=5e-3
        )

    page.mouse.dblclick(*live.get_step_position("Reward", outlier_step))
    live.wait_until_drawn(start=0, stop=steps)
    live.get_button("Follow latest").click()
    live.wait_until_drawn(start=steps - 20_000, stop=steps)
    expect(page).to_have_url(re.compile("view=last:20000"))
    page.reload()
    live.wait_until_drawn(start=steps - 20_000, stop=steps)
    expect(live.log).to_contain_text("123,457switch to jackpot")
    live.get_button("Remove Reward").click()
    expect(live.get_panel("Reward")).to_have_count(0)


@pytest.mark.slow
def test_streamed_drawing_equals_drawing_after_reload(server, page, live, open_run):
    # A panel is drawn only while it is on the screen.
    page.set_viewport_size({"width": 1280, "height": 3_600})
    switch = {"command": "switch_regime", "regime": "inverted", "at": 2_500}
    run_id = open_run("paused", steps=5_000, pace=4_000, schedule=build_paused_schedule(100, switch))
    live.get_button("Resume").click()
    live.wait_until_drawn(step=5_000)
    expect(live.status).to_have_text("finished")

    def read_drawings():
        titles = ["Episode return", "TD error", "Mean staleness", "Observation mean"]
        return np.concatenate([live.read_pixels(title)[:100].ravel() for title in titles])

    expect(page.locator(".uplot")).to_have_count(19)
    streamed = read_drawings()
    page.reload()
    expect(page.locator(".uplot")).to_have_count(19)
    wait_until(lambda: np.array_equal(read_drawings(), streamed), "the same drawings")
    for title in ("Episode return", "Reward scale"):
        alpha = live.read_pixels(title)[..., 3]
        shaded = np.flatnonzero(alpha.min(axis=0) > 20) / alpha.shape[1]
        assert len(shaded) / alpha.shape[1] == pytest.approx(0.5, abs=0.02)
        assert np.median(shaded) == pytest.approx(0.75, abs=0.02)

    returns = server.export_table(run_id)["episode_return"].dropna()
    expect(live.get_legend_value("Episode return", "return")).to_have_text(f"{returns.iloc[-1]:,.0f}")
    end = returns.index[returns > 30][0]
    live.zoom(end - 20, end - 1)
    expect(live.get_panel("Episode return")).to_contain_text("return is missing except on an episode's last step")
    live.zoom(end - 20, end + 5)
    live.point_at("Episode return", end)
    expect(live.get_legend_value("Episode return", "return")).to_have_text(f"{returns[end]:,.0f}")


@pytest.mark.slow
def test_diverged_run_shows_the_error_and_marks_the_step(server, live, open_run):
    run_id = open_run("failed", critic_alpha=1e6, critic_kappa=1e-300, steps=100_000)
    expect(live.status).to_have_text("failed")
    expect(live.notice).to_contain_text(server.get_run(run_id)["error"])
    assert not np.isfinite(server.export_table(run_id)["xi_bound"].iloc[-1])
    expect(live.get_legend_value("Effective step size", "ξ bound")).to_contain_text("not finite")
    wait_until(lambda: (live.read_pixels("Effective step size") == ERROR_COLOR).all(axis=-1).any(), "the mark")
    for name in ("inverted", "+ Custom", "Reset both traces", "Intervene…", "Pause", "Advance", "Extend"):
        expect(live.get_button(name)).to_be_disabled()
    expect(live.get_button("What if…")).to_be_enabled()


@pytest.mark.slow
def test_any_humanoid_dimension_can_be_highlighted(live, open_run):
    open_run("finished", env="Humanoid-v5", hidden=[], steps=300)
    expect(live.get_legend_value("Observation mean", "all 348")).to_contain_text(" to ")
    live.get_panel("Observation mean").get_by_label("Highlight a dimension").select_option("347")
    live.open(live.page.url)
    expect(live.get_legend_value("Observation deviation", "x347")).not_to_have_text("–")
    assert parse_number(live.get_legend_value("Observation deviation", "x347").inner_text()) > 0
    # The first dimension is the torso's height, which a standing Humanoid keeps between 1 and 2.
    assert 1 < parse_number(live.get_legend_value("Observation mean", "x0").inner_text()) < 2
    expect(live.get_panel("Mean staleness")).to_contain_text("largest of 348")
