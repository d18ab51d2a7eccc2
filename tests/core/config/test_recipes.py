"""Recipes, presets and initializers, against the published constants."""

import math
import tomllib

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from streamx_core import AVG, InputError, Run, StreamAC, StreamQ, StreamRAC, StreamTD
from streamx_core.config.run_spec import format_scenario_toml
from streamx_core.networks.initializers import compute_densities

CHEETAH, PENDULUM = {"env": "HalfCheetah-v5"}, {"env": "Pendulum-v1"}
RECIPE_2026 = {
    "optimizer": "max-normalized",
    "init": "erdos-renyi",
    "time_feature": False,
    "bootstrap_truncation": True,
}
NO_STABILIZATION = {
    "normalization": "none",
    "normalize_observations": False,
    "scale_rewards": False,
    "time_feature": False,
}


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ({}, {"hidden": (32, 32), "optimizer": "obgd", "lam": 0.8, "entropy_weight": 0.01, "time_feature": True}),
        ({"agent": "stream-td"}, {"hidden": (128, 128)}),
        ({"agent": "stream-q", "steps": 200_000}, {"exploration_steps": 10_000, "epsilon": 0.01, "trace_cut": "after"}),
        ({"recipe": 2026}, RECIPE_2026 | {"hidden": (128, 128), "entropy_weight": 0.2, "critic_alpha": 3e-4}),
        ({"recipe": 2026, **PENDULUM}, {"entropy_weight": 0.01, "actor_alpha": 1e-4, "critic_alpha": 2e-4}),
        ({"recipe": 2026, "agent": "stream-q"}, RECIPE_2026 | {"exploration_steps": 200_000, "trace_cut": "before"}),
        ({"recipe": 2026, "optimizer": "obgd", "init": "dense"}, {"critic_alpha": 1, "init": "dense"}),
        (
            {"agent": "stream-rac", **CHEETAH},
            RECIPE_2026
            | {"hidden": (256, 256), "entropy_weight": 0.025 / 6, "actor_alpha": 1e-4, "critic_alpha": 3e-4},
        ),
        (
            {"agent": "avg", **CHEETAH},
            {"actor_alpha": 0.0063, "critic_alpha": 0.0087, "entropy_weight": 0.07, "momentum": 0, "lam": 0},
        ),
        ({"agent": "avg", "env": "Hopper-v5"}, {"actor_alpha": 1.1e-5, "critic_alpha": 7.7e-5, "entropy_weight": 0.3}),
        ({"preset": "classic"}, NO_STABILIZATION | {"optimizer": "adam", "init": "dense", "lam": 0}),
        ({"preset": "classic", "traces": True}, NO_STABILIZATION | {"lam": 0.8}),
        (
            {"agent": "stream-q", "env": "MinAtar/Breakout-v1"},
            {"critic_network": "minatar", "hidden": (128,), "exploration_steps": 200_000},
        ),
    ],
)
def test_recipe_defaults(scenario, expected):
    learner = Run(scenario).learner
    actual = dict(learner.design) | dict(learner.hyperparameters)
    assert {name: actual[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"agent": "avg"}, "AVG needs continuous actions.*Use one of: stream-ac, stream-q"),
        ({"agent": "stream-q", **PENDULUM}, "Stream Q needs discrete actions"),
        ({"agent": "avg", "recipe": 2026}, "recipe: AVG has only the recipe 2024"),
        ({"agent": "stream-rac", "recipe": 2024}, "recipe: Stream RAC has only the recipe 2026"),
        ({"agent": "stream-q", "actor_kappa": 5}, "actor_kappa: Stream Q has no actor"),
        ({"epsilon": 0.1}, "epsilon: Stream AC is not ε-greedy"),
        ({"traces": False, "lam": 0.9}, "lam: λ = 0.9 needs traces"),
        ({"agent": "stream-td", "schedule": [{"command": "set", "entropy_weight": 1}]}, "Stream TD has no actor"),
        ({"critic_network": "minatr"}, 'critic_network: .*Did you mean "minatar"'),
        ({"critic_network": "minatar"}, 'critic_network: the network "minatar" takes images'),
    ],
)
def test_settings_that_the_agent_does_not_support_are_rejected(scenario, message):
    with pytest.raises(InputError, match=message):
        Run(scenario)


def test_squashing_needs_bounded_actions():
    with pytest.raises(InputError, match="has no bounds"):
        AVG(Box(-1, 1, (3,)), Box(-np.inf, np.inf, (1,)))


def test_epsilon_schedule_is_independent_of_later_budget_changes():
    run = Run({"agent": "stream-q", "steps": 20_000})
    run.apply({"command": "extend", "steps": 500_000})
    epsilon = run.advance(1_200)["epsilon"]
    assert epsilon[[0, 500, 1_000, 1_199]] == pytest.approx([1, 0.505, 0.01, 0.01])
    repeated = Run(tomllib.loads(format_scenario_toml(run.scenario())))
    np.testing.assert_array_equal(repeated.advance(1_200)["epsilon"], epsilon)


def test_an_evaluation_uses_the_current_epsilon():
    run = Run({"agent": "stream-sarsa", "steps": 200_000})
    recent = np.nanmean(run.advance(200_000)["episode_return"][-5_000:])
    assert run.evaluate().mean > recent / 2 > 50


@pytest.mark.parametrize("agent", ["stream-q", "stream-sarsa"])
def test_cartpole_is_learned(agent):
    runs = (Run({"agent": agent, "steps": 300_000, "seed": seed}).advance(300_000) for seed in range(9))
    assert np.median([np.nanmean(block["episode_return"][200_000:]) for block in runs]) > 400


def test_stream_td_learns_the_discounted_average_reward():
    agent, states = StreamTD(Box(-1, 1, (4,)), time_limit=10**9, hidden=(32, 32), gamma=0.5), np.eye(4)
    agent.begin(states[0])
    predictions = []
    for step in range(40_000):
        predictions.append(agent.predict())
        assert (
            agent.learn(None, 15.0 * (step % 4 == 3), states[(step + 1) % 4], False, False)["prediction"]
            == (predictions[-1])
        )
    assert np.reshape(predictions[-4_000:], (-1, 4)).mean(axis=0) == pytest.approx([1, 2, 4, 8], abs=0.3)


def get_weight_matrices(agent):
    return {name: w for name, w in agent.state_dict().items() if name.endswith("weight") and "trace" not in name}


def test_erdos_renyi_init_has_5_percent_nonzero_weights():
    weights = get_weight_matrices(StreamRAC(Box(-1, 1, (17,)), Box(-1, 1, (6,))))
    nonzero_count, size = (sum(map(count, weights.values())) for count in (np.count_nonzero, np.size))
    assert 0.045 < nonzero_count / size <= 0.05
    # Each of the actor's two heads has 6 units. Only the critic's head, of one, would exceed a density of 1.
    fan_sums = 256 + 17, 512, 262, 262, 256 + 23, 512
    density_factor = (0.05 * size - 256) / sum(fan_sums)
    assert np.count_nonzero(weights["critic.2.weight"]) == 256
    for name, density in (
        ("actor.1.weight", density_factor * 512 / 256**2),
        ("actor.2.weight", density_factor * 262 / (6 * 256)),
    ):
        assert ((weights[name] == 0).sum(axis=1) == math.ceil((1 - density) * 256)).all()


def test_densities_are_redistributed_until_none_exceeds_one():
    shapes = [(1, 10), (4, 1_000), (1_000, 1_000)]
    assert compute_densities(shapes) == pytest.approx([1, 1, (0.05 * 1_004_010 - 4_010) / 10**6])


def test_orthogonal_and_dense_init():
    weights = get_weight_matrices(AVG(Box(-1, 1, (17,)), Box(-1, 1, (6,))))
    for matrix in (weights["actor.0.weight"].T, weights["critic.1.weight"], *np.split(weights["actor.2.weight"], 2)):
        np.testing.assert_allclose(matrix @ matrix.T, np.eye(len(matrix)), atol=1e-5)
    for cls in (StreamAC, StreamQ):
        for matrix in get_weight_matrices(cls(Box(-1, 1, (4,)), Discrete(2), init="dense")).values():
            assert matrix.all()
            assert 0.7 < np.abs(matrix).max() * math.sqrt(matrix.shape[1]) <= 1


def test_penultimate_normalization_handles_the_zero_vector_of_sparse_init():
    block = Run({"normalization": "penultimate"}).advance(2_000)
    assert np.isfinite(block["td_error"]).all()
    assert block["value"][-100:].std() > 0


@pytest.mark.parametrize("settings", [{"recipe": "2026", "hidden": (32, 32)}, {"hidden": (8, 8)}, {"hidden": (1, 3)}])
def test_narrow_sparse_network_has_at_most_one_layer_of_zeros(settings):
    def count_nonzero_per_unit(**more_settings):
        weights = get_weight_matrices(StreamAC(Box(-1, 1, (4,)), Discrete(2), **settings, **more_settings))
        return [set(np.count_nonzero(weights[f"critic.{layer}.weight"], axis=1)) for layer in range(3)]

    assert count_nonzero_per_unit(connect_layers=False)[:2] == [{0}, {0}]
    first, second, head = count_nonzero_per_unit()
    assert (first, second) == ({0}, {1})
    assert min(head) > 0


def test_recipe_2026_learns_with_a_narrow_network():
    returns = Run({"recipe": "2026", "hidden": (32, 32)}).advance(100_000)["episode_return"]
    assert np.nanmean(returns[-20_000:]) > 2 * np.nanmean(returns[:2_000])
