"""A fork is bit-identical to its parent."""

import copy
import itertools
import pickle
import random
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from streamx_core import Run, RunSpec
from streamx_core.envs.catalog import list_env_ids, make_env_context
from streamx_core.envs.fingerprint import compute_fingerprint
from streamx_core.errors import NotRestorable
from tests.core.envs.probes import register_probe_env

COMBINED_REGIME = {
    "physics": {"gravity": 1.3},
    "action": {"invert": True, "delay": 2},
    "observation": {"noise": 0.05, "offset": 0.3},
    "reward": {"scale": 3},
}


def assert_same_block(left, right):
    for name in left:
        assert left[name].tobytes() == right[name].tobytes(), name


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", pytest.param("Hopper-v5", marks=pytest.mark.slow)])
def test_a_fork_from_mid_episode_in_a_changed_regime(env_id):
    run = Run(
        RunSpec(env=env_id, hidden=None if env_id == "Hopper-v5" else (32, 32), regimes={"everything": COMBINED_REGIME})
    )
    run.advance(3_003)
    while run.state_dict()["position.episode_steps"] != 3:
        run.advance(1)
    run.apply({"command": "switch_regime", "regime": "everything"})
    assert np.isnan(run.advance(2)["episode_return"]).all()
    forked = run.fork()
    assert_same_block(run.advance(100_000), forked.advance(100_000))


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Hopper-v5", pytest.param("FrozenLake-v1", marks=pytest.mark.slow)])
def test_a_fork_at_every_step_of_the_first_episodes(env_id):
    reference, run = Run(RunSpec(env=env_id)).advance(70), Run(RunSpec(env=env_id))
    assert reference["episode"][-1] >= 2
    for step in range(70):
        run = run.fork()
        assert_same_block(run.advance(1), {name: column[step] for name, column in reference.items()})


@pytest.mark.parametrize(
    "env_id", ["Blackjack-v1", "Taxi-v4", *(name for name in list_env_ids() if name.endswith("-v5"))]
)
def test_each_of_gymnasiums_environments_is_restored_from_its_episode_alone(env_id):
    # `fork` would hide a failure here, by replaying from the seed.
    context, rng = make_env_context(env_id, 0), np.random.default_rng(0)
    observation = np.zeros(context.task.observation_size)
    for _ in range(2):
        context.env.reset(observation)
        for step in range(5):
            context.env.set_physics({"mass": 1 + step / 10} if context.get_info().physics else {})
            if any(context.env.step(rng.uniform(context.task.low, context.task.high).round(), observation)[1:]):
                break
    restored = make_env_context(env_id, 0).env
    restored.load_state(context.env.get_state("env"), "env")
    np.testing.assert_equal(restored.get_state("env"), context.env.get_state("env"))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda run: pickle.loads(pickle.dumps(run))])
def test_a_fork_is_independent(duplicate):
    run = Run(RunSpec(schedule=[{"at": 900, "command": "switch_regime", "regime": "heavy"}]))
    expected = run.fork().advance(1_000)
    forked = duplicate(run)
    forked.apply({"command": "define_regime", "regime": "mine", "definition": {}})
    forked.apply({"command": "switch_regime", "regime": "inverted"})
    forked.advance(1_000)
    assert (run.step, run.events, "mine" in run.regimes) == (0, [], False)
    assert_same_block(run.advance(1_000), expected)


def test_a_snapshot_with_a_missing_array_is_rejected():
    run = Run(RunSpec())
    snapshot = run.snapshot()
    del snapshot.arrays["obs_stats.samples"]
    with pytest.raises(NotRestorable, match=r'it has no array "obs_stats\.samples"'):
        Run.restore(run.spec, snapshot)


class Flipping(CartPoleEnv):
    """Inverts actions after 2,000 steps in total, by a counter that no observation reveals."""

    total = 0

    def step(self, action):
        self.total += 1
        return super().step(1 - action if self.total > 2_000 else action)


def test_state_across_episodes_is_detected_and_replayed_from_the_seed():
    gymnasium.register("Flipping-v0", Flipping, max_episode_steps=500)
    run = Run(RunSpec(env="Flipping-v0", schedule=[{"at": 2_500, "command": "switch_regime", "regime": "noisy"}]))
    run.advance(500)
    run.apply({"command": "save", "name": "early", "id": "s"})
    run.apply({"command": "pause"})
    run.advance(500)
    with pytest.raises(NotRestorable, match=r"did not reproduce Flipping\.total"):
        Run.restore(run.spec, run.snapshot())
    forked = run.fork()
    assert forked.snapshot().record == run.snapshot().record
    for branch in (run, forked):
        branch.apply({"command": "restore", "name": "early", "after": "s", "delay": 900})
    assert_same_block(run.advance(2_000), forked.advance(2_000))


@pytest.mark.parametrize(
    "keep", [lambda n: {"a": [np.arange(n)]}, lambda n: SimpleNamespace(seen={n}), random.Random, np.random.default_rng]
)
def test_a_fingerprint_covers_nested_attributes(keep):
    def get_digests(number):
        env = Flipping()
        env.kept, env.itself = keep(number), [env, vars(env)]
        return [
            digest for name, digest in compute_fingerprint(gymnasium.Wrapper(env)).items() if "Flipping.kept" in name
        ]

    assert get_digests(1) == get_digests(1) != get_digests(2)


def test_an_environment_with_hidden_state_is_never_forked():
    calls = itertools.count()
    run = Run(RunSpec(env=register_probe_env(lambda _, outcome: [outcome[0], next(calls), *outcome[2:]]), hidden=(4,)))
    run.advance(10)
    with pytest.raises(NotRestorable, match="cannot be restored exactly"):
        run.fork()
    assert run.advance(10).steps == 10
