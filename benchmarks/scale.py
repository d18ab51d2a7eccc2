"""Large and small inputs, each with a baseline: many runs, a long schedule, a long CSV file and a short run."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from playwright.sync_api import Page

from benchmarks.dashboard import wait_for_chart
from benchmarks.forks import time_fork
from streamx_core import Run
from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.servers import STREAMX, Server

HEADER = ("What", "Measured", "Baseline")
RUN_COUNT, COMMAND_COUNT, ROW_COUNT, STEPS = 500, 10_000, 1_000_000, 2_000_000

Rows = Iterator[tuple[str, str, str]]


def _time_call(function: Callable[..., object], *arguments: object) -> str:
    started = time.perf_counter()
    function(*arguments)
    seconds = time.perf_counter() - started
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.0f} ms"


def _run_streamx(*arguments: object) -> None:
    subprocess.run([*STREAMX, *map(str, arguments)], check=True, capture_output=True)


def _run_to_completion(server: Server, scenario: dict) -> None:
    server.wait_for_run(server.start_run(**scenario), "finished")


def _open_live(page: Page, url: str) -> None:
    page.goto(url, wait_until="commit")
    wait_for_chart(page)


def _open_list(page: Page, url: str) -> None:
    page.goto(f"{url}/runs", wait_until="commit")
    page.get_by_role("button", name="Delete").first.wait_for()


def _measure_short_run(server: Server, directory: Path) -> Rows:
    bare = f"Run: {_time_call(lambda: Run({}).advance(10_000))}"
    yield (
        "10,000 steps, streamx train",
        _time_call(_run_streamx, "train", "--steps", 10_000, "--out", directory / "short"),
        bare,
    )
    yield "10,000 steps, API", _time_call(_run_to_completion, server, {"steps": 10_000}), bare


def _measure_long_schedule(server: Server, page: Page, directory: Path) -> Rows:
    commands = [
        {"command": "switch_regime", "regime": "heavy"},
        {"command": "reset", "parts": ["critic_trace"]},
        {"command": "switch_regime", "regime": "base"},
        {"command": "set", "lam": 0.7, "steps": 50},
    ]
    times = []
    for count in (COMMAND_COUNT, 0):
        schedule = [commands[i % len(commands)] | {"at": i * STEPS // COMMAND_COUNT} for i in range(count)]
        scenario, file = {"steps": STEPS, "schedule": schedule}, directory / f"{count}.toml"
        file.write_text(tomli_w.dumps(scenario))
        durations = {
            "Run": _time_call(lambda spec: Run(spec).advance(STEPS), scenario),
            "streamx train": _time_call(_run_streamx, "train", file, "--out", directory / str(count)),
            "API": _time_call(_run_to_completion, server, scenario),
        }
        run_id = server.list_runs()[0]["id"]
        durations["opening the page"] = _time_call(_open_live, page, f"{server.url}/?run={run_id}")
        page.goto("about:blank")
        durations["a fork"] = _time_call(time_fork, server, run_id, "forks", STEPS // 2)
        server.http.delete(f"/api/runs/{server.list_runs()[0]['id']}")
        times.append(durations)
    for name, long in times[0].items():
        yield f"{COMMAND_COUNT:,} commands in {STEPS:,} steps, {name}", long, f"No commands: {times[1][name]}"


def _measure_long_file(server: Server, directory: Path) -> Rows:
    file, rng = directory / "long.csv", np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROW_COUNT, 7)).cumsum(axis=0).round(3), columns=list("abcdefy"))
    table.set_index(pd.date_range("2020", periods=ROW_COUNT, freq="min", name="date")).to_csv(file)
    series = {"file": str(file), "target": "y"}
    run = Run({"series": series})
    run.compile()
    bare = f"pandas.read_csv: {_time_call(pd.read_csv, file)}; Run.advance: {_time_call(run.advance, ROW_COUNT)}"
    predict = _time_call(_run_streamx, "predict", file, "--target", "y", "--out", directory / "out.csv")
    yield f"A CSV file of {ROW_COUNT:,} rows, streamx predict", predict, bare

    def upload() -> None:
        series["file"] = server.http.post("/api/uploads", content=file.read_bytes()).json()["file"]

    yield "The same, uploaded", _time_call(upload), ""
    yield "The same, run through the API", _time_call(_run_to_completion, server, {"series": series}), ""


def _measure_many_runs(page: Page, directory: Path) -> Rows:
    times = []
    for count in (RUN_COUNT, 1):
        for number in range(count):
            shutil.copytree(directory / "short", directory / f"{count} runs" / str(number), copy_function=os.link)
        server = Server(directory / f"{count} runs", "--no-demo")
        try:
            durations = {
                "starting the server": _time_call(server.start),
                "the first list": _time_call(server.list_runs),
            }
            _open_list(page, server.url)
            times.append(
                durations
                | {"a later list": _time_call(server.list_runs), "the page": _time_call(_open_list, page, server.url)}
            )
            page.goto("about:blank")
        finally:
            server.close()
    for name, many in times[0].items():
        yield f"{RUN_COUNT} runs, {name}", many, f"One run: {times[1][name]}"


def measure_rows() -> Rows:
    Run({}).advance(20_000)
    with (
        tempfile.TemporaryDirectory() as name,
        launch_chromium() as browser,
        browser.new_page(viewport=LAPTOP_VIEWPORT) as page,
    ):
        directory = Path(name)
        with Server(directory / "runs", "--no-demo") as server:
            yield from _measure_short_run(server, directory)
            _open_live(page, server.url)
            page.goto("about:blank")
            yield from _measure_long_schedule(server, page, directory)
            yield from _measure_long_file(server, directory)
        yield from _measure_many_runs(page, directory)
