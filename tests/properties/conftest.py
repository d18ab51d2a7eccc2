import pytest

from tests.servers import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("runs"), "--no-demo", command="serve") as server:
        yield server
        assert "Traceback" not in server.read_output()
        assert "Resuming run" not in server.read_output(), "a worker crashed"
