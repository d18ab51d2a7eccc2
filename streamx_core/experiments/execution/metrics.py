"""Reduces an arm's blocks to its measures and curves, in memory that is independent of the horizon."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamx_core.config.formulas import get_formula_names
from streamx_core.config.signals import SAMPLE_INTERVAL, SAMPLES
from streamx_core.experiments.definition import RAW_EPISODE_RETURN, RAW_RETURN, RAW_REWARD, RETURNS, Measure
from streamx_core.experiments.execution.rewards import FloatArray, ReturnSpans
from streamx_core.experiments.formulas import evaluate
from streamx_core.experiments.grid import get_bin_edges, get_curve_edges
from streamx_core.experiments.plan import Arm
from streamx_core.protocol.block import Block

_DEFAULT_TOLERANCE = 0.1


def evaluate_signal(formula: str, block: Block, rewards: FloatArray, arm: Arm) -> tuple[NDArray[Any], FloatArray]:
    """Return (steps since the fork, values) where `formula` is finite in `block`, averaged over dimensions."""
    columns: Mapping[str, NDArray[Any]] = {**block, RAW_REWARD: rewards}
    if get_formula_names(formula) & SAMPLES.keys():
        # Use only the periodic samples. Commands add samples, which would bias a branch that has more commands.
        sample_steps = block.samples["step"]
        is_regular = (sample_steps % SAMPLE_INTERVAL == 0) & (sample_steps != np.append(sample_steps[1:], -1))
        is_regular &= sample_steps <= block["step"].max(initial=-1)
        columns = {name: values[is_regular] for name, values in block.samples.items()} | {
            "step": sample_steps[is_regular, None]
        }
    offsets = columns["step"] - arm.fork
    values = np.asarray(evaluate(formula, {**arm.variables, **columns, "n": offsets}), float)
    values = values.mean(axis=1) if values.ndim == 2 else np.broadcast_to(values, len(offsets))
    is_finite = np.isfinite(values)
    return offsets.ravel()[is_finite], values[is_finite]


class BinnedMean:
    """Accumulates one signal in the bins between `edges`, to give its mean between any two of them."""

    def __init__(self, edges: Iterable[int]) -> None:
        self.edges = np.array(sorted(edges))
        self._sums, self._weights = np.zeros((2, len(self.edges) - 1))

    def add(self, offsets: NDArray[Any], values: FloatArray) -> None:
        cuts = np.searchsorted(offsets, self.edges)
        counts = np.diff(cuts)
        if (is_filled := counts > 0).any():
            self._sums[is_filled] += np.add.reduceat(values[: cuts[-1]], cuts[:-1][is_filled])
            self._weights += counts

    def add_spans(self, edges: NDArray[Any], values: FloatArray) -> None:
        low, high = max(edges[0], self.edges[0]), min(edges[-1], self.edges[-1])
        cuts = np.union1d(edges, self.edges)
        cuts = cuts[(low <= cuts) & (cuts <= high)]
        span_values = values[np.searchsorted(edges, cuts[:-1], side="right") - 1]
        bin_indices = np.searchsorted(self.edges, cuts[:-1], side="right") - 1
        lengths = np.diff(cuts) * ~np.isnan(span_values)
        np.add.at(self._sums, bin_indices, np.nan_to_num(span_values) * lengths)
        np.add.at(self._weights, bin_indices, lengths)

    def compute_means(self, edges: Sequence[int]) -> FloatArray:
        cuts = np.searchsorted(self.edges, edges)
        sums, weights = (np.add.reduceat(totals[: cuts[-1]], cuts[:-1]) for totals in (self._sums, self._weights))
        means: FloatArray = np.divide(sums, weights, out=np.full(len(sums), np.nan), where=weights > 0)
        return means


class MetricCollector:
    """Accumulates the measures and curves of `arm` from the blocks of its trunk, and then of its own run."""

    def __init__(self, arm: Arm) -> None:
        self._arm, edges = arm, defaultdict[str, set[int]](set)
        for measure in arm.cell.measures.values():
            for window, level in zip(measure.window or (), measure.level or (), strict=True):
                edges[measure.signal].update(get_bin_edges(measure, window), level * (measure.statistic != "mean"))
        for curve in arm.cell.curves.values():
            for formula in filter(None, (curve.signal, curve.reference)):
                edges[formula].update(get_curve_edges(curve))
        if RAW_EPISODE_RETURN in edges:
            edges[RAW_RETURN] |= edges[RAW_EPISODE_RETURN]
        self._bins = {formula: BinnedMean(formula_edges) for formula, formula_edges in edges.items()}
        self.needs_returns = RAW_RETURN in edges

    def add_block(self, block: Block, rewards: FloatArray) -> None:
        first, last = block["step"][[0, -1]] - self._arm.fork
        for formula, bins in self._bins.items():
            if formula not in RETURNS and last >= bins.edges[0] and first < bins.edges[-1]:
                bins.add(*evaluate_signal(formula, block, rewards, self._arm))

    def add_returns(self, returns: ReturnSpans) -> None:
        bins, edges = self._bins.get(RAW_RETURN), returns.edges - self._arm.fork
        if bins and edges[-1] > bins.edges[0]:
            bins.add_spans(edges, returns.values)
            if by_episode := self._bins.get(RAW_EPISODE_RETURN):
                by_episode.add(returns.episode_ends - self._arm.fork, returns.episode_returns)

    def compute_measures(self) -> list[tuple[float, bool]]:
        """Return (value, is censored) for each measure."""
        return [self._compute_measure(measure) for measure in self._arm.cell.measures.values()]

    def compute_curves(self) -> list[FloatArray]:
        """Return the points of each curve's signal, each followed by the points of its reference."""
        return [
            self._compute_means(formula, get_curve_edges(curve)) if formula else np.empty(0)
            for curve in self._arm.cell.curves.values()
            for formula in (curve.signal, curve.reference)
        ]

    def _compute_means(self, formula: str, edges: Sequence[int]) -> FloatArray:
        means = self._bins[formula].compute_means(edges)
        if formula == RAW_EPISODE_RETURN:
            # Where no episode ends, use the one in progress. Having no value would drop the seeds with long episodes.
            return np.where(np.isnan(means), self._bins[RAW_RETURN].compute_means(edges), means)
        return means

    def _compute_measure(self, measure: Measure) -> tuple[float, bool]:
        results = []
        for window, level_window in zip(measure.window or (), measure.level or (), strict=True):
            edges = get_bin_edges(measure, window)
            level = math.nan if measure.statistic == "mean" else self._compute_means(measure.signal, level_window)[0]
            results.append(compute_statistic(measure, edges, self._compute_means(measure.signal, edges), level))
        return float(np.mean([value for value, _ in results])), any(censored for _, censored in results)


def compute_statistic(measure: Measure, edges: Sequence[int], means: FloatArray, level: float) -> tuple[float, bool]:
    """Return the value of `measure` from one window's bin `means`, and whether it is censored (a lower bound)."""
    if measure.statistic == "mean":
        return means[0], False
    if math.isnan(level) or np.isnan(means).all():
        return math.nan, False
    if measure.statistic != "recovery":
        return level - np.nanmin(means), False
    threshold = level - (measure.tolerance or _DEFAULT_TOLERANCE * abs(level))
    if not (means < threshold).any():
        return 0.0, False
    drop_index = int(np.argmax(means < threshold))
    # Require two consecutive bins, because a single one may be noise.
    recovered = np.flatnonzero((means[drop_index:-1] >= threshold) & (means[drop_index + 1 :] >= threshold))
    return (
        (edges[drop_index + recovered[0]] - edges[drop_index], False)
        if len(recovered)
        else (edges[-1] - edges[drop_index], True)
    )
