"""Runs an experiment on the terminal, with a progress bar and a final summary."""

import signal
import textwrap
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from streamx_backend.cli.progress_bar import BarState, ProgressBar
from streamx_backend.console import print_message
from streamx_backend.worker.experiment import run_with_plugins
from streamx_core.experiments.definition import Experiment
from streamx_core.experiments.execution.executors import Backend
from streamx_core.experiments.findings import ExperimentProgress, Findings
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.reporting.text import format_estimate

_LINE_WIDTH = 110
_MAX_BRANCHES_SHOWN = 12


def run_with_progress(experiment: Experiment, output_directory: Path, backend: Backend, plugins: Sequence[str]) -> int:
    """Run `experiment` into `output_directory`, print its findings, and return the exit status."""
    start_time = time.monotonic()
    try:
        with ProgressBar(BarState(0, 1, "starting"), is_event_driven=True) as bar:
            findings = run_with_plugins(
                experiment,
                output_directory,
                backend,
                plugins,
                lambda progress: bar.show_state(_get_bar_state(progress)),
            )
    except KeyboardInterrupt:
        print_message("Interrupted. The seeds that finished are kept: run the same command again to continue.")
        return 128 + signal.SIGINT
    directory = ExperimentFolder(output_directory)
    print(f"{findings.question}\n{findings.setting}\n")
    _print_means(findings)
    for sentence in findings.verdicts:
        print(textwrap.fill(sentence, _LINE_WIDTH, initial_indent="- ", subsequent_indent="  "))
    seconds = time.monotonic() - start_time
    print(f"\nFinished in {seconds:,.1f} s. Wrote {directory.report_file} and {directory.table_file}")
    return int(all(branch.failed == len(findings.seeds) for branch in findings.branches))


def _print_means(findings: Findings) -> None:
    """Print each branch's mean in the first two measures, which by default are the two mean returns."""
    names, branches = [measure.name for measure in findings.measures[:2]], findings.branches
    if len(branches) <= _MAX_BRANCHES_SHOWN:
        rows = [
            ["", *names],
            *([branch.name, *(format_estimate(branch.measures[name]) for name in names)] for branch in branches),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        print(*("   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows), sep="\n", end="\n\n")


def _get_bar_state(progress: ExperimentProgress) -> BarState:
    text = "tuning" if progress.status == "tuning" else f"{progress.seeds_done} of {progress.seeds} seeds"
    if progress.seeds_failed:
        text += f" ({progress.seeds_failed} failed)"
    if progress.seconds_left is not None:
        text += f", {timedelta(seconds=round(progress.seconds_left))} left"
    return BarState(progress.share, 1, text)
