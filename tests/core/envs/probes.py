"""A test environment that records its actions. All instances have the same spaces, and so share their kernels."""

import gymnasium
import numpy as np


class ProbeEnv(gymnasium.Env):
    """The observation is (episode step, 1), and the reward is the episode step. `actions` has the actions received."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gymnasium.spaces.Box(np.float32([-1, 0]), np.float32([1, 4]))
    last_instance = None

    def __init__(self, modify_outcome=None):
        ProbeEnv.last_instance, self.actions, self.modify_outcome = self, [], modify_outcome

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.array([0.0, 1.0]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.actions.append(action)
        self.count += 1
        outcome = [np.array([self.count, 1.0]), float(self.count), False, False, {}]
        return tuple(self.modify_outcome(self, outcome) if self.modify_outcome else outcome)


def register_probe_env(modify_outcome=None):
    """Register a `ProbeEnv` and return its id. `modify_outcome(env, outcome)` can replace each step's result."""
    env_id = f"Probe{len(gymnasium.registry)}-v0"
    gymnasium.register(env_id, lambda: ProbeEnv(modify_outcome), max_episode_steps=50)
    return env_id
