"""The diagnostics that explain a shift, against direct computation."""

import numpy as np
import pytest
import torch

from streamx_core import Run, RunSpec
from streamx_core.diagnostics.plasticity import compute_effective_rank, compute_stuck_share
from tests.core.envs.probes import register_probe_env

SWITCH = {"command": "switch_regime", "regime": "heavy"}


def flatten_part(run, part):
    return np.concatenate([array.ravel() for name, array in run.state_dict().items() if name.startswith(f"{part}.")])


@pytest.fixture
def run():
    run = Run(RunSpec())
    run.advance(30_000)
    while run.state_dict()["position.episode_steps"] != 10:
        run.advance(1)
    return run


def test_the_old_share_of_each_trace(run):
    assert np.isnan(run.advance(1)["critic_trace_old_share"][0])
    run.apply(SWITCH)
    at_switch = {name: flatten_part(run, f"{name}_trace") for name in ("actor", "critic")}
    for k in range(1, 13):
        block = run.advance(1)
        assert block["trace_decay"][0] == pytest.approx(0.792**k)
        for name, trace in at_switch.items():
            old = np.abs(0.792**k * trace).sum()
            new = np.abs(flatten_part(run, f"{name}_trace") - 0.792**k * trace).sum()
            assert block[f"{name}_trace_old_share"][0] == pytest.approx(old / (old + new), rel=1e-4)
    assert run.advance(200)["trace_decay"][-1] == 0


def test_trace_reset_zeroes_its_old_share(run):
    run.apply(SWITCH)
    run.apply({"command": "reset", "parts": ["actor_trace"]})
    block = run.advance(1)
    assert block["actor_trace_old_share"][0] == 0
    assert block["critic_trace_old_share"][0] > 0.5


def test_the_policys_change_is_measured_on_every_step_after_an_intervention(run):
    run.advance(-run.step % 100)
    assert np.flatnonzero(~np.isnan(run.advance(100)["policy_kl"])).tolist() == [0, 20, 40, 60, 80]
    run.apply(SWITCH)
    assert np.flatnonzero(~np.isnan(run.advance(100)["policy_kl"])).tolist() == [*range(50), 60, 80]


def test_staleness_shows_in_the_dimension_that_moved():
    regime = {"observation": {"offset": [30, 0]}, "reward": {"scale": 16}}
    schedule = [
        {"command": "freeze", "parts": ["obs_stats", "reward_stats"]},
        {"command": "switch_regime", "regime": "x"},
    ]
    run = Run(
        RunSpec(
            env=register_probe_env(),
            hidden=(4,),
            regimes={"x": regime},
            schedule=[{**c, "at": 10_000} for c in schedule],
        )
    )
    before, after = run.advance(10_000), run.advance(15_001)
    np.testing.assert_allclose(before.samples["obs_mean_staleness"][-1], 0, atol=0.05)
    assert before["reward_staleness"][-100] == pytest.approx(0, abs=0.05)
    np.testing.assert_allclose(after.samples["obs_mean_staleness"][-1], [30 / np.std(range(51)), 0], atol=0.05)
    np.testing.assert_allclose(after.samples["obs_std_staleness"][-1], 0, atol=0.05)
    assert after["reward_staleness"][-1] == pytest.approx(4, abs=0.05)


def test_effective_rank_and_stuck_units_on_worked_examples():
    assert compute_effective_rank(np.eye(4, 9)) == pytest.approx(4)
    assert compute_effective_rank(np.outer(range(9), range(4))) == pytest.approx(1, abs=1e-4)
    assert compute_effective_rank(np.diag([3.0, 1.0])) == pytest.approx(0.75**-0.75 * 0.25**-0.25)
    assert compute_effective_rank(np.zeros((3, 3))) == 0
    assert compute_stuck_share(np.array([[1, -1, 1, -2], [2, -1, -1, 3]])) == 0.5


def test_probe_measures_each_layer_with_the_current_weights():
    run = Run(RunSpec(probe_interval=2_000))
    samples = run.advance(4_000).samples
    assert np.isnan(samples["critic_rank"][samples["step"] < 2_000]).all()
    arrays = run.snapshot().arrays
    latest = {name: values[0] for name, values in run.advance(1).samples.items()}
    assert len(np.unique(arrays["probe.states"], axis=0)) == 128
    for name in ("actor", "critic"):
        x = torch.tensor(arrays["probe.states"])
        for layer in range(2):
            x = x @ torch.tensor(arrays[f"{name}.{layer}.weight"]).T + torch.tensor(arrays[f"{name}.{layer}.bias"])
            x = torch.nn.functional.leaky_relu(torch.nn.functional.layer_norm(x, (32,)))
            fractions = torch.linalg.svdvals(x) / torch.linalg.svdvals(x).sum()
            assert latest[f"{name}_rank"][layer] == pytest.approx(
                torch.special.entr(fractions).sum().exp().item(), rel=1e-3
            )
            assert latest[f"{name}_stuck_share"][layer] == ((x > 0).all(0) | (x <= 0).all(0)).float().mean()


def test_probes_have_no_effect_on_learning():
    probed, unprobed = (Run(RunSpec(probe_interval=n)).advance(5_000)["td_error"] for n in (200, 10**9))
    np.testing.assert_array_equal(probed, unprobed)
