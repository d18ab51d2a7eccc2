"""The route that returns a signal's histogram, before and after a step."""

import asyncio
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query
from numpy.typing import NDArray

from streamx_backend.repositories.runs import RunRepository
from streamx_core.config.signals import SignalInfo
from streamx_core.errors import InputError, format_unknown_name
from streamx_core.protocol.histogram import MAX_HISTOGRAM_STEPS, Distribution, Histogram, HistogramQuery
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.buckets import MEAN, compute_series_values
from streamx_core.store.folder import RunFolder
from streamx_core.store.telemetry import Telemetry, split_by_part

# Excluded from each end of the bins' range, since one outlier would put all other values into one bin.
_TAIL_FRACTION = 0.005

Values = NDArray[np.float64]


def create_histogram_router(repository: RunRepository) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/runs/{run_id}/histogram")
    async def get_histogram(run_id: str, query: Annotated[HistogramQuery, Query()]) -> Histogram:
        """Count a signal's recorded values in shared bins, before and after the step `split`."""
        return await asyncio.to_thread(compute_histogram, repository.get_directory(run_id), query)

    return router


def compute_histogram(directory: RunFolder, query: HistogramQuery) -> Histogram:
    zoom = ZoomReader(Telemetry(directory))
    signals = {signal.name: signal for signal in zoom.series}
    if (signal := signals.get(query.signal)) is None:
        raise InputError(f"signal: {format_unknown_name('this run', 'per-step signal', query.signal, signals)}")
    # At a coarse grain, a row that crosses a boundary would mix steps from both sides of it.
    grain, boundaries = zoom.grain, _resolve_boundaries(query, directory.progress().step)
    ranges = [
        (first := start + -start % grain, max(stop - stop % grain, first)) for start, stop in pairwise(boundaries)
    ]
    samples = [_read_finite_values(zoom, signal, start, stop) for start, stop in ranges]
    is_log = signal.axis == "log" and any((values > 0).any() for values in samples)
    edges = _compute_edges(samples, query.bins, is_log=is_log)
    distributions = [
        Distribution(
            start=start,
            stop=stop,
            counts=np.histogram(values, edges)[0].tolist(),
            below=int(np.count_nonzero(values < edges[0])),
            above=int(np.count_nonzero(values > edges[-1])),
            missing=(stop - start) // grain - len(values),
            mean=float(values.mean()) if len(values) else None,
            median=float(np.median(values)) if len(values) else None,
        )
        for (start, stop), values in zip(ranges, samples, strict=True)
    ]
    return Histogram(
        signal=signal.name,
        grain=grain,
        axis="log" if is_log else "linear",
        edges=edges.tolist(),
        distributions=distributions,
    )


def _resolve_boundaries(query: HistogramQuery, step_count: int) -> list[int]:
    """Return `start`, `split` if it is given, and `stop`, each limited to `step_count`."""
    stop = max(step_count, query.start, query.split or 0) if query.stop is None else query.stop
    if stop < query.start:
        raise InputError(f"stop: should be at least start ({query.start:,}), not {stop:,}")
    if query.split is not None and not query.start <= query.split <= stop:
        raise InputError(f"split: should be from start ({query.start:,}) to stop ({stop:,}), not {query.split:,}")
    boundaries = [min(step, step_count) for step in (query.start, query.split, stop) if step is not None]
    if (length := boundaries[-1] - boundaries[0]) > MAX_HISTOGRAM_STEPS:
        raise InputError(f"stop: a histogram covers at most {MAX_HISTOGRAM_STEPS:,} steps, not {length:,}")
    return boundaries


def _read_finite_values(zoom: ZoomReader, signal: SignalInfo, start: int, stop: int) -> Values:
    chunks: list[NDArray[Any]] = [np.empty(0)]
    telemetry, index = zoom.telemetry, zoom.series.index(signal)
    for first, end in split_by_part(start, stop):
        if zoom.grain > 1:
            values = zoom.read_buckets(first, end, zoom.grain)[:, index, MEAN]
        elif signal in telemetry.signals:
            values = telemetry.read(first, end, [signal])[signal.name]
        else:
            values = compute_series_values(telemetry.read(first, end), telemetry.signals)[index]
        chunks.append(values[np.isfinite(values)])
    return np.concatenate(chunks, dtype=np.float64)


def _compute_edges(samples: Sequence[Values], bin_count: int, *, is_log: bool) -> Values:
    limits = [
        limit
        for values in (values[values > 0] if is_log else values for values in samples)
        if len(values)
        for limit in np.quantile(values, [_TAIL_FRACTION, 1 - _TAIL_FRACTION], method="inverted_cdf")
    ]
    low, high = min(limits, default=0.0), max(limits, default=1.0)
    if high - low <= 1e-9 * abs(high):
        margin = abs(high) / 2 or 0.5
        low, high = low - margin, high + margin
    return np.geomspace(low, high, bin_count + 1) if is_log else np.linspace(low, high, bin_count + 1)
