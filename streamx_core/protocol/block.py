"""The telemetry of consecutive steps."""

from typing import Any

from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]


class Block(Columns):
    """A dict from signal name to a NumPy array with one value per step.

    `samples` holds the less frequent, per-dimension measurements: `samples["step"]` has k sorted entries, each the
    step before which a sample was taken, and every other array is k × dimensions. A step repeats around a command.
    """

    def __init__(self, columns: Columns, samples: Columns) -> None:
        super().__init__(columns)
        self.samples = samples

    @property
    def steps(self) -> int:
        return len(self["step"])
