"""Runs a module, and sends it SIGTERM when stdin closes. Usage: `python -m` this module, then `MODULE [ARG...]`."""

import os
import runpy
import signal
import sys
import threading


def _terminate_on_stdin_eof() -> None:
    while os.read(0, 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_terminate_on_stdin_eof, daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
