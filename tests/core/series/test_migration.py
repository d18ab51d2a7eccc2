"""A run stored in format 1 continues on the values that it recorded, even where those were misread."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamx_core import InputError, Run, load_scenario
from streamx_core.config.run_spec import SeriesOptions, SeriesSpec, format_scenario_toml, parse_spec
from streamx_core.envs.series_env import resolve_series
from streamx_core.store.folder import RunFolder
from streamx_core.store.recording import Recording
from streamx_core.store.series_file import migrate_series_fields

VALUES = (20 + 5 * np.sin(np.arange(300) / 7)).round(1)


@pytest.fixture(scope="module")
def stored_runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).parents[2] / "fixtures" / "format-1.tar.xz") as archive:
        archive.extractall(directory, [member for member in archive if "runs/series" in member.name])
    return directory / "runs"


def migrate_spec(directory):
    fields = json.loads((directory / "run.json").read_text())["spec"]
    series = {name: value for name, value in fields["series"].items() if name not in SeriesOptions.model_fields}
    return parse_spec(
        fields | {"series": migrate_series_fields(series, directory) | {"file": str(directory / "data.csv")}}
    )


@pytest.mark.parametrize("name", ["series", "series-marker", "series-compact-dates", "series-thousands"])
def test_the_scenario_of_a_stored_run_repeats_it(stored_runs, name, tmp_path):
    recorded = pd.read_parquet(stored_runs / name / "telemetry")
    (tmp_path / "run.toml").write_text(format_scenario_toml(migrate_spec(stored_runs / name)))
    run = Run(load_scenario(tmp_path / "run.toml"))
    assert run.advance(len(recorded))["reward"].tolist() == recorded["reward"].tolist()
    assert run.spec.series.recorded_means is None
    assert None not in dict(run.spec.series.options).values()


@pytest.mark.parametrize(
    "fields",
    [
        {"grain": 64},
        {"grain": 512},
        {"schedule": [{"at": 0, "command": "switch_regime", "regime": "negated_rewards"}]},
        {"schedule": [{"at": 0, "command": "switch_regime", "regime": "big_rewards", "over": 50}]},
        {"grain": 64, "schedule": [{"at": 10, "command": "switch_regime", "regime": "big_rewards"}]},
    ],
)
def test_a_backward_reading_is_recovered_at_any_grain_and_in_any_regime(fields, tmp_path):
    days = pd.date_range("2023-12-01", periods=300)
    pd.DataFrame({"Month": days.month, "Year": days.year, "v": VALUES}).to_csv(tmp_path / "in.csv", index=False)
    series = {"file": str(tmp_path / "in.csv"), "target": "v", "inputs": [], "order": "newest-first"}
    with Recording.create(RunFolder(tmp_path / "run"), parse_spec({"series": series, **fields})) as recording:
        recording.write(recording.run.advance(200))
    assert resolve_series(migrate_spec(tmp_path / "run").series).rows.ravel().tolist() == VALUES[::-1].tolist()


def test_an_ambiguous_mark_in_an_input_stays_decimal(tmp_path):
    (tmp_path / "in.csv").write_text("x;v\n1,234;1\n2,345;2\n3,456;4\n")
    spec = SeriesSpec(
        file=str(tmp_path / "in.csv"), target="v", inputs=["x", "v"], recorded_means=[(0, 1, 2), (1, 2, 4)]
    )
    assert resolve_series(spec).rows[:, 0].tolist() == [1.234, 2.345, 3.456]


@pytest.mark.parametrize(
    ("means", "cause"), [([(0, 1, 7), (1, 2, 8)], "steps 0 to 0 was 7"), ([], "not show the order")]
)
def test_a_record_that_selects_no_reading_is_rejected(means, cause, tmp_path):
    (tmp_path / "in.csv").write_text("day,v\n20240103,1\n20240102,2\n20240101,4\n")
    with pytest.raises(InputError, match=f"cannot be continued.*{cause}"):
        resolve_series(SeriesSpec(file=str(tmp_path / "in.csv"), target="v", inputs=["v"], recorded_means=means))
