"""`diagnose_run`, and a diagnosis as a table."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamx_core.config.commands import Command
from streamx_core.errors import InputError
from streamx_core.experiments.diagnosis.race import Race
from streamx_core.experiments.diagnosis.stored_run import iter_stored_updates
from streamx_core.experiments.what_if import dump_command
from streamx_core.protocol.diagnosis import DEFAULT_HORIZON, DEFAULT_REPLICAS, Diagnosis, parse_diagnosis_request
from streamx_core.runtime.run import Run
from streamx_core.store.diagnoses import DiagnosisStore
from streamx_core.store.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd

CommandInput = Command | Mapping[str, Any]

_ROW_FIELDS = ("effect", "ci_low", "ci_high", "verdict", "confirmed", "mean", "replicas", "failed_replicas")


def diagnose_run(
    run: Run | str | PathLike[str],
    horizon: int = DEFAULT_HORIZON,
    *,
    replicas: int = DEFAULT_REPLICAS,
    candidates: Iterable[CommandInput | Iterable[CommandInput]] = (),
    built_in: bool = True,
    step: int | None = None,
    prepare: Callable[[], None] | None = None,
) -> pd.DataFrame:
    """Rank interventions by their effect on `run` over the next `horizon` steps. `run` is not changed.

    `run` is a `Run`, or a run directory, which is diagnosed at `step`. Each of `candidates` is a command or a list of
    commands, tried in addition to the built-in candidates, or in place of them without `built_in`. `replicas` is the
    number of fresh replicas that confirm the finalists.

    A run with Python code in its steps uses one core, unless `prepare` is given: worker processes call it to register
    the user's environments and networks. The table's `attrs` has the "answer", its "explanation" and the "notes".
    """
    fields = {"step": step, "horizon": horizon, "replicas": replicas, "candidates": candidates, "built_in": built_in}
    request = parse_diagnosis_request(fields)
    if isinstance(run, Run):
        if step not in (None, run.step):
            raise InputError(f"step: this Run is at step {run.step:,}. Only a run directory has earlier steps")
        diagnosis = Diagnosis(created=time.time(), request=request, step=run.step, horizon=request.horizon)
        updates = Race(run, diagnosis).iter_updates(prepare)
    else:
        directory = RunFolder(Path(run))
        updates = iter_stored_updates(directory, DiagnosisStore(directory).create(request), prepare)
    return build_table(deque(updates, maxlen=1)[0])


def build_table(diagnosis: Diagnosis) -> pd.DataFrame:
    import pandas as pd  # Slow to import, and the server does not need it.

    table = pd.DataFrame(
        {"intervention": row.intervention, "commands": json.dumps(list(map(dump_command, row.commands)))}
        | {field: getattr(row, field) for field in _ROW_FIELDS}
        for row in diagnosis.rows
    )
    table.attrs = diagnosis.model_dump(include={"step", "horizon", "measure", "answer", "explanation", "notes"})
    return table
