"""Plugins on the New run page, and their signals on Live and Compare, with and without the plugins loaded."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.test_upload import select_option
from tests.servers import Server

PLUGINS = [Path(__file__).parents[2] / "examples" / "jump_obgd.py", Path(__file__).with_name("signal_plugin.py")]
FORMULA = "ema(abs(td_error), 100) / ema(abs(td_error), 5000)"
HELP_TEXTS = {
    "Error ratio": "|δ| over its running mean.",
    "Shaped reward": "The scaled reward plus the bonus.",
    "Detector margin": "The limit minus the reward.",
    "Scaled error": "A multiple of the TD error.",
    "Jump": FORMULA,
}


def start_run_from_the_form(server, page, live):
    page.goto(f"{server.url}/new")
    expect(live.get_field("critic_kappa")).to_have_attribute("placeholder", "default: 2")
    live.get_field("critic_kappa").fill("5")
    select_option(page, "optimizer", "jump-obgd")
    expect(live.get_field("critic_kappa")).to_have_count(0)
    expect(live.get_field("actor_jump_factor")).to_have_attribute("placeholder", "default: 0.3")
    expect(page.get_by_text("Multiplies κ during a jump.")).to_have_count(2)
    select_option(page, "agent", "bonus-ac")
    expect(page.get_by_text("Added to *every* reward, as in $r$ + <b>.")).to_be_visible()
    select_option(page, "detector", "reward-limit")
    values = {"critic_jump_factor": "5e-1", "bonus": "0.5", "detector_limit": "1k", "scaled_error_factor": "3"}
    for name, text in (values | {"steps": "400", "signals": "jump"}).items():
        live.get_field(name).fill(text)
    live.get_button("Start run").click()
    expect(page.get_by_text('signals, line 1: expected name = formula, not "jump"')).to_be_visible()
    live.get_field("signals").fill("jump = td_eror")
    live.get_button("Start run").click()
    expect(page.locator("[class*=st-key-problem]")).to_contain_text('"td_eror"')
    live.get_field("signals").fill(f'[signals]\njump = "{FORMULA}"  # A comment')
    live.get_button("Start run").click()
    expect(live.status).to_have_text("finished")
    (run,) = server.list_runs()
    spec = server.get_run(run["id"])["spec"]
    assert [spec[name] for name in values] == [0.5, 0.5, 1_000, 3]
    assert (spec["signals"], spec["critic_kappa"]) == ({"jump": FORMULA}, None)
    return run["id"]


def assert_panels_show_the_plugins(live, table):
    live.wait_until_drawn(step=400)
    for title, text in HELP_TEXTS.items():
        expect(live.get_panel(title)).to_contain_text(text)
    rows = live.download_csv("Error ratio")
    for network in ("actor", "critic"):
        drawn = rows.query(f"curve == '{network} error ratio'")["mean"].astype("float32")
        np.testing.assert_array_equal(drawn, table[f"{network}_error_ratio"])
    assert set(live.download_csv("Detector margin")["mean"]) == {999}
    assert "ObGD" not in " ".join(live.page.locator(".card :is(h3, .caption)").all_text_contents())


@pytest.mark.slow
def test_plugin_signals_have_panels_with_and_without_the_plugins(tmp_path, page, live):
    with Server(tmp_path, "--no-demo", *(f"--plugin={plugin}" for plugin in PLUGINS)) as server:
        run_id = start_run_from_the_form(server, page, live)
        table = server.export_table(run_id)
        assert_panels_show_the_plugins(live, table)

    with Server(tmp_path, "--no-demo") as server:
        live.open(f"{server.url}/?run={run_id}")
        assert_panels_show_the_plugins(live, table)
        expect(live.notice).to_contain_text('the optimizer "jump-obgd"')
        live.get_button("Histogram of Jump").click()
        expect(live.get_panel("Histogram of jump")).to_contain_text("All 400 recorded values")

        plain = server.start_run(steps=400)
        server.wait_for_run(plain, "finished")
        live.open(f"{server.url}/compare?run={plain}&run={run_id}")
        live.wait_until_drawn(step=400)
        expect(live.get_run_entry("B")).to_contain_text("critic_jump_factor = 0.5")
        expect(live.get_panel("Jump")).to_contain_text("Not drawn for A. This signal was not recorded.")
        rows = live.download_csv("Critic error ratio")
        assert set(rows["curve"]) == {"B"}
        np.testing.assert_array_equal(rows["mean"].astype("float32"), table["critic_error_ratio"])
        for letter, compared in (("A", server.export_table(plain)), ("B", table)):
            drawn = live.download_csv("TD error").query(f"curve == '{letter}'")["mean"].astype("float32")
            np.testing.assert_array_equal(drawn, compared["td_error"])
