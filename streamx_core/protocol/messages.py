"""Typed definitions of the HTTP API's bodies and the websocket's messages."""

from typing import Annotated, Literal

from pydantic import BaseModel, Discriminator, Field, Tag

from streamx_core.config.commands import Command
from streamx_core.config.events import CommandResult, Event
from streamx_core.config.regimes import Regime
from streamx_core.config.run_spec import RunSpec
from streamx_core.config.signals import SignalInfo
from streamx_core.config.validation import NUMERIC, InputModel, Name, Pace, Step, StepCount
from streamx_core.protocol.capabilities import RunCapabilities
from streamx_core.protocol.run_info import EnvInfo, LearnerInfo, Picture

MAX_FRAMES_IN_FLIGHT = 4

Status = Literal["running", "paused", "finished", "failed"]
ExperimentStatus = Literal["starting", "tuning", "running", "finished", "stopped", "failed"]
ACTIVE_EXPERIMENT_STATUSES: tuple[ExperimentStatus, ...] = ("starting", "tuning", "running")
ForkPace = Annotated[
    Annotated[Pace, Tag("<number>")] | Annotated[Literal["parent"], Tag("<word>")],
    Discriminator(lambda value: "<word>" if value == "parent" else "<number>"),
]


class Message(BaseModel, frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True):
    """Base class of the models that the server sends."""


class Origin(Message):
    """A fork's parent, step and intervention."""

    parent: str
    """The parent's id. It may have been deleted since."""
    step: int
    """The fork shares the parent's steps before this one."""
    intervention: list[str]
    """The summaries of the commands that the fork was started with."""


class RunState(Message):
    """A row of `GET /api/runs`."""

    id: str
    name: str | None
    title: str
    """The name, or else a description of the scenario or fork. No two runs on a server have the same title."""
    env: str
    agent: str
    seed: int
    created: float
    """Unix time."""
    status: Status
    attached: bool = False
    """Whether a user's script writes it. Such a run has no budget, and cannot be replayed."""
    stopped: bool = False
    """Whether a "finished" run was ended by the command "stop", before it had used its budget."""
    step: int
    """The number of steps run so far."""
    steps: int
    """The step budget."""
    regime: str
    pace: float | None
    speed: float
    """The recent speed in steps per second."""
    compiling: bool
    """The run is waiting for the one-time compilation of its network's shape."""
    error: str | None
    """Why the run failed, or why an attached run is taken to have ended."""
    paused_for: str | None = None
    """Why the run paused automatically."""
    exact_until: int | None = None
    """The step at which it was first continued inexactly. The steps before it are the original's."""
    disk_bytes: int | None = None
    """The size of the run directory. Set only in the list of runs."""
    origin: Origin | None = None
    parent_title: str | None = None
    """The title of a fork's parent, unless that has been deleted."""


class RegimeInfo(Message):
    name: str
    summary: str
    definition: Regime


class RunDetail(RunState):
    """`GET /api/runs/{id}`, and the reply to `POST /api/runs`."""

    spec: RunSpec
    environment: EnvInfo
    regimes: list[RegimeInfo]
    """Indexed by the `regime` signal."""


class ForkRequest(InputModel):
    """The body of `POST /api/runs/{id}/forks` and of `POST /api/runs/{id}/what-if`."""

    display_name = "a fork"

    step: Step | None = None
    """The fork is the parent as it was before this step ran, and after the commands of that step. By default, now."""
    commands: Annotated[tuple[Command, ...], Field(max_length=1_000)] = ()
    """The intervention: commands applied to the fork at `step`."""
    follow_parent: bool = True
    """Also apply the parent's later interactive commands at the same steps, so that only `commands` differ."""
    steps: StepCount | None = None
    """The number of steps to run. By default 50,000, or for a single fork the remaining budget if larger."""
    pace: ForkPace | None = "parent"
    """Steps per second, or null for full speed. By default the parent's."""
    name: Name | None = None
    """A label for the list of runs."""


class WhatIf(Message):
    """Two forks from the same step."""

    control: RunDetail
    """Without the intervention."""
    treated: RunDetail


class RunComparison(Message):
    """`GET /api/comparison?run=ID&run=ID...`. Each list has an entry for each run, in request order."""

    runs: list[RunState]
    ancestors: list[list[Origin]]
    """A run's own origin, then its parent's, and so on."""
    fields: dict[str, list[str]]
    """The scenario's fields in which the runs differ, with their values."""
    events: list[list[Event]]
    """Each run's first 200 applied commands that are not common to all runs, excluding pace controls."""


class BuiltInExperiment(Message):
    """A row of `GET /api/experiments/built-ins`."""

    name: str
    question: str
    notes: str
    env: str
    seeds: int
    text: str
    """The contents of its experiment file."""


class ExperimentRequest(InputModel):
    """The body of `POST /api/experiments`. It has either `built_in` or `text`."""

    display_name = "a new experiment"

    built_in: Name | None = None
    text: str | None = None
    """The contents of an experiment file (TOML)."""
    name: Name | None = None
    """The name to use if the file has none."""
    env: Name | None = None
    """Replaces the trunk's environment, and applies the file's overrides for it."""
    seeds: Annotated[int, NUMERIC] | None = None
    """The number of seeds. By default the file's."""


class RepeatRequest(InputModel):
    """The body of `POST /api/experiments/what-if`: the ids of two forks from the same step."""

    display_name = "a repeat"

    control: str
    treated: str
    seeds: Annotated[int, NUMERIC] = 30


class ExperimentState(Message):
    """A row of `GET /api/experiments`."""

    id: str
    name: str
    question: str
    env: str
    started: float
    """The Unix time at which it was last started or resumed."""
    status: ExperimentStatus
    seeds_done: int
    seeds_failed: int = 0
    """Seeds whose process crashed or hung, or whose environment failed. They count in `seeds_done`."""
    seeds: int
    share: float
    """The completed fraction of its steps, including tuning."""
    seconds_left: float | None
    error: str | None
    """Why it failed."""


class ExperimentDetail(ExperimentState):
    """`GET /api/experiments/{id}`, and the reply to starting, stopping or resuming one."""

    first_seed: int
    branches: list[str]


class OpenBranchRequest(InputModel):
    """The body of `POST /api/experiments/{id}/runs`."""

    display_name = "a seed and branch"

    seed: Annotated[int, NUMERIC]
    branch: str
    pace: Pace | None = 1_000
    """Steps per second, from five seconds before the fork. Before that, or with null, the run is at full speed."""


class ErrorResponse(Message):
    """The body of every error response."""

    detail: str


# Client to server. A command is sent unwrapped, with an `id` that matches it to its reply.


class View(InputModel):
    """Selects the steps to send. A new connection starts with the default view: the whole run, followed live."""

    display_name = "a view"

    type: Literal["view"] = "view"
    view: int = 0
    """Echoed by each frame, so that frames of an earlier view can be distinguished."""
    start: Step = 0
    stop: Step | None = None
    """One past the last step. Without it, the view follows the run."""
    last: StepCount | None = None
    """Follow only this many of the newest steps, in place of `start` and `stop`."""
    buckets: Annotated[int, Field(ge=16, le=4_096)] = 600
    """The maximum number of buckets in the view."""


class Ack(InputModel):
    """Acknowledges every frame up to and including `frame`."""

    display_name = "an acknowledgement"

    type: Literal["ack"] = "ack"
    frame: int


# Server to client.


class HelloMessage(Message):
    """The first message. It is sent again when an attached run adds signals or controls."""

    type: Literal["hello"] = "hello"
    run: RunDetail
    series: list[SignalInfo]
    """The series in each frame, in order: the signals, then `overshoot` (ξ > 1) and `over_bound` (ξ > its bound)."""
    samples: list[SignalInfo]


class StateMessage(Message):
    """Sent when anything but `step` and `speed` changes, and at least twice per second as a heartbeat."""

    type: Literal["state"] = "state"
    run: RunState


class EventsMessage(Message):
    """Commands that took effect, oldest first: on connection all so far, in several messages if needed."""

    type: Literal["events"] = "events"
    events: list[Event]
    skipped: bool
    """Whether unsent events before these were omitted, because the client's backlog exceeded 4 MiB."""
    pending: list[Command]
    """The next pending commands, at most 100. Those that wait for a trigger and an active cycle come first."""
    regimes: list[RegimeInfo]
    learner: LearnerInfo
    capabilities: RunCapabilities | None
    """Null if unchanged since the previous `events` message of this connection."""


class ReplyMessage(CommandResult, Message):
    """A command was accepted."""

    type: Literal["reply"] = "reply"
    id: str | None


class ErrorMessage(ErrorResponse):
    """A message was rejected. The run and the connection continue."""

    type: Literal["error"] = "error"
    id: str | None


class FrameHeader(Message):
    """The header of a binary frame, whose layout is, little-endian:

    - uint32 n, then this header as n bytes of JSON, padded with spaces so that 4 + n is a multiple of 8;
    - float64[sample_count]: the steps of the samples;
    - float32[series][4][count]: each bucket's minimum, mean and maximum over its finite values (NaN where it has
      none), and the number of its values that are non-finite, excluding missing values;
    - for each entry of `sample_sizes`, float32[sample_count][size].

    Bucket i covers the steps from (first + i)·width up to the next bucket. The frame replaces the client's data
    from step first·width on, buckets and samples alike, so a bucket that is still filling is sent again.
    """

    frame: int
    view: int
    reset: bool
    """Whether the client must discard all its data, because the view or the bucket width changed."""
    width: int
    first: int
    count: int
    sample_count: int
    """At most one sample per bucket, its last. A frame that resets also has the last sample before the view."""
    sample_sizes: dict[str, int]
    step: int
    """The number of steps run so far."""
    time: float
    """The Unix time at which the newest step was computed."""
    picture: Picture | None


ServerMessage = HelloMessage | StateMessage | EventsMessage | ReplyMessage | ErrorMessage
