"""`reseed` changes the random streams and nothing else, and stays exact in every kind of environment."""

import random

import gymnasium
import numpy as np
import pytest

from streamx_core import Run
from tests.core.envs.test_generators import Noise, SeedsNumpy, SeedsPython


class OwnGenerator(Noise):
    def seed_generator(self, seed):
        if seed is not None:
            self.generator = random.Random(seed)

    def draw(self):
        return self.generator.random()


class NewGeneratorPerEpisode(Noise):
    def seed_generator(self, seed):
        self.generator = np.random.default_rng()

    def draw(self):
        return self.generator.random()


def reseed_fork(run, seed):
    fork = run.fork()
    fork.apply({"command": "reseed", "seed": seed})
    return fork


def register_env(env_class):
    env_id = f"Reseed{env_class.__name__}-v0"
    if env_id not in gymnasium.registry:
        gymnasium.register(env_id, env_class, max_episode_steps=40)
    return env_id


def assert_reseed_is_exact(scenario, step):
    run = Run(scenario)
    run.advance(step)
    reseeded, other = reseed_fork(run, 1), reseed_fork(run, 2)
    expected = reseeded.fork().advance(200)["td_error"]
    assert not np.array_equal(run.advance(200)["td_error"], expected)
    assert not np.array_equal(other.advance(200)["td_error"], expected)

    # Forks in the same episode as the command, and in later ones.
    blocks = []
    for steps in (3, 47, 150):
        blocks.append(reseeded.advance(steps)["td_error"])
        reseeded = reseeded.fork()
    np.testing.assert_array_equal(np.concatenate(blocks), expected)
    np.testing.assert_array_equal(Run(reseeded.scenario()).advance(step + 200)["td_error"][step:], expected)


def test_reseed_changes_only_the_three_generators():
    run = Run({"env": "CartPole-v1"})
    run.advance(500)
    before, after = run.snapshot().arrays, reseed_fork(run, 1).snapshot().arrays
    changed = {key for key in before if before[key].tobytes() != after[key].tobytes()}
    generators = {"random.words", "transform.random.words", "env.random.words"}
    assert {key for key in changed if not key.startswith("sample.")} == generators


@pytest.mark.parametrize("step", [0, 55])
def test_reseed_is_exact_in_a_compiled_environment(step):
    assert_reseed_is_exact({"env": "CartPole-v1"}, step)


@pytest.mark.parametrize("step", [0, 55, 80])
@pytest.mark.parametrize("env_class", [Noise, SeedsNumpy, SeedsPython, OwnGenerator, NewGeneratorPerEpisode])
def test_reseed_is_exact_with_each_kind_of_generator(env_class, step):
    assert_reseed_is_exact({"env": register_env(env_class)}, step)


@pytest.mark.parametrize("env_class", [Noise, SeedsNumpy, SeedsPython, OwnGenerator, NewGeneratorPerEpisode])
def test_reseed_reaches_the_environment_in_mid_episode(env_class):
    run = Run({"env": register_env(env_class)})
    run.advance(55)
    # These observations do not depend on the actions.
    observations = {fork.advance(1)["obs_rms"][0] for fork in (run.fork(), reseed_fork(run, 1), reseed_fork(run, 2))}
    assert len(observations) == 3
