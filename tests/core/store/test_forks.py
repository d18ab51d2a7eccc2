import errno
import shutil
from pathlib import Path

import pytest

from streamx_core.errors import InputError
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.folder import RunFolder
from streamx_core.store.forks import fork
from streamx_core.store.recording import Recording
from streamx_core.store.samples import Samples
from streamx_core.store.telemetry import PART_STEPS, Telemetry
from tests.assertions import assert_same_buckets, assert_same_samples, assert_same_steps
from tests.core.store.reference_run import STEPS, get_reference, simulate_crash


def read_files(run_directory):
    return {path: path.read_bytes() for path in run_directory.path.rglob("*") if path.is_file()}


def finish_run(recording):
    recording.write(recording.run.advance(STEPS - recording.run.step))


def assert_matches_reference(run_directory):
    progress, zoom = run_directory.progress(), ZoomReader(Telemetry(run_directory))
    assert (progress.status, progress.step) == ("finished", STEPS)
    assert_same_steps(Telemetry(run_directory).read(0, STEPS), get_reference())
    assert_same_samples(Samples(run_directory, progress.sample_sizes).read(0, progress.samples), get_reference())
    series_index = [signal.name for signal in zoom.series].index("value")
    assert_same_buckets(zoom.read_buckets(0, STEPS, 4_096)[:, series_index].T, get_reference()["value"], 4_096)


@pytest.mark.parametrize("step", [0, 1_234, PART_STEPS, 177_777, STEPS - 1])
def test_a_fork_without_commands_equals_its_parent_and_does_not_modify_it(finished_run, run_directory, step):
    before = read_files(finished_run)
    with fork(finished_run.path, run_directory.path, step=step, steps=STEPS - step) as recording:
        finish_run(recording)
    assert_matches_reference(run_directory)
    assert read_files(finished_run) == before


def test_a_fork_that_crashed_at_once_resumes_without_its_parent(run_copy, tmp_path):
    with simulate_crash(fork(run_copy.path, tmp_path / "fork", step=140_000, steps=STEPS - 140_000)):
        linked = {path.parent.name for path in (tmp_path / "fork").glob("*/*.*") if path.stat().st_nlink > 1}
    assert linked == {"telemetry", "checkpoints"}
    shutil.rmtree(run_copy.path)
    with Recording.resume(RunFolder(tmp_path / "fork")) as recording:
        assert recording.run.controls.budget == STEPS
        finish_run(recording)
    assert_matches_reference(recording.directory)


def test_a_parent_that_recomputes_its_steps_does_not_write_into_its_forks_files(run_copy, tmp_path):
    with fork(run_copy.path, tmp_path / "fork", step=STEPS - 10, steps=10) as recording:
        finish_run(recording)
    linked = [path for path in recording.directory.zoom_dir.glob("*/*") if path.stat().st_nlink > 1]
    assert len(linked) == 1
    shutil.rmtree(run_copy.checkpoints_dir)
    with Recording.resume(run_copy):
        assert linked[0].stat().st_nlink == 1
    assert_matches_reference(run_copy)
    assert_matches_reference(recording.directory)


def test_files_are_copied_where_they_cannot_be_linked(finished_run, run_directory, monkeypatch):
    def raise_cross_device_error(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", raise_cross_device_error)
    with fork(finished_run.path, run_directory.path, step=STEPS - 10, steps=10) as recording:
        finish_run(recording)
    assert_matches_reference(run_directory)


def test_a_fork_never_overwrites_and_leaves_nothing_when_the_parent_is_damaged(run_copy, tmp_path):
    with pytest.raises(InputError, match="already holds a run"):
        fork(run_copy.path, run_copy.path)
    Telemetry(run_copy).get_part_path(0).unlink()
    with pytest.raises(RunUnreadable, match=r"0000000000000\.parquet is missing"):
        fork(run_copy.path, tmp_path / "fork")
    assert not (tmp_path / "fork").exists()
