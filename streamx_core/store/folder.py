"""The layout of a run directory, its JSON documents, and its writer lock."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from streamx_core.config.catalog import allow_missing_plugins, get_catalog
from streamx_core.config.events import Event
from streamx_core.config.run_spec import RunSpec
from streamx_core.config.validation import format_validation_errors
from streamx_core.errors import InputError
from streamx_core.protocol.upload import DATA_FILE
from streamx_core.store.errors import RunBusy, RunUnreadable, make_unreadable_error
from streamx_core.store.files import is_temporary_file, replace_atomically
from streamx_core.store.migrations import migrate_manifest
from streamx_core.store.schemas import (
    FORMAT,
    FormatHeader,
    LogEntry,
    LoggedCommand,
    LogLine,
    Outlook,
    RunManifest,
    RunProgress,
)

_EVENT_PAGE_BYTES = 2**18


class RunFolder:
    """A run directory. Any number of processes can read it while the process that holds its lock writes it."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest_file = self.path / "run.json"
        self.pending_manifest_file = self.path / "run.json.pending"
        self.progress_file = self.path / "progress.json"
        self.outlook_file = self.path / "outlook.json"
        self.commands_file = self.path / "commands.jsonl"
        self.events_file = self.path / "events.jsonl"
        self.data_file = self.path / DATA_FILE
        self.lock_file = self.path / "writer.lock"
        self.inbox_dir = self.path / "inbox"
        self.telemetry_dir = self.path / "telemetry"
        self.tail_dir = self.path / "tail"
        self.samples_dir = self.path / "samples"
        self.zoom_dir = self.path / "zoom"
        self.checkpoints_dir = self.path / "checkpoints"
        self.milestones_dir = self.path / "milestones"

    @cached_property
    def manifest(self) -> RunManifest:
        if not self.manifest_file.exists():
            reason = f"it has no {self.manifest_file.name}" if self.path.is_dir() else "there is no such directory"
            if self.is_unstarted():
                reason = "it was interrupted before its first step. Repeat the command that created it"
            raise RunUnreadable(f"{self.path} is not a run: {reason}")
        text = _read_bytes(self.manifest_file)
        format_version = _parse_document(FormatHeader, text, self.manifest_file).format
        if format_version > FORMAT:
            raise RunUnreadable(
                f"{self.path} is in run format {format_version}, and this version reads up to {FORMAT}. "
                "Upgrade streamx-lab"
            )
        if format_version < FORMAT:
            fields = json.loads(text)
            try:
                migrate_manifest(fields, self.path)
            except (KeyError, TypeError) as error:
                raise make_unreadable_error(self.manifest_file, repr(error)) from None
            text = json.dumps(fields).encode()
        return _parse_document(RunManifest, text, self.manifest_file)

    def store_migrated_manifest(self) -> None:
        """Rewrite an older run.json in the current format. Call it before writing files that older releases reject."""
        if _parse_document(FormatHeader, _read_bytes(self.manifest_file), self.manifest_file).format < FORMAT:
            write_document(self.manifest_file, self.manifest, durable=True)

    @property
    def spec(self) -> RunSpec:
        """The manifest's spec, with `series.file` set to this directory's copy of the data."""
        spec = self.manifest.spec.with_series(file=str(self.data_file))
        # A signal that has been registered since must not become part of the run's state.
        has_new_signals = spec.plugin_signals is None and get_catalog().signals
        return spec.model_copy(update={"plugin_signals": ()}) if has_new_signals else spec

    def require_known_format(self) -> None:
        """Raise `RunUnreadable` unless the manifest's format is supported. Call it before reading other files."""
        _ = self.manifest

    def require_replayable(self) -> None:
        if self.manifest.attachment:
            raise InputError(
                f"{self.path.name} is an attached run. Its state was in its script, so it cannot be resumed, forked, "
                "diagnosed, inspected or written as a scenario"
            )

    def progress(self) -> RunProgress:
        """Read progress.json."""
        self.require_known_format()
        return _parse_document(RunProgress, _read_bytes(self.progress_file), self.progress_file)

    def read_outlook(self) -> Outlook:
        return _parse_document(Outlook, _read_bytes(self.outlook_file), self.outlook_file)

    def read_log(self) -> list[LogEntry]:
        return [line.root for line in _parse_lines(LogLine, _read_bytes(self.commands_file), self.commands_file)]

    def read_commands(self) -> list[LoggedCommand]:
        """Return every accepted command, in order."""
        return [entry for entry in self.read_log() if isinstance(entry, LoggedCommand)]

    def read_events(self, start_byte: int = 0, stop_byte: int | None = None) -> list[Event]:
        """Return the events between two byte offsets, which are values of `RunProgress.event_bytes`."""
        size = -1 if stop_byte is None else max(stop_byte - start_byte, 0)
        return _parse_lines(Event, _read_bytes(self.events_file, start_byte, size), self.events_file)

    def iter_events(self, start_byte: int = 0, stop_byte: int | None = None) -> Iterator[Event]:
        """Yield what `read_events` returns, without holding all of it in memory."""
        while page := self.read_event_page(start_byte, stop_byte):
            events, start_byte = page
            yield from events

    def read_event_page(self, start_byte: int, stop_byte: int | None) -> tuple[list[Event], int] | None:
        """Return about 256 KiB of the events whose lines start at `start_byte` or later, and the byte after them."""
        try:
            with self.events_file.open("rb") as file:
                if start_byte:
                    file.seek(start_byte - 1)
                    file.readline()
                start_byte = file.tell()
                text = b"".join(file.readlines(_EVENT_PAGE_BYTES))
        except OSError as error:
            raise make_unreadable_error(self.events_file, error) from None
        text = text[: None if stop_byte is None else max(stop_byte - start_byte, 0)]
        events = _parse_lines(Event, text, self.events_file)
        return (events, start_byte + text.rfind(b"\n") + 1) if events else None

    def read_first_events(self, count: int) -> list[Event]:
        return list(islice(self.iter_events(), count))

    def acquire_lock(self, timeout: float = 1.0) -> FileLock:
        """Acquire the writer lock, or raise `RunBusy` after `timeout` seconds. The OS releases it on process exit."""
        lock = FileLock(self.lock_file, thread_local=False)
        try:
            lock.acquire(timeout=timeout)
        except Timeout:
            raise RunBusy(f"{self.path} is being written by another process") from None
        return lock

    def has_writer(self) -> bool:
        if not self.lock_file.exists():
            return False
        try:
            self.acquire_lock(timeout=0).release()
        except RunBusy:
            return True
        except OSError:
            pass  # The directory is read-only.
        return False

    def require_unused(self) -> None:
        """Raise `InputError` if creating a run in this directory would overwrite anything."""
        if self.manifest_file.exists():
            raise InputError(
                f"{self.path} already holds a run. Choose another directory, or continue it with streamx resume"
            )
        replaceable = self._get_own_entries() if self.is_unstarted() else {self.lock_file}
        if self.path.exists() and not (self.path.is_dir() and self._list_entries() <= replaceable):
            raise InputError(f"{self.path} already exists, and is not an empty directory")

    def is_unstarted(self) -> bool:
        """Return whether the creation of a run in this directory is in progress or was interrupted."""
        return self.pending_manifest_file.exists() and not self.manifest_file.exists()

    def remove_temporary_files(self) -> None:
        """Remove the partly written files of a killed writer. The caller holds the lock."""
        for temporary_path in self.path.rglob(".*"):
            if is_temporary_file(temporary_path):
                temporary_path.unlink()

    def require_not_failed(self) -> None:
        try:
            progress = self.progress()
        except RunUnreadable:
            return  # Resuming rewrites progress.json.
        if progress.status == "failed":
            raise InputError(f"this run has failed and cannot be resumed: {progress.error}")

    def make_subdirectories(self) -> None:
        record = (self.telemetry_dir, self.tail_dir, self.samples_dir, self.zoom_dir)
        for directory in (*record, self.checkpoints_dir, self.milestones_dir):
            directory.mkdir(exist_ok=True)

    def remove_unstarted(self, *, keep_directory: bool = False, keep_lock: bool = False) -> None:
        """Remove the files of a run whose creation did not finish."""
        self.remove_temporary_files()
        entries = self._list_entries() & self._get_own_entries() - ({self.lock_file} if keep_lock else set())
        # Remove the pending manifest last, so that the directory is still recognized if this loop is killed.
        for entry in sorted(entries, key=lambda entry: entry == self.pending_manifest_file):
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        if not keep_directory and self.path.exists() and not any(self.path.iterdir()):
            self.path.rmdir()

    def _list_entries(self) -> set[Path]:
        return {entry for entry in self.path.glob("*") if not is_temporary_file(entry)}

    def _get_own_entries(self) -> set[Path]:
        return {path for path in vars(self).values() if isinstance(path, Path)} - {self.path}


def write_document(path: Path, document: BaseModel, *, durable: bool = False) -> None:
    with replace_atomically(path, durable=durable) as temporary_path:
        temporary_path.write_text(document.model_dump_json(indent=2 if durable else None), encoding="utf-8")


def encode_json_lines(documents: Iterable[BaseModel]) -> bytes:
    return "".join(f"{document.model_dump_json()}\n" for document in documents).encode()


def append_lines(path: Path, lines: bytes, *, durable: bool = False) -> None:
    with path.open("ab") as file:
        file.write(lines)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _read_bytes(path: Path, start: int = 0, size: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(start)
            return file.read(size)
    except OSError as error:
        raise make_unreadable_error(path, error) from None


def _parse_document[Document: BaseModel](model: type[Document], text: bytes, path: Path) -> Document:
    try:
        with allow_missing_plugins():
            return model.model_validate_json(text)
    except ValidationError as error:
        raise make_unreadable_error(path, format_validation_errors(error.errors(include_input=False))) from None


def _parse_lines[Document: BaseModel](model: type[Document], text: bytes, path: Path) -> list[Document]:
    # Text after the last newline is a line that a crash truncated. It was never acknowledged.
    return [_parse_document(model, line, path) for line in text.split(b"\n")[:-1]]
