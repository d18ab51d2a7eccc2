"""Every agent, optimizer and diagnostic through every interface, at a width that nothing was tuned on."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from playwright.sync_api import Page

import streamx_core
from benchmarks.dashboard import wait_for_chart
from benchmarks.engine import make_gymnasium_timer, make_run_timer
from benchmarks.timing import measure_interleaved
from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.servers import STREAMX, Server

HEADER = ("µs per step", "Run", "Own loop, minus the environment", "streamx train", "API", "With the page open")
SECONDS = 2.0

_PENDULUM = {"env": "Pendulum-v1"}
_SWITCHING = {"command": "cycle_regimes", "at": 0, "regimes": ["base", "heavy"], "every": 5_000}
CASES: dict[str, dict[str, object]] = {
    "Stream AC": {},
    "Stream AC 2026": {"recipe": "2026"},
    "Stream Q": {"agent": "stream-q"},
    "Stream SARSA": {"agent": "stream-sarsa"},
    "Stream TD": {"agent": "stream-td"},
    "Stream RAC": {"agent": "stream-rac", **_PENDULUM},
    "AVG": {"agent": "avg", **_PENDULUM},
    **{name: {"optimizer": name} for name in ("adaptive-obgd", "backtracking", "max-normalized", "sgd", "adam")},
    "A switch every 5,000 steps": {"schedule": [_SWITCHING]},
    "A probe every 2,000 steps": {"probe_interval": 2_000},
    "Change detection": {"detect_changes": True},
    "grain = 4096": {"grain": 4096},
}
_CLASSES = {
    agent_class.algorithm: agent_class
    for agent_class in map(
        streamx_core.__getattr__, ("StreamAC", "StreamQ", "StreamSARSA", "StreamTD", "StreamRAC", "AVG")
    )
}


def _measure_user_loop(scenario: dict) -> str:
    settings = dict(scenario)
    env, agent_class = settings.pop("env", "CartPole-v1"), _CLASSES[settings.pop("agent", "stream-ac")]
    if settings.keys() & {"schedule", "probe_interval", "grain"}:
        return ""
    own_us, bare = measure_interleaved(
        make_gymnasium_timer(env, 5_000, agent_class, **settings), make_gymnasium_timer(env, 5_000)
    )
    return f"{own_us - bare:.1f}"


def _measure_train(scenario: dict, steps: int) -> float:
    """Return µs per step as `streamx train` reports it, which excludes its startup."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "a.toml").write_text(tomli_w.dumps(scenario | {"steps": steps}))
        summary = subprocess.check_output([*STREAMX, "train", "a.toml", "--out", "run"], cwd=directory, text=True)
    return 1e6 / float(re.search(r"([\d,]+) per second", summary)[1].replace(",", ""))


def _measure_served(server: Server, scenario: dict, page: Page) -> Iterator[float]:
    """Yield µs per step on the server: first with no viewer, then with the page open."""
    run_id = server.start_run(**scenario, steps=10**9)
    server.wait_for_run(run_id, step=1)
    for watched in (False, True):
        if watched:
            page.goto(f"{server.url}/?run={run_id}")
            wait_for_chart(page)
        first, started = server.get_run(run_id)["step"], time.perf_counter()
        time.sleep(SECONDS)
        yield (time.perf_counter() - started) * 1e6 / (server.get_run(run_id)["step"] - first)
    page.goto("about:blank")
    server.http.delete(f"/api/runs/{run_id}")


def measure_rows() -> Iterator[tuple[str, ...]]:
    with (
        tempfile.TemporaryDirectory() as data,
        Server(data, "--no-demo") as server,
        launch_chromium() as browser,
        browser.new_page(viewport=LAPTOP_VIEWPORT) as page,
    ):
        for name, changes in CASES.items():
            scenario = {"hidden": [100, 100]} | changes
            (bare,), user_loop = measure_interleaved(make_run_timer(scenario, 20_000)), _measure_user_loop(scenario)
            others = [_measure_train(scenario, int(SECONDS * 1e6 / bare)), *_measure_served(server, scenario, page)]
            yield name, f"{bare:.1f}", user_loop, *(f"{cost:.1f}" for cost in others)
