from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.backend.command_line import PLUGIN
from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.browser.live_page import LivePage
from tests.servers import TIMEOUT_SECONDS, Server

expect.set_options(timeout=TIMEOUT_SECONDS * 1_000)


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("runs"), "--no-demo", "--plugin", PLUGIN) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """A real `streamx up` with no runs."""
    yield shared_server
    for run in shared_server.list_runs():
        shared_server.http.delete(f"/api/runs/{run['id']}")


# Not session-scoped: Playwright keeps an event loop running, which would break `asyncio.run` in other tests.
@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that fails the test if it throws an error or sends a request to another host."""
    errors, urls = [], []
    with browser.new_page(viewport=LAPTOP_VIEWPORT) as page:
        page.set_default_timeout(TIMEOUT_SECONDS * 1_000)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        assert page.get_by_test_id("stException").count() == 0
    assert errors == []
    assert [url for url in urls if urlsplit(url).hostname not in (None, "127.0.0.1")] == []


@pytest.fixture
def live(page):
    return LivePage(page)


@pytest.fixture
def open_run(server, live):
    """A function that starts a run, waits for `status`, opens the run and returns its id."""

    def open_run(status, **scenario):
        run_id = server.start_run(**scenario)
        server.wait_for_run(run_id, status)
        live.open(f"{server.url}/?run={run_id}")
        return run_id

    return open_run
