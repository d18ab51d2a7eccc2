from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect

from streamx_core import attach_run, show_run
from streamx_core.store.dashboard_address import find_dashboard
from tests.servers import TIMEOUT_SECONDS, wait_until

pytestmark = pytest.mark.slow
NOTEBOOK = Path(__file__).parents[2] / "examples/notebook.ipynb"


def test_example_notebook_embeds_its_run_from_a_server_that_ends_with_the_kernel(tmp_path, browser):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    client = NotebookClient(notebook, timeout=TIMEOUT_SECONDS, shutdown_kernel="immediate")
    with client.setup_kernel(cwd=tmp_path):
        for index, cell in enumerate(notebook.cells):
            client.execute_cell(cell, index)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        frame, plot, table = (output["data"] for output in outputs if "data" in output)
        assert "image/png" in plot
        assert "obs_stats" in table["text/plain"].splitlines()[1]

        # A page of another origin stands in for JupyterLab.
        (tmp_path / "lab.html").write_text(frame["text/html"], encoding="utf-8")
        page = browser.new_page()
        page.goto((tmp_path / "lab.html").as_uri())
        embedded = page.frame_locator("iframe")
        expect(embedded.locator(".status .step")).to_have_text("40,000")
        expect(embedded.get_by_role("list", name="Command log")).to_contain_text("switch to sensor_offset")
    wait_until(lambda: not (tmp_path / "runs/.dashboard.json").exists(), "the server to stop")


def test_existing_server_is_reused(server):
    attach_run(server.data / "a & b").close()
    wait_until(lambda: find_dashboard(server.data))
    assert show_run(server.data / "a & b").url == f"http://localhost:{server.port}/?run=a+%26+b"
    assert (
        show_run(server.data / "a & b", url="https://lab.test/?token=t").url == "https://lab.test/?token=t&run=a+%26+b"
    )
