"""Infers the chronological order of the rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamx_core.config.run_spec import SeriesOptions
from streamx_core.series.numbers import CellError, Doubles
from streamx_core.series.times import DAY, HOUR, MONTH, UNITS, YEAR

ORDER_ADVICE = "or set --order oldest-first or --order newest-first"
TimeCandidates = Mapping[int, list[Doubles]]


class RowOrder(NamedTuple):
    columns: list[int]  # The time columns, from coarse to fine.
    newest_first: bool = False
    permutation: np.ndarray | None = None  # Set if periods are in one order, and the rows within them in the other.
    repeat_count: int = 0
    error: CellError | None = None  # Why the time does not determine the order.

    @property
    def rows(self) -> np.ndarray | slice:
        return slice(None, None, -1 if self.newest_first else 1) if self.permutation is None else self.permutation


def choose_order(candidates: TimeCandidates, units: Mapping[int, str], options: SeriesOptions) -> RowOrder:
    """Infer the order from the time columns in `units`. `options.order` overrides an unclear or opposite result."""
    by_unit, orders = sorted(units, key=lambda index: list(UNITS).index(units[index])), [RowOrder([])]
    for primary in sorted(by_unit, key=lambda index: UNITS[units[index]][-1] > 0):
        unit, values = units[primary], candidates[primary][0]
        if not options.time and (unit in ("minute", "second") or (orders[0].error and unit != "date")):
            continue
        finer = [i for i in by_unit if i != primary] if options.time else by_unit[by_unit.index(primary) :]
        attempts = [_evaluate_columns(times, [primary], finer, candidates, units) for times in candidates[primary]]
        valid = [order for order in attempts if not order.error]
        failed = max(attempts, key=lambda order: order.error.args[0] if order.error else 0)
        if options.time or (valid and valid[0].repeat_count < len(values) - 1):
            orders = valid or [failed]
            break
        # Other numbers that are out of order are inputs, such as a duration named "time".
        is_time = unit == "date" or (unit in ("year", "month") and len(failed.columns) > 1)
        if not orders[0].error and (is_time or (np.nanmedian(values) > 1e4 and _is_trending(values))):
            orders = [failed]
    first = orders[0]
    if options.order:
        forced = RowOrder(first.columns, options.order == "newest-first", error=CellError() if first.columns else None)
        return next((item for item in orders if not item.error and item.newest_first == forced.newest_first), forced)
    if len({(candidate.newest_first, candidate.permutation is None) for candidate in orders}) > 1:
        row = (np.abs(np.subtract(*candidates[first.columns[0]])) > 0).argmax()
        raise CellError(row, first.columns[0], f"could have the day or the month first. Use ISO dates, {ORDER_ADVICE}")
    if first.error:
        raise first.error
    return first


def _evaluate_columns(
    primary: Doubles, columns: list[int], finer: list[int], candidates: TimeCandidates, units: Mapping[int, str]
) -> RowOrder:
    """Add the `finer` columns that refine the times in `primary` to `columns`, and return the resulting order."""
    for row in np.flatnonzero(np.isinf(primary))[:1]:
        return RowOrder(
            columns, error=CellError(row, columns[0], f"is not a date like the others. Fix it, {ORDER_ADVICE}")
        )
    _, seconds, origin, period = UNITS[units[columns[0]]]
    times, is_known = (primary - origin) * seconds, ~np.isnan(primary)
    if is_cyclic := period > 0 and not (primary > period).any():
        times[is_known] = np.unwrap(times[is_known], period=period * seconds)
    if is_known.mean() <= 0.5:
        times = fill_forward(times)  # A merged cell has its date only in the first row.
    for index in finer:
        part, unit, adopted = candidates[index][0], units[index], [units[candidate] for candidate in columns]
        if np.isinf(part).any() or index in columns or (unit in ("quarter", "week") and "month" in adopted):
            continue
        is_tie, (_, seconds, origin, period) = np.diff(times) == 0, UNITS[unit]
        if (is_tie & (np.abs(np.diff(part)) > 0)).any() or (unit in ("month", "day") and adopted[0] == "year"):
            if unit != "day" and np.nanmax(part) > period:
                # The scale is unknown, as in 930 for 9:30, so the part is fitted into the smallest step so far.
                low, step = np.nanmin(part), np.nanmin(np.abs(np.diff(times)), where=~is_tie, initial=DAY)
                part, origin, seconds = (part - low) * step / (np.nanmax(part) - low + 1), 0, 1
            times += (part - origin) * seconds
            columns.append(index)
    return _evaluate_times(times, columns, is_cyclic)


def _evaluate_times(times: Doubles, columns: list[int], is_cyclic: bool) -> RowOrder:
    is_known = ~np.isnan(times)
    steps = np.diff(times := times if is_known.all() else times[is_known])
    order = RowOrder(columns, bool((steps < 0).sum() > (steps > 0).sum()), None, int((steps == 0).sum()))
    steps *= -1 if order.newest_first else 1
    if len(faults := np.flatnonzero(steps < 0)):
        # Once a year, at night, clocks go back by an hour minus one step.
        median_step, fault_times = np.median(steps), times[faults + 1]
        is_seasonal = (fault_times % DAY <= 4 * HOUR) & (np.abs(np.diff(fault_times, prepend=np.inf)) > YEAR / 2)
        faults = faults[~(is_seasonal & (np.abs(median_step - steps[faults] - HOUR) <= median_step / 2))]
    # One row on its own is more likely a typing error than a block. The offset is for hours from 1 to 24.
    if is_known.all() and (np.diff(faults, prepend=-1, append=len(steps)) > 1).sum() > 1:
        for size, offset in ((DAY, 0), (DAY, 1), (MONTH, 0), (YEAR, 0), (HOUR, 0)):
            if np.array_equal(np.diff((times - offset) // size) != 0, steps < 0):
                return order._replace(newest_first=not order.newest_first, permutation=times.argsort(kind="stable"))
    reason = "is out of order. Sort the rows by time"
    if len(faults) == 0 and order.newest_first and 2 * order.repeat_count >= len(steps):
        faults, reason = np.flatnonzero(steps == 0), "repeats. Name the finer time column too, with --time"
    elif len(faults) == 0 or (is_cyclic and _is_trending(times)):
        return order
    return RowOrder(
        columns, error=CellError(np.flatnonzero(is_known)[faults[0] + 1], columns[0], f"{reason}, {ORDER_ADVICE}")
    )


def _is_trending(times: Doubles) -> bool:
    steps = np.diff(times[np.isfinite(times)])
    return bool(max((steps > 0).sum(), (steps < 0).sum()) > 0.75 * np.count_nonzero(steps))


def fill_forward(values: Doubles) -> Doubles:
    """Replace each NaN with the last value before it, if there is one."""
    sources = np.where(np.isnan(values), 0, np.arange(len(values), dtype=np.int32))
    return values[np.maximum.accumulate(sources, out=sources)]
