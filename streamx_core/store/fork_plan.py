"""Resolves a fork request once, so that several forks of an active run can start from the same state."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Self

from pydantic import BaseModel, TypeAdapter

from streamx_core.config.command_timing import resolve_commands_after
from streamx_core.config.commands import Command, DefineRegime
from streamx_core.config.run_spec import RunSpec
from streamx_core.config.validation import MAX_STEP, validate_input
from streamx_core.errors import InputError
from streamx_core.protocol.messages import ForkRequest
from streamx_core.store.folder import RunFolder
from streamx_core.store.schemas import RunProgress

DEFAULT_FORK_STEPS = 50_000

_MAX_NAME_LENGTH = 80
_FORK = TypeAdapter(ForkRequest)


def parse_fork(data: object) -> ForkRequest:
    """Validate `data` as a fork request, or raise `InputError`."""
    return validate_input(_FORK, data)


def get_last_forkable_step(progress: RunProgress) -> int:
    """Return the last step that can be forked. This excludes a failed run's last step, which may be the cause."""
    return max(progress.step - (progress.status == "failed"), 0)


class ForkPlan(BaseModel, frozen=True):
    """A fork request with its defaults resolved against the parent's progress."""

    parent: str
    step: int
    log_length: int
    """The number of lines of the parent's command log that the fork uses."""
    commands: tuple[Command, ...]
    follow_parent: bool
    budget: int
    pace: float | None
    name: str | None

    @classmethod
    def from_request(cls, parent: RunFolder, request: ForkRequest) -> Self:
        parent.require_replayable()
        progress = parent.progress()
        last_step = get_last_forkable_step(progress)
        step = last_step if request.step is None else request.step
        if step > last_step:
            reason = "failed after" if progress.status == "failed" else "has only reached"
            raise InputError(f"step: the run {reason} step {last_step:,}, so it cannot be forked at step {step:,}")
        budget = step + request.steps if request.steps else max(progress.steps, step + DEFAULT_FORK_STEPS)
        return cls(
            # `resolve` would follow a symbolic link, whose own name is the run's id.
            parent=os.path.basename(os.path.abspath(parent.path)),  # noqa: PTH100, PTH119
            step=step,
            log_length=progress.commands,
            commands=request.commands,
            follow_parent=request.follow_parent,
            budget=min(budget, MAX_STEP),
            pace=progress.pace if request.pace == "parent" else request.pace,
            name=request.name,
        )

    def make_control(self) -> Self:
        """Return this plan without its intervention."""
        return self.model_copy(update={"commands": (), "name": self.name and _append_suffix(self.name, " (control)")})

    def iter_commands(
        self, spec: RunSpec, logged_commands: Sequence[tuple[int, Command]]
    ) -> Iterator[tuple[str, Command]]:
        """Yield (request field, command) for each command that the fork applies.

        The parent's commands come first, so that the intervention can refer to them.
        """
        if self.follow_parent:
            for command in resolve_commands_after(spec, logged_commands, self.step):
                yield "follow_parent", command
        # The intervention may use a regime that the parent only defined later.
        required_regimes = {name for command in self.commands for _, name in command.get_required_regimes()}
        for logged_step, command in (*((0, command) for command in spec.schedule), *logged_commands):
            if (
                isinstance(command, DefineRegime)
                and command.regime in required_regimes
                and (command.at or logged_step) > self.step
            ):
                yield "commands", DefineRegime(regime=command.regime, definition=command.definition)
        parent_ids = {command.id for command in (*spec.schedule, *(command for _, command in logged_commands))}
        for index, command in enumerate(_rename_conflicting_ids(self.commands, parent_ids)):
            yield f"commands[{index}]", command


def _rename_conflicting_ids(commands: Iterable[Command], parent_ids: set[str | None]) -> Iterator[Command]:
    """Rename ids that are in `parent_ids`, and later references to them. A reused id would count as a retry."""
    commands, renamed = list(commands), dict[str, str]()
    used_ids = parent_ids | {command.id for command in commands}
    for command in commands:
        changes = {field: renamed[old] for field, old in command if field in ("after", "target") and old in renamed}
        if command.has_trigger:
            changes.pop("after", None)
        if command.id is not None and command.id in parent_ids:
            names = (_append_suffix(command.id, f"-{number}") for number in count(2))
            changes["id"] = renamed.setdefault(command.id, next(name for name in names if name not in used_ids))
            used_ids.add(changes["id"])
        yield command.model_copy(update=changes)


def _append_suffix(name: str, suffix: str) -> str:
    return name[: _MAX_NAME_LENGTH - len(suffix)] + suffix
