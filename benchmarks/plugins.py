"""Plugins and formulas beside the built-in step on CartPole."""

import os
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from benchmarks.engine import make_run_timer
from benchmarks.timing import measure_interleaved
from streamx_core import Hyperparameter, Optimizer, Signal, register_optimizer, register_signal
from streamx_core.limits import INTERPRET_VARIABLE

HEADER = ("Setting", "2×32", "2×128")
JUMP = "ema(abs(td_error), 100) / ema(abs(td_error), 5000)"


class PluginObGD(Optimizer):
    alpha: float = Hyperparameter(1.0)
    kappa: float = Hyperparameter({"actor": 3.0, "critic": 2.0})
    scale: float = Signal()
    xi_bound: float = Signal()

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        self.scale = 1.0 / max(self.kappa * (self.alpha * max(abs(td_error), 1.0) * trace_l1), 1.0)
        self.xi_bound = self.alpha * self.scale * max(abs(td_error), 1.0) * trace_l1
        return self.alpha * self.scale


def compute_trace_ratio(agent: Any) -> float:
    return agent.actor.trace_l1 / agent.critic.trace_l1


SETTINGS: dict[str, dict[str, Any]] = {
    "Built-in ObGD": {},
    "ObGD as a plugin": {"optimizer": "plugin-obgd"},
    "The same, interpreted": {"optimizer": "plugin-obgd"},
    "A plugin signal": {"plugin_signals": ["trace_ratio"]},
    "A formula and a condition": {"signals": {"jump": JUMP}, "schedule": [{"command": "stop", "when": "jump > 1e9"}]},
    "`shrink_perturb` every 10,000 steps": {"schedule": [{"command": "shrink_perturb", "every": 10_000}]},
    "`recycle_units` every 2,500 steps": {"schedule": [{"command": "recycle_units", "every": 2_500}]},
    "`adam`": {"optimizer": "adam"},
    "`intentional`": {"optimizer": "intentional"},
    "`adaptive-q`": {"optimizer": "adaptive-q"},
    "`qrc`": {"agent": "qrc"},
}


def measure_rows() -> Iterator[tuple[str, ...]]:
    register_optimizer("plugin-obgd")(PluginObGD)
    register_signal("trace_ratio", requires=["actor"])(compute_trace_ratio)
    columns = []
    for width, steps in ((32, 50_000), (128, 10_000)):
        timers = []
        for title, scenario in SETTINGS.items():
            is_interpreted = "interpreted" in title
            with patch.dict(os.environ, {INTERPRET_VARIABLE: str(int(is_interpreted))}):
                fields = {"hidden": (width, width), "plugin_signals": []} | scenario
                timers.append(make_run_timer(fields, 2_000 if is_interpreted else steps))
        times = measure_interleaved(*timers)
        columns.append([f"{time:.2f} µs ({time / times[0]:.2f}×)" for time in times])
    yield from zip(SETTINGS, *columns, strict=True)
