"""Descriptions of a run's environment and learner, as sent to clients."""

from typing import Literal

from pydantic import BaseModel

from streamx_core.config.agent_config import AgentConfig
from streamx_core.config.catalog import DefinitionInfo
from streamx_core.config.commands import Part
from streamx_core.config.hyperparameters import Hyperparameters
from streamx_core.config.parameters import ParameterInfo


class EnvInfo(BaseModel, frozen=True):
    id: str
    compiled: bool
    """Whether the environment runs as a compiled implementation."""
    observation_labels: list[str]
    actions: Literal["discrete", "continuous"]
    action_size: int
    """The number of discrete actions, or of continuous action dimensions."""
    time_limit: int | None
    real_time_pace: float | None
    """The steps per second at which the simulation runs in real time."""
    physics: list[str]
    """The parameters that a regime can multiply."""


class Attachment(BaseModel, frozen=True, use_attribute_docstrings=True):
    """What the script of an attached run offers."""

    commands: list[str] = []
    """The names of all the commands that it accepts."""
    actions: list[DefinitionInfo] = []
    agent_commands: list[DefinitionInfo] = []
    """The catalog's commands that apply to its tracked agent."""
    parameters: list[ParameterInfo] = []
    """The fields of "set"."""
    optimizer: str | None = None
    """The catalog's name for the optimizer that it tracks."""


class Stroke(BaseModel, frozen=True):
    """A polyline with round caps through `points`. A single point is drawn as a disc."""

    points: list[tuple[float, float]]
    width: float
    role: Literal["ground", "body", "limb", "goal"]


class Picture(BaseModel, frozen=True):
    """A drawing of the environment at one step, in its own units, with y pointing up."""

    view: tuple[float, float, float, float]
    """Left, bottom, right, top."""
    strokes: list[Stroke]


class DetectionScore(BaseModel, frozen=True):
    changes: int = 0
    """The number of switches to a different regime."""
    found: int = 0
    """The number of those switches that were detected."""
    mean_delay: float | None = None
    """The mean detection delay in steps."""
    false_alarms: int = 0

    def format_summary(self) -> str:
        if not self.changes:
            # The data or the environment can change without a switch, so these are not necessarily false alarms.
            return f"Detected {self.false_alarms:,} change{'s' * (self.false_alarms != 1)}, and no switch was made."
        delay = "" if self.mean_delay is None else f", after {self.mean_delay:,.0f} steps on average"
        alarms = f"{self.false_alarms:,} false alarm{'s' * (self.false_alarms != 1)}"
        return f"Detected {self.found:,} of {self.changes:,} changes{delay}, with {alarms}."


class MemoryInfo(BaseModel, frozen=True):
    believed: int
    """The current value of the signal `believed_regime`."""
    regimes: list[int]
    """The numbers of the known regimes."""
    score: DetectionScore | None
    """None unless change detection is on."""


class LearnerInfo(BaseModel, frozen=True):
    """The learner's configuration, and its state after the commands so far."""

    design: AgentConfig
    parts: list[Part]
    """The parts that this agent has."""
    settable: list[str]
    """The names of the hyperparameters that this agent has."""
    hyperparameters: Hyperparameters
    """The current values."""
    initial: Hyperparameters
    """The values at step 0."""
    frozen: list[Part]
    saved: dict[str, int]
    """The step at which each name was saved."""
    memory: MemoryInfo | None = None
    """None unless regime memory or change detection is on."""
