"""Environments that draw from other generators than a seeded `np_random`, or that read the clock."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation, RecordEpisodeStatistics

from streamx_core import Run
from streamx_core.envs.catalog import make_env_context
from streamx_core.errors import NotRestorable

_ids = itertools.count()


class Noise(gymnasium.Env):
    """It has CartPole's shapes, and so shares its kernels."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = gymnasium.spaces.Discrete(2)

    def seed_generator(self, seed):
        super().reset(seed=seed)

    def draw(self):
        return self.np_random.random()

    def reset(self, *, seed=None, options=None):
        self.seed_generator(seed)
        return np.full(4, self.draw()), {}

    def step(self, action):
        return np.full(4, self.draw()), self.draw() * action, False, False, {}


class SeedsNumpy(Noise):
    def seed_generator(self, seed):
        if seed is not None:
            np.random.seed(seed)

    def draw(self):
        # Normals are made in pairs, and the second is cached outside the bit generator.
        return np.random.normal()


class SeedsPython(Noise):
    def seed_generator(self, seed):
        if seed is not None:
            random.seed(seed)

    def draw(self):
        return random.gauss()


class SeedsTorch(Noise):
    def seed_generator(self, seed):
        if seed is not None:
            self.torch.manual_seed(seed)

    def draw(self):
        return self.torch.rand(1).item()


class ReseedsWithNone(Noise):
    def seed_generator(self, seed):
        np.random.seed(seed)
        random.seed(seed)

    def draw(self):
        return np.random.random() + random.random()


class DrawsInConstructor(Noise):
    def __init__(self):
        self.offset = np.random.random() + random.random()

    def draw(self):
        return self.offset + super().draw()


class DrawsOnlyInSteps(Noise):
    def step(self, action):
        return np.full(4, np.random.random()), random.random(), False, False, {}


class UsesRandomState(Noise):
    def seed_generator(self, seed):
        if seed is not None:
            self.np_random = np.random.RandomState(seed)

    def draw(self):
        return self.np_random.normal()


class IgnoresSeed(Noise):
    def seed_generator(self, seed):
        pass


@pytest.fixture
def register():
    ids = []

    def register_factory(factory):
        ids.append(f"Noise{next(_ids)}-v0")
        gymnasium.register(ids[-1], lambda: factory(), max_episode_steps=25)
        return ids[-1]

    yield register_factory
    for env_id in ids:
        del gymnasium.registry[env_id]


def get_rewards(run, step_count):
    return run.advance(step_count)["reward"].tolist()


@pytest.mark.parametrize(
    "env_class",
    [
        SeedsNumpy,
        SeedsPython,
        SeedsTorch,
        ReseedsWithNone,
        DrawsInConstructor,
        DrawsOnlyInSteps,
        UsesRandomState,
        IgnoresSeed,
    ],
)
@pytest.mark.parametrize("fork_step", [0, 7, 25, 83])
def test_forks_and_evaluations_do_not_change_a_run(register, env_class, fork_step):
    if env_class is SeedsTorch:
        SeedsTorch.torch = pytest.importorskip("torch")
    spec = {"env": register(env_class)}
    expected = get_rewards(Run(spec), fork_step + 60)[fork_step:]
    run = Run(spec)
    run.advance(fork_step)
    # Unlike `fork`, `restore` has no replay from step 0 to fall back on.
    restored = Run.restore(run.spec, run.snapshot())
    run.evaluate(episodes=2)
    other_seed = Run(spec | {"seed": 1})
    interleaved = [[get_rewards(branch, 20) for branch in (run, other_seed, restored)] for _ in range(3)]
    actual, other, forked = np.concatenate(interleaved, axis=1).tolist()
    assert actual == forked == expected != other


def test_an_environment_gets_the_numbers_that_it_seeded(register):
    env, observation = make_env_context(register(SeedsNumpy), 5).env, np.zeros(4)
    env.reset(observation)
    first = observation[0]
    env.step(np.zeros(1), observation)
    assert [first, observation[0]] == np.random.RandomState(5).normal(size=2).tolist()


@pytest.mark.parametrize("env_class", [SeedsNumpy, SeedsPython, ReseedsWithNone, DrawsInConstructor])
def test_the_callers_global_state_is_untouched(register, env_class):
    def draw_around(action):
        np.random.seed(3)
        random.seed(3)
        first = np.random.normal(), random.gauss()
        action()
        return first, np.random.normal(size=3).tolist(), random.gauss(), random.random()

    def use_run():
        run = Run({"env": register(env_class)})
        run.advance(30)
        run.fork().evaluate(episodes=1)
        run.close()

    assert draw_around(use_run) == draw_around(lambda: None)
    assert np.random.default_rng().random() != np.random.default_rng().random()


def test_global_state_is_installed_once_for_many_steps(register, monkeypatch):
    # Installing it takes ten times as long as a step of a simple environment.
    run, calls, set_state = Run({"env": register(Noise)}), [], random.setstate
    monkeypatch.setattr(random, "setstate", lambda state: calls.append(set_state(state)))
    run.advance(500)
    assert len(calls) < 10


def test_runs_in_threads_do_not_share_global_state(register):
    spec = {"env": register(SeedsNumpy)}
    expected, runs = get_rewards(Run(spec), 300), [Run(spec), Run(spec)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(get_rewards, runs, [300, 300])) == [expected, expected]


def test_shimmys_random_state_is_restored(register):
    suite, shimmy = pytest.importorskip("dm_control.suite"), pytest.importorskip("shimmy")
    env_id = register(lambda: FlattenObservation(shimmy.DmControlCompatibilityV0(suite.load("pendulum", "swingup"))))
    env, restored = make_env_context(env_id, 0).env, make_env_context(env_id, 0).env
    expected, actual = np.zeros((2, 3))
    for _ in range(3):
        env.reset(expected)
        env.step(np.ones(1), expected)
    restored.load_state(env.get_state("env"), "env")
    env.reset(expected)
    restored.reset(actual)
    assert actual.tolist() == expected.tolist()


class OwnGenerator(Noise):
    def __init__(self, generator):
        self.generator = generator


@pytest.mark.parametrize(
    ("make_env", "attribute"),
    [
        (lambda: type("Lazy", (IgnoresSeed,), {})(), "Lazy.np_random"),
        (lambda: type("Numpy", (OwnGenerator,), {})(np.random.default_rng()), "Numpy.generator"),
        (lambda: type("Python", (OwnGenerator,), {})(random.Random()), "Python.generator"),
        (Noise, None),
        (SeedsNumpy, None),
        (UsesRandomState, None),
    ],
)
def test_an_ignored_seed_is_reported_once(register, caplog, make_env, attribute):
    run = Run({"env": register(make_env)})
    run.advance(60)
    run.fork()
    warnings = [message for message in caplog.messages if "ignores its seed" in message]
    assert [f"the generator {attribute}." in message for message in warnings] == [True] * bool(attribute)


class Timed(Noise):
    def __init__(self):
        self.created_at, self.durations, self.profile = int(time.time()), [], {"step_seconds": 0.0}

    def reset(self, *, seed=None, options=None):
        self.start_time, self.step_count = time.perf_counter(), 0
        return super().reset(seed=seed)

    def step(self, action):
        self.step_count += 1
        self.profile["step_seconds"] += time.perf_counter() - self.start_time
        if self.step_count == 25:
            self.durations.append(time.perf_counter() - self.start_time)
        return super().step(action)


@pytest.mark.parametrize(
    "make_env", [Timed, lambda: RecordEpisodeStatistics(Noise()), lambda: RecordEpisodeStatistics(Timed())]
)
def test_clock_readings_do_not_force_a_full_replay(register, make_env):
    run = Run({"env": register(make_env)})
    run.advance(110)
    assert get_rewards(Run.restore(run.spec, run.snapshot()), 50) == get_rewards(run, 50)


def test_state_beside_a_clock_reading_is_still_named(register):
    class Counting(Timed):
        def step(self, action):
            self.profile["total"] = self.profile.get("total", 0) + 1
            return super().step(action)

    run = Run({"env": register(Counting)})
    run.advance(110)
    with pytest.raises(NotRestorable, match=r"did not reproduce Counting\.profile\.total, where it keeps state"):
        Run.restore(run.spec, run.snapshot())
