"""The experiments in the data directory: one subdirectory of `experiments` per experiment, named by its id."""

import threading
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from streamx_backend.errors import ExperimentNotFound
from streamx_backend.repositories.base import DirectoryRepository, FileVersion, remove_entry
from streamx_core.errors import InputError
from streamx_core.experiments.definition import Experiment
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.plan import Arm
from streamx_core.protocol.messages import ExperimentDetail
from streamx_core.store.errors import RunUnreadable

EXPERIMENTS_DIRECTORY = "experiments"


class ExperimentRepository(DirectoryRepository):
    """Its methods block on disk access, so the server calls them in threads."""

    entry_kind, manifest_name, not_found_error = "experiment", "experiment.json", ExperimentNotFound

    def __init__(self, data_directory: Path) -> None:
        super().__init__(data_directory / EXPERIMENTS_DIRECTORY)
        # Checking for a writer briefly takes the directory's file lock, which a concurrent check would see as a writer.
        self._file_lock_mutex = threading.Lock()
        self._analysis_mutex = threading.Lock()

    def get_directory(self, experiment_id: str) -> ExperimentFolder:
        self.require_entry(experiment_id)
        return ExperimentFolder(self.path / experiment_id)

    def add(self, experiment: Experiment) -> str:
        """Store `experiment` and return its id. It can then be listed and resumed, even if it never runs a step."""
        experiment_id = self.generate_id(experiment.name)
        with self._file_lock_mutex, ExperimentFolder(self.path / experiment_id).open_for_writing(experiment):
            return experiment_id

    def get_detail(self, experiment_id: str) -> ExperimentDetail:
        """Return the stored state of an experiment. A damaged one is reported as failed, so that it can be deleted."""
        directory = self.get_directory(experiment_id)
        version = self.require_entry(experiment_id)
        fields = {"id": experiment_id, "started": version[1] / 1e9}
        try:
            fields |= _read_static_fields(directory.path, version)
            with self._file_lock_mutex:
                progress = directory.progress()
        except InputError as error:
            placeholders = {"name": experiment_id, "question": "", "env": "", "first_seed": 0, "branches": []}
            failed = {"status": "failed", "error": str(error), "seconds_left": None}
            return ExperimentDetail.model_validate(
                placeholders | fields | failed | dict.fromkeys(("seeds", "seeds_done", "share"), 0)
            )
        status = "stopped" if progress.status == "interrupted" else progress.status
        return ExperimentDetail.model_validate(fields | progress.model_dump() | {"status": status})

    def get_findings_json(self, experiment_id: str) -> list[bytes]:
        """Return the findings as chunks of JSON. They are cached until another seed finishes."""
        directory = self.get_directory(experiment_id)
        with self._analysis_mutex:
            seeds = frozenset((file.name, file.stat().st_mtime_ns) for file in directory.seeds_dir.glob("[0-9]*"))
            return _compute_findings_json(directory.path, self.require_entry(experiment_id), seeds)

    def clear_failure(self, experiment_id: str) -> None:
        """Remove a stored failure, which would otherwise be reported until the next process has started."""
        directory = self.get_directory(experiment_id)
        with self._file_lock_mutex, directory.open_for_writing(None):
            try:
                directory.write_progress(
                    directory.progress().model_copy(update={"status": "interrupted", "error": None})
                )
            except RunUnreadable:
                directory.progress_file.unlink()

    def delete(self, experiment_id: str) -> None:
        with self._file_lock_mutex:
            deleted_path = self.mark_deleted(experiment_id, self.acquire_lock(experiment_id, timeout=0))
        remove_entry(deleted_path)


def describe_environments(arms: Iterable[Arm]) -> str:
    return " or ".join(dict.fromkeys(arm.trunk.env for arm in arms))


@lru_cache(maxsize=1_024)
def _read_static_fields(path: Path, _version: FileVersion) -> dict[str, object]:
    plan = ExperimentFolder(path).read_plan()
    fields = plan.experiment.model_dump(include={"name", "question", "first_seed"})
    return fields | {"env": describe_environments(plan.arms), "branches": list(plan.arm_indices)}


# The JSON of the largest experiment is over 100 MB.
@lru_cache(maxsize=3)
def _compute_findings_json(path: Path, _version: FileVersion, _seeds: frozenset[tuple[str, int]]) -> list[bytes]:
    from streamx_core.experiments.analysis import iter_findings_json

    return list(iter_findings_json(ExperimentFolder(path).results()))
