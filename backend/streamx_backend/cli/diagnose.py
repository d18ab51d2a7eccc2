"""`streamx diagnose`. Heavy imports are deferred, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamx_backend.cli.options import Plugins
from streamx_backend.plugins import load_plugins
from streamx_core.errors import InputError

_CANDIDATE_EXAMPLE = """'{"command": "reset", "parts": ["critic"]}'"""


def run_diagnose_command(
    directory: Annotated[Path, Argument(metavar="DIR", help="A run directory.")],
    at: Annotated[
        int | None, Option(min=0, metavar="STEP", help="Diagnose before this step. By default, the latest.")
    ] = None,
    horizon: Annotated[
        int | None, Option(metavar="N", help="The steps to measure each replica over. By default, 10,000.")
    ] = None,
    replicas: Annotated[
        int | None, Option(metavar="N", help="The fresh replicas that confirm the finalists. By default, 24.")
    ] = None,
    candidates: Annotated[
        list[str] | None,
        Option("--candidate", metavar="JSON", help="A command or a list of commands to try too. Can be repeated."),
    ] = None,
    built_in: Annotated[bool, Option(help="Try the built-in candidates.")] = True,
    out: Annotated[Path | None, Option(metavar="FILE.parquet", help="Also write the table to this file.")] = None,
    plugins: Plugins = None,
) -> None:
    """Rank interventions by how much they help a run at one step.

    The run is not changed, and may be active. The result is stored in its directory, where the dashboard finds it.
    """
    from streamx_backend.api.request_bodies import parse_json
    from streamx_core.protocol.diagnosis import parse_diagnosis_request

    try:
        entries = [parse_json(candidate) for candidate in candidates or []]
    except InputError as error:
        raise InputError(f"--candidate: {error}. An example is {_CANDIDATE_EXAMPLE}") from None
    fields = {"step": at, "horizon": horizon, "replicas": replicas, "candidates": entries, "built_in": built_in}
    load_plugins(plugins or [])
    request = parse_diagnosis_request({name: value for name, value in fields.items() if value is not None})

    from streamx_backend.cli.diagnosis_report import diagnose_with_progress

    raise typer.Exit(diagnose_with_progress(directory, request, out, plugins or []))
