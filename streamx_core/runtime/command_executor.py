"""Applies a due command to a run's agent or environment. The scheduler has already applied its part."""

from collections.abc import Callable

from streamx_core.agents.state_commands import compute_edits
from streamx_core.compiled.struct import Arrays
from streamx_core.config import commands
from streamx_core.config.commands import Command, EditState
from streamx_core.config.events import Evaluation, Event
from streamx_core.config.hyperparameters import STEP_SIZE_NAMES
from streamx_core.config.plugin_usage import validate_hyperparameters
from streamx_core.errors import InputError
from streamx_core.runtime.evaluation import COMMAND_TIMEOUT_SECONDS
from streamx_core.runtime.run_components import RunComponents

Evaluator = Callable[[str | None, int, float], Evaluation]


class CommandExecutor:
    def __init__(self, components: RunComponents) -> None:
        self._components = components
        self._prepared_edits: tuple[Command, Arrays] | None = None
        self.failure: InputError | None = None
        """Why a scheduled command failed. The run fails too, since it would no longer follow its scenario."""

    def prepare_command(self, command: Command) -> None:
        """Raise `InputError` if `command` would fail at the current step. Call it before the command is accepted."""
        components = self._components
        if isinstance(command, EditState):
            components.validator.validate_command(command)
            self._prepared_edits = command, self._compute_edits(command)
        elif isinstance(command, commands.Set) and "optimizer" not in (changes := command.get_changes()):
            step_sizes = {name: changes[name] for name in STEP_SIZE_NAMES if name in changes}
            validate_hyperparameters(step_sizes, components.spec, [components.interventions.extensions.optimizer_name])

    def execute_command(self, command: Command, step: int, evaluate: Evaluator) -> Event:
        components = self._components
        regime_state = components.regime_controller.state
        interventions, summary, evaluation = components.interventions, command.format_summary(), None
        match command:
            case commands.DefineRegime():
                regime_state.regimes[command.regime] = command.definition
            case commands.SwitchRegime():
                if command.regime != regime_state.current:
                    components.detection_metrics.record_change(step, command.regime)
                    components.exit_states.save_state(regime_state.current, step)
                components.regime_controller.switch_regime(command.regime, command.over, step)
                components.loop.pipeline.regime = regime_index = list(regime_state.regimes).index(command.regime)
                components.memory.set_true_regime(regime_index, is_initial=step == 0)
                interventions.mark_regime_switch()
            case commands.Reset():
                interventions.reset_parts(command.parts, command.layers)
                components.memory.refresh_snapshot()
            case commands.Freeze() | commands.Unfreeze():
                interventions.set_frozen(command.parts, frozen=isinstance(command, commands.Freeze))
            case commands.Set():
                interventions.set_hyperparameters(command, step)
            case commands.Save():
                interventions.save_parts(command.name, step)
            case commands.Restore() if (saved := components.find_saved_state(command)) is not None:
                interventions.load_parts(saved, command.parts, command.layers)
                components.memory.refresh_snapshot()
            case commands.Restore():
                summary = f"skipped, as its save has not happened: {summary}"
            case commands.Reseed():
                components.reseed(command.seed)
            case commands.EditState():
                summary = self._edit_state(command, step) or summary
            case commands.Evaluate():
                try:
                    evaluation = evaluate(command.regime, command.episodes, COMMAND_TIMEOUT_SECONDS)
                except InputError as error:  # Such as too little memory for the copy.
                    regime = command.regime or regime_state.current
                    evaluation = Evaluation(regime=regime, returns=[], mean=None, steps=0, note=str(error))
        return Event(step=step, command=command, summary=summary, evaluation=evaluation)

    def _compute_edits(self, command: EditState) -> Arrays:
        components = self._components
        return compute_edits(command, components.agent, components.spec.seed, components.loop.compute_activations)

    def _edit_state(self, command: EditState, step: int) -> str | None:
        """Return the summary of a failure, or None."""
        prepared, self._prepared_edits = self._prepared_edits, None
        try:
            edits = prepared[1] if prepared and prepared[0] is command else self._compute_edits(command)
        except InputError as error:
            self.failure, self._components.error = error, f"step {step:,}: {error}"
            return f"failed: {command.format_summary()}"
        self._components.interventions.load_arrays(edits)
        self._components.memory.refresh_snapshot()
        return None
