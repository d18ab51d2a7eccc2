"""`streamx check`. Heavy imports are deferred, so that `--help` is quick."""

from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer
from typer import Argument

from streamx_backend.cli.options import Plugins
from streamx_backend.console import announce_compilation
from streamx_backend.plugins import load_plugins
from streamx_core.errors import InputError


def run_check_command(
    scenario: Annotated[
        Path | None,
        Argument(metavar="SCENARIO", help="Has the environment and agent. By default, Stream AC on CartPole."),
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Check a plugin's definitions: finite steps, exact forks and resumes, and an effect of each hyperparameter."""
    if not plugins:
        raise InputError("--plugin: name the file whose definitions are to be checked")
    load_plugins(plugins)

    from streamx_core.config.catalog import get_catalog
    from streamx_core.config.run_spec import load_scenario
    from streamx_core.contract import check_definition

    entries = list(get_catalog().select_plugins().iter_entries())
    if not entries:
        raise InputError(f"{', '.join(plugins)}: no optimizer, agent, command, detector or signal is registered there")
    fields = load_scenario(scenario).model_dump(exclude_unset=True) if scenario else {}
    failure_count = check_count = 0
    for kind, info in entries:
        print(f"{kind} {info.name}", flush=True)
        for result in check_definition(kind, info.name, fields, announce_compilation):
            check_count, failure_count = check_count + 1, failure_count + (result.failure is not None)
            print(f"  {'FAIL' if result.failure else 'ok  '}  {result.name}", flush=True)
            if result.failure:
                print(indent(result.failure, " " * 8), flush=True)
    print(f"{failure_count} of {check_count} checks failed." if failure_count else f"All {check_count} checks passed.")
    raise typer.Exit(1 if failure_count else 0)
