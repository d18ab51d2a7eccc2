"""Schemas of the JSON documents in a run directory."""

import platform
import time
from collections.abc import Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Self

from pydantic import BaseModel, RootModel

from streamx_core.config.catalog import Catalog, get_catalog
from streamx_core.config.commands import Command
from streamx_core.config.events import InexactContinuation
from streamx_core.config.plugin_usage import list_extra_signals
from streamx_core.config.regimes import Regime
from streamx_core.config.run_spec import RunSpec
from streamx_core.config.signal_descriptions import describe_signals
from streamx_core.config.signals import SIGNALS, SignalInfo
from streamx_core.protocol.messages import Origin, Status
from streamx_core.protocol.run_info import Attachment, EnvInfo, LearnerInfo, Picture
from streamx_core.protocol.upload import DATA_FILE

FORMAT = 2
MAX_PENDING_SHOWN = 100

_RECORDED_PACKAGES = ("streamx-lab", "numpy", "numba", "llvmlite", "gymnasium", "mujoco", "torch")


def get_versions() -> dict[str, str]:
    """Return the platform, and the versions of the packages and plugins, that this process's results depend on."""
    entries = get_catalog().select_plugins().iter_entries()
    return _get_platform_versions() | {
        f"the code of the {kind} {info.name}": str(info.digest) for kind, info in entries
    }


@cache
def _get_platform_versions() -> dict[str, str]:
    # Imported here, so that processes that only read runs do not load Numba.
    from streamx_core.compiled.cache import describe_processor

    versions = {"python": platform.python_version(), "machine": f"{platform.system()} {platform.machine()}"}
    versions["processor"] = describe_processor()
    for package in _RECORDED_PACKAGES:
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            continue
    return versions


class FormatHeader(BaseModel, frozen=True):
    """The one field that every version of `run.json` has."""

    format: int


class RunManifest(FormatHeader, frozen=True):
    """run.json: the run's configuration. Only a migration to a newer format or an attached script rewrites it."""

    created: float
    spec: RunSpec
    environment: EnvInfo
    signals: list[SignalInfo]
    """The telemetry's columns, stored so that the run still opens after a release adds signals."""
    plugins: list[str]
    """For display only. A run directory never causes an import."""
    definitions: Catalog = Catalog()
    """The descriptions of the plugins' definitions, so that the run can be shown without them."""
    versions: dict[str, str]
    lineage: list[Origin] = []
    """For a fork: its own origin, then its parent's, and so on."""
    attachment: Attachment | None = None
    """Set if a user's script writes the run."""

    @classmethod
    def from_spec(cls, spec: RunSpec, environment: EnvInfo, plugins: Sequence[str]) -> Self:
        return cls(
            format=FORMAT,
            created=time.time(),
            spec=spec.with_series(file=DATA_FILE),
            environment=environment,
            signals=[*describe_signals(spec, SIGNALS.values()), *list_extra_signals(spec)],
            definitions=get_catalog().select_plugins(),
            plugins=list(plugins),
            versions=get_versions(),
        )

    def derive_for_fork(self, origin: Origin, name: str | None) -> Self:
        changes = {"created": time.time(), "versions": get_versions(), "lineage": [origin, *self.lineage]}
        changes["definitions"] = self.definitions.merge(get_catalog().select_plugins())
        return self.model_copy(update=changes | {"spec": self.spec.model_copy(update={"name": name})})


class RunProgress(BaseModel, frozen=True):
    """progress.json: the run's status. It is replaced last, so the data that it counts is always readable."""

    status: Status
    step: int
    steps: int
    regime: str
    pace: float | None
    speed: float
    compiling: bool
    error: str | None
    paused_for: str | None = None
    exact_until: int | None = None
    time: float
    """The Unix time at which the last step was computed."""
    commands: int
    """The number of lines in commands.jsonl."""
    event_bytes: int
    """The size of events.jsonl."""
    samples: int
    sample_sizes: dict[str, int]
    picture: Picture | None


class Outlook(BaseModel, frozen=True):
    """outlook.json: the regimes, pending commands and learner settings that result from the commands so far."""

    regimes: dict[str, Regime]
    """The `regime` signal is an index into these."""
    pending: list[Command]
    """The next `MAX_PENDING_SHOWN` scheduled commands."""
    learner: LearnerInfo


class LoggedCommand(BaseModel, frozen=True):
    """A line of commands.jsonl. The spec and these lines determine the whole run."""

    step: int
    """The step at which the command was accepted. Its `at` may be later."""
    command: Command


class ForkPoint(BaseModel, frozen=True):
    """The line of commands.jsonl at which a fork separates from its parent, with its own budget and pace."""

    step: int
    budget: int
    pace: float | None


class Continuation(BaseModel, frozen=True):
    """The line of `commands.jsonl` at which a run was resumed or forked on another platform, or inexactly."""

    step: int
    versions: dict[str, str]
    inexact: InexactContinuation | None


LogEntry = LoggedCommand | ForkPoint | Continuation


def get_logged_commands(log: Sequence[LogEntry]) -> list[tuple[int, Command]]:
    return [(entry.step, entry.command) for entry in log if isinstance(entry, LoggedCommand)]


def get_first_inexact(log: Sequence[LogEntry]) -> InexactContinuation | None:
    return next((entry.inexact for entry in log if isinstance(entry, Continuation) and entry.inexact), None)


class LogLine(RootModel[LogEntry]):
    pass
