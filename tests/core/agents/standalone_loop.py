"""An agent in a Gymnasium loop, as a user would write it."""

import gymnasium
import numpy as np

from streamx_core import StreamAC


def train_standalone(env_id, steps, seed=0, cls=StreamAC, **settings):
    env = gymnasium.make(env_id)
    agent = cls(env.observation_space, env.action_space, env.spec.max_episode_steps, seed=seed, **settings)
    agent.begin(env.reset(seed=seed)[0])
    rows = []
    for _ in range(steps):
        action = agent.act()
        assert env.action_space.contains(action)
        observation, reward, terminated, truncated, _ = env.step(action)
        rows.append(agent.learn(action, reward, observation, terminated, truncated))
        if terminated or truncated:
            agent.begin(env.reset()[0])
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def assert_same_state(left, right):
    assert left.keys() == right.keys()
    for name in left:
        np.testing.assert_array_equal(left[name], right[name], err_msg=name)
