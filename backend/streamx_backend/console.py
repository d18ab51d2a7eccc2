"""Terminal messages of the command line, the server and its workers."""

import sys
from contextlib import suppress


def print_message(text: str) -> None:
    """Print `text` to stderr."""
    # A closed terminal must not end a run.
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def announce_compilation() -> None:
    print_message("Compiling the engine for this network's shape. This happens once, and takes several seconds.")


def describe_error(error: Exception) -> str:
    """Return the message of `error`, without the "[Errno N]" prefix of an `OSError`."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
