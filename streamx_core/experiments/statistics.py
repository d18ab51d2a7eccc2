"""Confidence intervals and verdicts from paired differences. The seed is the unit of analysis."""

import gc
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from statsmodels.stats.multitest import multipletests

from streamx_core.experiments.definition import MAX_SEEDS, Direction
from streamx_core.experiments.findings import Verdict
from streamx_core.experiments.moments import SeedMoments

ALPHA = 0.05


@cache
def _get_t_quantiles() -> Any:
    """Return t quantiles indexed by seed count. Computing one per curve point would dominate an analysis."""
    return stats.t.ppf(1 - ALPHA / 2, np.arange(MAX_SEEDS + 1) - 1)


def compute_sample_interval(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the mean of `values` along the first axis and the ends of its t interval, ignoring NaN."""
    count = (~np.isnan(values)).sum(axis=0)
    with np.errstate(all="ignore"):
        mean = np.nansum(values, axis=0) / count
        return compute_interval(SeedMoments(count, mean, np.nansum((values - mean) ** 2, axis=0)))


def compute_interval(moments: SeedMoments) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the mean and the ends of its t interval, each NaN where there are too few values."""
    count, mean = moments.count, np.where(moments.count > 0, moments.mean, np.nan)
    with np.errstate(all="ignore"):
        half_width = np.sqrt(moments.squared_deviations / (count - 1) / count) * _get_t_quantiles()[count]
    return mean, mean - half_width, mean + half_width


@dataclass(frozen=True)
class PairedSample:
    """The per-seed differences of one comparison, and the constraints on its verdict."""

    differences: NDArray[Any]
    better: Direction = "higher"
    margin: float | None = None
    identical: bool = False
    """Whether the runs of the two arms are bit-identical."""
    is_binary: bool = False
    """Whether each arm's values are 0 or 1."""
    excluded_verdicts: frozenset[Verdict] = frozenset()
    """The verdicts that diverged or censored seeds alone could have caused."""

    def is_testable(self) -> bool:
        return len(self.differences) > 1 and bool(np.isfinite(self.differences).all())

    def compute_p_values(self) -> tuple[float, float]:
        """Return the p-values of the test for a difference, and of the equivalence test (TOST) at `margin`."""
        differences, count = self.differences, len(self.differences)
        mean, standard_error = differences.mean(), differences.std(ddof=1) / math.sqrt(count)
        slack = -math.inf if self.margin is None else self.margin - abs(mean)
        if self.is_binary or np.ptp(differences) == 0:
            # With zero variance, a t test would give p = 0 from two seeds. The sign test is exact.
            nonzero_count = int(np.count_nonzero(differences))
            p = stats.binomtest(int((differences > 0).sum()), nonzero_count).pvalue if nonzero_count else 1.0
            return p, 0.5**count if slack > 0 else 1.0
        return 2 * stats.t.sf(abs(mean) / standard_error, count - 1), stats.t.sf(slack / standard_error, count - 1)


def compute_verdicts(family: Sequence[PairedSample], selection_count: int = 1) -> list[tuple[Verdict, float | None]]:
    """Return (verdict, corrected p) for each sample in `family`, with a family-wise error rate of at most `ALPHA`.

    `selection_count` is the number of comparisons from which each was selected after the data were seen.
    """
    verdicts: list[tuple[Verdict, float | None]] = [("no verdict", None)] * len(family)
    if indices := [index for index, sample in enumerate(family) if sample.is_testable()]:
        uncorrected = np.minimum(np.array([family[index].compute_p_values() for index in indices]) * selection_count, 1)
        p_differences, p_equivalences = map(_apply_holm_correction, uncorrected.T)
        for index, p, p_equivalent in zip(indices, p_differences, p_equivalences, strict=True):
            verdicts[index] = _get_verdict(family[index], p, p_equivalent), float(p)
    return verdicts


def _apply_holm_correction(p_values: NDArray[Any]) -> Any:
    # statsmodels collects garbage on every call. Without the freeze, that takes ten times as long as the analysis.
    gc.freeze()
    try:
        return multipletests(p_values, ALPHA, "holm")[1]
    finally:
        gc.unfreeze()


def _get_verdict(sample: PairedSample, p: float, p_equivalent: float) -> Verdict:
    if "equivalent" not in sample.excluded_verdicts and (sample.identical or p_equivalent < ALPHA):
        return "equivalent"
    verdict: Verdict = "higher" if sample.differences.mean() > 0 else "lower"
    if sample.better != "neither":
        verdict = "better" if verdict == sample.better else "worse"
    return verdict if p < ALPHA and verdict not in sample.excluded_verdicts else "inconclusive"
