"""Cells: combinations of the grid's values, each with its horizon, measures and curves resolved."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod
from typing import Any, Self

from pydantic import TypeAdapter

from streamx_core.config.catalog import are_missing_plugins_allowed
from streamx_core.config.formulas import get_formula_names
from streamx_core.config.plugin_usage import list_extra_signals, resolve_plugin_signals
from streamx_core.config.run_spec import RunSpec
from streamx_core.config.signals import SAMPLES, SIGNALS
from streamx_core.config.validation import Step, StepCount, validate_input
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.experiments.definition import (
    MAX_BRANCHES,
    RAW_REWARD,
    RETURNS,
    Curve,
    Experiment,
    Measure,
    TrunkValue,
)
from streamx_core.experiments.formulas import get_template_variables, substitute
from streamx_core.experiments.variants import Variants

MAX_BINS = 10_000
_DEFAULT_BIN_COUNT = 40

Values = dict[str, Any]
Labels = dict[str, str]

STEP, _STEP_COUNT = TypeAdapter[int](Step), TypeAdapter[int](StepCount)
_MEASURE, _CURVE, _TRUNK_VALUE = TypeAdapter(Measure), TypeAdapter(Curve), TypeAdapter(TrunkValue)


@contextmanager
def prefix_errors(field: str) -> Iterator[None]:
    """Prefix `field` to the field path in each line of an `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        lines = str(error).split("\n")
        have_field = [": " in line and " " not in line.partition(": ")[0] for line in lines]
        separators = [
            "" if line[0] == "[" else "." if has_field else ": "
            for line, has_field in zip(lines, have_field, strict=True)
        ]
        raise InputError(
            "\n".join(field + separator + line for separator, line in zip(separators, lines, strict=True))
        ) from None


def resolve_template[T](adapter: TypeAdapter[T], template: object, variables: Values, field: str) -> T:
    """Evaluate the formulas in `template`, and validate the result with `adapter`. `field` prefixes errors."""
    data = substitute(template, variables, field)
    with prefix_errors(field):
        return validate_input(adapter, data)


def format_label(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def format_labels(labels: Labels) -> str:
    return ", ".join(f"{name}={label}" for name, label in labels.items())


def expand_grid(grid: Mapping[str, Any], field: str) -> list[tuple[Labels, Values]]:
    """Return (labels, values) for each combination of the values in `grid`."""
    if (count := prod(map(len, grid.values()))) > MAX_BRANCHES:
        raise InputError(f"{field}: it has {count:,} combinations, and the limit is {MAX_BRANCHES:,}")
    axes = []
    for name, levels in grid.items():
        labelled = levels if isinstance(levels, dict) else {format_label(value): value for value in levels}
        if len(labelled) < len(levels):
            raise InputError(f"{field}.{name}: it has the same value twice")
        axes.append([(name, label, value) for label, value in labelled.items()])
    return [
        ({name: label for name, label, _ in choice}, {name: value for name, _, value in choice})
        for choice in product(*axes)
    ]


@dataclass(frozen=True)
class Cell:
    """One combination of the grid's values. The default windows of its measures and curves are filled in."""

    labels: Labels
    variables: Values
    horizon: int
    measures: dict[str, Measure]
    curves: dict[str, Curve]
    from_trunk: dict[str, TrunkValue]
    fields: dict[tuple[str, str], str]
    """The field of the experiment file that defines each measure and curve, for error messages."""

    @property
    def name(self) -> str:
        return format_labels(self.labels)

    @classmethod
    def from_experiment(cls, experiment: Experiment, variants: Variants, labels: Labels, variables: Values) -> Self:
        variables = dict(variables)
        for name in _sort_by_dependency(experiment.values):
            variables[name] = substitute(experiment.values[name], variables, f"values.{name}")
        if "steps" not in experiment.trunk:
            raise InputError("trunk.steps: this field is required. It is the number of steps before the fork")
        fork = variables["fork"] = resolve_template(STEP, experiment.trunk["steps"], variables, "trunk.steps")
        horizon = variables["horizon"] = resolve_template(_STEP_COUNT, experiment.horizon, variables, "horizon")
        cell = cls(labels, variables, horizon, {}, {}, {}, {})
        for name, variant in variants.measures.items():
            field = cell.fields["measures", name] = f"measures.{variant.source}"
            measure = resolve_template(_MEASURE, variant.table, variables, field)
            with prefix_errors(field):
                cell.measures[name] = _fill_measure_defaults(measure, fork, horizon)
        for name, variant in variants.curves.items():
            field = cell.fields["curves", name] = f"curves.{variant.source}"
            curve = resolve_template(_CURVE, variant.table, variables, field)
            window = curve.window or (-min(fork, horizon // 4), horizon)
            _check_windows(f"{field}.window", (window,), fork, horizon)
            cell.curves[name] = curve.model_copy(update={"window": window})
        for name, table in experiment.from_trunk.items():
            cell.from_trunk[name] = resolve_template(_TRUNK_VALUE, table, variables, f"from_trunk.{name}")
        return cell

    def iter_formulas(self) -> Iterator[tuple[str, str]]:
        """Yield (field, formula) for each formula of signals."""
        for name, measure in self.measures.items():
            yield f"{self.fields['measures', name]}.signal", measure.signal
        yield from ((f"from_trunk.{name}.signal", value.signal) for name, value in self.from_trunk.items())
        for name, curve in self.curves.items():
            yield f"{self.fields['curves', name]}.signal", curve.signal
            if curve.reference:
                yield f"{self.fields['curves', name]}.reference", curve.reference

    def check_formulas(self, variables: Values, trunk: RunSpec) -> None:
        # Without the catalog of a plugin, a worker finds an unknown name instead.
        is_checked = not are_missing_plugins_allowed()
        extra_names = (
            [signal.name for signal in list_extra_signals(resolve_plugin_signals(trunk))] if is_checked else []
        )
        for field, formula in self.iter_formulas():
            if formula in RETURNS and not field.startswith("from_trunk"):
                continue
            with prefix_errors(field):
                names, step_signals = get_formula_names(formula), [RAW_REWARD, *extra_names, *SIGNALS]
                if returns := names.intersection(RETURNS):
                    raise InputError(f"{min(returns)} is known only at an episode's end, so it cannot be used here")
                if is_checked and (unknown := names - {"n", *step_signals, *SAMPLES, *variables}):
                    raise InputError(
                        format_unknown_name("a run", "signal", min(unknown), [*RETURNS, *step_signals, *SAMPLES])
                    )
                if names & SAMPLES.keys() and names & (set(step_signals) - {"step"}):
                    raise InputError(
                        f"{quote_value(formula)} mixes signals, which are recorded at every step, with samples"
                    )


def get_bin_edges(measure: Measure, window: tuple[int, int]) -> list[int]:
    """Return the edges of the bins in `window`. The last bin absorbs the remainder, because a short bin is noisy."""
    start, stop = window
    length = _get_bin_width(measure, window)
    return [*range(start, max(stop - length, start) + 1, length), stop]


def count_bins(measure: Measure) -> int:
    return sum((stop - start) // _get_bin_width(measure, (start, stop)) for start, stop in measure.window or ())


def get_curve_edges(curve: Curve) -> list[int]:
    """Return the edges of the curve's bins. No bin spans the fork."""
    start, stop = curve.window or (0, 1)
    width = -((start - stop) // curve.points)
    return [start, *range((start // width + 1) * width, stop, width), stop]


def _sort_by_dependency(values: Mapping[str, Any]) -> list[str]:
    """Return the names of `values` in dependency order. File order is unusable, since TOML puts tables last."""
    dependencies = {
        name: sorted(get_template_variables(template) & values.keys() - {name}) for name, template in values.items()
    }
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        raise InputError(f"values: circular dependency between {', '.join(error.args[1][1:])}") from None


def _get_bin_width(measure: Measure, window: tuple[int, int]) -> int:
    length = window[1] - window[0]
    if measure.statistic in ("mean", "loss"):
        return length
    return measure.smooth or max(length // _DEFAULT_BIN_COUNT, 1)


def _fill_measure_defaults(measure: Measure, fork: int, horizon: int) -> Measure:
    windows = measure.window or ((0, horizon),)
    _check_windows("window", windows, fork, horizon)
    _check_windows("level", measure.level or (), fork, horizon)
    levels = measure.level or ((-max(fork // 10, 1), 0),)
    if len(levels) not in (1, len(windows)):
        raise InputError(f"level: give one window, or one for each of the {len(windows)} in `window`")
    measure = measure.model_copy(update={"window": windows, "level": levels * (len(windows) // len(levels))})
    if count_bins(measure) > MAX_BINS:
        raise InputError(f"smooth: it splits the window into more than {MAX_BINS:,} bins, which is the limit")
    return measure


def _check_windows(field: str, windows: tuple[tuple[int, int], ...], fork: int, horizon: int) -> None:
    for start, stop in windows:
        if start < -fork or stop > horizon:
            raise InputError(f"{field}: [{start}, {stop}] is not within the run, which is [{-fork}, {horizon}]")
