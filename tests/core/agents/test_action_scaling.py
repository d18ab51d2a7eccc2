import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from streamx_core import Run, StreamAC, register_env
from streamx_core.agents.action_scaling import compute_action_scaling, has_real_units
from streamx_core.learning.task_spec import TaskSpec

OBSERVATIONS = Box(-1, 1, (3,), np.float64)


class SetPointEnv(gymnasium.Env):
    observation_space, action_space = OBSERVATIONS, Box(16, 30, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 3), {}

    def step(self, action):
        assert action in self.action_space
        return self.np_random.uniform(-1, 1, 3), -abs(float(action[0]) - 22), False, False, {}


@pytest.fixture(autouse=True)
def register_heater():
    register_env("Heater-v0", SetPointEnv, max_episode_steps=50)
    yield
    del gymnasium.registry["Heater-v0"]


def get_final_return(**settings):
    returns = Run({"env": "Heater-v0", **settings}).advance(10_000)["episode_return"]
    return np.nanmean(returns[-1_000:])


def test_stream_ac_learns_a_set_point_in_real_units():
    assert get_final_return() > -40
    assert get_final_return(scale_actions=False) == -300


@pytest.mark.slow
def test_standalone_agent_scales_actions_like_a_run():
    env = gymnasium.make("Heater-v0")
    agent, errors = StreamAC(env.observation_space, env.action_space, time_limit=50), []
    agent.begin(env.reset(seed=0)[0])
    for _ in range(500):
        action = agent.act()
        observation, reward, terminated, truncated, _ = env.step(action)
        errors.append(agent.learn(action, reward, observation, terminated, truncated)["td_error"])
        if truncated:
            agent.begin(env.reset()[0])
    np.testing.assert_array_equal(errors, Run({"env": "Heater-v0"}).advance(500)["td_error"])


@pytest.mark.parametrize(
    ("low", "high", "center", "scale", "is_default"),
    [
        (16, 30, 23, 7, True),
        (0, 1, 0.5, 0.5, True),
        (-500, 500, 0, 500, True),
        (-0.01, 0.01, 0, 0.01, True),
        (5, 5, 5, 1, True),
        (16, np.inf, 32, 16, True),
        (0, np.finfo(np.float32).max, 1, 1, True),
        (-np.inf, -4, -8, 4, True),
        (-100, np.inf, 0, 1, False),
        (-np.inf, np.inf, 0, 1, False),
        (-1e10, 1e10, 0, 1, False),
        (-0.4, 0.4, 0, 0.4, False),
        (-3, 3, 0, 3, False),
    ],
)
def test_scaling_of_each_kind_of_range(low, high, center, scale, is_default):
    task = TaskSpec(OBSERVATIONS, Box(np.array([-1.0, low]), np.array([1.0, high]), dtype=np.float64), None)
    np.testing.assert_allclose(compute_action_scaling(task), [[0, center], [1, scale]])
    assert has_real_units(task) == is_default


def test_discrete_actions_have_no_units():
    assert not has_real_units(TaskSpec(OBSERVATIONS, Discrete(18), None))


@pytest.mark.parametrize("env", ["Pendulum-v1", "InvertedPendulum-v5", "Humanoid-v5", "dm_control/quadruped-walk-v0"])
def test_standard_tasks_are_not_scaled(env):
    assert not Run({"env": env}).learner.design.scale_actions
