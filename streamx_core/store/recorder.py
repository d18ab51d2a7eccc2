"""Writes blocks of steps into a run directory: telemetry, zoom levels and samples."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from streamx_core.config.signals import SAMPLES
from streamx_core.protocol.block import Block
from streamx_core.store.aggregates import ZoomReader, ZoomWriter
from streamx_core.store.checkpoints import RecordPosition
from streamx_core.store.folder import RunFolder
from streamx_core.store.samples import Samples
from streamx_core.store.summaries import Summaries, SummaryWriter
from streamx_core.store.telemetry import Telemetry, TelemetryWriter, WriteTask

_MAX_PENDING_TASKS = 16


class BackgroundWriter:
    """Runs slow writes in order on another thread, so that steps and commands do not wait for the disk."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "background-writer")
        self._pending: deque[Future[None]] = deque()

    def submit(self, task: WriteTask) -> None:
        """Queue `task`. Blocks while the queue is full, and raises the error of any earlier task."""
        while self._pending and (self._pending[0].done() or len(self._pending) >= _MAX_PENDING_TASKS):
            self._pending.popleft().result()
        self._pending.append(self._executor.submit(self._run_after, self._pending[-1] if self._pending else None, task))

    def wait(self) -> None:
        while self._pending:
            self._pending.popleft().result()

    def cancel(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _run_after(self, previous: Future[None] | None, task: WriteTask) -> None:
        # A checkpoint implies that all earlier writes succeeded, so no task runs after a failure.
        if previous is not None:
            previous.result()
        task()


class Recorder:
    """Appends blocks to the record in `directory`, starting at `position`."""

    def __init__(self, directory: RunFolder, position: RecordPosition, background: BackgroundWriter) -> None:
        self.telemetry = Telemetry(directory)
        zoom = ZoomReader(self.telemetry)
        self._directory, self._background, self._is_coarse = directory, background, zoom.grain > 1
        self._table_writer = (
            SummaryWriter(Summaries(zoom), position.step, background.submit)
            if self._is_coarse
            else TelemetryWriter(self.telemetry, position.step, background.submit)
        )
        self._zoom_writer = ZoomWriter(zoom, position.step, position.partial_row)
        self.samples = Samples(directory, {})
        self.sample_count = position.sample_count

    def get_position(self, command_count: int) -> RecordPosition:
        return RecordPosition(
            self._table_writer.step,
            command_count,
            self.sample_count,
            self._zoom_writer.partial_row if self._is_coarse else None,
        )

    def write(self, block: Block) -> None:
        if block.steps:
            self.telemetry.add_missing_columns(block)
            self._zoom_writer.write(block)
            self._table_writer.write(block)
        if not self.samples.sizes:
            sizes = {name: block.samples[name].shape[1] for name in SAMPLES if name in block.samples}
            self.samples = Samples(self._directory, sizes)
            # Raise if a file is truncated, because writing past its end would fill the gap with zeros.
            self.samples.read(max(self.sample_count - 1, 0), self.sample_count)
        if new_count := len(block.samples["step"]):
            self.samples.write(self.sample_count, block.samples)
            self.sample_count += new_count

    def publish_partial_row(self) -> None:
        """Make the incomplete last row readable. A replay must not call it: the stored row may have more steps."""
        if self._is_coarse:
            self._zoom_writer.write_partial_row()

    def flush_parquet(self) -> None:
        """Schedule the writing of all steps so far to Parquet."""
        self.publish_partial_row()
        self._table_writer.flush_parquet()

    def sync(self) -> None:
        """Schedule an fsync of everything written so far."""
        if isinstance(self._table_writer, TelemetryWriter):
            self._table_writer.sync()
        self._background.submit(self._zoom_writer.sync)
        self._background.submit(self.samples.sync)
