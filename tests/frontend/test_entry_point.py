import os
import subprocess
import sys

import pytest

from tests.frontend.frontend_server import FRONTEND_COMMAND


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--host", "0.0.0.0", "--no-token"], "give the name they will use with --allow-host"),
        (["--port", "70000"], '--port: expected a number from 1 to 65535, not "70000"'),
        (["--backend", "localhost:8000"], "--backend: expected a URL such as http://127.0.0.1:8000"),
    ],
)
def test_a_bad_flag_is_named(flags, message):
    result = subprocess.run([*FRONTEND_COMMAND, *flags], capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert message in result.stderr


def test_the_factory_reads_its_backend_from_the_environment_and_imports_no_engine():
    program = """
import sys, streamlit
from streamx_frontend.app import create_app
from streamx_frontend.client import get_backend_url
assert isinstance(create_app(), streamlit.App)
print(get_backend_url(), streamlit.get_option("browser.gatherUsageStats"))
print([name for name in ("numba", "gymnasium", "torch", "pandas", "pyarrow", "fastapi") if name in sys.modules])
"""
    environment = {**os.environ, "STREAMX_BACKEND": "http://127.0.0.1:8123"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.splitlines() == ["http://127.0.0.1:8123 False", "[]"]
