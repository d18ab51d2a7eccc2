"""Resolves commands to absolute steps, so that an interactive run can be repeated as a scenario."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from streamx_core.config.commands import NEXT_SWITCH, TRIGGERS, Cancel, Command, Control, Resume
from streamx_core.config.recipes import get_exploration_steps
from streamx_core.config.run_spec import MAX_SCHEDULE, RunSpec
from streamx_core.config.validation import MAX_STEP
from streamx_core.errors import InputError, quote_value

CommandLog = Iterable[tuple[int, Command]]
"""Commands in submission order, each with the step at which it was submitted."""


def resolve_step(command: Command, current_step: int, commands_by_id: Mapping[str, Command]) -> Command:
    """Return `command` with `at` set: to `current_step` by default, or from its `after` and `delay`.

    A follower keeps `after`, the id of its anchor, so that it can be cancelled with it. `commands_by_id` holds the
    earlier, resolved commands. Raises `InputError` if `after` is not a valid reference.
    """
    if command.after is None or command.has_trigger:
        return command if command.at is not None else command.model_copy(update={"at": current_step})
    anchor = commands_by_id.get(command.after)
    if anchor is None:
        choices = " or ".join(map(quote_value, TRIGGERS))
        raise InputError(f"after: no earlier command has the id {quote_value(command.after)}. Give one, or {choices}")
    if anchor.when is not None:
        raise InputError(
            f'after: {quote_value(command.after)} waits for a condition. Use its "when", with a longer delay'
        )
    if anchor.has_trigger:
        trigger = "a switch" if anchor.after == NEXT_SWITCH else "a detection"
        raise InputError(
            f'after: {quote_value(command.after)} waits for {trigger}. Use "{anchor.after}", with a longer delay'
        )
    step = min((anchor.at or 0) + command.delay, MAX_STEP)
    if command.at not in (None, step):
        raise InputError('at: give "at" or "after", not both')
    return command.model_copy(update={"at": step})


def remove_anchor(command: Command) -> Command:
    """Return a resolved `command` that is timed by `at` alone, if it follows another command."""
    return command.model_copy(update={"after": None, "delay": 0}) if command.anchor_id else command


def resolve_commands(log: CommandLog) -> list[Command]:
    """Return a schedule with the same effect as `log`, without retries and control commands."""
    return [command for _, command in _iter_resolved(log)]


def resolve_commands_after(spec: RunSpec, log: CommandLog, step: int) -> list[Command]:
    """Return the resolved commands of `log` that were submitted after `step`."""
    entries = _iter_resolved(_prepend_schedule(spec, log))
    return [_replace_step_by_anchor(command) for current_step, command in entries if current_step > step]


def build_scenario(spec: RunSpec, log: CommandLog, steps: int) -> RunSpec:
    """Return the scenario that repeats the first `steps` steps of a run of `spec` and `log`, at full speed."""
    schedule = tuple(map(_replace_step_by_anchor, resolve_commands(_prepend_schedule(spec, log))))
    if len(schedule) > MAX_SCHEDULE:
        raise InputError(f"the run has {len(schedule):,} commands, and a scenario holds at most {MAX_SCHEDULE:,}")
    return resolve_exploration_steps(spec).model_copy(
        update={"schedule": schedule, "steps": max(steps, 1), "pace": None}
    )


def resolve_exploration_steps(spec: RunSpec) -> RunSpec:
    """Return `spec` with `exploration_steps` set. Its default depends on the budget, which can change later."""
    if spec.algorithm.get_unsupported_reason("exploration_steps"):
        return spec
    return spec.model_copy(update={"exploration_steps": get_exploration_steps(spec)})


def _prepend_schedule(spec: RunSpec, log: CommandLog) -> CommandLog:
    return chain(((0, command) for command in spec.schedule), log)


def _replace_step_by_anchor(command: Command) -> Command:
    """Return a resolved `command` as a user writes it: a follower has `after` and `delay`, but no `at`."""
    return command.model_copy(update={"at": None}) if command.anchor_id else command


def _resolve_log(log: CommandLog) -> Iterator[tuple[int, Command]]:
    commands_by_id: dict[str, Command] = {}
    for current_step, original in log:
        if original.id not in commands_by_id:
            command = resolve_step(original, current_step, commands_by_id)
            if command.id is not None:
                commands_by_id[command.id] = command
            yield current_step, command


def _find_cancellable_anchors(commands: Sequence[Command]) -> set[str]:
    """Return the ids of the commands that have followers, and that a `Cancel` in `commands` may remove."""
    cancellable_ids = {command.target for command in commands if isinstance(command, Cancel)}
    for command in commands:
        if command.id is not None and command.anchor_id in cancellable_ids:
            cancellable_ids.add(command.id)
    return cancellable_ids & {command.anchor_id for command in commands}


def _iter_resolved(log: CommandLog) -> Iterator[tuple[int, Command]]:
    entries, omitted_ids = list(_resolve_log(log)), set[str]()
    cancellable_anchors = _find_cancellable_anchors([command for _, command in entries])
    for current_step, resolved in entries:
        command = remove_anchor(resolved) if resolved.anchor_id in omitted_ids else resolved
        if not (isinstance(command, Control) or (isinstance(command, Cancel) and command.target in omitted_ids)):
            yield current_step, command
        elif command.id in cancellable_anchors:
            # Whether its followers run depends on it, so a command with no effect on an active run replaces it.
            yield current_step, Resume(id=command.id, at=command.at, after=command.after, delay=command.delay)
        elif command.id is not None:
            omitted_ids.add(command.id)
