"""An experiment's own copies of the CSV files that its arms read."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel

from streamx_core.config.run_spec import RunSpec
from streamx_core.errors import InputError
from streamx_core.experiments.digests import digest_file
from streamx_core.experiments.grid import prefix_errors
from streamx_core.experiments.plan import Arm
from streamx_core.protocol.upload import DATA_FILE
from streamx_core.store.series_file import copy_series


class DataCopy(BaseModel, frozen=True):
    name: str
    """The name of the copy in the experiment's directory."""
    source: str
    """The absolute path of the original."""
    sha256: str


DataCopies = dict[str, DataCopy]
"""By `series.file` as the experiment gives it."""


def describe_data(arms: Iterable[Arm], stored: Mapping[str, DataCopy]) -> DataCopies:
    """Return a `DataCopy` for each file that `arms` read. A file that no longer exists keeps its `stored` entry."""
    copies: DataCopies = {}
    for arm in arms:
        if (series := arm.trunk.series) and series.file not in copies:
            source, name = Path(series.file).absolute(), f"data-{len(copies) + 1}.csv" if copies else DATA_FILE
            if source.is_file():
                copies[series.file] = DataCopy(name=name, source=str(source), sha256=digest_file(source))
            elif series.file in stored:
                copies[series.file] = stored[series.file]
            else:
                with prefix_errors(arm.trunk_field):
                    raise InputError(f"series.file: there is no file {series.file}")
    return copies


def locate_data(spec: RunSpec, copies: Mapping[str, DataCopy], directory: Path) -> RunSpec:
    """Return `spec` pinned to its data's digest, and reading the copy in `directory` if this machine has it."""
    if spec.series is None or (copy := copies.get(spec.series.file)) is None:
        return spec
    path = directory / copy.name
    return spec.with_series(file=str(path) if path.is_file() else copy.source, sha256=spec.series.sha256 or copy.sha256)


def copy_missing_data(arms: Iterable[Arm], copies: Mapping[str, DataCopy], directory: Path) -> None:
    for arm in arms:
        if arm.trunk.series and not (target := directory / copies[arm.trunk.series.file].name).exists():
            series = locate_data(arm.trunk, copies, directory).series
            assert series
            copy_series(series, target)
