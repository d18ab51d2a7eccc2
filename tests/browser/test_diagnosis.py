"""The Diagnose dialog, from the click to each of a row's actions."""

import json
import re
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.live_page import build_paused_schedule, parse_number

SCHEDULE = build_paused_schedule(20_100, {"command": "switch_regime", "regime": "sensor_offset", "at": 20_000})


def get_dialog(page):
    return page.get_by_role("dialog", name="Diagnosis")


def get_rows(page):
    return page.get_by_role("listbox", name="Candidates").get_by_role("option")


def read_shown_diagnosis(server, page):
    query = parse_qs(urlsplit(page.url).query)
    return server.http.get(f"/api/runs/{query['run'][0]}/diagnoses/{query['diagnosis'][0]}").json()


def start_quick_diagnosis(live):
    live.get_field("Horizon").fill("2k")
    live.get_field("Replicas").fill("2")
    live.get_button("Run").click()
    expect(get_dialog(live.page)).to_have_attribute("data-state", "finished")


def test_one_click_names_the_cause_and_its_row_is_applied_and_opened_as_forks(server, page, live, open_run):
    run_id = open_run("paused", schedule=SCHEDULE)
    live.get_button("Diagnose").click()
    expect(page.get_by_role("status", name="Answer")).to_contain_text(re.compile("Recommended: .*obs_stats"))
    expect(get_dialog(page)).to_contain_text("σ from the normalizer's mean")
    expect(get_dialog(page)).to_contain_text("this learner at step 20,100, 100 steps after the switch to sensor_offset")

    page.reload()
    diagnosis = read_shown_diagnosis(server, page)
    expect(get_rows(page)).to_have_count(len(diagnosis["rows"]))
    assert live.download_csv("Ranking")["effect"].tolist() == pytest.approx(
        [row["effect"] for row in diagnosis["rows"]]
    )
    assert "no intervention" in "".join(ElementTree.fromstring(live.download_chart("Recovery", "SVG")).itertext())

    index = [row["intervention"] for row in diagnosis["rows"]].index("restore actor from base")
    get_rows(page).nth(index - 1).click()
    page.keyboard.press("ArrowDown")
    command = json.loads(page.get_by_label("Row commands").inner_text())
    assert command == {"command": "restore", "regime": "base", "parts": ["actor"]}

    get_rows(page).first.click()
    live.get_button("Open as forks").click()
    forks = live.wait_for_comparison()
    expect(live.status).to_have_text(["finished", "finished"])
    expect(live.get_run_entry("B").get_by_label("Effect over replicas")).to_contain_text(
        re.compile("24 replicas.*better")
    )
    for letter, fork_id in zip(("A no", "B "), forks, strict=True):
        legend = live.get_legend_value("Episode return", re.compile(f"^{letter}"))
        expect(legend).to_contain_text("since fork")
        expected = pd.Series(server.export_table(fork_id)["episode_return"][20_100:]).bfill().mean()
        assert parse_number(legend.inner_text().split()[1]) == pytest.approx(expected, rel=0.05)
    page.reload()
    expect(live.get_run_entry("B").get_by_label("Effect over replicas")).to_contain_text("better")
    assert len(server.http.get(f"/api/runs/{forks[0]}/diagnoses").json()) == 1

    live.open(f"{server.url}/?run={run_id}&diagnosis={diagnosis['id']}")
    get_rows(page).nth(index).click()
    live.get_button("Apply to the run").dblclick()
    expect(get_dialog(page)).to_be_hidden()
    expect(live.log.get_by_text("restore actor from the end of base")).to_have_count(1)
    expect(page).not_to_have_url(re.compile("diagnosis="))


@pytest.mark.slow
def test_settings_own_candidates_cancellation_and_repeat_over_seeds(server, page, live, open_run):
    open_run("paused", schedule=SCHEDULE)
    live.get_button("Stored diagnoses and settings").click()
    live.get_field("Diagnosed step").fill("30k")
    live.get_button("Run").click()
    expect(get_dialog(page).get_by_role("alert")).to_contain_text("up to step 20,100")

    live.get_field("Replicas").fill("1000")
    live.get_button("At last switch").click()
    expect(get_rows(page).first).to_be_visible()
    live.get_button("Cancel").click()
    expect(page.get_by_role("status", name="Answer")).to_contain_text("Cancelled")
    assert read_shown_diagnosis(server, page)["step"] == 20_000

    live.get_button("+ Candidate").click()
    live.submit_command("freeze", parts=["critic"])
    start_quick_diagnosis(live)
    expect(live.get_field("Stored diagnoses").get_by_role("option")).to_have_count(2)
    get_rows(page).filter(has_text=re.compile("^freeze critic:")).click()
    live.get_button("Repeat over 30 seeds").click()
    page.wait_for_url("**/experiments?*")
    (experiment,) = server.http.get("/api/experiments").json()
    server.http.delete(f"/api/experiments/{experiment['id']}").raise_for_status()
    assert "forked at step 20,000: freeze critic at the fork" in experiment["question"]
    assert "Measured over 2,000 steps" in experiment["question"]
