"""Errors of well-formed requests, and the HTTP status of each error type."""

from streamx_core.errors import InputError
from streamx_core.store.errors import DiagnosisNotFound, RunBusy, RunUnreadable


class RunNotFound(InputError):
    """The run never existed, or was deleted."""


class ExperimentNotFound(InputError):
    """The experiment never existed, or was deleted."""


class RequestTooLarge(InputError):
    """The request is over the size limit."""


class TooManyRuns(InputError):
    """The limit on active runs or experiments has been reached."""


class Unavailable(InputError):
    """The request was valid, but could not be completed, for example because a worker died or timed out."""


_STATUSES = {
    RunNotFound: 404,
    ExperimentNotFound: 404,
    DiagnosisNotFound: 404,
    RunBusy: 409,
    RunUnreadable: 409,
    Unavailable: 409,
    RequestTooLarge: 413,
    TooManyRuns: 429,
}


def get_http_status(error: Exception) -> int:
    return next((status for error_type, status in _STATUSES.items() if isinstance(error, error_type)), 422)
