"""A scenario's formulas, and commands that wait for a condition."""

import numpy as np
import pandas as pd
import pytest

from streamx_core import InputError, Run
from tests.assertions import assert_same_steps

JUMP = {"jump": "ema(abs(td_error), 100) / ema(abs(td_error), 5000)"}


def compute_average(values, half_life):
    return pd.Series(values, dtype=float).ewm(halflife=half_life).mean().to_numpy()


def get_steps(run, command):
    return [event.step for event in run.events if event.command.command == command]


def find_rising_edges(condition):
    return np.flatnonzero(np.diff(condition.astype(int), prepend=0) > 0)


def test_formulas_match_numpy_and_pandas():
    formulas = {
        "later": "-arithmetic + 1",
        "arithmetic": "(td_error + 2 * value - reward / 4) ** 2 + step // 7 + step % 5",
        "functions": "max(log(1 + abs(td_error)), 0.1) + min(sqrt(exp(value)), 2)",
        "logic": "(0 < td_error <= 0.5 and not step >= 900) + 2 * (episode == 3 or episode != episode or value > 1)",
        "mean_return": "ema(episode_return, 50)",
        "is_long": "episode_return > 20",
        "is_early_and_long": "step < 500 and episode_return > 20",
        **JUMP,
    }
    block = Run({"signals": formulas}).advance(1_000)
    step, episode, error, value, reward, returns = (
        block[name].astype(float) for name in ("step", "episode", "td_error", "value", "reward", "episode_return")
    )
    arithmetic, is_long = (error + 2 * value - reward / 4) ** 2 + step // 7 + step % 5, returns > 20
    expected = {
        "later": 1 - arithmetic,
        "arithmetic": arithmetic,
        "functions": np.maximum(np.log1p(abs(error)), 0.1) + np.minimum(np.exp(value / 2), 2),
        "logic": ((error > 0) & (error <= 0.5) & (step < 900)) + 2 * ((episode == 3) | (value > 1)),
        "mean_return": compute_average(returns, 50),
        "is_long": np.where(np.isnan(returns), np.nan, is_long),
        "is_early_and_long": np.where(step >= 500, 0, np.where(np.isnan(returns), np.nan, is_long)),
        "jump": compute_average(abs(error), 100) / compute_average(abs(error), 5000),
    }
    for name in formulas:
        np.testing.assert_allclose(block[name], expected[name], rtol=1e-6, err_msg=name)
    np.testing.assert_array_equal(block["td_error"], Run({}).advance(1_000)["td_error"])


@pytest.mark.parametrize("env", ["CartPole-v1", pytest.param("FrozenLake-v1", marks=pytest.mark.slow)])
def test_command_takes_effect_after_each_step_on_which_its_condition_becomes_true(env):
    condition = {"when": "smooth > 0", "repeat": True}
    schedule = [
        {"command": "reset", "parts": ["critic_trace"], **condition},
        {"command": "save", "name": "a", "delay": 3, **condition},
        {"command": "freeze", "parts": ["optimizer"], "when": "smooth > 0"},
    ]
    run = Run({"env": env, "signals": {"smooth": "ema(td_error, 5)"}, "schedule": schedule})
    steps = find_rising_edges(run.advance(2_000)["smooth"] > 0) + 1
    assert len(steps) > 5
    assert get_steps(run, "reset") == steps.tolist()
    assert get_steps(run, "save") == [step + 3 for step in steps if step + 3 <= 2_000]
    assert get_steps(run, "freeze") == [steps[0]]


def test_condition_keeps_its_truth_value_while_its_signal_is_missing():
    run = Run({"schedule": [{"command": "save", "name": "a", "when": "episode_return > 20", "repeat": True}]})
    returns = run.advance(2_000)["episode_return"]
    ends = np.flatnonzero(~np.isnan(returns))
    assert get_steps(run, "save") == (ends[find_rising_edges(returns[ends] > 20)] + 1).tolist() != []


def test_conditions_are_exact_across_blocks_forks_and_scenarios():
    def make_reset(part, threshold):
        return {"command": "reset", "parts": [part], "when": f"ema(td_error, 9) > {threshold}", "repeat": True}

    run = Run({"signals": JUMP, "schedule": [make_reset("actor_trace", 0.1) | {"id": "first"}]})
    blocks = [run.advance(137)]
    run.apply(make_reset("critic_trace", 0))
    run.apply({"command": "cancel", "target": "first", "at": 900})
    for steps in (1, 500, 262, 1_100):
        run = run.fork()
        blocks.append(run.advance(steps))
    repeated = Run(run.scenario())
    assert_same_steps(repeated.advance(2_000), {name: np.concatenate([b[name] for b in blocks]) for name in blocks[0]})
    assert repeated.events == run.events
    late_parts = {event.command.parts for event in run.events if event.step > 900}
    assert late_parts == {("critic_trace",)}
    assert [command.when for command in run.pending] == ["ema(td_error, 9) > 0"]


def test_condition_can_pause_a_driver_at_its_step():
    run = Run({"schedule": [{"command": "pause", "when": "step == 199"}], "probe_interval": 200})
    block = run.advance(1_000, stop_on_detection=True)
    assert (block.steps, run.status) == (200, "paused")
    assert np.isfinite(run.advance(1).samples["critic_rank"]).all()


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"signals": {"a": "td_eror"}}, 'signals.a: this run has no signal "td_eror". Did you mean "td_error"'),
        ({"signals": {"a": "b", "b": "a + 1"}}, "cannot depend on itself"),
        ({"signals": {"reward": "1"}}, "name of a built-in signal"),
        ({"signals": {"=cmd()": "1"}}, "cannot name a signal"),
        ({"signals": {"a": "obs_mean"}}, "is a sample"),
        ({"signals": {"a": "epsilon"}}, "Stream AC is not ε-greedy"),
        ({"signals": {"a": "ema(reward, step)"}}, "half-life, a positive number"),
        ({"signals": {"a": "ema(reward, 0)"}}, "half-life, a positive number"),
        ({"signals": {"a": "ema(reward)"}}, "ema takes 2 arguments, not 1"),
        ({"signals": {"a": "mean(reward)"}}, 'no function "mean"'),
        ({"signals": {"a": "__import__('os').getpid()"}}, "cannot be evaluated"),
        ({"signals": {"a": "reward ^ 2"}}, "cannot be evaluated"),
        ({"signals": {"a": "1 +"}}, "is not a formula"),
        ({"signals": {"a": "1+" * 200 + "1"}}, "at most 300 characters"),
        ({"agent": "qrc", "signals": {"expected_td_error": "1"}}, "two signals named"),
        ({"schedule": [{"command": "stop", "when": "jump > 5"}]}, r"schedule\[0\].when: this run has no signal"),
        ({"schedule": [{"command": "stop", "when": "step > 5", "after": "detection"}]}, '"when" or "after", not both'),
        ({"schedule": [{"command": "stop", "when": "step > 5"}] * 1_001}, "limit of 1,000 commands with a condition"),
        ({"schedule": [{"command": "stop", "when": "1", "id": "a"}, {"command": "stop", "after": "a"}]}, "a condition"),
    ],
)
def test_invalid_formula_is_rejected(scenario, message):
    with pytest.raises(InputError, match=message):
        Run(scenario)
