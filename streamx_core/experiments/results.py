"""The finished seeds as arrays, with every diverged or failed seed counted against its arm.

Seeds are read one at a time, and curves are reduced as they are read, so their memory does not grow with the seeds.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamx_core.experiments.definition import REWARD_SIGNALS
from streamx_core.experiments.grid import get_curve_edges
from streamx_core.experiments.moments import SeedMoments
from streamx_core.experiments.outcomes import Outcome
from streamx_core.experiments.plan import Arm, Choices, Plan
from streamx_core.experiments.variants import select_reported


class Results:
    """Arrays with shape (arms, seeds). `values` and `censored` have one array per reported measure."""

    def __init__(self, plan: Plan, arms: Sequence[Arm], by_seed: Iterable[tuple[int, Sequence[Outcome]]]) -> None:
        """`by_seed` has each seed in order, with one outcome for each of `arms`."""
        self.plan, self.arms, self.seeds = plan, arms, list[int]()
        self.failed_tuning_seeds: list[int] = []
        self._curves = [_ArmCurves(arm) for arm in arms]
        self._lowest_points: dict[str, NDArray[Any]] = {}
        rows: dict[str, list[NDArray[Any]]] = {}
        for seed, outcomes in by_seed:
            self.seeds.append(seed)
            for name, row in self._reduce_seed(outcomes).items():
                rows.setdefault(name, []).append(row)

        def stack(name: str, dtype: type, *shape: int) -> NDArray[Any]:
            stacked: NDArray[Any] = np.array(rows.pop(name, []), dtype).reshape(len(self.seeds), len(arms), *shape)
            return np.moveaxis(stacked, 0, -1)

        self.errors, self.diverged_at = stack("error", object), stack("diverged_at", float)
        self.diverged: NDArray[Any] = self.errors.astype(bool)
        """Whether the run ended early, for any cause."""
        self.failed, self.checksums = stack("failed", bool), stack("checksum", np.int64)
        self.from_trunk = {name: stack(f"from_trunk {name}", float) for name in plan.experiment.from_trunk}
        has_episodes = stack("has_episodes", bool)[~self.diverged]
        tasks = {"episodic": bool(has_episodes.any()), "continuing": not has_episodes.all()}
        self.curve_names = select_reported(plan.variants.curves, **tasks)
        self.values = {name: stack(f"value {name}", float) for name in select_reported(plan.variants.measures, **tasks)}
        self.censored = {name: stack(f"censored {name}", bool) for name in self.values}
        for name in self.values:
            self._impute_diverged(name)

    def get_curve(self, arm_index: int, name: str, *, reference: bool = False) -> SeedMoments:
        """Return the moments over seeds of the curve `name`, or of its `reference`.

        In a curve of reward, a diverged seed continues at the lowest point of any seed in its cell.
        """
        arm, curves = self.arms[arm_index], self._curves[arm_index]
        points = curves.slices[name, reference]
        moments = curves.moments.select(points)
        if not reference and arm.cell.curves[name].signal in REWARD_SIGNALS and curves.ended_counts[points].any():
            lowest = np.fmin.reduce(self._lowest_points[arm.cell.name][points])
            moments.add(np.full(len(moments.mean), lowest), curves.ended_counts[points])
        return moments

    def select_candidates(self) -> Choices:
        """For tuning results, return the candidate of each arm with the fewest divergences, then the best mean."""
        name = next(iter(self.values))
        costs = self.values[name].mean(axis=1) * (
            -1 if self.plan.cells[0].measures[name].get_direction() == "higher" else 1
        )
        ranks: dict[str, list[tuple[int, float]]] = {}
        for arm, diverged, cost in zip(self.arms, self.diverged, np.nan_to_num(costs, nan=np.inf), strict=True):
            ranks.setdefault(arm.name, []).append((diverged.sum(), cost))
        return {name: scores.index(min(scores)) for name, scores in ranks.items()}

    def _reduce_seed(self, outcomes: Sequence[Outcome]) -> dict[str, NDArray[Any]]:
        """Accumulate the curves, and return the rest as arrays with one entry per arm."""
        for arm, curves, outcome in zip(self.arms, self._curves, outcomes, strict=True):
            points = curves.add(outcome)
            self._lowest_points[arm.cell.name] = np.fmin(self._lowest_points.get(arm.cell.name, points), points)
        metadata, measures = (
            [outcome.metadata for outcome in outcomes],
            np.array([outcome.measures for outcome in outcomes]),
        )
        row = {
            name: np.array([getattr(trial, name) for trial in metadata])
            for name in ("failed", "checksum", "has_episodes")
        }
        row["error"] = np.array([trial.error and sys.intern(trial.error) for trial in metadata], object)
        row["diverged_at"] = np.array([trial.diverged_at for trial in metadata], float)
        for name in self.plan.experiment.from_trunk:
            row[f"from_trunk {name}"] = np.array([trial.from_trunk.get(name) for trial in metadata], float)
        for index, name in enumerate(self.plan.variants.measures):
            row[f"value {name}"], row[f"censored {name}"] = measures[:, index, 0].copy(), measures[:, index, 1] > 0
        return row

    def _impute_diverged(self, name: str) -> None:
        """Give diverged seeds the worst value of measure `name` in any arm. A recovery is censored at its window."""
        values = self.values[name]
        lowest, highest = (reducer.reduce(values, axis=None, initial=np.nan) for reducer in (np.fmin, np.fmax))
        for index, arm in enumerate(self.arms):
            measure, diverged = arm.cell.measures[name], self.diverged[index]
            worst = {"higher": lowest, "lower": highest, "neither": np.nan}[measure.get_direction()]
            if measure.statistic == "recovery":
                worst = np.mean([stop - start for start, stop in measure.window or ()])
                self.censored[name][index, diverged] = True
            values[index, diverged] = worst


class _ArmCurves:
    """One arm's curves, concatenated and accumulated over seeds."""

    def __init__(self, arm: Arm) -> None:
        self.slices: dict[tuple[str, bool], slice] = {}
        """By the curve's name, and whether it is the reference."""
        self._fork_indices, size = {}, 0
        for name, curve in arm.cell.curves.items():
            starts = get_curve_edges(curve)[:-1]
            self._fork_indices[name] = int(np.searchsorted(starts, 0))
            for is_reference in (False, True) if curve.reference else (False,):
                self.slices[name, is_reference] = slice(size, size := size + len(starts))
        self.moments = SeedMoments.from_size(size)
        self.ended_counts = np.zeros(size, np.int16)
        """At each point, the number of seeds that had diverged before it."""

    def add(self, outcome: Outcome) -> NDArray[Any]:
        """Return the concatenated points."""
        points = np.concatenate([np.empty(0), *outcome.curves])
        self.moments.add(points)
        if outcome.metadata.error is not None:
            for name, fork_index in self._fork_indices.items():
                points_slice = self.slices[name, False]
                has_ended = np.logical_and.accumulate(np.isnan(points[points_slice])[::-1])[::-1]
                if outcome.metadata.diverged_at is None:
                    # A crash loses the points of the trunk too, which the arms share.
                    has_ended[:fork_index] = False
                self.ended_counts[points_slice] += has_ended
        return points
