from xml.etree import ElementTree

from streamx_core.experiments.reporting.figures import build_curve_figure
from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.core.experiments.small import RESET
from tests.servers import TIMEOUT_SECONDS

NAME = "</script><b>it's</b> <img src=x> & {{ 1 }}"


def test_the_report_renders_offline_escapes_names_and_exports_svg(run_small_experiment):
    findings, directory = run_small_experiment(
        question=NAME, branches={"keep": {}, NAME: {"commands": [RESET]}}, measures={NAME[1:]: {}}
    )
    errors, urls = [], []
    with launch_chromium() as browser, browser.new_page(viewport=LAPTOP_VIEWPORT) as page:
        page.set_default_timeout(TIMEOUT_SECONDS * 1_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(directory.report_file.as_uri())
        page.wait_for_selector(".legendtext")
        assert page.inner_text("h1") == NAME
        assert page.locator("#verdicts li").all_inner_texts() == findings.verdicts
        assert NAME in page.locator(".legendtext").all_text_contents()
        assert page.locator("img, b").count() == 0
        with page.expect_download() as download:
            page.get_by_text("Download SVG").first.click()
        assert download.value.suggested_filename == "Return-length-weighted.svg"
        assert NAME in ElementTree.parse(download.value.path()).getroot().itertext()
    assert not errors
    assert [url for url in urls if not url.startswith(("blob:", "data:"))] == [directory.report_file.as_uri()]


def test_a_branch_is_drawn_from_where_it_first_differs_from_the_control(run_small_experiment):
    findings, _ = run_small_experiment(
        branches={"keep": {}, "late": {"commands": [RESET | {"at": 1_000}]}, "same": {}},
        curves={"Error": {"signal": "td_error", "window": [-500, 1_500], "points": 20}},
    )
    lines = [line for line in build_curve_figure(findings, findings.curves[0])["data"] if "name" in line]
    starts = {line["name"]: line["x"][line["y"].count(None)] for line in lines}
    assert starts == {"keep": -450.5, "late": 949.5, "same": -50.5, "keep (no shift)": -50.5}
