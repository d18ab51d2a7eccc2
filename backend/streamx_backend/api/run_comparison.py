"""Finds the differences between runs: in lineage, scenario fields and events."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import reduce
from heapq import merge
from itertools import groupby, repeat
from operator import and_

from streamx_backend.api.run_views import get_run_state
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_core.config.commands import BaseCommand, Command, Control, PeriodicCommand
from streamx_core.config.events import Detection, Event
from streamx_core.config.run_spec import RunSpec
from streamx_core.errors import InputError
from streamx_core.protocol.messages import RunComparison, RunState

MAX_RUNS = 8
MAX_EVENTS = 200

_MAX_COMMANDS_SHOWN = 5
_SCRIPT_FIELDS = {"env", "agent", "pace"}
# Events are compared by the step at which they took effect, not by how they were scheduled.
_TIMING_FIELDS = set(BaseCommand.model_fields) - {"command"}


def build_comparison(supervisor: RunSupervisor, run_ids: Sequence[str]) -> RunComparison:
    if not 1 <= len(run_ids) <= MAX_RUNS:
        raise InputError(f"run: expected 1 to {MAX_RUNS} run ids, as in ?run=A&run=B, not {len(run_ids):,}")
    directories = [supervisor.repository.get_directory(run_id) for run_id in run_ids]
    states, events = [], []
    for run_id, directory in zip(run_ids, directories, strict=True):
        progress = directory.progress()
        states.append(get_run_state(supervisor, run_id, directory, progress))
        events.append(directory.iter_events(0, progress.event_bytes))
    return RunComparison(
        runs=states,
        ancestors=[directory.manifest.lineage for directory in directories],
        fields=_find_differing_fields([directory.manifest.spec for directory in directories], states),
        events=_find_differing_events(events),
    )


def _find_differing_events(event_streams: Sequence[Iterator[Event]]) -> list[list[Event]]:
    """Return each run's first events that not all runs have. Only one step's events are in memory at a time."""
    differing: list[list[Event]] = [[] for _ in event_streams]
    tagged = (zip(stream, repeat(index)) for index, stream in enumerate(event_streams))
    for _, group in groupby(merge(*tagged, key=lambda pair: pair[0].step), key=lambda pair: pair[0].step):
        at_step: list[list[Event]] = [[] for _ in event_streams]
        for event, index in group:
            if not isinstance(event.command, Control | Detection):
                at_step[index].append(event)
        for found, unshared in zip(differing, _remove_common_entries(at_step, _get_event_key), strict=True):
            found += unshared[: MAX_EVENTS - len(found)]
        if all(len(found) == MAX_EVENTS for found in differing):
            break
    return differing


def _get_event_key(event: Event) -> Hashable:
    return event.step, event.command.model_dump_json(exclude=_TIMING_FIELDS)


def _remove_common_entries[T](lists: Sequence[Sequence[T]], key: Callable[[T], Hashable]) -> Iterator[list[T]]:
    """Yield each of `lists` without the entries that all of them have, compared by `key` as multisets."""
    keys = [list(map(key, entries)) for entries in lists]
    common_counts = reduce(and_, map(Counter, keys))
    for entries, entry_keys in zip(lists, keys, strict=True):
        remaining, unshared = common_counts.copy(), []
        for entry, entry_key in zip(entries, entry_keys, strict=True):
            remaining[entry_key] -= 1
            if remaining[entry_key] < 0:
                unshared.append(entry)
        yield unshared


def _find_differing_fields(specs: Sequence[RunSpec], states: Sequence[RunState]) -> dict[str, list[str]]:
    rows = []
    for spec, state in zip(specs, states, strict=True):
        # A fork's scenario is its parent's, but its budget and pace are its own.
        row = spec.model_dump(exclude={"name", "regimes", "ready_made_regimes", "schedule", "series", "signals"})
        row |= {f"signals.{name}": formula for name, formula in spec.signals.items()}
        row |= {"steps": state.steps, "pace": state.pace}
        row |= {f"series.{name}": value for name, value in spec.series or ()}
        rows.append(row | {f"regimes.{name}": regime.format_summary() for name, regime in spec.regimes.items()})
    columns = {name: [row.get(name) for row in rows] for row in rows for name in row}
    fields = {}
    for name, values in columns.items():
        # The rest of an attached run's scenario is only defaults, which say nothing about its script.
        known = {
            index: value for index, value in enumerate(values) if not states[index].attached or name in _SCRIPT_FIELDS
        }
        if len(set(known.values())) > 1:
            fields[name] = [_format_value(known.get(index, "unknown")) for index in range(len(values))]
    schedules = list(
        _remove_common_entries(
            [spec.schedule for spec in specs], lambda command: command.model_dump_json(exclude={"id"})
        )
    )
    return fields | ({"schedule": list(map(_format_schedule, schedules))} if any(schedules) else {})


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) or "none"
    return "not set" if value is None else str(value).removesuffix(".0")


def _format_timing(command: Command) -> str:
    if command.when:
        return f"when {command.when}"
    timing = f"after {command.after}" if command.after else f"at {command.at or 0:,}"
    return timing + (
        f", then every {command.every:,} steps" if isinstance(command, PeriodicCommand) and command.every else ""
    )


def _format_schedule(unshared: Sequence[Command]) -> str:
    summaries = [f"{command.format_summary()} {_format_timing(command)}" for command in unshared[:_MAX_COMMANDS_SHOWN]]
    more = [f"and {len(unshared) - len(summaries):,} more"] if len(unshared) > len(summaries) else []
    return "; ".join(summaries + more) or "only the shared commands"
