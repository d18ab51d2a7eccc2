import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from streamx_core import InputError, RunSpec
from streamx_core.config.signals import SIGNALS
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.export import export_file
from streamx_core.store.recording import Recording
from streamx_core.store.telemetry import PART_STEPS, Telemetry
from tests.assertions import assert_same_steps
from tests.core.store.reference_run import SPEC, STEPS, get_reference


def test_parquet_has_every_signal_and_the_regime_by_name(finished_run, run_directory):
    target = run_directory.path / "all.parquet"
    assert export_file(finished_run, target) == STEPS
    table = pd.read_parquet(target)
    assert set(table) == {*SIGNALS, "regime_name"}
    assert_same_steps(table, get_reference())
    changes = table["regime_name"][table["regime_name"] != table["regime_name"].shift()]
    assert changes.to_dict() == {0: "base", 20_000: "inverted", PART_STEPS: "base", 200_001: "=loud"}
    assert pq.read_table(target)["episode_return"].null_count == np.isnan(get_reference()["episode_return"]).sum()


def test_csv_is_exact_and_escapes_formulas(finished_run, run_directory):
    target = run_directory.path / "all.CSV"
    export_file(finished_run, target)
    types = {name: signal.dtype for name, signal in SIGNALS.items()}
    table = pd.read_csv(target, dtype=types, keep_default_na=False, na_values=[""])
    assert_same_steps(table, get_reference())
    assert set(table["regime_name"]) == {"base", "inverted", "'=loud"}


def test_csv_preserves_names_with_special_characters(run_directory, tmp_path):
    name = 'größer, "γ"'
    spec = RunSpec(regimes={name: {}}, schedule=[{"command": "switch_regime", "regime": name}])
    with Recording.create(run_directory, spec) as recording:
        recording.write(recording.run.advance(2))
    export_file(run_directory, tmp_path / "names.csv")
    assert (tmp_path / "names.csv").read_text(encoding="utf-8").startswith('\ufeff"step"')
    assert pd.read_csv(tmp_path / "names.csv")["regime_name"].tolist() == [name, name]


def test_samples_have_a_column_for_each_dimension(finished_run, run_directory):
    export_file(finished_run, run_directory.path / "samples.parquet", samples=True)
    table = pd.read_parquet(run_directory.path / "samples.parquet")
    np.testing.assert_array_equal(table["step"], get_reference().samples["step"])
    np.testing.assert_array_equal(table.filter(regex=r"obs_std_\d"), get_reference().samples["obs_std"])


def test_a_run_without_steps_exports_its_columns(run_directory, tmp_path):
    with Recording.create(run_directory, SPEC):
        for name, read in (("none.csv", pd.read_csv), ("none.parquet", pd.read_parquet)):
            assert export_file(run_directory, tmp_path / name) == 0
            assert read(tmp_path / name).shape == (0, len(SIGNALS) + 1)


def test_a_failed_export_overwrites_nothing(run_copy, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.parquet or \.csv"):
        export_file(run_copy, tmp_path / "table.xlsx")
    with pytest.raises(InputError, match="part of the record"):
        export_file(run_copy, Telemetry(run_copy).get_part_path(0))
    Telemetry(run_copy).get_part_path(PART_STEPS).write_bytes(b"PAR1")
    (tmp_path / "table.csv").write_text("previous export")
    with pytest.raises(RunUnreadable, match=f"{PART_STEPS}.parquet is missing or damaged"):
        export_file(run_copy, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == "previous export"
