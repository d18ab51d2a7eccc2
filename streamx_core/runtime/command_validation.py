"""Validates a command against the run's state at the command's step, so that it cannot fail when it takes effect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from streamx_core.agents.base import Agent
from streamx_core.agents.interventions import MAX_SAVED_BYTES
from streamx_core.agents.state_commands import resolve_arguments
from streamx_core.agents.state_keys import validate_layers
from streamx_core.config.command_timing import resolve_step
from streamx_core.config.commands import NEXT_DETECTION, Cancel, Command, DefineRegime, EditState, Restore, Save, Set
from streamx_core.config.hyperparameters import STEP_SIZE_NAMES
from streamx_core.config.plugin_usage import list_command_usages, validate_formula_names, validate_hyperparameters
from streamx_core.config.regimes import MAX_REGIMES, Regime
from streamx_core.config.run_spec import RunSpec
from streamx_core.envs.env_context import EnvContext
from streamx_core.errors import InputError, format_unknown_name, quote_value

MAX_SAVES = 64
MAX_CONDITIONS = 1_000
# A weight, its trace and two statistics of the optimizer.
_SAVED_BYTES_PER_WEIGHT = 16


class CommandValidator:
    """Tracks the command ids, regime names and save names that exist at each step. Commands must have `at` set."""

    def __init__(self, context: EnvContext, spec: RunSpec, regimes: list[str], agent: Agent) -> None:
        self._context, self._spec, self._agent = context, spec, agent
        self._initial_optimizer = agent._extensions.optimizer_name
        weight_count = sum(len(learner.network.weights) for learner in agent.get_learners().values())
        self._max_saves = min(MAX_SAVES, max(MAX_SAVED_BYTES // (_SAVED_BYTES_PER_WEIGHT * weight_count), 1))
        self._initial_regimes = regimes
        for name, regime in spec.regimes.items():
            self._validate_inversion(regime, f"regimes.{name}")
        self.reset_history((), ())

    def reset_history(self, schedule: Sequence[Command], submitted: Sequence[Command]) -> None:
        """Forget all commands, then accept `schedule` and `submitted`."""
        self._defined_at = dict.fromkeys(self._initial_regimes, 0)
        self._definitions: dict[str, Regime] = {}
        self._saved_at: dict[str, int] = {}
        self.commands_by_id: dict[str, Command] = {}
        self._condition_count = 0
        self._optimizers = dict.fromkeys([self._initial_optimizer])
        """Those that the scenario or any command so far names."""
        self.accept_schedule(schedule)
        for command in submitted:
            self.accept_command(command)

    def validate_retry(self, command: Command) -> None:
        """Raise `InputError` unless `command` equals the earlier one with its id, ignoring the resolved timing."""
        original, timing = self.commands_by_id[command.id or ""], {"at", "after", "delay"}
        if command.model_dump(exclude=timing) != original.model_dump(exclude=timing):
            raise InputError(
                f"id: {quote_value(command.id)} was used for another command ({original.format_summary()})"
            )

    def accept_command(self, command: Command) -> None:
        """Validate `command`, and register its id and the names that it defines."""
        self._validate_cancel(command)
        self.validate_command(command)
        self._register_id(command)
        self._register_names(command)

    def accept_schedule(self, schedule: Sequence[Command]) -> list[Command]:
        """Accept `schedule`, and return it resolved and sorted. Ids resolve in list order, and names in step order."""
        entries = []
        self._optimizers |= dict.fromkeys(_list_optimizers(schedule))
        for index, unresolved in enumerate(schedule):
            with _prefix_schedule_errors(index):
                if unresolved.id in self.commands_by_id:
                    raise InputError(f"id: an earlier command has the same id, {quote_value(unresolved.id)}")
                self._validate_cancel(unresolved)
                command = resolve_step(unresolved, 0, self.commands_by_id)
            self._register_id(command)
            entries.append((command.at, index, command))
        entries.sort()
        for _, index, command in entries:
            with _prefix_schedule_errors(index):
                self.validate_command(command)
            self._register_names(command)
        return [command for _, _, command in entries]

    def validate_command(self, command: Command) -> None:
        """Raise `InputError` if `command` would be invalid at its step. Nothing is registered."""
        step = command.at or 0
        self._context.validate_command(command)
        if command.after == NEXT_DETECTION and not self._spec.is_detection_enabled:
            raise InputError("after: change detection is off in this run. Start a run with detect_changes = true")
        if command.when is not None:
            self._validate_condition(command.when)
        for field, name in command.get_required_regimes():
            if name not in self._defined_at and (cause := self._context.get_omission_cause(name)):
                raise InputError(f"{field}: {self._context.id} does not offer {quote_value(name)}: {cause}")
            _require_name(field, "regime", name, self._defined_at, step)
        # Parts that this agent lacks are skipped, so that "both traces" means the same for every agent.
        parts, layers = getattr(command, "parts", None), getattr(command, "layers", None)
        if isinstance(parts, tuple) and all(map(self._spec.get_unsupported_reason, parts)):
            raise InputError(f"parts: {self._spec.get_unsupported_reason(parts[0])}")
        if isinstance(parts, tuple) and isinstance(layers, tuple):
            validate_layers(self._agent.get_state_views(), parts, layers)
        match command:
            case Set():
                self._validate_changes(command.get_changes())
            case EditState():
                resolve_arguments(command)
            case Restore() if command.name is not None:
                _require_name("name", "saved state", command.name, self._saved_at, step)
            case Save() if command.name not in self._saved_at and len(self._saved_at) >= self._max_saves:
                raise InputError(f"name: this run can keep {self._max_saves} saved states. Reuse an existing name")
            case DefineRegime() if self._definitions.get(command.regime) != command.definition:
                if command.regime in self._defined_at:
                    raise InputError(
                        f"regime: there is already a regime named {quote_value(command.regime)}. Choose another name"
                    )
                if len(self._defined_at) >= MAX_REGIMES:
                    raise InputError(f"regime: the run has reached the limit of {MAX_REGIMES:,} regimes")
                self._context.validate_regime(command.definition, "definition")
                self._validate_inversion(command.definition, "definition")

    def _validate_condition(self, formula: str) -> None:
        try:
            if self._condition_count >= MAX_CONDITIONS:
                raise InputError(f"the run has reached the limit of {MAX_CONDITIONS:,} commands with a condition")
            validate_formula_names(formula, self._spec, self._agent._extensions.signal_names)
        except InputError as error:
            raise InputError(f"when: {error}") from None

    def _validate_changes(self, changes: dict[str, Any]) -> None:
        for name in filter(self._spec.get_unsupported_reason, changes):
            raise InputError(f"{name}: {self._spec.get_unsupported_reason(name)}")
        if optimizer := changes.get("optimizer"):
            self._agent._extensions.compile_optimizer(optimizer)
            validate_hyperparameters(
                {name: changes[name] for name in changes.keys() & STEP_SIZE_NAMES}, self._spec, [optimizer]
            )
        validate_hyperparameters(
            changes, self._spec, self._optimizers | dict.fromkeys([optimizer] if optimizer else [])
        )

    def _validate_inversion(self, regime: Regime, field: str) -> None:
        # A stored run, which has its own list of ready-made regimes, must open with the regimes that it was given.
        if self._spec.ready_made_regimes is None and (cause := self._context.get_inversion_error(regime)):
            raise InputError(f"{field}.action: it cannot be inverted, since {cause}")

    def _validate_cancel(self, command: Command) -> None:
        if isinstance(command, Cancel):
            if command.target not in self.commands_by_id:
                raise InputError(f"target: no earlier command has the id {quote_value(command.target)}")
            if isinstance(self.commands_by_id[command.target], DefineRegime):
                raise InputError("target: a definition cannot be cancelled, since later commands may use its name")

    def _register_id(self, command: Command) -> None:
        if command.id is not None:
            self.commands_by_id[command.id] = command

    def _register_names(self, command: Command) -> None:
        step = command.at or 0
        self._condition_count += command.when is not None
        self._optimizers |= dict.fromkeys(_list_optimizers([command]))
        if isinstance(command, DefineRegime):
            self._defined_at[command.regime] = min(step, self._defined_at.get(command.regime, step))
            self._definitions[command.regime] = command.definition
        if isinstance(command, Save):
            self._saved_at[command.name] = min(step, self._saved_at.get(command.name, step))


def _list_optimizers(commands: Sequence[Command]) -> list[str]:
    return [name for kind, name in list_command_usages(commands) if kind == "optimizer"]


@contextmanager
def _prefix_schedule_errors(index: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"schedule[{index}].{error}") from None


def _require_name(field: str, noun: str, name: str, defined_at: dict[str, int], step: int) -> None:
    if defined_at.get(name, step + 1) > step:
        known = [other for other, since in defined_at.items() if since <= step]
        raise InputError(f"{field}: {format_unknown_name('this run', noun, name, known)}")
