"""User-facing exceptions, whose messages are complete without a traceback, and helpers that format them."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamx_core.protocol.block import Block

_MAX_QUOTED_LENGTH = 80
_MAX_CHOICES_SHOWN = 60


class InputError(ValueError):
    """A scenario, flag, command or argument was rejected. No state was changed."""


class RunFailed(RuntimeError):
    """The environment failed or the learner diverged at `step`. `block` holds the completed steps of the call."""

    def __init__(self, step: int, cause: str, block: Block) -> None:
        super().__init__(step, cause, block)
        self.step, self.cause, self.block = step, cause, block

    def __str__(self) -> str:
        return f"step {self.step:,}: {self.cause}"


class NetworkFailed(RuntimeError):
    """A user's torch module raised an exception."""


class PluginFailed(RuntimeError):
    """The code of a user's optimizer, agent, detector or signal raised an exception."""


class NotRestorable(RuntimeError):
    """A run's state cannot be restored exactly."""


def quote_value(value: object) -> str:
    """Return `value` in double quotes for an error message, truncated and with lone surrogates escaped."""
    text = str(value).encode(errors="backslashreplace").decode()
    return f'"{text[:_MAX_QUOTED_LENGTH]}…"' if len(text) > _MAX_QUOTED_LENGTH else f'"{text}"'


def format_unknown_name(owner: str, noun: str, value: object, choices: Iterable[str]) -> str:
    """Return a message that `owner` has no `noun` named `value`, with the closest match and the `choices`."""
    names = list(choices)
    folded = {name.casefold(): name for name in names}
    matches = get_close_matches(str(value)[:_MAX_QUOTED_LENGTH].casefold(), folded, n=1)
    hint = f' Did you mean "{folded[matches[0]]}"?' if matches else ""
    if (omitted_count := len(names) - _MAX_CHOICES_SHOWN) > 0:
        names[_MAX_CHOICES_SHOWN:] = [f"and {omitted_count:,} more"]
    return f"{owner} has no {noun} {quote_value(value)}.{hint} Available: {', '.join(names) or 'none'}"
