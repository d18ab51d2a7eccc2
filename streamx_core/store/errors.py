"""Errors raised when a run directory cannot be used."""

from pathlib import Path

from streamx_core.errors import InputError, quote_value


class RunBusy(InputError):
    """Another process is writing the run."""


class RunUnreadable(InputError):
    """A file of the run is missing, damaged, or in a format that this version does not know."""


class DiagnosisNotFound(InputError):
    def __init__(self, diagnosis_id: str) -> None:
        super().__init__(f"the run has no diagnosis {quote_value(diagnosis_id)}")


def make_unreadable_error(path: Path, cause: object) -> RunUnreadable:
    """Return the error for a failure to read `path`, which distinguishes a deleted run from a damaged file."""
    # A record's files are at most three levels deep.
    if not path.parent.exists() and not any((directory / "run.json").exists() for directory in path.parents[:3]):
        return RunUnreadable(f"{path} cannot be read, because its run was deleted or moved")
    reason = getattr(cause, "strerror", None) or str(cause).partition("\n")[0]
    return RunUnreadable(f"{path} is missing or damaged: {reason}")
