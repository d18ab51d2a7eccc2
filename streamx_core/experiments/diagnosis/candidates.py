"""The interventions that a diagnosis tries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from streamx_core.config.catalog import get_catalog
from streamx_core.config.commands import (
    Command,
    EditState,
    PartsCommand,
    PeriodicCommand,
    Reset,
    Restore,
    Set,
    parse_command,
)
from streamx_core.runtime.run import Run

# The first of these hyperparameters that an optimizer has is taken to set its step size.
_STEP_SIZE_SYMBOLS = {"kappa": "κ", "eta": "η", "alpha": "α"}
_STEP_SIZE_FACTOR = 3.0
_FORGETFUL_HALF_LIFE = 1_000
_MAX_RESTORED_REGIMES = 3
_MAX_LEADERS = 3
_HALF_LIFE_PARTS = {"obs_half_life": "obs_stats", "reward_half_life": "reward_stats"}


@dataclass(frozen=True, eq=False)
class Candidate:
    label: str
    commands: tuple[Command, ...]
    members: tuple[Candidate, ...] = ()
    """The candidates that this one combines."""

    @classmethod
    def from_commands(cls, commands: Sequence[Command]) -> Candidate:
        return cls(" + ".join(map(_describe_command, commands)), tuple(commands))

    def get_targets(self) -> set[str]:
        """Return the parts and hyperparameters that the commands change. Any other command is its own target."""
        targets = set[str]()
        for command in self.commands:
            if isinstance(command, PartsCommand | Restore):
                targets.update(command.parts)
            elif isinstance(command, Set):
                targets.update(_HALF_LIFE_PARTS.get(name, name) for name in command.get_changes())
            else:
                targets.add(command.command)
        return targets


CONTROL = Candidate("control", ())


def list_built_in_candidates(run: Run) -> list[Candidate]:
    """Return the candidates that suit the agent and the optimizer of `run`. Some may have no effect on it now."""
    candidates = []
    for label, fields in (*_iter_resets(run), *_iter_restores(run), *_iter_settings(run), *_iter_state_edits()):
        command = parse_command(fields)
        candidates.append(Candidate(label or command.format_summary(), (command,)))
    return candidates


def combine_leaders(leaders: Sequence[Candidate]) -> list[Candidate]:
    """Return every combination of the first few of `leaders` that have no target in common."""
    chosen: list[Candidate] = []
    for leader in leaders:
        if len(chosen) < _MAX_LEADERS and not any(leader.get_targets() & other.get_targets() for other in chosen):
            chosen.append(leader)
    return [
        Candidate(
            " + ".join(member.label for member in members),
            tuple(command for member in members for command in member.commands),
            members,
        )
        for size in range(2, len(chosen) + 1)
        for members in combinations(chosen, size)
    ]


def only_edits_arrays(candidate: Candidate) -> bool:
    return all(isinstance(command, Reset | Restore | EditState) for command in candidate.commands)


def _describe_command(command: Command) -> str:
    timing = f" at step {command.at:,}" if command.at is not None else ""
    timing += f" after {command.after}" if command.after else f" when {command.when}" if command.when else ""
    if isinstance(command, PeriodicCommand) and command.every:
        timing += f" every {command.every:,} steps"
    return command.format_summary() + timing


def _list_parts(run: Run) -> list[str]:
    # Every optimizer counts its updates, so comparing arrays would not show that resetting it has no effect.
    has_statistics = get_catalog().optimizers[run.learner.hyperparameters.optimizer or ""].has_statistics
    return [part for part in run.learner.parts if part != "optimizer" or has_statistics]


def _iter_resets(run: Run) -> Iterator[tuple[str, dict[str, Any]]]:
    for part in _list_parts(run):
        yield "", {"command": "reset", "parts": [part]}


def _iter_restores(run: Run) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a restore of all parts from each of a few regimes, and of each part from the most relevant one."""
    # The current regime comes first if it recurs, and then those left most recently.
    regimes = sorted(run.exit_steps, key=lambda regime: (regime != run.regime, -run.exit_steps[regime]))
    for index, regime in enumerate(regimes[:_MAX_RESTORED_REGIMES]):
        if run.exit_steps[regime] < run.step:
            yield f"restore all from {regime}", {"command": "restore", "regime": regime}
            for part in _list_parts(run) if index == 0 else ():
                if not part.endswith("_trace"):
                    yield f"restore {part} from {regime}", {"command": "restore", "regime": regime, "parts": [part]}


def _iter_settings(run: Run) -> Iterator[tuple[str, dict[str, Any]]]:
    learner = run.learner
    values = learner.hyperparameters.model_dump()
    declared = {parameter.name for parameter in get_catalog().optimizers[values["optimizer"]].parameters}
    declared &= set(learner.settable)
    name = next((name for name in _STEP_SIZE_SYMBOLS if declared & {f"actor_{name}", f"critic_{name}"}), "")
    fields = [field for field in (f"actor_{name}", f"critic_{name}") if field in declared]
    for operator, factor in (("×", _STEP_SIZE_FACTOR), ("÷", 1 / _STEP_SIZE_FACTOR)) if fields else ():
        changes = {field: min(float(f"{values[field] * factor:.3g}"), 1e6) for field in fields}
        yield f"{_STEP_SIZE_SYMBOLS[name]} {operator} {_STEP_SIZE_FACTOR:g}", {"command": "set", **changes}
    is_enabled = {"obs_stats": learner.design.normalize_observations, "reward_stats": learner.design.scale_rewards}
    for field, part in _HALF_LIFE_PARTS.items():
        if is_enabled[part] and (values[field] == "cumulative" or values[field] > _FORGETFUL_HALF_LIFE):
            yield f"forgetful {part}", {"command": "set", field: _FORGETFUL_HALF_LIFE}


def _iter_state_edits() -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the plasticity commands and those of plugins, with their default fields."""
    for name, info in get_catalog().commands.items():
        if not any(parameter.required for parameter in info.parameters):
            yield name, {"command": name}
