"""Converts API requests into experiments and diagnoses, and a branch of an experiment into a run's scenario."""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import Any

from streamx_backend.errors import RequestTooLarge
from streamx_backend.repositories.experiments import describe_environments
from streamx_backend.repositories.uploads import UploadRepository
from streamx_core.config.command_timing import build_scenario
from streamx_core.config.commands import Command, SetPace
from streamx_core.config.run_spec import RunSpec, parse_toml
from streamx_core.config.validation import MAX_STEP
from streamx_core.errors import InputError, quote_value
from streamx_core.experiments.definition import Experiment
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.formulas import escape_template
from streamx_core.experiments.grid import prefix_errors
from streamx_core.experiments.loading import (
    MAX_FILE_BYTES,
    load_experiment,
    parse_experiment,
    read_built_in,
    read_built_in_questions,
)
from streamx_core.experiments.plan import Plan, merge_tables
from streamx_core.experiments.what_if import repeat_what_if
from streamx_core.protocol.diagnosis import (
    MAX_HORIZON,
    MIN_HORIZON,
    Diagnosis,
    DiagnosisRequest,
    RepeatRowRequest,
    parse_diagnosis_request,
)
from streamx_core.protocol.messages import BuiltInExperiment, ExperimentRequest, OpenBranchRequest
from streamx_core.store.folder import RunFolder
from streamx_core.store.schemas import ForkPoint

_SECONDS_BEFORE_FORK = 5


@cache
def list_built_ins() -> list[BuiltInExperiment]:
    return [
        BuiltInExperiment(
            **experiment.model_dump(include={"name", "question", "notes", "seeds"}),
            env=describe_environments(Plan(experiment).arms),
            text=read_built_in(name),
        )
        for name in read_built_in_questions()
        for experiment in [load_experiment(name)]
    ]


def build_experiment(request: ExperimentRequest, uploads: UploadRepository) -> Experiment:
    """Return the built-in or the file text that `request` gives, with its overrides applied."""
    if (request.built_in is None) == (request.text is None):
        raise InputError('give either "built_in", the name of one, or "text", the contents of an experiment file')
    # Not `load_experiment`, which treats an unknown name as a path.
    text = read_built_in(request.built_in) if request.built_in else request.text or ""
    name = request.name or request.built_in
    fields = ({"name": name} if name else {}) | _read_toml(text)
    return _resolve_upload(parse_experiment(fields, env=request.env, seeds=request.seeds), uploads)


def build_what_if_experiment(control: RunFolder, treated: RunFolder, seeds: int) -> Experiment:
    """Return an experiment that repeats the forks `control` and `treated` over `seeds` seeds.

    Each branch gets every command of its fork, so that the forks' own seed reproduces them bit for bit.
    """
    spec, step = treated.spec, _get_common_fork_step(control, treated)
    _require_returns(spec)
    control_schedule, treated_schedule = _get_schedule(control), _get_schedule(treated)
    if control_schedule == treated_schedule:
        raise InputError("control, treated: these forks had the same commands, so there is nothing to compare")
    shared_count = len(
        list(takewhile(lambda pair: pair[0] == pair[1], zip(control_schedule, treated_schedule, strict=False)))
    )
    trunk = spec.model_copy(update={"schedule": treated_schedule[:shared_count]})
    horizon = max(fork.progress().steps for fork in (control, treated)) - step
    experiment = repeat_what_if(
        trunk, step, treated_schedule[shared_count:], horizon, seeds, control_commands=control_schedule[shared_count:]
    )
    return experiment.model_copy(update={"name": spec.name or experiment.name})


def build_row_experiment(directory: RunFolder, diagnosis: Diagnosis, request: RepeatRowRequest) -> Experiment:
    """Return an experiment that repeats one row of `diagnosis` over many seeds."""
    _require_returns(directory.spec)
    trunk = directory.spec.model_copy(update={"schedule": _get_schedule(directory, diagnosis.step)})
    experiment = repeat_what_if(trunk, diagnosis.step, request.commands, diagnosis.horizon, request.seeds)
    return experiment.model_copy(update={"name": directory.spec.name or "diagnosis"})


def build_replica_request(control: RunFolder, treated: RunFolder) -> DiagnosisRequest:
    """Return the diagnosis of `control` whose only candidate is the intervention that `treated` was forked with."""
    step = _get_common_fork_step(control, treated)
    shared, schedule = _get_schedule(control, step), _get_schedule(treated, step)
    if len(schedule) <= len(shared) or schedule[: len(shared)] != shared:
        raise InputError("treated: expected a fork with the control's commands, and at least one more")
    # Without its step, a command's description is shorter.
    commands = [each.model_copy(update={"at": None}) if each.at == step else each for each in schedule[len(shared) :]]
    budget = next(entry.budget for entry in reversed(control.read_log()) if isinstance(entry, ForkPoint))
    horizon = min(max(budget - step, MIN_HORIZON), MAX_HORIZON)
    return parse_diagnosis_request({"step": step, "horizon": horizon, "candidates": [commands], "built_in": False})


def build_branch_spec(directory: ExperimentFolder, request: OpenBranchRequest) -> RunSpec:
    """Return the scenario of one seed and branch. With `request.pace`, it slows down shortly before the fork."""
    spec = directory.scenario(request.seed, request.branch)
    if request.pace is None:
        return spec
    fork = directory.read_plan().get_arm(request.branch).fork
    set_pace = SetPace(pace=request.pace, at=max(fork - round(_SECONDS_BEFORE_FORK * request.pace), 0))
    return spec.model_copy(update={"schedule": (*spec.schedule, set_pace)})


def _get_common_fork_step(control: RunFolder, treated: RunFolder) -> int:
    origins = [[(origin.parent, origin.step) for origin in fork.manifest.lineage[:1]] for fork in (control, treated)]
    if not origins[0] or origins[0] != origins[1]:
        raise InputError("control, treated: these are not forks of one run at one step")
    return origins[0][0][1]


def _require_returns(spec: RunSpec) -> None:
    if not spec.algorithm.get_unsupported_reason("prediction"):
        raise InputError(
            f"a repeat compares returns, which {spec.algorithm.title} only predicts. Write a file with other measures"
        )


def _get_schedule(directory: RunFolder, max_step: int = MAX_STEP) -> Sequence[Command]:
    """Return the run's schedule, with the commands that were submitted up to `max_step`."""
    log = [(entry.step, entry.command) for entry in directory.read_commands() if entry.step <= max_step]
    return build_scenario(directory.spec, log, steps=1).schedule


def _read_toml(text: str) -> dict[str, Any]:
    if len(text.encode(errors="replace")) > MAX_FILE_BYTES:
        raise RequestTooLarge(f"text: an experiment file has at most {MAX_FILE_BYTES:,} bytes")
    return parse_toml(text.removeprefix("\N{BYTE ORDER MARK}"), "text", "experiment")


def _resolve_upload(experiment: Experiment, uploads: UploadRepository) -> Experiment:
    """Replace the upload name in `series.file` by its path. Every arm is checked, since a formula can set it."""
    plan, trunk, files = Plan(experiment), experiment.trunk, set[str]()
    upload_options: dict[str, object] = {}
    for arm in (*plan.arms, *plan.build_candidates()):
        with prefix_errors(arm.trunk_field):
            if series := uploads.resolve_upload(arm.trunk).series:
                files.add(series.file)
                arm_options = dict(arm.trunk.series or ())
                upload_options |= {name: value for name, value in series.options if value != arm_options[name]}
    if not files:
        return experiment
    file = min(files)
    resolved = experiment.model_copy(
        update={"trunk": merge_tables(trunk, {"series": escape_template({**upload_options, "file": file})}, depth=2)}
    )
    plan = Plan(resolved)
    for arm in (*plan.arms, *plan.build_candidates()):
        if len(files) > 1 or not arm.trunk.series or arm.trunk.series.file != file:
            raise InputError(f"trunk.series.file: name one upload here for all branches, {quote_value(arm.name)} too")
    return resolved
