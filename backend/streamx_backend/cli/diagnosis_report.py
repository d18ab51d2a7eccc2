"""Runs a diagnosis with a progress bar, and prints and stores its result."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from streamx_backend.cli.progress_bar import BarState, ProgressBar
from streamx_backend.console import announce_compilation, describe_error, print_message
from streamx_backend.plugins import load_plugins
from streamx_core.compiled.kernel import on_compilation
from streamx_core.errors import InputError
from streamx_core.experiments.diagnosis.answer import format_number
from streamx_core.experiments.diagnosis.stored_run import iter_stored_updates
from streamx_core.experiments.diagnosis.table import build_table
from streamx_core.protocol.diagnosis import Diagnosis, DiagnosisRequest
from streamx_core.store.diagnoses import DiagnosisStore
from streamx_core.store.files import replace_atomically, require_outside_record
from streamx_core.store.folder import RunFolder


def diagnose_with_progress(path: Path, request: DiagnosisRequest, out: Path | None, plugins: Sequence[str]) -> int:
    """Return the exit status. After Ctrl-C, the rows so far are printed and stored, and `out` is not written."""
    if out:
        _validate_output(out)
    store = DiagnosisStore(RunFolder(path))
    diagnosis, prepare = store.create(request), partial(load_plugins, tuple(plugins), Path.cwd())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            on_compilation(announce_compilation),
            ProgressBar(_get_bar_state(diagnosis), is_event_driven=True) as bar,
            closing(iter_stored_updates(store.run_directory, diagnosis, prepare)) as updates,
        ):
            for diagnosis in updates:
                bar.show_state(_get_bar_state(diagnosis))
    except KeyboardInterrupt:
        diagnosis = diagnosis.model_copy(update={"status": "cancelled"})
    try:
        store.write(diagnosis)
    except OSError as error:
        print_message(f"warning: the diagnosis was not stored with the run: {describe_error(error)}")
    print(*_iter_report_lines(diagnosis), sep="\n")
    if diagnosis.status == "cancelled":
        return 128 + signal.SIGINT
    if out:
        with replace_atomically(out) as temporary_path:
            build_table(diagnosis).to_parquet(temporary_path, index=False)
        print(f"Wrote {out}")
    return 0


def _validate_output(out: Path) -> None:
    if out.suffix != ".parquet" or out.is_dir():
        raise InputError(f"--out {out}: expected a file name that ends in .parquet")
    if not out.parent.is_dir():
        raise InputError(f"--out {out}: there is no directory {out.parent}")
    require_outside_record(out)


def _get_bar_state(diagnosis: Diagnosis) -> BarState:
    leader = f". Leading: {diagnosis.rows[0].intervention}" if diagnosis.rows else ""
    return BarState(round(100 * diagnosis.progress), 100, diagnosis.stage + leader)


def _iter_report_lines(diagnosis: Diagnosis) -> Iterator[str]:
    cells = [("intervention", "effect", "95% interval", "replicas", "verdict")]
    for row in diagnosis.rows:
        bounds = [format_number(bound) for bound in (row.ci_low, row.ci_high) if bound is not None]
        replicas = f"{row.replicas}{' fresh' * row.confirmed}"
        verdict = row.verdict + (f" ({row.failed_replicas} failed)" if row.failed_replicas else "")
        cells.append((row.intervention, format_number(row.effect), " to ".join(bounds), replicas, verdict))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells if diagnosis.rows else ():
        yield "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(line, "<>><<", widths, strict=True)
        ).rstrip()
    yield ""
    yield diagnosis.answer or "Cancelled: the rows are provisional, and have no verdicts."
    yield from filter(None, (diagnosis.explanation, *diagnosis.notes))
    yield f"This is about this learner at step {diagnosis.step:,}. Other seeds and steps may differ."
