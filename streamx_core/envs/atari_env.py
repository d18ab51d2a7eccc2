"""Atari games, with the standard preprocessing."""

import json
import zlib
from typing import Any

import ale_py
import gymnasium
import numpy as np
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, StickyAction

from streamx_core.compiled.struct import Arrays, Doubles
from streamx_core.config.regimes import ObservationShift, Regime
from streamx_core.envs.environment import EnvTraits, PhysicsParameter
from streamx_core.envs.gymnasium_env import GymnasiumEnv, encode_json
from streamx_core.envs.physics import AttributePhysics
from streamx_core.errors import NotRestorable
from streamx_core.learning.task_spec import TaskSpec

_FRAME_SKIP, _STACKED_FRAMES = 4, 4
_KEYFRAME_INTERVAL = 200
# ALE's cloneState loses part of these games' state.
_UNCLONEABLE_GAMES = {"miniature_golf", "pitfall2"}

_REGIMES = {
    "sticky": Regime(physics={"stickiness": 3.0}),
    "not_sticky": Regime(physics={"stickiness": 0.0}),
    "dim": Regime(observation=ObservationShift(gain=0.25)),
    "negative": Regime(observation=ObservationShift(gain=-1.0, offset=255.0)),
    "sensor_offset": Regime(observation=ObservationShift(offset=50.0)),
    "noisy": Regime(observation=ObservationShift(noise=25.0)),
}


class AtariEnv(GymnasiumEnv):
    """Replays start from a keyframe, a recent clone of the emulator, because a whole episode takes too long."""

    def __init__(self, emulator: Any, stickiness: float, max_frames: int, seed: int) -> None:
        self._ale, self._game = emulator.ale, emulator._game
        self._sticky: Any = StickyAction(emulator, stickiness)
        # A few board games have no NOOP action.
        no_ops = 30 if emulator.get_action_meanings()[0] == "NOOP" else 0
        self._pooling = AtariPreprocessing(self._sticky, noop_max=no_ops, frame_skip=_FRAME_SKIP, screen_size=84)
        # The preprocessing reads the screen directly, so the emulator's own per-frame observation can be the cheapest.
        emulator._obs_type = "ram"
        self._stack: Any = FrameStackObservation(self._pooling, _STACKED_FRAMES)
        task = TaskSpec(self._stack.observation_space, self._stack.action_space, max_frames // _FRAME_SKIP)
        super().__init__(self._stack, task, seed)
        self.traits = EnvTraits(regimes=_REGIMES, real_time_pace=60 / _FRAME_SKIP)
        self.add_physics(AttributePhysics(self._sticky, {PhysicsParameter("stickiness"): "repeat_action_probability"}))
        self._keyframe: Arrays = {}

    def reset(self, observation: Doubles) -> None:
        super().reset(observation)
        self._save_keyframe()

    def step(self, action: Doubles, observation: Doubles) -> tuple[float, bool, bool]:
        if self._logged_steps == _KEYFRAME_INTERVAL:
            self._save_keyframe()
        return super().step(action, observation)

    def get_state(self, name: str = "") -> Arrays:
        if self._game in _UNCLONEABLE_GAMES:
            raise NotRestorable("the emulator cannot save all of this game's state")
        return super().get_state(name) | {f"{name}.{part}": array.copy() for part, array in self._keyframe.items()}

    def compute_fingerprint(self, split: bool) -> dict[str, int]:
        return {part: zlib.crc32(array.data) for part, array in self._clone_state().items()} if self._started else {}

    def _restore_replay_start(self, replay_log: dict[str, Any], arrays: Arrays, name: str) -> None:
        if not replay_log["started"]:
            return
        self.reset(np.zeros(self.task.observation_size))
        keyframe = {part: arrays[f"{name}.{part}"] for part in self._keyframe}
        self._ale.restoreState(ale_py.ALEState(keyframe["console"].tobytes()))
        self._pooling.obs_buffer = list(keyframe["screens"].copy())
        self._stack.obs_queue.extend(keyframe["frames"].copy())
        generator_state, self._sticky.last_action = json.loads(keyframe["wrappers"].tobytes())
        self.env.np_random.bit_generator.state = generator_state
        self._save_keyframe()

    def _save_keyframe(self) -> None:
        self._keyframe, self._start_generator_state = self._clone_state(), None
        self._reset_replay_log(0)

    def _clone_state(self) -> Arrays:
        return {
            "console": np.frombuffer(self._ale.cloneState(include_rng=True).serialize(), np.uint8),
            "screens": np.array(self._pooling.obs_buffer),
            "frames": np.array(self._stack.obs_queue),
            "wrappers": encode_json([self.env.np_random.bit_generator.state, self._sticky.last_action]),
        }


def make_env(env_id: str, seed: int) -> AtariEnv:
    settings = gymnasium.registry[env_id].kwargs
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    # Sticky actions are applied by the wrapper, because a clone of the emulator omits the previous action.
    emulator = ale_py.AtariEnv(**settings | {"frameskip": 1, "repeat_action_probability": 0.0, "obs_type": "grayscale"})
    return AtariEnv(emulator, settings["repeat_action_probability"], settings["max_num_frames_per_episode"], seed)
