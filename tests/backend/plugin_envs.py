"""A plugin whose environments are CartPole with one defect each.

Only servers and commands under test import it: its environments must stay out of the registry of the test process.
"""

import os
import signal
import time

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

FAILURE_STEP = 300


class Chatty(CartPoleEnv):
    def reset(self, **options):
        print("a new episode", flush=True)
        return super().reset(**options)


class Raising(CartPoleEnv):
    steps = 0

    def step(self, action):
        if self.steps == FAILURE_STEP:
            self.fail()
        self.steps += 1
        return super().step(action)

    def fail(self):
        raise RuntimeError("the pole snapped")


class Crashing(Raising):
    def fail(self):
        os.kill(os.getpid(), signal.SIGKILL)


class Hanging(Raising):
    def fail(self):
        time.sleep(3_600)


class Unrepeatable(CartPoleEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + int.from_bytes(os.urandom(4)) / 2**32, *rest


class Ageing(CartPoleEnv):
    """Deterministic, but with a step counter that persists across episodes and affects rewards only late."""

    steps = 0

    def step(self, action):
        self.steps += 1
        observation, reward, *rest = super().step(action)
        return observation, reward + (self.steps > 2_400), *rest


class Sparse(CartPoleEnv):
    """Episodes last one step, and one in 25 has a reward."""

    steps = 0

    def step(self, action):
        self.steps += 1
        return super().step(action)[0], float(self.steps % 25 == 0), True, False, {}


for env_class in (Sparse, Chatty, Raising, Crashing, Hanging, Unrepeatable, Ageing):
    gymnasium.register(f"{env_class.__name__}-v0", env_class, max_episode_steps=500)
