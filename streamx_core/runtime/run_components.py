"""Builds the stateful components of a run, and saves and loads their state as snapshots."""

from collections.abc import Callable

import numpy as np

from streamx_core.agents.construction import make_agent
from streamx_core.agents.interventions import Interventions
from streamx_core.agents.regime_memory import RegimeMemory
from streamx_core.compiled.struct import Arrays, add_key_prefix, get_layout, require_same_names, select_by_prefix
from streamx_core.config.command_timing import CommandLog, resolve_exploration_steps, resolve_step
from streamx_core.config.commands import Restore
from streamx_core.config.events import Event
from streamx_core.config.regimes import BASE, Regime
from streamx_core.config.run_spec import RunSpec
from streamx_core.envs.catalog import make_env_context
from streamx_core.envs.regime_controller import RegimeController
from streamx_core.envs.regime_transform import RegimeTransform
from streamx_core.envs.series_env import SeriesContext
from streamx_core.errors import InputError, NotRestorable
from streamx_core.runtime.command_scheduler import CommandScheduler, Controls
from streamx_core.runtime.command_validation import CommandValidator
from streamx_core.runtime.detection_metrics import DetectionMetrics
from streamx_core.runtime.exit_states import ExitStates
from streamx_core.runtime.formulas import Formulas
from streamx_core.runtime.snapshot import Snapshot, SnapshotRecord, is_edited
from streamx_core.runtime.snapshot_migration import migrate_snapshot
from streamx_core.runtime.training_loop import TrainingLoop

_OTHER_PREFIXES = ("env", "saved", "memory", "exits")

EventReader = Callable[[int], list[Event]]
"""Returns the first `count` events of a run."""


class RunComponents:
    """All of a run's state. It starts at step 0, with no commands scheduled."""

    read_events: EventReader
    """Set when events are moved from memory to a run directory."""

    def __init__(self, spec: RunSpec) -> None:
        spec = resolve_exploration_steps(spec)
        self.series_context = series_context = SeriesContext(spec.series) if spec.series else None
        self.spec = spec = series_context.series.resolve_spec(spec) if series_context else spec
        self.error: str | None = None
        self.unrepeatable_reason: str | None = None

        self.context = context = series_context or make_env_context(spec.env, spec.seed)
        self.env_info = context.get_info()
        for name, regime in spec.regimes.items():
            context.validate_regime(regime, f"regimes.{name}")

        agent, resolved_spec = make_agent(context.task, spec)
        self.agent = agent
        transform = RegimeTransform(context.task, np.random.SeedSequence(spec.seed, spawn_key=(1,)))
        preprocessor = series_context.preprocessor if series_context else None
        self.loop = TrainingLoop(agent, transform, context.env, spec, preprocessor)
        self.interventions = Interventions(agent, resolved_spec, context.task)
        extensions = self.interventions.extensions
        self.loop.add_columns(extensions.signal_names, extensions.signal_values)
        self.formulas = Formulas(spec, extensions, self.loop.pipeline.formulas)
        if spec.algorithm.module:
            self._reject_reserved_field_names()
        self.memory, self.detection_metrics = RegimeMemory(agent, self.interventions, spec), DetectionMetrics()

        regimes = {BASE: Regime()} | (spec.ready_made_regimes or context.get_ready_made_regimes()) | spec.regimes
        self.regime_controller = RegimeController(context.env, transform, regimes)
        self.exit_states = ExitStates(self.interventions, self.regime_controller)
        controls = Controls(budget=spec.steps, pace=spec.pace)
        self.scheduler = CommandScheduler(controls=controls, cancel_followers=spec.cancel_followers)
        self.validator = CommandValidator(context, spec, list(regimes), agent)

    def get_events(self) -> list[Event]:
        """Return every event, including those that are only in a run directory."""
        stored_count, events = self.scheduler.stored_event_count, self.scheduler.events
        return self.read_events(stored_count) + events if stored_count else events

    def find_saved_state(self, command: Restore) -> Arrays | None:
        """Return the arrays that `command` restores from, or None if there are none."""
        if command.regime is not None:
            return self.exit_states.find_state(command.regime)
        return self.interventions.find_saved_state(command.name or "")

    def reseed(self, seed: int) -> None:
        # With the run's seed and the step, one command gives independent streams in each run and each repetition.
        sequence = np.random.SeedSequence(self.spec.seed, spawn_key=(3, self.agent.position.step, seed))
        agent_seed, noise_seed, env_seed = sequence.spawn(3)
        self.agent.random.reseed(agent_seed)
        self.loop.pipeline.transform.random.reseed(noise_seed)
        self.context.env.reseed(int(env_seed.generate_state(1, np.uint64)[0]))

    def take_snapshot(self, *, with_environment: bool = True, with_history: bool = True) -> Snapshot:
        """Return the state. Without history, it omits the submitted commands, their results and the stored events."""
        arrays = self.context.env.get_state("env") if with_environment else {}
        arrays |= add_key_prefix(self.exit_states.get_state(), "exits")
        memory_arrays = add_key_prefix(self.memory.get_state(), "memory")
        struct_state = {key: view.copy() for key, view in self._get_state_views().items()}
        for name, array in (struct_state | self.interventions.get_saved_arrays() | memory_arrays).items():
            # These are as large as the weights, and usually all zero. A scalar zero is broadcast when it is loaded.
            arrays[name] = np.zeros((), np.float32) if name.endswith("_trace.old") and not array.any() else array
        history = (
            {"events": self.get_events(), "stored_event_count": 0} if with_history else {"submitted": [], "results": {}}
        )
        record = SnapshotRecord.model_construct(
            step=self.agent.position.step,
            scheduler=self.scheduler.model_copy(update=history),
            regime_state=self.regime_controller.state,
            settings=self.interventions.settings,
            detection_metrics=self.detection_metrics,
            error=self.error,
            unrepeatable_reason=self.unrepeatable_reason,
        )
        return Snapshot(arrays, record.model_dump_json())

    def load_snapshot(self, snapshot: Snapshot) -> None:
        """Load a snapshot that has its history. Raises `NotRestorable` if that cannot be done exactly."""
        snapshot = migrate_snapshot(snapshot)
        record = self.load_without_environment(snapshot)
        self.context.env.load_state(snapshot.arrays, "env")
        if record.digest and is_edited(snapshot, self.spec, record.digest):
            step = self.agent.position.step
            self.unrepeatable_reason = (
                f"it was restored at step {step:,} from an edited snapshot or another spec or plugin"
            )

    def load_checkpoint(self, checkpoint: Snapshot, log: CommandLog, read_events: EventReader, *, exact: bool) -> None:
        """Load a snapshot without history, which `log` and `read_events` supply. See `Run.load_checkpoint`."""
        checkpoint = migrate_snapshot(checkpoint)
        self.load_without_environment(checkpoint, log)
        self.read_events = read_events
        try:
            self.context.env.load_state(checkpoint.arrays, "env")
        except NotRestorable as error:
            if isinstance(error.__cause__, TimeoutError):
                raise error.__cause__ from None
            if exact:
                raise
            self.regime_controller.apply_regime(self.regime_controller.get_current_regime())
            self.agent.end_episode()

    def load_without_environment(self, snapshot: Snapshot, log: CommandLog | None = None) -> SnapshotRecord:
        """Load all other state, and return the parsed record. `log`, if given, replaces its submitted commands."""
        record = SnapshotRecord.model_validate_json(snapshot.record)
        self.scheduler, self.regime_controller.state = record.scheduler, record.regime_state
        self.detection_metrics = record.detection_metrics
        self.error, self.unrepeatable_reason = record.error, record.unrepeatable_reason
        if log is None:
            self.validator.reset_history(self.spec.schedule, record.scheduler.submitted)
        else:
            self._register_past_commands(log)
        self.interventions.load_snapshot(record.settings, snapshot.arrays)
        self.formulas.set_waiting_commands(self.scheduler.awaiting_trigger)
        arrays = self.interventions.extensions.prepare_load(snapshot.arrays, is_complete=True)
        views = self._get_state_views()
        require_same_names(views, (key for key in arrays if key.partition(".")[0] not in _OTHER_PREFIXES))
        for key, view in views.items():
            view[...] = arrays[key]
        self.memory.load_state(select_by_prefix(snapshot.arrays, "memory"))
        self.exit_states.load_state(select_by_prefix(snapshot.arrays, "exits"))
        return record

    def _get_state_views(self) -> Arrays:
        return self.agent.get_state_views() | self.loop.pipeline.get_state_views() | self.formulas.get_state_views()

    def _reject_reserved_field_names(self) -> None:
        """A plugin agent's field must not take the key of other state in a snapshot."""
        reserved = {key.partition(".")[0] for key in self.loop.pipeline.get_state_views()} | {
            "formulas",
            *_OTHER_PREFIXES,
        }
        for name in sorted(reserved.intersection(field.name for field in get_layout(self.agent).fields)):
            if name not in self.agent.declarations:
                raise InputError(f"agent: a run uses the name of the field self.{name}. Choose another")

    def _register_past_commands(self, log: CommandLog) -> None:
        """Register the ids, names and results of commands whose effects are already in the state."""
        scheduler, validator = self.scheduler, self.validator
        scheduler.submitted, scheduler.results = [], {}
        validator.reset_history(self.spec.schedule, ())
        for command in validator.commands_by_id.values():
            scheduler.record_result(command, now=0)
        for step, original in log:
            if original.id not in validator.commands_by_id:
                command = resolve_step(original, step, validator.commands_by_id)
                validator.accept_command(command)
                scheduler.submitted.append(command)
                scheduler.record_result(command, step)
