"""The Gymnasium wrapper that applies regimes to a script's environment, and records its rewards and returns."""

import sys
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from streamx_core.config.commands import Command, DefineRegime, SwitchRegime
from streamx_core.config.regimes import MAX_DELAY, MAX_REGIMES, ActionShift, ObservationShift, Regime
from streamx_core.envs.catalog import COMPILED_ENVS, apply_registration
from streamx_core.envs.env_context import EnvContext
from streamx_core.envs.gymnasium_env import GymnasiumEnv
from streamx_core.envs.physics import AttributePhysics
from streamx_core.envs.regime_controller import RegimeController
from streamx_core.envs.regime_transform import get_signed_gain
from streamx_core.envs.registration import REGISTRATIONS
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.learning.task_spec import TaskSpec, parse_reward


def _derive_cartpole(env: Any) -> None:
    env.total_mass, env.polemass_length = env.masspole + env.masscart, env.masspole * env.length


# By class name: the attribute of Gymnasium's implementation that holds each parameter of the compiled one.
_CLASSIC_ATTRIBUTES = {
    "CartPoleEnv": {
        "gravity": "gravity",
        "cart_mass": "masscart",
        "pole_mass": "masspole",
        "pole_length": "length",
        "force": "force_mag",
    },
    "PendulumEnv": {"gravity": "g", "mass": "m", "length": "l"},
    "AcrobotEnv": {"upper_mass": "LINK_MASS_1", "lower_mass": "LINK_MASS_2", "inertia": "LINK_MOI"},
    "MountainCarEnv": {"gravity": "gravity", "force": "force"},
    "Continuous_MountainCarEnv": {"force": "power"},
}


class WrappedEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Under the base regime, actions, observations and rewards pass through unchanged."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        begin_step: Callable[[], None],
        record_outcome: Callable[[int, int, float, float], None],
    ) -> None:
        super().__init__(env)
        self._begin_step, self._record_outcome = begin_step, record_outcome
        self.context, adapter = _create_context(env)
        self._physics, task = adapter._physics, self.context.task
        self._multipliers: Mapping[str, float] = {}
        space = env.observation_space
        self._has_float_observations = isinstance(space, gymnasium.spaces.Box) and np.dtype(space.dtype).kind == "f"
        self._midpoint = np.nan_to_num(np.array(task.get_effective_bounds()), posinf=0, neginf=0).mean(axis=0)
        self._random = np.random.default_rng(0)
        self._recent_actions: deque[Any] = deque(maxlen=MAX_DELAY + 1)
        self._episode = self._regime_index = 0
        self._episode_return, self._is_in_episode = 0.0, False
        offered = {
            name: regime for name, regime in self.context.get_ready_made_regimes().items() if self._is_valid(regime)
        }
        self.regimes = RegimeController(self, self, offered)  # type: ignore[arg-type]
        self.configure(Regime())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])
        if self._multipliers:
            for physics in self._physics:
                physics.before_reset()
        observation, info = self.env.reset(seed=seed, options=options)
        if self._multipliers:
            for physics in reversed(self._physics):
                physics.after_reset(self._multipliers)
        self._episode += self._is_in_episode
        self._episode_return, self._is_in_episode = 0.0, False
        self._recent_actions.clear()
        return self._shift_observation(observation) if self._observation_shift else observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._begin_step()
        self._recent_actions.append(action.copy() if isinstance(action, np.ndarray) else action)
        observation, reward, terminated, truncated, info = self.env.step(
            self._shift_action(self._action_shift) if self._action_shift else action
        )
        value = parse_reward(reward)
        if self._reward_shift != (1, 0):
            reward = value = self._reward_shift[0] * value + self._reward_shift[1]
        self._episode_return += value
        is_last = terminated or truncated
        self._record_outcome(self._episode, self._regime_index, value, self._episode_return if is_last else np.nan)
        self._is_in_episode = not is_last
        if is_last:
            self._episode, self._episode_return = self._episode + 1, 0.0
        if self._observation_shift:
            observation = self._shift_observation(observation)
        return observation, reward, terminated, truncated, info

    def validate_command(self, command: Command) -> None:
        regimes = self.regimes.state.regimes
        for field, name in command.get_required_regimes():
            if name not in regimes:
                raise InputError(f"{field}: {format_unknown_name('this run', 'regime', name, regimes)}")
        if isinstance(command, DefineRegime):
            if regimes.get(command.regime, command.definition) != command.definition:
                raise InputError(f"regime: there is already a regime named {quote_value(command.regime)}")
            if len(regimes) >= MAX_REGIMES:
                raise InputError(f"regime: the run has reached the limit of {MAX_REGIMES:,} regimes")
            self._validate_regime(command.definition)

    def apply_command(self, command: SwitchRegime | DefineRegime, step: int) -> None:
        if isinstance(command, DefineRegime):
            self.regimes.state.regimes[command.regime] = command.definition
        else:
            self.regimes.switch_regime(command.regime, command.over, step)
            self._regime_index = list(self.regimes.state.regimes).index(command.regime)

    def set_physics(self, multipliers: Mapping[str, float]) -> None:
        if multipliers == self._multipliers:
            return
        for physics in self._physics:
            # The hooks are skipped under the base regime, in which a reset may have assigned new base values.
            if not self._multipliers:
                physics.after_reset({})
            physics.before_change()
        for physics in reversed(self._physics):
            physics.apply(multipliers)
        self._multipliers = multipliers

    def configure(self, regime: Regime) -> None:
        self._action_shift = regime.action if regime.action != ActionShift() else None
        self._observation_shift = regime.observation if regime.observation != ObservationShift() else None
        self._reward_shift = regime.reward.sign * regime.reward.scale, regime.reward.shift

    def _is_valid(self, regime: Regime) -> bool:
        try:
            self._validate_regime(regime)
        except InputError:
            return False
        return True

    def _validate_regime(self, regime: Regime) -> None:
        self.context.validate_regime(regime, "definition")
        if cause := self.context.get_inversion_error(regime):
            raise InputError(f"definition.action: it cannot be inverted, since {cause}")
        if regime.observation != ObservationShift() and not self._has_float_observations:
            raise InputError(f"definition.observation: only a Box of floats can shift, not {self.observation_space}")

    def _shift_action(self, shift: ActionShift) -> Any:
        task, gain = self.context.task, get_signed_gain(shift)
        flat = np.empty(len(task.low))
        task.write_action(self._recent_actions[max(len(self._recent_actions) - 1 - shift.delay, 0)], flat)
        if task.discrete_action_count is not None and abs(gain) != 1:
            # During a drift, a discrete action is inverted with probability (1 − gain)/2.
            gain = np.where(self._random.uniform(-1, 1) < gain, 1.0, -1.0)
        scaled = self._midpoint + gain * (flat.clip(task.low, task.high) - self._midpoint)
        return task.to_gymnasium_action(scaled.clip(task.low, task.high))

    def _shift_observation(self, observation: Any) -> Any:
        shift, values = self._observation_shift, np.asarray(observation)
        assert shift
        shifted = np.multiply(shift.gain, values.ravel()) + shift.offset
        if shift.noise != 0:
            shifted = shifted + np.multiply(shift.noise, self._random.standard_normal(values.size))
        return shifted.astype(values.dtype).reshape(values.shape)


def _create_context(env: gymnasium.Env[Any, Any]) -> tuple[EnvContext, GymnasiumEnv]:
    """Describe `env`. The adapter only supplies its physics and traits, and is never stepped."""
    spec, simulation = env.spec, env.unwrapped
    class_name = type(simulation).__name__
    task = TaskSpec(env.observation_space, env.action_space, spec.max_episode_steps if spec else None)
    mujoco_module = sys.modules.get("gymnasium.envs.mujoco.mujoco_env")
    if mujoco_module and isinstance(simulation, mujoco_module.MujocoEnv):
        from streamx_core.envs.mujoco_env import MujocoEnv

        adapter: GymnasiumEnv = MujocoEnv(env, task, 0, is_user_code=True)
    else:
        adapter = GymnasiumEnv(env, task, 0)
    if spec and (registration := REGISTRATIONS.get(spec.id)):
        return apply_registration(adapter, task, registration), adapter
    if compiled := COMPILED_ENVS.get(f"{type(simulation).__module__}:{class_name}"):
        names = _CLASSIC_ATTRIBUTES[class_name]
        attributes = {item: names[item.name] for item in compiled.traits.physics if item.name in names}
        adapter.traits = replace(compiled.traits, physics=())
        derive = _derive_cartpole if class_name == "CartPoleEnv" else None
        adapter.add_physics(AttributePhysics(simulation, attributes, derive))
    return EnvContext(spec.id if spec else class_name, adapter, task, adapter.traits), adapter
