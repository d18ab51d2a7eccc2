"""Advances a run in real time and records it. The server's workers and `streamx train` share this code.

The caller calls `RunDriver.run_iteration` in a loop, and handles commands or signals between the calls.

- A *block* is the steps of one `Run.advance` call, which cannot be interrupted. Its size adapts to a target duration.
- An *iteration* runs blocks for up to `ITERATION_SECONDS`, and writes them to the run's directory.
- The *pace* is the user's limit in steps per second, or None for full speed.
- A *checkpoint* is a saved state from which the run can be resumed or forked by replaying the later steps. Old
  checkpoints are pruned, except for the permanent ones, which are stored as *milestones*.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamx_core.config.validation import MAX_STEP
from streamx_core.errors import RunFailed
from streamx_core.limits import describe_low_disk_space
from streamx_core.protocol.block import Block
from streamx_core.store.recording import Recording
from streamx_core.store.telemetry import concatenate_columns

ITERATION_SECONDS = 0.015
# The target duration of a block in an interactive run. Pending requests are checked between blocks.
INTERACTIVE_BLOCK_SECONDS = 0.003
# An interactive run publishes its steps to readers after every iteration, and any other run at this interval.
PUBLISH_INTERVAL_SECONDS = 0.1

# The minimum compute time between checkpoints and between milestones. They bound the replay that is needed to resume
# a run, and to fork an old step of a long run.
CHECKPOINT_INTERVAL_SECONDS = 0.1
MILESTONE_INTERVAL_SECONDS = 15.0
# Large checkpoints are saved less often, to stay below these write rates.
_MAX_CHECKPOINT_BYTES_PER_SECOND = 10e6
_MAX_MILESTONE_BYTES_PER_SECOND = 50e3
# Syncing a checkpoint blocks the run's other writes. So the checkpoint interval is also at least this multiple of the
# duration of the previous save, up to the maximum below.
_SLOW_DISK_INTERVAL_FACTOR = 5.0
_MAX_SLOW_DISK_INTERVAL_SECONDS = 2.0

# A paced run that has fallen behind makes up for at most this much lost time.
_MAX_CATCH_UP_SECONDS = 0.25
_SPEED_WINDOW_SECONDS = 1.0


class RunDriver:
    """Decides when the run of `recording` steps, and when it is published and checkpointed.

    The driver runs no steps beyond `stop_step`. Passing `has_pending_request` makes the run interactive: its blocks
    are short, and an iteration ends as soon as that function returns True.
    """

    def __init__(
        self, recording: Recording, stop_step: int = MAX_STEP, has_pending_request: Callable[[], bool] | None = None
    ) -> None:
        self._recording, self._run, self._stop_step = recording, recording.run, stop_step
        self._has_pending_request = has_pending_request
        self._target_block_seconds = INTERACTIVE_BLOCK_SECONDS if has_pending_request else ITERATION_SECONDS
        self._block_step_count = 1
        self._is_stepping = False
        self._published_at = -math.inf
        # These count down in compute time, so a slowly paced run saves rarely.
        self._seconds_to_checkpoint = CHECKPOINT_INTERVAL_SECONDS
        self._seconds_to_milestone = MILESTONE_INTERVAL_SECONDS
        # A token bucket enforces the pace: tokens accrue at `_pace` per second, and each step consumes one.
        self._pace: float | None = None
        self._token_count = 0.0
        self._refilled_at = 0.0
        self._speed_samples: deque[tuple[float, int]] = deque()  # (time, step)

    @property
    def speed(self) -> float:
        """Steps per second over about the last `_SPEED_WINDOW_SECONDS`."""
        if not self._speed_samples:
            return 0.0
        (first_time, first_step), (last_time, last_step) = self._speed_samples[0], self._speed_samples[-1]
        return (last_step - first_step) / (last_time - first_time) if last_time > first_time else 0.0

    def run_iteration(self) -> float:
        """Run and record the steps that are due, and return the seconds to wait before the next call.

        The result is infinite if the run is paused, has ended or is at `stop_step`.
        """
        start_time = time.monotonic()
        self._pause_if_disk_space_is_low()
        max_steps = self._refill_tokens(start_time)
        if blocks := self._run_blocks(max_steps, deadline=start_time + ITERATION_SECONDS):
            self._record_blocks(blocks, start_time)
        if self._count_runnable_steps() == 0:
            self._pace = None  # Resets the token bucket, so that no tokens accrue during a pause.
            self._speed_samples.clear()
            return math.inf
        if self._pace is None or self._token_count >= 1:
            return 0.0
        seconds_to_next_step = (1 - self._token_count) / self._pace
        return max(start_time + max(ITERATION_SECONDS, seconds_to_next_step) - time.monotonic(), 0.0)

    def get_progress_marker(self) -> tuple[int, ...] | None:
        """Return a value that changes with each step, or None outside `monitor_for_hangs`.

        The watchdog thread polls this, and treats a value that stays constant as a hung environment.
        """
        return self._run.get_progress_marker() if self._is_stepping else None

    @contextmanager
    def monitor_for_hangs(self) -> Iterator[None]:
        """Mark code that steps the environment, during which the watchdog expects progress."""
        self._is_stepping = True
        try:
            yield
        finally:
            self._is_stepping = False

    def _count_runnable_steps(self) -> int:
        """Return the number of steps before the run pauses, ends or reaches `stop_step`."""
        return min(self._run.runnable_steps, self._stop_step - self._run.step)

    def _pause_if_disk_space_is_low(self) -> None:
        """Pause the run while there is still space for a final checkpoint."""
        if self._count_runnable_steps() and (message := describe_low_disk_space(self._recording.directory.path)):
            self._recording.pause_with_reason(f"{message}. Nothing is lost: free some space, and resume the run")

    def _refill_tokens(self, now: float) -> int:
        """Add the tokens accrued up to the time `now`, and return the number of steps that the pace allows."""
        pace = self._run.controls.pace
        if pace is None:
            self._pace = None
            return MAX_STEP
        # A new pace starts with one token.
        token_count = self._token_count + (now - self._refilled_at) * pace if pace == self._pace else 1.0
        self._token_count = min(token_count, 1 + _MAX_CATCH_UP_SECONDS * pace)
        self._pace, self._refilled_at = pace, now
        return int(self._token_count)

    def _run_blocks(self, max_steps: int, deadline: float) -> list[Block]:
        """Run up to `max_steps` steps, until about the time `deadline`, and return their telemetry."""
        blocks: list[Block] = []
        while requested_steps := min(max_steps, self._count_runnable_steps(), self._block_step_count):
            start_time = time.monotonic()
            try:
                with self.monitor_for_hangs():
                    # The agent's change detector ends the block, since a command may wait for it to pause the run.
                    block = self._run.advance(requested_steps, stop_on_detection=True)
            except RunFailed as failure:
                # The run is now marked as failed. The steps before the failure are still recorded.
                return [*blocks, failure.block]
            end_time = time.monotonic()
            seconds, step_count = end_time - start_time, block.steps
            blocks.append(block)
            self._adapt_block_size(step_count, seconds)
            self._seconds_to_checkpoint -= seconds
            self._seconds_to_milestone -= seconds
            self._token_count -= step_count
            max_steps -= step_count
            # Another block would miss the deadline, or a scheduled command has changed the pace.
            if end_time + seconds > deadline or self._run.controls.pace != self._pace:
                break
            if self._has_pending_request and self._has_pending_request():
                break
        return blocks

    def _adapt_block_size(self, step_count: int, seconds: float) -> None:
        """Scale the block size towards the target duration, given a block of `step_count` steps that took `seconds`.

        The size at most doubles. A partial block that was fast is ignored, as it says little about a full one.
        """
        if step_count == self._block_step_count or seconds > self._target_block_seconds:
            self._block_step_count = max(1, int(step_count * min(self._target_block_seconds / max(seconds, 1e-9), 2.0)))

    def _record_blocks(self, blocks: list[Block], now: float) -> None:
        """Write `blocks`, and publish them if due at the time `now`. After publishing, save a checkpoint if due."""
        self._recording.write(
            Block(concatenate_columns(blocks), concatenate_columns([block.samples for block in blocks]))
        )
        self._add_speed_sample()
        is_interactive = self._has_pending_request is not None
        if is_interactive or self._count_runnable_steps() == 0 or now >= self._published_at + PUBLISH_INTERVAL_SECONDS:
            self._recording.publish(self.speed)
            self._published_at = now
            if self._seconds_to_checkpoint <= 0:
                self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        """Save a checkpoint, as a milestone if one is due, and schedule the next."""
        slow_disk_interval = min(
            self._recording.last_checkpoint_duration * _SLOW_DISK_INTERVAL_FACTOR, _MAX_SLOW_DISK_INTERVAL_SECONDS
        )
        is_milestone = self._seconds_to_milestone <= 0
        byte_count = self._recording.save_checkpoint(milestone=is_milestone)
        self._seconds_to_checkpoint = max(
            CHECKPOINT_INTERVAL_SECONDS, byte_count / _MAX_CHECKPOINT_BYTES_PER_SECOND, slow_disk_interval
        )
        if is_milestone:
            self._seconds_to_milestone = max(MILESTONE_INTERVAL_SECONDS, byte_count / _MAX_MILESTONE_BYTES_PER_SECOND)

    def _add_speed_sample(self) -> None:
        now = time.monotonic()
        self._speed_samples.append((now, self._run.step))
        while len(self._speed_samples) > 2 and self._speed_samples[1][0] < now - _SPEED_WINDOW_SECONDS:
            self._speed_samples.popleft()
