"""Schemas of an experiment's findings and progress, as the API returns them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from streamx_core.experiments.definition import Direction

Verdict = Literal["better", "worse", "higher", "lower", "equivalent", "inconclusive", "no verdict"]
ComparisonKind = Literal["effect", "shift", "interaction", "across", "best"]


class _Document(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class ExperimentProgress(_Document):
    status: Literal["tuning", "running", "finished", "interrupted", "failed"]
    seeds_done: int
    """Including those that failed."""
    seeds_failed: int = 0
    seeds: int
    share: float
    """The completed fraction of all steps, including tuning."""
    seconds_left: float | None = None
    error: str | None = None


class Estimate(_Document):
    """A mean over seeds, with its 95% t interval. One seed gives no interval."""

    mean: float | None
    low: float | None
    high: float | None


class PairedComparison(_Document):
    """A difference between two branches, paired by seed."""

    kind: ComparisonKind
    """effect: a branch minus its control. shift: a branch with the shift minus the same branch without it. interaction:
    the effect with the shift minus the effect without it. across: a branch minus the same branch in the baseline cell.
    best: the difference between the best branch with the shift and the best without, in each of the two conditions."""
    cell: str
    branch: str
    against: str
    measure: str
    difference: Estimate
    margin: float | None
    p: float | None
    """Corrected by Holm's method for all comparisons of its kind."""
    verdict: Verdict
    note: str
    """Anything that prevents or qualifies the verdict."""


class BranchSummary(_Document):
    name: str
    """As in results.parquet."""
    label: str
    """The name without the cell's labels."""
    cell: str
    control: bool
    shifted: bool
    tuned: dict[str, str]
    diverged: int
    """The seeds that ended early, including those that failed."""
    failed: int = 0
    errors: list[str]
    measures: dict[str, Estimate]
    censored: dict[str, int]


class MeasureSummary(_Document):
    name: str
    meaning: str
    better: Direction


class CurveLine(_Document):
    branch: str
    mean: list[float | None]
    low: list[float | None]
    high: list[float | None]
    reference: list[float | None] | None


class CurveSet(_Document):
    """One curve, for every branch of one cell."""

    name: str
    cell: str
    signal: str
    reference: str | None
    axis: Literal["linear", "log"]
    steps: list[float]
    """Counted from the fork."""
    lines: list[CurveLine]


class SeedFailure(_Document):
    """Seeds whose process crashed or hung, or whose environment failed, with one cause."""

    cause: str
    seeds: list[int]
    branches: list[str]
    """The branches in which any of these seeds failed."""


class Findings(_Document):
    name: str
    question: str
    notes: str
    setting: str
    """The environment, the steps and the seeds, in a sentence."""
    seeds: list[int]
    """The seeds that have finished or failed."""
    failures: list[SeedFailure] = []
    verdicts: list[str]
    """The conclusions, as sentences."""
    measures: list[MeasureSummary]
    branches: list[BranchSummary]
    comparisons: list[PairedComparison]
    curves: list[CurveSet]
