"""Checkpoints: snapshots of a run in safetensors files, and their retention policy."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from streamx_core.compiled.struct import Arrays
from streamx_core.runtime.snapshot import Snapshot, update_checksum
from streamx_core.store.files import get_numbered_path, link_or_copy, list_file_numbers, replace_atomically
from streamx_core.store.folder import RunFolder

MAX_CHECKPOINTS = 512
MAX_CHECKPOINT_BYTES = 512 * 2**20
MIN_RECENT_CHECKPOINTS = 2

_SUFFIX = ".safetensors"
_POSITION_KEYS = ("step", "commands", "samples")
_PARTIAL_ROW_KEY, _RECORD_KEY = "record.unfinished", "record.json"


@dataclass(frozen=True)
class RecordPosition:
    """The numbers of steps, command log lines and samples that had been recorded at some point."""

    step: int = 0
    command_count: int = 0
    sample_count: int = 0
    partial_row: NDArray[np.float32] | None = field(default=None, compare=False, repr=False)
    """With `grain` > 1: the values of the incomplete last row, shape (series, steps). Only checkpoints store them."""


@dataclass(frozen=True)
class Checkpoint:
    position: RecordPosition
    snapshot: Snapshot

    def get_arrays(self) -> Arrays:
        partial_row = self.position.partial_row
        return self.snapshot.arrays | ({} if partial_row is None else {_PARTIAL_ROW_KEY: partial_row})

    def get_metadata(self) -> dict[str, str]:
        counts = self.position.step, self.position.command_count, self.position.sample_count
        return dict(zip(_POSITION_KEYS, map(str, counts), strict=True))

    def compute_checksum(self) -> str:
        # The stored checksums include this text, so it is part of the file format.
        header = "Position(step={step}, commands={commands}, samples={samples})".format_map(self.get_metadata())
        return str(update_checksum(zlib.crc32(f"{header}{self.snapshot.record}".encode()), self.get_arrays()))


def list_checkpoint_steps(directory: RunFolder) -> list[int]:
    return list_file_numbers(directory.checkpoints_dir, _SUFFIX)


def iter_checkpoints(directory: RunFolder, step: int) -> Iterator[Checkpoint]:
    """Yield the checkpoints at or before `step`, newest first.

    Damaged files are skipped, because an older checkpoint and a longer replay give the same run.
    """
    for checkpoint_step, location in sorted(_list_locations(directory, step), reverse=True):
        if checkpoint := _load_checkpoint(get_numbered_path(location, checkpoint_step, _SUFFIX)):
            yield checkpoint


def save_checkpoint(directory: RunFolder, checkpoint: Checkpoint, milestone: bool) -> None:
    """Write `checkpoint` and prune old ones. With `milestone`, also link it into milestones/, which is not pruned."""
    metadata = checkpoint.get_metadata() | {"crc32": checkpoint.compute_checksum()}
    arrays = {name: np.asarray(array, order="C") for name, array in checkpoint.get_arrays().items()}
    # Stored as an array, because safetensors limits the size of the metadata.
    arrays[_RECORD_KEY] = np.frombuffer(checkpoint.snapshot.record.encode(), np.uint8)
    path = _get_checkpoint_path(directory, checkpoint.position.step)
    with replace_atomically(path) as temporary_path:
        size = _write_safetensors(temporary_path, arrays, metadata)
    if milestone:
        link_or_copy(path, directory.milestones_dir / path.name)
    limit = min(MAX_CHECKPOINTS, MAX_CHECKPOINT_BYTES // size)
    for step in select_steps_to_delete(list_checkpoint_steps(directory), limit):
        _get_checkpoint_path(directory, step).unlink()


def link_checkpoints(source: RunFolder, target: RunFolder, max_step: int) -> None:
    for step, location in _list_locations(source, max_step):
        with suppress(FileNotFoundError):  # The source's writer has just pruned it.
            path = get_numbered_path(location, step, _SUFFIX)
            link_or_copy(path, target.path / location.name / path.name)


def select_steps_to_delete(steps: Sequence[int], limit: int) -> list[int]:
    """Return the checkpoint steps to delete so that at most `limit` of `steps` remain.

    Each deletion leaves the smallest possible gap, which keeps the longest replay short.
    """
    kept, deleted = [0, *steps], []
    while len(kept) - 1 > max(limit, MIN_RECENT_CHECKPOINTS):
        index = min(range(1, len(kept) - MIN_RECENT_CHECKPOINTS), key=lambda i: kept[i + 1] - kept[i - 1])
        deleted.append(kept.pop(index))
    return deleted


def _list_locations(directory: RunFolder, max_step: int) -> list[tuple[int, Path]]:
    """Return (step, subdirectory) for each checkpoint and milestone at or before `max_step`."""
    locations = (directory.checkpoints_dir, directory.milestones_dir)
    return [(step, path) for path in locations for step in list_file_numbers(path, _SUFFIX) if step <= max_step]


def _get_checkpoint_path(directory: RunFolder, step: int) -> Path:
    return get_numbered_path(directory.checkpoints_dir, step, _SUFFIX)


def _write_safetensors(path: Path, arrays: Arrays, metadata: dict[str, str]) -> int:
    """Write without copying `arrays` in memory, and return the size of the file."""
    # The library replaces the file with one that only its owner can read, whatever the umask.
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(arrays, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from None
    path.chmod(mode)
    return path.stat().st_size


def _load_checkpoint(path: Path) -> Checkpoint | None:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        step, command_count, sample_count = (int(metadata[key]) for key in _POSITION_KEYS)
        position = RecordPosition(step, command_count, sample_count, arrays.pop(_PARTIAL_ROW_KEY, None))
        # Format 1 has the record in the metadata.
        record = metadata.get("record") or arrays.pop(_RECORD_KEY).tobytes().decode()
        checkpoint = Checkpoint(position, Snapshot(arrays, record))
        return checkpoint if checkpoint.compute_checksum() == metadata["crc32"] else None
    except OSError, KeyError, ValueError, SafetensorError:
        return None
