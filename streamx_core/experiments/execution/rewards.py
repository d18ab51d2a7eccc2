"""Raw reward and raw return, in the environment's own units regardless of a regime's reward transform."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamx_core.config.commands import SwitchRegime
from streamx_core.config.regimes import Regime
from streamx_core.envs.regime_controller import Drift
from streamx_core.protocol.block import Block
from streamx_core.runtime.run import Run

FloatArray = NDArray[np.float64]


@dataclass
class RawRewardConverter:
    """Inverts the reward scale and shift of a run's regimes. The sign is kept, so that higher stays better."""

    event_count: int = 0
    origin: tuple[float, float] = (1.0, 0.0)
    target: tuple[float, float] = (1.0, 0.0)
    start: int = 0
    over: int = 0

    def compute_raw_rewards(self, run: Run, block: Block) -> FloatArray:
        """Return the raw rewards of `block`. Call it for each block of `run`, in order."""
        steps, rewards, converted = block["step"], np.array(block["reward"]), 0
        for event in run.events[self.event_count :]:
            if isinstance(event.command, SwitchRegime):
                switch_index = int(np.searchsorted(steps, event.step))
                self._invert_transform(steps[converted:switch_index], rewards[converted:switch_index])
                converted, reward = switch_index, run.regimes[event.command.regime].reward
                self.origin, self.target = self._get_transform(event.step), (reward.sign * reward.scale, reward.shift)
                self.start, self.over = event.step, event.command.over
        self.event_count = len(run.events)
        self._invert_transform(steps[converted:], rewards[converted:])
        return rewards

    def _invert_transform(self, steps: NDArray[Any], rewards: FloatArray) -> None:
        if self.target != (1.0, 0.0) or (self.over and self.origin != self.target):
            gain, shift = self._get_transform(steps)
            rewards[:] = np.divide(rewards - shift, np.abs(gain), out=np.zeros_like(rewards), where=gain != 0)

    def _get_transform(self, steps: Any) -> tuple[Any, Any]:
        if not self.over:
            return self.target
        stages = Drift(origin=Regime(), start=self.start, over=self.over).stage_count
        fraction = np.minimum(steps - self.start, self.over) * stages // self.over / stages
        gain, shift = (start + fraction * (end - start) for start, end in zip(self.origin, self.target, strict=True))
        return gain, shift


@dataclass(frozen=True)
class ReturnSpans:
    """A value for each range of steps. There is one more edge than there are values."""

    edges: NDArray[np.int64]
    values: FloatArray
    episode_ends: NDArray[np.int64]
    """The last step of each episode that ended within the ranges."""
    episode_returns: FloatArray


@dataclass
class EpisodeTracker:
    """Assigns each step the return of its episode, which weights episodes by their length.

    An episode that spans the fork or a switch counts only for its steps after that point. Its earlier steps get the
    previous episode's return, so that the effect of a shift never appears before the shift.
    """

    assigned_steps: int = 0
    """The number of steps that have been assigned a return."""
    partial_return: float = 0.0
    previous_return: float = math.nan
    regime: int = 0

    def add_block(self, block: Block, rewards: FloatArray) -> ReturnSpans:
        """Return the spans whose returns `block` determines. Call it for each block, in order."""
        steps, regimes = block["step"], block["regime"]
        ends = np.flatnonzero(~np.isnan(block["episode_return"])) + 1
        sums = np.add.reduceat(np.append(rewards, 0.0), np.append(0, ends))
        sums[0] += self.partial_return
        returns = np.append(self.previous_return, sums[:-1])
        boundaries = np.union1d(ends, np.flatnonzero(regimes != np.append(self.regime, regimes[:-1])))
        values = returns[np.searchsorted(ends, boundaries, side="right")]
        spans = ReturnSpans(np.append(self.assigned_steps, steps[0] + boundaries), values, steps[ends - 1], sums[:-1])
        self.assigned_steps, self.regime = spans.edges[-1], regimes[-1]
        self.partial_return, self.previous_return = sums[-1], returns[-1]
        return spans

    def assign_pending(self, step: int, value: float) -> ReturnSpans:
        """Assign `value` to the steps before `step` whose episode has not ended."""
        spans = ReturnSpans(
            np.array([self.assigned_steps, step]), np.array([value]), np.empty(0, np.int64), np.empty(0)
        )
        self.assigned_steps = step
        return spans
