"""The view in the URL, downloads, histograms, and the marks for drifts, temporary settings and probes."""

import io
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.live_page import build_paused_schedule
from tests.servers import wait_until

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE_NAME = '=1+1, "<b>&</b>"'


def build_switch(regime, step, over=0):
    return {"command": "switch_regime", "regime": regime, "at": step, "over": over}


def wait_for_parameters(page, **expected):
    def has_parameters():
        query = parse_qs(urlsplit(page.evaluate("location.href")).query)
        return all(query.get(name, [None])[0] == value for name, value in expected.items())

    wait_until(has_parameters, f"the URL to have {expected}")


def get_legend_button(live, title, label):
    return live.get_panel(title).locator(".legend button").filter(has_text=label)


def test_url_restores_the_view_and_downloads_hold_it(server, page, live, open_run):
    schedule = [build_switch(HOSTILE_NAME, 1_000), build_switch("base", 1_500)]
    regimes = {HOSTILE_NAME: {"reward": {"scale": 100}}}
    run_id = open_run("finished", steps=2_000, regimes=regimes, schedule=schedule)
    table = server.export_table(run_id)
    live.zoom(900, 1_199)
    get_legend_button(live, "ObGD scale", "actor scale").click()
    live.get_field("Add a signal").select_option("reward")
    live.get_button("Histogram of TD error").click()
    wait_for_parameters(page, view="900:1200", panels="reward", histogram="td_error")

    live.open(f"{page.url}&other=kept")
    live.wait_until_drawn(start=900, stop=1_200, width=1)
    expect(live.get_panel("Reward")).to_be_attached()
    expect(get_legend_button(live, "ObGD scale", "actor scale")).to_have_attribute("aria-pressed", "false")
    rows = live.download_csv("ObGD scale")
    assert set(rows["curve"]) == {"critic scale"}
    assert list(rows["first_step"]) == list(range(900, 1_200))
    np.testing.assert_array_equal(rows["mean"].astype("float32"), table["critic_scale"][900:1_200])

    svg = ElementTree.fromstring(live.download_chart("Episode return", "SVG"))
    assert {"Episode return", "return", "1,000", HOSTILE_NAME} <= {text.text for text in svg.iter(f"{SVG}text")}
    (line,) = (path for path in svg.iter(f"{SVG}path") if path.get("stroke") == "#0072b2")
    assert line.get("d").count("L") + 1 == table["episode_return"][900:1_200].count()
    assert len(list(ElementTree.fromstring(live.download_chart("Mean staleness", "SVG")).iter(f"{SVG}image"))) == 1
    assert set(live.download_csv("Mean staleness")["curve"]) >= {"pole angle"}

    histogram = live.get_panel("Histogram of TD error")
    expect(histogram.locator("output span")).to_have_text(["before, 900–999", "after, 1,000–1,199"])
    for (first, last), bins in live.download_csv("Histogram of TD error").groupby(["first_step", "last_step"]):
        values = table["td_error"][first : last + 1].astype(float)
        assert bins["count"].sum() == len(values)
        assert list(bins["count"][1:-1]) == list(np.histogram(values, bins["bin_high"][:-1])[0])
    svg = ElementTree.fromstring(live.download_chart("Histogram of TD error", "SVG"))
    assert [path.get("stroke") for path in svg.iter(f"{SVG}path") if path.get("stroke")] == ["#0072b2", "#d97c00"]
    live.get_button("Whole run").click()
    expect(histogram.locator("output span")).to_have_text(["before, 1,000–1,499", "after, 1,500–1,999"])
    histogram.get_by_label("Switch").select_option("1000")
    expect(histogram.locator("output span")).to_have_text(["before, 0–999", "after, 1,000–1,499"])
    wait_for_parameters(page, view="all", split="1000", other="kept")
    live.get_button("Remove the histogram").click()
    wait_for_parameters(page, histogram=None, split=None)


@pytest.mark.slow
def test_url_restores_a_comparison_and_ignores_invalid_values(server, page, live):
    parent = server.start_run(
        steps=7_000, regimes={HOSTILE_NAME: {"reward": {"scale": 2}}}, schedule=[build_switch(HOSTILE_NAME, 6_500)]
    )
    server.wait_for_run(parent, "finished")
    fork = server.fork_run(parent, step=6_000, steps=1_000)["id"]
    server.wait_for_run(fork, "finished")
    url = f"{server.url}/compare?run={parent}&run={fork}"
    live.open(f"{url}&view=9:3&panels=nothing&hidden=,.&histogram=reward")
    live.wait_until_drawn(start=1_000, stop=7_000)
    assert f"'{HOSTILE_NAME}" in set(live.download_csv("Regimes and commands")["label"])
    live.get_button("Whole run").click()
    wait_for_parameters(page, view="all")
    page.reload()
    live.wait_until_drawn(start=0, stop=7_000)

    live.get_field("Align on").select_option(label="the last switch")
    live.zoom(-40, 59)
    get_legend_button(live, "TD error", "A").click()
    live.get_field("Add a signal").select_option("value")
    wait_for_parameters(page, view="-40:60", align="last")
    page.reload()
    live.wait_until_drawn(start=-40, stop=60, width=1)
    expect(live.get_panel("Value")).to_be_attached()
    rows = live.download_csv("TD error")
    assert set(rows["curve"]) == {"B"}
    np.testing.assert_array_equal(rows["mean"].astype("float32"), server.export_table(fork)["td_error"][6_460:6_560])


def test_drifts_temporary_settings_and_probes_are_drawn_as_they_happened(server, page, live, open_run):
    schedule = [
        build_switch("inverted", 1_000, over=4_000),
        build_switch("base", 2_000, over=2_000),
        {"command": "set", "critic_kappa": 0.5, "steps": 1_500, "at": 3_000},
    ]
    run_id = open_run("finished", steps=5_000, probe_interval=2_000, schedule=schedule)
    live.wait_until_drawn(step=5_000)
    alpha = wait_until(lambda: [(pixels := live.read_pixels("Reward scale")[..., 3])] * bool(pixels.any()))[0]
    for step, weight in ((1_500, 0.125), (1_960, 0.24), (2_060, 0.24), (2_800, 0.15), (4_300, 0)):
        column = alpha[:, round(alpha.shape[1] * step / 5_000)]
        assert np.mean((column > 30) & (column < 48)) == pytest.approx(weight, abs=0.05), step

    def read_labels():
        svg = ElementTree.fromstring(live.download_chart("Episode return", "SVG"))
        return [text.text for text in svg.iter(f"{SVG}text") if text.text.startswith(("set", "drift", "expired"))]

    setting = "set critic_kappa = 0.5 for 1,500 steps"
    assert read_labels() == ["drift to inverted, ended at 25%", "drift to base", setting]
    expect(live.log).to_contain_text("expired, back to critic_kappa = 2")

    samples = pd.read_parquet(io.BytesIO(server.http.get(f"/api/runs/{run_id}/export?samples=true").content))
    probes = live.download_csv("Critic rank").query("curve == 'layer 1'")
    assert list(probes["first_step"]) == [2_000, 4_000]
    recorded = samples.drop_duplicates("step").set_index("step").loc[[2_000, 4_000], "critic_rank_0"]
    np.testing.assert_array_equal(probes["mean"].astype("float32"), recorded)
    expect(live.get_legend_value("Critic rank", "layer 1")).to_contain_text("at 4,000")

    live.zoom(4_200, 4_699)
    assert read_labels() == [setting]
    expect(live.get_panel("Critic stuck units")).to_contain_text("No probe was taken in these steps.")


@pytest.mark.slow
def test_switch_in_a_long_run_is_brought_into_view(server, page, live, open_run):
    run_id = open_run("paused", steps=200_000, schedule=build_paused_schedule(150_000))
    live.wait_until_drawn(start=0, stop=150_000)
    live.get_button("inverted").click()
    live.wait_until_drawn(start=140_000, stop=150_000)
    server.send_command(run_id, "resume")
    live.wait_until_drawn(start=140_000, stop=200_000)
    live.get_button("Whole run").click()
    wait_for_parameters(page, view="all")
    page.reload()
    expect(live.log).to_contain_text("switch to inverted")
    live.wait_until_drawn(start=0, stop=200_000)
    live.get_button("Recovery").click()
    live.wait_until_drawn(start=140_000, stop=180_000)
