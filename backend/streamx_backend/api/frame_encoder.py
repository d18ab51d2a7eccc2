"""Encodes a view of a run's telemetry as binary frames, each with only the data that the viewer does not have yet."""

import struct
from dataclasses import dataclass

import numpy as np

from streamx_core.protocol.messages import FrameHeader, View
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.buckets import COUNT
from streamx_core.store.folder import RunFolder
from streamx_core.store.samples import Samples
from streamx_core.store.schemas import RunProgress
from streamx_core.store.telemetry import Telemetry


@dataclass(frozen=True)
class Span:
    """The recorded part of a view: buckets of `width` steps, from bucket index `first` up to step `stop`."""

    width: int
    first: int
    stop: int


def compute_span(view: View, step: int, grain: int) -> Span:
    """Return the span of `view` for a run at `step` that stores one row per `grain` steps."""
    if view.last is not None:
        # Allows for a partial bucket at each end, so that the width stays constant as the window slides.
        length = min(view.last, step)
        width = _find_min_width(view.buckets - (length > view.buckets or grain > 1), 0, length, grain)
        return Span(width, (step - length) // width, step)
    stop = step if view.stop is None else view.stop
    width = _find_min_width(view.buckets, view.start, stop, grain)
    return Span(width, view.start // width, min(_count_buckets(stop, width) * width, step))


def _count_buckets(step: int, width: int) -> int:
    """Return the number of buckets of `width` steps that cover the steps before `step`."""
    return -(-step // width)


def _find_min_width(buckets: int, start: int, stop: int, grain: int) -> int:
    """Return the smallest width `grain` × 2ⁿ at which `buckets` buckets cover the steps from `start` to `stop`."""
    width = grain
    while _count_buckets(stop, width) - start // width > buckets:
        width *= 2
    return width


class FrameEncoder:
    """Encodes the frames of one viewer, and tracks what has been sent to it."""

    def __init__(self, directory: RunFolder) -> None:
        self._directory = directory
        self._zoom = ZoomReader(Telemetry(directory))
        self.series = self._zoom.series
        self._last_sent: tuple[View, Span, RunProgress] | None = None

    def has_new_data(self, view: View, progress: RunProgress) -> bool:
        if self._last_sent is None:
            return True
        old_view, _, old_progress = self._last_sent
        return view is not old_view or (progress.step, progress.samples) != (old_progress.step, old_progress.samples)

    def encode_frame(self, number: int, view: View, progress: RunProgress) -> bytes:
        span = compute_span(view, progress.step, self._zoom.grain)
        first_unsent = self._find_first_unsent_bucket(view, span, progress)
        first = span.first if first_unsent is None else first_unsent
        count = max(_count_buckets(span.stop, span.width) - first, 0)
        start = first * span.width
        buckets = self._zoom.read_buckets(start, span.stop, span.width) if count else np.empty((0, 0, COUNT))
        samples = Samples(self._directory, progress.sample_sizes).read_last_per_bucket(
            progress.samples, first, count, span.width, lead_in=first_unsent is None
        )
        self._last_sent = (view, span, progress)
        header = FrameHeader(
            frame=number,
            view=view.view,
            reset=first_unsent is None,
            width=span.width,
            first=first,
            count=count,
            sample_count=len(samples["step"]),
            sample_sizes=progress.sample_sizes,
            step=progress.step,
            time=progress.time,
            picture=progress.picture,
        )
        header_json = header.model_dump_json().encode()
        header_json += b" " * (-(4 + len(header_json)) % 8)
        return b"".join(
            [
                struct.pack("<I", len(header_json)),
                header_json,
                samples["step"].astype("<f8").tobytes(),
                buckets[..., :COUNT].transpose(1, 2, 0).astype("<f4").tobytes(),
                *(samples[name].astype("<f4").tobytes() for name in progress.sample_sizes),
            ]
        )

    def _find_first_unsent_bucket(self, view: View, span: Span, progress: RunProgress) -> int | None:
        """Return the index of the first bucket to send, or None if the viewer must discard its data."""
        if self._last_sent is None:
            return None
        old_view, old_span, old_progress = self._last_sent
        same_shape = (
            view is old_view and span.width == old_span.width and progress.sample_sizes == old_progress.sample_sizes
        )
        if not same_shape or old_span.stop > span.stop or old_span.stop < span.first * span.width:
            return None
        return old_span.stop // span.width
