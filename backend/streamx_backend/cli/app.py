"""The `streamx` command. Each subcommand imports what it needs, so that `--help` is quick."""

import io
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamx_backend.cli.check import run_check_command
from streamx_backend.cli.diagnose import run_diagnose_command
from streamx_backend.cli.experiment import run_experiment_command
from streamx_backend.cli.options import Plugins
from streamx_backend.console import describe_error, print_message
from streamx_backend.plugins import load_plugins
from streamx_core.errors import InputError, NotRestorable
from streamx_core.limits import INTERPRET_VARIABLE, validate_thresholds

DEFAULT_DATA_DIRECTORY = Path("runs")
DEFAULT_MAX_RUNS = 16

app = typer.Typer(
    help="Stream-X Lab: watch streaming deep reinforcement learning, and change its environment.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Scenario = Annotated[Path | None, Argument(metavar="SCENARIO", help="A scenario file (TOML).")]
RunDirectory = Annotated[Path, Argument(metavar="DIR", help="A run directory.")]
Port = Annotated[int, Option(min=1, max=65_535, metavar="N", help="The port to listen on.")]
Host = Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")]
DataDirectory = Annotated[Path, Option(metavar="DIR", help="The directory that holds the runs.")]
MaxRuns = Annotated[int, Option(min=1, metavar="N", help="The maximum number of active runs.")]
Demo = Annotated[bool, Option(help="Without a scenario, start a CartPole run.")]
AllowedHosts = Annotated[
    list[str] | None, Option(metavar="NAME", help="A host name to accept, besides loopback. Can be repeated.")
]
Interpret = Annotated[bool, Option("--interpret", help="Run plugins as Python, for print and breakpoint.")]
Token = Annotated[bool, Option(help="Require a token if other machines can reach the server.")]


@app.command("up")
def run_up_command(
    scenario: Scenario = None,
    port: Port = 8501,
    host: Host = "127.0.0.1",
    data: DataDirectory = DEFAULT_DATA_DIRECTORY,
    plugins: Plugins = None,
    max_runs: MaxRuns = DEFAULT_MAX_RUNS,
    demo: Demo = True,
    allow_host: AllowedHosts = None,
    token: Token = True,
) -> None:
    """Serve the dashboard, and start a run."""
    from streamx_backend.access_control import AccessPolicy
    from streamx_backend.cli.serve import ServerSettings, load_initial_spec, serve_dashboard

    spec, access = (
        load_initial_spec(scenario, plugins, demo=demo),
        AccessPolicy.from_options(host, allow_host or [], token),
    )
    serve_dashboard(ServerSettings(host, port, data, plugins or [], max_runs, spec, access))


@app.command("serve")
def run_serve_command(
    scenario: Scenario = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    data: DataDirectory = DEFAULT_DATA_DIRECTORY,
    plugins: Plugins = None,
    max_runs: MaxRuns = DEFAULT_MAX_RUNS,
    demo: Demo = True,
    allow_host: AllowedHosts = None,
    token: Token = True,
) -> None:
    """Serve the API alone, without the dashboard."""
    from streamx_backend.access_control import AccessPolicy
    from streamx_backend.cli.serve import ServerSettings, load_initial_spec, serve_api

    spec, access = (
        load_initial_spec(scenario, plugins, demo=demo),
        AccessPolicy.from_options(host, allow_host or [], token),
    )
    serve_api(ServerSettings(host, port, data, plugins or [], max_runs, spec, access))


@app.command("train")
def run_train_command(
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty directory for the run.")],
    scenario: Scenario = None,
    env: Annotated[str | None, Option(metavar="ID", help="A Gymnasium environment.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="The learning algorithm.")] = None,
    optimizer: Annotated[str | None, Option(metavar="NAME", help="The rule that updates the weights.")] = None,
    recipe: Annotated[str | None, Option(metavar="YEAR", help="The version of the paper whose defaults apply.")] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="Other defaults: classic has no stabilization techniques.")
    ] = None,
    memory: Annotated[str | None, Option(metavar="KIND", help="Regime memory: oracle or detected.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="The step budget.")] = None,
    seed: Annotated[int | None, Option(metavar="S", help="Seeds the agent and the environment.")] = None,
    hidden: Annotated[str | None, Option(metavar="WIDTH...", help="Hidden layers, as in --hidden 128 128.")] = None,
    grain: Annotated[int | None, Option(metavar="N", help="Store one row per 64, 512 or 4096 steps.")] = None,
    plugins: Plugins = None,
    interpret: Interpret = False,
) -> None:
    """Run a scenario without a server, recording every step.

    Flags override the scenario file.
    """
    from streamx_core.config.run_spec import load_scenario, parse_spec

    widths = None if hidden is None else hidden.replace(",", " ").split()
    flags = {"env": env, "agent": agent, "recipe": recipe, "preset": preset, "steps": steps, "seed": seed}
    flags |= {"memory": memory, "grain": grain, "optimizer": optimizer}
    overrides = {name: value for name, value in {**flags, "hidden": widths}.items() if value is not None}
    _set_interpreted_mode(interpret)
    load_plugins(plugins or [])
    spec = load_scenario(scenario, overrides) if scenario else parse_spec(overrides)

    from streamx_backend.cli.train import train_run

    raise typer.Exit(train_run(spec, out, plugins or []))


@app.command("resume")
def run_resume_command(
    directory: RunDirectory,
    steps: Annotated[
        int | None, Option(min=1, max=10**12, metavar="N", help="The total number of steps to reach.")
    ] = None,
    full_speed: Annotated[bool, Option("--full-speed", help="Remove the run's pace limit, if it has one.")] = False,
    plugins: Plugins = None,
) -> None:
    """Continue an interrupted run, or extend a finished one."""
    load_plugins(plugins or [])

    from streamx_backend.cli.train import resume_run

    raise typer.Exit(resume_run(directory, steps, full_speed=full_speed))


@app.command("fork")
def run_fork_command(
    directory: RunDirectory,
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty directory for the fork.")],
    at: Annotated[
        int | None, Option(min=0, metavar="STEP", help="Fork before this step. By default, the latest.")
    ] = None,
    commands: Annotated[
        list[str] | None, Option("--command", metavar="JSON", help="A command to give the fork. Can be repeated.")
    ] = None,
    steps: Annotated[int | None, Option(metavar="N", help="How many steps to run from there.")] = None,
    follow_parent: Annotated[bool, Option(help="Also give it the commands that the parent was given later.")] = True,
    name: Annotated[str | None, Option(metavar="TEXT", help="A label for the list of runs.")] = None,
    plugins: Plugins = None,
    interpret: Interpret = False,
) -> None:
    """Continue a run from any past step, in a new directory."""
    from streamx_backend.api.request_bodies import parse_json
    from streamx_core.store.fork_plan import parse_fork

    try:
        parsed_commands = [parse_json(command) for command in commands or []]
    except InputError as error:
        raise InputError(
            f"""--command: {error}. An example is '{{"command": "reset", "parts": ["critic"]}}'"""
        ) from None
    fields = {
        "step": at,
        "commands": parsed_commands,
        "steps": steps,
        "follow_parent": follow_parent,
        "name": name,
        "pace": None,
    }
    _set_interpreted_mode(interpret)
    load_plugins(plugins or [])
    request = parse_fork(fields)

    from streamx_backend.cli.train import fork_run

    raise typer.Exit(fork_run(directory, out, request))


@app.command("scenario")
def run_scenario_command(
    directory: RunDirectory, file: Annotated[Path, Argument(metavar="FILE", help="A .toml file to write.")]
) -> None:
    """Write a scenario file that reproduces a run, including its commands."""
    from streamx_core.store.folder import RunFolder
    from streamx_core.store.scenario import write_scenario
    from streamx_core.store.schemas import get_first_inexact

    run_directory = RunFolder(directory)
    print(f"Wrote {' and '.join(map(str, write_scenario(run_directory, file)))}")
    if inexact := get_first_inexact(run_directory.read_log()):
        print_message(
            f"warning: the scenario reproduces only the steps before {inexact.exact_until:,}, on the run's first "
            "machine and packages. The run was continued inexactly from there"
        )


@app.command("export")
def run_export_command(
    directory: RunDirectory,
    file: Annotated[Path, Argument(metavar="FILE", help="A .parquet or .csv file to write.")],
    samples: Annotated[bool, Option("--samples", help="Export the per-dimension statistics instead.")] = False,
) -> None:
    """Write a run as one table, with a row for each step."""
    from streamx_core.store.export import export_file
    from streamx_core.store.folder import RunFolder

    print(f"Wrote {export_file(RunFolder(directory), file, samples=samples):,} rows to {file}")


@app.command("predict")
def run_predict_command(
    data: Annotated[Path, Argument(metavar="DATA.csv", help="A time series, with a header and one row per time step.")],
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The file to write.")],
    gamma: Annotated[
        float, Option(metavar="G", help="The discount: it looks about 1/(1 - G) rows ahead, and 0 is the next row.")
    ] = 0.99,
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="COLUMN", help="Use only this column and the target. Can be repeated."),
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(metavar="VALUE", help='A value that means "no reading", or none if there is no other. Can be repeated.'),
    ] = None,
    time: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that holds the time, or none. Can be repeated.")
    ] = None,
    order: Annotated[str | None, Option(metavar="NAME", help="The file's order: oldest-first or newest-first.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help='The decimal mark: "." or ",".')] = None,
    header_row: Annotated[int | None, Option(metavar="LINE", help="The line with the names, counted from 1.")] = None,
    view: Annotated[
        str, Option(metavar="NAME", help="How inputs are preprocessed: deviation, raw or smoothed.")
    ] = "deviation",
    learn: Annotated[str, Option(metavar="NAME", help="Learn from the target's changes or its levels.")] = "changes",
    seed: Annotated[int, Option(metavar="S", help="Seeds the network.")] = 0,
) -> None:
    """Predict a column of a CSV time series with Stream TD.

    A row's prediction is of the discounted average of the target's later values, made before they were seen.
    """
    from streamx_core.config.run_spec import parse_spec

    series: dict[str, object] = {"file": str(data), "target": target, "inputs": inputs, "view": view, "learn": learn}
    series |= {"missing": missing, "time": time, "order": order, "decimal": decimal, "header_row": header_row}
    spec = parse_spec({"series": series, "gamma": gamma, "seed": seed, "probe_interval": 10**9})

    from streamx_backend.cli.predict import predict_series

    predict_series(spec, out)


app.command("check")(run_check_command)
app.command("diagnose")(run_diagnose_command)
app.command("experiment")(run_experiment_command)


def _set_interpreted_mode(is_enabled: bool) -> None:
    if is_enabled:
        os.environ[INTERPRET_VARIABLE] = "1"


def _join_hidden_widths(arguments: Sequence[str]) -> list[str]:
    """Rewrite `--hidden 128 128` as `--hidden 128,128`, since a Typer option has a fixed number of values."""
    joined: list[str] = []
    for argument in arguments:
        if joined[-2:-1] == ["--hidden"] and re.fullmatch(r"-?[\d_.,]+", argument):
            joined[-1] += f",{argument}"
        else:
            joined.append(argument)
    return joined


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # User-supplied names may have characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        validate_thresholds()
        app(_join_hidden_widths(sys.argv[1:]), prog_name="streamx")
    except (InputError, NotRestorable, OSError) as error:
        print_message(f"error: {describe_error(error)}")
        sys.exit(2 if isinstance(error, InputError) else 1)
