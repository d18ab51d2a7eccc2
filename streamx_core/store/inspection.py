"""Replays a stored run to one or two steps, and maps its agent's values and policy over two observation dimensions."""

from dataclasses import dataclass

import numpy as np

from streamx_core.agents.inspection import ActionMoments
from streamx_core.agents.standalone import StreamingAgent
from streamx_core.compiled.struct import Doubles
from streamx_core.errors import InputError, NotRestorable
from streamx_core.protocol.inspection import (
    InspectedStep,
    Inspection,
    InspectionQuery,
    LayerNorms,
    MapAxis,
    StateMap,
    Transition,
)
from streamx_core.runtime.inspection import RunInspector
from streamx_core.runtime.transitions import Transitions
from streamx_core.store.run_record import RunRecord, measure_layers
from streamx_core.store.schemas import Continuation

GRID_SIZE = 40
VISITED_STEPS = 1_000
TRANSITION_RADIUS = 50
MAX_LISTED_DIMENSIONS = 32

_MIN_VISITED_STEPS = 50
# Large observations get fewer visited steps, and their maps are computed in chunks.
_MAX_VALUES_IN_MEMORY = 2**22
_SENSITIVITY_STATES = 50
_AXIS_MARGIN = 0.1


@dataclass(frozen=True)
class _ReplayedStep:
    step: int
    agent: StreamingAgent
    transitions: Transitions
    layers: list[LayerNorms]

    @property
    def visited(self) -> Transitions:
        """The transitions before `step`. At the start of a run there are too few, so the first ones are used."""
        return self.transitions[: max(np.searchsorted(self.transitions["step"], self.step), _MIN_VISITED_STEPS)]


def inspect_run(record: RunRecord, query: InspectionQuery) -> Inspection:
    """Return the inspection that `query` describes. The run's directory is only read."""
    environment = record.directory.manifest.environment
    dimension_count = len(environment.observation_labels)
    for name, count in (("x", dimension_count), ("y", dimension_count), ("action", environment.action_size)):
        if (index := getattr(query, name)) is not None and index >= count:
            raise InputError(f"{name}: expected an index from 0 to {count - 1:,}, not {index:,}")
    if query.x is not None and query.x == query.y:
        raise InputError(f"y: expected a dimension other than x = {query.x}")
    steps = [record.resolve_step(query.step)]
    if query.baseline is not None:
        steps.append(record.resolve_step(query.baseline, "baseline"))
    try:
        replayed, mismatch = [_replay_step(record, step) for step in steps], None
    except NotRestorable as error:
        mismatch = str(error).replace(str(record.directory.path), "this run")
        replayed = [_replay_step(RunRecord(record.directory, exact=False), step) for step in steps]

    # Both steps are mapped on the same inputs, so that their difference is due to learning alone.
    current = replayed[0]
    fixed = np.median(current.visited["observation"], axis=0)
    episode_step = int(np.median(current.visited["episode_step"]))
    dimensions = _choose_dimensions(query, current, fixed)
    axes = [_make_axis(dimension, replayed) for dimension in dimensions]
    listed = sorted({*range(min(dimension_count, MAX_LISTED_DIMENSIONS)), *dimensions})
    mapper = _Mapper(record, axes, fixed, episode_step, query.action)
    inspected = [
        InspectedStep(
            step=item.step,
            maps=mapper.compute_maps(item.agent),
            visited=item.visited["observation"][:, [dimensions[0], dimensions[-1]]].tolist(),
            transitions=_list_transitions(item, listed),
            layers=item.layers,
        )
        for item in replayed
    ]
    has_time_feature = record.directory.read_outlook().learner.design.time_feature and environment.time_limit
    return Inspection(
        x=axes[0],
        y=axes[1] if len(axes) > 1 else None,
        listed_dimensions=listed,
        fixed_observation=fixed[listed].tolist(),
        fixed_episode_step=episode_step if has_time_feature else None,
        current=inspected[0],
        baseline=inspected[1] if len(inspected) > 1 else None,
        notes=sorted(mapper.notes),
        mismatch=mismatch,
    )


def _replay_step(record: RunRecord, step: int) -> _ReplayedStep:
    directory = record.directory
    dimension_count = len(directory.manifest.environment.observation_labels)
    visited_count = int(np.clip(_MAX_VALUES_IN_MEMORY // dimension_count, _MIN_VISITED_STEPS, VISITED_STEPS))
    # No replay crosses a step at which the run was continued inexactly.
    breaks = [entry.step for entry in directory.read_log() if isinstance(entry, Continuation) and entry.inexact]
    start = max([0, step - visited_count, *(other + 1 for other in breaks if other <= step)])
    stop = min(
        [step + TRANSITION_RADIUS + 1, record.last_replayable_step, *(other for other in breaks if other > step)]
    )
    if stop <= start:
        raise InputError(f"step: the run has no steps to replay around step {step:,} yet")
    agents: list[StreamingAgent] = []
    layers: list[LayerNorms] = []
    with record.open_replay(max(start - 1, 0)) as replay:
        inspector = RunInspector(replay.run)

        def advance() -> None:
            layers.extend(measure_layers(replay, step, stop, lambda: agents.append(inspector.copy_agent())))
            replay.advance_to(stop)

        transitions = inspector.capture_transitions(start, stop, advance)
    return _ReplayedStep(step, agents[0], transitions, layers)


def _compute_state_values(agent: StreamingAgent, observations: Doubles, episode_step: int | None = None) -> Doubles:
    values = agent.compute_values(observations, episode_step=episode_step)
    return values if values.ndim == 1 else values.max(axis=1)


def _choose_dimensions(query: InspectionQuery, current: _ReplayedStep, fixed: Doubles) -> list[int]:
    """Return the dimensions of `query`. One that it omits is that whose removal changes the visited values most."""
    ranked = list(range(min(len(fixed), 2)))
    if query.x is None or query.y is None:
        visited = current.visited["observation"]
        states = visited[:: -(-len(visited) // _SENSITIVITY_STATES)]
        values, changes = _compute_state_values(current.agent, states), {}
        for dimension in np.argsort(-visited.std(axis=0), stable=True)[:MAX_LISTED_DIMENSIONS].tolist():
            ablated = states.copy()
            ablated[:, dimension] = fixed[dimension]
            changes[dimension] = np.abs(_compute_state_values(current.agent, ablated) - values).mean()
        ranked = sorted(changes, key=lambda dimension: -changes[dimension])
    unused = [dimension for dimension in ranked if dimension not in (query.x, query.y)]
    if query.x is None and query.y is None:
        return sorted(unused[:2])
    return [unused[0] if chosen is None else chosen for chosen in (query.x, query.y) if chosen is not None or unused]


def _make_axis(dimension: int, replayed: list[_ReplayedStep]) -> MapAxis:
    values = np.concatenate([item.visited["observation"][:, dimension] for item in replayed])
    margin = _AXIS_MARGIN * np.ptp(values) or max(abs(values[0]), 1.0)
    return MapAxis(
        dimension=dimension, values=np.linspace(values.min() - margin, values.max() + margin, GRID_SIZE).tolist()
    )


def _list_transitions(item: _ReplayedStep, dimensions: list[int]) -> list[Transition]:
    return [
        Transition(
            observation=row["observation"][dimensions].tolist(),
            **{name: row[name].tolist() for name in ("step", "action", "reward", "terminated", "truncated")},
        )
        for row in item.transitions[abs(item.transitions["step"] - item.step) <= TRANSITION_RADIUS]
    ]


class _Mapper:
    """Evaluates agents on the grid of `axes`, with the other dimensions at `fixed`."""

    def __init__(self, record: RunRecord, axes: list[MapAxis], fixed: Doubles, episode_step: int, action: int) -> None:
        self._dimensions = [axis.dimension for axis in axes]
        self._points = np.stack([grid.ravel() for grid in np.meshgrid(*(axis.values for axis in axes))], axis=1)
        self._fixed, self._episode_step, self._action = fixed, episode_step, action
        self._algorithm = record.spec.algorithm
        self.notes: set[str] = set()
        if record.spec.series:
            self.notes.add(f"Observations are the columns after preprocessing (view: {record.spec.series.view}).")

    def compute_maps(self, agent: StreamingAgent) -> list[StateMap]:
        chunk_count = len(self._points) * len(self._fixed) // _MAX_VALUES_IN_MEMORY + 1
        chunks = [self._compute_chunk(agent, points) for points in np.array_split(self._points, chunk_count)]
        maps = []
        for quantity, title in chunks[0]:
            cells = np.concatenate([chunk[quantity, title] for chunk in chunks]).reshape(-1, GRID_SIZE)
            maps.append(StateMap(quantity=quantity, title=title, cells=cells.tolist()))
        return maps

    def _compute_chunk(self, agent: StreamingAgent, points: Doubles) -> dict[tuple[str, str], Doubles]:
        """Return the values at `points`, by the quantity and the title of their map."""
        observations, action = np.tile(self._fixed, (len(points), 1)), self._action
        observations[:, self._dimensions] = points
        values = agent.compute_values(observations, episode_step=self._episode_step)
        if values.ndim > 1:
            maps = {("value", "Value of the best action"): values.max(axis=1)}
        else:
            maps = {("value", "Value"): values}
        if "prediction" in self._algorithm.features:
            self.notes.add(f"{self._algorithm.title} only predicts, so it has no policy to map.")
            return maps
        try:
            policy = agent.compute_policy(observations, episode_step=self._episode_step)
        except InputError as error:
            self.notes.add(f"There is no policy map: {error}.")
            return maps
        if isinstance(policy, ActionMoments):
            return maps | {
                ("action_mean", f"Mean of action {action}"): policy.mean[:, action],
                ("action_std", f"Standard deviation of action {action}"): policy.std[:, action],
            }
        return maps | {("probability", f"Probability of action {action}"): policy[:, action]}
