"""The query and the reply of `GET /api/runs/{id}/histogram`."""

from typing import Annotated, Literal

from pydantic import Field

from streamx_core.config.validation import InputModel, Step
from streamx_core.protocol.messages import Message

MAX_HISTOGRAM_STEPS = 10_000_000


class HistogramQuery(InputModel):
    display_name = "a histogram"

    signal: str
    start: Step = 0
    split: Step | None = None
    """The first step of the second distribution. Without it, there is one distribution."""
    stop: Step | None = None
    """One past the last step. By default, the run's current step."""
    bins: Annotated[int, Field(ge=1, le=1_000)] = 40


class Distribution(Message):
    """A signal's values in the steps from `start` up to `stop`."""

    start: int
    stop: int
    counts: list[int]
    below: int
    """The number of finite values below the first edge."""
    above: int
    """The number of finite values above the last edge."""
    missing: int
    """The number of values that are missing or not finite."""
    mean: float | None
    median: float | None


class Histogram(Message):
    signal: str
    grain: int
    """Steps per value. Above 1, each value is the mean of one recorded row."""
    axis: Literal["linear", "log"]
    """The scale on which the bins have equal widths."""
    edges: list[float]
    """They cover the central 99% of each distribution. Only the last bin includes its upper edge."""
    distributions: list[Distribution]
