from contextlib import nullcontext
from itertools import count

import pytest

from streamx_core.experiments import runner
from streamx_core.experiments.execution import user_code
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.runner import run_experiment
from tests.core.experiments.small import make_small_experiment


class InProcessPool:
    """A pool that also acts as its only worker, in the test's process."""

    def stream(self, task):
        return task()

    def run_on_each_machine(self, job):
        return [job(self)]

    def run_jobs(self, jobs, job_bytes):
        return (job(self) for job in jobs)

    def close(self):
        pass


@pytest.fixture
def in_process(monkeypatch):
    """Run jobs in this process, which has already loaded the engine. Numerical tests need no isolation."""
    monkeypatch.setattr(runner, "open_pool", lambda backend: nullcontext(InProcessPool()))
    monkeypatch.setattr(user_code.LoadedCode, "get_provenance", lambda *_: {})
    monkeypatch.setattr(user_code, "_install_audit_hook", lambda: None)


@pytest.fixture
def run_small_experiment(tmp_path, in_process):
    """Return a function that runs the small experiment with `changes`, and returns its findings and directory."""
    numbers = count()

    def run(**changes):
        directory = ExperimentFolder(tmp_path / str(next(numbers)))
        return run_experiment(make_small_experiment(**changes), directory.path), directory

    return run
