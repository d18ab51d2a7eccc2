"""The telemetry of a run with `grain` > 1: its finest buckets, as tables with one row per bucket."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from streamx_core.config.signals import SIGNALS, SignalInfo
from streamx_core.protocol.block import Columns
from streamx_core.store import parquet
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.buckets import COUNT, FAULTS, MAXIMUM, MEAN, MINIMUM, compute_buckets, compute_series_values
from streamx_core.store.files import link_or_copy, replace_atomically, split_range
from streamx_core.store.telemetry import WriteTask

PART_ROWS = 4_096

_STATISTICS = {"min": MINIMUM, "mean": MEAN, "max": MAXIMUM}


class Summaries:
    def __init__(self, zoom: ZoomReader) -> None:
        self._zoom, self._grain, self._telemetry = zoom, zoom.grain, zoom.telemetry
        self._step_index = [series.name for series in zoom.series].index("step")
        self.part_steps = PART_ROWS * zoom.grain

    def split_by_part(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        return split_range(start, stop, self.part_steps)

    def read(self, start: int, stop: int) -> tuple[Columns, list[SignalInfo]]:
        """Return the rows that cover steps [`start`, `stop`), and a `SignalInfo` that describes each column."""
        buckets = self._zoom.read_buckets(start, stop, self._grain)
        columns: Columns = {
            "step": np.arange(start, stop, self._grain),
            "steps": buckets[:, self._step_index, COUNT],
            "faults": buckets[..., FAULTS].sum(axis=1),
        }
        statistics: set[str] = set()
        for index, series in enumerate(self._zoom.series):
            if index != self._step_index:
                for name, field in _STATISTICS.items():
                    columns[f"{series.name}_{name}"] = buckets[:, index, field]
                    statistics.add(f"{series.name}_{name}")
                if series.nan_condition:
                    columns[f"{series.name}_count"] = buckets[:, index, COUNT]
        count_signal = SIGNALS["step"]
        statistic = replace(count_signal, dtype="float32", nan_condition="where the row has no finite value")
        return columns, [replace(statistic if name in statistics else count_signal, name=name) for name in columns]

    def write_part(self, start: int, stop: int) -> None:
        with replace_atomically(self._telemetry.get_part_path(start)) as temporary_path:
            parquet.write_rows(temporary_path, *self.read(start, stop))

    def copy_from(self, source: Summaries, step: int, flushed_step: int) -> None:
        """Write the complete parts before `step`, linking those before `flushed_step`. Copy the zoom levels first."""
        for start, stop in self.split_by_part(0, step - step % self.part_steps):
            if stop <= flushed_step and source._telemetry.get_part_path(start).exists():
                link_or_copy(source._telemetry.get_part_path(start), self._telemetry.get_part_path(start))
            else:
                self.write_part(start, stop)

    def describe_mismatch(self, columns: Columns, recorded_steps: int) -> str | None:
        """Describe the first difference between recomputed `columns` and the record, or return None.

        A complete row must have the recorded extremes, and a partial row must lie within them.
        """
        first_step = int(columns["step"][0])
        start = first_step - first_step % self._grain
        recorded_buckets = self._zoom.read_buckets(
            start, min(first_step + len(columns["step"]), recorded_steps), self._grain
        )
        # After a power failure, the last row may have fewer steps than were published.
        step_counts = recorded_buckets[:, self._step_index, COUNT]
        stop = min(start + (len(recorded_buckets) - 1) * self._grain + int(step_counts[-1]), recorded_steps)
        values = compute_series_values(columns, self._telemetry.signals)[:, : max(stop - first_step, 0)]
        values = np.pad(values, ((0, 0), (first_step - start, 0)), constant_values=np.nan)
        new_buckets = compute_buckets(values, self._grain, self._zoom.series)
        recorded_buckets = recorded_buckets[: len(new_buckets)]
        is_complete = (new_buckets[:, self._step_index, COUNT] == step_counts[: len(new_buckets)])[:, None]
        for label, field, sign in (("minimum", MINIMUM, -1), ("maximum", MAXIMUM, 1)):
            excess = sign * (new_buckets[..., field] - recorded_buckets[..., field])
            for row, index in np.argwhere((excess > 0) | (is_complete & (excess < 0))):
                old, new = recorded_buckets[row, index, field], new_buckets[row, index, field]
                return (
                    f"in the row from step {start + row * self._grain:,}, the {label} of "
                    f"{self._zoom.series[index].name} was {old} and is now {new}"
                )
        return None


class SummaryWriter:
    """Replaces `TelemetryWriter` when `grain` > 1. Each block must be written to the `ZoomWriter` first."""

    def __init__(self, summaries: Summaries, step: int, submit: Callable[[WriteTask], None]) -> None:
        self._summaries, self._submit, self.step = summaries, submit, step

    def write(self, columns: Columns) -> None:
        for _, stop in self._summaries.split_by_part(self.step, self.step + len(columns["step"])):
            self.step = stop
            if self.step % self._summaries.part_steps == 0:
                self._write_last_part()

    def flush_parquet(self) -> None:
        if self.step % self._summaries.part_steps:
            self._write_last_part()

    def _write_last_part(self) -> None:
        start = self.step - 1 - (self.step - 1) % self._summaries.part_steps
        self._submit(partial(self._summaries.write_part, start, self.step))
