"""Cancelling a command cancels its followers: in the run, in its scenario and in its forks."""

import json
import tomllib

import pytest

from streamx_core import InputError, Run, RunSpec
from streamx_core.config.commands import parse_command
from streamx_core.config.run_spec import format_scenario_toml
from streamx_core.experiments.what_if import repeat_what_if
from streamx_core.store.folder import RunFolder
from streamx_core.store.forks import fork
from streamx_core.store.recording import Recording
from streamx_core.store.replay import rebuild
from streamx_core.store.scenario import format_run_scenario
from streamx_core.store.telemetry import Telemetry
from tests.assertions import assert_same_steps

INVERT = {"command": "switch_regime", "regime": "inverted", "at": 20, "id": "anchor"}
PAUSE = {"command": "pause", "at": 20, "id": "anchor"}
FOLLOWERS = [
    {"command": "reset", "parts": ["critic"], "after": "anchor", "delay": 5, "id": "first"},
    {"command": "set_pace", "after": "first", "id": "second"},
    {"command": "reset", "parts": ["actor"], "after": "second", "delay": 5},
]
CANCEL = {"command": "cancel", "target": "anchor"}
RESET_STEPS = [25, 30]


def get_reset_steps(run):
    return [event.step for event in run.events if event.command.command == "reset"]


def record_commands(directory, spec, commands_by_step):
    with Recording.create(directory, spec) as recording:
        for step, commands in commands_by_step.items():
            recording.write(recording.run.advance(step - recording.run.step))
            for command in commands:
                recording.apply(parse_command(command))


@pytest.mark.parametrize("anchor", [INVERT, PAUSE], ids=["switch", "pause"])
@pytest.mark.parametrize(
    ("cancel", "expected_steps"),
    [
        (CANCEL, []),
        (CANCEL | {"at": 15}, []),
        (CANCEL | {"target": "second"}, [25]),
        (CANCEL | {"at": 22}, RESET_STEPS),
    ],
)
def test_followers_run_only_if_their_anchor_does(anchor, cancel, expected_steps):
    run = Run(RunSpec(schedule=[anchor, *FOLLOWERS]))
    run.advance(10)
    run.apply(cancel)
    run = run.fork()
    block = run.advance(30)
    repeated = Run(tomllib.loads(format_scenario_toml(run.scenario())))
    repeated.advance(10)
    assert_same_steps(repeated.advance(30), block)
    assert get_reset_steps(run) == get_reset_steps(repeated) == expected_steps
    assert (run.pending, repeated.status) == ([], "finished")
    assert not repeated.controls.paused


def test_a_cancelled_command_cannot_be_followed():
    run = Run(RunSpec(schedule=[INVERT, *FOLLOWERS, CANCEL]))
    with pytest.raises(InputError, match='after: the command with the id "first" was cancelled'):
        run.fork().apply({"command": "save", "name": "x", "after": "first"})


def test_a_definition_is_not_cancelled_with_its_anchor():
    define = {"command": "define_regime", "regime": "own", "definition": {}, "after": "anchor"}
    run = Run(RunSpec(schedule=[INVERT, define, {"command": "switch_regime", "regime": "own", "at": 30}, CANCEL]))
    run.advance(40)
    assert run.regime == "own"


@pytest.mark.parametrize("anchor", [INVERT, PAUSE], ids=["switch", "pause"])
@pytest.mark.parametrize("fork_step", [2, 7])
def test_a_fork_that_follows_its_parent_cancels_the_same_commands(anchor, fork_step, tmp_path):
    parent = RunFolder(tmp_path / "parent")
    record_commands(parent, RunSpec(), {5: [anchor, *FOLLOWERS], 10: [CANCEL], 40: []})
    with fork(parent.path, tmp_path / "fork", step=fork_step, follow_parent=True) as recording:
        assert_same_steps(recording.run.advance(40 - fork_step), Telemetry(parent).read(fork_step, 40))
        assert get_reset_steps(recording.run) == []


def test_a_format_1_run_keeps_the_followers_that_it_ran(tmp_path):
    directory = RunFolder(tmp_path / "run")
    record_commands(directory, RunSpec(cancel_followers=False), {5: [INVERT, *FOLLOWERS], 10: [CANCEL], 40: []})
    manifest = json.loads(directory.manifest_file.read_text()) | {"format": 1}
    del manifest["spec"]["cancel_followers"]
    directory.manifest_file.write_text(json.dumps(manifest))

    stored = RunFolder(directory.path)
    assert get_reset_steps(rebuild(stored, 35)) == RESET_STEPS
    assert_same_steps(Run(tomllib.loads(format_run_scenario(stored))).advance(40), Telemetry(stored).read(0, 40))


def test_a_repeat_omits_the_followers_of_a_command_past_its_horizon():
    reset = {"command": "reset", "parts": ["obs_stats"]}
    experiment = repeat_what_if(RunSpec(), 5, [reset, INVERT, FOLLOWERS[0]], horizon=10)
    assert experiment.branches["what if"].commands == [reset]
