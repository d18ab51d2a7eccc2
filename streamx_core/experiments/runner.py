"""Runs an experiment into a directory, continuing from the seeds that it already holds."""

import threading
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from streamx_core.errors import InputError
from streamx_core.experiments.definition import Experiment
from streamx_core.experiments.execution.executors import Backend, Pool, open_pool
from streamx_core.experiments.execution.footprint import estimate_analysis_bytes
from streamx_core.experiments.execution.jobs import CheckJob, JobContext, SeedJob
from streamx_core.experiments.execution.user_code import UserCode
from streamx_core.experiments.findings import ExperimentProgress, Findings
from streamx_core.experiments.folder import ExperimentFolder, ExperimentManifest
from streamx_core.experiments.outcomes import Outcome
from streamx_core.experiments.plan import FORMAT, Arm, Plan
from streamx_core.experiments.provenance import Provenance, merge_provenance
from streamx_core.experiments.results import Results
from streamx_core.limits import describe_low_disk_space, require_memory

Callback = Callable[[], None]

_PROVENANCE_ADVICE = "Undo the change, or use a new output directory"


class StoredResultsWarning(UserWarning):
    """The findings differ from the request because of results that the directory already contained."""


def check_experiment(experiment: Experiment) -> None:
    """Raise `InputError` if any branch's environment or agent is invalid. Nothing is run or compiled."""
    from streamx_core.experiments.execution.trial import check_arms

    plan = Plan(experiment)
    _require_analysis_memory(plan)
    check_arms([*plan.arms, *plan.build_candidates()])


def run_experiment(
    experiment: Experiment | None,
    out: str | Path,
    *,
    backend: Backend = "local",
    prepare: Callback | None = None,
    on_compile: Callback | None = None,
    on_progress: Callable[[ExperimentProgress], None] | None = None,
) -> Findings:
    """Run the seeds that `out` lacks or that failed, then write results.parquet and report.html.

    With `experiment` None, continue the one stored in `out`. Environments and networks that this process has
    registered are sent to the workers, each of which then calls `prepare` once. `on_compile` is called in a worker.
    """
    directory = ExperimentFolder(out)
    manifest = directory.resolve_manifest(experiment)
    if experiment and (seed_count := manifest.experiment.seeds) > experiment.seeds:
        message = (
            f"{directory.path} already has {seed_count} seeds, so the report covers those and not {experiment.seeds}"
        )
        warnings.warn(message, StoredResultsWarning, stacklevel=2)
    plan = manifest.build_plan()
    _require_analysis_memory(plan)
    if manifest.format < FORMAT:
        return _report_old_format(directory, manifest)
    _require_disk_space(directory)
    arms = [*plan.arms, *plan.build_candidates()]
    context = JobContext(UserCode.from_caller(arms, prepare), manifest.data, directory.path.absolute())
    groups = [list(group.values()) for group in _group_by_trunk(arms)]
    with open_pool(backend) as pool:
        checks = pool.run_on_each_machine(CheckJob(context, groups, list(manifest.provenance), on_compile))
        provenance: Provenance = {}
        for current, _ in checks:
            provenance = merge_provenance(provenance, current, "Install the same on every machine")
        with directory.open_for_writing(experiment, provenance) as manifest:
            context = replace(context, data=manifest.data)
            session = _Session(directory, manifest, pool, context, max(size for _, size in checks), on_progress)
            try:
                return session.run()
            except KeyboardInterrupt:
                session.report_progress(status="interrupted")
                raise
            except Exception as error:
                session.report_progress(status="failed", error=str(error))
                raise


def _report_old_format(directory: ExperimentFolder, manifest: ExperimentManifest) -> Findings:
    """Format 1 has no provenance, so its seeds can be reported but not added to."""
    from streamx_core.experiments.analysis import analyse

    results, cause = (
        directory.results(),
        f"{directory.path} was run by streamx-lab 0.1.0, which did not record its code",
    )
    if len(results.seeds) < manifest.experiment.seeds:
        raise InputError(
            f"{cause}, so seeds from this version cannot be pooled with its {len(results.seeds)}. "
            "Use a new output directory"
        )
    warnings.warn(f"{cause}. These are its stored results", StoredResultsWarning, stacklevel=3)
    findings = analyse(results)
    if not (directory.table_file.exists() and directory.report_file.exists()):
        with directory.hold_lock():
            _write_outputs(directory, manifest, results, findings)
            seed_count = len(results.seeds)
            directory.write_progress(
                ExperimentProgress(status="finished", seeds_done=seed_count, seeds=seed_count, share=1)
            )
    return findings


def _write_outputs(
    directory: ExperimentFolder, manifest: ExperimentManifest, results: Results, findings: Findings
) -> None:
    from streamx_core.experiments.reporting.report import write_report
    from streamx_core.experiments.reporting.table import write_table

    if manifest.format == FORMAT or not directory.table_file.exists():
        write_table(results, directory.table_file)
    write_report(findings, manifest.experiment, manifest.provenance, directory.report_file)


def _require_analysis_memory(plan: Plan) -> None:
    experiment = plan.experiment
    tuning_bytes = estimate_analysis_bytes(plan.build_candidates(), experiment.tuning_seeds)
    byte_count = max(estimate_analysis_bytes(plan.arms, experiment.seeds), tuning_bytes)
    require_memory(byte_count, "the analysis of this experiment", "Use fewer branches, curves or points")


def _require_disk_space(directory: ExperimentFolder) -> None:
    if cause := describe_low_disk_space(directory.path):
        raise OSError(f"{cause}. Finished seeds are kept: free some space, and run the experiment again")


def _group_by_trunk(arms: Sequence[Arm]) -> list[dict[int, Arm]]:
    groups: dict[tuple[str, int], dict[int, Arm]] = {}
    for index, arm in enumerate(arms):
        groups.setdefault((arm.trunk.model_dump_json(), arm.fork), {})[index] = arm
    return list(groups.values())


def _count_steps(*groups: dict[int, Arm]) -> int:
    return sum(next(iter(group.values())).fork + sum(arm.cell.horizon for arm in group.values()) for group in groups)


class _Session:
    """One process's work on an experiment, while it holds the lock."""

    def __init__(
        self,
        directory: ExperimentFolder,
        manifest: ExperimentManifest,
        pool: Pool,
        context: JobContext,
        worker_bytes: int,
        on_progress: Callable[[ExperimentProgress], None] | None,
    ) -> None:
        self._directory, self._manifest, self._pool = directory, manifest, pool
        self._context, self._worker_bytes, self._on_progress = context, worker_bytes, on_progress
        self._experiment = experiment = manifest.experiment
        plan = manifest.build_plan()
        self._candidates = plan.build_candidates()
        self._tuning_seeds = experiment.get_tuning_seeds() if manifest.choices is None else range(0)
        seeds = (*self._tuning_seeds, *experiment.get_seeds())
        # A failure may have been transient, so a failed seed is run again.
        self._pending = {seed for seed in seeds if not directory.has_succeeded(seed)}
        self._failed: set[int] = set()
        tuning_steps, seed_steps = (_count_steps(*_group_by_trunk(arms)) for arms in (self._candidates, plan.arms))
        self._total_steps = tuning_steps * len(experiment.get_tuning_seeds()) + seed_steps * experiment.seeds
        self._remaining_steps = sum(
            tuning_steps if seed in self._tuning_seeds else seed_steps for seed in self._pending
        )
        self._initial_steps, self._started = self._remaining_steps, time.monotonic()

    def run(self) -> Findings:
        directory = self._directory
        if not all(map(directory.read_metadata, self._pending)):
            # Remove stale outputs, which could be mistaken for the results of all the requested seeds.
            directory.table_file.unlink(missing_ok=True)
            directory.report_file.unlink(missing_ok=True)
        self.report_progress()
        # Import in the background: it takes seconds, for which the other cores would otherwise idle at the end.
        import_thread = threading.Thread(target=import_module, args=["streamx_core.experiments.analysis"], daemon=True)
        import_thread.start()
        if self._tuning_seeds:
            self._run_seeds(self._tuning_seeds, self._candidates)
            tuning_results = Results(
                self._manifest.build_plan(), self._candidates, directory.iter_seeds(self._tuning_seeds)
            )
            failed_seeds = [
                seed for seed, failed in zip(tuning_results.seeds, tuning_results.failed.T, strict=True) if failed.any()
            ]
            self._update_manifest(choices=tuning_results.select_candidates(), failed_tuning_seeds=failed_seeds)
        self._run_seeds(self._experiment.get_seeds(), self._manifest.build_plan().arms)
        self._pool.close()
        import_thread.join()
        from streamx_core.experiments.analysis import analyse

        results = directory.results()
        findings = analyse(results)
        _write_outputs(directory, self._manifest, results, findings)
        self.report_progress(status="finished")
        return findings

    def report_progress(self, **final_fields: str) -> None:
        seeds, remaining = set(self._experiment.get_seeds()), max(self._remaining_steps, 0)
        done = self._initial_steps - remaining
        fields = {
            "status": "tuning" if self._pending.intersection(self._tuning_seeds) else "running",
            "seconds_left": (time.monotonic() - self._started) * remaining / done
            if done and not final_fields
            else None,
            "seeds_done": len(seeds - self._pending),
            "seeds_failed": len(seeds & self._failed),
            "seeds": len(seeds),
            "share": 1 - remaining / self._total_steps if self._pending else 1,
        }
        progress = ExperimentProgress.model_validate(fields | final_fields)
        self._directory.write_progress(progress)
        if self._on_progress:
            self._on_progress(progress)

    def _run_seeds(self, seeds: range, arms: Sequence[Arm]) -> None:
        groups, outcomes_by_seed = _group_by_trunk(arms), dict[int, dict[int, Outcome]]()
        pending = sorted(self._pending.intersection(seeds))
        jobs = (SeedJob(self._context, seed, group) for seed in pending for group in groups)
        for seed, outcomes, provenances in self._pool.run_jobs(jobs, self._worker_bytes):
            for current in provenances:
                self._update_manifest(
                    provenance=merge_provenance(self._manifest.provenance, current, _PROVENANCE_ADVICE)
                )
            self._remaining_steps -= _count_steps({index: arms[index] for index in outcomes})
            outcomes_by_seed[seed] = outcomes_by_seed.get(seed, {}) | outcomes
            if len(outcomes_by_seed[seed]) == len(arms):
                ordered = [outcome for _, outcome in sorted(outcomes_by_seed.pop(seed).items())]
                self._directory.write_seed(seed, ordered)
                self._pending.remove(seed)
                if any(outcome.metadata.failed for outcome in ordered):
                    self._failed.add(seed)
            self.report_progress()
            if self._pending:
                _require_disk_space(self._directory)

    def _update_manifest(self, **changes: object) -> None:
        if any(getattr(self._manifest, name) != value for name, value in changes.items()):
            self._manifest = self._manifest.model_copy(update=changes)
            self._directory.write_manifest(self._manifest)
