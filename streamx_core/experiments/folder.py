"""The layout of an experiment directory, and its manifest, progress and seed files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from streamx_core.config.run_spec import NONE, RunSpec
from streamx_core.errors import InputError
from streamx_core.experiments.data import DataCopies, copy_missing_data, describe_data, locate_data
from streamx_core.experiments.definition import Experiment
from streamx_core.experiments.findings import ExperimentProgress
from streamx_core.experiments.outcomes import Outcome, TrialMetadata
from streamx_core.experiments.plan import FORMAT, Choices, Plan
from streamx_core.experiments.provenance import Provenance, merge_provenance
from streamx_core.experiments.results import Results
from streamx_core.store.errors import RunUnreadable, make_unreadable_error
from streamx_core.store.files import get_numbered_path, list_file_numbers, replace_atomically
from streamx_core.store.folder import RunFolder, write_document

_SUFFIX = ".safetensors"
_METADATA_KEY = "facts"
_METADATA = TypeAdapter(list[TrialMetadata])
_MAX_NAME_LENGTH = 80
_READ_ERRORS = (OSError, KeyError, ValueError, SafetensorError)


class _ExperimentFormatHeader(BaseModel):
    format: int = 1
    """Format 1 did not store this field."""


class ExperimentManifest(_ExperimentFormatHeader):
    experiment: Experiment
    choices: Choices | None = None
    """The result of tuning, or None until tuning has finished."""
    failed_tuning_seeds: list[int] = Field(default_factory=list)
    data: DataCopies = Field(default_factory=dict)
    provenance: Provenance = Field(default_factory=dict)

    def build_plan(self) -> Plan:
        return Plan(self.experiment, self.choices, self.format)


class ExperimentFolder:
    """An experiment directory. Any number of processes can read it while the one that holds its lock writes it."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest_file = self.path / "experiment.json"
        self.progress_file = self.path / "progress.json"
        self.table_file = self.path / "results.parquet"
        self.report_file = self.path / "report.html"
        self.seeds_dir = self.path / "seeds"
        # Experiments use the same lock file as runs.
        self._lock_owner = RunFolder(self.path)

    def read_manifest(self) -> ExperimentManifest:
        if not self.manifest_file.exists():
            raise InputError(f"{self.path} is not an experiment: it has no {self.manifest_file.name}")
        if (format_version := _read_document(_ExperimentFormatHeader, self.manifest_file).format) > FORMAT:
            raise RunUnreadable(
                f"{self.path} is in experiment format {format_version}, and this version reads up to {FORMAT}. "
                "Upgrade streamx-lab"
            )
        return _read_document(ExperimentManifest, self.manifest_file)

    def read_plan(self) -> Plan:
        return self.read_manifest().build_plan()

    def progress(self) -> ExperimentProgress:
        """Return the current progress. It is cheap enough to poll."""
        had_writer = self._lock_owner.has_writer()
        if self.progress_file.exists():
            progress = _read_document(ExperimentProgress, self.progress_file)
        else:
            progress = ExperimentProgress(
                status="running", seeds_done=0, seeds=self.read_manifest().experiment.seeds, share=0
            )
        if progress.status in ("tuning", "running") and not (had_writer or self._lock_owner.has_writer()):
            return progress.model_copy(update={"status": "interrupted", "seconds_left": None})
        return progress

    def results(self) -> Results:
        """Return the results of the seeds that have finished so far."""
        # List the seeds before reading the manifest, so that the tuning choices are present if any seed is.
        stored_seeds = list_file_numbers(self.seeds_dir, _SUFFIX)
        manifest = self.read_manifest()
        plan, seeds = manifest.build_plan(), manifest.experiment.get_seeds()
        results = Results(plan, plan.arms, self.iter_seeds(seed for seed in stored_seeds if seed in seeds))
        results.failed_tuning_seeds = manifest.failed_tuning_seeds
        return results

    def scenario(self, seed: int, branch: str) -> RunSpec:
        """Return the scenario that reproduces `seed` of `branch`, bit for bit, to the end of the horizon."""
        manifest, metadata = self.read_manifest(), self.read_metadata(seed)
        plan = manifest.build_plan()
        arm, seeds = plan.get_arm(branch), plan.experiment.get_seeds()
        if seed not in seeds:
            raise InputError(f"seed: the experiment has seeds {seeds[0]} to {seeds[-1]}, not {seed}")
        if not metadata and (arm.cell.from_trunk or (arm.tuned and manifest.choices is None)):
            raise InputError(f"seed: {seed} has not finished, so the values that this branch uses are not yet known")
        from_trunk = metadata[plan.arm_indices[branch]].from_trunk if metadata else None
        if metadata and metadata[plan.arm_indices[branch]].failed and arm.cell.from_trunk and not from_trunk:
            raise InputError(f"seed: {seed} failed, so the values that this branch uses are not known")
        spec = locate_data(arm.make_scenario(seed, from_trunk), manifest.data, self.path.absolute())
        if manifest.format == 1:
            spec = _migrate_scenario(spec)
        suffix = f", seed {seed}"
        name = "".join(filter(str.isprintable, branch))[: _MAX_NAME_LENGTH - len(suffix)]
        return spec.model_copy(update={"name": name + suffix})

    def has_seeds(self) -> bool:
        return bool(list_file_numbers(self.seeds_dir, _SUFFIX))

    def resolve_manifest(self, experiment: Experiment | None) -> ExperimentManifest:
        """Return the manifest under which `experiment` would run here. None selects the stored experiment.

        Raises `InputError` if it would overwrite, or be pooled with, anything else. Nothing is written.
        """
        if experiment is not None and not self.manifest_file.exists():
            self._require_empty()
            return ExperimentManifest(format=FORMAT, experiment=experiment, data=_describe_data(experiment, {}))
        stored = self.read_manifest()
        requested, experiment = experiment, experiment or stored.experiment
        if changed := experiment.list_changed_fields(stored.experiment):
            raise InputError(
                f"{self.path} holds another experiment, or another version of this one. "
                f"Changed: {', '.join(changed)}. Use a new output directory"
            )
        if requested and stored.data:
            recorded, current = (
                {f"data file {file}": copy.sha256 for file, copy in copies.items()}
                for copies in (stored.data, _describe_data(experiment, stored.data))
            )
            merge_provenance(recorded, current, self._advice)
        if not self.has_seeds():
            return ExperimentManifest(
                format=FORMAT, experiment=experiment, data=stored.data or _describe_data(experiment, {})
            )
        # A smaller request never drops seeds that have been run.
        seeds = stored.experiment.get_seeds()
        stored_seeds = [seed for seed in list_file_numbers(self.seeds_dir, _SUFFIX) if seed in seeds]
        covered_count = len(seeds) if self.report_file.exists() else max(stored_seeds, default=0) - seeds.start + 1
        experiment = experiment.model_copy(update={"seeds": max(experiment.seeds, covered_count)})
        return stored.model_copy(update={"experiment": experiment})

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        lock = self._lock_owner.acquire_lock()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def open_for_writing(
        self, experiment: Experiment | None, provenance: Provenance | None = None
    ) -> Iterator[ExperimentManifest]:
        """Hold the writer lock, and store the manifest and the data. `provenance` describes the seeds to be run."""
        if not self.manifest_file.exists():
            self._require_empty()
        self.path.mkdir(parents=True, exist_ok=True)
        with self.hold_lock():
            manifest = self.resolve_manifest(experiment)
            merged = merge_provenance(manifest.provenance, provenance or {}, self._advice)
            manifest = manifest.model_copy(update={"provenance": merged})
            # The manifest comes first, so that a kill at any point leaves a directory that can be used again.
            self.write_manifest(manifest)
            if manifest.data:
                plan = manifest.build_plan()
                copy_missing_data([*plan.arms, *plan.build_candidates()], manifest.data, self.path.absolute())
            self.seeds_dir.mkdir(exist_ok=True)
            yield manifest

    def write_manifest(self, manifest: ExperimentManifest) -> None:
        write_document(self.manifest_file, manifest, durable=True)

    def write_progress(self, progress: ExperimentProgress) -> None:
        write_document(self.progress_file, progress)

    def write_seed(self, seed: int, outcomes: Sequence[Outcome]) -> None:
        curves = [curve for outcome in outcomes for curve in outcome.curves]
        arrays = {
            "measures": np.array([outcome.measures for outcome in outcomes]),
            "curves": np.concatenate([np.empty(0), *curves]),
            "curve_ends": np.cumsum([len(curve) for curve in curves], dtype=np.int64),
        }
        metadata = _METADATA.dump_json([outcome.metadata for outcome in outcomes]).decode()
        with replace_atomically(get_numbered_path(self.seeds_dir, seed, _SUFFIX)) as temporary_path:
            temporary_path.write_bytes(save(arrays, {_METADATA_KEY: metadata}))

    def read_metadata(self, seed: int) -> list[TrialMetadata] | None:
        """Return the metadata of each outcome of `seed`, without reading its measures and curves."""
        with suppress(*_READ_ERRORS), safe_open(get_numbered_path(self.seeds_dir, seed, _SUFFIX), "numpy") as file:
            return _METADATA.validate_json((file.metadata() or {})[_METADATA_KEY])
        return None

    def has_succeeded(self, seed: int) -> bool:
        metadata = self.read_metadata(seed)
        return bool(metadata and not any(trial.failed for trial in metadata))

    def read_seed(self, seed: int) -> list[Outcome] | None:
        """Return one outcome per arm (per candidate, for a tuning seed), or None if the file is missing or damaged."""
        try:
            with safe_open(get_numbered_path(self.seeds_dir, seed, _SUFFIX), "numpy") as file:
                metadata = _METADATA.validate_json((file.metadata() or {})[_METADATA_KEY])
                measures, points, ends = map(file.get_tensor, ("measures", "curves", "curve_ends"))
        except _READ_ERRORS:
            return None
        curves, curve_count = np.split(points, ends[:-1]), len(ends) // len(metadata)
        return [
            Outcome(trial, measures[i], curves[i * curve_count : (i + 1) * curve_count])
            for i, trial in enumerate(metadata)
        ]

    def iter_seeds(self, seeds: Iterable[int]) -> Iterator[tuple[int, list[Outcome]]]:
        """Yield (seed, outcomes) for each of `seeds` that has finished."""
        return ((seed, outcomes) for seed in seeds if (outcomes := self.read_seed(seed)))

    @property
    def _advice(self) -> str:
        return f"Undo the change, or use an output directory other than {self.path}"

    def _require_empty(self) -> None:
        """Raise `InputError` unless the directory is absent, or has only the lock and a temporary manifest."""
        if self.path.exists() and not (
            self.path.is_dir()
            and all(
                entry == self._lock_owner.lock_file or entry.name.startswith(f".{self.manifest_file.name}.")
                for entry in self.path.iterdir()
            )
        ):
            raise InputError(f"{self.path} already exists, and is not an empty directory")


def _describe_data(experiment: Experiment, stored: DataCopies) -> DataCopies:
    plan = Plan(experiment)
    return describe_data([*plan.arms, *plan.build_candidates()], stored)


def _migrate_scenario(spec: RunSpec) -> RunSpec:
    """Pin the settings whose defaults have changed since format 1."""
    return spec.with_series(missing=(NONE,)).model_copy(
        update={"scale_actions": False, "cancel_followers": False, "connect_layers": False}
    )


def _read_document[Document: BaseModel](model: type[Document], path: Path) -> Document:
    try:
        return model.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise make_unreadable_error(path, error) from None
