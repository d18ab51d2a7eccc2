"""Buckets: summaries of consecutive steps that preserve extremes and count non-finite values."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamx_core.config.signals import SignalInfo
from streamx_core.protocol.block import Columns

# float32[bucket][series][field]. The first four fields are those of a websocket frame.
Buckets = NDArray[np.float32]
MINIMUM, MEAN, MAXIMUM, FAULTS, COUNT = range(5)
FIELD_COUNT = 5

# Derived series, not stored in the telemetry: the fraction of steps on which a signal exceeds a threshold.
# Each is its declaration, the signal, and the signal that is the threshold, or None for 1.
_RATES: list[tuple[SignalInfo, str, str | None]] = [
    (
        SignalInfo(
            "overshoot",
            "Step size",
            "overshoot",
            "1 where the critic's update went past its target, else 0.",
            "ξ > 1",
            nan_condition="where ξ is",
        ),
        "xi",
        None,
    ),
    (
        SignalInfo(
            "over_bound",
            "Step size",
            "over the bound",
            "1 where ξ exceeded the optimizer's bound on it, else 0.",
            "ξ > bound",
            nan_condition="where ξ or its bound is",
        ),
        "xi",
        "xi_bound",
    ),
]


def _select_rates(signals: Sequence[SignalInfo]) -> list[tuple[SignalInfo, str, str | None]]:
    """An attached run may lack a rate's operands."""
    names = {None, *(signal.name for signal in signals)}
    return [rate for rate in _RATES if names.issuperset(rate[1:])]


def get_series(signals: Sequence[SignalInfo]) -> list[SignalInfo]:
    """Return the series that buckets summarize: `signals`, followed by the derived rates."""
    return [*signals, *(rate for rate, _, _ in _select_rates(signals))]


def compute_series_values(columns: Columns, signals: Sequence[SignalInfo]) -> NDArray[np.float32]:
    """Return the values of `get_series(signals)` in `columns`, with shape (series, steps)."""
    rates = _select_rates(signals)
    values = np.empty((len(signals) + len(rates), len(columns["step"])), np.float32)
    with np.errstate(over="ignore"):
        for row, signal in zip(values, signals, strict=False):
            row[:] = columns[signal.name]
    for row, (_, name, threshold) in zip(values[len(signals) :], rates, strict=True):
        excess = columns[name] - (columns[threshold] if threshold else 1.0)
        row[:] = excess > 0
        row[np.isnan(excess)] = np.nan
    return values


def compute_buckets(values: NDArray[np.float32], width: int, series: Sequence[SignalInfo]) -> Buckets:
    """Return one bucket per `width` steps of `values`, with shape (series, steps). The last may be incomplete."""
    steps = values.shape[1]
    sizes = np.diff(np.arange(0, steps, width), append=steps)
    if steps == 0:
        return np.empty((0, len(series), FIELD_COUNT), np.float32)
    width = min(width, steps)
    if steps % width:
        values = np.concatenate([values, np.full((len(series), -steps % width), np.nan, np.float32)], axis=1)
    # With the index within a bucket as the first axis, each reduction is a few passes over long rows.
    table = values.reshape(len(series), len(sizes), width).transpose(2, 0, 1).copy()
    is_infinite, infinity_counts = np.isinf(table), np.zeros(table.shape[1:])
    if is_infinite.any():
        table[is_infinite], infinity_counts = np.nan, is_infinite.sum(axis=0)
    buckets, is_nan = np.empty((FIELD_COUNT, *table.shape[1:]), np.float32), np.isnan(table)
    buckets[MINIMUM], buckets[MAXIMUM] = np.fmin.reduce(table), np.fmax.reduce(table)
    buckets[COUNT] = counts = width - is_nan.sum(axis=0, dtype=np.int32)
    buckets[FAULTS] = np.where([[bool(signal.nan_condition)] for signal in series], infinity_counts, sizes - counts)
    table.view(np.int32)[:] *= ~is_nan  # Zeroes the NaNs, several times as fast as a masked assignment.
    with np.errstate(invalid="ignore"):
        buckets[MEAN] = table.sum(axis=0, dtype=np.float64) / counts
    return buckets.transpose(2, 1, 0)


def merge_buckets(buckets: Buckets, group_size: int) -> Buckets:
    """Merge every `group_size` consecutive buckets into one. The last group may be incomplete."""
    if group_size == 1 or len(buckets) == 0:
        return buckets
    starts = np.arange(0, len(buckets), group_size)
    merged = np.empty((len(starts), *buckets.shape[1:]), np.float32)
    counts = buckets[..., COUNT].astype(np.float64)
    totals = np.add.reduceat(counts, starts)
    with np.errstate(invalid="ignore"):
        merged[..., MEAN] = np.add.reduceat(np.where(counts > 0, buckets[..., MEAN] * counts, 0), starts) / totals
    merged[..., MINIMUM] = np.fmin.reduceat(buckets[..., MINIMUM], starts)
    merged[..., MAXIMUM] = np.fmax.reduceat(buckets[..., MAXIMUM], starts)
    merged[..., FAULTS] = np.add.reduceat(buckets[..., FAULTS], starts)
    merged[..., COUNT] = totals
    return merged
