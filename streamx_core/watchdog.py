"""Interrupts a step that has exceeded the hang timeout."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamx_core.limits import HANG_SECONDS, is_interpreted_mode

_GRACE_SECONDS = 10


@contextmanager
def interrupt_on_hang(get_progress: Callable[[], object]) -> Iterator[None]:
    """Raise `TimeoutError` in the main thread once `get_progress()` has been constant, and not None, for the timeout.

    Only the main thread can be interrupted, so in any other thread this has no effect.
    """
    timeout, done = HANG_SECONDS.read_value(), threading.Event()
    if not timeout or is_interpreted_mode() or threading.current_thread() is not threading.main_thread():
        yield
        return

    def raise_timeout(*_: object) -> None:
        if get_progress() is not None:
            raise TimeoutError(f"timed out after {timeout:g} s without progress ({HANG_SECONDS.variable})")

    def poll_progress() -> None:
        # Counts ticks rather than elapsed time, so that a suspended process is not treated as hung.
        progress, stalled_seconds = None, 0
        while not done.wait(1):
            previous, progress = progress, get_progress()
            stalled_seconds = stalled_seconds + 1 if progress is not None and progress == previous else 0
            if stalled_seconds >= timeout + _GRACE_SECONDS:
                message = "error: the environment hung in native code. The run is saved up to its last recorded step"
                print(message, file=sys.stderr, flush=True)
                os._exit(1)
            if stalled_seconds >= timeout:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    thread = threading.Thread(target=poll_progress, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        signal.signal(signal.SIGALRM, previous_handler)
