"""Computes findings from an experiment's results, which may be incomplete."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamx_core.experiments.comparisons import compute_comparisons, compute_estimate, iter_best_arm_indices
from streamx_core.experiments.findings import BranchSummary, CurveLine, CurveSet, Findings, MeasureSummary, SeedFailure
from streamx_core.experiments.grid import get_curve_edges
from streamx_core.experiments.plan import NO_SHIFT, Arm, Plan
from streamx_core.experiments.reporting.text import (
    describe_failures,
    describe_measure,
    describe_tuning,
    describe_verdicts,
)
from streamx_core.experiments.results import Results
from streamx_core.experiments.statistics import compute_interval

_MAX_ERRORS_SHOWN = 3


def analyse(results: Results) -> Findings:
    """Return the summaries, comparisons, verdicts and curves of the seeds in `results`."""
    return _analyse_measures(results).model_copy(update={"curves": list(_iter_curves(results))})


def iter_findings_json(results: Results) -> Iterator[bytes]:
    """Yield the JSON of `analyse(results)` in chunks, with only one curve's Python objects in memory at a time."""
    yield _analyse_measures(results).model_dump_json(exclude={"curves"}).removesuffix("}").encode() + b',"curves":['
    for index, curves in enumerate(_iter_curves(results)):
        yield b"," * (index > 0) + curves.model_dump_json().encode()
    yield b"]}"


def _analyse_measures(results: Results) -> Findings:
    plan, experiment = results.plan, results.plan.experiment
    branches = [_summarize_branch(results, arm_index) for arm_index in range(len(plan.arms))]
    comparisons = compute_comparisons(results) if results.seeds else []
    best_pairs = [(branches[shifted], branches[unshifted]) for shifted, unshifted in iter_best_arm_indices(results)]
    tuning_sentences = [
        describe_tuning(arm.name, arm.tuned, _find_range_ends(plan, arm))
        for arm in plan.arms
        if arm.tuned and arm.shifted and results.seeds
    ]
    sources = {name: plan.variants.measures[name].source for name in results.values}
    primary = [name for name, source in sources.items() if source == next(iter(sources.values()))]
    failures = _list_failures(results)
    return Findings(
        name=experiment.name,
        question=experiment.question,
        notes=experiment.notes,
        setting=_describe_setting(results),
        seeds=results.seeds,
        failures=failures,
        verdicts=[
            *describe_failures(failures, len(branches), results.failed_tuning_seeds),
            *tuning_sentences,
            *describe_verdicts(
                comparisons, branches, best_pairs, len(results.seeds), _get_shift_check_arms(plan), primary
            ),
        ],
        measures=[
            MeasureSummary(
                name=name,
                meaning=" Or: ".join(dict.fromkeys(describe_measure(cell.measures[name]) for cell in plan.cells)),
                better=plan.cells[0].measures[name].get_direction(),
            )
            for name in results.values
        ],
        branches=branches,
        comparisons=comparisons,
        curves=[],
    )


def _list_failures(results: Results) -> list[SeedFailure]:
    by_cause: dict[str, tuple[set[int], set[int]]] = {}
    for seed_index, arm_index in np.argwhere(results.failed.T):
        seeds, arm_indices = by_cause.setdefault(results.errors[arm_index, seed_index], (set(), set()))
        seeds.add(results.seeds[seed_index])
        arm_indices.add(arm_index)
    return [
        SeedFailure(cause=cause, seeds=sorted(seeds), branches=[results.arms[index].name for index in sorted(indices)])
        for cause, (seeds, indices) in by_cause.items()
    ]


def _get_shift_check_arms(plan: Plan) -> set[str]:
    """Return the names of the arms for which the verdicts state the effect of the shift.

    These are the controls. A shift cannot degrade an untrained control, so the trained arms replace it.
    """
    names = set[str]()
    for control in plan.arms:
        if control.family == plan.experiment.control and control.shifted:
            trained = [arm for arm in plan.arms if arm.cell is control.cell and arm.fork and not arm.shifted]
            substitutes = {arm.name.removesuffix(NO_SHIFT) for arm in trained if not control.fork}
            names |= substitutes or {control.name}
    return names


def _find_range_ends(plan: Plan, arm: Arm) -> dict[str, str]:
    """Return "smallest" or "largest" for each tuned variable of `arm` whose value is at an end of its range."""
    range_ends = {}
    for name, levels in plan.experiment.branches[arm.family].tune.items():
        candidates = list(levels.values()) if isinstance(levels, dict) else levels
        if len(candidates) > 1 and all(type(value) in (int, float) for value in candidates):
            ends = {min(candidates): "smallest", max(candidates): "largest"}
            if arm.variables[name] in ends:
                range_ends[name] = ends[arm.variables[name]]
    return range_ends


def _describe_setting(results: Results) -> str:
    def join_distinct(values: Iterable[str]) -> str:
        return " or ".join(dict.fromkeys(values))

    arms, experiment = results.arms, results.plan.experiment
    finished_count, tuning_count = len(results.seeds), len(experiment.get_tuning_seeds())
    seeds = (
        f"{finished_count} of {experiment.seeds} seeds"
        if finished_count < experiment.seeds
        else f"{finished_count} seed{'s' * (finished_count != 1)}"
    )
    if failed_count := int(results.failed.any(axis=0).sum()):
        seeds += f", of which {failed_count} failed"
    seeds += f", and {tuning_count} more for tuning" if tuning_count else ""
    agents, envs = join_distinct(arm.trunk.agent for arm in arms), join_distinct(arm.trunk.env for arm in arms)
    forks = join_distinct(f"{arm.fork:,}" for arm in arms)
    horizons = join_distinct(f"{arm.cell.horizon:,}" for arm in arms)
    return f"{agents} on {envs}, forked after {forks} steps and measured for {horizons}. {seeds}."


def _summarize_branch(results: Results, arm_index: int) -> BranchSummary:
    arm = results.arms[arm_index]
    errors = dict.fromkeys(results.errors[arm_index, results.diverged[arm_index] & ~results.failed[arm_index]])
    return BranchSummary(
        name=arm.name,
        label=arm.label,
        cell=arm.cell.name,
        control=arm.family == results.plan.experiment.control,
        shifted=arm.shifted,
        tuned=arm.tuned if results.seeds else {},
        diverged=int(results.diverged[arm_index].sum()),
        failed=int(results.failed[arm_index].sum()),
        errors=list(errors)[:_MAX_ERRORS_SHOWN],
        measures={name: compute_estimate(values[arm_index]) for name, values in results.values.items()},
        censored={name: int(censored[arm_index].sum()) for name, censored in results.censored.items()},
    )


def _iter_curves(results: Results) -> Iterator[CurveSet]:
    for cell in results.plan.cells if results.seeds else ():
        arm_indices = [index for index, arm in enumerate(results.arms) if arm.cell is cell]
        for name in results.curve_names:
            curve = cell.curves[name]
            edges, lines = np.array(get_curve_edges(curve)), []
            for index in arm_indices:
                mean, low, high = map(_round_points, compute_interval(results.get_curve(index, name)))
                reference = None
                if curve.reference:
                    reference = _round_points(compute_interval(results.get_curve(index, name, reference=True))[0])
                lines.append(
                    CurveLine(branch=results.arms[index].name, mean=mean, low=low, high=high, reference=reference)
                )
            yield CurveSet(
                name=name,
                cell=cell.name,
                signal=curve.signal,
                reference=curve.reference,
                axis=curve.axis,
                steps=((edges[:-1] + edges[1:] - 1) / 2).tolist(),
                lines=lines,
            )


def _round_points(values: NDArray[Any]) -> list[float | None]:
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values.tolist()]
