"""The running mean and variance of each element of a vector."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass
class SeedMoments:
    count: NDArray[Any]
    mean: NDArray[Any]
    """0 where `count` is 0."""
    squared_deviations: NDArray[Any]

    @classmethod
    def from_size(cls, size: int) -> Self:
        return cls(np.zeros(size, np.int16), np.zeros(size), np.zeros(size))

    def add(self, values: NDArray[Any], repeats: NDArray[Any] | int = 1) -> None:
        """Add `repeats` observations of each of `values` by Welford's update. NaN is no observation."""
        is_present = ~np.isnan(values)
        weights = (is_present * repeats).astype(np.int16)
        self.count += weights
        with np.errstate(all="ignore"):
            deviations = np.where(is_present, values - self.mean, 0)
            fractions = weights / np.maximum(self.count, 1)
            self.mean += deviations * fractions
            self.squared_deviations += weights * (1 - fractions) * deviations**2

    def select(self, indices: slice) -> Self:
        """Return a copy of some elements."""
        return type(self)(*(array[indices].copy() for array in (self.count, self.mean, self.squared_deviations)))
