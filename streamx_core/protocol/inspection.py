"""The request for an inspection of a run's past steps, and its result."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from streamx_core.config.validation import MAX_STEP

_Index = Annotated[int, Field(ge=0, le=MAX_STEP)]


class InspectionQuery(BaseModel, frozen=True, extra="forbid"):
    step: _Index | None = None
    """By default, the run's last step."""
    baseline: _Index | None = None
    """A second step, to compare `step` with."""
    x: _Index | None = None
    """The observation dimension on the horizontal axis. By default, the one on which the value depends most."""
    y: _Index | None = None
    """The observation dimension on the vertical axis. By default, the next such dimension."""
    action: _Index = 0
    """The discrete action, or the continuous action dimension, that the policy's maps show."""


class LayerNorms(BaseModel, frozen=True):
    """The L2 norms of one layer's weights and biases, of their trace, and of their change in one step.

    A norm that is not finite is null in JSON.
    """

    network: str
    layer: str
    parameter_count: int
    weight_l2: float | None
    trace_l2: float | None
    update_l2: float | None


class MapAxis(BaseModel, frozen=True):
    dimension: int
    values: list[float]
    """The centre of each cell, in ascending order."""


class StateMap(BaseModel, frozen=True):
    quantity: Literal["value", "probability", "action_mean", "action_std"]
    title: str
    cells: list[list[float | None]]
    """Indexed by y, then x. An output that is not finite is null in JSON."""


class Transition(BaseModel, frozen=True):
    step: int
    observation: list[float]
    """The values of `Inspection.listed_dimensions`."""
    action: list[float]
    reward: float
    terminated: bool
    truncated: bool


class InspectedStep(BaseModel, frozen=True):
    step: int
    maps: list[StateMap]
    visited: list[tuple[float, float]]
    """The x and y of the observations up to `step`."""
    transitions: list[Transition]
    """The steps around `step`."""
    layers: list[LayerNorms]


class Inspection(BaseModel, frozen=True):
    x: MapAxis
    y: MapAxis | None
    """None if observations have one dimension. A map then has one row."""
    listed_dimensions: list[int]
    """The first observation dimensions, and those of `x` and `y`."""
    fixed_observation: list[float]
    """For each of `listed_dimensions`, its value in all maps unless it is an axis: its median before `current`."""
    fixed_episode_step: int | None
    """The same for the time feature, if the agent has one."""
    current: InspectedStep
    baseline: InspectedStep | None
    notes: list[str]
    """Sentences about the maps, such as why one is missing."""
    mismatch: str | None
    """None if the replay was exact. Otherwise how it differed from the record, as it can on another processor."""
