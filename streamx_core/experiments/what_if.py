"""Converts a what-if on one run into an experiment over many seeds."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from streamx_core.config.command_timing import resolve_commands
from streamx_core.config.commands import NEXT_SWITCH, Command, Control, CycleRegimes, SwitchRegime, parse_command
from streamx_core.config.run_spec import RunSpec
from streamx_core.errors import InputError
from streamx_core.experiments.definition import Experiment
from streamx_core.experiments.formulas import escape_template
from streamx_core.experiments.loading import parse_experiment
from streamx_core.experiments.plan import remove_budget
from streamx_core.store.fork_plan import ForkPlan

_MAX_QUESTION_LENGTH, _MAX_NOTES_LENGTH = 1_000, 10_000
# Fields of a scenario that the question states in another way, or that do not affect the result.
_NOT_SETTINGS = {"env", "agent", "seed", "steps", "pace", "name", "schedule", "probe_interval", "grain"}

Commands = Sequence[Command | Mapping[str, Any]]


def repeat_what_if(
    scenario: RunSpec, step: int, commands: Commands, horizon: int, seeds: int = 30, *, control_commands: Commands = ()
) -> Experiment:
    """Return an experiment that forks `scenario` at `step` into the branches "control" and "what if".

    `commands` and `control_commands` are as for a fork, with `at` counted from the start of the run. Both branches
    follow the scenario's schedule, and the first seed is 0. The question states the whole setting.
    """
    branches = {
        name: _resolve_commands(scenario, step, branch_commands, horizon)
        for name, branch_commands in (("control", control_commands), ("what if", commands))
    }
    excluded_fields = {"seed", "pace", "name", "schedule"}
    trunk = remove_budget(scenario).model_dump(mode="json", exclude_none=True, exclude=excluded_fields)
    question, notes = _describe_what_if(scenario, step, branches["what if"], branches["control"], horizon)
    fields = {
        "name": "what-if",
        "question": question,
        "notes": notes,
        "trunk": escape_template(
            trunk | {"steps": step, "schedule": [dump_command(command) for command in scenario.schedule]}
        ),
        "horizon": horizon,
        "control": "control",
        "branches": {
            name: {"commands": escape_template([dump_command(command, step) for command in branch_commands])}
            for name, branch_commands in branches.items()
        },
    }
    return parse_experiment(fields, seeds=seeds)


def _resolve_commands(scenario: RunSpec, step: int, commands: Commands, horizon: int) -> list[Command]:
    """Return the commands that a fork at `step` applies for `commands`, without those past `horizon`."""
    parsed = tuple(command for command in map(parse_command, commands) if not isinstance(command, Control))
    fork = ForkPlan(
        parent="", step=step, log_length=0, commands=parsed, follow_parent=False, budget=0, pace=None, name=None
    )
    resolved, omitted_ids = [], set[str]()
    for field, command in fork.iter_commands(scenario, []):
        if command.at is not None and command.at < step:
            raise InputError(f"{field}.at: step {command.at:,} is before the fork, at step {step:,}")
        if (command.at or step) < step + horizon and command.anchor_id not in omitted_ids:
            resolved.append(command)
        elif command.id is not None:
            omitted_ids.add(command.id)
    return resolved


def _describe_what_if(
    scenario: RunSpec, step: int, treated: list[Command], control: list[Command], horizon: int
) -> tuple[str, str]:
    """Return the question and the notes. Where the question has no room for every command, the notes have them."""
    scheduled = [(0, command) for command in scenario.schedule]
    shared_count = len(resolve_commands(scheduled))
    timed = [resolve_commands(scheduled)] + [
        resolve_commands([*scheduled, *((step, command) for command in branch_commands)])[shared_count:]
        for branch_commands in (treated, control)
    ]
    timed = [
        sorted(
            (command for command in branch_commands if (command.at or 0) < step + horizon),
            key=lambda command: command.at or 0,
        )
        for branch_commands in timed
    ]
    changed = scenario.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_SETTINGS)
    settings = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in changed.items()]

    def format_question(max_count: int) -> str:
        shared, intervention, other = (_describe_commands(commands, step, max_count) for commands in timed)
        shown = [*settings[:max_count], *["…"] * (len(settings) > max_count)]
        return (
            f"What if, in {scenario.agent} on {scenario.env} forked at step {step:,}: {intervention or 'do nothing'}? "
            f"Both branches: {shared or 'no regime switch or other command'}. "
            f"The control: {other or 'no command of its own'}. Measured over {horizon:,} steps."
            + (f" Settings: {', '.join(shown)}." if shown else "")
        )

    def format_within_length(max_length: int) -> str:
        counts = (1_000, 300, 100, 50, 30, 20, *range(12, 0, -1))
        return next(
            (text for text in map(format_question, counts) if len(text) <= max_length), format_question(1)[:max_length]
        )

    question, full = format_within_length(_MAX_QUESTION_LENGTH), format_within_length(_MAX_NOTES_LENGTH)
    return question, "" if full == question else full


def _describe_commands(commands: list[Command], fork: int, max_count: int) -> str:
    """Describe at most `max_count` of `commands`: regime switches first, then those nearest to step `fork`."""

    def get_priority(index: int) -> tuple[bool, int]:
        return not isinstance(commands[index], SwitchRegime | CycleRegimes), abs((commands[index].at or 0) - fork)

    shown = sorted(sorted(range(len(commands)), key=get_priority)[:max_count])
    entries = [f"{commands[index].format_summary()} {_describe_timing(commands[index], fork)}" for index in shown]
    hidden_count = len(commands) - len(shown)
    return "; ".join(entries + [f"and {hidden_count:,} more"] * (hidden_count > 0))


def _describe_timing(command: Command, fork: int) -> str:
    offset = (command.at or 0) - fork
    timing = f"{abs(offset):,} steps {'after' if offset > 0 else 'before'} the fork" if offset else "the fork"
    if not command.has_trigger:
        return timing if offset else "at the fork"
    trigger = f"{'every' if command.repeat else 'the next'} {'switch' if command.after == NEXT_SWITCH else 'detection'}"
    return (f"{command.delay:,} steps after" if command.delay else "at") + f" {trigger} from {timing}"


def dump_command(command: Command, origin_step: int = 0) -> dict[str, Any]:
    """Return the fields of `command`, with `at` counted from `origin_step`."""
    fields = {"command": command.command} | command.model_dump(mode="json", exclude_defaults=True)
    return fields | ({"at": command.at - origin_step} if command.at else {})
