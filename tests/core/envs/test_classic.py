"""The compiled environments against Gymnasium's, step for step."""

import gymnasium
import numpy as np
import pytest

from streamx_core.compiled.kernel import compile_kernel
from streamx_core.compiled.struct import Struct, pack_struct
from streamx_core.envs.catalog import make_env_context


class EnvHarness(Struct):
    def __init__(self, env_id, seed):
        context = make_env_context(env_id, seed)
        self.env, self.action, self.observation = context.env, np.zeros(1), np.zeros(context.task.observation_size)

    def reset(self):
        self.env.reset(self.observation)

    def step(self):
        return self.env.step(self.action, self.observation)


# Multipliers for the compiled environment's parameters, and the same change made to Gymnasium's attributes.
PHYSICS = {
    "CartPole-v1": (
        {"gravity": 2, "cart_mass": 3, "pole_mass": 5, "pole_length": 1.5, "force": 0.5},
        {"gravity": 19.6, "masspole": 0.5, "total_mass": 3.5, "length": 0.75, "polemass_length": 0.375, "force_mag": 5},
    ),
    "Pendulum-v1": ({"gravity": 2, "mass": 0.5, "length": 1.5}, {"g": 20.0, "m": 0.5, "l": 1.5}),
    "Acrobot-v1": (
        {"upper_mass": 2, "lower_mass": 0.5, "upper_length": 1.5, "inertia": 0.8, "torque": 2},
        {"LINK_MASS_1": 2, "LINK_MASS_2": 0.5, "LINK_LENGTH_1": 1.5, "LINK_MOI": 0.8, "AVAIL_TORQUE": [-2, 0, 2]},
    ),
    "MountainCar-v0": ({"gravity": 0.8, "force": 2}, {"gravity": 0.002, "force": 0.002}),
    "MountainCarContinuous-v0": ({"force": 2}, {"power": 0.003}),
}


@pytest.mark.parametrize("changed", [False, True], ids=["base", "changed physics"])
@pytest.mark.parametrize("env_id", PHYSICS)
def test_compiled_env_matches_gymnasium(env_id, changed):
    env, harness, rng = gymnasium.make(env_id), pack_struct(EnvHarness(env_id, seed=5)), np.random.default_rng(0)
    reset, step = compile_kernel(harness.reset), compile_kernel(harness.step)
    if changed:
        harness.env.set_physics(PHYSICS[env_id][0])
        vars(env.unwrapped).update(PHYSICS[env_id][1])
    end_counts = np.zeros(2, int)
    for episode in range(12):
        observation, _ = env.reset(seed=5 if episode == 0 else None)
        reset()
        np.testing.assert_allclose(harness.observation, observation, atol=1e-7)
        done = False
        while not done:
            # Half of the episodes push along the motion, which reaches the goals, the walls and the speed limits.
            push = np.sign(observation[-1]) if episode % 2 else rng.uniform(-1, 1)
            if isinstance(env.action_space, gymnasium.spaces.Discrete):
                action = round((push + 1) / 2 * (env.action_space.n - 1))
            else:
                action = (push * env.action_space.high).astype(np.float32)
            harness.action[:] = action
            observation, reward, terminated, truncated, _ = env.step(action)
            assert step() == (pytest.approx(reward, abs=1e-6), terminated, truncated)
            np.testing.assert_allclose(harness.observation, observation, atol=2e-6)
            # These systems are chaotic, so each step starts from the same state.
            harness.env.coordinates[:] = env.unwrapped.state
            done = terminated or truncated
        end_counts += terminated, truncated
    assert end_counts[0] > 0 or env_id == "Pendulum-v1"
    assert end_counts[1] > 0 or env_id in ("CartPole-v1", "Acrobot-v1")


def test_acrobots_gravity_is_a_change_of_time_scale():
    # Gymnasium's gravity is fixed. Four times the gravity and torque is the same motion at twice the speed.
    env, harness = gymnasium.make("Acrobot-v1").unwrapped, pack_struct(EnvHarness("Acrobot-v1", seed=0))
    env.reset(seed=0)
    env.state, env.dt = np.array([0.8, -0.5, 0.3, 0.6]), 0.4
    harness.env.coordinates[:], harness.action[:] = env.state * [1, 1, 2, 2], 2
    harness.env.set_physics({"gravity": 4, "torque": 4})
    env.step(2)
    compile_kernel(harness.step)()
    np.testing.assert_allclose(harness.env.coordinates, env.state * [1, 1, 2, 2], atol=1e-9)


def test_a_registration_with_kwargs_is_not_compiled():
    gymnasium.register("MoonPendulum-v0", "gymnasium.envs.classic_control.pendulum:PendulumEnv", kwargs={"g": 1.6})
    context = make_env_context("MoonPendulum-v0", 0)
    assert not context.get_info().compiled
    assert context.env.env.unwrapped.g == 1.6
