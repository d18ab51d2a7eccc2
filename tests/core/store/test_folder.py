import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from streamx_core import InputError, RunSpec
from streamx_core.config.commands import SwitchRegime
from streamx_core.store.errors import RunBusy, RunUnreadable
from streamx_core.store.folder import RunFolder
from streamx_core.store.recording import Recording
from streamx_core.store.telemetry import PART_STEPS, Telemetry
from tests.assertions import assert_same_steps
from tests.core.store.reference_run import COMMANDS, SPEC, STEPS, assert_complete, get_reference, record_steps


def test_every_step_sample_and_event_is_recorded(finished_run):
    assert_complete(finished_run)


def test_pandas_and_duckdb_read_the_telemetry_directly(finished_run):
    assert_same_steps(pd.read_parquet(finished_run.telemetry_dir), get_reference())
    returns = get_reference()["episode_return"][~np.isnan(get_reference()["episode_return"])]
    query = f"select count(*), count(episode_return), avg(episode_return) from '{finished_run.telemetry_dir}/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(STEPS, len(returns), pytest.approx(returns.mean()))]


def test_the_directory_uses_standard_file_formats(finished_run):
    manifest = json.loads(finished_run.manifest_file.read_text())
    assert manifest["format"] == 2
    assert RunSpec(**manifest["spec"]) == SPEC
    assert manifest["versions"]["numpy"] == np.__version__
    log = [json.loads(line) for line in finished_run.commands_file.read_text().splitlines()]
    assert [(line["step"], line["command"]["command"]) for line in log] == [
        (step, command["command"]) for step, command in COMMANDS
    ]
    assert load_file(finished_run.checkpoints_dir / f"{STEPS:013d}.safetensors")
    assert len({path.stat().st_mode for path in finished_run.path.rglob("*.*") if path.suffix != ".lock"}) == 1
    suffixes = {path.suffix for path in finished_run.path.rglob("*") if path.is_file()}
    assert suffixes == {".json", ".jsonl", ".parquet", ".safetensors", ".bin", ".lock"}


def test_a_run_can_be_read_while_it_is_written(run_directory):
    with Recording.create(run_directory, SPEC) as recording:
        for stop in (1, 5_000, PART_STEPS, PART_STEPS + 10):
            record_steps(recording, stop)
            reader = RunFolder(run_directory.path)
            assert reader.progress().step == stop
            assert_same_steps(Telemetry(reader).read(stop // 2, stop), get_reference(), slice(stop // 2, stop))


def test_there_is_one_writer_at_a_time(run_directory):
    with Recording.create(run_directory, SPEC):
        assert run_directory.has_writer()
        with pytest.raises(RunBusy, match="being written by another process"):
            Recording.resume(RunFolder(run_directory.path), timeout=0)
    assert not run_directory.has_writer()


def test_a_new_run_overwrites_nothing(finished_run, tmp_path):
    with pytest.raises(InputError, match="already holds a run"):
        Recording.create(RunFolder(finished_run.path), SPEC)
    (tmp_path / "notes.txt").write_text("mine")
    for occupied_path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(InputError, match="not an empty directory"):
            Recording.create(RunFolder(occupied_path), SPEC)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_rejected_scenario_or_command_is_not_stored(run_directory):
    with pytest.raises(InputError, match="CartPole-v1"):
        Recording.create(run_directory, RunSpec(env="CartPol-v1"))
    assert not run_directory.path.exists()
    with Recording.create(run_directory, SPEC) as recording, pytest.raises(InputError, match="inverted"):
        recording.apply(SwitchRegime(regime="invertd"))
    assert run_directory.read_commands() == []


def test_a_newer_format_is_rejected_with_its_version(run_copy):
    run_copy.manifest_file.write_text('{"format": 99, "everything": "else has changed"}')
    with pytest.raises(RunUnreadable, match=r"run format 99.*Upgrade"):
        Recording.resume(run_copy)


def test_a_flipped_bit_is_reported_and_other_parts_stay_readable(run_copy):
    part = Telemetry(run_copy).get_part_path(0)
    data = bytearray(part.read_bytes())
    data[len(data) // 2] ^= 1
    part.write_bytes(data)
    with pytest.raises(RunUnreadable, match=f"{part.name} is missing or damaged"):
        Telemetry(run_copy).read(0, PART_STEPS)
    assert_same_steps(Telemetry(run_copy).read(PART_STEPS, STEPS), get_reference(), slice(PART_STEPS, None))
