"""A CSV file, from the New run page to the live charts."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect

from tests.browser.live_page import parse_number
from tests.servers import wait_until


def select_option(page, field, option):
    box, item = page.get_by_role("combobox", name=field), page.get_by_role("option", name=option, exact=True)

    def try_selecting():
        # The list closes again if the page is still moving, as it is just after a scroll to the box.
        box.click()
        with suppress(PlaywrightTimeout):
            item.click(timeout=3_000)
            return True

    wait_until(try_selecting, f"{option} to be chosen")
    expect(box).to_have_value(option)


@pytest.mark.slow
def test_an_uploaded_series_is_predicted(server, page, live, tmp_path):
    rows = np.arange(600)
    table = pd.DataFrame({"**wave**": np.sin(rows / 5) + 20, "weekday": rows % 7, "site": "Köln"})
    text = "A title\n" + table.to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "bad.csv").write_text(text.replace(";3;", ";three;", 1), encoding="utf-8")
    (tmp_path / "good.csv").write_text(text, encoding="utf-8")
    page.goto(f"{server.url}/new")
    page.get_by_text("CSV time series").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "bad.csv")
    expect(page.get_by_text('line 6, column "weekday": "three" is not a number')).to_be_visible()
    expect(page.get_by_text("Columns used: **wave**.")).to_contain_text("weekday (has a problem)")

    (tmp_path / "ambiguous.csv").write_text("date;v\n2024-01-02;10.149\n2024-01-01;10.001\n")
    page.locator("input[type=file]").set_input_files(tmp_path / "ambiguous.csv")
    expect(page.get_by_text("Set --decimal")).to_be_visible()
    select_option(page, "decimal", "comma (1,5)")
    expect(page.locator("[role=gridcell]")).to_contain_text(["2024-01-01", "10001", "2024-01-02", "10149"])

    page.locator("input[type=file]").set_input_files(tmp_path / "good.csv")
    expect(page.get_by_text("Columns used: **wave**, weekday.")).to_contain_text("site (text)")
    select_option(page, "target", "**wave**")
    live.get_field("gamma").fill("0.5")
    page.get_by_text("Environment", exact=True).click()
    expect(live.get_field("steps")).to_be_visible()
    page.get_by_text("CSV time series").click()
    expect(page.get_by_text("Using good.csv, uploaded earlier.")).to_be_visible()
    live.get_field("pace").fill("")
    live.get_button("Start run").click()
    expect(live.status).to_have_text("finished")
    expect(page.get_by_role("heading", name="**wave** in good.csv")).to_be_visible()
    live.wait_until_drawn(step=600)
    live.point_at("Prediction", 100)
    shown = [
        parse_number(live.get_legend_value("Prediction", name).inner_text()) for name in ("prediction", "realised")
    ]

    (run,) = server.list_runs()
    steps = server.export_table(run["id"])
    assert np.allclose(steps["reward"][:-1], table["**wave**"][1:])
    assert np.isclose(steps["realised"][0], np.average(table["**wave**"][1:], weights=0.5 ** rows[:-1]))
    assert (steps["prediction"] - steps["realised"]).abs().mean() < 0.5
    assert np.allclose(shown, steps.loc[100, ["prediction", "realised"]].tolist(), atol=0.2)
    page.mouse.move(0, 0)
    for label, name in (("prediction error", "prediction_error"), ("last-value error", "last_value_error")):
        expect(reading := live.get_legend_value("Prediction error", label)).to_contain_text("in view")
        assert float(reading.inner_text().split()[1]) == pytest.approx(steps[name].mean(), rel=0.05)
    with page.expect_download() as download:
        page.get_by_role("link", name="Data", exact=True).click()
    assert download.value.path().read_bytes() == (server.data / run["id"] / "data.csv").read_bytes()


@pytest.mark.slow
def test_form_shows_only_the_selected_agents_fields(server, page, live):
    page.goto(f"{server.url}/new")
    expect(live.get_field("actor_kappa")).to_be_visible()
    live.get_field("actor_kappa").fill("7")
    select_option(page, "agent", "stream-td")
    expect(live.get_field("actor_kappa")).to_have_count(0)
    select_option(page, "agent", "stream-ac")
    expect(live.get_field("actor_kappa")).to_have_value("7")
    select_option(page, "agent", "stream-td")
    expect(live.get_field("actor_kappa")).to_have_count(0)
    select_option(page, "recipe", "2026")
    select_option(page, "preset", "classic")
    select_option(page, "scale_rewards", "true")
    select_option(page, "grain", "512")
    live.get_field("steps").fill("10")
    live.get_button("Start run").click()
    page.wait_for_url("**/?run=*")
    spec = server.get_run(server.list_runs()[0]["id"])["spec"]
    chosen = {"agent": "stream-td", "recipe": "2026", "preset": "classic", "scale_rewards": True, "init": None}
    assert (chosen | {"grain": 512}).items() <= spec.items()
