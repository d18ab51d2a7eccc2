"""Samples: per-dimension measurements taken at intervals. Each has one array file, and step.bin has their steps."""

from collections.abc import Mapping

import numpy as np

from streamx_core.protocol.block import Columns
from streamx_core.store.files import RowFile
from streamx_core.store.folder import RunFolder


class Samples:
    def __init__(self, directory: RunFolder, sizes: Mapping[str, int]) -> None:
        self.sizes = dict(sizes)
        self._files = {"step": RowFile(directory.samples_dir / "step.bin", np.int64)} | {
            name: RowFile(directory.samples_dir / f"{name}.bin", np.float32, (size,)) for name, size in sizes.items()
        }

    def write(self, start: int, samples: Columns) -> None:
        with np.errstate(over="ignore"):
            for name, file in self._files.items():
                file.write(start, samples[name])

    def read(self, start: int, stop: int) -> Columns:
        """Return the samples with indices in [`start`, `stop`). These are sample indices, not steps."""
        return {name: file.read(start, stop) for name, file in self._files.items()}

    def count_stored(self) -> int:
        """Return the number of samples on the disk, published or not."""
        return len(self._files["step"])

    def copy_from(self, source: Samples, count: int) -> None:
        for name, file in self._files.items():
            file.copy_from(source._files[name], count)

    def read_last_per_bucket(
        self, sample_count: int, first_bucket: int, count: int, width: int, *, lead_in: bool
    ) -> Columns:
        """Return the last sample in each of `count` buckets of `width` steps, starting at `first_bucket`.

        Only the first `sample_count` samples are considered, and empty buckets are skipped. With `lead_in`, the last
        sample before the first bucket is included.
        """
        edges = np.searchsorted(
            self._files["step"].map_rows(sample_count), np.arange(first_bucket, first_bucket + count + 1) * width
        )
        if lead_in:
            edges = np.concatenate([[0], edges])
        indices = edges[1:][edges[1:] > edges[:-1]] - 1
        return {name: file.read_indices(indices) for name, file in self._files.items()}

    def sync(self) -> None:
        for file in self._files.values():
            file.sync()
