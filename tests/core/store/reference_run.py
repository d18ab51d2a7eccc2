"""The reference run that the store's tests record in different ways. It is slightly longer than two Parquet parts."""

from contextlib import contextmanager
from functools import cache

import pytest

from streamx_core import RunSpec
from streamx_core.config.commands import parse_command
from streamx_core.store.samples import Samples
from streamx_core.store.telemetry import PART_STEPS, Telemetry
from tests.assertions import assert_same_samples, assert_same_steps, run_reference

STEPS = 2 * PART_STEPS + 7_777
SPEC = RunSpec(steps=STEPS, seed=3, schedule=[{"at": 20_000, "command": "switch_regime", "regime": "inverted"}])
COMMANDS = [
    (0, {"command": "reset", "parts": ["actor_trace"]}),
    (1_234, {"command": "define_regime", "regime": "=loud", "definition": {"reward": {"scale": 5}}}),
    (1_234, {"command": "switch_regime", "regime": "=loud", "at": 200_001}),
    (PART_STEPS, {"command": "switch_regime", "regime": "base"}),
    (150_000, {"command": "reset", "parts": ["critic_trace"]}),
]


@cache
def get_reference():
    return run_reference(SPEC, STEPS, COMMANDS)


def record_steps(recording, stop, block_steps=9_001, checkpoint_every=4):
    """Record up to step `stop` in blocks of `block_steps`, applying the `COMMANDS` that are not yet logged."""
    run, block_count = recording.run, 0
    for step, command in [*COMMANDS[recording.position.command_count :], (STEPS + 1, None)]:
        while run.step < min(step, stop):
            recording.write(run.advance(min(block_steps, min(step, stop) - run.step)))
            recording.publish()
            if (block_count := block_count + 1) % checkpoint_every == 0:
                recording.save_checkpoint()
        if step > stop:
            return
        recording.apply(parse_command(command))
        recording.publish()


@contextmanager
def simulate_crash(recording):
    """Exit `recording` with an exception, so that it is not flushed."""
    with pytest.raises(SystemExit), recording:  # noqa: PT012
        yield recording
        raise SystemExit


def assert_complete(run_directory):
    progress = run_directory.progress()
    assert (progress.status, progress.step) == ("finished", STEPS)
    assert_same_steps(Telemetry(run_directory).read(0, STEPS), get_reference())
    samples = Samples(run_directory, progress.sample_sizes).read(0, progress.samples)
    assert_same_samples(samples, get_reference())
    assert [event.step for event in run_directory.read_events()] == [0, 1_234, 20_000, PART_STEPS, 150_000, 200_001]
    assert list(run_directory.tail_dir.iterdir()) == []
