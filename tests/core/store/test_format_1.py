"""Runs in format 1 open, export the same tables, resume and fork."""

import json
import runpy
import shutil
import tomllib

import gymnasium
import numpy as np
import pytest

from streamx_core import Run
from streamx_core.config.commands import Extend, parse_command
from streamx_core.store.checkpoints import iter_checkpoints, list_checkpoint_steps
from streamx_core.store.export import Export
from streamx_core.store.folder import RunFolder
from streamx_core.store.forks import fork
from streamx_core.store.recording import Recording
from streamx_core.store.scenario import format_run_scenario
from streamx_core.store.telemetry import Telemetry
from tests.fixtures.archives import FIXTURE_PLUGIN, extract_archive
from tests.fixtures.record_format_1 import RUNS, hash_columns

SERIES = ["series", "series-marker", "series-compact-dates", "series-thousands"]
NAMES = [*RUNS, *SERIES, "fork"]
# These need kernels that no other quick test compiles.
SLOW = {"mujoco", "action-range", "torch"}
parametrize_runs = pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW)) for n in NAMES]
)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    runpy.run_path(str(FIXTURE_PLUGIN))
    yield extract_archive(1, tmp_path_factory.mktemp("format-1"))
    del gymnasium.registry["FixtureHeater-v0"]


@pytest.fixture
def stored_run(archive, name, tmp_path):
    return RunFolder(shutil.copytree(archive / "runs" / name, tmp_path / name))


def assert_unchanged(run_directory, archive, name):
    expected = json.loads((archive / "expected.json").read_text())[name]
    assert hash_columns(b"".join(Export(run_directory, "parquet"))) == expected["steps"]
    assert hash_columns(b"".join(Export(run_directory, "parquet", samples=True))) == expected["samples"]
    events = [event for event in run_directory.read_events() if event.command.command != "inexact_continuation"]
    # A `set` has gained fields, which are null.
    for event, old in zip(events, expected["events"], strict=True):
        new = event.model_dump(mode="json")
        assert new == old | {"command": dict.fromkeys(new["command"]) | old["command"]}
        assert old["command"].keys() <= new["command"].keys()


@pytest.mark.parametrize("name", NAMES)
def test_run_opens_and_exports_the_same_tables(stored_run, archive, name):
    assert_unchanged(stored_run, archive, name)
    assert stored_run.read_outlook().learner.parts
    assert json.loads(stored_run.manifest_file.read_text())["format"] == 1


@pytest.mark.parametrize("name", NAMES)
def test_checkpoint_checksums_are_valid(stored_run):
    steps = list_checkpoint_steps(stored_run)
    assert steps
    assert [checkpoint.position.step for checkpoint in iter_checkpoints(stored_run, steps[-1])] == steps[::-1]


@parametrize_runs
def test_run_resumes_with_its_history_and_regimes(stored_run, archive, name):
    step, regimes = stored_run.progress().step, stored_run.read_outlook().regimes
    with Recording.resume(stored_run) as recording:
        assert recording.run.step == step
        assert list(recording.run.regimes.items()) == list(regimes.items())
    migrated = RunFolder(stored_run.path)
    assert json.loads(migrated.manifest_file.read_text())["format"] == 2
    # On a processor that rounds differently, the last row of a coarse run is recomputed.
    if migrated.spec.grain == 1 or migrated.progress().exact_until is None:
        assert_unchanged(migrated, archive, name)
    if name not in SERIES[1:]:
        with Recording.resume(migrated) as recording:
            recording.apply(Extend(steps=40))
            recording.write(recording.run.advance(40))
        assert migrated.progress().step == step + 40


@parametrize_runs
def test_fork_continues_as_recorded(stored_run, name, tmp_path):
    step = 2_450 if name == "detected" else 230
    with fork(stored_run.path, tmp_path / "new", step=step, steps=15) as recording:
        block = recording.run.advance(15)
        recording.write(block)
    assert recording.directory.progress().step == step + 15
    if stored_run.spec.grain == 1:
        assert_close_to_record(block, stored_run, step, step + 15)


@parametrize_runs
def test_scenario_reproduces_the_run(stored_run, name):
    scenario = tomllib.loads(format_run_scenario(stored_run, str(stored_run.data_file)))
    assert scenario["steps"] == stored_run.progress().step
    run = Run(scenario)
    block = run.advance(30)
    assert list(run.regimes) == list(stored_run.read_outlook().regimes)[: len(run.regimes)]
    if stored_run.spec.grain == 1:
        assert_close_to_record(block, stored_run, 0, 30)


@pytest.mark.parametrize("name", ["stream-ac"])
def test_a_retried_command_returns_the_original_result(stored_run, archive, name):
    (original,) = [event.evaluation for event in stored_run.read_events() if event.evaluation]
    with Recording.resume(stored_run) as recording:
        result = recording.apply(parse_command({"command": "evaluate", "episodes": 2, "id": "evaluate-1"}))
    assert (result.step, result.evaluation) == (200, original)


def assert_close_to_record(block, run_directory, start, stop):
    """Compare with a tolerance, because the processor that recorded the fixtures may round differently."""
    recorded = Telemetry(run_directory).read(start, stop)
    for signal in ("regime", "reward", "epsilon", "value", "td_error"):
        np.testing.assert_allclose(block[signal], recorded[signal], rtol=1e-2, atol=1e-2, err_msg=signal)
