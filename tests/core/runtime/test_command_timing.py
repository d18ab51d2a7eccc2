"""Commands timed by other commands, cycles and drifts."""

import numpy as np
import pytest

from streamx_core import InputError, Run, RunSpec
from tests.core.envs.probes import ProbeEnv, register_probe_env

RESET = {"command": "reset", "parts": ["actor_trace"]}
INVERT = {"command": "switch_regime", "regime": "inverted"}


def get_event_log(run):
    return [(event.step, event.summary) for event in run.events]


def test_after_an_id_works_in_a_schedule_and_interactively():
    run = Run(RunSpec(schedule=[{**INVERT, "at": 10, "id": "shift"}, {**RESET, "after": "shift", "delay": 3}]))
    run.advance(15)
    result = run.apply({"command": "save", "name": "later", "after": "shift", "delay": 20})
    assert (result.step, result.scheduled) == (30, True)
    with pytest.raises(InputError, match="step 14 has passed"):
        run.apply({**RESET, "after": "shift", "delay": 4})
    run.advance(50)
    assert get_event_log(run) == [(10, "switch to inverted"), (13, "reset actor_trace"), (30, "save as later")]


def test_after_the_next_switch_once():
    run = Run(RunSpec())
    assert run.apply({**RESET, "after": "switch_regime", "delay": 3}).scheduled
    for _ in range(2):
        run.advance(10)
        run.apply(INVERT)
    run.advance(10)
    assert get_event_log(run) == [(10, "switch to inverted"), (13, "reset actor_trace"), (20, "switch to inverted")]


def test_after_every_switch_of_a_cycle_until_cancelled():
    run = Run(RunSpec())
    run.apply({**RESET, "after": "switch_regime", "repeat": True, "id": "each"})
    run.apply({"command": "cycle_regimes", "regimes": ["inverted", "base"], "every": 10, "at": 5, "switches": 4})
    run.apply({"command": "cancel", "target": "each", "at": 20})
    regimes = run.advance(60)["regime"]
    assert regimes.tolist() == [0] * 5 + [1] * 10 + [0] * 10 + [1] * 10 + [0] * 25
    assert [step for step, summary in get_event_log(run) if summary.startswith("reset")] == [5, 15]
    assert run.pending == []


@pytest.mark.parametrize("ending", [{"command": "cancel", "target": "c"}, INVERT])
def test_a_cancel_or_switch_ends_a_cycle(ending):
    run = Run(RunSpec())
    run.apply({"command": "cycle_regimes", "regimes": ["inverted", "base"], "every": 10, "id": "c"})
    run.advance(5)
    assert [command.id for command in run.pending] == ["c"]
    run.apply(ending)
    assert set(run.advance(50)["regime"]) == {1}


def test_a_restore_whose_save_was_cancelled_is_logged_as_skipped():
    run = Run(RunSpec())
    run.apply({"command": "save", "name": "x", "at": 5, "id": "s"})
    run.apply({"command": "restore", "name": "x", "at": 9})
    run.apply({"command": "cancel", "target": "s"})
    run.advance(10)
    assert get_event_log(run)[-1] == (9, "skipped, as its save has not happened: restore all from x")
    with pytest.raises(InputError, match='nothing has been saved as "x" yet'):
        run.apply({"command": "restore", "name": "x"})


def run_drift(regime, over, steps, *later_commands):
    schedule = [{"at": 10, "command": "switch_regime", "regime": "x", "over": over}, *later_commands]
    return Run(
        RunSpec(env=register_probe_env(), hidden=(4,), actor_alpha=0, regimes={"x": regime}, schedule=schedule)
    ).advance(steps)


def get_reward_shifts(block):
    return block["reward"] - (block["step"] % 50 + 1)


def test_a_drift_is_linear_and_reverses_from_its_current_value():
    block = run_drift({"reward": {"shift": 8}}, 4, 16)
    assert get_reward_shifts(block)[9:].tolist() == [0, 0, 2, 4, 6, 8, 8]
    block = run_drift(
        {"reward": {"shift": 8}}, 8, 18, {"at": 14, "command": "switch_regime", "regime": "base", "over": 2}
    )
    assert get_reward_shifts(block)[12:].tolist() == [2, 3, 4, 2, 0, 0]


@pytest.mark.parametrize(("over", "stages"), [(3_333, 100), (25_000, 250)])
def test_a_long_drift_has_stages_and_ends_at_its_last_step(over, stages):
    shift = get_reward_shifts(run_drift({"reward": {"shift": 1}}, over, over + 50))
    assert len(set(shift.round(9))) == stages + 1
    assert np.abs(shift - np.clip((np.arange(over + 50) - 10) / over, 0, 1)).max() < 1 / stages
    assert np.flatnonzero(shift == 1)[0] == over + 10


def test_a_drift_to_an_inversion_passes_through_zero_gain():
    run_drift({"action": {"invert": True}}, 20, 30)
    assert ProbeEnv.last_instance.actions[20].tolist() == [0, 2]


def test_a_drift_to_a_discrete_inversion_inverts_a_growing_fraction():
    run, inverted = Run(RunSpec(schedule=[{**INVERT, "over": 2_000}])), []
    for _ in range(2_000):
        run.advance(1)
        inverted.append(run._components.loop.pipeline.action[0] != run._agent.action[0])
    np.testing.assert_allclose(np.reshape(inverted, (4, -1)).mean(axis=1), [1 / 8, 3 / 8, 5 / 8, 7 / 8], atol=0.07)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ([{**RESET, "after": "nobody"}], r'schedule\[0\].after: no earlier command has the id "nobody"'),
        ([{**RESET, "delay": 3}], '"delay" requires "after"'),
        ([{**RESET, "repeat": True}], '"repeat" needs after'),
        ([{**INVERT, "id": "a"}, {**RESET, "after": "a", "at": 3}], '"at" or "after", not both'),
        ([{**INVERT, "after": "switch_regime", "repeat": True}], 'Use "cycle_regimes"'),
        ([{**RESET, "id": "a"}, {**RESET, "id": "a"}], r"schedule\[1\].id: an earlier command has"),
        ([{**RESET, "id": "a", "after": "switch_regime"}, {**RESET, "after": "a"}], "waits for a switch"),
        ([{"command": "cancel", "target": "a"}], r"schedule\[0\].target: no earlier command"),
        ([{"command": "cycle_regimes", "regimes": ["base", "x"], "every": 5}], 'regimes: this run has no regime "x"'),
        ([{"command": "save", "name": "x", "at": 9}, {"command": "restore", "name": "x", "at": 8}], "no saved state"),
    ],
)
def test_invalid_timing_is_rejected(schedule, message):
    with pytest.raises(InputError, match=message):
        Run({"schedule": schedule})
