"""The DeepMind Control Suite, through Shimmy. Nothing is rendered, so it needs no OpenGL."""

import math
import warnings
import zlib
from collections.abc import Mapping
from typing import Any

import gymnasium
import mujoco
import numpy as np

from streamx_core.envs.mujoco_env import MujocoEnv, redirect_mujoco_warnings
from streamx_core.learning.task_spec import TaskSpec

# dm_control looks for a display as it is imported, and warns if there is none.
with warnings.catch_warnings(action="ignore"):
    import shimmy  # noqa: F401

_STATE_ARRAYS = ("qpos", "qvel", "act", "qacc_warmstart")


class _FlattenedEnv(gymnasium.Env[Any, Any]):
    """Concatenates a task's observations in the suite's order, and makes the task draw from `np_random`."""

    def __init__(self, shimmy_env: Any) -> None:
        self._shimmy_env, physics = shimmy_env, shimmy_env.physics
        self.model, self.data, self.dt = physics.model.ptr, physics.data.ptr, shimmy_env.dt
        # Without this, a task with terrain starts the renderer only to upload the terrain.
        physics.__class__ = type(type(physics).__name__, (type(physics),), {"contexts": None})
        sizes = {name: math.prod(part.shape) for name, part in shimmy_env.observation_spec().items()}
        self.labels = tuple(name if size == 1 else f"{name}[{i}]" for name, size in sizes.items() for i in range(size))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self.labels),), np.float64)
        self.action_space = shimmy_env.action_space
        limit = shimmy_env._env._step_limit
        self.time_limit = math.ceil(limit) if math.isfinite(limit) else None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._shimmy_env.np_random = np.random.RandomState(self.np_random.bit_generator)
        parts, info = self._shimmy_env.reset()
        return np.concatenate(list(parts.values()), axis=None), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        parts, reward, terminated, truncated, info = self._shimmy_env.step(action)
        return np.concatenate(list(parts.values()), axis=None), reward, terminated, truncated, info

    def close(self) -> None:
        self._shimmy_env.close()


class ControlSuiteEnv(MujocoEnv):
    def __init__(self, env: _FlattenedEnv, seed: int) -> None:
        # Some tasks complete their model in reset, so the base values are read after one.
        env.reset(seed=seed)
        super().__init__(
            env, TaskSpec(env.observation_space, env.action_space, env.time_limit), seed, False, env.labels
        )

    def set_physics(self, multipliers: Mapping[str, float]) -> None:
        has_changed = multipliers != self._multipliers
        super().set_physics(multipliers)
        if has_changed:
            self._recompute_half_step()

    def reset(self, observation: Any) -> None:
        super().reset(observation)
        self._recompute_half_step()

    def compute_fingerprint(self, split: bool) -> dict[str, int]:
        return {name: zlib.crc32(getattr(self._data, name).tobytes()) for name in _STATE_ARRAYS}

    def _recompute_half_step(self) -> None:
        # The suite precomputes the first half of the next step, which would keep the previous physics.
        mujoco.mj_step1(self._model, self._data)


def make_env(env_id: str, seed: int) -> ControlSuiteEnv:
    redirect_mujoco_warnings()
    # The LQR tasks randomize their model at construction.
    options = {"random": np.random.RandomState(np.random.PCG64(seed))}
    shimmy_env = gymnasium.make(gymnasium.registry[env_id], disable_env_checker=True, task_kwargs=options)
    return ControlSuiteEnv(_FlattenedEnv(shimmy_env.unwrapped), seed)
