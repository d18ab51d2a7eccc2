"""`streamx experiment`. Heavy imports are deferred, so that `--help` is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamx_backend.cli.options import Plugins
from streamx_backend.plugins import defer_validation
from streamx_core.errors import InputError


class BackendChoice(StrEnum):
    local = "local"
    ray = "ray"


def run_experiment_command(
    source: Annotated[
        str | None, Argument(metavar="NAME|FILE", help="A built-in experiment, or an experiment file (TOML).")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new or empty directory, or one to continue in.")] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="The total number of seeds.")] = None,
    backend: Annotated[BackendChoice, Option(help="This machine's cores, or Ray.")] = BackendChoice.local,
    env: Annotated[str | None, Option(metavar="ID", help="Another Gymnasium environment.")] = None,
    plugins: Plugins = None,
    list_built_ins: Annotated[bool, Option("--list", help="List the built-in experiments.")] = False,
    show: Annotated[bool, Option("--show", help="Print the built-in's file, to copy, and run nothing.")] = False,
) -> None:
    """Compare branches of a run over many seeds, and write a report.

    To continue after an interruption, run the same command again.
    """
    from streamx_core.experiments.loading import load_experiment, read_built_in, read_built_in_questions

    if list_built_ins or (source is None and out is None and not show):
        questions = read_built_in_questions()
        for name, question in questions.items():
            print(f"{name:{max(map(len, questions))}}  {question}")
        return
    if source is None:
        raise InputError("name an experiment file, or one of the built-ins that streamx experiment --list shows")
    if show:
        print(read_built_in(source), end="")
        return
    with defer_validation(plugins):
        experiment = load_experiment(source, env=env, seeds=seeds)
    if out is None:
        raise InputError("--out: name a directory for the results")

    from streamx_backend.cli.experiment_progress import run_with_progress

    raise typer.Exit(run_with_progress(experiment, out, backend.value, plugins or []))
