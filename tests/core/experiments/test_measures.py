"""Measures compared with values computed directly from the same scenario, run in one block."""

import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pytest

from streamx_core import Run
from streamx_core.experiments.definition import Measure
from streamx_core.experiments.execution import trial
from streamx_core.experiments.execution.metrics import compute_statistic
from streamx_core.experiments.plan import Plan
from tests.core.experiments.small import INVERT, RESET, make_small_experiment

FORK, HORIZON = 2_050, 1_500


def read_rows(directory):
    return {(row["seed"], row["branch"]): row for row in pq.read_table(directory.table_file).to_pylist()}


def get_episode_lengths(block):
    """Return the length of each step's episode, which on CartPole is its raw return."""
    return np.bincount(block["episode"])[block["episode"]]


def test_raw_return_weighs_episodes_by_length_and_undoes_the_regimes_units(run_small_experiment, monkeypatch):
    monkeypatch.setattr(trial, "BLOCK_STEPS", 333)
    regimes = {"odd": {"action": {"invert": True}, "reward": {"scale": 10, "shift": 3}}}
    shift = [INVERT | {"regime": "odd", "over": 730}]
    measures = {"return": {}, "reward": {"signal": "raw_reward"}, "lost": {"statistic": "loss", "level": [-FORK, 0]}}
    _, directory = run_small_experiment(trunk={"steps": FORK, "regimes": regimes}, shift=shift, measures=measures)
    for (seed, branch), row in read_rows(directory).items():
        block = Run(directory.scenario(seed, branch)).advance(FORK + HORIZON + 500)
        returns, straddling = get_episode_lengths(block), block["episode"] == block["episode"][FORK]
        before = np.where(straddling, returns[np.argmax(straddling) - 1], returns)[:FORK]
        assert row["return"] == pytest.approx(returns[FORK : FORK + HORIZON].mean())
        assert row["lost"] == pytest.approx(before.mean() - row["return"])
        assert row["reward"] == pytest.approx(1)
        ends = np.flatnonzero(~np.isnan(block["episode_return"]))
        assert row["return (length-weighted)"] == row["return"]
        in_window = ends[(ends >= FORK) & (ends < FORK + HORIZON)]
        assert row["return (over episodes)"] == pytest.approx(returns[in_window].mean())


def test_a_flipped_reward_keeps_its_sign(run_small_experiment):
    trunk = {"steps": FORK, "regimes": {"flip": {"reward": {"sign": -1, "scale": 4}}}}
    measures = {"reward": {"signal": "raw_reward"}, "before": {"signal": "raw_reward", "window": [-100, 0]}}
    _, directory = run_small_experiment(
        trunk=trunk, shift=[INVERT | {"regime": "flip", "at": 500}], measures=measures, seeds=1
    )
    assert (read_rows(directory)[0, "keep"]["reward"], read_rows(directory)[0, "keep"]["before"]) == (
        pytest.approx(-1 / 3),
        1,
    )


def test_every_seed_and_branch_is_reproduced_bit_for_bit_by_its_scenario(run_small_experiment):
    sgd = {"command": "set", "optimizer": "sgd", "critic_alpha": "$step"}
    branches = {
        "keep": {},
        "follow": {
            "grid": {"d": [0, 3]},
            "commands": [RESET | {"after": "switch_regime", "delay": "$d", "repeat": True}],
        },
        "sgd": {"commands": [sgd]},
        "back": {"commands": [{"command": "restore", "name": "A", "after": "saved", "delay": 700}]},
        "fresh": {"trunk": {"steps": 0, "lam": 0.5}},
    }
    shift = [
        {"command": "save", "name": "A", "id": "saved"},
        {"command": "cycle_regimes", "regimes": ["inverted", "base"], "every": 400},
    ]
    _, directory = run_small_experiment(
        branches=branches,
        shift=shift,
        seeds=2,
        no_shift="all",
        from_trunk={"step": {"signal": "critic_scale", "last": 1_000}},
        measures={"delta": {"signal": "td_error"}, "stale": {"signal": "abs(obs_mean_staleness)"}},
        curves={"Each step": {"signal": "value", "window": [1_400, 1_500]}},
    )
    plan, table = directory.read_plan(), read_rows(directory)
    assert len(table) == 2 * 12
    for (seed, branch), row in table.items():
        spec, fork = directory.scenario(seed, branch), 0 if "fresh" in branch else FORK
        block = Run(spec).advance(spec.steps)
        assert np.array_equal(directory.read_seed(seed)[plan.arm_indices[branch]].curves[0], block["value"][-100:])
        assert row["delta"] == pytest.approx(block["td_error"][fork:].astype(float).mean())
        samples = dict(zip(block.samples["step"], np.abs(block.samples["obs_mean_staleness"]), strict=True))
        assert row["stale"] == pytest.approx(np.mean([samples[s] for s in range(fork, spec.steps) if s % 100 == 0]))
        if fork:
            assert row["step"] == np.median(block["critic_scale"][FORK - 1_000 : FORK].astype(float))
    assert table[0, "follow, d=0"]["delta"] != table[0, "keep"]["delta"]


def test_a_reference_curve_is_reported_with_its_signal(run_small_experiment):
    curve = {"signal": "trace_decay", "reference": "(0.99 * lam) ** (n + 1)", "window": [0, 20]}
    findings, _ = run_small_experiment(
        trunk={"steps": 500, "lam": "$lam"}, grid={"lam": [0.5, 0.9]}, curves={"c": curve}, seeds=1
    )
    for curves, lam in zip(findings.curves, (0.5, 0.9), strict=True):
        assert curves.steps == list(range(20))
        assert curves.lines[0].reference[0] == pytest.approx(0.99 * lam)
        assert curves.lines[0].mean == pytest.approx(curves.lines[0].reference, rel=1e-4)


@pytest.mark.parametrize(
    ("means", "dip", "recovery"),
    [
        ([100, 95, 100, 100, 99], 5, (0, False)),
        ([20, 50, 95, 95, 100], 80, (20, False)),
        ([20, 95, 50, 95, 100], 80, (30, False)),
        ([100, 40, 95, 95, 100], 60, (10, False)),
        ([20, 50, 60, 70, 95], 80, (50, True)),
    ],
)
def test_dip_and_recovery(means, dip, recovery):
    edges, means = range(0, 51, 10), np.array(means, float)
    assert compute_statistic(Measure(statistic="dip"), edges, means, 100) == (dip, False)
    assert compute_statistic(Measure(statistic="recovery"), edges, means, 100) == recovery


def test_memory_does_not_grow_with_the_horizon():
    def measure_peak_memory(horizon):
        arms = Plan(make_small_experiment(horizon=horizon)).arms[:1]
        tracemalloc.start()
        list(trial.iter_trial(0, arms))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(100)
    assert measure_peak_memory(500_000) < 1.2 * measure_peak_memory(50_000)
