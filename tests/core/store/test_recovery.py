import shutil

import numpy as np
import pandas as pd
import pytest

from streamx_core.config.commands import Stop
from streamx_core.errors import NotRestorable
from streamx_core.store.checkpoints import list_checkpoint_steps, select_steps_to_delete
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.recording import Recording
from streamx_core.store.replay import rebuild
from streamx_core.store.telemetry import PART_STEPS
from tests.assertions import assert_same_steps
from tests.core.store.reference_run import SPEC, STEPS, assert_complete, get_reference, record_steps, simulate_crash


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def finish_run(run_directory):
    with Recording.resume(run_directory) as recording:
        record_steps(recording, STEPS)
    assert_complete(run_directory)


@pytest.mark.parametrize("step", [0, 1_233, 1_234, 20_000, PART_STEPS, 149_999, 200_001, STEPS - 500])
def test_any_step_is_rebuilt_exactly(finished_run, step):
    run = rebuild(finished_run, step)
    assert run.step == step
    assert [event.step for event in run.events] == [
        event.step for event in finished_run.read_events() if event.step <= step
    ]
    # Stop before the next command of COMMANDS, which the rebuilt run does not have.
    count = 1 if step in (1_233, 149_999) else 500
    assert_same_steps(run.advance(count), get_reference(), slice(step, step + count))


@pytest.mark.parametrize("seed", range(3))
def test_crashes_anywhere_leave_the_same_run(finished_run, run_directory, seed):
    rng = np.random.default_rng(seed)
    with simulate_crash(Recording.create(run_directory, SPEC)):
        pass
    for stop in sorted([*rng.integers(1, STEPS, 3).tolist(), PART_STEPS]):
        with simulate_crash(Recording.resume(run_directory)) as recording:
            record_steps(
                recording, stop, block_steps=int(rng.integers(500, 30_000)), checkpoint_every=int(rng.integers(1, 9))
            )
    finish_run(run_directory)
    assert read_files(run_directory.zoom_dir) == read_files(finished_run.zoom_dir)


def test_a_power_failure_loses_no_acknowledged_command(finished_run, run_directory):
    with Recording.create(run_directory, SPEC) as recording:
        record_steps(recording, 140_000)
    with simulate_crash(Recording.resume(run_directory)) as recording:
        record_steps(recording, 150_000, checkpoint_every=99)
    # Only the checkpoint, the data that precedes it, and the command log were synced to disk.
    for unsynced in (
        run_directory.progress_file,
        run_directory.outlook_file,
        run_directory.events_file,
        *run_directory.tail_dir.iterdir(),
    ):
        unsynced.write_bytes(b"")
    with run_directory.commands_file.open("ab") as log:
        log.write(b'{"step":150000,"command":{"comm')
    with Recording.resume(run_directory) as recording:
        assert recording.run.step == 150_000
    finish_run(run_directory)


def test_damaged_checkpoints_and_zoom_levels_are_rebuilt(finished_run, run_copy):
    *_, older, newest = sorted(run_copy.checkpoints_dir.iterdir())
    newest.write_bytes(newest.read_bytes()[:-8] + b"garbage!")
    older.write_bytes(older.read_bytes()[:100])
    shutil.rmtree(run_copy.zoom_dir)
    finish_run(run_copy)
    assert read_files(run_copy.zoom_dir) == read_files(finished_run.zoom_dir)


def test_unpublished_steps_are_removed_on_resume(run_directory):
    with simulate_crash(Recording.create(run_directory, SPEC)) as recording:
        record_steps(recording, 1_000)
        recording.write(recording.run.advance(2 * PART_STEPS))
    with Recording.resume(run_directory) as recording:
        recording.apply(Stop())
    assert_same_steps(pd.read_parquet(run_directory.telemetry_dir), get_reference(), slice(1_000))


@pytest.mark.parametrize("progress_lost", [False, True])
def test_a_replay_that_differs_from_the_record_never_overwrites_it(run_copy, progress_lost):
    if progress_lost:
        run_copy.progress_file.unlink()
    shutil.rmtree(run_copy.checkpoints_dir)
    run_copy.manifest_file.write_text(run_copy.manifest_file.read_text().replace('"seed": 3', '"seed": 4'))
    before = read_files(run_copy.zoom_dir)
    with pytest.raises(NotRestorable, match="cannot be recomputed exactly: at step 1,023"):
        rebuild(run_copy, STEPS)
    with Recording.resume(run_copy):
        pass
    assert read_files(run_copy.zoom_dir) == before
    assert_same_steps(pd.read_parquet(run_copy.telemetry_dir), get_reference())
    assert run_copy.progress().exact_until == STEPS


@pytest.mark.parametrize("name", ["commands.jsonl", "samples/obs_std.bin"])
def test_unrecoverable_data_loss_is_reported(run_copy, name):
    (run_copy.path / name).write_bytes(b"")
    with pytest.raises(RunUnreadable, match=f"{name} is missing or damaged"):
        Recording.resume(run_copy)


def test_pruning_keeps_the_newest_checkpoints_and_spaces_the_rest_evenly():
    kept = []
    for step in range(1, 2_001):
        kept.append(step)
        for deleted_step in select_steps_to_delete(kept, 20):
            kept.remove(deleted_step)
    assert len(kept) == 20
    assert kept[-2:] == [1_999, 2_000]
    assert np.diff([0, *kept]).max() <= 2 * 2_000 / 18


def test_old_checkpoints_are_pruned_on_disk(run_directory, monkeypatch):
    monkeypatch.setattr("streamx_core.store.checkpoints.MAX_CHECKPOINTS", 4)
    with Recording.create(run_directory, SPEC) as recording:
        record_steps(recording, 1_200, block_steps=100, checkpoint_every=1)
    assert len(list_checkpoint_steps(run_directory)) == 4
    assert list_checkpoint_steps(run_directory)[-2:] == [1_100, 1_200]
