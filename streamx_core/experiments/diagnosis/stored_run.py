"""Diagnoses a run directory at any step. The directory is only read."""

from collections.abc import Callable, Generator
from contextlib import closing

from streamx_core.errors import NotRestorable
from streamx_core.experiments.diagnosis.race import Race
from streamx_core.protocol.diagnosis import Diagnosis
from streamx_core.store.folder import RunFolder
from streamx_core.store.replay import Replay, rebuild

_INEXACT_NOTE = "This step could not be recomputed exactly here, so the learner differs slightly from the recorded one."


def iter_stored_updates(
    directory: RunFolder, diagnosis: Diagnosis, prepare: Callable[[], None] | None
) -> Generator[Diagnosis]:
    """Restore the run at the step of `diagnosis`, and yield what `Race.iter_updates` does."""
    try:
        run = rebuild(directory, diagnosis.step)
    except NotRestorable:
        with Replay(directory, directory.read_log(), diagnosis.step, exact=False) as replay:
            replay.advance_to(diagnosis.step)
            run = replay.detach_run()
        diagnosis = diagnosis.model_copy(update={"notes": [_INEXACT_NOTE]})
    with closing(run):
        yield from Race(run, diagnosis).iter_updates(prepare)
