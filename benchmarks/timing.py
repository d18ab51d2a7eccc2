"""Timing on a shared machine, whose speed can halve from one second to the next."""

import time
from collections.abc import Callable
from statistics import median

ROUNDS = 9

# Runs a round, and returns its CPU microseconds per step.
Timer = Callable[[], float]


def make_timer(run_steps: Callable[[int], object], steps: int) -> Timer:
    def run_round() -> float:
        start = time.process_time()
        run_steps(steps)
        return (time.process_time() - start) / steps * 1e6

    return run_round


def measure_interleaved(*timers: Timer) -> list[float]:
    """Return the median of each of `timers`. Their rounds alternate, so that a slow period affects all alike."""
    rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    return [median(times) for times in zip(*rounds, strict=True)]
