"""`streamx train`, recording every signal, beside the bare `Run.advance`: wall time on the same single core."""

import subprocess
import sys
import tempfile
import time

from streamx_core import Run, RunSpec

REPEATS = 3
BLOCK_STEPS = 20_000


def _time_command(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "streamx_backend", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def _time_train(width: int, steps: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        return _time_command("train", "--hidden", width, width, "--steps", steps, "--out", out)


def _time_advance(width: int, steps: int) -> float:
    run = Run(RunSpec(hidden=(width, width)))
    run.compile()
    started = time.perf_counter()
    for _ in range(steps // BLOCK_STEPS):
        run.advance(BLOCK_STEPS)
    return time.perf_counter() - started


def _measure_rates(width: int, steps: int) -> tuple[float, float, float]:
    """Return the steps per second of `Run.advance` and of `streamx train`, and the command's startup seconds."""
    rounds = [(_time_advance(width, steps), _time_train(width, steps), _time_train(width, 1)) for _ in range(REPEATS)]
    advance_seconds, train_seconds, start_up = map(min, zip(*rounds, strict=True))
    return steps / advance_seconds, steps / (train_seconds - start_up), start_up


def measure_rows() -> list[tuple[str, str]]:
    """Return the best of `REPEATS` times. The rates exclude startup, which has its own row."""
    narrow_advance, narrow_train, start_up = _measure_rates(32, 4_000_000)
    wide_advance, wide_train, _ = _measure_rates(128, 1_000_000)
    help_seconds = min(_time_command("--help") for _ in range(REPEATS))
    return [
        (
            "streamx train, CartPole 2×32",
            f"{narrow_train:,.0f} steps/s, {narrow_train / narrow_advance:.0%} of Run.advance",
        ),
        (
            "streamx train, CartPole 2×128",
            f"{wide_train:,.0f} steps/s, {wide_train / wide_advance:.0%} of Run.advance",
        ),
        ("streamx train --steps 1, start to exit", f"{start_up:.2f} s"),
        ("streamx --help", f"{help_seconds:.2f} s"),
    ]
