import shutil

import pytest

from streamx_core.store.folder import RunFolder
from streamx_core.store.recording import Recording
from tests.core.store.reference_run import SPEC, STEPS, record_steps


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """The complete reference run. Tests must not modify it."""
    run_directory = RunFolder(tmp_path_factory.mktemp("finished"))
    with Recording.create(run_directory, SPEC) as recording:
        record_steps(recording, STEPS)
    yield RunFolder(run_directory.path)
    shutil.rmtree(run_directory.path)


@pytest.fixture
def run_directory(tmp_path):
    """A directory for a new run."""
    yield RunFolder(tmp_path / "run")
    shutil.rmtree(tmp_path)


@pytest.fixture
def run_copy(finished_run, run_directory):
    """A copy of the complete reference run, which tests may modify."""
    shutil.copytree(finished_run.path, run_directory.path)
    return run_directory
