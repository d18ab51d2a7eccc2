"""Lists the available environments, and creates one from its id."""

import sys
import warnings
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import load_env_creator

from streamx_core.config.regimes import Regime
from streamx_core.envs.classic.acrobot import Acrobot
from streamx_core.envs.classic.base import CompiledEnv
from streamx_core.envs.classic.cartpole import CartPole
from streamx_core.envs.classic.mountain_car import ContinuousMountainCar, MountainCar
from streamx_core.envs.classic.pendulum import Pendulum
from streamx_core.envs.env_context import EnvContext
from streamx_core.envs.environment import PhysicsParameter
from streamx_core.envs.families import FAMILIES, find_family
from streamx_core.envs.generators import GlobalGenerators
from streamx_core.envs.gymnasium_env import GymnasiumEnv
from streamx_core.envs.physics import AttributePhysics
from streamx_core.envs.registration import REGISTRATIONS, EnvRegistration
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.extras import is_installed, require_extra
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.protocol.run_info import EnvInfo

_CLASSIC_CONTROL = "gymnasium.envs.classic_control."
COMPILED_ENVS: dict[str, type[CompiledEnv]] = {
    f"{_CLASSIC_CONTROL}cartpole:CartPoleEnv": CartPole,
    f"{_CLASSIC_CONTROL}pendulum:PendulumEnv": Pendulum,
    f"{_CLASSIC_CONTROL}acrobot:AcrobotEnv": Acrobot,
    f"{_CLASSIC_CONTROL}mountain_car:MountainCarEnv": MountainCar,
    f"{_CLASSIC_CONTROL}continuous_mountain_car:Continuous_MountainCarEnv": ContinuousMountainCar,
}

# By subpackage of gymnasium.envs: the package that its environments require.
_REQUIRED_PACKAGES = {"mujoco": "mujoco", "box2d": "Box2D", "phys2d": "flax", "tabular": "flax"}


def list_env_ids(*, with_extras: bool = False) -> list[str]:
    """Return the registered ids, except retired ones and those whose simulator is not installed."""
    registered = [name for name, spec in gymnasium.registry.items() if _is_available(spec.entry_point)]
    return registered + [
        name for family in FAMILIES if with_extras for name in family.list_ids() if name not in registered
    ]


def describe_env(env_id: str) -> tuple[EnvInfo, dict[str, Regime]]:
    """Return the metadata and the ready-made regimes of `env_id`."""
    context = make_env_context(env_id, seed=0)
    context.env.close()
    return context.get_info(), context.get_ready_made_regimes()


def make_env_context(env_id: str, seed: int) -> EnvContext:
    """Create the environment `env_id`, compiled if possible. Raises `InputError` if that fails."""
    try:
        family = find_family(env_id)
        spec: Any = None if family else _find_spec(env_id)
    except InputError as error:
        raise InputError(f"env: {error}") from None
    registration = REGISTRATIONS.get(env_id)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=DeprecationWarning),
            ExitStack() as isolation,
            ExitStack() as on_failure,
        ):
            env: CompiledEnv | GymnasiumEnv
            is_user_code = not family and _is_user_code(spec)
            generators = GlobalGenerators(seed if is_user_code else None)
            if is_user_code and isinstance(spec.entry_point, str):
                # Only the first instance would see the draws that the module makes as it is imported.
                load_env_creator(spec.entry_point)
            isolation.enter_context(generators.activate())
            if family:
                env = family.make_env(env_id, seed)
                on_failure.callback(env.close)
                task = env.task
            else:
                gymnasium_env = on_failure.enter_context(gymnasium.make(spec, disable_env_checker=True))
                task = TaskSpec(gymnasium_env.observation_space, gymnasium_env.action_space, spec.max_episode_steps)
                env = _adapt_env(gymnasium_env, spec, task, seed)
            if isinstance(env, GymnasiumEnv):
                env.generators, env.make_copy = (
                    generators,
                    lambda: cast(GymnasiumEnv, make_env_context(env_id, seed).env),
                )
            context = (
                apply_registration(env, task, registration)
                if registration
                else EnvContext(env_id, env, task, env.traits)
            )
            on_failure.pop_all()
            return context
    except InputError as error:
        raise InputError(f"env: {env_id}: {error}") from None
    except Exception as error:
        raise InputError(f"env: {env_id} could not be made: {error}") from error


def _find_spec(env_id: str) -> Any:
    # Looked up and made by its spec, because Gymnasium would import the module in an id such as "module:Env-v0".
    spec = gymnasium.registry.get(env_id)
    if spec is None:
        raise InputError(format_unknown_name("Gymnasium", "registered environment", env_id, list_env_ids()))
    if _get_subpackage(spec.entry_point) == "mujoco":
        require_extra("mujoco", "mujoco", needed_by=quote_value(env_id))
        from streamx_core.envs.mujoco_env import redirect_mujoco_warnings

        redirect_mujoco_warnings()
    return spec


def _adapt_env(
    gymnasium_env: gymnasium.Env[Any, Any], spec: Any, task: TaskSpec, seed: int
) -> CompiledEnv | GymnasiumEnv:
    # A compiled environment lacks the attributes that a user's physics and picture refer to.
    registration = REGISTRATIONS.get(spec.id)
    is_customized = (
        spec.kwargs or spec.additional_wrappers or (registration and (registration.physics or registration.picture))
    )
    if spec.entry_point in COMPILED_ENVS and not is_customized:
        return COMPILED_ENVS[spec.entry_point](seed, task.time_limit)
    mujoco_module = sys.modules.get("gymnasium.envs.mujoco.mujoco_env")
    if mujoco_module is not None and isinstance(gymnasium_env.unwrapped, mujoco_module.MujocoEnv):
        from streamx_core.envs.mujoco_env import MujocoEnv

        return MujocoEnv(gymnasium_env, task, seed, _is_user_code(spec) or bool(registration and registration.physics))
    env = GymnasiumEnv(gymnasium_env, task, seed)
    if mujoco := sys.modules.get("mujoco"):
        from streamx_core.envs.mujoco_stability import StabilityCheck

        # An environment can also use MuJoCo without Gymnasium's base class.
        for data in (value for value in vars(gymnasium_env.unwrapped).values() if isinstance(value, mujoco.MjData)):
            env.stability = StabilityCheck(data)
    return env


def _is_user_code(spec: Any) -> bool:
    return bool(spec.additional_wrappers) or not str(spec.entry_point).startswith("gymnasium.envs.")


def apply_registration(env: CompiledEnv | GymnasiumEnv, task: TaskSpec, registration: EnvRegistration) -> EnvContext:
    """Validate the arguments of `register_env` against `env`, and return a context that includes them."""
    if duplicates := registration.physics.keys() & {parameter.name for parameter in env.traits.physics}:
        raise InputError(f"physics.{min(duplicates)}: the environment already has this parameter")
    if isinstance(env, GymnasiumEnv):
        env.draw_picture = registration.picture
        if attributes := {
            PhysicsParameter(name, multipliers): name for name, multipliers in registration.physics.items()
        }:
            env.add_physics(AttributePhysics(env.env.unwrapped, attributes, registration.derive))
    if len(labels := registration.observation_labels) not in (0, task.observation_size):
        raise InputError(
            f"observation_labels: expected one for each of {task.observation_size} dimensions, not {len(labels)}"
        )
    traits = replace(
        env.traits,
        regimes={**env.traits.regimes, **registration.regimes},
        observation_labels=labels or env.traits.observation_labels,
        real_time_pace=registration.real_time_pace or env.traits.real_time_pace,
    )
    context = EnvContext(registration.id, env, task, traits)
    for name, regime in registration.regimes.items():
        context.validate_regime(regime, f"regimes.{name}")
    return context


def _get_subpackage(entry_point: object) -> str:
    return str(entry_point).removeprefix("gymnasium.envs.").partition(".")[0]


def _is_available(entry_point: object) -> bool:
    if not isinstance(entry_point, str):
        # The entry point of a retired id is a Gymnasium function that only raises.
        return getattr(entry_point, "__module__", "") != "gymnasium.envs"
    subpackage = _get_subpackage(entry_point)
    return subpackage not in _REQUIRED_PACKAGES or is_installed(_REQUIRED_PACKAGES[subpackage])
