"""The messages between the supervisor and a worker. Each is one line of JSON, and responses come in request order."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from streamx_core.config.catalog import Catalog
from streamx_core.config.commands import Command
from streamx_core.config.events import CommandResult
from streamx_core.config.run_spec import RunSpec
from streamx_core.experiments.definition import Experiment
from streamx_core.protocol.diagnosis import Diagnosis
from streamx_core.protocol.inspection import Inspection, InspectionQuery
from streamx_core.store.fork_plan import ForkPlan


class ListDefinitions(BaseModel):
    type: Literal["list_definitions"] = "list_definitions"


class ValidateExperiment(BaseModel):
    type: Literal["validate_experiment"] = "validate_experiment"
    experiment: Experiment


class InspectRun(BaseModel):
    """Replay the run stored at `path`, without opening it for writing."""

    type: Literal["inspect_run"] = "inspect_run"
    path: Path
    query: InspectionQuery


class DiagnoseRun(BaseModel):
    """Diagnose the run stored at `path`. The response comes once the request is validated, and the exit at the end."""

    type: Literal["diagnose_run"] = "diagnose_run"
    path: Path
    diagnosis: Diagnosis


class CreateRun(BaseModel):
    """Start a new run of `spec` in the directory `path`."""

    type: Literal["create_run"] = "create_run"
    path: Path
    spec: RunSpec


class PrepareFork(BaseModel):
    """Prepare a fork of the run at `parent` in `path`. It becomes a run only if the next request is `CommitFork`."""

    type: Literal["prepare_fork"] = "prepare_fork"
    path: Path
    parent: Path
    plan: ForkPlan


class CommitFork(BaseModel):
    type: Literal["commit_fork"] = "commit_fork"


class OpenRun(BaseModel):
    """Resume the run stored at `path`. There is no response: on failure the worker sends `WorkerError` and exits."""

    type: Literal["open_run"] = "open_run"
    path: Path


class ApplyCommand(BaseModel):
    """Apply `command` to the worker's run."""

    type: Literal["apply_command"] = "apply_command"
    command: Command


WorkerRequest = (
    ListDefinitions
    | ValidateExperiment
    | InspectRun
    | DiagnoseRun
    | CreateRun
    | PrepareFork
    | CommitFork
    | OpenRun
    | ApplyCommand
)
REQUEST_ADAPTER: TypeAdapter[WorkerRequest] = TypeAdapter(Annotated[WorkerRequest, Field(discriminator="type")])


class WorkerResponse(BaseModel):
    rejection: str | None = None
    """Why the request was rejected, or None if it succeeded."""
    result: CommandResult | None = None
    """The response to `ApplyCommand`."""
    environments: list[str] = []
    """With the next two fields, the response to `ListDefinitions`."""
    catalog: Catalog | None = None
    plugin_files: list[Path] = []
    """The files and directories on which the other two depend."""
    inspection: Inspection | None = None
    """The response to `InspectRun`."""


class WorkerError(BaseModel):
    """Fatal error that a worker sends before it exits."""

    message: str
    is_run_busy: bool = False
    """True if the run is intact, but another process holds its lock."""


WORKER_MESSAGE_ADAPTER: TypeAdapter[WorkerError | WorkerResponse] = TypeAdapter(
    Annotated[WorkerError | WorkerResponse, Field(union_mode="left_to_right")]
)
