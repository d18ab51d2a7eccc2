"""What Stream AC is expected to do."""

import math

import numpy as np
import pytest
from gymnasium.spaces import Box

from streamx_core import Run, RunSpec, StreamAC
from streamx_core.config.signal_descriptions import describe_signals
from streamx_core.config.signals import SIGNALS


def test_a_bounded_update_moves_the_weights_by_exactly_the_error_over_kappa():
    run = Run(RunSpec())
    run.advance(3_000)
    for _ in range(20):
        before, block = run.state_dict(), run.advance(1)
        for network, kappa in (("actor", 3), ("critic", 2)):
            names = [name for name in before if name.startswith(f"{network}.")]
            update_l1 = sum(np.abs(run.state_dict()[name] - before[name]).sum() for name in names)
            assert block[f"{network}_scale"][0] < 1
            assert update_l1 == pytest.approx(min(abs(block["td_error"][0]), 1) / kappa, rel=1e-3, abs=1e-5)


def test_xi_is_nan_only_where_the_error_is_too_small_to_divide_by():
    block = Run(RunSpec()).advance(150_000)
    is_nan = np.isnan(block["xi"])
    relative_error = np.abs(block["td_error"]) / np.maximum(np.abs(block["value"]), 1)
    assert 0 < is_nan.mean() < 0.5
    assert relative_error[is_nan].max() < 1.01e-4
    assert relative_error[~is_nan].min() > 0.99e-4
    always_finite = [
        signal.name for signal in describe_signals(RunSpec(), SIGNALS.values()) if not signal.nan_condition
    ]
    assert all(np.isfinite(block[name]).all() for name in always_finite)


def test_sparse_init_leaves_a_tenth_of_each_units_weights():
    state = StreamAC(Box(-1, 1, (25,)), Box(-1, 1, (2,))).state_dict()
    for layer, (outputs, inputs) in enumerate([(128, 25), (128, 128), (4, 128)]):
        weight = state[f"actor.{layer}.weight"]
        assert weight.shape == (outputs, inputs)
        assert ((weight == 0).sum(axis=1) == math.ceil(0.9 * inputs)).all()
        assert 0.7 < np.abs(weight).max() * math.sqrt(inputs) <= 1
        assert not state[f"actor.{layer}.bias"].any()
    assert not np.array_equal(state["actor.1.weight"], state["critic.1.weight"])


def test_cartpole_is_learned_lost_on_inversion_and_learned_again():
    # Single seeds vary widely, so the test is on the median of many.
    switch = {"at": 100_000, "command": "switch_regime", "regime": "inverted"}
    windows = [(80_000, 100_000), (100_100, 101_000), (180_000, 200_000)]
    means = []
    for seed in range(25):
        returns = Run(RunSpec(seed=seed, schedule=[switch])).advance(200_000)["episode_return"]
        means.append([np.nanmean(returns[start:stop]) for start, stop in windows])
    learned, lost, relearned = np.median(means, axis=0)
    assert learned >= 450
    assert lost < 60
    assert relearned >= 450


@pytest.mark.slow
def test_pendulum_is_learned():
    returns = [Run(RunSpec(env="Pendulum-v1", seed=seed)).advance(300_000)["episode_return"] for seed in range(5)]
    assert np.median([np.nanmean(seed_returns[:5_000]) for seed_returns in returns]) < -900
    assert np.median([np.nanmean(seed_returns[250_000:]) for seed_returns in returns]) > -400
