"""What a replica is scored on. Each measure gives every step of the horizon a value."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from streamx_core.errors import InputError
from streamx_core.protocol.diagnosis import MAX_HORIZON, MIN_HORIZON
from streamx_core.runtime.run import Run

BIN_COUNT = 40
MEASURED_SIGNALS = ("reward", "episode_return", "prediction", "prediction_error")
# A discounted sum is cut off after this many time constants, which leaves out under 1% of its weight.
_TAIL_TIME_CONSTANTS = 5

FloatArray = NDArray[np.float64]
Signals = Mapping[str, FloatArray]


@dataclass(frozen=True)
class Window:
    """The steps over which replicas are measured, and what the measures need from before them."""

    horizon: int
    tail_steps: int
    """The most steps that a replica runs past `horizon`, to finish its last episode or discounted sum."""
    gamma: float
    partial_return: float
    """The rewards so far in the current episode."""

    @classmethod
    def from_run(cls, run: Run, horizon: int) -> Window:
        """Return the next `horizon` steps of `run`, or fewer where its series ends."""
        gamma, state = run.learner.hyperparameters.gamma, run.state_dict()
        partial_return = float(state["position.episode_return"] * state["position.in_episode"])
        discount_steps = math.ceil(_TAIL_TIME_CONSTANTS / max(1 - gamma, 1 / MAX_HORIZON))
        if run.series_context is None:
            tail_steps = discount_steps if _is_prediction_run(run) else run.environment.time_limit or horizon // 4
            return cls(horizon, min(tail_steps, horizon), gamma, partial_return)
        # The last rows have no realised value.
        row_count = run.series_context.max_step
        if (max_step := row_count - discount_steps - MIN_HORIZON) < run.step:
            advice = f". Diagnose step {max_step:,} or an earlier one" if max_step >= 0 else ""
            raise InputError(f"step: too few of the series' {row_count:,} rows follow step {run.step:,}{advice}")
        return cls(min(horizon, row_count - discount_steps - run.step), 0, gamma, partial_return)


@dataclass(frozen=True)
class Measure:
    title: str
    compute_values: Callable[[Signals, Window], FloatArray]
    sign: int = 1
    """−1 if lower values are better."""

    def compute_curve(self, signals: Signals, window: Window) -> FloatArray:
        """Return the mean in each of `BIN_COUNT` bins of the horizon. From a replica's failure on, it is NaN."""
        values = np.full(window.horizon, np.nan)
        measured = self.compute_values(signals, window)[: window.horizon]
        values[: len(measured)] = measured
        edges = np.arange(BIN_COUNT + 1) * window.horizon // BIN_COUNT
        return np.add.reduceat(values, edges[:-1]) / np.diff(edges)


def _compute_returns(signals: Signals, window: Window) -> FloatArray:
    """Give each step the return of its episode. An episode that is still unfinished counts with its rewards so far."""
    rewards, ends = signals["reward"], np.flatnonzero(~np.isnan(signals["episode_return"]))
    edges = np.concatenate([[0], ends + 1, [len(rewards)]])
    unfinished_return = rewards[edges[-2] :].sum() + (0 if len(ends) else window.partial_return)
    return np.repeat(np.append(signals["episode_return"][ends], unfinished_return), np.diff(edges))


def _compute_prediction_errors(signals: Signals, window: Window) -> FloatArray:
    """Compare each prediction with the discounted average of the rewards that followed it in its episode."""
    discounts = np.where(np.isnan(signals["episode_return"]), window.gamma, 0.0)
    steps = zip(signals["reward"][::-1].tolist(), discounts[::-1].tolist(), strict=True)
    sums = np.array(list(accumulate(steps, lambda later, step: step[0] + step[1] * later, initial=0.0)))
    errors: FloatArray = np.abs(signals["prediction"] - (1 - window.gamma) * sums[:0:-1])
    return errors


RETURN = Measure("return", _compute_returns)
REWARD = Measure("reward per step", lambda signals, _: signals["reward"])
PREDICTION_ERROR = Measure("prediction error", _compute_prediction_errors, sign=-1)
SERIES_ERROR = Measure("prediction error", lambda signals, _: signals["prediction_error"], sign=-1)


def _is_prediction_run(run: Run) -> bool:
    return not run.spec.get_unsupported_reason("prediction")


def choose_measure(run: Run, pilot_signals: Signals) -> Measure:
    """Return the measure for `run`, given the signals of one control replica that is in no comparison."""
    if _is_prediction_run(run):
        return SERIES_ERROR if run.spec.series else PREDICTION_ERROR
    # Where every step has the same reward, only the lengths of episodes can differ.
    is_informative = len(np.unique(pilot_signals["reward"])) > 1
    return REWARD if is_informative and np.isnan(pilot_signals["episode_return"]).all() else RETURN
