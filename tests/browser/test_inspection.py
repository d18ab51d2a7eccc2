"""The Inspect dialog."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from playwright.sync_api import expect

from streamx_core import load_run

SWITCH = {"at": 3_000, "command": "switch_regime", "regime": "inverted"}


def download_file(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label, exact=True).click()
    return Path(download.value.path()).read_text(encoding="utf-8-sig")


def test_maps_and_tables_of_two_steps(server, page, live, open_run):
    run_id = open_run("finished", steps=5_000, schedule=[SWITCH])
    live.get_button("Inspect…").click()
    dialog = page.get_by_role("dialog", name="Inspect")
    titles = dialog.get_by_role("img", name="Value").locator(".title")
    expect(titles).to_have_text(["Step 3,000", "Step 5,000", "Difference"])

    live.get_field("Inspected step").fill("4k")
    live.get_field("Inspected step").press("Enter")
    live.get_field("Horizontal axis").select_option(index=3)
    live.get_field("Vertical axis").select_option(index=0)
    live.get_field("Mapped action").select_option("1")
    page.wait_for_url(lambda url: all(part in url for part in ("step:4000", "x:3", "y:0", "action:1")))
    page.reload()
    expect(titles).to_have_text(["Step 3,000", "Step 4,000", "Difference"])

    record = load_run(server.data / run_id)
    header, *rows = csv.reader(download_file(page, "Download Probability of action 1 as CSV").splitlines())
    labels, cells = record.directory.manifest.environment.observation_labels, np.array(rows, float)
    assert header == [labels[3], labels[0], "Step 3,000", "Step 4,000", "Difference"]
    visited = record.read_transitions(3_000, 4_000).filter(like="observation_")
    observations = np.tile(visited.median(), (len(cells), 1))
    observations[:, [3, 0]] = cells[:, :2]
    episode_step = server.http.get(f"/api/runs/{run_id}/inspection?step=4000").json()["fixed_episode_step"]
    before, after = (
        record.load_agent(step).compute_policy(observations, episode_step=episode_step)[:, 1] for step in (3_000, 4_000)
    )
    np.testing.assert_allclose(cells[:, 2:].T, [before, after, after - before], atol=1e-9)
    svg = ElementTree.fromstring(download_file(page, "Download Value as SVG"))
    assert [path.get("d").count("M") for path in svg.iterfind(".//{*}path[@class='visited']")] == [1_000] * 3

    dialog.get_by_role("img", name="Value").locator(".cells").first.hover()
    expect(live.get_panel("Value").locator("output")).to_contain_text("→")
    expect(live.get_panel("L2 norms per layer").locator("tbody tr")).to_have_count(6)
    current_row = live.get_panel("Transitions around step 4,000").locator("[aria-current] th")
    expect(current_row).to_have_text("4,000")
    expect(current_row).to_be_in_viewport()

    live.get_field("Compare with step").fill("9k")
    live.get_field("Compare with step").press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("baseline: expected an integer from 0 to 5,000")
    live.get_field("Compare with step").fill("")
    live.get_field("Compare with step").press("Enter")
    expect(titles).to_have_text(["Step 4,000"])
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "inspect=" not in url)

    live.zoom(100, 199)
    live.get_button("What if…").click()
    live.get_field("Fork at step").fill("3500")
    live.get_button("Inspect this step").click()
    expect(titles).to_have_text(["Step 3,000", "Step 3,500", "Difference"])
