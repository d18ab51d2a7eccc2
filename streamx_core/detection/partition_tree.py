"""A k-d tree that partitions the observation space into cells, more finely where the agent spends more steps."""

import numpy as np

from streamx_core.compiled.struct import Doubles, Struct

MAX_CELLS = 128

# The visits needed for a split double every few cells, so that the tree keeps growing through a long run.
_SPLIT_VISITS_PER_INPUT, _CELLS_PER_DOUBLING = 20, 8


class PartitionTree(Struct):
    """An entry of `children` is a node index, or ~n for cell n. Node 0 only points to the root."""

    def __init__(self) -> None:
        self.cell_count = 1
        self.dimension = np.zeros(MAX_CELLS, np.int64)
        self.threshold = np.zeros(MAX_CELLS)
        self.children = np.zeros((MAX_CELLS, 2), np.int64)
        self.children[0, 0] = ~0
        self.visits = np.zeros(MAX_CELLS)

    def find_cell(self, values: Doubles) -> int:
        node = self.children[0, 0]
        while node > 0:
            node = self.children[node, int(values[self.dimension[node]] > self.threshold[node])]
        return int(~node)

    def add_visits(self, visits: Doubles) -> None:
        self.visits[: len(visits)] += visits

    def find_cell_to_split(self, input_count: int) -> int | None:
        """Return the most visited cell if it is due to be split."""
        cell = int(self.visits.argmax())
        is_due = self.visits[cell] > _SPLIT_VISITS_PER_INPUT * input_count * 2 ** (
            self.cell_count / _CELLS_PER_DOUBLING
        )
        return cell if is_due and self.cell_count < MAX_CELLS else None

    def split_cell(self, cell: int, dimension: int, threshold: float) -> int:
        """Move the part of `cell` above `threshold` in `dimension` to a new cell, and return its index."""
        new_cell = self.cell_count
        self.children[self.children == ~cell] = new_cell
        self.children[new_cell] = (~cell, ~new_cell)
        self.dimension[new_cell] = dimension
        self.threshold[new_cell] = threshold
        self.visits[cell], self.cell_count = 0, new_cell + 1
        return new_cell
