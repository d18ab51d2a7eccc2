"""Environment failures, divergence and interrupts."""

import sys

import numpy as np
import pytest

from streamx_core import InputError, Run, RunFailed, RunSpec
from tests.core.envs.probes import register_probe_env


def register_env_failing_at_step_70(change):
    return register_probe_env(lambda env, outcome: change(outcome) if len(env.actions) == 71 else outcome)


def raise_interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: 1 / 0, "the environment failed: ZeroDivisionError: division by zero"),
        (lambda _: sys.exit(0), "the environment failed: SystemExit: 0"),
        (lambda outcome: [outcome[0], np.ones(2), *outcome[2:]], "reward: expected a number"),
        (lambda outcome: [np.array([np.nan, 0]), *outcome[1:]], "an observation that holds NaN or infinity"),
        (lambda outcome: [np.full(2, 1e200), *outcome[1:]], "an observation that holds NaN or infinity"),
        (lambda outcome: [np.zeros(3), *outcome[1:]], "observation: .* does not fit"),
        (lambda outcome: [outcome[0], np.inf, *outcome[2:]], "a reward that is NaN or infinite"),
    ],
)
def test_an_environment_error_fails_the_run_and_keeps_its_steps(change, cause):
    run = Run(RunSpec(env=register_env_failing_at_step_70(change), hidden=(4,)))
    with pytest.raises(RunFailed, match=f"step 70: .*{cause}") as failure:
        run.advance(100)
    assert failure.value.block["step"].tolist() == list(range(70))
    assert (run.status, run.runnable_steps) == ("failed", 0)
    assert all(np.isfinite(array).all() for array in run.state_dict().values())
    with pytest.raises(InputError, match="the run has failed, at step 70"):
        run.advance(1)


def test_a_divergence_fails_the_run_after_its_step_is_recorded():
    run = Run(RunSpec(critic_alpha=1e6, critic_kappa=1e-300))
    with pytest.raises(RunFailed, match="diverged") as failure:
        run.advance(1_000)
    block = failure.value.block
    assert failure.value.step == block["step"][-1] == run.step - 1
    assert np.isfinite(block["td_error"][:-1]).all()


def test_a_run_continues_from_a_new_episode_after_ctrl_c():
    run = Run(RunSpec(env=register_env_failing_at_step_70(raise_interrupt), hidden=(4,)))
    with pytest.raises(KeyboardInterrupt):
        run.advance(100)
    block = run.advance(2)
    assert (block["step"].tolist(), block["reward"].tolist(), block["episode"][0]) == ([70, 71], [1, 2], 2)
