"""The form that starts a run, and the list of runs."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from streamx_core import RunSpec
from tests.browser.live_page import build_paused_schedule

MARKUP = "**bold** :red[x] <b>y</b> ![](http://foreign.test/a.png) :smile: $z$"


@pytest.mark.slow
def test_the_form_starts_a_run(server, page, live):
    page.goto(server.url)
    page.get_by_role("link", name="Start a run").click()
    expect(page.get_by_text(RunSpec.model_fields["lam"].description)).to_be_visible()
    live.get_field("name").fill(MARKUP)
    live.get_field("seed").fill("7")
    live.get_field("steps").fill("1.5k")
    live.get_field("pace").fill("")
    live.get_field("gamma").fill("1.5")
    live.get_field("critic_alpha").fill("2.5e-4")
    live.get_field("obs_half_life").fill("5 000")
    live.get_field("hidden").fill("32, **x**")
    live.get_field("lam").fill("0,5")
    live.get_button("Start run").click()
    expect(page.get_by_text("hidden[1]")).to_contain_text('"**x**"')
    expect(page.get_by_text('lam: expected a number, not "0,5". Use a point as the decimal mark')).to_be_visible()
    live.get_field("lam").fill("")
    live.get_field("hidden").fill("32 32")
    live.get_button("Start run").click()
    expect(page.get_by_text("gamma: should be less than or equal to 1, not 1.5")).to_be_visible()
    assert server.list_runs() == []

    live.get_field("gamma").fill("0.995")
    live.get_button("Start run").click()
    expect(live.status).to_have_text("finished")
    expect(page.get_by_role("heading", name=MARKUP, exact=True)).to_be_visible()
    (run,) = server.list_runs()
    expect(page).to_have_url(f"{server.url}/?run={run['id']}")
    assert RunSpec(**server.get_run(run["id"])["spec"]) == RunSpec(
        name=MARKUP,
        seed=7,
        steps=1_500,
        gamma=0.995,
        critic_alpha=0.00025,
        hidden=(32, 32),
        obs_half_life=5_000,
        probe_interval=2_000,
    )

    page.go_back()
    expect(live.get_field("steps")).to_have_value("1.5k")
    expect(page.get_by_text("Changed below")).to_contain_text("gamma = 0.995")
    page.get_by_text("CSV time series").click()
    expect(live.get_field("steps")).to_have_count(0)
    page.get_by_text("Environment", exact=True).click()
    expect(live.get_field("name")).to_have_value(MARKUP)
    expect(live.get_field("critic_alpha")).to_have_value("2.5e-4")
    live.get_button("Reset form").click()
    expect(page.get_by_text("Changed below: nothing")).to_be_visible()
    for name, value in (("steps", "1,000,000"), ("critic_alpha", "")):
        # Streamlit shows the old input beside its replacement for a moment.
        expect(live.get_field(name)).to_have_count(1)
        expect(live.get_field(name)).to_have_value(value)


@pytest.mark.slow
def test_the_list_opens_stops_exports_and_deletes(server, page, live):
    older = server.start_run(name=MARKUP, schedule=build_paused_schedule(250))
    newer = server.start_run(steps=400)
    server.wait_for_run(older, "paused")
    server.wait_for_run(newer, "finished")
    page.goto(f"{server.url}/runs")
    row = page.locator(f".st-key-run-{older}")
    expect(row.get_by_text(MARKUP, exact=True)).to_be_visible()
    expect(row).to_contain_text("250 of 1,000,000 steps")

    row.get_by_role("button", name="Stop").click()
    expect(row).to_contain_text("stopped")
    expect(row).to_contain_text("after 250 steps")
    expect(page.locator(f".st-key-run-{newer}")).to_contain_text("finished")
    assert server.get_run(older)["status"] == "finished"

    row.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert list(pd.read_csv(download.value.path())["step"]) == list(range(250))
    page.keyboard.press("Escape")

    row.get_by_role("button", name="Open").click()
    live.wait_until_drawn(step=250)
    expect(live.status).to_have_text("stopped")
    page.get_by_role("link", name="Runs").click()
    expect(row).to_be_visible()
    page.get_by_role("link", name="Live").click()
    expect(page).to_have_url(f"{server.url}/?run={older}")
    page.get_by_role("link", name="Runs").click()

    row.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    live.get_button("Cancel").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert [run["id"] for run in server.list_runs()] == [newer, older]
    row.get_by_role("button", name="Delete").click()
    live.get_button("Delete run").click()
    expect(row).to_have_count(0)
    assert [run["id"] for run in server.list_runs()] == [newer]


@pytest.mark.slow
def test_list_tells_runs_apart_without_ids_and_searches_by_several_words(server, page, live):
    ids = [server.start_run(steps=20, seed=seed) for seed in (3, 13, 3)]
    server.wait_for_run(ids[0], "finished")
    ids.append(server.fork_run(ids[0], step=13, steps=1, commands=[{"command": "reset", "parts": ["critic"]}])["id"])
    page.goto(f"{server.url}/runs")
    titles = page.locator("[class*=st-key-title]")
    fork, repeated, other, original = "reset critic at 13", *(f"CartPole-v1, seed {end}" for end in ("3 (2)", 13, 3))
    expect(titles).to_have_text([fork, repeated, other, original])
    assert not [run_id for run_id in ids if run_id in page.locator("body").inner_text()]
    for search, expected in [
        ("CRITIC  cartpole reset", [fork]),
        ("seed 13 stream-ac", [other]),
        ("seed 3", [fork, repeated, original]),
        (ids[2], [repeated]),
    ]:
        live.get_field("Search").fill(search)
        expect(titles).to_have_text(expected)

    live.open(f"{server.url}/compare?run={ids[3]}&run={ids[2]}")
    expect(live.get_run_entry("A")).to_contain_text(f"Fork of {original} at step 13")
    expect(live.get_field("Add a run").locator("option")).to_have_text(["Add a run", other, original])


@pytest.mark.slow
def test_back_from_the_live_page_returns_to_the_same_comparison(server, page, live):
    runs = [server.start_run(steps=100), server.start_run(steps=200)]
    for run in runs:
        server.wait_for_run(run, "finished")
    live.open(f"{server.url}/compare?run={runs[0]}&run={runs[1]}")
    page.get_by_role("link", name="Live").click()
    expect(page).to_have_url(f"{server.url}/?run={runs[1]}")
    page.go_back()
    expect(live.get_run_entry("B")).to_be_visible()
    assert live.wait_for_comparison() == runs


@pytest.mark.slow
def test_fork_panel_reports_a_future_step(server, live):
    run = server.start_run(steps=100)
    server.wait_for_run(run, "finished")
    live.open(f"{server.url}/?run={run}")
    live.get_button("What if…").click()
    expect(live.what_if).to_contain_text("Before any switch.")
    live.get_field("Fork at step").fill("101")
    expect(live.what_if).to_contain_text("The run has not reached this step.")


@pytest.mark.slow
def test_a_failed_run_is_forked_just_before_its_failure(server, live):
    run = server.start_run(critic_alpha=1e6, critic_kappa=1e-300)
    server.wait_for_run(run, "failed")
    live.open(f"{server.url}/?run={run}")
    live.get_button("What if…").click()
    live.get_button("What if: reset critic").click()
    for fork in live.wait_for_comparison():
        assert server.get_run(fork)["origin"]["step"] == server.get_run(run)["step"] - 1
