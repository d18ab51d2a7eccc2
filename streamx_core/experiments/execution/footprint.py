"""Estimates of an experiment's memory, so that one which cannot fit is rejected before its first step."""

from collections.abc import Sequence

from streamx_core.experiments.grid import Cell, count_bins
from streamx_core.experiments.plan import Arm

# A `BinnedMean` has an edge, a sum and a weight for each bin, and a seed's points are copied for sending.
_BYTES_PER_BIN, _BYTES_PER_SENT_POINT = 24, 8
_BYTES_PER_TRUNK_SAMPLE = 8
# Accumulators, one seed's file, and a line's three lists of Python floats with their JSON.
_BYTES_PER_REPORTED_POINT = 200
# A value and its censoring flag, and the differences that are taken from it.
_BYTES_PER_VALUE = 20


def estimate_trial_bytes(arms: Sequence[Arm]) -> int:
    """Return the memory of a worker's measurements for one seed of `arms`, which share a trunk."""
    samples = {repr(value): min(value.last, arm.fork) for arm in arms for value in arm.cell.from_trunk.values()}
    bin_count = sum(count_bins(measure) for arm in arms for measure in arm.cell.measures.values())
    curve_bytes = sum(_count_points(arm.cell) for arm in arms) * (_BYTES_PER_BIN + _BYTES_PER_SENT_POINT)
    return bin_count * _BYTES_PER_BIN + curve_bytes + sum(samples.values()) * _BYTES_PER_TRUNK_SAMPLE


def estimate_analysis_bytes(arms: Sequence[Arm], seed_count: int) -> int:
    value_count = seed_count * sum(len(arm.cell.measures) + len(arm.cell.from_trunk) + 2 for arm in arms)
    return value_count * _BYTES_PER_VALUE + sum(_count_points(arm.cell) for arm in arms) * _BYTES_PER_REPORTED_POINT


def _count_points(cell: Cell) -> int:
    return sum(curve.points * (2 if curve.reference else 1) for curve in cell.curves.values())
