"""Runs recorded with `grain` > 1, compared with every step of the same run in memory."""

import shutil

import numpy as np
import pandas as pd
import pytest

from streamx_core.config.run_spec import parse_spec
from streamx_core.config.signals import SIGNALS
from streamx_core.errors import InputError, NotRestorable
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.buckets import COUNT
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.export import export_file
from streamx_core.store.folder import RunFolder, write_document
from streamx_core.store.forks import fork
from streamx_core.store.recording import Recording
from streamx_core.store.replay import rebuild
from streamx_core.store.telemetry import Telemetry
from tests.assertions import assert_same_buckets
from tests.core.store.reference_run import SPEC, STEPS, get_reference, record_steps, simulate_crash


def make_spec(grain):
    return SPEC.model_copy(update={"grain": grain})


@pytest.fixture(scope="module", params=[64, 4096])
def coarse_run(request, tmp_path_factory):
    run_directory = RunFolder(tmp_path_factory.mktemp("coarse"))
    with Recording.create(run_directory, make_spec(request.param)) as recording:
        record_steps(recording, STEPS)
    return RunFolder(run_directory.path)


def read_rows(run_directory):
    return pd.read_parquet(run_directory.telemetry_dir)


def measure_record_bytes(run_directory):
    subdirectories = (
        run_directory.telemetry_dir,
        run_directory.tail_dir,
        run_directory.zoom_dir,
        run_directory.samples_dir,
    )
    return sum(
        path.stat().st_size for subdirectory in subdirectories for path in subdirectory.rglob("*") if path.is_file()
    )


def test_rows_keep_every_signals_extremes_in_less_space(coarse_run, finished_run):
    table, grain = read_rows(coarse_run), coarse_run.spec.grain
    assert list(table["step"]) == list(range(0, STEPS, grain))
    assert (table["steps"].sum(), table["faults"].sum()) == (STEPS, 0)
    assert table["episode_return_count"].sum() == np.isfinite(get_reference()["episode_return"]).sum()
    for name in SIGNALS.keys() - {"step"}:
        assert_same_buckets(
            [table[f"{name}_{statistic}"] for statistic in ("min", "mean", "max")], get_reference()[name], grain
        )
    assert measure_record_bytes(coarse_run) < measure_record_bytes(finished_run) / {64: 2, 4096: 50}[grain]
    with pytest.raises(InputError, match="no individual steps"):
        Telemetry(coarse_run).read(0, 1)


@pytest.mark.parametrize("factor", [1, 2, 8, 64])
def test_wider_buckets_match_the_steps(coarse_run, factor):
    zoom, width = ZoomReader(Telemetry(coarse_run)), coarse_run.spec.grain * factor
    series_index = [series.name for series in zoom.series].index("td_error")
    assert_same_buckets(zoom.read_buckets(0, STEPS, width)[:, series_index].T, get_reference()["td_error"], width)


def test_an_export_names_the_regime_of_each_row_that_has_only_one(coarse_run, tmp_path):
    assert export_file(coarse_run, tmp_path / "rows.csv") == len(read_rows(coarse_run))
    names = pd.read_csv(tmp_path / "rows.csv")["regime_name"]
    assert list(names.dropna().unique()) == ["base", "inverted", "'=loud"]
    assert list(names.index[names.isna()]) == [step // coarse_run.spec.grain for step in (20_000, 200_001)]
    export_file(coarse_run, tmp_path / "rows.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "rows.parquet").drop(columns="regime_name"), read_rows(coarse_run)
    )


def test_the_partial_row_is_published_and_crashes_leave_the_same_rows(coarse_run, run_directory):
    with simulate_crash(Recording.create(run_directory, coarse_run.spec)):
        pass
    for stop, checkpoint_every in ((1_301, 1), (77_777, 3), (77_780, 99), (262_150, 2)):
        with simulate_crash(Recording.resume(run_directory)) as recording:
            record_steps(recording, stop, checkpoint_every=checkpoint_every)
        assert ZoomReader(Telemetry(run_directory)).read_buckets(0, stop, 2**20)[0, 0, COUNT] == stop
    with Recording.resume(run_directory) as recording:
        record_steps(recording, STEPS)
    pd.testing.assert_frame_equal(read_rows(run_directory), read_rows(coarse_run), check_exact=True)


@pytest.mark.parametrize("step", [0, 4_096, 100_003, STEPS - 5])
def test_a_fork_from_inside_a_row_has_its_parents_rows(coarse_run, run_directory, step):
    with fork(coarse_run.path, run_directory.path, step=step, steps=STEPS - step):
        pass
    assert (read_rows(run_directory)["steps"].sum() if step else 0) == step
    with Recording.resume(run_directory) as recording:
        recording.write(recording.run.advance(STEPS - step))
    pd.testing.assert_frame_equal(read_rows(run_directory), read_rows(coarse_run), check_exact=True)


def test_a_replay_that_differs_from_the_rows_is_detected(coarse_run, run_directory, tmp_path):
    shutil.copytree(coarse_run.path, run_directory.path)
    changed_spec = coarse_run.spec.model_copy(update={"critic_kappa": 2.001})
    write_document(run_directory.manifest_file, coarse_run.manifest.model_copy(update={"spec": changed_spec}))
    shutil.rmtree(run_directory.checkpoints_dir)
    with pytest.raises(NotRestorable, match="in the row from step 0, the minimum of"):
        rebuild(run_directory, 10_000)
    export_file(run_directory, tmp_path / "rows.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "rows.parquet").drop(columns="regime_name"), read_rows(coarse_run)
    )


def test_lost_rows_are_reported_by_their_file(coarse_run, run_directory, tmp_path):
    shutil.copytree(coarse_run.path, run_directory.path)
    shutil.rmtree(run_directory.zoom_dir)
    for operation in (Recording.resume, lambda run_directory: export_file(run_directory, tmp_path / "rows.csv")):
        with pytest.raises(RunUnreadable, match=f"zoom/{coarse_run.spec.grain}/"):
            operation(run_directory)


@pytest.mark.parametrize("grain", [0, 100, True, "many"])
def test_an_unsupported_grain_is_rejected(grain):
    with pytest.raises(InputError, match=r"grain: (should be 1, 64, 512 or 4096|expected a number)"):
        parse_spec({"grain": grain})
