"""The compiled part of a regime: transformations of actions, observations and rewards."""

import numpy as np

from streamx_core.compiled.random import Random
from streamx_core.compiled.struct import Constant, Doubles, Struct
from streamx_core.config.regimes import MAX_DELAY, ActionShift, Regime
from streamx_core.learning.task_spec import TaskSpec

_HISTORY_LENGTH = MAX_DELAY + 1


def get_signed_gain(shift: ActionShift) -> Doubles:
    return np.multiply(shift.gain, -1.0 if shift.invert else 1.0)


class RegimeTransform(Struct):
    derived_fields = ("low", "high", "midpoint")
    discrete: Constant

    def __init__(self, task: TaskSpec, seed: np.random.SeedSequence) -> None:
        self.discrete = task.discrete_action_count is not None
        self.low, self.high = task.low, task.high
        is_bounded = np.isfinite(task.get_effective_bounds()).all(axis=0)
        self.midpoint = (np.where(is_bounded, task.low, 0) + np.where(is_bounded, task.high, 0)) / 2
        self.random = Random(seed)
        # Recorded in every regime, so that a delay can start in the middle of an episode.
        self.recent_actions = np.zeros((_HISTORY_LENGTH, len(task.low)))
        self.action_gain = np.zeros(len(task.low))
        self.observation_gain, self.observation_offset, self.observation_noise = np.zeros((3, task.observation_size))
        self.configure(Regime())

    def configure(self, regime: Regime) -> None:
        self.action_gain[:] = get_signed_gain(regime.action)
        self.delay = regime.action.delay
        self.observation_gain[:] = regime.observation.gain
        self.observation_offset[:] = regime.observation.offset
        self.observation_noise[:] = regime.observation.noise
        self.has_noise = bool(self.observation_noise.any())
        self.reward_gain, self.reward_shift = regime.reward.sign * regime.reward.scale, regime.reward.shift

    def transform_action(self, chosen: Doubles, episode_step: int, applied: Doubles) -> None:
        """Write the `chosen` action to `applied`: clipped to its range, delayed, and scaled about the midpoint."""
        delayed_index = max(episode_step - self.delay, 0) % _HISTORY_LENGTH
        for i in range(len(chosen)):
            self.recent_actions[episode_step % _HISTORY_LENGTH, i] = min(max(chosen[i], self.low[i]), self.high[i])
            applied[i] = self.recent_actions[delayed_index, i]
            gain = self.action_gain[i]
            if self.discrete and abs(gain) != 1:
                # During a drift, a discrete action is inverted with probability (1 − gain)/2.
                gain = 1.0 if self.random.uniform(-1.0, 1.0) < gain else -1.0
            if gain != 1:
                scaled = self.midpoint[i] + gain * (applied[i] - self.midpoint[i])
                applied[i] = min(max(scaled, self.low[i]), self.high[i])

    def transform_observation(self, observation: Doubles, transformed: Doubles) -> None:
        for i in range(len(observation)):
            transformed[i] = self.observation_gain[i] * observation[i] + self.observation_offset[i]
        if self.has_noise:
            for i in range(len(observation)):
                transformed[i] += self.observation_noise[i] * self.random.normal()

    def transform_reward(self, reward: float) -> float:
        return self.reward_gain * reward + self.reward_shift
