"""Expands an experiment's grids into a list of arms, each of which runs once per seed."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from math import prod
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from streamx_core.config.catalog import allow_missing_plugins
from streamx_core.config.command_timing import build_scenario, resolve_commands, resolve_exploration_steps
from streamx_core.config.commands import Command, Control, CycleRegimes, SwitchRegime
from streamx_core.config.regimes import BASE
from streamx_core.config.run_spec import RunSpec, parse_spec
from streamx_core.config.validation import MAX_STEP
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.experiments.definition import MAX_BRANCHES, MAX_COMMANDS, Experiment
from streamx_core.experiments.formulas import substitute
from streamx_core.experiments.grid import (
    STEP,
    Cell,
    Labels,
    Values,
    expand_grid,
    format_label,
    format_labels,
    prefix_errors,
    resolve_template,
)
from streamx_core.experiments.variants import Variants
from streamx_core.limits import require_memory
from streamx_core.runtime.command_scheduler import CommandScheduler, Controls

NO_SHIFT = " (no shift)"
FORMAT = 2
"""The storage format of experiments. Format 1 has no provenance, no data copies, and one variant per measure."""
# The memory of one parsed command or regime.
_BYTES_PER_ENTRY = 1_500

Choices = dict[str, int]
"""By the name of each tuned arm: the index of its chosen candidate."""

_COMMANDS = TypeAdapter[tuple[Command, ...]](Annotated[tuple[Command, ...], Field(max_length=MAX_COMMANDS)])


def merge_tables(base: Any, changes: Any, depth: int) -> Any:
    """Return `base` with `changes` merged into it, for `depth` levels of tables. Other values are replaced."""
    if depth == 0 or not isinstance(base, Mapping) or not isinstance(changes, Mapping):
        return changes
    return {**base, **{key: merge_tables(base.get(key), value, depth - 1) for key, value in changes.items()}}


def remove_budget(spec: RunSpec) -> RunSpec:
    """Return `spec` with an unlimited budget. `exploration_steps` keeps the default of the original budget."""
    return resolve_exploration_steps(spec).model_copy(update={"steps": MAX_STEP})


@dataclass(frozen=True)
class Arm:
    """A branch of the experiment file in one cell, with one value for each of its own variables."""

    family: str
    """The branch's name in the file."""
    cell: Cell
    labels: Labels
    """The labels of the branch's own grid values."""
    tuned: Labels
    variables: Values
    trunk: RunSpec
    trunk_field: str
    """The field of the experiment file that defines its trunk."""
    fork: int
    shift: Any
    commands: Any
    unshifted_regime: str | None = None
    """For an arm without the shift: the regime that replaces the target of each of the shift's switches."""

    @property
    def shifted(self) -> bool:
        return self.unshifted_regime is None

    @property
    def label(self) -> str:
        """Unique within its cell."""
        return self._format_name(self.labels)

    @property
    def name(self) -> str:
        return self._format_name(self.labels | self.cell.labels)

    def get_commands(self, from_trunk: Mapping[str, float] | None = None) -> list[tuple[str, Command]]:
        """Return (field, command) for each command applied at the fork. Missing `from_trunk` values default to 1."""
        with allow_missing_plugins():
            return self.parse_commands(from_trunk)

    def parse_commands(self, from_trunk: Mapping[str, float] | None = None) -> list[tuple[str, Command]]:
        variables = self.variables | dict.fromkeys(self.cell.from_trunk, 1.0) | dict(from_trunk or {})
        shift = [
            (field, self._neutralize_switch(command))
            for field, command in self._resolve_commands(self.shift, variables, "shift")
        ]
        intervention = self._resolve_commands(self.commands, variables, f"branches.{self.family}.commands")
        # Commands with a trigger come first, so that the shift can trigger them.
        return sorted([*shift, *intervention], key=lambda entry: not entry[1].has_trigger)

    def make_scenario(self, seed: int, from_trunk: Mapping[str, float] | None = None) -> RunSpec:
        commands = [(self.fork, command) for _, command in self.get_commands(from_trunk)]
        return build_scenario(self.trunk.model_copy(update={"seed": seed}), commands, self.fork + self.cell.horizon)

    def _format_name(self, labels: Labels) -> str:
        return ", ".join(filter(None, [self.family, format_labels(labels)])) + ("" if self.shifted else NO_SHIFT)

    def _resolve_commands(self, template: Any, variables: Values, field: str) -> Iterator[tuple[str, Command]]:
        for index, command in enumerate(resolve_template(_COMMANDS, template, variables, field)):
            command_field, at, horizon = f"{field}[{index}]", command.at or 0, self.cell.horizon
            if isinstance(command, Control):
                raise InputError(f"{command_field}: {quote_value(command.command)} is not allowed in an experiment")
            if at >= horizon:
                raise InputError(
                    f"{command_field}.at: it counts from the fork, and {at:,} is past the horizon of {horizon:,}"
                )
            yield command_field, command if command.anchor_id else command.model_copy(update={"at": self.fork + at})

    def _neutralize_switch(self, command: Command) -> Command:
        # A switch to the current regime still fires triggers, and starts the signals that follow a switch.
        if self.unshifted_regime and isinstance(command, SwitchRegime):
            return command.model_copy(update={"regime": self.unshifted_regime})
        if self.unshifted_regime and isinstance(command, CycleRegimes):
            return command.model_copy(update={"regimes": (self.unshifted_regime,) * 2})
        return command


class Plan:
    """The arms of `experiment`. The constructor validates everything that does not need an environment.

    A tuned arm that has no entry in `choices` uses its first candidate. Unless the experiment `is_new`, it may name
    plugins that this process has not loaded.
    """

    def __init__(
        self,
        experiment: Experiment,
        choices: Choices | None = None,
        format_version: int = FORMAT,
        *,
        is_new: bool = False,
    ) -> None:
        self.experiment = experiment
        self._get_validation_context = nullcontext if is_new else allow_missing_plugins
        _check_size(experiment)
        self.variants = Variants.from_experiment(experiment, format_version)
        self.cells = [
            Cell.from_experiment(experiment, self.variants, *values) for values in expand_grid(experiment.grid, "grid")
        ]
        self._families_checked: set[str] = set()
        self.baseline = {name: format_label(value) for name, value in experiment.baseline.items()}
        self._check_baseline()
        self.arms: list[Arm] = []
        for cell in self.cells:
            arms = []
            for family, branch in experiment.branches.items():
                for labels, values in expand_grid(branch.grid, f"branches.{family}.grid"):
                    arm = self._build_arm(family, cell, labels, values, 0)
                    choice = (choices or {}).get(arm.name)
                    arms.append(self._build_arm(family, cell, labels, values, choice) if choice else arm)
            self.arms += [*arms, *(_make_unshifted_arm(arm) for arm in arms if self._needs_unshifted_arm(arm))]
        self.arm_indices = {arm.name: index for index, arm in enumerate(self.arms)}
        if len(self.arm_indices) < len(self.arms):
            duplicate = next(arm.name for index, arm in enumerate(self.arms) if self.arm_indices[arm.name] != index)
            raise InputError(f"branches: two branches have the name {quote_value(duplicate)}. Rename one")

    def get_arm(self, name: str) -> Arm:
        if name not in self.arm_indices:
            raise InputError(f"branch: {format_unknown_name('the experiment', 'branch', name, self.arm_indices)}")
        return self.arms[self.arm_indices[name]]

    def build_candidates(self) -> list[Arm]:
        """Return one arm for each tuning candidate of each tuned arm."""
        sizes = {
            name: _count_combinations(branch.tune) for name, branch in self.experiment.branches.items() if branch.tune
        }
        if len(set(sizes.values())) > 1:
            counts = ", ".join(f"{name} has {size}" for name, size in sizes.items())
            raise InputError(f"branches: give each tuned branch the same budget of candidates. {counts}")
        if sizes and next(iter(self.cells[0].measures.values())).get_direction() == "neither":
            raise InputError('measures: tuning optimizes the first measure, so set its "better" to "higher" or "lower"')
        return [
            self._build_arm(arm.family, arm.cell, arm.labels, self._get_grid_values(arm), choice)
            for arm in self.arms
            for choice in range(sizes.get(arm.family, 0) * arm.shifted)
        ]

    def _get_grid_values(self, arm: Arm) -> Values:
        return {name: arm.variables[name] for name in arm.labels}

    def _build_arm(self, family: str, cell: Cell, labels: Labels, values: Values, choice: int) -> Arm:
        with self._get_validation_context():
            return self._parse_arm(family, cell, labels, values, choice)

    def _parse_arm(self, family: str, cell: Cell, labels: Labels, values: Values, choice: int) -> Arm:
        experiment, field = self.experiment, f"branches.{family}"
        branch = experiment.branches[family]
        tuned, chosen = expand_grid(branch.tune, f"{field}.tune")[choice]
        variables = cell.variables | values | chosen
        changes = substitute(branch.trunk, variables, f"{field}.trunk")
        if not isinstance(changes, dict):
            raise InputError(f"{field}.trunk: expected a table of fields, not {quote_value(changes)}")
        variables["fork"] = resolve_template(STEP, changes.get("steps", variables["fork"]), {}, f"{field}.trunk.steps")
        fields = merge_tables(substitute(experiment.trunk, variables, "trunk"), changes, depth=2)
        trunk_field = f"{field}.trunk" if changes else "trunk"
        with prefix_errors(trunk_field):
            if "seed" in fields:
                raise InputError('seed: an experiment runs many seeds. Set "seeds" and "first_seed" instead')
            trunk = remove_budget(parse_spec(fields | {"steps": variables["fork"] or cell.horizon}))
            resolve_commands((0, command) for command in trunk.schedule)
        if family not in self._families_checked:
            self._families_checked.add(family)
            # Every arm and every tuning candidate has its own parsed trunk.
            candidate_count = _count_combinations(branch.tune) if branch.tune else 0
            arm_count = len(self.cells) * _count_combinations(branch.grid) * (1 + candidate_count)
            entry_count = len(trunk.schedule) + len(trunk.regimes)
            subject = f"{field}: a trunk with {entry_count:,} commands and regimes for each of {arm_count} branches"
            require_memory(arm_count * entry_count * _BYTES_PER_ENTRY, subject)
        arm = Arm(
            family,
            cell,
            labels,
            tuned,
            variables,
            trunk,
            trunk_field,
            variables["fork"],
            experiment.shift,
            branch.commands,
        )
        if arm.fork + cell.horizon > MAX_STEP:
            raise InputError(f"horizon: the trunk and the horizon together exceed {MAX_STEP:,} steps")
        arm.parse_commands()
        cell.check_formulas(variables, trunk)
        return arm

    def _needs_unshifted_arm(self, arm: Arm) -> bool:
        is_requested = {"all": True, "none": False, "control": arm.family == self.experiment.control}
        return is_requested[self.experiment.no_shift] and any(
            field.startswith("shift") and isinstance(command, SwitchRegime | CycleRegimes)
            for field, command in arm.get_commands()
        )

    def _check_baseline(self) -> None:
        for name, label in self.baseline.items():
            if name not in self.experiment.grid:
                raise InputError(f"baseline: {format_unknown_name('the grid', 'variable', name, self.experiment.grid)}")
            labels = dict.fromkeys(cell.labels[name] for cell in self.cells)
            if label not in labels:
                raise InputError(f"baseline.{name}: {format_unknown_name(name, 'value', label, labels)}")


def _count_combinations(grid: Mapping[str, Any]) -> int:
    return prod(map(len, grid.values()))


def _check_size(experiment: Experiment) -> None:
    branches = experiment.branches.values()
    shifted_count = sum(_count_combinations(branch.grid) for branch in branches)
    unshifted_count = {"all": shifted_count, "control": 1, "none": 0}[experiment.no_shift]
    candidate_count = sum(
        _count_combinations(branch.grid) * _count_combinations(branch.tune) for branch in branches if branch.tune
    )
    count = _count_combinations(experiment.grid) * max(shifted_count + unshifted_count, candidate_count)
    if count > MAX_BRANCHES:
        raise InputError(f"branches: the grids expand to {count:,} branches, and the limit is {MAX_BRANCHES:,}")


def _make_unshifted_arm(arm: Arm) -> Arm:
    """Return a copy of `arm` that stays in the regime that its trunk's schedule has reached at the fork."""
    controls, regime = Controls(budget=MAX_STEP, pace=None), BASE
    scheduler = CommandScheduler(controls=controls, cancel_followers=arm.trunk.cancel_followers)
    for scheduled in resolve_commands((0, command) for command in arm.trunk.schedule):
        scheduler.schedule_command(scheduled, now=0)
    while (step := scheduler.get_next_step()) <= arm.fork:
        if isinstance(command := scheduler.pop_due_command(int(step)), SwitchRegime):
            regime = command.regime
    return replace(arm, unshifted_regime=regime)
