"""`streamx experiment trace-reset --seeds 30`, from start to exit, on two cores and on one."""

import os
import subprocess
import sys
import tempfile
import time

REPEATS = 2


def _time_experiment(cores: list[int], seeds: int = 30) -> float:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "streamx_backend", "experiment", "trace-reset", "--seeds", str(seeds)]
        started = time.perf_counter()
        subprocess.run(
            [*command, "--out", out], check=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, cores)
        )
        return time.perf_counter() - started


def measure_rows() -> list[tuple[str, str]]:
    """Return the best of `REPEATS` times, measured after the kernels have been compiled."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        return [("streamx experiment trace-reset, 30 seeds", "not measured: it needs two cores")]
    _time_experiment(cores, seeds=1)
    two, one = map(
        min, zip(*((_time_experiment(cores), _time_experiment(cores[:1])) for _ in range(REPEATS)), strict=True)
    )
    return [
        ("streamx experiment trace-reset, 30 seeds, two cores", f"{two:.1f} s"),
        ("The same on one core", f"{one:.1f} s: two are {one / two:.2f}× as fast"),
    ]
