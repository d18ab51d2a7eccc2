"""MuJoCo tasks, with physics that a regime can change."""

import json
import logging
from typing import Any

import gymnasium
import mujoco

from streamx_core.compiled.struct import Arrays, Doubles
from streamx_core.config.regimes import Regime
from streamx_core.envs.environment import EnvTraits
from streamx_core.envs.gymnasium_env import GymnasiumEnv, encode_json
from streamx_core.envs.mujoco_physics import FORMAT_1, ModelPhysics, find_ineffective_parameters, has_servos
from streamx_core.envs.mujoco_renderer import CapsuleRenderer
from streamx_core.envs.mujoco_stability import StabilityCheck, compute_max_damping_multiplier
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.protocol.run_info import Picture

_DAMPING_MULTIPLIERS = (3.0, 2.0, 1.5)


class MujocoEnv(GymnasiumEnv):
    """The unwrapped environment has MuJoCo's `model`, `data` and `dt`. Standard tasks have `is_user_code` false."""

    def __init__(
        self, env: gymnasium.Env[Any, Any], task: TaskSpec, seed: int, is_user_code: bool, labels: tuple[str, ...] = ()
    ) -> None:
        super().__init__(env, task, seed)
        simulation: Any = env.unwrapped
        self._simulation = simulation
        self._bind_simulation()
        self._differs_from_format_1 = is_user_code or has_servos(self._model)
        physics = ModelPhysics(self._simulation, may_randomize=is_user_code)
        names = [parameter.name for parameter in physics.parameters]
        max_damping = compute_max_damping_multiplier(self._model)
        multipliers = {
            "heavy": ("mass", 2.0),
            "low_gravity": ("gravity", 0.4),
            "slippery": ("friction", 0.1),
            "damped": (
                "damping",
                next((multiplier for multiplier in _DAMPING_MULTIPLIERS if multiplier <= max_damping), 0),
            ),
            "weak": ("motors", 0.5),
            "dead_motor": (next((name for name in names if name.startswith("motor_")), ""), 0.0),
        }
        if not multipliers["damped"][1]:
            del multipliers["damped"]
        self.traits = EnvTraits(
            regimes={key: Regime(physics={name: value}) for key, (name, value) in multipliers.items() if name in names},
            observation_labels=labels,
            real_time_pace=1 / simulation.dt,
            ineffective_physics=find_ineffective_parameters(self._model),
        )
        self.add_physics(physics)

    def reset(self, observation: Doubles) -> None:
        super().reset(observation)
        # Some environments randomize by compiling a new model.
        if self._simulation.data is not self._data:
            self._bind_simulation()

    def load_state(self, arrays: Arrays, name: str = "") -> None:
        replay_log = json.loads(arrays[f"{name}.recipe"].tobytes())
        if "globals" not in replay_log and self._differs_from_format_1:
            # The steps so far are replayed as they were taken, and the following ones get the correct physics.
            for index, multipliers in replay_log["physics_changes"]:
                if multipliers or index >= 0:
                    multipliers[FORMAT_1] = 1.0
        super().load_state({**arrays, f"{name}.recipe": encode_json(replay_log)}, name)
        self.set_physics({key: value for key, value in self._multipliers.items() if key != FORMAT_1})

    def _bind_simulation(self) -> None:
        self._model, self._data = self._simulation.model, self._simulation.data
        self.stability, self._renderer = StabilityCheck(self._data), CapsuleRenderer(self._model)

    def _render_default_picture(self) -> Picture:
        return self._renderer.render(self._data.qpos)


def redirect_mujoco_warnings() -> None:
    """Send MuJoCo's warnings to `logging`. By default it writes a log file to the working directory."""

    def log_warning(message: str) -> None:
        # Gymnasium's own models use deprecated attributes, which a user can do nothing about.
        logging.getLogger("mujoco").log(logging.DEBUG if "deprecated" in message else logging.WARNING, message)

    mujoco.set_mju_user_warning(log_warning)
