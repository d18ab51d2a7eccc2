"""Forks and zooms on a 10M-step CartPole run, through a real server."""

import math
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.backend.viewer import Viewer
from tests.servers import STREAMX, Server

STEPS = 10_000_000
FORKS = 8
WHAT_IFS = 4
ZOOMS = 60
INVERT = {"command": "switch_regime", "regime": "inverted"}


def time_fork(server: Server, run_id: str, endpoint: str, step: int) -> float:
    """Return the seconds until every new run has run its first steps. They are left running at the dashboard's pace."""
    started = time.perf_counter()
    reply = server.post(f"/api/runs/{run_id}/{endpoint}", step=step, commands=[INVERT], pace=2_000)
    for run in [reply] if endpoint == "forks" else reply.values():
        server.wait_for_run(run["id"], step=step + 1)
    return time.perf_counter() - started


def time_zoom(viewer: Viewer, rng: random.Random, steps: int) -> float:
    length = int(10 ** rng.uniform(2, math.log10(steps)))
    start = rng.randrange(steps - length + 1)
    started = time.perf_counter()
    viewer.request_view(start=start, stop=start + length)
    return time.perf_counter() - started


def format_durations(seconds: list[float]) -> str:
    return f"median {median(seconds) * 1e3:,.0f} ms, worst {max(seconds) * 1e3:,.0f} ms, of {len(seconds)}"


def measure_rows() -> list[tuple[str, str]]:
    """Time zooms, then consecutive forks at the last step and at random steps."""
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as data:
        train = [*STREAMX, "train", "--steps", str(STEPS), "--out", str(Path(data, "long"))]
        subprocess.run(train, check=True, capture_output=True)
        with Server(data, "--no-demo", command="serve") as server:
            with Viewer(server, "long") as viewer:
                zooms = [time_zoom(viewer, rng, STEPS) for _ in range(ZOOMS)]
            forks, what_ifs = (
                [time_fork(server, "long", endpoint, step) for step in (STEPS, *rng.sample(range(STEPS), count - 1))]
                for endpoint, count in (("forks", FORKS), ("what-if", WHAT_IFS))
            )
    return [
        ("Fork of a 10M-step run, request to first steps", format_durations(forks)),
        ("What-if on it, request to both forks' first steps", format_durations(what_ifs)),
        ("Zoom on it, request to frame received", format_durations(zooms)),
    ]
