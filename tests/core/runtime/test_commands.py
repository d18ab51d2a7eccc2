"""When commands take effect, what they do, and how invalid ones are rejected."""

import numpy as np
import pytest

from streamx_core import InputError, Run, RunSpec
from streamx_core.config.signals import SAMPLES, SIGNALS

WINDY = {"command": "define_regime", "regime": "windy", "definition": {"observation": {"noise": 0.1}}}


@pytest.fixture
def run():
    run = Run(RunSpec(steps=40_000))
    while not np.isnan(run.advance(30_005 if run.step == 0 else 1)["episode_return"][-1]):
        pass
    return run


def test_a_block_has_every_signal_for_every_step():
    block = Run(RunSpec()).advance(1_000)
    assert list(block) == list(SIGNALS)
    assert {name: str(column.dtype) for name, column in block.items()} == {s.name: s.dtype for s in SIGNALS.values()}
    assert block["step"].tolist() == list(range(1_000))
    ends = np.flatnonzero(~np.isnan(block["episode_return"]))
    assert block["episode_return"][ends].tolist() == np.diff(ends, prepend=-1).tolist()
    assert block["episode"][ends].tolist() == list(range(len(ends)))
    np.testing.assert_array_equal(block["obs_count"], block["step"] + block["episode"] + 2)


def test_normalizer_samples_come_at_intervals_and_around_commands():
    run = Run(RunSpec(schedule=[{"at": 250, "command": "switch_regime", "regime": "sensor_offset"}]))
    samples = run.advance(401).samples
    assert samples.keys() == {"step", *SAMPLES}
    assert samples["step"].tolist() == [0, 100, 200, 250, 250, 300, 400]
    assert samples["obs_mean"][-1, 0] == pytest.approx(150 / 400, abs=0.05)
    run.apply({"command": "pause"})
    samples, state = run.advance(0).samples, run.state_dict()
    assert samples["step"].tolist() == [401, 401]
    np.testing.assert_allclose(samples["obs_std"][1] ** 2, state["obs_stats.variance"], rtol=1e-5)


@pytest.mark.parametrize(("reset", "kept"), [("actor", "critic"), ("critic", "actor")])
def test_a_reset_zeroes_one_trace_and_nothing_else(run, reset, kept):
    forked, before = run.fork(), run.state_dict()
    assert run.apply({"command": "reset", "parts": [f"{reset}_trace"]}).step == run.step
    for name, array in run.state_dict().items():
        np.testing.assert_array_equal(array, 0 if name.startswith(f"{reset}_trace") else before[name])
    changed, baseline = run.advance(1), forked.advance(1)
    assert changed[f"{reset}_trace_l1"] != baseline[f"{reset}_trace_l1"]
    assert changed[f"{kept}_trace_l1"] == baseline[f"{kept}_trace_l1"]


def test_scheduled_queued_and_live_commands_are_the_same():
    commands = [
        {**WINDY, "at": 70},
        {"at": 70, "command": "switch_regime", "regime": "windy"},
        {"at": 333, "command": "reset", "parts": ["actor_trace", "critic_trace"]},
    ]
    scheduled, queued, live = Run(RunSpec(schedule=commands[2:] + commands[:2])), Run(RunSpec()), Run(RunSpec())
    assert [(result.step, result.scheduled) for result in map(queued.apply, commands)][-1] == (333, True)
    for command in commands:
        live.advance(command["at"] - live.step)
        assert not live.apply({**command, "at": None}).scheduled
    last = [run.advance(1_000 - run.step)["td_error"][-600:] for run in (scheduled, queued, live)]
    np.testing.assert_array_equal(last[0], last[1])
    np.testing.assert_array_equal(last[0], last[2])
    for run in (scheduled, queued, live):
        log = [(event.step, event.summary) for event in run.events]
        assert log == [(70, "define windy"), (70, "switch to windy"), (333, "reset actor_trace, critic_trace")]
        assert (run.regime, run.pending) == ("windy", [])


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ({"command": "advance", "steps": 100}, "finished"),
        ({"command": "advance", "steps": 120}, "finished"),
        ({"command": "pause", "at": 100}, "paused"),
    ],
)
def test_extend_continues_a_finished_run_unless_it_was_paused(command, status):
    run = Run(RunSpec(steps=100, schedule=[command]))
    run.advance(run.runnable_steps)
    assert run.status == "finished"
    run.apply({"command": "extend", "steps": 50})
    run.advance(run.runnable_steps)
    assert (run.status, run.step) == (status, 150 if status == "finished" else 100)


def test_controls_determine_runnable_steps():
    run = Run(RunSpec(steps=100, schedule=[{"at": 10, "command": "pause"}]))

    def apply_and_run(*commands):
        for command in commands:
            run.apply(command)
        while run.runnable_steps:
            run.advance(run.runnable_steps)
        return run.status, run.step

    assert apply_and_run() == ("paused", 10)
    assert apply_and_run({"command": "advance", "steps": 5}, {"command": "advance"}) == ("paused", 16)
    assert apply_and_run({"command": "set_pace", "pace": 50}, {"command": "resume"}) == ("finished", 100)
    assert run.controls.pace == 50
    with pytest.raises(InputError, match='Send "extend" first'):
        run.apply({"command": "resume"})
    assert apply_and_run({"command": "extend", "steps": 50}) == ("finished", 150)
    assert apply_and_run({"command": "extend", "steps": 50}, {"command": "stop", "at": 170}) == ("finished", 170)


def test_a_command_sent_twice_is_applied_once(run):
    first = run.apply({"command": "extend", "steps": 10, "id": "a"})
    run.advance(5)
    assert run.fork().apply({"command": "extend", "steps": 10, "id": "a"}) == first
    assert run.apply({"command": "extend", "steps": 10, "id": "a"}) == first
    assert run.controls.budget == 40_010
    with pytest.raises(InputError, match=r'id: "a" was used for another command \(extend by 10\)'):
        run.apply({"command": "extend", "steps": 11, "id": "a"})


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ({"command": "swich_regime"}, 'no command "swich_regime". Did you mean "switch_regime"'),
        ({"regime": "base"}, '"command" is required. It is one of: switch_regime'),
        ("pause", 'a table with a "command" field'),
        ({"command": ["pause"]}, "no command"),
        ({"command": "switch_regime"}, "regime: this field is required"),
        ({"command": "switch_regime", "regime": "nope"}, 'regime: this run has no regime "nope". Available: base, inv'),
        ({"command": "switch_regime", "regime": "windy", "at": 34_999}, 'no regime "windy"'),
        ({"command": "reset", "parts": ["trace"]}, r"parts\[0\]: should be .*'actor_trace'.* not \"trace\"$"),
        ({"command": "reset", "parts": []}, "parts: the list should have at least 1 item"),
        ({"command": "pause", "at": 5}, "at: step 5 has passed"),
        ({"command": "pause", "step": 5}, 'no field "step"'),
        ({"command": "advance", "steps": True}, "steps: expected a number, not true"),
        ({"command": "set_pace", "pace": float("nan")}, "pace: should be a finite number"),
        ({**WINDY, "regime": "base"}, 'already a regime named "base"'),
        ({**WINDY, "definition": {}}, 'already a regime named "windy"'),
        ({**WINDY, "regime": "x", "definition": {"physics": {"wind": 2}}}, "definition.physics: .* no parameter"),
    ],
)
def test_an_invalid_command_is_rejected_and_changes_nothing(run, command, message):
    run.apply({**WINDY, "at": 35_000})
    forked = run.fork()
    with pytest.raises(InputError, match=message):
        run.apply(command)
    assert run.snapshot().record == forked.snapshot().record
    np.testing.assert_array_equal(run.advance(100)["td_error"], forked.advance(100)["td_error"])


@pytest.mark.parametrize("steps", [-1, 2.5, "10", 10**12])
def test_an_invalid_step_count_is_rejected(steps):
    with pytest.raises(InputError, match="steps: should be a whole number"):
        Run(RunSpec()).advance(steps)
