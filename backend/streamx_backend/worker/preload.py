"""Imported once by the fork server, so that the workers forked from it start in milliseconds."""

import gc
import os
from contextlib import suppress

# In a new process group, the workers do not receive the terminal's Ctrl-C, so the server controls their shutdown.
# Not a new session: Linux divides CPU time between sessions, which would cancel the workers' niceness.
os.setpgid(0, 0)
# Otherwise the garbage collector would touch, and so copy, every inherited page in every worker.
os.register_at_fork(before=gc.freeze)


class _KernelNotCached(Exception):
    pass


def _abort_compilation() -> None:
    raise _KernelNotCached


def _warm_up_engine() -> None:
    import streamx_backend.worker.main  # noqa: F401
    from streamx_core.runtime.run import Run
    from streamx_core.store.schemas import RunManifest

    # Triggers lazy initialization: loading Numba's first kernel alone takes longer than creating a fork. A kernel that
    # is not cached is left for a worker to compile, which tells the user.
    run = Run({})
    RunManifest.from_spec(run.spec, run.environment, [])
    with suppress(_KernelNotCached):
        run.compile(_abort_compilation)
        run.advance(run.spec.probe_interval)


_warm_up_engine()
