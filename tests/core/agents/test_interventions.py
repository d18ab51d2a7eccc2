"""What commands do to each part of the learner."""

import numpy as np
import pytest

from streamx_core import InputError, Run, RunSpec
from streamx_core.config.commands import PARTS
from tests.core.envs.probes import register_probe_env


def make_mid_episode_run(steps=20_000, **fields):
    run = Run(RunSpec(**fields))
    run.advance(steps)
    while run.state_dict()["position.episode_steps"] != 5:
        run.advance(1)
    return run


@pytest.fixture
def run():
    """With Adam, so that the optimizer has a state too."""
    return make_mid_episode_run(optimizer="adam")


def get_changed_parts(before, after):
    # The reward scaler's running sum follows the rewards even while its statistics are frozen.
    names = [name for name in before if name != "reward_stats.discounted_sum"]
    return {name.partition(".")[0] for name in names if not np.array_equal(before[name], after[name])} & set(PARTS)


@pytest.mark.parametrize("part", PARTS)
def test_reset_changes_only_the_given_part(run, part):
    before, fresh = run.state_dict(), Run(run.spec).state_dict()
    run.apply({"command": "reset", "parts": [part]})
    after = run.state_dict()
    assert get_changed_parts(before, after) == {part}
    for name in after:
        if name.startswith(f"{part}.") and "prior" not in name and "gathered_by" not in name:
            np.testing.assert_array_equal(after[name], fresh[name], err_msg=name)


@pytest.mark.parametrize("part", PARTS)
def test_freeze_holds_one_part_across_episodes(run, part):
    run.apply({"command": "freeze", "parts": [part]})
    before = run.state_dict()
    assert run.advance(1_200)["episode"][-1] > before["position.episode"]
    assert get_changed_parts(before, run.state_dict()) == set(PARTS) - {part}
    assert run.learner.frozen == [part]
    run.apply({"command": "unfreeze", "parts": [part]})
    run.advance(3)
    assert part in get_changed_parts(before, run.state_dict())


@pytest.mark.parametrize("part", PARTS)
def test_restore_changes_only_the_given_part(run, part):
    saved = run.state_dict()
    run.apply({"command": "save", "name": "then"})
    run.advance(777)
    run = run.fork()
    run.apply({"command": "restore", "name": "then", "parts": [part]})
    assert get_changed_parts(saved, run.state_dict()) == set(PARTS) - {part}
    assert run.learner.saved == {"then": saved["position.step"]}


def test_replaced_weights_apply_from_the_next_step(run):
    assert run.fork().advance(1)["value"][0] > 0.1
    run.apply({"command": "reset", "parts": ["critic"]})
    assert run.advance(1)["value"][0] == 0


def test_restoring_the_actor_undoes_forgetting():
    run = make_mid_episode_run(40_000)
    run.apply({"command": "save", "name": "base"})
    run.apply({"command": "switch_regime", "regime": "inverted"})
    run.advance(40_000)
    run.apply({"command": "switch_regime", "regime": "base"})
    restored = run.fork()
    restored.apply({"command": "restore", "name": "base"})
    assert restored.evaluate().mean > 5 * run.evaluate().mean


def test_temporary_setting_expires():
    run = make_mid_episode_run()
    start = run.step
    run.apply({"command": "set", "critic_kappa": 10, "steps": 5})
    assert run.learner.hyperparameters.critic_kappa == 10
    np.testing.assert_allclose(run.advance(8)["xi_bound"], [0.1] * 5 + [0.5] * 3)
    log = [(event.step - start, event.summary) for event in run.events]
    assert log == [(0, "set critic_kappa = 10 for 5 steps"), (5, "set critic_kappa = 2")]


@pytest.mark.parametrize(
    ("second", "bounds"),
    [({"steps": 1}, [0.2, 0.1] + [0.5] * 4), ({"steps": 4}, [0.2] * 4 + [0.5] * 2), ({}, [0.2] * 6)],
)
def test_newer_setting_overrides_a_temporary_one(second, bounds):
    run = make_mid_episode_run()
    run.apply({"command": "set", "critic_kappa": 10, "steps": 4})
    run.advance(2)
    run.apply({"command": "set", "critic_kappa": 5, **second})
    np.testing.assert_allclose(run.advance(6)["xi_bound"], bounds)


@pytest.mark.parametrize(
    "change",
    [
        {"gamma": 0.9},
        {"lam": 0.3},
        {"entropy_weight": 0.5},
        {"actor_kappa": 9},
        {"critic_alpha": 1e-5},
        {"optimizer": "max-normalized"},
        {"obs_half_life": 50},
        {"reward_half_life": 50},
    ],
    ids=str,
)
def test_set_at_step_0_is_the_same_as_the_scenarios_field(change):
    plain, in_spec, by_command = (
        Run(RunSpec(**fields)).advance(500)["td_error"]
        for fields in ({}, change, {"schedule": [{"command": "set", **change}]})
    )
    np.testing.assert_array_equal(by_command, in_spec)
    assert not np.array_equal(by_command, plain)


SGD, TEMPORARY = {"optimizer": "sgd"}, {"steps": 100}


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ([{**SGD, **TEMPORARY}, SGD], [("sgd", 1e-4)] * 3),
        ([{**SGD, **TEMPORARY}, {**SGD, **TEMPORARY}], [("sgd", 1e-4), ("sgd", 1e-4), ("obgd", 1)]),
        ([{**SGD, "steps": 150}, {"critic_alpha": 1e-3, "steps": 5}], [("sgd", 1e-3), ("sgd", 1e-4), ("obgd", 1)]),
        ([{"critic_alpha": 0.5}, {**SGD, **TEMPORARY}, {"critic_alpha": 1e-3}], [("sgd", 1e-3), *[("obgd", 0.5)] * 2]),
        ([{"critic_alpha": 0.5, **TEMPORARY}, SGD], [("sgd", 1e-4)] * 3),
    ],
)
def test_step_sizes_are_kept_per_optimizer(commands, expected):
    run, actual = Run(RunSpec()), []
    for command in commands:
        run.advance(10)
        run.apply({"command": "set", **command})
    for steps in (0, 95, 100):
        run.advance(steps)
        actual.append((run.learner.hyperparameters.optimizer, run.learner.hyperparameters.critic_alpha))
    assert actual == expected


def test_swapped_optimizer_uses_its_own_step_size_and_signals():
    run = make_mid_episode_run(critic_alpha=0.5)
    run.apply({"command": "set", "optimizer": "sgd", "actor_alpha": 1e-5, "steps": 3})
    block = run.advance(5)
    steps = {
        name: block[f"{name}_update_l1"] / block[f"{name}_trace_l1"] / abs(block["td_error"]) for name in PARTS[:2]
    }
    np.testing.assert_allclose([steps["actor"][:3], steps["critic"][:3]], [[1e-5] * 3, [1e-4] * 3], rtol=1e-5)
    for name in ("xi_bound", "actor_scale", "critic_scale"):
        assert np.isnan(block[name]).tolist() == [True] * 3 + [False] * 2
    current = run.learner.hyperparameters
    assert (current.optimizer, current.actor_alpha, current.critic_alpha) == ("obgd", 1, 0.5)
    assert current == run.learner.initial


def test_statistics_of_another_optimizer_are_never_used(run):
    run.apply({"command": "save", "name": "adam"})
    run.apply({"command": "set", "optimizer": "max-normalized"})
    run.advance(10)
    cleared = run.fork()
    run.apply({"command": "restore", "name": "adam", "parts": ["optimizer"]})
    cleared.apply({"command": "reset", "parts": ["optimizer"]})
    np.testing.assert_array_equal(run.advance(50)["td_error"], cleared.advance(50)["td_error"])


def test_backtracking_holds_xi_within_its_limit_and_learns():
    blocks = [Run(RunSpec(optimizer="backtracking", seed=seed)).advance(20_000) for seed in range(7)]
    assert 0.04 < np.nanmax(np.abs([block["xi"] for block in blocks])) <= 0.05 + 1e-6
    # Single seeds vary widely. Testing ξ in place of |ξ| leaves all of them at about 9.
    assert np.median([np.nanmean(block["episode_return"][-10_000:]) for block in blocks]) > 40


@pytest.mark.parametrize("episode_step", [5, 300])
def test_resetting_the_statistics_is_safe(episode_step):
    run = make_mid_episode_run(50_000)
    while run.state_dict()["position.episode_steps"] != episode_step:
        run.advance(1)
    untouched = run.fork().advance(3_000)
    run.apply({"command": "reset", "parts": ["obs_stats", "reward_stats"]})
    block = run.advance(3_000)
    assert block["obs_count"][0] == 1
    assert block["scaled_reward"].max() < 3 * untouched["scaled_reward"].max()
    assert block["obs_rms"][0] == pytest.approx(untouched["obs_rms"][0], rel=0.05)


def make_probe_run(regime, *commands):
    schedule = [{"at": 20_000, **command} for command in ({"command": "switch_regime", "regime": "x"}, *commands)]
    return Run(RunSpec(env=register_probe_env(), hidden=(4,), regimes={"x": regime}, schedule=schedule))


def test_old_statistics_vanish_after_a_reset():
    shrunk = {"reward": {"scale": 1e-3}, "observation": {"offset": 100}}
    run = make_probe_run(shrunk, {"command": "reset", "parts": ["obs_stats", "reward_stats"]})
    block = run.advance(25_001)
    assert block["reward_std"][-1] == pytest.approx(1e-3 * block["reward_std"][19_999], rel=0.02)
    np.testing.assert_allclose(block.samples["obs_mean"][-1], [125, 101], atol=0.01)
    assert block.samples["obs_std"][-1, 1] == pytest.approx(1e-4)


def test_cumulative_statistics_lag_and_weighted_ones_have_their_half_life():
    offset = {"observation": {"offset": [0, 8]}}
    # An episode of 50 steps has 51 observations, so these 1,000 steps are 1,020 samples.
    cumulative = make_probe_run(offset).advance(21_001).samples
    weighted = make_probe_run(offset, {"command": "set", "obs_half_life": 1_020}).advance(21_001).samples
    assert cumulative["obs_mean"][-1, 1] == pytest.approx(1 + 8 / 21, rel=1e-3)
    assert weighted["obs_mean"][-1, 1] == pytest.approx(1 + 8 / 2, rel=1e-3)


def test_evaluation_uses_a_frozen_copy_and_has_no_side_effects():
    run = make_mid_episode_run(40_000)
    untouched = run.fork()
    base = run.apply({"command": "evaluate", "episodes": 4}).evaluation
    inverted = run.apply({"command": "evaluate", "regime": "inverted", "episodes": 1_000}).evaluation
    assert (base.regime, len(base.returns), base.steps) == ("base", 4, sum(base.returns))
    assert base.mean > 200
    # An agent that was still learning would have recovered within a fraction of these episodes.
    assert np.mean(inverted.returns[-100:]) < 15
    assert [event.evaluation for event in run.events] == [base, inverted]
    assert run.evaluate(episodes=4) == base
    left, right = run.advance(2_000), untouched.advance(2_000)
    assert all(left[name].tobytes() == right[name].tobytes() for name in left)


def test_incomplete_evaluation_reports_the_reason():
    result = make_mid_episode_run(40_000).evaluate(episodes=1_000)
    assert (result.steps, result.note) == (100_000, "an evaluation stops after 100,000 steps")
    assert 200 <= len(result.returns) < 1_000
    assert Run(RunSpec()).evaluate(seconds=0).note == "an evaluation stops after 0 s"


def test_evaluation_during_a_drift_is_labeled_as_a_drift():
    run = Run(RunSpec(schedule=[{"command": "switch_regime", "regime": "inverted", "over": 1_000}]))
    assert run.evaluate(episodes=1).regime == "the drift to inverted"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ({"command": "restore", "name": "nope"}, 'name: this run has no saved state "nope". Available: none'),
        ({"command": "set"}, '"set" needs at least one of: gamma'),
        ({"command": "set", "kappa": 3}, 'no field "kappa". Did you mean "actor_kappa"'),
        ({"command": "set", "gamma": 1.5}, "gamma: should be less than or equal to 1"),
        (
            {"command": "set", "optimizer": "rmsprop"},
            'optimizer: .* no optimizer "rmsprop". Available: obgd, adaptive-obgd',
        ),
        ({"command": "set", "obs_half_life": 0}, "obs_half_life: should be greater than or equal to 2"),
        ({"command": "set", "obs_half_life": "frozen"}, 'a number of steps or "cumulative".* send "freeze"'),
        ({"command": "cycle_regimes", "regimes": ["base"], "every": 5}, "regimes: the list should have at least 2"),
        ({"command": "evaluate", "regime": "nope"}, 'regime: this run has no regime "nope"'),
        ({"command": "freeze", "parts": ["weights"]}, r"parts\[0\]: should be 'actor', 'critic'"),
    ],
)
def test_invalid_intervention_is_rejected(command, message):
    run = Run(RunSpec())
    with pytest.raises(InputError, match=message):
        run.apply(command)
    assert run.snapshot().record == Run(RunSpec()).snapshot().record


def test_saved_states_are_limited_but_a_name_can_be_used_again():
    run = Run(RunSpec(schedule=[{"command": "save", "name": str(i)} for i in range(64)]))
    with pytest.raises(InputError, match="can keep 64 saved states"):
        run.apply({"command": "save", "name": "one more"})
    run.advance(5)
    run.apply({"command": "save", "name": "7"})
    assert run.learner.saved["7"] == 5


def test_evaluation_environment_uses_the_runs_seed():
    env = register_probe_env(lambda env, outcome: [outcome[0], env.np_random_seed, *outcome[2:]])
    assert Run(RunSpec(env=env, hidden=(4,), seed=7)).evaluate(episodes=2).returns == [7 * 50] * 2
