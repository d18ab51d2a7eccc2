"""Finds the CSV reading options that reproduce the values recorded by a run stored in format 1."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from streamx_core.compiled.struct import Doubles
from streamx_core.config.run_spec import NONE, SeriesSpec
from streamx_core.errors import InputError, quote_value
from streamx_core.series.loading import Series, load_series, verify_file


def load_format_1_series(spec: SeriesSpec) -> Series:
    """Return the series under the first reading options that match `spec.recorded_means`, or raise `InputError`."""
    verify_file(spec)
    orders = [{}, *({"time": (NONE,), "order": order} for order in ("oldest-first", "newest-first"))]
    cause = ""
    # Columns that share a name cannot be requested, so the default inputs are tried too.
    for inputs, decimal, order in product((spec.inputs, None), (None, ".", ","), orders):
        try:
            attempt = spec.model_copy(update={"inputs": inputs, "decimal": decimal, **order})
            return _verify_recorded_values(load_series(attempt), attempt, spec.inputs or ())
        except InputError as error:
            cause = cause or str(error)
    raise InputError(
        f"this run cannot be continued or repeated: no reading options give the values that it recorded. {cause}"
    )


def _verify_recorded_values(series: Series, spec: SeriesSpec, names: tuple[str, ...]) -> Series:
    """Return `series`, which was read by `spec`, if it has the recorded column `names` and means."""
    table, targets, means = series.table, series.rows[:, series.target], spec.recorded_means or ()
    if series.names != names:
        raise InputError(f"Its columns were {quote_value(', '.join(names))}")
    if mismatch := _describe_mismatch(targets, means):
        raise InputError(mismatch)
    # The means cover only the target. In any column, format 1 took an ambiguous mark as the decimal one.
    marks = {mark for index in table.columns for mark in table.profiles[index].ambiguous_rows}
    if spec.decimal and marks - {spec.decimal}:
        raise InputError("Its columns were read with different decimal marks")
    # If the record fits both directions, rely only on files whose order format 1 is known to have read correctly.
    order = table.order
    is_dated = not any(table.profiles[index].is_numeric for index in order.columns)
    is_known = order.permutation is None and (is_dated or (len(order.columns) == 1 and not order.newest_first))
    if (spec.order or not is_known) and not _describe_mismatch(targets[::-1], means):
        raise InputError("Its record does not show the order in which the rows were read")
    return series


def _describe_mismatch(targets: Doubles, means: Sequence[tuple[int, int, float]]) -> str | None:
    # A coarse record, which has no single steps, holds its means in float32.
    tolerance = 1e-9 if any(stop == start + 1 for start, stop, _ in means[:1]) else 2e-6
    for start, stop, mean in means:
        rewards = targets[np.minimum(np.arange(start, min(stop, len(targets))) + 1, len(targets) - 1)]
        if not start < stop <= len(targets) or abs(rewards.mean() - mean) > tolerance * np.abs(rewards).max():
            return f"The target's mean over steps {start:,} to {stop - 1:,} was {mean:.9g}, and now differs"
    return None
