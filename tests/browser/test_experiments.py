"""The Experiments page, and starting an experiment from a what-if."""

import re

import pandas as pd
import pytest
import tomli_w
from playwright.sync_api import expect

from tests.core.experiments.small import RESET, SMALL
from tests.servers import wait_until

EXPERIMENTS_PATH = "/api/experiments"
MARKUP = "<b>reset</b> **all** :red[now]"


@pytest.fixture
def experiment_server(server):
    yield server
    for state in server.http.get(EXPERIMENTS_PATH).json():
        server.http.delete(f"{EXPERIMENTS_PATH}/{state['id']}")


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_what_if_is_repeated_with_one_click(experiment_server, page):
    parent = experiment_server.start_run(steps=2_000)
    experiment_server.wait_for_run(parent, "finished")
    forks = experiment_server.post(f"/api/runs/{parent}/what-if", step=1_000, steps=1_000, commands=[RESET])
    page.goto(f"{experiment_server.url}/compare?run={parent}&run={forks['treated']['id']}&run={forks['control']['id']}")
    repeat_button = get_button(page, "Repeat over 30 seeds")
    expect(page.get_by_role("listitem", name="Run B").locator(repeat_button)).to_be_visible()
    expect(repeat_button).to_have_count(1)
    repeat_button.click()

    expect(page.get_by_text("forked at step 1,000: reset actor, critic at the fork?")).to_be_visible()
    expect(page.get_by_text(" of 30 seeds").first).to_be_visible()
    (started,) = experiment_server.http.get(EXPERIMENTS_PATH).json()
    assert page.url == f"{experiment_server.url}/experiments?experiment={started['id']}"
    get_button(page, "Delete").click()
    get_button(page, "Delete experiment").click()
    expect(page.get_by_text("No experiments yet")).to_be_visible()
    assert list((experiment_server.data / "experiments").iterdir()) == []


@pytest.mark.slow
def test_uploaded_experiment_updates_its_curves_and_opens_a_seed(experiment_server, page, live):
    fields = {
        "question": MARKUP,
        "horizon": 30_000,
        "branches": {"keep": {}, MARKUP: {"commands": [RESET]}},
    }
    text = tomli_w.dumps(SMALL | fields)
    saved = text.replace("inverted", "invertd").replace("\n", "\r\n").encode("utf-8-sig")
    page.goto(f"{experiment_server.url}/runs")
    page.get_by_role("link", name="Experiments").click()
    expect(page.get_by_text("Should actor and critic traces be reset")).to_be_visible()
    page.get_by_text("Upload a file").click()
    page.locator("input[type=file]").set_input_files({"name": "mine.toml", "mimeType": "text/plain", "buffer": saved})
    editor = page.get_by_label("file (TOML)")
    expect(editor).to_be_visible()
    get_button(page, "Start experiment").click()
    expect(page.get_by_text('shift[0].regime: this run has no regime "invertd"')).to_be_visible()
    editor.fill(text)
    live.get_field("seeds").fill("1k")
    page.get_by_text("Edit a copy").click()
    expect(editor.first).to_have_value(re.compile("traces"))
    expect(editor).to_have_count(1)
    editor.fill("# edited")
    # The text is sent after a pause in typing, while the editor still has the focus.
    expect(page.get_by_test_id("InputInstructions").filter(has_text="to apply")).to_have_count(0)
    page.go_back()
    expect(page.get_by_text("No runs yet.")).to_be_visible()
    page.go_forward()
    page.get_by_text("Built-in", exact=True).click()
    expect(editor).to_have_count(0)
    page.get_by_text("Edit a copy").click()
    expect(editor).to_have_value("# edited")
    page.get_by_text("Upload a file").click()
    expect(page.get_by_text("Using mine.toml, uploaded earlier.")).to_be_visible()
    expect(editor).to_have_count(1)
    expect(editor).to_have_value(text)
    get_button(page, "Start experiment").click()

    curves = page.get_by_role("figure", name="Return (length-weighted)", exact=True)
    expect(curves.locator(".legendtext")).to_have_text(["keep", MARKUP, "keep (no shift)"])
    expect(page.locator(".st-key-title-experiment")).to_have_text(MARKUP)
    (state,) = experiment_server.http.get(EXPERIMENTS_PATH).json()
    assert state["seeds"] == 1_000
    assert state["id"] not in page.locator("body").inner_text()
    assert (state["name"], page.url) == ("mine", f"{experiment_server.url}/experiments?experiment={state['id']}")
    chart = curves.element_handle()

    def get_trace_field(name, field):
        return chart.evaluate(
            "(node, [name, field]) => node.data.find((one) => one.name === name)[field]", [name, field]
        )

    curves.locator(".legendtoggle").last.click()
    wait_until(lambda: get_trace_field("keep (no shift)", "visible") == "legendonly")
    first = get_trace_field("keep", "y")
    wait_until(lambda: get_trace_field("keep", "y") != first, "the same chart to show more seeds")
    get_button(page, "Stop").click()
    expect(get_button(page, "Resume")).to_be_visible()
    findings = experiment_server.http.get(f"{EXPERIMENTS_PATH}/{state['id']}/findings").json()
    wait_until(
        lambda: get_trace_field("keep", "y") == findings["curves"][0]["lines"][0]["mean"], "the last seed to be drawn"
    )
    assert get_trace_field("keep (no shift)", "visible") == "legendonly"
    expect(page.locator(".st-key-verdicts")).to_contain_text(findings["verdicts"][-1])

    curves.hover()
    with page.expect_download() as download:
        curves.get_by_role("button", name="Download as CSV").click()
    rows = pd.read_csv(download.value.path()).query("branch == 'keep'")
    assert list(rows["mean"].dropna()) == pytest.approx(list(filter(None, findings["curves"][0]["lines"][0]["mean"])))

    page.get_by_role("combobox", name="branch").click()
    page.get_by_role("option", name=MARKUP).click()
    get_button(page, "Open as a live run").click()
    expect(live.status).to_have_text("running")
    (run,) = experiment_server.list_runs()
    assert (run["name"], run["steps"], run["pace"]) == (f"{MARKUP}, seed 0", 32_050, 1_000)
