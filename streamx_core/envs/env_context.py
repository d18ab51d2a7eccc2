"""An environment with its metadata, its ready-made regimes, and the validation of regimes against it."""

import logging
from dataclasses import dataclass

import numpy as np

from streamx_core.config.commands import Command
from streamx_core.config.regimes import BASE, ActionShift, ObservationShift, Regime, RewardShift
from streamx_core.config.validation import MAX_STEP
from streamx_core.envs.classic.base import CompiledEnv
from streamx_core.envs.environment import Environment, EnvTraits
from streamx_core.envs.regime_transform import get_signed_gain
from streamx_core.errors import InputError, format_unknown_name
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.protocol.run_info import EnvInfo

_LEADING_REGIMES = {BASE: Regime(), "inverted": Regime(action=ActionShift(invert=True))}
_TRAILING_REGIMES = {
    "delayed": Regime(action=ActionShift(delay=4)),
    "sensor_offset": Regime(observation=ObservationShift(offset=1.0)),
    "noisy": Regime(observation=ObservationShift(noise=0.2)),
    "big_rewards": Regime(reward=RewardShift(scale=10.0)),
    "negated_rewards": Regime(reward=RewardShift(sign=-1)),
}


@dataclass(frozen=True)
class EnvContext:
    """An environment with its id, spaces and traits."""

    id: str
    env: Environment
    task: TaskSpec
    traits: EnvTraits

    @property
    def max_step(self) -> int:
        """The step at which the environment runs out of data."""
        return MAX_STEP

    def prepare(self, gamma: float) -> None:
        """Called with the current discount before steps are run."""

    def validate_command(self, command: Command) -> None:
        """Raise `InputError` if this environment does not support `command`."""

    def get_ready_made_regimes(self) -> dict[str, Regime]:
        """Return the ready-made regimes that are valid and have an effect in this environment."""
        return {
            name: regime for name, regime in self._get_candidate_regimes().items() if not self._explain_omission(regime)
        }

    def get_omission_cause(self, name: str) -> str:
        """Return why the ready-made regime `name` is not offered. Empty if it is, or if there is no such regime."""
        regime = self._get_candidate_regimes().get(name)
        return "" if regime is None else self._explain_omission(regime)

    def get_inversion_error(self, regime: Regime) -> str:
        """Return why the actions cannot be inverted as `regime` asks. Empty if they can."""
        low, high = self.task.get_effective_bounds()
        for index in np.flatnonzero((np.isfinite(low) != np.isfinite(high)) & (get_signed_gain(regime.action) < 0)):
            return (
                f"action dimension {index} has the half-bounded range [{low[index]:g}, {high[index]:g}], "
                "with no midpoint to mirror it about"
            )
        return ""

    def _get_candidate_regimes(self) -> dict[str, Regime]:
        return _LEADING_REGIMES | dict(self.traits.regimes) | _TRAILING_REGIMES | dict(self.traits.regimes)

    def _explain_omission(self, regime: Regime) -> str:
        ineffective = self.traits.ineffective_physics
        if regime.physics and regime == Regime(physics=regime.physics) and regime.physics.keys() <= ineffective.keys():
            return "it would have no effect, since " + " and ".join(ineffective[name] for name in regime.physics)
        if regime != Regime() and regime == Regime(action=regime.action) and (self.task.low == self.task.high).all():
            return "it would have no effect, since there is only one action"
        return self.get_inversion_error(regime)

    def get_info(self) -> EnvInfo:
        task, traits = self.task, self.traits
        return EnvInfo(
            id=self.id,
            compiled=isinstance(self.env, CompiledEnv),
            observation_labels=[*traits.observation_labels] or [f"x{i}" for i in range(task.observation_size)],
            actions="continuous" if task.discrete_action_count is None else "discrete",
            action_size=task.discrete_action_count or len(task.low),
            time_limit=task.time_limit,
            real_time_pace=traits.real_time_pace,
            physics=[parameter.name for parameter in traits.physics],
        )

    def validate_regime(self, regime: Regime, field: str) -> None:
        """Raise `InputError` if `regime` is invalid for this environment. `field` is its path in the user's input."""
        parameters = {parameter.name: parameter for parameter in self.traits.physics}
        for name, multiplier in regime.physics.items():
            if name not in parameters:
                raise InputError(f"{field}.physics: {format_unknown_name(self.id, 'parameter', name, parameters)}")
            valid_range = parameters[name].multiplier_range
            if (valid_range != "any" and multiplier < 0) or (valid_range == "above 0" and multiplier == 0):
                raise InputError(f"{field}.physics.{name}: should be {valid_range}, not {multiplier:g}")
            if multiplier != 1 and (cause := self.traits.ineffective_physics.get(name)):
                logging.getLogger("streamx").warning(
                    "%s.physics.%s has no effect on %s: %s.", field, name, self.id, cause
                )
        if self.task.discrete_action_count is not None and regime.action.gain != 1:
            hint = f" Its physics can be changed instead: {', '.join(parameters)}" if parameters else ""
            raise InputError(f"{field}.action.gain: {self.id} has discrete actions, which cannot be scaled.{hint}")
        for group, size in (("action", len(self.task.low)), ("observation", self.task.observation_size)):
            for name, value in getattr(regime, group):
                if isinstance(value, tuple) and len(value) != size:
                    raise InputError(
                        f"{field}.{group}.{name}: expected one number, or one for each of the {size} dimensions of "
                        f"{self.id}'s {group}s, not {len(value)}"
                    )
