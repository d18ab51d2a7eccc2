import gc
import sys

import pytest

from streamx_core.config.catalog import BUILT_IN_CATALOG, set_catalog
from tests.servers import Server

# Compilation leaves millions of long-lived objects, which every full garbage collection traverses.
gc.set_threshold(20_000, 20, 100)


@pytest.fixture(autouse=True, scope="module")
def unregister_plugins():
    """A registered optimizer or signal would add columns to the runs of later test modules."""
    yield
    set_catalog(BUILT_IN_CATALOG)
    definitions = getattr(sys.modules.get("streamx_core.definitions.registry"), "DEFINITIONS", {})
    for key in [key for key, (_, info) in definitions.items() if info.module]:
        del definitions[key]


@pytest.fixture
def start_server(tmp_path):
    """Yield `start_server(*flags, command="up")`. Its servers share a data directory, and stop after the test."""
    servers = []

    def start(*flags, **options):
        servers.append(Server(tmp_path / "runs", *flags, **options))
        return servers[-1].start()

    yield start
    for server in servers:
        server.close()
