"""What a script has offered to commands: actions, parameters, traces and a tracked agent."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from streamx_core.agents.hyperparameter_schedule import HyperparameterSchedule
from streamx_core.config.catalog import DefinitionInfo, allow_missing_plugins
from streamx_core.config.commands import (
    COMMANDS,
    EVENT_NAMES,
    Command,
    EditState,
    Part,
    Reset,
    Set,
    parse_command,
)
from streamx_core.config.hyperparameters import STEP_SIZE_NAMES, Hyperparameters
from streamx_core.config.parameters import ParameterInfo
from streamx_core.config.recipes import apply_recipe_defaults, get_agent_config
from streamx_core.config.run_spec import AgentSpec
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.protocol.run_info import LearnerInfo

if TYPE_CHECKING:
    from streamx_core.attachment.tracked_agent import TrackedAgent

_RESERVED_PARAMETER_NAMES = {"optimizer", *(Set.model_fields.keys() - Hyperparameters.model_fields.keys())}
# `LearnerInfo` requires one. The page does not show it for an attached run.
_DEFAULT_CONFIG = get_agent_config(apply_recipe_defaults(AgentSpec(), None, 1, False))


@dataclass(frozen=True)
class Parameter:
    info: ParameterInfo
    get_value: Callable[[], Any]
    set_value: Callable[[Any], object]


class ScriptControls:
    def __init__(self) -> None:
        self.actions: dict[str, tuple[DefinitionInfo, Callable[[], object]]] = {}
        self.parameters: dict[str, Parameter] = {}
        self.trace_resets: dict[Part, Callable[[], object]] = {}
        self.agent: TrackedAgent | None = None
        self.schedule = HyperparameterSchedule(base_values={"optimizer": "script"})
        self._initial_values: dict[str, Any] = {}

    def add_action(self, name: str, function: Callable[[], object], description: str) -> None:
        validate_name(name, [*self.list_commands(), *COMMANDS, *EVENT_NAMES])
        self.actions[name] = DefinitionInfo(name=name, title=name, description=description), function

    def add_parameter(self, parameter: Parameter) -> None:
        name = parameter.info.name
        # Names that extend the name of a step size are reserved.
        is_ambiguous = name.startswith(STEP_SIZE_NAMES) and name not in STEP_SIZE_NAMES
        validate_name(name, [*self.parameters, *_RESERVED_PARAMETER_NAMES, *[name] * is_ambiguous])
        self._initial_values[name] = _read_value(parameter)
        self.parameters[name] = parameter

    def list_commands(self) -> list[str]:
        names = ["set"] * bool(self.parameters) + ["reset"] * bool(self.trace_resets) + list(self.actions)
        return names + (self.agent.list_commands() if self.agent else [])

    def get_learner_info(self) -> LearnerInfo:
        values = {}
        for name, parameter in self.parameters.items():
            # A getter that fails only leaves its value out.
            with suppress(Exception):
                values[name] = _read_value(parameter)
        with allow_missing_plugins():
            settings = {
                "settable": list(self.parameters),
                "hyperparameters": Hyperparameters(**values),
                "initial": Hyperparameters(**self._initial_values),
            }
        if self.agent:
            return self.agent.interventions.get_info().model_copy(update=settings)
        return LearnerInfo(design=_DEFAULT_CONFIG, parts=list(self.trace_resets), frozen=[], saved={}, **settings)

    def validate_command(self, command: Command) -> None:
        if isinstance(command, Set):
            self._validate_changes(command.get_changes())
        elif isinstance(command, EditState) and command.command in self.actions:
            for field in command.get_arguments():
                raise InputError(format_unknown_name(command.command, "field", field, EditState.model_fields))
        elif self.agent:
            self.agent.validate_command(command)
        elif isinstance(command, Reset):
            if command.layers:
                raise InputError("layers: a tracked optimizer's traces can only be reset whole")
            if not self.trace_resets.keys() & set(command.parts):
                raise InputError(format_unknown_name("this script", "part", command.parts[0], self.trace_resets))

    def apply_command(self, command: Command, step: int) -> None:
        if isinstance(command, Set):
            changes = self._validate_changes(command.get_changes())
            # The script may have changed a value itself. That is the one to revert to.
            known = self.schedule.get_current_values()
            current = {name: _read_value(self.parameters[name]) for name in changes}
            self.schedule.set_values({name: value for name, value in current.items() if value != known.get(name)})
            self._set_values(changes)
            self.schedule.set_values(changes, expiry_step=step + command.steps if command.steps else None)
        elif command.command in self.actions:
            self.actions[command.command][1]()
        elif self.agent:
            self.agent.apply_command(command, step)
        elif isinstance(command, Reset):
            for part in self.trace_resets.keys() & set(command.parts):
                self.trace_resets[part]()

    def expire_overrides(self, step: int) -> Set | None:
        """Return the command that reverts the temporary values that expire by `step`, if there are any."""
        before = self.schedule.get_current_values()
        self.schedule.expire_overrides(step)
        changes = {name: value for name, value in self.schedule.get_current_values().items() if value != before[name]}
        with allow_missing_plugins():
            return Set(at=step, **changes) if changes else None

    def revert_values(self, expiry: Set) -> None:
        self._set_values(expiry.get_changes())

    def _set_values(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.parameters[name].set_value(value)

    def _validate_changes(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        for name in changes.keys() - self.parameters.keys():
            raise InputError(format_unknown_name("this script", "parameter", name, self.parameters))
        return {name: _validate_value(self.parameters[name].info, value) for name, value in changes.items()}


def validate_name(name: str, used_names: list[str]) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII):
        raise InputError(f"name: expected a letter and up to 63 letters, digits or _, not {quote_value(name)}")
    if name in used_names:
        raise InputError(f"name: {quote_value(name)} is reserved or already registered")


def _validate_value(info: ParameterInfo, value: object) -> Any:
    """A name that `set` already has, such as `gamma`, also keeps that field's range."""
    value = info.validate_value(value)
    with allow_missing_plugins():
        parse_command({"command": "set", info.name: value})
    return value


def _read_value(parameter: Parameter) -> Any:
    value = parameter.get_value()
    return _validate_value(parameter.info, value.item() if hasattr(value, "item") else value)
