"""The queue of a run's pending commands, its event log, and its execution controls."""

import math
from bisect import insort
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from heapq import merge
from itertools import chain, filterfalse

from pydantic import BaseModel, Field

from streamx_core.config.command_timing import remove_anchor
from streamx_core.config.commands import (
    NEXT_SWITCH,
    Advance,
    Cancel,
    Command,
    Control,
    CycleRegimes,
    DefineRegime,
    Extend,
    Pause,
    PeriodicCommand,
    Resume,
    SetPace,
    Stop,
    SwitchRegime,
)
from streamx_core.config.events import CommandResult, Event
from streamx_core.config.validation import MAX_STEP


class Controls(BaseModel):
    """The limits that a driver enforces. `Run.advance` itself ignores them."""

    budget: int
    pace: float | None
    paused: bool = False
    pause_at: int | None = None

    def apply_control(self, command: Control, step: int) -> None:
        match command:
            case Pause() | Resume():
                self.paused, self.pause_at = isinstance(command, Pause), None
            case Advance():
                self.paused, self.pause_at = False, (self.pause_at or step) + command.steps
            case SetPace():
                self.pace = command.pace
            case Extend():
                if step >= self.budget:
                    self.pause_at = None  # An "advance" past the budget ended with the run.
                self.budget = min(max(self.budget, step) + command.steps, MAX_STEP)
            case Stop():
                self.budget, self.paused, self.pause_at = step, False, None

    def advance_to(self, step: int) -> None:
        """Pause if `step` has reached `pause_at`. At the budget the run finishes instead, so "extend" continues it."""
        if self.pause_at is not None and step >= self.pause_at:
            self.paused, self.pause_at = step < self.budget, None


class RegimeCycle(BaseModel):
    command: CycleRegimes
    start: int
    switch_count: int = 0

    def get_next_step(self) -> int:
        return self.start + self.switch_count * self.command.every


class CommandScheduler(BaseModel):
    """Orders resolved commands, which all have `at` set.

    Within one step, triggered commands come first, then a cycle's switch, then the rest in submission order. A command
    submitted interactively therefore runs in the same order as it would from the schedule.
    """

    controls: Controls
    events: list[Event] = Field(default_factory=list)
    """The events after the first `stored_event_count`, which are in a run directory instead."""
    stored_event_count: int = 0
    submitted: list[Command] = Field(default_factory=list)
    """Every command that was not in the scenario's schedule."""
    scheduled: deque[Command] = Field(default_factory=deque)
    awaiting_trigger: list[Command] = Field(default_factory=list)
    """Commands that wait for a switch, a detection or a condition."""
    triggered: deque[Command] = Field(default_factory=deque)
    """Commands whose trigger has fired, and the next repetitions of periodic ones, sorted by step."""
    cycle: RegimeCycle | None = None
    results: dict[str, CommandResult] = Field(default_factory=dict)
    """By command id."""
    cancel_followers: bool = False
    """As in the run's spec. The default applies to checkpoints of format 1."""
    cancelled_ids: list[str] = Field(default_factory=list)
    """The commands that were cancelled before their step, and so cannot be followed."""
    dropped_controls: list[Command] = Field(default_factory=list)
    """Scheduled commands that `reset_controls` dropped. Cancelling one still cancels its followers."""

    def schedule_command(self, command: Command, now: int) -> CommandResult:
        insort(self.scheduled, command, key=_get_step)
        return self.record_result(command, now)

    def record_result(self, command: Command, now: int) -> CommandResult:
        """Return the result of `command`, submitted at step `now`, and store it for retries."""
        step = _get_step(command)
        result = CommandResult(step=step, scheduled=step > now or command.has_trigger)
        if command.id is not None:
            self.results[command.id] = result
        return result

    def reset_controls(self, controls: Controls) -> None:
        """Replace the controls, and drop the pending control commands."""
        self.controls = controls
        self.dropped_controls += [command for command in self.scheduled if isinstance(command, Control) and command.id]
        self._remove_pending(lambda pending: isinstance(pending, Control))

    def iter_pending(self) -> Iterator[Command]:
        cycle_commands = [self.cycle.command] if self.cycle else []
        return chain(self.awaiting_trigger, cycle_commands, merge(self.triggered, self.scheduled, key=_get_step))

    def get_next_step(self) -> float:
        """Return the next step at which a command or a pause is due, or infinity."""
        cycle_step = self.cycle.get_next_step() if self.cycle else math.inf
        return min(
            _get_first_step(self.scheduled),
            _get_first_step(self.triggered),
            cycle_step,
            self.controls.pause_at or math.inf,
        )

    def pop_due_command(self, step: int) -> Command | None:
        """Remove and return the next command due at `step`, after applying its effect on the queues and controls."""
        while True:
            if _get_first_step(self.triggered) <= step:
                return self._apply_to_schedule(self.triggered.popleft(), step)
            if self.cycle and self.cycle.get_next_step() <= step:
                return self._advance_cycle(self.cycle, step)
            if _get_first_step(self.scheduled) > step:
                return None
            command = self.scheduled.popleft()
            if not command.has_trigger:
                return self._apply_to_schedule(remove_anchor(command), step)
            self.awaiting_trigger.append(command)

    def fire_trigger(self, trigger: str, step: int) -> None:
        """Fire the commands that wait for `trigger`."""
        self.fire_commands(lambda command: command.after == trigger, step)

    def fire_commands(self, is_fired: Callable[[Command], bool], step: int) -> None:
        """Schedule the waiting commands that `is_fired` selects, each at its `delay` after `step`."""
        for command in filter(is_fired, self.awaiting_trigger):
            timing = {"after": None, "when": None, "delay": 0, "repeat": False}
            self._insert_triggered(command.model_copy(update=timing), step + command.delay)
        self.awaiting_trigger = [
            command for command in self.awaiting_trigger if command.repeat or not is_fired(command)
        ]

    def _insert_triggered(self, command: Command, step: int) -> None:
        insort(self.triggered, command.model_copy(update={"at": min(step, MAX_STEP)}), key=_get_step)

    def _apply_to_schedule(self, command: Command, step: int) -> Command:
        if isinstance(command, PeriodicCommand) and command.every:
            self._insert_triggered(command, step + command.every)
        match command:
            case Control():
                self.controls.apply_control(command, step)
            case SwitchRegime():
                self.cycle = None
                self.fire_trigger(NEXT_SWITCH, step)
            case CycleRegimes():
                self.cycle = RegimeCycle(command=command, start=step)
            case Cancel():
                if self.cancel_followers:
                    self._remove_followers(command.target, step)
                self._remove_pending(lambda pending: pending.id == command.target)
                if self.cycle and self.cycle.command.id == command.target:
                    self.cycle = None
        return command

    def _remove_followers(self, target: str, step: int) -> None:
        """Remove the direct and indirect followers of the command `target`, unless it has already taken effect."""
        candidates = [*self.scheduled, *(command for command in self.dropped_controls if _get_step(command) > step)]
        if not any(command.id == target and not command.has_trigger for command in candidates):
            return
        follower_ids = defaultdict[str | None, list[str]](list)
        for command in candidates:
            if command.id is not None:
                follower_ids[command.anchor_id].append(command.id)
        cancelled_ids, unvisited_ids = set[str](), [target]
        while unvisited_ids:
            cancelled_ids.add(anchor_id := unvisited_ids.pop())
            unvisited_ids += follower_ids[anchor_id]
        self.cancelled_ids = sorted(cancelled_ids.union(self.cancelled_ids))
        # A definition stays, since later commands may use its name.
        self._remove_pending(
            lambda pending: pending.anchor_id in cancelled_ids and not isinstance(pending, DefineRegime)
        )

    def _remove_pending(self, predicate: Callable[[Command], bool]) -> None:
        self.awaiting_trigger = list(filterfalse(predicate, self.awaiting_trigger))
        self.triggered = deque(filterfalse(predicate, self.triggered))
        self.scheduled = deque(filterfalse(predicate, self.scheduled))

    def _advance_cycle(self, cycle: RegimeCycle, step: int) -> Command:
        names = cycle.command.regimes
        switch = SwitchRegime(at=step, regime=names[cycle.switch_count % len(names)], over=cycle.command.over)
        cycle.switch_count += 1
        if cycle.switch_count >= cycle.command.switches:
            self.cycle = None
        self.fire_trigger(NEXT_SWITCH, step)
        return switch


def _get_step(command: Command) -> int:
    return command.at or 0


def _get_first_step(queue: deque[Command]) -> float:
    return _get_step(queue[0]) if queue else math.inf
