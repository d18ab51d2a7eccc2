"""Stream AC on CartPole at many shapes, beside the JAX scan and the memory traffic that a step cannot avoid."""

from collections.abc import Iterator

import numpy as np

from benchmarks.engine import make_run_timer, start_jax_timer, start_subprocess_timer
from benchmarks.timing import Timer, make_timer, measure_interleaved
from streamx_core.networks.vectors import compiles_for_avx512

HEADER = ("Layers", "Run.advance", "JAX scan", "Memory traffic alone")
SHAPES = [(width,) * depth for depth in (1, 2, 4) for width in (17, 100, 256, 1024)]
AVX2_SHAPES = [(32, 32), (128, 128), (256, 256)]
# Below this many weights a step stays in the nearest caches, and NumPy's own calls would be what is timed.
_MIN_UNCACHED_WEIGHTS = 60_000
_TIMER_PROGRAM = """
import sys
from benchmarks.engine import make_run_timer
run_round = make_run_timer({{"hidden": {hidden}}}, {steps})
for _ in sys.stdin:
    print(run_round() * {steps} / 1e6, flush=True)
"""
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "XLA_FLAGS": "--xla_cpu_max_isa=AVX2"}


def count_weights(hidden: tuple[int, ...]) -> int:
    return int(np.dot(np.add([5, *hidden], 1), [*hidden, 2]))


def choose_step_count(hidden: tuple[int, ...]) -> int:
    return int(np.clip(3e8 / count_weights(hidden), 60, 25_000))


def make_memory_traffic_timer(hidden: tuple[int, ...]) -> Timer:
    """Return a timer for two passes per network, the minimum: ObGD needs the trace's norm before any update."""
    networks = np.zeros((2, 2, count_weights(hidden)), np.float32)

    def sweep(steps: int) -> None:
        for _ in range(steps):
            for weights, trace in networks:
                trace += weights
                weights += trace

    return make_timer(sweep, choose_step_count(hidden))


def _format_row(label: str, own_us: float, jax_us: float, *floor: float) -> tuple[str, ...]:
    return (
        label,
        f"{own_us:,.2f} µs",
        f"{jax_us:,.2f} µs: {jax_us / own_us:.1f}×",
        f"{floor[0]:,.0f} µs" if floor else "",
    )


def measure_rows() -> Iterator[tuple[str, ...]]:
    for hidden in SHAPES:
        steps, floor = (
            choose_step_count(hidden),
            [make_memory_traffic_timer(hidden)] if count_weights(hidden) > _MIN_UNCACHED_WEIGHTS else [],
        )
        with start_jax_timer(hidden, steps) as jax_timer:
            yield _format_row(
                f"{len(hidden)}×{hidden[0]}",
                *measure_interleaved(make_run_timer({"hidden": hidden}, steps), jax_timer, *floor),
            )
    # Without AVX-512, the rows above are already those of AVX2.
    for hidden in AVX2_SHAPES if compiles_for_avx512() else ():
        steps = choose_step_count(hidden)
        code = _TIMER_PROGRAM.format(hidden=hidden, steps=steps)
        with (
            start_subprocess_timer(steps, "-c", code, **AVX2) as run_timer,
            start_jax_timer(hidden, steps, **AVX2) as jax_timer,
        ):
            yield _format_row(f"{len(hidden)}×{hidden[0]}, AVX2", *measure_interleaved(run_timer, jax_timer))
