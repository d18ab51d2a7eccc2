"""A custom environment with its own regimes.

streamx up examples/ferry.toml --plugin examples/ferry.py
"""

import gymnasium
import numpy as np

from streamx_core import Picture, Stroke, register_env


class Ferry(gymnasium.Env):
    """Hold a ferry, on an elastic mooring, at its berth against a current and gusts."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.hull, self.cargo, self.thrust, self.current = 0.8, 0.2, 2.0, 0.5
        self.update_mass()

    def update_mass(self):
        self.mass = self.hull + self.cargo

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed = self.np_random.uniform(-2, 2), 0.0
        return np.array([self.position, self.speed]), {}

    def step(self, action):
        # Forks are exact because every random number comes from np_random.
        gust = self.np_random.normal(0, 0.3)
        force = self.thrust * float(action[0]) + (self.current - self.speed) - self.position + gust
        self.speed += 0.1 * force / self.mass
        self.position += 0.1 * self.speed
        return np.array([self.position, self.speed]), -abs(self.position), False, False, {}

    def draw_picture(self):
        berth = Stroke(points=[(0, 0.5)], width=0.2, role="goal")
        boat = Stroke(points=[(self.position - 0.4, 0), (self.position + 0.4, 0)], width=0.3, role="body")
        return Picture(view=(-3.6, -1, 3.6, 1), strokes=[berth, boat])


register_env(
    "Ferry-v0",
    Ferry,
    max_episode_steps=100,
    physics={"cargo": "at least 0", "thrust": "at least 0", "current": "any"},
    derive=Ferry.update_mass,
    regimes={
        "laden": {"physics": {"cargo": 10}},
        "ebb": {"physics": {"current": -2}},
        "fog": {"observation": {"noise": [0.5, 0]}},
    },
    observation_labels=["position", "speed"],
    real_time_pace=10,
    picture=Ferry.draw_picture,
)
