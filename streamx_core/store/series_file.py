"""Copies a series' CSV file, and migrates the options with which a format-1 run read it."""

import filecmp
import json
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamx_core.config.run_spec import NONE, SeriesSpec
from streamx_core.errors import InputError
from streamx_core.store.files import get_numbered_path, replace_atomically

# Recorded means are computed over the start of the record, in ranges that end at these rows.
_RANGE_ENDS = (1, 2, 4, 16, 64, 256, 1_024, 4_096, 16_384, 131_072)
# In a format-1 zoom file: the series derived from the signals, the fields of a bucket, and two of their indices.
_RATE_COUNT, _FIELD_COUNT, _MEAN, _COUNT = 2, 5, 1, 4


def copy_series(series: SeriesSpec, target: Path) -> None:
    """Copy the file of `series` to `target`, or raise `InputError` if `target` has different contents.

    It is not linked, because the user may edit either file later.
    """
    from streamx_core.series.loading import verify_file

    if target.exists():
        verify_file(series)
        if not filecmp.cmp(series.file, target, shallow=False):
            raise InputError(f"{target} already exists, and is not this run's data. Choose another name")
    else:
        with replace_atomically(target) as temporary_path, temporary_path.open("wb") as file:
            verify_file(series, file.write)


def migrate_series_fields(fields: dict[str, Any], run_directory: Path) -> dict[str, Any]:
    """Return a format-1 `spec.series` with its recorded columns and `recorded_means`.

    The CSV file is not read here. `resolve_series` later selects the reading options that reproduce these means.
    """
    manifest = json.loads((run_directory / "run.json").read_bytes())
    means: list[tuple[int, int, float]] = []
    # A damaged record must not hide the run from the list. It is reported when the run is opened.
    with suppress(OSError, ValueError, LookupError, pa.ArrowException):
        means = _compute_recorded_means(run_directory, manifest)
    inputs = manifest["environment"]["observation_labels"]
    return {**fields, "inputs": inputs, "missing": [NONE], "recorded_means": means}


def _compute_recorded_means(directory: Path, manifest: dict[str, Any]) -> list[tuple[int, int, float]]:
    rewards, regimes, counts = _read_first_rows(directory, manifest)
    edges = np.r_[0, counts.cumsum()].astype(int)
    shifts = [regime["reward"] for regime in json.loads((directory / "outlook.json").read_bytes())["regimes"].values()]
    gains, offsets = np.array([(shift["sign"] * shift["scale"], shift["shift"]) for shift in shifts])[regimes].T
    is_usable = (regimes >= 0) & (gains != 0) & np.isfinite(rewards)
    if (gains != 1).any() or offsets.any():
        # During a drift, the reward is between two regimes.
        with (directory / "events.jsonl").open("rb") as lines:
            for event in map(json.loads, lines):
                if event["step"] > edges[-1]:
                    break
                if duration := event["command"].get("over"):
                    is_usable &= (edges[1:] <= event["step"]) | (edges[:-1] > event["step"] + duration)
    rows = np.flatnonzero(is_usable)
    rows = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)[0]
    groups = [rows[start:stop] for start, stop in pairwise((0, *_RANGE_ENDS)) if start < len(rows)]
    means = (np.average((rewards[group] - offsets[group]) / gains[group], weights=counts[group]) for group in groups)
    return [
        (int(edges[group[0]]), int(edges[group[-1] + 1]), float(mean))
        for group, mean in zip(groups, means, strict=True)
    ]


def _read_first_rows(directory: Path, manifest: dict[str, Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return each row's mean reward, regime index (−1 if it has several) and step count."""
    names, grain = [signal["name"] for signal in manifest["signals"]], manifest["spec"].get("grain", 1)
    if grain > 1:
        values = np.fromfile(get_numbered_path(directory / "zoom" / str(grain), 0, ".bin"), np.float32).astype(float)
        buckets = values.reshape(-1, len(names) + _RATE_COUNT, _FIELD_COUNT)
        reward, (low, _, high, *_) = buckets[:, names.index("reward")], buckets[:, names.index("regime")].T
        return reward[:, _MEAN], np.where(low == high, low, -1).astype(int), reward[:, _COUNT]
    if (tail := get_numbered_path(directory / "tail", 0, ".bin")).exists():
        dtype = np.dtype([(signal["name"], signal["dtype"]) for signal in manifest["signals"]])
        table = np.memmap(tail, dtype, "r", shape=tail.stat().st_size // dtype.itemsize)
    else:
        with get_numbered_path(directory / "telemetry", 0, ".parquet").open("rb") as file:
            table = pq.ParquetFile(file).read(["step", "reward", "regime"], use_threads=False)
    # After a power failure, a file can end in zeros.
    row_count = np.append(np.asarray(table["step"]) != np.arange(len(table)), True).argmax()
    return np.array(table["reward"])[:row_count], np.array(table["regime"])[:row_count], np.ones(row_count)
