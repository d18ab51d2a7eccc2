"""Limits that depend on the machine: memory, free disk space, and the timeout for a step."""

import os
import resource
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from streamx_core.errors import InputError, quote_value

# Smaller allocations are not checked, since reading the limits takes longer than making them.
_MIN_CHECKED_BYTES = 32 * 2**20
# By the controller list in /proc/self/cgroup: version 2, then version 1.
_CGROUP_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


@dataclass(frozen=True)
class Threshold:
    """A limit that is set by an environment variable, which worker processes inherit. 0 disables it."""

    variable: str
    default: int

    def read_value(self) -> int:
        text = os.environ.get(self.variable, "").strip()
        if text and not text.isdecimal():
            raise InputError(f"{self.variable}: should be a whole number, or 0 for no limit, not {quote_value(text)}")
        return int(text) if text else self.default


INTERPRET_VARIABLE = "STREAMX_INTERPRET"
HANG_SECONDS = Threshold("STREAMX_HANG_SECONDS", 120)
DISK_FLOOR_MB = Threshold("STREAMX_DISK_FLOOR_MB", 200)


def is_interpreted_mode() -> bool:
    """Return whether plugins run as Python. Steps then have no timeout, since they may stop at a breakpoint."""
    return os.environ.get(INTERPRET_VARIABLE, "") not in ("", "0")


def validate_thresholds() -> None:
    for threshold in (HANG_SECONDS, DISK_FLOOR_MB):
        threshold.read_value()


def describe_low_disk_space(path: Path) -> str | None:
    """Return a message if the file system that holds `path`, or will hold it, is below the disk floor."""
    existing = next(directory for directory in (path.absolute(), *path.absolute().parents) if directory.exists())
    free_mb, floor_mb = shutil.disk_usage(existing).free // 10**6, DISK_FLOOR_MB.read_value()
    if free_mb >= floor_mb:
        return None
    return f"only {free_mb:,} MB of the disk is free, and {DISK_FLOOR_MB.variable} is {floor_mb:,}"


def get_available_memory() -> int:
    """Return the bytes that this process can still allocate, within its `ulimit` and its container's or job's limit."""
    usage, candidates = psutil.Process().memory_info(), [psutil.virtual_memory().available]
    for kind, used in ((resource.RLIMIT_AS, usage.vms), (resource.RLIMIT_DATA, getattr(usage, "data", usage.rss))):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            candidates.append(limit - used)
    candidates += [limit - usage.rss for limit in _iter_cgroup_limits()]
    return max(int(min(candidates)), 0)


def require_memory(byte_count: float, subject: str, advice: str = "") -> None:
    """Raise `InputError` unless `byte_count` more bytes can be allocated. `subject` starts the message."""
    if byte_count >= _MIN_CHECKED_BYTES and byte_count > (available := get_available_memory()):
        raise InputError(
            f"{subject} needs about {byte_count / 1e9:,.2f} GB of memory, and {available / 1e9:,.2f} GB is available"
            + (f". {advice}" if advice else "")
        )


def _iter_cgroup_limits() -> Iterator[int]:
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in _CGROUP_LIMIT_FILES:
            for ancestor in (Path(group), *Path(group).parents):
                file = Path(f"/sys/fs/cgroup/{controllers}{ancestor}", _CGROUP_LIMIT_FILES[controllers])
                # A group with no limit has no such file, or "max" in it.
                with suppress(OSError, ValueError):
                    yield int(file.read_text())
