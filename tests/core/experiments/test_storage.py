"""An experiment's directory: older formats, reuse, and the limits on disk and memory."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from streamx_core import InputError, limits
from streamx_core.experiments.analysis import analyse, iter_findings_json
from streamx_core.experiments.findings import Findings
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.moments import SeedMoments
from streamx_core.experiments.reporting.table import write_table
from streamx_core.experiments.runner import StoredResultsWarning, run_experiment
from streamx_core.experiments.statistics import compute_interval, compute_sample_interval
from tests.core.experiments.small import WEIGHTED, make_small_experiment
from tests.fixtures.archives import extract_archive

# The release that wrote format 1 used the wording on the left.
WORDING_CHANGES = {
    "so a better one may lie beyond": "so the optimum may be outside the range",
    "The shift is not shown to have bitten": "No effect of the shift was detected",
    "this may say little about shifts: against": "the results may say little about adaptation: compared with",
    "against keep, these are": "compared with keep, these branches are",
    "How far the lowest stretch of raw_return in steps 0 to 400 is below its level over steps −50 to 0": (
        "The mean of raw_return over steps −50 to 0 minus its lowest bin mean in steps 0 to 400"
    ),
    "first fall": "first drop",
    "is back near its level": "returns near its mean",
    "never is counts up to the end": "never recovers is censored at the end",
    "mean return": WEIGHTED,
    "of raw_return": "of length-weighted return",
    '"Return"': '"Return (length-weighted)"',
}


@pytest.fixture
def format_1(tmp_path):
    return ExperimentFolder(extract_archive(1, tmp_path) / "experiments/critic-reset")


def flatten(value):
    if isinstance(value, dict | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in flatten(item)]
    return [value]


def test_format_1_has_the_same_numbers_under_unambiguous_names(format_1, tmp_path):
    text = (tmp_path / "expected-findings.json").read_text()
    for old, new in WORDING_CHANGES.items():
        text = text.replace(old, new)
    expected = Findings.model_validate_json(text)
    results = format_1.results()
    assert flatten(analyse(results).model_dump()) == pytest.approx(flatten(expected.model_dump()))
    write_table(results, tmp_path / "again.parquet")
    stored = pq.read_table(format_1.table_file).rename_columns({"mean return": WEIGHTED})
    assert pq.read_table(tmp_path / "again.parquet").equals(stored)
    assert format_1.scenario(1, "tuned").scale_actions is False


def test_format_1_is_reported_but_not_added_to(format_1):
    experiment, manifest = format_1.read_manifest().experiment, format_1.manifest_file.read_bytes()
    with pytest.raises(InputError, match="did not record its code"):
        run_experiment(experiment.model_copy(update={"seeds": 4}), format_1.path)
    with pytest.warns(StoredResultsWarning, match="stored results"):
        assert run_experiment(experiment, format_1.path).seeds == [0, 1, 2]
    assert WEIGHTED in format_1.report_file.read_text()
    assert format_1.manifest_file.read_bytes() == manifest


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "experiment.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match=r"experiment format 99.*Upgrade"):
        ExperimentFolder(tmp_path).results()


def test_fewer_seeds_do_not_replace_a_fuller_report(run_small_experiment):
    findings, directory = run_small_experiment(seeds=3)
    report = directory.report_file.read_bytes()
    with pytest.warns(StoredResultsWarning, match="already has 3 seeds"):
        assert run_experiment(make_small_experiment(seeds=1), directory.path) == findings
    assert directory.report_file.read_bytes() == report


@pytest.mark.parametrize("file_names", [[], ["writer.lock"], ["writer.lock", ".experiment.json.draft"]])
def test_a_directory_left_by_an_early_kill_is_reused(file_names, tmp_path, in_process, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = Path("kappa:3")
    directory.mkdir()
    for name in file_names:
        (directory / name).write_text("{")
    run_experiment(make_small_experiment(seeds=1), directory)
    assert pq.read_table(tmp_path / directory / "results.parquet").num_rows == 3


def test_the_disk_floor_stops_an_experiment_and_keeps_its_seeds(tmp_path, in_process, monkeypatch):
    def fill_disk(progress):
        monkeypatch.setenv("STREAMX_DISK_FLOOR_MB", str(10**12))

    directory = ExperimentFolder(tmp_path / "out")
    with pytest.raises(OSError, match="STREAMX_DISK_FLOOR_MB"):
        run_experiment(make_small_experiment(), directory.path, on_progress=fill_disk)
    assert (directory.progress().status, directory.progress().seeds_done) == ("failed", 1)
    with pytest.raises(OSError, match="STREAMX_DISK_FLOOR_MB"):
        run_experiment(make_small_experiment(), tmp_path / "other")
    assert not (tmp_path / "other").exists()
    monkeypatch.delenv("STREAMX_DISK_FLOOR_MB")
    assert run_experiment(None, directory.path).seeds == [0, 1, 2]


@pytest.mark.parametrize(
    "changes",
    [
        {"curves": {str(index): {"points": 500} for index in range(10)}},
        {"horizon": 10_000, "measures": {str(index): {"statistic": "dip", "smooth": 1} for index in range(20)}},
        {"trunk": {"steps": 10, "schedule": [{"command": "evaluate", "at": 10**6}] * 2_000}},
    ],
    ids=["curves", "measures", "schedule"],
)
def test_an_experiment_that_cannot_fit_is_rejected_at_once(changes, tmp_path, in_process, monkeypatch):
    monkeypatch.setattr(limits, "get_available_memory", lambda: 200 * 10**6)
    with pytest.raises(InputError, match=r"needs about [\d.]+ GB of memory"):
        run_experiment(
            make_small_experiment(branches={"keep": {}, "b": {"grid": {"k": list(range(100))}}}, **changes),
            tmp_path / "out",
        )
    assert not (tmp_path / "out").exists()


def test_the_memory_of_findings_does_not_grow_with_the_seeds(run_small_experiment):
    findings, directory = run_small_experiment(seeds=1, curves={str(index): {"points": 500} for index in range(10)})
    assert Findings.model_validate_json(b"".join(iter_findings_json(directory.results()))) == findings

    def measure_peak(seed_count):
        directory.write_manifest(directory.read_manifest().model_copy(update={"experiment": experiment}))
        for seed in range(1, seed_count):
            directory.write_seed(seed, outcomes)
        tracemalloc.start()
        assert len(directory.results().seeds) == seed_count
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    experiment, outcomes = directory.read_manifest().experiment.model_copy(update={"seeds": 50}), directory.read_seed(0)
    baseline_peak = measure_peak(5)
    assert measure_peak(50) < 1.2 * baseline_peak


def test_running_moments_equal_those_of_all_the_values_at_once():
    values = 1e6 + np.random.default_rng(0).normal(size=(20, 4))
    values[3:, 0] = values[:, 1] = np.nan
    moments = SeedMoments.from_size(4)
    for row in values:
        moments.add(row)
    moments.add(values[0], np.array([2, 2, 2, 2]))
    np.testing.assert_allclose(
        compute_interval(moments), compute_sample_interval(values[[*range(20), 0, 0]]), rtol=1e-12
    )
