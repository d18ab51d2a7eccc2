"""Verdicts on simulated seeds, through the same analysis as real ones."""

import numpy as np
import pytest
from scipy import stats

from streamx_core.experiments.analysis import analyse
from streamx_core.experiments.outcomes import Outcome, TrialMetadata
from streamx_core.experiments.plan import Plan
from streamx_core.experiments.results import Results
from streamx_core.experiments.statistics import PairedSample, compute_verdicts
from tests.core.experiments.small import get_comparison, make_small_experiment

DIVERGED = None


def get_score_comparison(findings, branch, measure="score", kind="effect"):
    return get_comparison(findings, branch, measure, kind)


def analyse_values(by_branch, measure=None, censored=(), choices=None, **changes):
    """Return the findings for `by_branch`, which has each branch's per-seed values of one measure."""
    fields = {
        "no_shift": "none",
        "measures": {"score": {"signal": "raw_reward"} | (measure or {})},
        "curves": {},
    } | changes
    plan = Plan(make_small_experiment(**fields), choices)

    def make_outcome(arm, seed):
        value = by_branch[arm.name][seed]
        metadata = TrialMetadata(
            from_trunk={}, error="diverged" if value is DIVERGED else None, checksum=plan.arm_indices[arm.name]
        )
        return Outcome(metadata, np.array([[value, arm.name in censored]], float), [])

    seeds = range(len(next(iter(by_branch.values()))))
    return analyse(Results(plan, plan.arms, ((seed, [make_outcome(arm, seed) for arm in plan.arms]) for seed in seeds)))


@pytest.mark.parametrize("seeds", [5, 30])
def test_with_no_effect_false_verdicts_stay_near_five_percent(seeds):
    rng, false_positive_count = np.random.default_rng(seeds), 0
    for _ in range(1_000):
        control, *branches = rng.normal(size=(5, seeds)) + 10 * rng.normal(size=seeds)
        false_positive_count += any(
            verdict != "inconclusive"
            for verdict, _ in compute_verdicts([PairedSample(branch - control) for branch in branches])
        )
    assert 25 <= false_positive_count <= 70


def test_a_simulated_effect_is_detected_despite_large_variance_between_seeds():
    rng = np.random.default_rng(0)
    keep = 100 * rng.normal(size=30)
    values = {"keep": keep} | {
        name: keep + size + rng.normal(size=30) for name, size in {"up": 3, "down": -3, "same": 0}.items()
    }
    findings = analyse_values(values, {"margin": 1}, branches={name: {} for name in values})
    assert [comparison.verdict for comparison in findings.comparisons] == ["better", "worse", "equivalent"]
    up, paired = get_score_comparison(findings, "up").difference, stats.ttest_rel(values["up"], keep)
    assert (up.low, up.high) == pytest.approx(paired.confidence_interval())
    assert any(
        sentence.startswith("In score, compared with keep, this branch is better: up (+")
        for sentence in findings.verdicts
    )


def test_one_seed_gives_no_verdict_and_two_that_agree_prove_nothing():
    single_seed = get_score_comparison(analyse_values({"keep": [1], "reset": [9]}), "reset")
    assert (single_seed.verdict, single_seed.difference.mean, single_seed.difference.low) == ("no verdict", 8, None)
    assert get_score_comparison(analyse_values({"keep": [1, 1], "reset": [9, 9]}), "reset").verdict == "inconclusive"


def test_divergence_never_makes_a_branch_look_better():
    keep = np.linspace(100, 110, 30)
    findings = analyse_values({"keep": keep, "reset": [DIVERGED] * 10 + [500] * 20})
    assert findings.branches[1].measures["score"].mean == pytest.approx((10 * 100 + 20 * 500) / 30)
    assert get_score_comparison(findings, "reset").verdict == "inconclusive"
    assert get_score_comparison(findings, "reset", "diverged").verdict == "worse"
    assert "reset (10 of 30)" in findings.verdicts[-1]
    all_failed = analyse_values({"keep": [500] * 30, "reset": [DIVERGED] * 30}, {"margin": 5})
    assert get_score_comparison(all_failed, "reset").verdict == "inconclusive"


def test_branches_that_never_recover_are_not_thereby_equivalent():
    recovery, never = {"statistic": "recovery", "margin": 50}, [1_500] * 30
    both = get_score_comparison(
        analyse_values({"keep": never, "reset": never}, recovery, censored=("keep", "reset")), "reset"
    )
    assert (both.verdict, both.note) == ("inconclusive", "30 and 30 seeds never recovered")
    quick = analyse_values({"keep": never, "reset": range(30)}, recovery, censored=("keep",))
    assert get_score_comparison(quick, "reset").verdict == "better"


def test_a_best_branch_that_changes_with_the_shift():
    rng = np.random.default_rng(0)
    means = {"keep": 0, "reset": 5, "keep (no shift)": 20, "reset (no shift)": 15}
    findings = analyse_values({name: mean + rng.normal(size=20) for name, mean in means.items()}, no_shift="all")
    assert get_score_comparison(findings, "reset", kind="interaction").difference.mean == pytest.approx(10, abs=1)
    assert findings.verdicts[0].startswith("The shift had an effect")
    assert findings.verdicts[-1].startswith("The best branch changes with the shift. reset is best with it")
    noise = analyse_values({name: rng.normal(size=20) for name in means}, no_shift="all")
    assert noise.verdicts[0].startswith("No effect of the shift was detected")
    assert not any("changes with" in sentence for sentence in noise.verdicts)


def test_cells_are_compared_with_the_baseline():
    noise = np.random.default_rng(0).normal(size=(2, 20))
    values = {"keep, k=1": noise[0], "keep, k=2": noise[1] - 4}
    findings = analyse_values(values, branches={"keep": {}}, grid={"k": [1, 2]}, baseline={"k": 1})
    across = get_score_comparison(findings, "keep, k=2", kind="across")
    assert (across.against, across.verdict) == ("keep, k=1", "worse")


def test_a_shift_that_affects_only_a_secondary_measure_is_reported():
    plan = Plan(
        make_small_experiment(
            branches={"keep": {}}, measures={"score": {"signal": "raw_reward"}, "xi seen": {"signal": "xi"}}, curves={}
        )
    )
    noise = np.random.default_rng(0).normal(size=(20, 2, 2))
    noise[:, 0, 1] += 5
    seeds = {
        seed: [
            Outcome(TrialMetadata(from_trunk={}, checksum=arm), np.c_[noise[seed, arm], [0, 0]], []) for arm in (0, 1)
        ]
        for seed in range(20)
    }
    (sentence,) = analyse(Results(plan, plan.arms, seeds.items())).verdicts
    assert sentence.startswith("The shift affected only other measures")
    assert "but xi seen changes by +" in sentence


def test_with_an_untrained_control_the_shift_is_tested_on_trained_branches():
    rng = np.random.default_rng(0)
    means = {"keep": 0, "old": -5, "keep (no shift)": 0, "old (no shift)": 5}
    values = {name: mean + rng.normal(size=20) for name, mean in means.items()}
    findings = analyse_values(values, no_shift="all", branches={"keep": {"trunk": {"steps": 0}}, "old": {}})
    assert findings.verdicts[0].startswith(
        "The shift had an effect: compared with no shift, for old, score changes by −"
    )
    assert not any("No effect of the shift" in sentence for sentence in findings.verdicts)


@pytest.mark.parametrize(("choice", "expected"), [(0, "k=2."), (1, "k=1 (the smallest"), (2, "k=3 (the largest")])
def test_a_tuned_value_at_the_end_of_its_range_is_reported(choice, expected):
    branches = {"keep": {}, "reset": {"tune": {"k": [2, 1, 3]}}}
    findings = analyse_values({"keep": [1, 2], "reset": [3, 5]}, choices={"reset": choice}, branches=branches)
    assert findings.verdicts[0].startswith(f"For reset, tuning chose {expected}")
