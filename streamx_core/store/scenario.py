"""Exports a stored run as a scenario file."""

from pathlib import Path

from streamx_core.config.command_timing import build_scenario
from streamx_core.config.run_spec import format_scenario_toml
from streamx_core.errors import InputError
from streamx_core.protocol.upload import DATA_FILE
from streamx_core.store.files import replace_atomically, require_outside_record
from streamx_core.store.folder import RunFolder
from streamx_core.store.schemas import get_first_inexact, get_logged_commands
from streamx_core.store.series_file import copy_series


def format_run_scenario(directory: RunFolder, data_name: str = DATA_FILE) -> str:
    """Return scenario TOML that reproduces the run so far, with every logged command in its schedule.

    For a series, `data_name` is the name of the CSV file, relative to the scenario file.
    """
    directory.require_replayable()
    steps, log = directory.progress().step, directory.read_log()
    text = format_scenario_toml(
        build_scenario(directory.manifest.spec, get_logged_commands(log), steps).with_series(file=data_name)
    )
    if inexact := get_first_inexact(log):
        return (
            f"# This reproduces only the steps before {inexact.exact_until:,}, on the original machine and packages.\n"
            f"# The run was continued inexactly from there.\n{text}"
        )
    return text


def write_scenario(directory: RunFolder, target: Path) -> list[Path]:
    """Write the run's scenario to `target`, and a series' data next to it. Return the paths written."""
    if target.suffix.lower() != ".toml":
        raise InputError(f"{target}: the file name must end in .toml")
    require_outside_record(target)
    if target.is_dir():
        raise InputError(f"{target} is a directory")
    series, data = directory.spec.series, target.with_name(f"{target.stem}-data.csv")
    text = format_run_scenario(directory, data.name)
    target.parent.mkdir(parents=True, exist_ok=True)
    if series:
        copy_series(series, data)
    with replace_atomically(target) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return [target, data] if series else [target]
