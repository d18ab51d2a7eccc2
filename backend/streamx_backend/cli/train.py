"""`streamx train`, `resume` and `fork`: runs in this process, with a progress bar and a final summary."""

import math
import shlex
import signal
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from rich.progress import TimeRemainingColumn

from streamx_backend.cli.progress_bar import BarState, ProgressBar
from streamx_backend.console import announce_compilation, print_message
from streamx_backend.worker.driver import RunDriver
from streamx_core.config.commands import Extend, Resume, SetPace, Stop
from streamx_core.config.events import Evaluation
from streamx_core.config.run_spec import RunSpec
from streamx_core.config.validation import MAX_STEP
from streamx_core.errors import InputError
from streamx_core.protocol.messages import ForkRequest
from streamx_core.runtime.run import Run
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.buckets import COUNT, MEAN, merge_buckets
from streamx_core.store.folder import RunFolder
from streamx_core.store.fork_plan import ForkPlan
from streamx_core.store.forks import create_fork
from streamx_core.store.recording import Recording
from streamx_core.store.telemetry import Telemetry
from streamx_core.watchdog import interrupt_on_hang

_MAX_EVALUATIONS_SHOWN = 10

SignalQueue = SimpleQueue[int]


def train_run(spec: RunSpec, output_directory: Path, plugins: Sequence[str]) -> int:
    """Record a new run of `spec` in `output_directory`, and return the exit status."""
    with _catch_signals() as signals:
        recording = Recording.create(RunFolder(output_directory), spec, plugins)
        if context := recording.run.series_context:
            print_message("\n".join(context.series.table.notes))
        return _run_and_summarize(recording, signals)


def resume_run(path: Path, steps: int | None, *, full_speed: bool) -> int:
    """Continue the run at `path`, up to `steps` in total if given, and return the exit status."""
    directory = RunFolder(path)
    with _catch_signals() as signals:
        return _run_and_summarize(
            Recording.resume(directory, announce_compilation), signals, steps, full_speed=full_speed
        )


def fork_run(path: Path, output_directory: Path, request: ForkRequest) -> int:
    """Fork the run at `path` into `output_directory`, run the fork, and return the exit status."""
    parent = RunFolder(path)
    recording = create_fork(
        ForkPlan.from_request(parent, request), parent, RunFolder(output_directory), announce_compilation
    )
    print_message(f"Forked {path} at step {recording.run.step:,}.")
    with _catch_signals() as signals:
        return _run_and_summarize(recording, signals)


@contextmanager
def _catch_signals() -> Iterator[SignalQueue]:
    """Yield a queue that receives the first SIGINT or SIGTERM. A second one kills the process, which is also safe."""
    signals: SignalQueue = SimpleQueue()

    def handle_signal(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        signals.put(number)

    previous = {number: signal.signal(number, handle_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield signals
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _run_and_summarize(
    recording: Recording, signals: SignalQueue, total_steps: int | None = None, *, full_speed: bool = False
) -> int:
    run, directory = recording.run, recording.directory
    with recording:
        recording.compile(announce_compilation)
        if total_steps is not None and total_steps < run.step:
            raise InputError(f"--steps {total_steps}: this is the total to reach, and the run is at step {run.step:,}")
        if total_steps is not None and total_steps > run.controls.budget:
            recording.apply(Extend(steps=total_steps - run.controls.budget))
        if full_speed and run.controls.pace is not None:
            recording.apply(SetPace())
        if run.series_context and run.step == len(run.series_context.series.rows):
            print_message("This run is at the end of its series.")
        elif run.status == "finished":
            print_message("This run had already finished. To extend it, give a larger total with --steps.")
        elif run.controls.pace is not None:
            print_message(f"The run is limited to its pace of {run.controls.pace:,g} steps per second.")
        first_step, start_time = run.step, time.monotonic()
        signal_number = _run_to_completion(recording, signals, MAX_STEP if total_steps is None else total_steps)
    seconds, step_count = time.monotonic() - start_time, run.step - first_step

    outcome = "Interrupted" if signal_number else run.status.capitalize()
    print(f"{outcome} at step {run.step:,} of {run.spec.env} ({run.spec.agent}, seed {run.spec.seed}).")
    if step_count:
        print(f"  Ran {step_count:,} steps in {seconds:,.1f} s, {step_count / seconds:,.0f} per second.")
    if recent := _compute_recent_return(ZoomReader(Telemetry(directory)), run.step):
        print(f"  Mean return {format_return(recent[0])} over the last {recent[1]:,} episode{'s' * (recent[1] != 1)}.")
    for line in _iter_summary_notes(recording, first_step):
        print(f"  {line}")
    print(f"  Recorded in {directory.path}")
    if signal_number or recording.paused_for:
        flags = [word for plugin in directory.manifest.plugins for word in ("--plugin", plugin)]
        print(f"  Continue with: {shlex.join(['streamx', 'resume', str(directory.path), *flags])}")
    if signal_number:
        return 128 + signal_number
    if problem := run.error or recording.paused_for:
        print_message(f"error: {problem}")
        return 1
    return 0


def _run_to_completion(recording: Recording, signals: SignalQueue, stop_step: int) -> int | None:
    """Run until the run ends or reaches `stop_step`. Return the number of the signal that interrupted it, if any."""
    run, driver, wait_seconds = recording.run, RunDriver(recording, stop_step), 0.0
    zoom = ZoomReader(Telemetry(recording.directory))
    bar = ProgressBar(BarState(run.step, min(stop_step, run.controls.budget), ""), TimeRemainingColumn())
    with bar, interrupt_on_hang(driver.get_progress_marker):
        while run.status in ("running", "paused") and not recording.paused_for:
            with suppress(Empty):
                return signals.get(timeout=0 if wait_seconds == math.inf else wait_seconds)
            if run.step >= stop_step:
                recording.apply(Stop())
            elif run.status == "paused":
                print_message(f"Ignoring the pause at step {run.step:,}, since the command line cannot resume it.")
                recording.apply(Resume())
            else:
                wait_seconds = driver.run_iteration()
                if bar.is_update_due():
                    bar.show_state(_get_bar_state(driver, run, zoom, stop_step))
    return None


def _iter_summary_notes(recording: Recording, first_step: int) -> Iterator[str]:
    run, count, latest = recording.run, 0, deque[tuple[int, Evaluation]](maxlen=_MAX_EVALUATIONS_SHOWN)
    for event in recording.directory.iter_events():
        if event.evaluation and event.step >= first_step:
            count += 1
            latest.append((event.step, event.evaluation))
    if count > len(latest):
        yield f"The first {count - len(latest):,} evaluations are in events.jsonl."
    for step, result in latest:
        outcome = "no episode ended" if result.mean is None else f"mean return {format_return(result.mean)}"
        note = f" ({result.note})" if result.note else ""
        yield f"Evaluated in {result.regime} at step {step:,}: {outcome}{note}."
    if inexact := recording.inexact:
        yield f"Exact only before step {inexact.exact_until:,}: it was continued inexactly, as {inexact.cause}."
    if (memory := run.learner.memory) and memory.score:
        yield memory.score.format_summary()
    unreached = [command for command in run.pending if (command.at or 0) > run.step]
    if run.status == "finished" and unreached:
        first = unreached[0]
        yield f"Not reached: {len(unreached):,} of its commands, from {first.format_summary()} at step {first.at:,}."


def format_return(value: float) -> str:
    """Return `value` with one decimal, or with two significant digits if it is below 1."""
    return f"{value:,.1f}" if abs(value) >= 1 or value == 0 else f"{value:.2g}"


def _compute_recent_return(zoom: ZoomReader, step: int) -> tuple[float, int] | None:
    """Return the mean and count of the episode returns in about the last tenth of the steps before `step`."""
    width = max(1 << max(step // 100, 1).bit_length(), zoom.grain)
    buckets = zoom.read_buckets(step * 9 // 10 // width * width, step, width)
    series_index = [signal.name for signal in zoom.series].index("episode_return")
    returns = merge_buckets(buckets, max(len(buckets), 1))[:, series_index]
    return (float(returns[0, MEAN]), int(returns[0, COUNT])) if returns[:, COUNT].any() else None


def _get_bar_state(driver: RunDriver, run: Run, zoom: ZoomReader, stop_step: int) -> BarState:
    recent = _compute_recent_return(zoom, run.step)
    text = f"step {run.step:,}, {driver.speed:,.0f}/s" + (f", return {format_return(recent[0])}" if recent else "")
    return BarState(run.step, min(stop_step, run.controls.budget), text)
