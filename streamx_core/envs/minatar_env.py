"""MinAtar games, with channel-first observations."""

from typing import Any

import gymnasium
import minatar.gym
import numpy as np

from streamx_core.config.regimes import Regime
from streamx_core.envs.environment import EnvTraits, PhysicsParameter
from streamx_core.envs.gymnasium_env import GymnasiumEnv
from streamx_core.envs.physics import AttributePhysics
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.protocol.run_info import Picture, Stroke

_REGIMES = {"sticky": Regime(physics={"stickiness": 5.0}), "not_sticky": Regime(physics={"stickiness": 0.0})}
_GOAL_CHANNELS = {"ball", "gold", "diver", "friendly_bullet"}
_ENEMY_CHANNELS = {"enemy", "car", "alien", "enemy_bullet", "enemy_fish", "enemy_sub"}
_PLAYER_CHANNELS = {"paddle", "player", "chicken", "cannon", "sub_front", "sub_back"}
_STATIC_CHANNELS = {"brick", "oxygen_guage", "diver_guage"}


class _Game(gymnasium.Env[Any, Any]):
    """Replaces MinAtar's Gymnasium class, which has no `np_random` and carries a sticky action across episodes.

    The names of this class and its attributes are part of the fingerprints in stored checkpoints.
    """

    def __init__(self, game: Any, actions: list[int]) -> None:
        self.game, self._actions = game, actions
        height, width, channels = game.state_shape()
        self.observation_space = gymnasium.spaces.Box(0, 1, (channels, height, width), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(actions))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.game.random = self.game.env.random = np.random.RandomState(self.np_random.bit_generator)
        self.game.last_action = 0
        self.game.reset()
        return self.get_observation(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, terminated = self.game.act(self._actions[action])
        return self.get_observation(), reward, terminated, False, {}

    def get_observation(self) -> Any:
        return self.game.state().transpose(2, 0, 1).view(np.uint8)


class MinAtarEnv(GymnasiumEnv):
    def __init__(self, env: _Game, seed: int) -> None:
        super().__init__(env, TaskSpec(env.observation_space, env.action_space, None), seed)
        # A new game has already drawn from an unseeded generator.
        env.reset(seed=seed)
        self._game, self._channels = env, sorted(env.game.env.channels, key=env.game.env.channels.get)
        _, self._rows, self._columns = env.get_observation().shape
        cells = [f"[{row},{column}]" for row in range(self._rows) for column in range(self._columns)]
        labels = tuple(channel + cell for channel in self._channels for cell in cells)
        self.traits = EnvTraits(regimes=_REGIMES, observation_labels=labels, real_time_pace=10)
        self.add_physics(AttributePhysics(env.game, {PhysicsParameter("stickiness"): "sticky_action_prob"}))

    def _render_default_picture(self) -> Picture:
        right, top = self._columns - 0.5, self._rows - 0.5
        border = [(-0.5, -0.5), (right, -0.5), (right, top), (-0.5, top), (-0.5, -0.5)]
        strokes = [Stroke(points=border, width=0.05, role="ground")]
        for channel, row, column in np.argwhere(self._game.get_observation()).tolist():
            strokes.append(_make_stroke(self._channels[channel], (column, self._rows - 1 - row)))
        strokes.sort(key=lambda stroke: stroke.role != "ground")
        return Picture(view=(-1, -1, self._columns, self._rows), strokes=strokes)


def _make_stroke(channel: str, point: tuple[float, float]) -> Stroke:
    if channel in _PLAYER_CHANNELS:
        return Stroke(points=[point], width=0.95, role="body")
    if channel in _GOAL_CHANNELS:
        return Stroke(points=[point], width=0.7, role="goal")
    if channel in _ENEMY_CHANNELS:
        return Stroke(points=[point], width=0.8, role="limb")
    # The other channels are trails, which show a direction.
    return Stroke(points=[point], width=0.9 if channel in _STATIC_CHANNELS else 0.3, role="ground")


def make_env(env_id: str, seed: int) -> MinAtarEnv:
    if env_id not in gymnasium.registry:
        minatar.gym.register_envs()
    original = minatar.gym.BaseEnv(**gymnasium.registry[env_id].kwargs)
    return MinAtarEnv(_Game(original.game, original.action_set), seed)
