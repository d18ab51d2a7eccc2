"""The outcomes of the replicas so far, and their statistics."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from streamx_core.experiments.diagnosis.candidates import CONTROL, Candidate
from streamx_core.experiments.diagnosis.measures import FloatArray
from streamx_core.protocol.diagnosis import BranchResult, DiagnosisVerdict, RecoveryCurve

ALPHA = 0.05
SEGMENT_COUNT = 10
# The limit keeps variances finite where a prediction is about to diverge.
_MAX_MAGNITUDE = 1e100


@dataclass(frozen=True)
class Trial:
    """The outcome of one replica."""

    curve: FloatArray
    has_failed: bool


@dataclass(frozen=True)
class Estimate:
    """The paired differences between a candidate and the control. Positive is better."""

    differences: FloatArray

    @property
    def effect(self) -> float:
        return float(self.differences.mean())

    def compute_interval(self) -> tuple[float | None, float | None]:
        if len(self.differences) < 2:
            return None, None
        half_width = float(_compute_half_width(self.differences))
        return self.effect - half_width, self.effect + half_width

    def compute_p_value(self) -> float:
        """Return the two-sided p-value of the paired t test."""
        count = len(self.differences)
        if np.ptp(self.differences) == 0:
            # With zero variance, a t test would give p = 0 from two replicas. The sign test is exact.
            return 0.5 ** (count - 1) if self.effect else 1.0
        return 2 * float(stdtr(count - 1, -abs(self.effect) * math.sqrt(count) / self.differences.std(ddof=1)))

    def compute_verdict(self, family_size: int) -> DiagnosisVerdict:
        """Return the verdict under Bonferroni's correction for `family_size` comparisons."""
        if self.compute_p_value() * family_size >= ALPHA:
            return "inconclusive"
        return "better" if self.effect > 0 else "worse"


class TrialTable:
    """Trials by candidate and seed. `sign` is −1 if lower values are better.

    With `uses_segments`, a candidate has one trial, and the samples are `SEGMENT_COUNT` segments of its horizon.
    """

    def __init__(self, sign: int, *, uses_segments: bool) -> None:
        self._sign, self._uses_segments = sign, uses_segments
        self._trials = defaultdict[Candidate, dict[int, Trial]](dict)
        self._worst_score = math.inf

    def add_trial(self, candidate: Candidate, seed: int, trial: Trial) -> None:
        self._trials[candidate][seed] = trial
        scores = self._sign * trial.curve[np.isfinite(trial.curve)]
        self._worst_score = min(self._worst_score, scores.min(initial=math.inf))

    def has_trial(self, candidate: Candidate, seed: int) -> bool:
        return seed in self._trials[candidate]

    def get_paired_seeds(self, candidate: Candidate, seeds: Sequence[int]) -> list[int]:
        """Return those of `seeds` that both `candidate` and the control have completed."""
        return [seed for seed in seeds if self.has_trial(candidate, seed) and self.has_trial(CONTROL, seed)]

    def estimate_effect(self, candidate: Candidate, seeds: Sequence[int], baseline: Candidate = CONTROL) -> Estimate:
        differences = self._sign * (self._get_curves(candidate, seeds) - self._get_curves(baseline, seeds))
        return Estimate(differences.reshape(SEGMENT_COUNT if self._uses_segments else len(seeds), -1).mean(axis=1))

    def summarize_branch(self, candidate: Candidate, seeds: Sequence[int]) -> BranchResult:
        curves = self._get_curves(candidate, seeds)
        mean, half_width = curves.mean(axis=0), _compute_half_width(curves) if len(seeds) > 1 else 0.0
        return BranchResult(
            mean=mean.mean(),
            replicas=len(seeds),
            failed_replicas=sum(self._trials[candidate][seed].has_failed for seed in seeds),
            curve=RecoveryCurve(
                mean=mean.tolist(), low=(mean - half_width).tolist(), high=(mean + half_width).tolist()
            ),
        )

    def _get_curves(self, candidate: Candidate, seeds: Sequence[int]) -> FloatArray:
        """Return one curve per seed. A failed replica gets the worst value, since dropping it would hide the harm."""
        curves = np.array([self._trials[candidate][seed].curve for seed in seeds])
        worst_value = self._sign * self._worst_score if math.isfinite(self._worst_score) else 0.0
        return np.clip(np.where(np.isfinite(curves), curves, worst_value), -_MAX_MAGNITUDE, _MAX_MAGNITUDE)


def _compute_half_width(samples: FloatArray) -> Any:
    """Return half the width of the 95% t interval of the mean of `samples` along the first axis."""
    count = len(samples)
    return stdtrit(count - 1, 1 - ALPHA / 2) * samples.std(axis=0, ddof=1) / math.sqrt(count)
