"""A time series as a compiled environment, and the preprocessing of its rows for the agent."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces
from llvmlite import ir
from numba import types

from streamx_core.compiled.kernel import compile_kernel
from streamx_core.compiled.lowering import primitive
from streamx_core.compiled.struct import Doubles, Struct, pack_struct
from streamx_core.config.commands import Command
from streamx_core.config.regimes import ActionShift, Regime
from streamx_core.config.run_spec import SERIES, SeriesSpec, validate_for_series
from streamx_core.envs.classic.base import CompiledEnv
from streamx_core.envs.env_context import EnvContext
from streamx_core.envs.environment import EnvTraits
from streamx_core.learning.task_spec import TaskSpec

if TYPE_CHECKING:
    from streamx_core.series.loading import Series

# `realised` is NaN where more than this fraction of its weight would lie beyond the last row.
MAX_TAIL_WEIGHT = 0.01

_AVERAGE_DECAY = {"deviation": 0.99, "smoothed": 0.999, "raw": 0.0}
# With this floor, the largest value that a file may hold is still finite for the agent after scaling.
_MIN_SCALE = 1e-35
_MAX_CHANGE_RMS_RATIO = 100


def _emit_element_pointer(builder: Any, address: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(address, ir.DoubleType().as_pointer()), [index])


@primitive
def _load_double(_: Any, address: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_element_pointer(builder, *arguments))

    return types.float64(types.intp, types.intp), emit


@primitive
def _store_double(_: Any, address: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_element_pointer(builder, *arguments[:2]))

    return types.void(types.intp, types.intp, types.float64), emit


class SeriesData(Struct):
    """The rows and their realised values. They are held by address, so that every length shares one kernel."""

    def __init__(self, rows: Doubles, target: int, realised: Doubles) -> None:
        self.rows_address, self.realised_address = rows.ctypes.data, realised.ctypes.data
        self.row_count, self.column_count = rows.shape
        self.target = target

    def get_value(self, row: int, column: int) -> float:
        value: float = _load_double(self.rows_address, min(row, self.row_count - 1) * self.column_count + column)
        return value

    def get_realised(self, row: int) -> float:
        value: float = _load_double(self.realised_address, min(row, self.row_count - 1))
        return value

    def fill_realised(self, gamma: float, max_tail_weight: float) -> None:
        """Store each row's realised value: the discounted average of the target over the later rows."""
        average, weight_sum, tail_weight = 0.0, 0.0, 1.0
        for row in range(self.row_count - 1, -1, -1):
            _store_double(
                self.realised_address, row, average if weight_sum > 0 and tail_weight <= max_tail_weight else math.nan
            )
            weight_sum, tail_weight = 1 + gamma * weight_sum, gamma * tail_weight
            average += (self.get_value(row, self.target) - average) / weight_sum


class SeriesEnv(CompiledEnv):
    """Step t moves to row t + 1, whose target is the reward. After the last row, that row repeats."""

    derived_fields = ("data",)

    def __init__(self, data: SeriesData) -> None:
        self.data = data
        self.row = 0

    def write_observation(self, observation: Doubles) -> None:
        for i in range(len(observation)):
            observation[i] = self.data.get_value(self.row, i)

    def reset(self, observation: Doubles) -> None:
        self.write_observation(observation)

    def step(self, action: Doubles, observation: Doubles) -> tuple[float, bool, bool]:
        self.row += 1
        self.write_observation(observation)
        return self.data.get_value(self.row, self.data.target), False, False

    def set_physics(self, multipliers: Mapping[str, float]) -> None:
        pass

    def reseed(self, seed: int) -> None:
        pass

    def render_picture(self) -> None:  # type: ignore[override]
        return None


class ChangeClipper(Struct):
    """Clips a change to 100 times the root mean square of the column's earlier changes.

    Otherwise one outlier such as −9999 would dominate the running statistics for thousands of rows.
    """

    def __init__(self, width: int) -> None:
        self.sum_squares, self.counts, self.last_change = np.zeros((3, width))

    def clip_change(self, i: int, change: float) -> float:
        if change == 0:
            return 0.0
        limit = (
            _MAX_CHANGE_RMS_RATIO * math.sqrt(self.sum_squares[i] / self.counts[i]) if self.sum_squares[i] else math.inf
        )
        clipped = min(max(change, -limit), limit)
        # A change counts only after the next one, so that both edges of a spike are clipped equally.
        self.sum_squares[i] += self.last_change[i] ** 2
        self.counts[i] += self.last_change[i] != 0
        self.last_change[i] = clipped
        return clipped


class SeriesPreprocessor(Struct):
    """Removes the data's offset and scale from the agent's observations and rewards, using only past rows.

    Each column is measured from its first value, in units of its first change. Otherwise the normalizers' ε would
    dominate a series of small values, and a large offset would be slow to learn.
    """

    derived_fields: ClassVar[tuple[str, ...]] = (
        "data",
        "beta",
        "raw_coefficient",
        "average_coefficient",
        "learns_changes",
    )

    def __init__(self, data: SeriesData, spec: SeriesSpec) -> None:
        self.data = data
        self.beta, self.learns_changes = _AVERAGE_DECAY[spec.view], spec.learn == "changes"
        self.raw_coefficient, self.average_coefficient = (1.0, -1.0) if spec.view == "deviation" else (0.0, 1.0)
        self.previous, self.offsets, self.scales, self.averages, self.weights = np.zeros((5, data.column_count))
        self.input_clipper, self.reward_clipper = ChangeClipper(data.column_count), ChangeClipper(1)
        self.level = self.reward_scale = 0.0

    def transform_observation(self, observation: Doubles) -> None:
        """Update the statistics and transform `observation` in place. NaN (no value so far) becomes 0."""
        for i in range(len(observation)):
            if math.isnan(observation[i]):
                observation[i] = 0.0
                continue
            change = observation[i] - self.previous[i] if self.weights[i] else 0.0
            self.previous[i] = observation[i]
            self.offsets[i] += self.input_clipper.clip_change(i, change)
            offset = self.offsets[i]
            if self.scales[i] == 0 and offset != 0:
                self.scales[i] = max(abs(offset), _MIN_SCALE)
            offset = offset / self.scales[i] if offset != 0 else 0.0
            # The bias-corrected moving average, as a running weighted mean.
            self.weights[i] = 1 + self.beta * self.weights[i]
            self.averages[i] += (offset - self.averages[i]) / self.weights[i]
            observation[i] = self.raw_coefficient * offset + self.average_coefficient * self.averages[i]

    def update_cumulant(self, reward: float) -> float:
        """Return the agent's reward: the scaled difference from `level`, which is the previous or the first target."""
        offset = reward - self.level
        if self.learns_changes:
            self.level, offset = reward, self.reward_clipper.clip_change(0, offset)
        if self.reward_scale == 0 and offset != 0:
            self.reward_scale = max(abs(offset), _MIN_SCALE)
        return offset / self.reward_scale if offset != 0 else 0.0

    def get_prediction_gain(self, gamma: float) -> float:
        """Return the factor that converts the agent's prediction to an offset from `level`.

        Changes telescope: (1 − γ)·Σ γᵏ·y[t+1+k] = y[t] + Σ γᵏ·(y[t+1+k] − y[t+k]).
        """
        return self.reward_scale / (1 - gamma) if self.learns_changes else self.reward_scale


def resolve_series(spec: SeriesSpec) -> Series:
    """Load the series. For a run stored in format 1, find the reading options that give its recorded values."""
    # Imported here, so that other runs start without Arrow.
    from streamx_core.envs.series_migration import load_format_1_series
    from streamx_core.series.loading import load_series

    return load_series(spec) if spec.recorded_means is None else load_format_1_series(spec)


class SeriesContext(EnvContext):
    """The context of a time series. It owns the arrays that `SeriesData` points to."""

    def __init__(self, spec: SeriesSpec) -> None:
        self.series = series = resolve_series(spec)
        self._realised, self._gamma = np.empty(len(series.rows)), math.nan
        self.preprocessor = SeriesPreprocessor(self._make_data(), spec)
        task = TaskSpec(spaces.Box(-np.inf, np.inf, series.rows.shape[1:], np.float64), spaces.Discrete(1), None)
        super().__init__(SERIES, SeriesEnv(self._make_data()), task, EnvTraits(observation_labels=series.names))

    def get_ready_made_regimes(self) -> dict[str, Regime]:
        regimes = super().get_ready_made_regimes()
        return {name: regime for name, regime in regimes.items() if regime.action == ActionShift()}

    @property
    def max_step(self) -> int:
        return len(self.series.rows)

    def validate_command(self, command: Command) -> None:
        validate_for_series(command)

    def prepare(self, gamma: float) -> None:
        """Recompute the realised values if `gamma` has changed."""
        if gamma != self._gamma:
            self.compute_realised(gamma, MAX_TAIL_WEIGHT)
            self._gamma = gamma

    def compute_realised(self, gamma: float, max_tail_weight: float) -> Doubles:
        """Return each row's realised value. The next call overwrites the array."""
        self._gamma = math.nan
        self._fill_realised(gamma, max_tail_weight)
        return self._realised

    @cached_property
    def _fill_realised(self) -> Any:
        return compile_kernel(pack_struct(self._make_data()).fill_realised)

    def _make_data(self) -> SeriesData:
        return SeriesData(self.series.rows, self.series.target, self._realised)
