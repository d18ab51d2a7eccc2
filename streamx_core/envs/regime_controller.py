"""Tracks the current regime, including a drift between two regimes, and applies it to the environment."""

import math
from typing import Any

import numpy as np
from pydantic import BaseModel

from streamx_core.config.regimes import BASE, ActionShift, ObservationShift, Regime, RewardShift
from streamx_core.envs.environment import Environment
from streamx_core.envs.regime_transform import RegimeTransform, get_signed_gain

# Applying a regime costs as much as dozens of compiled steps, so a long drift is not updated at every step.
_MIN_STAGES, _MAX_STAGE_STEPS = 100, 100


class Drift(BaseModel):
    """A transition from `origin` to the current regime, in `stage_count` stages over `over` steps from step `start`."""

    origin: Regime
    start: int
    over: int
    stage: int = 0

    @property
    def stage_count(self) -> int:
        return min(self.over, max(_MIN_STAGES, -(-self.over // _MAX_STAGE_STEPS)))


class RegimeState(BaseModel):
    regimes: dict[str, Regime]
    """In the order of their indices in the `regime` signal."""
    current: str = BASE
    drift: Drift | None = None


class RegimeController:
    def __init__(self, env: Environment, transform: RegimeTransform, regimes: dict[str, Regime]) -> None:
        self._env, self._transform = env, transform
        self.state = RegimeState(regimes=regimes)

    def get_current_regime(self) -> Regime:
        """Return the regime in effect, which is interpolated during a drift."""
        drift, target = self.state.drift, self.state.regimes[self.state.current]
        return target if drift is None else interpolate_regimes(drift.origin, target, drift.stage / drift.stage_count)

    def switch_regime(self, name: str, over: int, step: int) -> None:
        self.state.drift = Drift(origin=self.get_current_regime(), start=step, over=over) if over else None
        self.state.current = name
        self.apply_regime(self.get_current_regime())

    def get_next_stage_step(self) -> float:
        """Return the step at which the drift's next stage starts, or infinity if there is no drift."""
        drift = self.state.drift
        return math.inf if drift is None else drift.start - (-(drift.stage + 1) * drift.over // drift.stage_count)

    def advance_to(self, step: int) -> None:
        drift = self.state.drift
        if drift is not None and step >= self.get_next_stage_step():
            drift.stage = (step - drift.start) * drift.stage_count // drift.over
            if drift.stage >= drift.stage_count:
                self.state.drift = None
            self.apply_regime(self.get_current_regime())

    def apply_regime(self, regime: Regime) -> None:
        self._env.set_physics(regime.physics)
        self._transform.configure(regime)


def interpolate_regimes(origin: Regime, target: Regime, fraction: float) -> Regime:
    """Return the regime at `fraction` of the way to `target`. An inversion or sign flip is treated as a gain of −1."""

    def interpolate(start: Any, end: Any) -> Any:
        value = np.add(start, fraction * np.subtract(end, start))
        return tuple(value.tolist()) if value.ndim else float(value)

    a, b = origin, target
    return Regime(
        physics={name: interpolate(a.physics.get(name, 1), b.physics.get(name, 1)) for name in a.physics | b.physics},
        action=ActionShift(
            gain=interpolate(get_signed_gain(a.action), get_signed_gain(b.action)),
            delay=round(interpolate(a.action.delay, b.action.delay)),
        ),
        observation=ObservationShift(
            **{name: interpolate(start, getattr(b.observation, name)) for name, start in a.observation}
        ),
        reward=RewardShift(
            scale=interpolate(a.reward.sign * a.reward.scale, b.reward.sign * b.reward.scale),
            shift=interpolate(a.reward.shift, b.reward.shift),
        ),
    )
