"""One CartPole run of 100M steps, watched in Chromium throughout. It needs 7 GB of disk."""

import random
import tempfile
import time
from collections.abc import Iterator
from statistics import median

import psutil
from playwright.sync_api import Page

from benchmarks.dashboard import measure_heap_megabytes, wait_for_chart
from benchmarks.forks import format_durations, time_fork, time_zoom
from tests.backend.viewer import Viewer
from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.servers import Server

MILESTONES = (10_000_000, 50_000_000, 100_000_000)
HEADER = ("What", *(f"At {steps // 10**6}M steps" for steps in MILESTONES))


def _format_resident_memory(*processes: psutil.Process) -> str:
    return f"{sum(process.memory_info().rss for process in processes) / 1e6:,.0f} MB"


def _find_processes(argument: str, parent: psutil.Process) -> list[psutil.Process]:
    return [child for child in parent.children(recursive=True) if argument in child.cmdline()]


def _time_reload(page: Page) -> float:
    started = time.perf_counter()
    page.reload(wait_until="commit")
    wait_for_chart(page)
    return time.perf_counter() - started


def _measure_memory(server: Server, run_id: str, page: Page) -> dict[str, str]:
    backend = psutil.Process(server.process.pid)
    return {
        "Worker's memory": _format_resident_memory(server.find_worker(run_id)),
        "Backend's memory": _format_resident_memory(backend),
        "Front end's memory": _format_resident_memory(*_find_processes("streamx_frontend", backend)),
        "Page's heap": f"{measure_heap_megabytes(page):,.1f} MB",
    }


def _measure_operations(server: Server, run_id: str, steps: int, page: Page) -> dict[str, str]:
    rng = random.Random(0)
    with Viewer(server, run_id) as viewer:
        zooms = [time_zoom(viewer, rng, steps) for _ in range(100)]
    forks = []
    for step in (steps, *rng.sample(range(steps), 4)):
        forks.append(time_fork(server, run_id, "forks", step))
        server.http.delete(f"/api/runs/{server.list_runs()[0]['id']}")
    page.goto(f"{server.url}/?run={run_id}")
    return {
        "Reload, median of 5": f"{median(_time_reload(page) for _ in range(5)) * 1e3:,.0f} ms",
        "Zoom at the API": format_durations(zooms),
        "Fork": format_durations(forks),
        "Disk": f"{server.list_runs()[0]['disk_bytes'] / 1e6:,.0f} MB",
    }


def measure_rows() -> Iterator[tuple[str, ...]]:
    columns = []
    with (
        tempfile.TemporaryDirectory() as data,
        Server(data, "--no-demo") as server,
        launch_chromium() as browser,
        browser.new_page(viewport=LAPTOP_VIEWPORT) as live_page,
    ):
        cycle = {"command": "cycle_regimes", "regimes": ["base", "inverted"], "every": 500_000, "at": 0}
        pauses = [{"command": "pause", "at": steps} for steps in MILESTONES]
        run_id = server.start_run(steps=10**9, schedule=[cycle, *pauses])
        live_page.goto(server.url)
        for steps in MILESTONES:
            while server.get_run(run_id)["step"] < steps:
                live_page.wait_for_timeout(1_000)
            memory = _measure_memory(server, run_id, live_page)
            with browser.new_page(viewport=LAPTOP_VIEWPORT) as page:
                columns.append(memory | _measure_operations(server, run_id, steps, page))
            server.send_command(run_id, "resume")
    for name in columns[0]:
        yield name, *(column[name] for column in columns)
