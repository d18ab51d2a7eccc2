"""What regime memory adds to a step, with four regimes stored."""

from benchmarks.timing import make_timer, measure_interleaved
from streamx_core import Run

_REGIMES = ("inverted", "negated_rewards", "noisy", "base")
_STEPS_PER_REGIME = 6_000


def _build_run_with_stored_regimes(env: str, width: int, memory: str) -> Run:
    cycle = {
        "command": "cycle_regimes",
        "at": _STEPS_PER_REGIME,
        "regimes": _REGIMES,
        "every": _STEPS_PER_REGIME,
        "switches": len(_REGIMES),
    }
    run = Run({"env": env, "hidden": (width, width), "memory": memory, "schedule": [cycle]})
    run.advance(_STEPS_PER_REGIME * (len(_REGIMES) + 1))
    if run.learner.memory and len(run.learner.memory.regimes) < len(_REGIMES):
        raise RuntimeError(f"{env}: only the regimes {run.learner.memory.regimes} were stored")
    return run


def measure_rows() -> list[tuple[str, str]]:
    rows = []
    for env, width, steps in (
        ("CartPole-v1", 128, 40_000),
        ("HalfCheetah-v5", 128, 6_000),
        ("Humanoid-v5", 128, 2_000),
        ("CartPole-v1", 32, 100_000),
    ):
        runs = [_build_run_with_stored_regimes(env, width, memory) for memory in ("none", "detected")]
        plain, detected = measure_interleaved(*(make_timer(run.advance, steps) for run in runs))
        result = f"{detected:.2f} µs; plain {plain:.2f} µs: {detected / plain:.2f}×"
        rows.append((f'memory = "detected", {env}, 2×{width}', result))
    return rows
