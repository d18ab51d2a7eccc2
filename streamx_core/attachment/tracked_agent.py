"""Applies commands to a standalone agent, through the same code as a `Run`."""

from functools import partial
from typing import Any, NoReturn

from streamx_core.agents.standalone import StreamingAgent
from streamx_core.agents.state_commands import compute_edits
from streamx_core.agents.state_keys import validate_layers
from streamx_core.attachment.script_controls import Parameter
from streamx_core.config.catalog import get_catalog
from streamx_core.config.commands import Command, EditState, Freeze, Reset, Restore, Save, Set, Unfreeze, parse_command
from streamx_core.config.parameters import ParameterInfo
from streamx_core.config.plugin_usage import list_extra_signals, list_fixed_definitions
from streamx_core.config.signal_descriptions import describe_signals
from streamx_core.config.signals import SIGNALS, SignalInfo
from streamx_core.errors import InputError, quote_value
from streamx_core.runtime.command_validation import MAX_SAVES

_FIXED_COMMANDS = ["reset", "freeze", "unfreeze", "save", "restore"]
_FIXED_PARAMETERS = [
    *(ParameterInfo(name=name) for name in ("gamma", "lam", "entropy_weight", "epsilon")),
    ParameterInfo(name="exploration_steps", type="int"),
]
# The environment's wrapper records these, or only a `Run` computes them.
_OMITTED_SIGNALS = {"step", "episode", "regime", "reward", "episode_return"}
_OMITTED_SIGNALS |= {"realised", "prediction_error", "last_value_error"}


class TrackedAgent:
    def __init__(self, agent: StreamingAgent) -> None:
        if not isinstance(agent, StreamingAgent):
            raise InputError(f"agent: expected a StreamingAgent, such as StreamAC, not {type(agent).__name__}")
        self._agent, self.interventions = agent, agent._interventions
        self.optimizer_name = self.interventions.extensions.optimizer_name
        # `recycle_units` needs the recent states that only a `Run` keeps.
        self.commands = [info for name, info in get_catalog().commands.items() if name != "recycle_units"]

    def list_commands(self) -> list[str]:
        return [*_FIXED_COMMANDS, *(info.name for info in self.commands)]

    def list_signals(self) -> list[SignalInfo]:
        spec, own_names = self._agent.spec, self.interventions.extensions.signal_names
        signals = describe_signals(spec, SIGNALS.values()) + [
            signal for signal in list_extra_signals(spec) if signal.name in own_names
        ]
        return [signal for signal in signals if not signal.unavailable_reason and signal.name not in _OMITTED_SIGNALS]

    def list_parameters(self) -> list[Parameter]:
        definitions = [get_catalog().optimizers[self.optimizer_name], *list_fixed_definitions(self._agent.spec)]
        infos = [*_FIXED_PARAMETERS, *(parameter for info in definitions for parameter in info.parameters)]
        settable = self.interventions.get_info().settable
        return [
            Parameter(info, partial(self._get_value, info.name), partial(self._set_value, info.name))
            for info in {info.name: info for info in infos}.values()
            if info.name in settable and self._get_value(info.name) is not None
        ]

    def validate_command(self, command: Command) -> None:
        if isinstance(command, EditState):
            parse_command(command.model_dump())
        parts, layers = getattr(command, "parts", None), getattr(command, "layers", None)
        if isinstance(parts, tuple) and all(map(self._agent.spec.get_unsupported_reason, parts)):
            raise InputError(f"parts: {self._agent.spec.get_unsupported_reason(parts[0])}")
        if isinstance(parts, tuple) and isinstance(layers, tuple):
            validate_layers(self._agent.state_dict(), parts, layers)
        if isinstance(command, Restore) and command.name is None:
            raise InputError('regime: an attached run keeps no state at a switch. Use "save", and restore its name')

    def apply_command(self, command: Command, step: int) -> None:
        interventions, agent = self.interventions, self._agent
        match command:
            case Reset():
                interventions.reset_parts(command.parts, command.layers)
            case Freeze() | Unfreeze():
                interventions.set_frozen(command.parts, frozen=isinstance(command, Freeze))
            case Save():
                if len({*interventions.settings.saved, command.name}) > MAX_SAVES:
                    raise InputError(f"name: this run can keep {MAX_SAVES} saved states. Reuse an existing name")
                interventions.require_memory_for_saves([command.name])
                interventions.save_parts(command.name, step)
            case Restore():
                if (saved := interventions.find_saved_state(command.name or "")) is None:
                    raise InputError(f"name: nothing has been saved as {quote_value(command.name)} yet")
                interventions.load_parts(saved, command.parts, command.layers)
            case EditState():
                # Parsing against the catalog fills in the fields' defaults.
                complete = EditState.model_validate(command.model_dump())
                interventions.load_arrays(compute_edits(complete, agent._agent, agent.spec.seed, _reject_activations))
        if isinstance(command, Reset | Restore | EditState):
            agent._memory.refresh_snapshot()

    def _get_value(self, name: str) -> Any:
        return self.interventions.get_hyperparameters().get(name)

    def _set_value(self, name: str, value: Any) -> None:
        self.interventions.set_hyperparameters(Set(**{name: value}), step=0)


def _reject_activations() -> NoReturn:
    raise InputError("this command needs the units' activations, which an attached run does not have")
