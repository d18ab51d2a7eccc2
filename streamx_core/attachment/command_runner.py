"""Validates, schedules and applies an attached run's commands. All of it runs in the loop's thread, between steps."""

import json
import logging
import math
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from streamx_core.attachment.script_controls import ScriptControls
from streamx_core.attachment.writer import AttachedWriter
from streamx_core.config.catalog import allow_missing_plugins
from streamx_core.config.command_timing import resolve_step
from streamx_core.config.commands import (
    NEXT_DETECTION,
    Cancel,
    Command,
    Control,
    CycleRegimes,
    DefineRegime,
    PeriodicCommand,
    SwitchRegime,
    parse_command,
)
from streamx_core.config.events import CommandResult, Event
from streamx_core.config.regimes import BASE, Regime
from streamx_core.config.validation import MAX_STEP
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.protocol.messages import Status
from streamx_core.runtime.command_scheduler import CommandScheduler, Controls
from streamx_core.store.inbox import Reply
from streamx_core.store.schemas import MAX_PENDING_SHOWN, LoggedCommand, Outlook

if TYPE_CHECKING:
    from streamx_core.attachment.wrapped_env import WrappedEnv

_STEP_COMMANDS = ["pause", "resume", "advance", "set_pace", "cancel"]
_REGIME_COMMANDS = ["switch_regime", "cycle_regimes", "define_regime"]
_MAX_CATCH_UP_SECONDS = 0.05


class CommandRunner:
    def __init__(self, writer: AttachedWriter, controls: ScriptControls) -> None:
        self._writer, self._controls = writer, controls
        self.env: WrappedEnv | None = None
        self.next_due_step: float = 0
        """Until this step, `prepare_step` has nothing to do unless a request arrives."""
        self._scheduler = CommandScheduler(controls=Controls(budget=MAX_STEP, pace=writer.pace), cancel_followers=True)
        self._commands_by_id: dict[str, Command] = {}
        self._last_step_time = -math.inf

    def list_commands(self) -> list[str]:
        return [*_STEP_COMMANDS, *(_REGIME_COMMANDS if self.env else []), *self._controls.list_commands()]

    def prepare_step(self, step: int) -> None:
        """Apply the commands for `step`, and return when the pause and the pace allow it to run."""
        writer, controls = self._writer, self._scheduler.controls
        while True:
            writer.wake_loop.clear()
            self._apply_due_commands(step)
            while writer.requests:
                self._handle_request(*writer.requests.popleft(), step)
            if writer.has_failed:
                # No command could resume the loop any more.
                controls.paused, controls.pace = False, None
            self._update_status()
            now = time.monotonic()
            start_time = self._last_step_time + 1 / controls.pace if controls.pace else now
            if not controls.paused and start_time <= now:
                break
            writer.wake_loop.wait(None if controls.paused else start_time - now)
        self._last_step_time = max(start_time, now - _MAX_CATCH_UP_SECONDS)
        self.next_due_step = min(
            step + 1 if controls.pace else math.inf,
            self._scheduler.get_next_step(),
            self._controls.schedule.get_next_expiry(),
            self.env.regimes.get_next_stage_step() if self.env else math.inf,
        )

    def submit_command(self, data: object, step: int) -> CommandResult:
        """Schedule a command, and apply it if it is due at `step`. Raises `InputError` if either fails."""
        with allow_missing_plugins():
            command = parse_command(data)
        if command.id is not None and (original := self._commands_by_id.get(command.id)):
            timing = {"at", "after", "delay"}
            if command.model_dump(exclude=timing) != original.model_dump(exclude=timing):
                raise InputError(f"id: {quote_value(command.id)} was used for another command")
            return self._scheduler.results[command.id]
        command = resolve_step(command, step, self._commands_by_id)
        self._validate_command(command, step)
        result = self._scheduler.schedule_command(command, step)
        self.next_due_step = 0
        if error := self._apply_due_commands(step, submitted=command):
            # A rejected command must not repeat.
            if isinstance(command, PeriodicCommand) and command.every:
                self._scheduler.triggered.remove(command.model_copy(update={"at": min(step + command.every, MAX_STEP)}))
                self.update_outlook()
            raise InputError(error)
        if command.id is not None:
            self._commands_by_id[command.id] = command
        self._writer.messages.append(LoggedCommand(step=step, command=command))
        return result

    def update_outlook(self) -> None:
        writer, pending = self._writer, islice(self._scheduler.iter_pending(), MAX_PENDING_SHOWN)
        writer.outlook = Outlook.model_construct(
            regimes=dict(self.env.regimes.state.regimes) if self.env else {BASE: Regime()},
            pending=list(pending),
            learner=self._controls.get_learner_info(),
        )
        writer.regime = self.env.regimes.state.current if self.env else BASE
        writer.pace = self._scheduler.controls.pace

    def _handle_request(self, key: str, text: bytes, step: int) -> None:
        try:
            reply = Reply(result=self.submit_command(json.loads(text), step))
        except Exception as error:
            reply = Reply(error=str(error))
        self._update_status()
        self._writer.messages.append((key, reply))
        self._writer.wake_writer.set()

    def _update_status(self) -> None:
        status: Status = "paused" if self._scheduler.controls.paused else "running"
        if status != self._writer.status:
            self._writer.status = status
            self._writer.wake_writer.set()

    def _validate_command(self, command: Command, step: int) -> None:
        if command.command not in (names := self.list_commands()):
            raise InputError(format_unknown_name("this attached run", "command", command.command, names))
        if command.when is not None or command.after == NEXT_DETECTION:
            raise InputError("an attached run has no conditions or detections. Time the command by a step or a switch")
        if (command.at or 0) < step:
            raise InputError(f"at: step {command.at:,} has passed; the run is at step {step:,}")
        if command.anchor_id in self._scheduler.cancelled_ids:
            raise InputError(f"after: {quote_value(command.after)} was cancelled")
        if isinstance(command, Cancel):
            if command.target not in self._commands_by_id:
                raise InputError(f"target: no earlier command has the id {quote_value(command.target)}")
        elif self.env and command.command in _REGIME_COMMANDS:
            if isinstance(command, DefineRegime) and command.at != step:
                raise InputError("at: in an attached run, a regime can only be defined immediately")
            self.env.validate_command(command)
        elif not isinstance(command, Control):
            self._controls.validate_command(command)

    def _apply_due_commands(self, step: int, submitted: Command | None = None) -> str | None:
        """Return the error of `submitted`, if it was due and failed."""
        scheduler, events, submitted_error = self._scheduler, [], None
        scheduler.controls.advance_to(step)
        if self.env:
            _call_guarded(partial(self.env.regimes.advance_to, step), "the drift")
        if self._controls.schedule.get_next_expiry() <= step and (expiry := self._controls.expire_overrides(step)):
            error = _call_guarded(partial(self._controls.revert_values, expiry), "set")
            events.append(_make_event(step, expiry, error))
        while command := scheduler.pop_due_command(step):
            error = _call_guarded(partial(self._execute_command, command, step), command.command)
            events.append(_make_event(step, command, error))
            if command is submitted:
                submitted_error = error
        if events or submitted:
            self.update_outlook()
            self._writer.messages.extend(events)
        return submitted_error

    def _execute_command(self, command: Command, step: int) -> None:
        if self.env and isinstance(command, SwitchRegime | DefineRegime):
            self.env.apply_command(command, step)
            if self._controls.agent and isinstance(command, SwitchRegime):
                self._controls.agent.interventions.mark_regime_switch()
        elif not isinstance(command, Control | Cancel | CycleRegimes):
            self._controls.apply_command(command, step)


def _call_guarded(function: Callable[[], object], label: str) -> str | None:
    """Call `function`, and return its exception as a message, since a command must not end the script."""
    try:
        function()
    except InputError as error:
        return str(error)
    except Exception as error:
        logging.getLogger("streamx").warning("%s failed, and the script continues", label, exc_info=True)
        return f"{label} raised {error!r}"
    return None


def _make_event(step: int, command: Command, error: str | None) -> Event:
    summary = f"failed: {error}" if error else command.format_summary()
    return Event.model_construct(step=step, command=command, summary=summary)
