"""Runs the real `streamx` command."""

import subprocess
from pathlib import Path

from tests.servers import STREAMX, TIMEOUT_SECONDS

PLUGIN = Path(__file__).with_name("plugin_envs.py")


def run_streamx(*arguments, status=0, **options):
    """Run `streamx` with `arguments`, assert that it exits with `status`, and return its stdout and stderr."""
    result = subprocess.run(
        [*STREAMX, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
        **options,
    )
    output = result.stdout + result.stderr
    assert result.returncode == status, output
    assert "Traceback" not in output
    return output
