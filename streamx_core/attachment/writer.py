"""The thread that does all of an attached run's file access, so that the loop never waits for a file."""

import logging
import shutil
import threading
import time
from array import array
from collections import deque
from itertools import groupby
from pathlib import Path

import numpy as np

from streamx_core.config.events import Event
from streamx_core.config.regimes import BASE
from streamx_core.protocol.block import Columns
from streamx_core.protocol.messages import Status
from streamx_core.store.aggregates import ZoomReader, ZoomWriter
from streamx_core.store.folder import RunFolder, append_lines, encode_json_lines, write_document
from streamx_core.store.inbox import Inbox, Reply
from streamx_core.store.schemas import LoggedCommand, Outlook, RunManifest, RunProgress
from streamx_core.store.telemetry import Telemetry, TelemetryWriter

MAX_QUEUED_ROWS = 32_768
PUBLISH_INTERVAL_SECONDS = 0.1
HEARTBEAT_INTERVAL_SECONDS = 1.0
_POLL_INTERVAL_SECONDS = 0.05
_SPEED_SAMPLE_COUNT = 10


class AttachedWriter:
    """The loop's thread appends to the queues and assigns the public attributes. Neither needs a lock."""

    def __init__(self, path: Path, manifest: RunManifest, outlook: Outlook) -> None:
        self.manifest, self.outlook = manifest, outlook
        self.status: Status = "running"
        self.regime, self.pace = BASE, manifest.spec.pace
        self.rows: deque[array[float]] = deque()
        """One per step, in the order of `manifest.signals`. A row lacks the signals that were added after it."""
        self.messages: deque[LoggedCommand | Event | tuple[str, Reply]] = deque()
        """A reply is sent once the entries before it are on disk."""
        self.requests: deque[tuple[str, bytes]] = deque()
        self.wake_loop, self.wake_writer = threading.Event(), threading.Event()
        self.has_failed = False
        self._error: str | None = None
        self._directory = directory = RunFolder(path)
        self._inbox = Inbox(directory)
        self._step = self._command_count = self._event_bytes = 0
        self._published_at, self._last_step_time = 0.0, time.time()
        self._speed_samples: deque[tuple[float, int]] = deque(maxlen=_SPEED_SAMPLE_COUNT)
        self._written_manifest: RunManifest | None = None
        self._written_outlook: Outlook | None = None
        self._written_status: Status = self.status

        directory.require_unused()
        path.mkdir(parents=True, exist_ok=True)
        self._lock = directory.acquire_lock(timeout=0)
        try:
            directory.require_unused()
            directory.remove_unstarted(keep_directory=True, keep_lock=True)
            write_document(directory.pending_manifest_file, manifest)
            for subdirectory in (directory.telemetry_dir, directory.tail_dir, directory.zoom_dir, directory.inbox_dir):
                subdirectory.mkdir()
            directory.commands_file.touch()
            directory.events_file.touch()
            self._open_layout(manifest)
            self._write_progress(self.status)
            self._publish()
            directory.pending_manifest_file.unlink()
        except BaseException:
            self._lock.release()
            raise
        self._thread = threading.Thread(target=self._run, name="streamx-writer", daemon=True)
        self._thread.start()

    def wait_for_capacity(self) -> None:
        """Block while the queue of rows is full, which bounds memory if the loop outruns the disk."""
        while len(self.rows) >= MAX_QUEUED_ROWS and not self.has_failed:
            self.wake_writer.set()
            time.sleep(0.001)
        if self.has_failed:
            self.rows.clear()
            self.messages.clear()

    def close(self, error: str | None) -> None:
        self._error, self.status = error, "failed" if error else "finished"
        self.wake_writer.set()
        self._thread.join()

    def _run(self) -> None:
        try:
            while self._written_status in ("running", "paused"):
                is_urgent = self.wake_writer.wait(_POLL_INTERVAL_SECONDS)
                self.wake_writer.clear()
                self.requests.extend(self._inbox.take_requests())
                if self.requests:
                    self.wake_loop.set()
                interval = PUBLISH_INTERVAL_SECONDS if self.rows else HEARTBEAT_INTERVAL_SECONDS
                if is_urgent or time.monotonic() >= self._published_at + interval:
                    self._publish()
            self._telemetry.drop_tail(self._step)
            self._remove_old_layouts(keep_count=1)
        except Exception as error:
            logging.getLogger("streamx").warning(
                "%s can no longer be recorded, and the script continues without it: %s", self._directory.path, error
            )
        finally:
            self.has_failed = self._written_status in ("running", "paused")
            self.wake_loop.set()
            self._lock.release()

    def _publish(self) -> None:
        # The loop keeps running, so each is taken before what it refers to: a reply, its status, the rows, the columns.
        messages = [self.messages.popleft() for _ in range(len(self.messages))]
        status = self.status
        if status in ("finished", "failed"):
            messages += self.messages
        rows = [self.rows.popleft() for _ in range(len(self.rows))]
        manifest, outlook, directory = self.manifest, self.outlook, self._directory

        if len(manifest.signals) != len(self._telemetry.signals):
            # The new layout is rebuilt from the Parquet parts.
            self._table_writer.flush_parquet()
            self._open_layout(manifest)
        if rows:
            columns = self._convert_rows(rows)
            self._table_writer.write(columns)
            self._zoom_writer.write(columns)
            self._step, self._last_step_time = self._step + len(rows), time.time()
        if status in ("finished", "failed"):
            self._table_writer.flush_parquet()
        if commands := [message for message in messages if isinstance(message, LoggedCommand)]:
            append_lines(directory.commands_file, encode_json_lines(commands), durable=True)
            self._command_count += len(commands)
        if lines := encode_json_lines(message for message in messages if isinstance(message, Event)):
            append_lines(directory.events_file, lines)
            self._event_bytes += len(lines)
        if outlook is not self._written_outlook:
            write_document(directory.outlook_file, outlook)
        if manifest is not self._written_manifest:
            write_document(directory.manifest_file, manifest, durable=True)
            # A reader may still be using the previous layout.
            self._remove_old_layouts(keep_count=2)
        self._write_progress(status)
        self._written_manifest, self._written_outlook, self._written_status = manifest, outlook, status
        for message in messages:
            if isinstance(message, tuple):
                self._inbox.send_reply(*message)

    def _open_layout(self, manifest: RunManifest) -> None:
        self._directory.manifest = manifest
        self._telemetry = telemetry = Telemetry(self._directory)
        for parent in (self._directory.tail_dir, self._directory.zoom_dir):
            (parent / telemetry.layout).mkdir()
        self._table_writer = TelemetryWriter(telemetry, self._step, lambda task: task())
        self._zoom_writer = ZoomWriter(ZoomReader(telemetry), self._step, None)

    def _remove_old_layouts(self, keep_count: int) -> None:
        for parent in (self._directory.tail_dir, self._directory.zoom_dir):
            for path in sorted(parent.glob("*-signals"))[:-keep_count]:
                shutil.rmtree(path, ignore_errors=True)

    def _convert_rows(self, rows: list[array[float]]) -> Columns:
        signals, start = self._telemetry.signals, 0
        table = np.full((len(signals), len(rows)), np.nan)
        for width, group in groupby(rows, len):
            values = np.frombuffer(b"".join(group)).reshape(-1, width)
            table[:width, start : start + len(values)] = values.T
            start += len(values)
        with np.errstate(over="ignore"):
            columns = {signal.name: values.astype(signal.dtype) for signal, values in zip(signals, table, strict=True)}
        return columns | {"step": np.arange(self._step, self._step + len(rows))}

    def _write_progress(self, status: Status) -> None:
        """The file's modification time is also the script's heartbeat."""
        self._published_at = now = time.monotonic()
        if status != "running":
            self._speed_samples.clear()
        self._speed_samples.append((now, self._step))
        first_time, first_step = self._speed_samples[0]
        progress = RunProgress(
            status=status,
            step=self._step,
            steps=max(self.manifest.spec.steps, self._step),
            regime=self.regime,
            pace=self.pace,
            speed=(self._step - first_step) / (now - first_time) if now > first_time else 0.0,
            compiling=False,
            error=self._error if status == "failed" else None,
            time=self._last_step_time,
            commands=self._command_count,
            event_bytes=self._event_bytes,
            samples=0,
            sample_sizes={},
            picture=None,
        )
        write_document(self._directory.progress_file, progress)
