"""Runs an experiment as the main job of this process, for `streamx experiment` and for the server.

The server runs `python -m` this module, with the arguments `DIRECTORY [PLUGIN...]`. It also imports the module, so the
engine's imports are deferred.
"""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from streamx_backend.console import announce_compilation, describe_error, print_message
from streamx_backend.plugins import load_plugins
from streamx_core.errors import InputError

if TYPE_CHECKING:
    from streamx_core.experiments.definition import Experiment
    from streamx_core.experiments.execution.executors import Backend
    from streamx_core.experiments.findings import ExperimentProgress, Findings

ERROR_PREFIX = "error: "
# A lower priority than a run's worker, since an experiment fills every core.
_NICENESS = 10


def run_with_plugins(
    experiment: Experiment | None,
    output_directory: Path,
    backend: Backend,
    plugins: Sequence[str],
    on_progress: Callable[[ExperimentProgress], None] | None = None,
) -> Findings:
    """Run `experiment`, or with None continue the one in `output_directory`. SIGTERM raises `KeyboardInterrupt`."""
    from streamx_core.experiments.runner import StoredResultsWarning, run_experiment

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A Ray worker has another working directory.
    prepare = partial(load_plugins, tuple(plugins), Path.cwd())
    with warnings.catch_warnings(action="always", category=StoredResultsWarning):
        warnings.showwarning = lambda message, *_, **__: print_message(f"warning: {message}")
        findings = run_experiment(
            experiment,
            output_directory,
            backend=backend,
            prepare=prepare,
            on_compile=announce_compilation,
            on_progress=on_progress,
        )
    gc.freeze()  # The process is about to exit, and a final garbage collection would delay that.
    return findings


def main(directory: str, *plugins: str) -> int:
    """Continue the experiment stored in `directory`, and return the exit status. An error is printed on one line."""
    os.nice(_NICENESS)
    try:
        with suppress(KeyboardInterrupt):
            run_with_plugins(None, Path(directory), "local", plugins)
    except (InputError, OSError) as error:
        print_message(ERROR_PREFIX + describe_error(error).replace("\n", " "))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
