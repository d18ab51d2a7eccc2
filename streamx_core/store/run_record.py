"""`load_run`: a stored run's signals, and by exact replay, its transitions and its agent at any step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from streamx_core.agents.standalone import StreamingAgent
from streamx_core.config.run_spec import RunSpec
from streamx_core.errors import InputError, NotRestorable, quote_value
from streamx_core.limits import require_memory
from streamx_core.protocol.block import Block, Columns
from streamx_core.protocol.inspection import LayerNorms
from streamx_core.runtime.inspection import LayerArrays, RunInspector
from streamx_core.store.folder import RunFolder
from streamx_core.store.fork_plan import get_last_forkable_step
from streamx_core.store.replay import Replay
from streamx_core.store.telemetry import Telemetry, concatenate_columns

if TYPE_CHECKING:
    from pandas import DataFrame


def load_run(directory: str | Path, *, exact: bool = True) -> RunRecord:
    """Open the run in `directory` for reading. It may still be running.

    With `exact`, a replay raises `NotRestorable` if its steps differ from the recorded ones, as on another processor.
    """
    return RunRecord(RunFolder(directory), exact=exact)


class RunRecord:
    """A read-only view of a run directory. Ranges are [`start`, `stop`), and `stop` defaults to the last step."""

    def __init__(self, directory: RunFolder, *, exact: bool = True) -> None:
        directory.require_known_format()
        self.directory, self._exact = directory, exact

    @property
    def spec(self) -> RunSpec:
        return self.directory.spec

    @property
    def step(self) -> int:
        """The number of steps recorded so far."""
        return self.directory.progress().step

    @property
    def last_replayable_step(self) -> int:
        """`step`, or for a failed run the one before it, since a replay would fail in the same way."""
        return get_last_forkable_step(self.directory.progress())

    def read_signals(self, start: int = 0, stop: int | None = None) -> DataFrame:
        """Return one row per step. A run with a `grain` above 1 stores no individual steps, so it is replayed."""
        is_stored, telemetry = self.spec.grain == 1, Telemetry(self.directory)
        start, stop = _validate_range(start, stop, self.step if is_stored else self.last_replayable_step)
        require_memory(3 * (stop - start) * telemetry.row_dtype.itemsize, f"stop: reading {stop - start:,} steps")
        if is_stored:
            columns = telemetry.read(start, stop)
        else:
            blocks: list[Block] = []
            with self.open_replay(start) as replay:
                replay.advance_to(start)
                replay.advance_to(stop, blocks.append)
            recomputed = concatenate_columns(blocks)
            columns = {signal.name: recomputed[signal.name] for signal in telemetry.signals}
        regime_names = np.array(list(self.directory.read_outlook().regimes), object)
        table = _make_table(columns)
        table.insert(table.columns.get_loc("regime") + 1, "regime_name", regime_names[columns["regime"]])
        return table

    def read_transitions(self, start: int = 0, stop: int | None = None) -> DataFrame:
        """Return each step's observation, the action chosen for it, and the reward and flags that followed.

        They are the agent's: a regime has already changed the observation and the reward, but not yet the action.
        """
        start, stop = _validate_range(start, stop, self.last_replayable_step)
        with self.open_replay(max(start - 1, 0)) as replay:
            rows = RunInspector(replay.run).capture_transitions(start, stop, lambda: replay.advance_to(stop))
        is_discrete = self.directory.manifest.environment.actions == "discrete"
        actions = rows["action"].astype(int if is_discrete else float)
        return _make_table(
            {"step": rows["step"]}
            | {f"observation_{index}": column for index, column in enumerate(rows["observation"].T)}
            | {f"action_{index}": column for index, column in enumerate(actions.T)}
            | {name: rows[name] for name in ("reward", "terminated", "truncated")}
        )

    def load_agent(self, step: int | None = None) -> StreamingAgent:
        """Return a standalone copy of the agent before `step` ran, with the commands at that step already applied."""
        step = self.resolve_step(step)
        with self.open_replay(step) as replay:
            replay.advance_to(step)
            return RunInspector(replay.run).copy_agent()

    def compute_layer_norms(self, step: int | None = None) -> DataFrame:
        """Return a row of `LayerNorms` for each layer of each network at `step`."""
        step, stop = self.resolve_step(step), self.last_replayable_step
        with self.open_replay(max(min(step, stop - 1), 0)) as replay:
            return _make_table([layer.model_dump() for layer in measure_layers(replay, step, stop)])

    def resolve_step(self, step: int | None, name: str = "step") -> int:
        """Return `step`, or the last one for None. Raise `InputError` about `name` unless a replay can reach it."""
        last = self.last_replayable_step
        return last if step is None else _validate_step(name, step, 0, last)

    @contextmanager
    def open_replay(self, max_start_step: int) -> Iterator[Replay]:
        """Yield a replay from the last checkpoint at or before `max_start_step`."""
        with Replay(self.directory, self.directory.read_log(), max_start_step, exact=self._exact) as replay:
            replay.warn_if_from_seed(max_start_step)
            try:
                yield replay
            except NotRestorable as error:
                if self._exact:
                    error.add_note("load_run(directory, exact=False) accepts a replay that differs from the record.")
                raise


def measure_layers(
    replay: Replay, step: int, stop: int, on_step: Callable[[], None] = lambda: None
) -> list[LayerNorms]:
    """Return the norms at `step`, and call `on_step` while `replay` is there.

    The update is that of `step`, or of the step before it if the steps end at `stop` = `step`.
    """
    inspector, update_step = RunInspector(replay.run), max(min(step, stop - 1), 0)
    weights: dict[int, LayerArrays] = {}
    traces: LayerArrays = {}
    for target in (update_step, min(update_step + 1, stop)):
        replay.advance_to(target)
        if target == step and not traces:
            traces = inspector.copy_layers(traces=True)
            on_step()
        weights[target] = inspector.copy_layers()
    before, after = weights[min(weights)], weights[max(weights)]
    return [
        LayerNorms(
            network=key[0],
            layer=key[1],
            parameter_count=len(layer),
            weight_l2=float(np.linalg.norm(layer)),
            trace_l2=float(np.linalg.norm(traces[key])),
            update_l2=float(np.linalg.norm(after[key] - before[key])),
        )
        for key, layer in weights[step].items()
    ]


def _validate_step(name: str, step: object, first: int, last: int) -> int:
    if isinstance(step, bool) or not isinstance(step, Integral) or not first <= int(step) <= last:
        raise InputError(f"{name}: expected an integer from {first:,} to {last:,}, not {quote_value(step)}")
    return int(step)


def _validate_range(start: int, stop: int | None, last: int) -> tuple[int, int]:
    start = _validate_step("start", start, 0, last)
    return start, last if stop is None else _validate_step("stop", stop, start, last)


def _make_table(data: Columns | list[dict[str, Any]]) -> DataFrame:
    from pandas import DataFrame  # Slow to import, and workers do not need it.

    return DataFrame(data)
