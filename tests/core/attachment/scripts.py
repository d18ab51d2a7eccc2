import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.servers import wait_until

SCRIPT = Path(__file__).with_name("script.py")


@contextmanager
def start_script(directory, script=SCRIPT):
    """Yield the process of `script` once it has recorded steps in `directory`, and kill it afterwards."""

    def has_steps():
        assert process.poll() is None
        return any(directory.glob("tail/*/*.bin"))

    # A background job ignores SIGINT, and its children would inherit that.
    restore_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([sys.executable, script, directory], preexec_fn=restore_interrupts) as process:
        try:
            wait_until(has_steps, "the script's first steps")
            yield process
        finally:
            process.kill()
