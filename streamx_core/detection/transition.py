"""A transition as the vector (1, observation, action, change of observation, reward)."""

import numpy as np

from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.struct import Constant, Doubles, Struct
from streamx_core.learning.task_spec import TaskSpec

# Scoring is quadratic in the vector's length. These are primes, so that folding an image mixes its columns.
_MAX_OBSERVATION_SIZE, _MAX_ACTION_SIZE = 47, 23


class TransitionVector(Struct):
    derived_fields = ("values", "low", "high")
    is_discrete: Constant
    read_count: Constant
    """The number of observation dimensions that are used."""
    input_count: Constant
    """The entries before this index are a model's inputs, and the rest are its targets."""

    def __init__(self, task: TaskSpec) -> None:
        observation_size = min(task.observation_size, _MAX_OBSERVATION_SIZE)
        action_size = min(task.discrete_action_count or len(task.low), _MAX_ACTION_SIZE)
        self.is_discrete = task.discrete_action_count is not None
        # Pixels share their units, and so can be summed. The entries of a vector do not.
        self.read_count = task.observation_size if len(task.observation_shape) > 1 else observation_size
        self.input_count = 1 + observation_size + action_size
        self.low, self.high = task.low, task.high
        self.last_observation = np.zeros(observation_size)
        self.values = np.zeros(self.input_count + observation_size + 1)

    def set_observation(self, observation: Doubles) -> None:
        self.last_observation.fill(0)
        for i in range(self.read_count):
            self.last_observation[i % len(self.last_observation)] += observation[i]

    def set_transition(self, action: Doubles, reward: float, observation: Doubles) -> None:
        """Set `values` to the transition from `last_observation` to `observation`, which then replaces it."""
        values, observation_size = self.values, len(self.last_observation)
        action_size = self.input_count - 1 - observation_size
        values.fill(0)
        values[0], values[-1] = 1.0, reward
        for i in range(observation_size):
            values[1 + i] = self.last_observation[i]
        if self.is_discrete:
            values[1 + observation_size + int(action[0]) % action_size] = 1.0
        else:
            for i in range(len(action)):
                values[1 + observation_size + i % action_size] += min(max(action[i], self.low[i]), self.high[i])
        self.set_observation(observation)
        for i in range(observation_size):
            values[self.input_count + i] = self.last_observation[i] - values[1 + i]


@jitable
def add_scaled(factor: float, source: Doubles, target: Doubles, start: int) -> None:
    """target[start:] += factor·source[start:]. Unsigned indices need no wraparound check, so the loop vectorizes."""
    for i in range(np.uint64(start), np.uint64(len(target))):
        target[i] += factor * source[i]
