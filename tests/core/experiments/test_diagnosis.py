"""`diagnose_run`, checked against forks that the tests make themselves."""

import json

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from streamx_core import InputError, Run, diagnose_run
from streamx_core.experiments.diagnosis.measures import PREDICTION_ERROR, RETURN, Window
from tests.core.envs.test_generators import Noise

QUICK = {"horizon": 2_000, "replicas": 12}
RESET_ACTOR = {"command": "reset", "parts": ["actor"]}


def train_run(*regimes, **scenario):
    run = Run({"env": "CartPole-v1", **scenario})
    for regime in regimes:
        run.advance(20_000)
        run.apply({"command": "switch_regime", "regime": regime})
    run.advance(50)
    return run


@pytest.fixture(scope="module")
def offset_run():
    return train_run("sensor_offset")


def test_sensor_offset_is_traced_to_the_normalizer_and_the_run_is_unchanged(offset_run):
    before = offset_run.snapshot()
    table = diagnose_run(offset_run, horizon=5_000, replicas=12)
    assert offset_run.snapshot().record == before.record
    np.testing.assert_equal(offset_run.snapshot().arrays, before.arrays)

    assert list(table.columns[:6]) == ["intervention", "commands", "effect", "ci_low", "ci_high", "verdict"]
    assert table["effect"].is_monotonic_decreasing
    top = table.iloc[0]
    assert ("obs_stats" in top.intervention, top.verdict, top.confirmed, top.replicas) == (True, "better", True, 12)
    assert table["replicas"].min() == 2
    assert {"restore actor from base", "κ × 3", "forgetful reward_stats", "reset critic"} <= set(table["intervention"])
    assert "shrink_perturb" in set(table["intervention"])
    # ObGD has no state to reset.
    assert "reset optimizer" not in set(table["intervention"])
    assert "obs_stats" in table.attrs["answer"]
    assert "σ from the normalizer's mean" in table.attrs["explanation"]


def test_effect_and_interval_equal_those_of_reseeded_forks(offset_run):
    def measure_return(seed, commands):
        fork = offset_run.fork()
        for command in ({"command": "reseed", "seed": seed}, *commands):
            fork.apply(command)
        returns = pd.Series(fork.advance(2_500)["episode_return"])
        return returns.bfill()[:2_000].mean()

    table = diagnose_run(offset_run, **QUICK, candidates=[RESET_ACTOR], built_in=False)
    differences = [measure_return(seed, [RESET_ACTOR]) - measure_return(seed, []) for seed in range(1, 13)]
    expected = np.mean(differences), *stats.ttest_1samp(differences, 0).confidence_interval()
    assert table.loc[0, ["effect", "ci_low", "ci_high"]].tolist() == pytest.approx(expected)


def test_returning_regime_is_restored_without_a_save_by_commands_that_replay():
    run = train_run("inverted", "base")
    table = diagnose_run(run, **QUICK)
    pd.testing.assert_frame_equal(diagnose_run(run, **QUICK), table)
    assert table["intervention"][0].startswith(("restore actor from base", "restore all from base"))
    assert table["intervention"].str.contains(" + ", regex=False).any()

    for command in json.loads(table["commands"][0]):
        run.apply(command)
    expected = run.advance(500)["td_error"]
    np.testing.assert_array_equal(Run(run.scenario()).advance(run.step)["td_error"][-500:], expected)


def test_placebos_vary_across_replicas_and_nothing_helps(offset_run):
    placebos = [{"command": "reseed", "seed": seed} for seed in range(6)]
    table = diagnose_run(offset_run, **QUICK, candidates=placebos, built_in=False)
    assert (table["ci_high"] > table["ci_low"]).all()
    assert "better" not in set(table["verdict"])
    assert table.attrs["answer"].startswith("Nothing helps")


def test_diverging_candidate_is_worse():
    diverge = {"command": "set", "optimizer": "sgd", "actor_alpha": 1e6, "critic_alpha": 1e6}
    table = diagnose_run(train_run("base"), **QUICK, candidates=[diverge, RESET_ACTOR], built_in=False)
    assert table.iloc[-1][["failed_replicas", "verdict"]].tolist() == [12, "worse"]
    assert table["failed_replicas"][0] == 0


def test_candidate_is_unaffected_by_the_others_that_reuse_its_memory(offset_run):
    others = [
        {"command": "set", "optimizer": "adam"},
        {"command": "recycle_units", "threshold": 0.5, "every": 100},
    ]
    candidate = {"command": "reset", "parts": ["obs_stats"], "when": "ema(abs(td_error), 50) > 0.01", "repeat": True}
    settings = {"horizon": 500, "replicas": 4, "built_in": False}
    together = diagnose_run(offset_run, candidates=[*others, candidate], **settings).set_index("commands")["effect"]
    for command in (*others, candidate):
        alone = diagnose_run(offset_run, candidates=[command], **settings).iloc[0]
        assert together[alone.commands] == alone.effect != 0


def test_optimizer_without_kappa_gets_other_step_sizes_and_a_reset():
    interventions = set(diagnose_run(train_run("base", optimizer="adam"), horizon=100, replicas=2)["intervention"])
    assert {"α × 3", "α ÷ 3", "reset optimizer"} <= interventions
    assert "κ × 3" not in interventions


class Ageing(Noise):
    """Its episodes never end, and its step counter outlives them."""

    step_count = 0

    def step(self, action):
        self.step_count += 1
        return super().step(action)


@pytest.mark.parametrize(("time_limit", "measure"), [(None, "reward per step"), (20, "return")])
def test_python_environment_with_no_episodes_or_with_state_between_them(time_limit, measure):
    gymnasium.register(env_id := f"DiagnosedAgeing{time_limit}-v0", Ageing, max_episode_steps=time_limit)
    run = Run({"env": env_id})
    run.advance(300)
    table = diagnose_run(run, horizon=100, replicas=8, candidates=[RESET_ACTOR], built_in=False)
    assert table.attrs["measure"] == measure
    assert table["effect"][0] < 0


def test_unfinished_episode_counts_its_rewards_from_before_the_fork():
    signals = {"reward": np.ones(120), "episode_return": np.full(120, np.nan)}
    assert set(RETURN.compute_curve(signals, Window(80, 40, 0.99, partial_return=1_000))) == {1_120}
    signals["episode_return"][39] = 1_040
    assert RETURN.compute_curve(signals, Window(80, 40, 0.99, 1_000)).tolist() == [1_040] * 20 + [80] * 20


def test_prediction_error_stops_at_the_end_of_an_episode():
    signals = {"reward": np.ones(40), "episode_return": np.tile([np.nan, 2], 20), "prediction": np.zeros(40)}
    assert PREDICTION_ERROR.compute_curve(signals, Window(40, 0, 0.5, 0)).tolist() == [0.75, 0.5] * 20


@pytest.mark.slow
def test_series_is_scored_on_prediction_error_until_it_ends(tmp_path):
    file = tmp_path / "data.csv"
    pd.DataFrame({"y": np.sin(np.arange(6_000) / 10)}).to_csv(file, index=False)
    run = Run({"series": {"file": str(file), "target": "y"}, "gamma": 0.5})
    run.advance(4_000)
    table = diagnose_run(run).set_index("intervention")
    assert (table.attrs["measure"], table.attrs["horizon"]) == ("prediction error", 1_990)
    errors = []
    for commands in ([], json.loads(table["commands"]["reset critic"])):
        fork = run.fork()
        for command in commands:
            fork.apply(command)
        errors.append(fork.advance(1_990)["prediction_error"].mean())
    assert table["effect"]["reset critic"] == pytest.approx(errors[0] - errors[1], rel=0.02)
    run.advance(1_950)
    with pytest.raises(InputError, match="Diagnose step 5,890 or an earlier one"):
        diagnose_run(run)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"replicas": 10**6}, "replicas"),
        ({"built_in": False}, "candidates: expected at least one"),
        ({"candidates": [{"command": "rest"}]}, 'Did you mean "reset"'),
        ({"candidates": [RESET_ACTOR, {"command": "restore", "name": "x"}]}, r"candidates\[1\]: name"),
        ({"step": 5}, "this Run is at step 20,050"),
    ],
)
def test_invalid_input_names_its_cause(offset_run, arguments, message):
    with pytest.raises(InputError, match=message):
        diagnose_run(offset_run, **arguments)
