"""`Run`: an agent in an environment, and the commands that change either. It writes no files."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from itertools import islice
from numbers import Integral
from typing import Any, Self

from streamx_core.agents.base import DIVERGENCE_MESSAGE, Agent, StepStatus
from streamx_core.agents.state_keys import get_part, validate_arrays
from streamx_core.compiled.kernel import on_compilation
from streamx_core.compiled.struct import Arrays
from streamx_core.config import commands
from streamx_core.config.command_timing import CommandLog, build_scenario, resolve_step
from streamx_core.config.commands import NEXT_DETECTION, PARTS, Command, parse_command
from streamx_core.config.events import CommandResult, Evaluation, Event, InexactContinuation
from streamx_core.config.plugin_usage import resolve_plugin_signals
from streamx_core.config.regimes import Regime
from streamx_core.config.run_spec import MAX_SCHEDULE, RunSpec, parse_spec
from streamx_core.config.validation import MAX_STEP
from streamx_core.envs.series_env import SeriesContext
from streamx_core.errors import InputError, NetworkFailed, NotRestorable, PluginFailed, RunFailed, quote_value
from streamx_core.limits import require_memory
from streamx_core.protocol.block import Block
from streamx_core.protocol.messages import Status
from streamx_core.protocol.run_info import EnvInfo, LearnerInfo, MemoryInfo, Picture
from streamx_core.runtime.command_executor import CommandExecutor
from streamx_core.runtime.command_scheduler import CommandScheduler, Controls
from streamx_core.runtime.evaluation import run_episodes
from streamx_core.runtime.run_components import EventReader, RunComponents
from streamx_core.runtime.snapshot import Snapshot, add_digest

MAX_BLOCK_STEPS = 100_000_000
_REPLAY_BLOCK_STEPS = 100_000

_BLOCK_SIZE_HINT = "Call advance several times with fewer steps"

_FAILURE_CAUSES = {
    StepStatus.INVALID_OBSERVATION: "the environment returned an observation that holds NaN or infinity",
    StepStatus.INVALID_REWARD: "the environment returned a reward that is NaN or infinite",
    StepStatus.DIVERGED: DIVERGENCE_MESSAGE,
}


def warn_of_full_replay(step: int, reason: object) -> None:
    logging.getLogger("streamx").warning("Replaying %s steps from the seed, because %s.", f"{step:,}", reason)


class Run:
    """A run is deterministic given its spec and the steps at which commands are applied."""

    def __init__(self, spec: RunSpec | Mapping[str, Any]) -> None:
        self._components = RunComponents(resolve_plugin_signals(parse_spec(spec)))
        schedule = self._components.validator.accept_schedule(self.spec.schedule)
        self._require_memory_for_saves(schedule)
        for command in schedule:
            self._scheduler.schedule_command(command, now=0)
        self._apply_due_commands()
        if self._executor.failure:
            self.close()
            raise InputError(f"schedule: {self._executor.failure}") from self._executor.failure.__cause__

    @property
    def spec(self) -> RunSpec:
        return self._components.spec

    @property
    def environment(self) -> EnvInfo:
        return self._components.env_info

    @property
    def series_context(self) -> SeriesContext | None:
        return self._components.series_context

    @property
    def error(self) -> str | None:
        """Why the run failed, or None."""
        return self._components.error

    @property
    def step(self) -> int:
        """The number of completed steps, which is also the index of the next step."""
        return self._components.agent.position.step

    @property
    def regime(self) -> str:
        """The name of the current regime, or of the target of a drift."""
        return self._components.regime_controller.state.current

    @property
    def regimes(self) -> dict[str, Regime]:
        """The regimes by name, in the order of their indices in the `regime` signal."""
        return self._components.regime_controller.state.regimes

    @property
    def exit_steps(self) -> dict[str, int]:
        """For each regime that `restore` can take as its `regime`, the step at which it was left. Oldest first."""
        return self._components.exit_states.get_steps()

    @property
    def learner(self) -> LearnerInfo:
        info, memory = self._components.interventions.get_info(), self._components.memory
        if self.spec.get_unsupported_reason("believed_regime"):
            return info
        score = self._components.detection_metrics.score if self.spec.is_detection_enabled else None
        return info.model_copy(
            update={"memory": MemoryInfo(believed=memory.believed_regime, regimes=memory.regimes, score=score)}
        )

    @property
    def events(self) -> list[Event]:
        return self._components.get_events()

    @property
    def event_count(self) -> int:
        scheduler = self._components.scheduler
        return scheduler.stored_event_count + len(scheduler.events)

    @property
    def stored_event_count(self) -> int:
        """The number of events, from the first, that are in a run directory and not in memory."""
        return self._scheduler.stored_event_count

    @property
    def unstored_events(self) -> list[Event]:
        return self._scheduler.events

    @property
    def pending(self) -> list[Command]:
        return list(self._scheduler.iter_pending())

    def get_next_commands(self, count: int) -> list[Command]:
        """Return the first `count` items of `pending`, without copying a long schedule."""
        return list(islice(self._scheduler.iter_pending(), count))

    @property
    def controls(self) -> Controls:
        return self._scheduler.controls

    @property
    def status(self) -> Status:
        if self.error is not None:
            return "failed"
        if self.step >= self.controls.budget:
            return "finished"
        return "paused" if self.controls.paused else "running"

    @property
    def runnable_steps(self) -> int:
        """The number of steps that a driver may run before it must read the controls again."""
        if self.status != "running":
            return 0
        return int(min(self.controls.budget, self._scheduler.get_next_step())) - self.step

    def compile(self, on_start: Callable[[], None] | None = None) -> None:
        """Compile or load the kernels ahead of the first step. `on_start` is called if they are not cached."""
        with on_compilation(on_start or (lambda: None)):
            self._components.loop.compile()
            self._components.context.prepare(self._agent.gamma)

    def advance(self, steps: int, *, stop_on_detection: bool = False) -> Block:
        """Run `steps` steps, applying scheduled commands as they become due, and return their signals.

        With `stop_on_detection`, stop early at a detection or a condition, whose commands can change the controls.
        """
        if isinstance(steps, bool) or not isinstance(steps, Integral) or not 0 <= steps <= MAX_BLOCK_STEPS:
            raise InputError(f"steps: should be a whole number from 0 to {MAX_BLOCK_STEPS:,}, not {quote_value(steps)}")
        components, loop = self._components, self._components.loop
        if steps > 0:
            self._require_not_failed()
            self._require_remaining_data(int(steps))
            loop.compile()
            require_memory(int(steps) * loop.bytes_per_step, f"steps: a block of {steps:,} steps", _BLOCK_SIZE_HINT)
        loop.open_block(int(steps))
        step, interval = self.step, self.spec.probe_interval
        end = step + int(steps)
        while step < end:
            next_probe = step + interval - step % interval
            next_changes = (
                components.scheduler.get_next_step(),
                components.regime_controller.get_next_stage_step(),
                components.interventions.settings.schedule.get_next_expiry(),
            )
            stop = int(min(end, step + loop.max_chunk_steps, next_probe, *next_changes))
            if self._run_chunk(stop - step, next_probe) and stop_on_detection:
                end = self.step
            step = self._apply_due_commands()
            if failure := self._executor.failure:
                raise self._record_failure(step, str(failure)) from failure.__cause__
        return loop.close_block()

    def apply(self, command: Command | Mapping[str, Any]) -> CommandResult:
        """Apply `command` now, or schedule it. An invalid command raises `InputError`, and changes nothing."""
        command, step, scheduler = parse_command(command), self.step, self._scheduler
        if command.id is not None and command.id in scheduler.results:
            self._components.validator.validate_retry(command)
            return self._attach_evaluation(command, scheduler.results[command.id], is_retry=True)
        self._require_not_failed()
        command = resolve_step(command, step, self._components.validator.commands_by_id)
        self._validate_timing(command)
        self._require_memory_for_saves([command])
        if command.at == step and not command.has_trigger:
            self._executor.prepare_command(command)
        self._components.validator.accept_command(command)
        result = scheduler.schedule_command(command, step)
        scheduler.submitted.append(command)
        self._apply_due_commands()
        return self._attach_evaluation(command, result, is_retry=False)

    def release_events(self, count: int, read_events: EventReader) -> None:
        """Drop the events in memory. From now on the history starts with the `count` events of `read_events`."""
        self._scheduler.events, self._scheduler.stored_event_count = [], count
        self._components.read_events = read_events

    def mark_inexact(self, continuation: InexactContinuation) -> None:
        self._scheduler.events.append(
            Event(step=self.step, command=continuation, summary=continuation.format_summary())
        )
        self._components.unrepeatable_reason = (
            f"it was continued inexactly at step {self.step:,}, as {continuation.cause}"
        )

    def get_progress_marker(self) -> tuple[int, ...]:
        """Return a value that changes while steps, commands or the replay of an episode make progress."""
        return self.step, self.event_count, getattr(self._components.context.env, "_logged_steps", 0)

    def reset_controls(self, budget: int, pace: float | None) -> None:
        """Unpause with `budget` and `pace`, and drop the pending control commands."""
        self._scheduler.reset_controls(Controls(budget=min(budget, self._components.context.max_step), pace=pace))

    def evaluate(self, regime: str | None = None, episodes: int = 10, seconds: float = math.inf) -> Evaluation:
        """Run a frozen copy of the agent for `episodes` episodes or at most `seconds`. This run is not affected.

        `regime` defaults to the current regime, at its current point if it is drifting.
        """
        command = parse_command({"command": "evaluate", "regime": regime, "episodes": episodes, "at": self.step})
        source = self._components
        source.validator.validate_command(command)
        definition = source.regime_controller.get_current_regime() if regime is None else self.regimes[regime]
        label = regime or ("the drift to " if source.regime_controller.state.drift else "") + self.regime
        # The copy has the same seed, since an environment may generate its layout from it.
        copy = type(self).__new__(type(self))
        copy._components = RunComponents(self.spec.model_copy(update={"probe_interval": MAX_STEP}))
        with closing(copy):
            target = copy._components
            target.agent.load_state(source.interventions.copy_parts())
            target.memory.load_state(source.memory.get_state())
            target.memory.set_true_regime(list(self.regimes).index(regime or self.regime))
            target.interventions.set_frozen(PARTS, frozen=True)
            target.agent.load_hyperparameters(source.interventions.get_hyperparameters(), "")
            target.agent.copy_exploration(source.agent)
            target.regime_controller.apply_regime(definition)
            return run_episodes(copy.advance, label, episodes, seconds)

    def render_picture(self) -> Picture | None:
        return None if self.error else self._components.context.env.render_picture()

    def state_dict(self) -> Arrays:
        """Return a copy of the learner's arrays, as an agent's `load_state_dict` takes them."""
        return self._agent.get_learner_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Load the parts in any subset of a `state_dict()`. The run keeps its step, episode and random streams.

        If any entry is invalid, nothing changes. No scenario can repeat the run afterwards.
        """
        self._require_not_failed()
        components = self._components
        arrays = validate_arrays(components.interventions.extensions.migrate_state(state), self.state_dict())
        components.interventions.load_arrays({key: array for key, array in arrays.items() if get_part(key) in PARTS})
        components.memory.refresh_snapshot()
        components.unrepeatable_reason = f"load_state_dict changed it at step {self.step:,}"

    def scenario(self) -> RunSpec:
        """Return the scenario that repeats this run so far, bit for bit. Raises `NotRestorable` if there is none."""
        if self._components.unrepeatable_reason:
            raise NotRestorable(f"no scenario repeats this run: {self._components.unrepeatable_reason}")
        return build_scenario(self.spec, ((0, command) for command in self._scheduler.submitted), self.step)

    def snapshot(self) -> Snapshot:
        """Return the run's complete state, for `restore`."""
        return add_digest(self._components.take_snapshot(), self.spec)

    def take_checkpoint(self) -> Snapshot:
        """Return a snapshot without the past commands and the stored events, which would make it grow."""
        return self._components.take_snapshot(with_history=False)

    @classmethod
    def restore(cls, spec: RunSpec, snapshot: Snapshot) -> Self:
        """Return an exact copy of the run that took `snapshot`. Raises `NotRestorable` if that is impossible."""
        run = cls.allocate(spec)
        with ExitStack() as on_error:
            on_error.callback(run.close)
            run._components.load_snapshot(snapshot)
            on_error.pop_all()
        return run

    @classmethod
    def allocate(cls, spec: RunSpec) -> Self:
        """Return a run with no commands, not even those of its schedule, for `load_checkpoint`."""
        run = cls.__new__(cls)
        run._components = RunComponents(spec)
        return run

    def load_checkpoint(self, checkpoint: Snapshot, log: CommandLog, read_events: EventReader, *, exact: bool) -> None:
        """Load the result of `take_checkpoint` into an allocated run. `log` has the commands applied before it.

        If the environment cannot be restored, raise `NotRestorable` if `exact`, or else start a new episode.
        """
        self._components.load_checkpoint(checkpoint, log, read_events, exact=exact)

    def fork(self) -> Self:
        """Return an independent copy. Given the same commands, it continues exactly as this run does."""
        try:
            return self.restore(self.spec, self._components.take_snapshot())
        except NotRestorable as restore_error:
            # An environment that keeps state between episodes can still be replayed from its seed.
            replayed = type(self)(self.scenario())
            warn_of_full_replay(self.step, restore_error)
            with suppress(RunFailed):
                while replayed.step < self.step:
                    replayed.advance(min(self.step - replayed.step, _REPLAY_BLOCK_STEPS))
            expected, actual = self._agent.get_state(), replayed._agent.get_state()
            if any(expected[name].tobytes() != actual[name].tobytes() for name in expected):
                replayed.close()
                raise NotRestorable(f"{restore_error}. A replay from its seed also gave different results") from None
            replayed._components.spec = self.spec
            replayed._components.load_without_environment(self._components.take_snapshot(with_environment=False))
            return replayed

    def close(self) -> None:
        self._components.context.env.close()

    def __deepcopy__(self, _: object) -> Self:
        return self.fork()

    def __reduce__(self) -> tuple[Any, ...]:
        # Kernels are bound to an address, so a copy must be rebuilt.
        return type(self).restore, (self.spec, self.snapshot())

    @property
    def _agent(self) -> Agent:
        return self._components.agent

    @cached_property
    def _executor(self) -> CommandExecutor:
        return CommandExecutor(self._components)

    @property
    def _scheduler(self) -> CommandScheduler:
        return self._components.scheduler

    def _attach_evaluation(self, command: Command, result: CommandResult, *, is_retry: bool) -> CommandResult:
        """Return `result`, with its evaluation if `command` is an "evaluate" that ran immediately."""
        if isinstance(command, commands.Evaluate) and not result.scheduled:
            # Only a retry can refer to a stored event.
            for event in reversed(self.events if is_retry else self.unstored_events):
                if isinstance(event.command, commands.Evaluate) and event.command.id == command.id:
                    return result.model_copy(update={"evaluation": event.evaluation})
        return result

    def _require_memory_for_saves(self, new_commands: Iterable[Command]) -> None:
        if names := {command.name for command in new_commands if isinstance(command, commands.Save)}:
            pending = {command.name for command in self._scheduler.iter_pending() if isinstance(command, commands.Save)}
            self._components.interventions.require_memory_for_saves(names | pending)

    def _require_not_failed(self) -> None:
        if self.error is not None:
            raise InputError(f"the run has failed, at {self.error}")

    def _require_remaining_data(self, steps: int) -> None:
        if self.step + steps > (max_step := self._components.context.max_step):
            raise InputError(f"steps: the series has {max_step:,} rows, and the run is at step {self.step:,}")

    def _run_chunk(self, count: int, next_probe: int) -> bool:
        """Return whether a detection or a condition ended the chunk."""
        self._components.context.prepare(self._agent.gamma)
        self._components.interventions.extensions.drop_inactive_state()
        try:
            status = self._components.loop.run_steps(count)
            if self.step == next_probe and status not in _FAILURE_CAUSES:
                self._components.loop.measure_plasticity()
        except KeyboardInterrupt:
            if not self.environment.compiled:
                self._components.unrepeatable_reason = f"Ctrl-C ended an episode at step {self.step:,}"
            raise
        except NetworkFailed as error:
            raise self._record_failure(max(self.step - 1, 0), str(error)) from error
        except PluginFailed as error:
            raise self._record_failure(self.step, str(error)) from error.__cause__
        except (Exception, SystemExit) as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise self._record_failure(self.step, f"the environment failed: {cause}") from error
        if status in _FAILURE_CAUSES:
            # A divergence is detected after its step is recorded. Invalid input prevents the step from completing.
            raise self._record_failure(self.step - (status == StepStatus.DIVERGED), _FAILURE_CAUSES[status])
        is_detected = status == StepStatus.DETECTOR_DUE and self._update_detector()
        return bool(status) and (self._components.formulas.fire_conditions(self._scheduler, self.step) or is_detected)

    def _update_detector(self) -> bool:
        try:
            change = self._components.memory.update_belief()
        except PluginFailed as error:
            raise self._record_failure(self.step, str(error)) from error.__cause__
        if change:
            detection = self._components.detection_metrics.record_detection(
                change.kind, change.regime, self.step, self.regime
            )
            self._scheduler.events.append(Event(step=self.step, command=detection, summary=detection.format_summary()))
            self._components.loop.record_sample()
            if change.kind != "merged":
                self._scheduler.fire_trigger(NEXT_DETECTION, self.step)
        return change is not None

    def _record_failure(self, step: int, cause: str) -> RunFailed:
        failure = RunFailed(step, cause, self._components.loop.close_block())
        self._components.error = str(failure)
        return failure

    def _validate_timing(self, command: Command) -> None:
        """Raise `InputError` if `command` is invalid at the current step, or the queue is full."""
        at, step = command.at or 0, self.step
        if command.anchor_id in self._scheduler.cancelled_ids:
            raise InputError(f"after: the command with the id {quote_value(command.after)} was cancelled")
        if at < step:
            raise InputError(f"at: step {at:,} has passed; the run is at step {step:,}")
        if at > step or command.has_trigger:
            if len(self._scheduler.scheduled) + len(self._scheduler.awaiting_trigger) >= MAX_SCHEDULE:
                raise InputError(f"at: the run has reached the limit of {MAX_SCHEDULE:,} pending commands")
        elif (
            isinstance(command, commands.Extend | commands.Resume | commands.Advance)
            and step == self._components.context.max_step
        ):
            self._require_remaining_data(1)
        elif isinstance(command, commands.Resume | commands.Advance) and self.status == "finished":
            raise InputError(f'the run has used its budget of {self.controls.budget:,} steps. Send "extend" first')
        elif isinstance(command, commands.Cancel) and all(pending.id != command.target for pending in self.pending):
            raise InputError(f"target: no pending command has the id {quote_value(command.target)}")
        elif isinstance(command, commands.Restore):
            self._components.validator.validate_command(command)
            if command.regime is not None:
                self._components.exit_states.require_state(command.regime)
            elif command.name not in self._components.interventions.settings.saved:
                raise InputError(f"name: nothing has been saved as {quote_value(command.name)} yet")

    def _apply_due_commands(self) -> int:
        """Apply the commands, drift stages and expiries that are due, and return the current step."""
        step, components, scheduler = self.step, self._components, self._components.scheduler
        scheduler.controls.advance_to(step)
        components.regime_controller.advance_to(step)
        if expiry := components.interventions.expire_overrides(step):
            components.loop.record_sample()
            scheduler.events.append(Event(step=step, command=expiry, summary=expiry.format_summary()))
        record_sample_before = components.loop.record_sample
        while components.error is None and (command := scheduler.pop_due_command(step)):
            record_sample_before()
            record_sample_before = components.loop.repeat_sample
            scheduler.events.append(self._executor.execute_command(command, step, self.evaluate))
            components.loop.record_sample()
        components.formulas.set_waiting_commands(scheduler.awaiting_trigger)
        scheduler.controls.budget = min(scheduler.controls.budget, components.context.max_step)
        return step
