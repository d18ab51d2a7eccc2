"""Which means of return are reported, and under which names."""

import gymnasium
import pyarrow.parquet as pq
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from streamx_core.experiments.reporting.text import format_number
from tests.core.experiments.small import OVER_EPISODES, WEIGHTED, get_comparison


class ContinuingEnv(CartPoleEnv):
    def step(self, action):
        return self.reset()[0], 0.04, False, False, {}


def test_both_means_are_reported_and_no_name_is_ambiguous(run_small_experiment):
    # After the inversion, many short episodes precede a few long ones.
    measures = {"mean return": {"margin": 15}, "episodic": {"signal": "episode_return"}}
    findings, directory = run_small_experiment(
        trunk={"steps": 60_100}, horizon=20_000, measures=measures, no_shift="none"
    )
    means = {name: estimate.mean for name, estimate in findings.branches[0].measures.items()}
    assert list(means) == [WEIGHTED, OVER_EPISODES, "episodic"]
    assert means[OVER_EPISODES] == pytest.approx(means["episodic"])
    assert means[WEIGHTED] > 2 * means[OVER_EPISODES]
    assert get_comparison(findings, "reset", OVER_EPISODES).margin == 15
    columns, report = pq.read_schema(directory.table_file).names, directory.report_file.read_text()
    assert "mean return" not in columns
    for name in (WEIGHTED, OVER_EPISODES):
        assert name in columns
        assert f"In {name}, compared with keep" in report


def test_a_window_in_which_no_episode_ends_has_the_episode_in_progress(run_small_experiment):
    findings, _ = run_small_experiment(measures={"mean return": {"window": [0, 1]}})
    means = findings.branches[0].measures
    assert means[OVER_EPISODES] == means[WEIGHTED]
    assert means[WEIGHTED].mean > 1


@pytest.mark.slow
def test_a_task_with_no_episodes_reports_reward_per_step(run_small_experiment, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Continuing-v0", ContinuingEnv)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    measures = {"mean return": {"margin": 15}, "dip": {"statistic": "dip"}}
    findings, directory = run_small_experiment(trunk={"env": spec.id, "steps": 100}, horizon=100, measures=measures)
    assert [measure.name for measure in findings.measures] == ["reward per step", "dip (reward per step)"]
    assert [curves.name for curves in findings.curves] == ["Reward per step"]
    assert format_number(findings.branches[0].measures["reward per step"].mean) == "0.04"
    assert get_comparison(findings, "reset", "reward per step").margin is None
    assert pq.read_table(directory.table_file)["reward per step"].to_pylist() == pytest.approx([0.04] * 9)
