"""How far a normalizer's statistics are from those of recent data."""

import math

from streamx_core.config.signals import RECENT_HALF_LIFE
from streamx_core.learning.normalizers import EPSILON, Normalizer, WelfordMoments


class RecentMoments(WelfordMoments):
    """The moments of a normalizer's samples with a short half-life. Commands do not affect them."""

    def __init__(self, size: int) -> None:
        super().__init__(size, RECENT_HALF_LIFE)

    def compute_mean_staleness(self, normalizer: Normalizer, i: int) -> float:
        """Return (recent mean − μ)/σ in dimension `i`, where μ and σ are those of `normalizer`."""
        offset: float = self.mean[i] - normalizer.get_mean(i)
        return offset / normalizer.get_std(i)

    def compute_std_staleness(self, normalizer: Normalizer, i: int) -> float:
        """Return log₂(recent standard deviation/σ) in dimension `i`, where σ is that of `normalizer`."""
        return 0.5 * math.log2((self.variance[i] + EPSILON) / (normalizer.get_variance(i) + EPSILON))
