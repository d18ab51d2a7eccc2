"""Selects the pairs of arms to compare, and the verdicts that divergence and censoring rule out."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamx_core.experiments.definition import DIVERGED
from streamx_core.experiments.findings import ComparisonKind, Estimate, PairedComparison, Verdict
from streamx_core.experiments.grid import format_labels
from streamx_core.experiments.plan import NO_SHIFT, Plan
from streamx_core.experiments.results import Results
from streamx_core.experiments.statistics import PairedSample, compute_sample_interval, compute_verdicts


@dataclass(frozen=True)
class _Contrast:
    """Arm indices of a difference: `pair[0]` minus `pair[1]`, minus the same difference for `unshifted_pair`."""

    pair: tuple[int, int]
    unshifted_pair: tuple[int, int] | None = None

    def compute_difference(self, values: NDArray[Any]) -> NDArray[Any]:
        difference: NDArray[Any] = values[self.pair[0]] - values[self.pair[1]]
        return (
            difference - _Contrast(self.unshifted_pair).compute_difference(values)
            if self.unshifted_pair
            else difference
        )

    def get_arm_indices(self) -> list[int]:
        return [*self.pair, *(self.unshifted_pair or ())]


def compute_estimate(values: NDArray[Any]) -> Estimate:
    mean, low, high = (float(value) if np.isfinite(value) else None for value in compute_sample_interval(values))
    return Estimate(mean=mean, low=low, high=high)


def compute_comparisons(results: Results) -> list[PairedComparison]:
    plan, measures = results.plan, list(results.values)
    families: dict[ComparisonKind, list[tuple[_Contrast, str]]] = {}
    for kind, contrast in _iter_contrasts(plan):
        names = measures + [DIVERGED] * bool(
            results.diverged[contrast.get_arm_indices()].any() and not contrast.unshifted_pair
        )
        families.setdefault(kind, []).extend((contrast, name) for name in names)
    families["best"] = [(contrast, measures[0]) for contrast in _iter_best_contrasts(results)]
    pair_count = comb(sum(arm.shifted for arm in plan.arms) // len(plan.cells), 2)
    comparisons = []
    for kind, family in families.items():
        samples = [_build_sample(results, contrast, name) for contrast, name in family]
        verdicts = compute_verdicts([sample for sample, _ in samples], pair_count if kind == "best" else 1)
        for (contrast, name), (sample, note), (verdict, p) in zip(family, samples, verdicts, strict=True):
            arm, other = (plan.arms[index] for index in contrast.pair)
            comparisons.append(
                PairedComparison(
                    kind=kind,
                    cell=arm.cell.name,
                    branch=arm.name,
                    against=other.name,
                    measure=name,
                    difference=compute_estimate(sample.differences),
                    margin=sample.margin,
                    p=p,
                    verdict=verdict,
                    note=note,
                )
            )
    return comparisons


def iter_best_arm_indices(results: Results) -> Iterator[tuple[int, int]]:
    """Yield (best shifted arm, best unshifted arm) for each cell in which every arm also runs without the shift."""
    plan, name = results.plan, next(iter(results.values))
    for cell in plan.cells:
        sign = {"higher": -1, "lower": 1, "neither": np.nan}[cell.measures[name].get_direction()]
        cell_indices = [index for index, arm in enumerate(plan.arms) if arm.cell is cell]
        if (
            plan.experiment.no_shift != "all"
            or not results.seeds
            or plan.arms[cell_indices[-1]].shifted
            or len(cell_indices) < 4
        ):
            continue
        costs = {index: sign * results.values[name][index].mean() for index in cell_indices}
        if np.isfinite(list(costs.values())).all():
            ranked = sorted(cell_indices, key=lambda index: (results.diverged[index].sum(), costs[index]))
            first, second = (next(i for i in ranked if plan.arms[i].shifted == shifted) for shifted in (True, False))
            yield first, second


def _iter_best_contrasts(results: Results) -> Iterator[_Contrast]:
    plan = results.plan
    for shifted, unshifted in iter_best_arm_indices(results):
        counterpart = plan.arm_indices[plan.arms[shifted].name + NO_SHIFT]
        if counterpart != unshifted:
            yield _Contrast((shifted, plan.arm_indices[plan.arms[unshifted].name.removesuffix(NO_SHIFT)]))
            yield _Contrast((unshifted, counterpart))


def _iter_contrasts(plan: Plan) -> Iterator[tuple[ComparisonKind, _Contrast]]:
    experiment = plan.experiment
    indices = {(arm.cell.name, arm.label): index for index, arm in enumerate(plan.arms)}
    for index, arm in enumerate(plan.arms):
        if not arm.shifted:
            continue
        cell, control = arm.cell.name, experiment.branches[arm.family].control or experiment.control
        counterpart = indices.get((cell, arm.label + NO_SHIFT))
        if counterpart is not None:
            yield "shift", _Contrast((index, counterpart))
        if arm.family != control:
            yield "effect", _Contrast((index, indices[cell, control]))
            if counterpart is not None and (cell, control + NO_SHIFT) in indices:
                yield (
                    "interaction",
                    _Contrast((index, indices[cell, control]), (counterpart, indices[cell, control + NO_SHIFT])),
                )
        if (baseline := format_labels(arm.cell.labels | plan.baseline)) != cell:
            yield "across", _Contrast((index, indices[baseline, arm.label]))


def _build_sample(results: Results, contrast: _Contrast, name: str) -> tuple[PairedSample, str]:
    """Return the paired differences of `contrast` in the measure `name`, and a note for the report."""
    if name == DIVERGED:
        return PairedSample(contrast.compute_difference(results.diverged.astype(float)), "lower", is_binary=True), ""
    indices, measure = contrast.get_arm_indices(), results.arms[contrast.pair[0]].cell.measures[name]
    differences = contrast.compute_difference(results.values[name])
    diverged, censored = results.diverged[indices].sum(axis=1), results.censored[name][indices].sum(axis=1)
    identical = not (diverged.any() or differences.any() or contrast.compute_difference(results.checksums).any())
    excluded_verdicts, notes = set[Verdict](), ["the runs are identical"] * identical
    if diverged.any():
        cause = "failed or diverged" if results.failed[indices].any() else "diverged"
        notes.append(f"{' and '.join(map(str, diverged))} seeds {cause}")
    if censored.any() and not identical:
        notes.append(f"{' and '.join(map(str, censored))} seeds never recovered")
    for counts in (diverged, censored):
        # The true value of a diverged or censored seed may be arbitrarily worse than its imputed value.
        if counts.any() and not identical:
            excluded_verdicts.add("equivalent")
            if counts[0] > counts[1] or contrast.unshifted_pair:
                excluded_verdicts.add("better")
            if counts[1] > counts[0] or contrast.unshifted_pair:
                excluded_verdicts.add("worse")
    if missing_count := int(np.isnan(differences).sum()):
        notes.append(f"{missing_count} seeds have no value")
    sample = PairedSample(
        differences, measure.get_direction(), measure.margin, identical, excluded_verdicts=frozenset(excluded_verdicts)
    )
    return sample, "; ".join(notes)
