"""What a run reports: the entries of its event log, and the reply to a command."""

from typing import Literal

from pydantic import BaseModel

from streamx_core.config.commands import Command


class Evaluation(BaseModel, frozen=True, use_attribute_docstrings=True):
    """The result of evaluating a frozen copy of the agent."""

    regime: str
    returns: list[float]
    """The return of each completed episode."""
    mean: float | None
    steps: int
    note: str | None = None
    """Why fewer episodes were completed than requested."""


DetectionKind = Literal["new", "known", "merged"]


class Detection(BaseModel, frozen=True, use_attribute_docstrings=True):
    """A change of the detector's believed regime. It is logged like a command, but cannot be sent."""

    command: Literal["detection"] = "detection"
    kind: DetectionKind
    """With "merged", the most recently created regime proved to be a known one, and is dropped."""
    regime: int
    """The detector's index for the believed regime."""
    opened_in: str
    """The true regime at the time that the detector created this one."""
    delay: int | None
    """Steps since the true change. Null for a false alarm or a merge."""

    def format_summary(self) -> str:
        if self.kind == "merged":
            return f"merged into #{self.regime}"
        outcome = "with no switch" if self.delay is None else f"after {self.delay:,} steps"
        return f"detected {self.kind} #{self.regime}, {outcome}"


class InexactContinuation(BaseModel, frozen=True, use_attribute_docstrings=True):
    """A stored run was continued from a state that could not be recomputed exactly. It is logged like a command."""

    command: Literal["inexact_continuation"] = "inexact_continuation"
    exact_until: int
    """The steps before this one are identical to the original run's."""
    checkpoint_step: int
    """The step of the checkpoint from which the state was recomputed."""
    cause: str

    def format_summary(self) -> str:
        return f"exactness ends: continued from the checkpoint of step {self.checkpoint_step:,}, as {self.cause}"


class Event(BaseModel, frozen=True, use_attribute_docstrings=True):
    """A log entry: an applied command, a cycle's switch, the expiry of a temporary `set`, or a detection."""

    step: int
    """The event took effect before this step ran."""
    command: Command | Detection | InexactContinuation
    summary: str
    evaluation: Evaluation | None = None


class CommandResult(BaseModel, frozen=True, use_attribute_docstrings=True):
    """The reply to a command."""

    step: int
    """The step at which the command takes effect. If it has a trigger, the step from which it waits."""
    scheduled: bool
    """Whether the command is still pending."""
    evaluation: Evaluation | None = None
