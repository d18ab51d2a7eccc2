"""The units of work that a pool runs. Each drives an isolated worker, and survives its crash."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import psutil

from streamx_core.experiments.data import DataCopies, locate_data
from streamx_core.experiments.definition import CHECK_SEED
from streamx_core.experiments.execution.footprint import estimate_trial_bytes
from streamx_core.experiments.execution.isolation import (
    STARTUP_TIMEOUT_SECONDS,
    IsolatedWorker,
    WorkerFailure,
    extend_timeout,
)
from streamx_core.experiments.execution.user_code import LoadedCode, UserCode
from streamx_core.experiments.outcomes import Outcome
from streamx_core.experiments.plan import Arm
from streamx_core.experiments.provenance import Provenance
from streamx_core.limits import require_memory


@dataclass(frozen=True)
class JobContext:
    """The inputs that all jobs of an experiment share."""

    code: UserCode
    data: DataCopies
    directory: Path

    def locate_arms(self, arms: Sequence[Arm]) -> list[Arm]:
        return [replace(arm, trunk=locate_data(arm.trunk, self.data, self.directory)) for arm in arms]


@dataclass(frozen=True)
class CheckJob:
    """Validates the arms and fills the machine's kernel cache. Returns the provenance, and a worker's memory."""

    context: JobContext
    groups: list[list[Arm]]
    """Arms that share a trunk."""
    recorded_components: list[str]
    on_compile: Callable[[], None] | None

    def __call__(self, worker: IsolatedWorker) -> tuple[Provenance, int]:
        try:
            (result,) = worker.stream(self._run_checks)
        except WorkerFailure as failure:
            raise WorkerFailure(f"a worker could not load the plugins and make the environment: {failure}") from None
        return result

    def _run_checks(self) -> Iterator[tuple[Provenance, int]]:
        from streamx_core.experiments.execution.trial import check_arms, load_kernels

        code, groups = _load_code(self.context.code), [self.context.locate_arms(group) for group in self.groups]
        trial_bytes = max(map(estimate_trial_bytes, groups))
        require_memory(trial_bytes, "measuring the branches of one seed", "Use fewer branches, or a larger `smooth`")
        for arm in (arm for group in groups for arm in group):
            with code.track_files(), extend_timeout(STARTUP_TIMEOUT_SECONDS):
                check_arms([arm])
        run_bytes = 0
        for group in groups:
            with extend_timeout(math.inf):
                run_bytes = max(run_bytes, load_kernels(group[0], self.on_compile))
        # A trial holds its trunk, a snapshot of it, and a fork.
        require_memory(3 * run_bytes + trial_bytes, "one seed, with its trunk and a fork of it,")
        worker_bytes = psutil.Process().memory_info().rss + 3 * run_bytes + trial_bytes
        yield _read_provenance(code, self.recorded_components), worker_bytes


@dataclass(frozen=True)
class SeedJob:
    """Runs one seed of the arms that share a trunk. A crash or a hang fails only the affected arms."""

    context: JobContext
    seed: int
    arms: dict[int, Arm]
    """By index in the plan."""

    def __call__(self, worker: IsolatedWorker) -> tuple[int, dict[int, Outcome], list[Provenance]]:
        """Return the seed, the outcomes by index, and the provenance of each process that took part."""
        arms, outcomes, provenances = list(self.arms.values()), list[Outcome](), list[Provenance]()
        while remaining := arms[len(outcomes) :]:
            has_trunk = False
            try:
                for item in worker.stream(partial(_run_seed, self.context, self.seed, remaining)):
                    if isinstance(item, Outcome):
                        outcomes.append(item)
                    elif item is None:
                        has_trunk = True
                    elif item not in provenances:
                        provenances.append(item)
            except WorkerFailure as failure:
                failed_arms = arms[len(outcomes) :][: 1 if has_trunk else None]
                outcomes += [Outcome.from_failure(arm.cell, str(failure)) for arm in failed_arms]
        return self.seed, dict(zip(self.arms, outcomes, strict=True)), provenances


# In a worker, by the trunk's JSON: the time that making a run takes, once its libraries are imported.
_construction_seconds: dict[str, float] = {}


@cache
def _load_code(code: UserCode) -> LoadedCode:
    with extend_timeout(STARTUP_TIMEOUT_SECONDS):
        return LoadedCode(code)


def _read_provenance(code: LoadedCode, components: Iterable[str] = ()) -> Provenance:
    # The first call reads the metadata of every installed package.
    with extend_timeout(STARTUP_TIMEOUT_SECONDS):
        return code.get_provenance(components)


def _run_seed(context: JobContext, seed: int, arms: Sequence[Arm]) -> Iterator[Provenance | Outcome | None]:
    from streamx_core.experiments.execution.trial import iter_trial
    from streamx_core.runtime.run import Run

    code, arms = _load_code(context.code), context.locate_arms(arms)
    if (key := arms[0].trunk.model_dump_json()) not in _construction_seconds:
        spec, started = arms[0].trunk.model_copy(update={"seed": CHECK_SEED}), time.monotonic()
        with code.track_files(), extend_timeout(STARTUP_TIMEOUT_SECONDS):
            run = Run(spec)
        _construction_seconds[key] = time.monotonic() - started
        with closing(run), extend_timeout(math.inf):
            run.compile()
    yield _read_provenance(code)
    yield from iter_trial(seed, arms, _construction_seconds[key])
    # Again, for modules that the environment imported while it ran.
    yield _read_provenance(code)
