"""Files that remain after a kill or a deletion, and paths that must not be written."""

import shutil
import subprocess
import sys

import pytest

from streamx_backend.repositories.runs import RunRepository
from streamx_core import InputError, RunSpec
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.export import Export, export_file
from streamx_core.store.folder import RunFolder
from streamx_core.store.fork_plan import ForkPlan, parse_fork
from streamx_core.store.forks import create_fork
from streamx_core.store.recording import Recording
from streamx_core.store.telemetry import Telemetry

KILLED_AT_START = """
import os, sys
from streamx_core import RunSpec
from streamx_core.store.folder import RunFolder
from streamx_core.store.recording import Recording

Recording.publish = lambda _: os._exit(9)
Recording.create(RunFolder(sys.argv[1]), RunSpec())
"""


@pytest.fixture(scope="module")
def unstarted_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("unstarted")
    assert subprocess.run([sys.executable, "-c", KILLED_AT_START, path], check=False).returncode == 9
    assert (path / "commands.jsonl").exists()
    return path


def test_the_directory_of_an_unstarted_run_is_reused(unstarted_path, run_directory):
    shutil.copytree(unstarted_path, run_directory.path)
    with pytest.raises(RunUnreadable, match="interrupted before its first step"):
        Recording.resume(run_directory)
    with Recording.create(run_directory, RunSpec(seed=5)) as recording:
        recording.write(recording.run.advance(10))
    assert (RunFolder(run_directory.path).spec.seed, run_directory.progress().step) == (5, 10)


def test_other_files_and_a_run_without_its_manifest_are_never_erased(unstarted_path, run_copy, tmp_path):
    shutil.copytree(unstarted_path, tmp_path / "notes")
    (tmp_path / "notes/notes.txt").write_text("mine")
    run_copy.manifest_file.unlink()
    for path in (tmp_path / "notes", run_copy.path):
        with pytest.raises(InputError, match="is not an empty"):
            Recording.create(RunFolder(path), RunSpec())
    RunRepository(tmp_path).remove_incomplete_entries()
    assert [path.name for path in (tmp_path / "notes").iterdir()] == ["notes.txt"]
    assert any(run_copy.telemetry_dir.iterdir())


def test_incomplete_entries_are_removed_unless_they_are_being_written(unstarted_path, run_copy, tmp_path):
    for name in ("abandoned", "starting", ".deleted-1", "experiments/.deleted-2"):
        shutil.copytree(unstarted_path, tmp_path / name)
    (tmp_path / ".deleted-link").symlink_to(run_copy.path)
    lock = RunFolder(tmp_path / "starting").acquire_lock()
    RunRepository(tmp_path).remove_incomplete_entries()
    lock.release()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["experiments", "run", "starting"]
    assert list((tmp_path / "experiments").iterdir()) == []

    temporary_paths = [run_copy.checkpoints_dir / ".tmpAb12Cd", run_copy.telemetry_dir / ".0000000000000.parquet.draft"]
    for temporary_path in temporary_paths:
        temporary_path.write_bytes(b"half")
    with Recording.resume(run_copy):
        assert not any(temporary_path.exists() for temporary_path in temporary_paths)


def test_a_deleted_run_is_not_reported_as_damaged(run_copy, tmp_path):
    plan, export = ForkPlan.from_request(run_copy, parse_fork({})), Export(run_copy, "csv")
    run_copy.path.rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="was deleted or moved while it was being forked"):
        create_fork(plan, run_copy, RunFolder(tmp_path / "fork"))
    with pytest.raises(RunUnreadable, match="its run was deleted or moved"):
        list(export)
    assert not (tmp_path / "fork").exists()


@pytest.mark.parametrize("name", ["data.csv", "DATA.CSV", "telemetry/new.parquet", "zoom/../data.csv"])
def test_an_export_never_writes_into_any_runs_record(finished_run, run_copy, name):
    run_copy.data_file.write_text("the series")
    with pytest.raises(InputError, match="part of the record"):
        export_file(finished_run, run_copy.path / name)
    assert run_copy.data_file.read_text() == "the series"


def test_a_path_with_a_colon_is_not_a_uri(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_directory = RunFolder("kappa:3")
    with Recording.create(run_directory, RunSpec()) as recording:
        recording.write(recording.run.advance(100))
    assert (
        Telemetry(run_directory).count_flushed_steps()
        == export_file(run_directory, run_directory.path / "s3:steps.parquet")
        == 100
    )
