"""Writes results.parquet, with one row per seed and branch."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamx_core.experiments.definition import DIVERGED, MEAN_RETURN
from streamx_core.experiments.plan import Arm
from streamx_core.experiments.results import Results
from streamx_core.store.files import replace_atomically

_ROW_GROUP_SIZE = 50_000


def write_table(results: Results, path: Path) -> None:
    seeds_per_group = _ROW_GROUP_SIZE // len(results.arms)
    schema = _build_rows(results, slice(0, 1)).schema
    # Arrow gets an open file, because it reads a path such as "kappa:3/…" as a URI.
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("wb") as file,
        pq.ParquetWriter(file, schema) as writer,
    ):
        for start in range(0, len(results.seeds), seeds_per_group):
            writer.write_table(_build_rows(results, slice(start, start + seeds_per_group)))


def _build_rows(results: Results, seed_indices: slice) -> pa.Table:
    arms, seeds = results.arms, results.seeds[seed_indices]

    def tile_arm_values(values: list[Any]) -> pa.Array:
        if any(isinstance(value, str) for value in values):
            values = [None if value is None else str(value) for value in values]
        return pa.array(values * len(seeds))

    def flatten_array(values: NDArray[Any], arrow_type: pa.DataType | None = None) -> pa.Array:
        """Flatten an (arms, seeds) array in seed-major order. NaN becomes null."""
        return pa.array(values[:, seed_indices].T.ravel(), arrow_type, from_pandas=True)

    columns = {"seed": pa.array(np.repeat(seeds, len(arms))), "branch": tile_arm_values([arm.name for arm in arms])}
    columns |= {
        "family": tile_arm_values([arm.family for arm in arms]),
        "cell": tile_arm_values([arm.cell.name for arm in arms]),
    }
    columns["shifted"] = tile_arm_values([arm.shifted for arm in arms])
    aliases: dict[str, pa.Array] = {}
    for name, values in results.values.items():
        columns[name] = flatten_array(values)
        if any(cell.measures[name].statistic == "recovery" for cell in results.plan.cells):
            columns[f"{name} censored"] = flatten_array(results.censored[name])
        # Keep the user's name as a column alias, except for "mean return", which could denote either mean.
        source = results.plan.variants.measures[name].source
        if source not in results.values and source.casefold() != MEAN_RETURN:
            aliases.setdefault(source, columns[name])
    columns |= {
        DIVERGED: flatten_array(results.diverged),
        "diverged_at": flatten_array(results.diverged_at, pa.int64()),
    }
    columns["error"] = flatten_array(results.errors, pa.string())
    variables = [_get_variables(arm) for arm in arms]
    for name in dict.fromkeys(name for arm_variables in variables for name in arm_variables):
        columns[name] = tile_arm_values([arm_variables.get(name) for arm_variables in variables])
    return pa.table(columns | {name: flatten_array(values) for name, values in results.from_trunk.items()} | aliases)


def _get_variables(arm: Arm) -> dict[str, Any]:
    """Return numbers as they are, and any other value by its label."""
    labels = arm.cell.labels | arm.labels | arm.tuned
    return {
        name: arm.variables[name] if type(arm.variables[name]) in (int, float) else label
        for name, label in labels.items()
    }
