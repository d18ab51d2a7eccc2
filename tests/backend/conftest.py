import shutil

import pytest

from tests.backend.command_line import PLUGIN
from tests.servers import Server


@pytest.fixture(scope="session")
def backend(tmp_path_factory):
    """One `streamx serve`, shared by the tests that neither kill nor reconfigure it."""
    data = tmp_path_factory.mktemp("backend")
    with Server(
        data, "--no-demo", "--plugin", PLUGIN, "--allow-host", "lab.test", "--no-token", command="serve"
    ) as server:
        yield server
    shutil.rmtree(data)


@pytest.fixture
def server(backend):
    """The shared backend. The runs that a test adds are deleted after it."""
    existing_ids, output_length = {run["id"] for run in backend.list_runs()}, len(backend.read_output())
    yield backend
    for run in backend.list_runs():
        if run["id"] not in existing_ids:
            assert backend.http.delete(f"/api/runs/{run['id']}").status_code == 204
    assert "Traceback" not in backend.read_output()[output_length:]


@pytest.fixture(scope="session")
def idle_run(backend):
    """The id of a run that is paused at step 100, for tests of rejected requests."""
    run_id = backend.start_run(schedule=[{"at": 100, "command": "pause"}])
    backend.wait_for_run(run_id, "paused")
    return run_id
