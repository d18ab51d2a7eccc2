"""The outcome of a trial: one seed of one arm."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from streamx_core.experiments.grid import Cell, get_curve_edges


class TrialMetadata(BaseModel, frozen=True):
    from_trunk: dict[str, float]
    diverged_at: int | None = None
    """In steps from the fork, so negative if the trunk failed."""
    error: str | None = None
    failed: bool = False
    """Whether `error` is a crash, a hang or an environment's error, rather than the learner's divergence."""
    has_episodes: bool = True
    """False if the task has no time limit, and no episode ended."""
    checksum: int = 0
    """The CRC-32 of the rewards and TD errors. Arms with equal checksums are treated as identical runs."""


@dataclass(frozen=True)
class Outcome:
    metadata: TrialMetadata
    measures: NDArray[Any]
    """Shape (measures, 2): the value, and whether it is censored."""
    curves: list[NDArray[Any]]
    """The points of each curve's signal, each followed by the points of its reference."""

    @classmethod
    def from_failure(cls, cell: Cell, cause: str) -> Self:
        """Return the outcome of a run that left no measurements."""
        curves = [
            np.full(len(get_curve_edges(curve)) - 1 if formula else 0, np.nan)
            for curve in cell.curves.values()
            for formula in (curve.signal, curve.reference)
        ]
        return cls(
            TrialMetadata(from_trunk={}, error=cause, failed=True),
            np.tile([np.nan, 0], (len(cell.measures), 1)),
            curves,
        )
