"""One regime's transition model: a Gaussian over the transition vector in each cell of the partition tree.

The inverse of its Cholesky factor whitens a transition. That gives both the Mahalanobis distance of the inputs, and
each target's linear prediction error in units of that cell's residual standard deviation.
"""

from functools import cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from streamx_core.compiled.struct import Arrays, Doubles
from streamx_core.detection.partition_tree import MAX_CELLS

# Beyond this many steps a cell's older ones decay, so that the model tracks the agent's state distribution.
_MAX_CELL_STEPS = 5_000
# Both halves of a split cell inherit its statistics, weighted as this many steps per entry of the vector.
_INHERITED_STEPS_PER_ENTRY = 4
# The minimum residual variance, as a fraction of the entry's variance over all cells.
_RELATIVE_VARIANCE_FLOOR = 1e-3
_ROUNDING_FLOOR = 1e-9
_MIN_VARIANCE = 1e-12
# A cell is refitted when this fraction of its steps is new.
_REFIT_FRACTION = 0.2
# E log(1 + z²) for a standard normal z.
_GAUSSIAN_SURPRISE = 0.533

_get_threadpool_controller = cache(ThreadpoolController)


class TransitionModel:
    _PER_CELL_ARRAYS: ClassVar = ("moments", "whiteners", "unfitted")

    def __init__(self, size: int, input_count: int) -> None:
        self._inputs = input_count
        self.steps = self._last_full_fit_step = 0
        self.moments = np.zeros((MAX_CELLS, size, size))
        """The upper triangle of Σ v·vᵀ, whose first entry is a count."""
        self.whiteners = np.zeros((MAX_CELLS, size + 1, size))
        """v times this matrix has unit variance. The last row holds the log of each residual standard deviation."""
        self.unfitted = np.zeros(MAX_CELLS)
        self.baseline_conflict = np.full(size - input_count, _GAUSSIAN_SURPRISE)
        """Each target's recent mean conflict."""

    def add_moments(self, moments: Doubles, conflict: Doubles) -> None:
        """Add new steps, given their `moments` in each cell and their summed `conflict`, and refit cells as needed."""
        visited = np.flatnonzero(moments[:, 0, 0])
        added_counts, cell_moments = moments[visited, 0, 0], self.moments[: len(moments)]
        cell_moments[visited] = _cap_step_count(cell_moments[visited] + moments[visited], _MAX_CELL_STEPS)
        self.unfitted[visited] += added_counts
        self.steps += int(added_counts.sum())
        self.baseline_conflict += (conflict - added_counts.sum() * self.baseline_conflict) / (
            _MAX_CELL_STEPS + added_counts.sum()
        )
        cells_to_fit = visited[self.unfitted[visited] > _REFIT_FRACTION * cell_moments[visited, 0, 0]]
        # Every cell's prior comes from the pooled moments, which change quickly at first.
        if self.steps >= 1.5 * self._last_full_fit_step:
            cells_to_fit, self._last_full_fit_step = np.arange(len(cell_moments)), self.steps
        if len(cells_to_fit):
            self._fit_cells(cells_to_fit, cell_moments.sum(axis=0))

    def choose_split(self, cell: int, observation_size: int) -> tuple[int, float]:
        """Return the observation dimension with the largest relative variance in `cell`, and the cell's mean in it."""
        cell_moments, pooled_moments = self.moments[cell], self.moments.sum(axis=0)
        dimension = 1 + int(
            np.argmax(
                (_compute_variances(cell_moments) / _compute_variance_floors(pooled_moments))[1 : 1 + observation_size]
            )
        )
        return dimension, cell_moments[0, dimension] / cell_moments[0, 0]

    def split_cell(self, cell: int, new_cell: int) -> None:
        self.moments[[cell, new_cell]] = _cap_step_count(
            self.moments[[cell]], _INHERITED_STEPS_PER_ENTRY * self.moments.shape[1]
        )
        self.whiteners[new_cell] = self.whiteners[cell]

    def get_state(self, cell_count: int) -> Arrays:
        tables = {name: getattr(self, name)[:cell_count].copy() for name in self._PER_CELL_ARRAYS}
        return tables | {
            "baseline_conflict": self.baseline_conflict.copy(),
            "steps": np.array([self.steps, self._last_full_fit_step]),
        }

    def load_state(self, arrays: Arrays) -> None:
        for name in self._PER_CELL_ARRAYS:
            getattr(self, name)[: len(arrays[name])] = arrays[name]
        self.baseline_conflict[:] = arrays["baseline_conflict"]
        self.steps, self._last_full_fit_step = arrays["steps"].tolist()

    def _fit_cells(self, cells: NDArray[Any], pooled_moments: Doubles) -> None:
        size = len(pooled_moments)
        # The pooled moments are a weak prior, for cells with few steps or none.
        moments = self.moments[cells] + pooled_moments * (size / 2 / pooled_moments[0, 0])
        steps = moments[:, :1, 0].copy()
        moments /= steps[:, None]
        diagonals = np.einsum("cii->ci", moments)
        diagonals[:, 1:] += (_compute_variance_floors(pooled_moments) + _ROUNDING_FLOOR * diagonals)[:, 1:]
        # On one thread, so that the last bits do not depend on the machine's cores.
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            whiteners = np.linalg.inv(np.linalg.cholesky(moments, upper=True))
        # A fit to few steps has larger errors on new data than on its training data.
        variance_inflation = (1 + 2 * size / steps) * (1 + 4 * size / self.steps)
        whiteners[:, :, self._inputs :] /= np.sqrt(variance_inflation)[:, None]
        self.whiteners[cells, :size] = whiteners
        self.whiteners[cells, size] = -np.log(np.einsum("cii->ci", whiteners))
        self.unfitted[cells] = 0


def _cap_step_count(moments: Doubles, steps: int) -> Doubles:
    return np.asarray(moments * (steps / np.maximum(moments[:, :1, :1], steps)))


def _compute_variances(moments: Doubles) -> Doubles:
    means: Doubles = moments[0] / moments[0, 0]
    return np.asarray(np.maximum(moments.diagonal() / moments[0, 0] - means**2, 0))


def _compute_variance_floors(pooled_moments: Doubles) -> Doubles:
    return np.asarray(
        _RELATIVE_VARIANCE_FLOOR * _compute_variances(pooled_moments)
        + _ROUNDING_FLOOR * pooled_moments.diagonal() / pooled_moments[0, 0]
        + _MIN_VARIANCE
    )
