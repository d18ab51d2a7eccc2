"""Freezes declared state, whatever code writes it: each step works on the state, and then discards its changes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamx_core.compiled.pointers import as_int64_pointer, copy_bytes
from streamx_core.compiled.struct import Struct


class FrozenState(Struct):
    """A step still counts in its own update. Otherwise a weight with no statistics would be divided by ε alone."""

    def __init__(self) -> None:
        self.count = self.table_address = 0
        """The table has the address of each array, that of its copy, and its size."""

    def set_arrays(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Freeze `arrays`, which must be contiguous, and no others."""
        copies = [np.empty_like(array) for array in arrays]
        rows = [(array.ctypes.data, copy.ctypes.data, array.nbytes) for array, copy in zip(arrays, copies, strict=True)]
        table = np.array(rows, np.int64)
        self.count, self.table_address, self._owners = len(rows), table.ctypes.data, (table, arrays, copies)

    def save_copy(self) -> None:
        table = as_int64_pointer(self.table_address)
        for index in range(0, 3 * self.count, 3):
            copy_bytes(table[index + 1], table[index], table[index + 2])

    def restore_copy(self) -> None:
        table = as_int64_pointer(self.table_address)
        for index in range(0, 3 * self.count, 3):
            copy_bytes(table[index], table[index + 1], table[index + 2])
