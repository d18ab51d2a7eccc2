"""Commands. A command has the same schema in a schedule, over HTTP, over the websocket and in Python."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union, get_args

from pydantic import BeforeValidator, Discriminator, Field, Tag, TypeAdapter, model_validator

from streamx_core.config.catalog import InCatalog, are_missing_plugins_allowed, get_catalog
from streamx_core.config.formulas import Formula
from streamx_core.config.hyperparameters import Hyperparameters, WithPluginHyperparameters
from streamx_core.config.regimes import MAX_REGIMES, Regime
from streamx_core.config.validation import (
    NUMERIC,
    InputModel,
    Name,
    Pace,
    Step,
    StepCount,
    validate_input,
    with_optional_fields,
)
from streamx_core.errors import format_unknown_name, quote_value

Part = Literal["actor", "critic", "actor_trace", "critic_trace", "obs_stats", "reward_stats", "optimizer"]
PARTS: tuple[Part, ...] = get_args(Part)
Parts = Annotated[tuple[Part, ...], Field(min_length=1, max_length=len(PARTS))]
Layers = Annotated[tuple[Annotated[int, NUMERIC], ...], Field(min_length=1, max_length=1_000)]
LAYERS_DESCRIPTION = "Only these layers of each network: 0 is the first, and -1 the output layer. By default, all."

# Triggers: values of a command's `after` that refer to the next regime switch or detection.
NEXT_SWITCH, NEXT_DETECTION = "switch_regime", "detection"
TRIGGERS = (NEXT_SWITCH, NEXT_DETECTION)
MAX_SWITCHES = 100_000


def _is_none(value: object) -> bool:
    return value is None


class BaseCommand(InputModel):
    display_name = "this command"

    command: str
    at: Step | None = None
    """The command takes effect before this step runs. By default, immediately."""
    id: Name | None = None
    """An idempotency key: a command resent with the same id is applied once, and gets the same reply."""
    after: Name | None = None
    """Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection"."""
    when: Formula | None = Field(None, exclude_if=_is_none)
    """Take effect `delay` steps after the step on which this formula over signals becomes true."""
    delay: Step = 0
    repeat: bool = False
    """With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled."""

    @model_validator(mode="after")
    def _validate_timing(self) -> Self:
        if self.when is not None and self.after is not None:
            raise ValueError('give "when" or "after", not both')
        if self.delay and self.after is None and self.when is None:
            raise ValueError(
                f'"delay" requires "after" (a command id, "{NEXT_SWITCH}" or "{NEXT_DETECTION}") or "when"'
            )
        if self.repeat and not self.has_trigger:
            raise ValueError(f'"repeat" needs after = "{NEXT_SWITCH}" or "{NEXT_DETECTION}", or "when"')
        if self.repeat and self.after == NEXT_SWITCH and isinstance(self, SwitchRegime | CycleRegimes):
            raise ValueError('a switch cannot repeat after every switch. Use "cycle_regimes"')
        if self.has_trigger and isinstance(self, DefineRegime):
            raise ValueError("a regime must be defined at a known step, so it cannot wait for a trigger")
        return self

    @property
    def has_trigger(self) -> bool:
        """Whether the command waits for a switch, detection or condition, so that its step is not yet known."""
        return self.after in TRIGGERS or self.when is not None

    @property
    def anchor_id(self) -> str | None:
        """The id of the command that this one follows, or None."""
        return None if self.has_trigger else self.after

    def format_summary(self) -> str:
        """Return a short description for a log entry or a chart marker."""
        return self.command.replace("_", " ")

    def get_required_regimes(self) -> list[tuple[str, str]]:
        """Return (field name, regime name) for each regime that must exist when the command takes effect."""
        return []


class SwitchRegime(BaseCommand):
    """Switch the environment to a regime, without waiting for the episode to end."""

    command: Literal["switch_regime"] = "switch_regime"
    regime: Name
    over: Step = 0
    """Drift to the regime linearly over this many steps."""

    def format_summary(self) -> str:
        return f"drift to {self.regime} over {self.over:,} steps" if self.over else f"switch to {self.regime}"

    def get_required_regimes(self) -> list[tuple[str, str]]:
        return [("regime", self.regime)]


class CycleRegimes(BaseCommand):
    """Switch to each of the regimes in turn, starting immediately, until the next "switch_regime"."""

    command: Literal["cycle_regimes"] = "cycle_regimes"
    regimes: Annotated[tuple[Name, ...], Field(min_length=2, max_length=MAX_REGIMES)]
    every: StepCount
    """Steps between switches."""
    over: Step = 0
    """Drift to each regime over this many steps."""
    switches: Annotated[int, Field(ge=1, le=MAX_SWITCHES), NUMERIC] = MAX_SWITCHES
    """End the cycle after this many switches, and stay in the last regime."""

    def format_summary(self) -> str:
        return f"cycle {', '.join(self.regimes)} every {self.every:,} steps"

    def get_required_regimes(self) -> list[tuple[str, str]]:
        return [("regimes", name) for name in self.regimes]


class DefineRegime(BaseCommand):
    """Add a regime under a new name."""

    command: Literal["define_regime"] = "define_regime"
    regime: Name
    definition: Regime

    def format_summary(self) -> str:
        return f"define {self.regime}"


class PartsCommand(BaseCommand):
    parts: Parts

    def format_summary(self) -> str:
        return f"{self.command} {', '.join(self.parts)}"


class PeriodicCommand(BaseCommand):
    every: StepCount | None = Field(None, exclude_if=_is_none)
    """Take effect again every this many steps, until cancelled. By default, once."""

    @model_validator(mode="after")
    def _validate_period(self) -> Self:
        if self.every and self.repeat:
            raise ValueError('give "every" or "repeat", not both')
        return self


class Reset(PartsCommand, PeriodicCommand):
    """Reset weights to their initial values, traces and the optimizer to zero, and statistics to empty."""

    command: Literal["reset"] = "reset"
    layers: Layers | None = Field(None, description=LAYERS_DESCRIPTION, exclude_if=_is_none)

    def format_summary(self) -> str:
        return super().format_summary() + _format_layers(self.layers)


class Freeze(PartsCommand):
    """Stop learning from updating these parts. Commands can still change them."""

    command: Literal["freeze"] = "freeze"


class Unfreeze(PartsCommand):
    """Let learning update these parts again."""

    command: Literal["unfreeze"] = "unfreeze"


class Save(BaseCommand):
    """Save a copy of every part under a name, replacing any earlier copy with that name."""

    command: Literal["save"] = "save"
    name: Name

    def format_summary(self) -> str:
        return f"save as {self.name}"


class Restore(BaseCommand):
    """Restore parts from a saved copy, or as they were when the run last left a regime."""

    command: Literal["restore"] = "restore"
    name: Name | None = None
    regime: Name | None = Field(None, exclude_if=_is_none)
    """In place of `name`: the state from just before the last switch away from this regime. It needs no save."""
    parts: Parts = PARTS
    layers: Layers | None = Field(None, description=LAYERS_DESCRIPTION, exclude_if=_is_none)

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.name is None) == (self.regime is None):
            raise ValueError('"restore" needs either the "name" of a saved state or a "regime"')
        return self

    def format_summary(self) -> str:
        parts = "all" if set(self.parts) == set(PARTS) else ", ".join(self.parts)
        return f"restore {parts}{_format_layers(self.layers)} from {self.name or f'the end of {self.regime}'}"

    def get_required_regimes(self) -> list[tuple[str, str]]:
        return [] if self.regime is None else [("regime", self.regime)]


class Reseed(BaseCommand):
    """Reseed the agent's sampling, the regime's noise and the environment. No other state changes."""

    command: Literal["reseed"] = "reseed"
    seed: Annotated[int, Field(ge=0, lt=2**53), NUMERIC]
    """The new random streams follow from this, the run's seed and the step."""

    def format_summary(self) -> str:
        return f"reseed with {self.seed}"


class EditState(PeriodicCommand, extra="allow"):
    """A command from the catalog, which edits the learner's arrays. Its other fields are those that it declares."""

    command: Annotated[Name, InCatalog("command")]

    @classmethod
    def validate_extra_fields(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Also fills in the defaults, so that a logged command does not depend on them."""
        if are_missing_plugins_allowed():
            return data
        info = get_catalog().get_info("command", str(data.get("command")))
        names = [*(parameter.name for parameter in info.parameters), *cls.model_fields]
        for key in data:
            if key not in names:
                raise ValueError(format_unknown_name(info.name, "field", key, names))
        fields = dict(data)
        for parameter in info.parameters:
            if (value := fields.pop(parameter.name, None)) is not None:
                fields[parameter.name] = parameter.validate_value(value)
            elif parameter.required:
                raise ValueError(f"{parameter.name}: this field is required")
            elif parameter.default is not None:
                fields[parameter.name] = parameter.default
        return fields

    @model_validator(mode="after")
    def _freeze_lists(self) -> Self:
        """A stored command must equal the one that was submitted."""
        arguments = self.get_arguments()
        arguments |= {name: tuple(value) for name, value in arguments.items() if isinstance(value, list)}
        return self

    def get_arguments(self) -> dict[str, Any]:
        return self.model_extra or {}

    def format_summary(self) -> str:
        return self.command + (f" {_format_values(self.get_arguments())}" if self.get_arguments() else "")


def _format_layers(layers: tuple[int, ...] | None) -> str:
    return f" (layer{'s' * (len(layers) > 1)} {', '.join(map(str, layers))})" if layers else ""


def _format_values(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {_format_value(value)}" for name, value in values.items())


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    return str(value).lower() if isinstance(value, bool) else f"{value:g}" if isinstance(value, float) else str(value)


class _ExtensibleCommand(BaseCommand, WithPluginHyperparameters, extra="allow"):
    pass


if TYPE_CHECKING:
    _HyperparameterCommand = _ExtensibleCommand
else:
    _HyperparameterCommand = with_optional_fields(_ExtensibleCommand, Hyperparameters)


class Set(_HyperparameterCommand):
    """Change hyperparameters. Changing the optimizer resets its state; each optimizer has its own step sizes."""

    command: Literal["set"] = "set"
    steps: StepCount | None = None
    """Revert the change after this many steps. By default, it is permanent."""

    @model_validator(mode="after")
    def _validate_not_empty(self) -> Self:
        if not self.get_changes():
            raise ValueError(f'"set" needs at least one of: {", ".join(Hyperparameters.model_fields)}')
        return self

    def get_changes(self) -> dict[str, float | str]:
        return self.get_hyperparameters()

    def format_summary(self) -> str:
        return f"set {_format_values(self.get_changes())}" + (f" for {self.steps:,} steps" if self.steps else "")


class Evaluate(BaseCommand):
    """Run a frozen copy of the agent in a separate environment. The run is not affected."""

    command: Literal["evaluate"] = "evaluate"
    regime: Name | None = None
    """By default, the current regime."""
    episodes: Annotated[int, Field(ge=1, le=1_000), NUMERIC] = 10

    def format_summary(self) -> str:
        return f"evaluate in {self.regime}" if self.regime else "evaluate"

    def get_required_regimes(self) -> list[tuple[str, str]]:
        return [] if self.regime is None else [("regime", self.regime)]


class Cancel(BaseCommand):
    """Cancel a pending or repeating command and the commands that follow it, or end a cycle."""

    command: Literal["cancel"] = "cancel"
    target: Name
    """The id of the command to cancel."""

    def format_summary(self) -> str:
        return f"cancel {self.target}"


class Control(BaseCommand):
    """A command that changes when steps run, and never what they compute."""


class Pause(Control):
    """Pause the run."""

    command: Literal["pause"] = "pause"


class Resume(Control):
    """Resume a paused run."""

    command: Literal["resume"] = "resume"


class Advance(Control):
    """Run this many steps, then pause."""

    command: Literal["advance"] = "advance"
    steps: StepCount = 1

    def format_summary(self) -> str:
        return f"advance {self.steps:,}"


class SetPace(Control):
    """Limit the run to `pace` steps per second. Without `pace`, it runs at full speed."""

    command: Literal["set_pace"] = "set_pace"
    pace: Pace | None = None

    def format_summary(self) -> str:
        return "full speed" if self.pace is None else f"pace {self.pace:,g} steps/s"


class Extend(Control):
    """Add steps to the run's budget. A finished run continues."""

    command: Literal["extend"] = "extend"
    steps: StepCount

    def format_summary(self) -> str:
        return f"extend by {self.steps:,}"


class Stop(Control):
    """Finish the run by setting its budget to the current step."""

    command: Literal["stop"] = "stop"


FixedCommand = (
    SwitchRegime
    | CycleRegimes
    | DefineRegime
    | Reset
    | Freeze
    | Unfreeze
    | Save
    | Restore
    | Reseed
    | Set
    | Evaluate
    | Cancel
    | Pause
    | Resume
    | Advance
    | SetPace
    | Extend
    | Stop
)
COMMANDS: dict[str, type[BaseCommand]] = {cls.model_fields["command"].default: cls for cls in get_args(FixedCommand)}
# Logged like commands, but never sent.
EVENT_NAMES = ("detection", "inexact_continuation")


def _get_command_name(command: object) -> object:
    return command.get("command") if isinstance(command, Mapping) else getattr(command, "command", None)


def _validate_command_name(command: object) -> object:
    name = _get_command_name(command)
    if isinstance(command, BaseCommand) or (
        isinstance(command, Mapping) and isinstance(name, str) and name in COMMANDS
    ):
        return command
    if not isinstance(command, Mapping):
        raise ValueError(f'a command is a table with a "command" field, not {quote_value(command)}')
    names = [*COMMANDS, *get_catalog().commands]
    if name is None:
        raise ValueError(f'the field "command" is required. It is one of: {", ".join(names)}')
    if name not in names and (name in EVENT_NAMES or not are_missing_plugins_allowed()):
        raise ValueError(format_unknown_name("a run", "command", name, names))
    return command


def _get_command_tag(command: object) -> str:
    name = _get_command_name(command)
    return f"<{name}>" if isinstance(name, str) and name in COMMANDS else "<edit>"


if TYPE_CHECKING:
    Command = FixedCommand | EditState
else:
    _CLASSES = COMMANDS | {"edit": EditState}
    Command = Annotated[
        Union[*(Annotated[cls, Tag(f"<{name}>")] for name, cls in _CLASSES.items())],
        Discriminator(_get_command_tag),
        BeforeValidator(_validate_command_name),
    ]

_COMMAND_ADAPTER: TypeAdapter[Command] = TypeAdapter(Command)


def parse_command(data: object) -> Command:
    """Validate `data` as a command. Raises `InputError` if it is invalid."""
    return validate_input(_COMMAND_ADAPTER, data)
