"""The request for a diagnosis, and its result."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, TypeAdapter

from streamx_core.config.commands import BaseCommand, Command
from streamx_core.config.validation import NUMERIC, InputModel, Step, validate_input
from streamx_core.errors import InputError
from streamx_core.protocol.messages import Message

DEFAULT_HORIZON, MIN_HORIZON, MAX_HORIZON = 10_000, 100, 1_000_000
DEFAULT_REPLICAS, MAX_REPLICAS = 24, 1_000
MAX_CANDIDATES, MAX_CANDIDATE_COMMANDS = 64, 32

DiagnosisVerdict = Literal["better", "worse", "inconclusive"]
CandidateCommands = Annotated[
    tuple[Command, ...],
    Field(min_length=1, max_length=MAX_CANDIDATE_COMMANDS),
    BeforeValidator(lambda entry: [entry] if isinstance(entry, Mapping | BaseCommand) else entry),
]


class DiagnosisRequest(InputModel):
    """The body of `POST /api/runs/{id}/diagnoses`."""

    display_name = "a diagnosis"

    step: Step | None = None
    """Diagnose the run as it was before this step ran, and after the commands of that step. By default, now."""
    horizon: Annotated[int, Field(ge=MIN_HORIZON, le=MAX_HORIZON), NUMERIC] = DEFAULT_HORIZON
    """The number of steps over which each replica is measured."""
    replicas: Annotated[int, Field(ge=2, le=MAX_REPLICAS), NUMERIC] = DEFAULT_REPLICAS
    """The number of fresh replicas that confirm the finalists. Screening uses up to half as many."""
    candidates: Annotated[tuple[CandidateCommands, ...], Field(max_length=MAX_CANDIDATES)] = ()
    """Additional candidates, each a list of commands or a single command."""
    built_in: bool = True
    """Whether to try the built-in candidates that suit the agent."""


def parse_diagnosis_request(data: object) -> DiagnosisRequest:
    """Validate `data` as a diagnosis request, or raise `InputError`."""
    request = validate_input(TypeAdapter(DiagnosisRequest), data)
    if not request.built_in and not request.candidates:
        raise InputError("candidates: expected at least one, since built_in is false")
    return request


class RepeatRowRequest(InputModel):
    """The body of `POST /api/runs/{id}/diagnoses/{id}/experiments`."""

    display_name = "a repeat"

    commands: CandidateCommands
    """The commands of one row."""
    seeds: Annotated[int, NUMERIC] = 30


class RecoveryCurve(Message):
    """The measure in equal bins of the horizon: its mean over replicas, and that mean's 95% interval."""

    mean: list[float]
    low: list[float]
    high: list[float]


class BranchResult(Message):
    """The replicas of the control or of one candidate."""

    mean: float
    """The measure, averaged over the horizon and the replicas."""
    replicas: int
    failed_replicas: int
    """Replicas that diverged or whose environment failed. From then on they count as the worst value measured."""
    curve: RecoveryCurve


class DiagnosisRow(BranchResult):
    intervention: str
    commands: list[Command]
    effect: float
    """The mean improvement over the paired control. Positive is better, also where the measure is an error."""
    ci_low: float | None
    """With `ci_high`, the effect's 95% t interval. Null with a single replica."""
    ci_high: float | None
    verdict: DiagnosisVerdict
    """Corrected for the number of rows. It is inconclusive until the diagnosis has finished."""
    confirmed: bool
    """Whether the row's replicas are fresh ones, which had no part in selecting it."""


class DiagnosisSummary(Message):
    """A row of `GET /api/runs/{id}/diagnoses`."""

    id: str = ""
    created: float
    """Unix time."""
    request: DiagnosisRequest
    step: int
    status: Literal["running", "finished", "cancelled", "failed"] = "running"
    answer: str | None = None
    """One sentence, once the diagnosis has finished."""
    error: str | None = None
    """Why it failed."""


class Diagnosis(DiagnosisSummary):
    """`GET /api/runs/{id}/diagnoses/{id}`: the results so far."""

    stage: str = "Restoring the run"
    progress: float = 0.0
    """The completed fraction of the planned replicas."""
    horizon: int
    """The request's horizon, or fewer steps where a series ends."""
    measure: str = ""
    control: BranchResult | None = None
    rows: list[DiagnosisRow] = Field(default_factory=list)
    """Sorted by effect, best first."""
    recommended_row: int | None = None
    """The index of the row that the answer names. It is a combination only if that clearly beats its best member."""
    explanation: str | None = None
    """A signal of the control that relates to the winner, if one stands out."""
    notes: list[str] = Field(default_factory=list)
    """What limits this result."""
