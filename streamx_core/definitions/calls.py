"""The engine's side of a definition that is compiled separately: what its hooks run."""

from typing import Any

import numpy as np

from streamx_core.compiled.hooks import Hook
from streamx_core.compiled.pointers import as_float32_pointer, as_float64_pointer
from streamx_core.compiled.struct import Arrays, Struct, refer_to
from streamx_core.definitions.base import Definition
from streamx_core.definitions.interpreted import make_hook


class SignalCopier(Struct):
    """Copies each of `sources` to the one of `targets` with its name, if any. All are views of single numbers."""

    def __init__(self, sources: Arrays, targets: Arrays) -> None:
        self._targets = {name: targets[name] for name in sources if name in targets}
        rows = [(sources[name].ctypes.data, view.ctypes.data, view.itemsize) for name, view in self._targets.items()]
        self.table = refer_to(np.array(rows, np.int64).ravel())

    def copy_signals(self) -> bool:
        table = self.table
        for index in range(0, len(table), 3):
            value = as_float64_pointer(table[index])[0]
            if table[index + 2] == 4:
                as_float32_pointer(table[index + 1])[0] = value
            else:
                as_float64_pointer(table[index + 1])[0] = value
        return False

    def clear_targets(self) -> None:
        for target in self._targets.values():
            target[...] = np.nan


class DefinitionCalls(Struct):
    """The base class of the structs whose methods are hooks.

    `definition` must be packed. Its signals are named with `prefix`, and copied to `signal_targets`.
    """

    def __init__(self, definition: Definition, prefix: str, signal_targets: Arrays) -> None:
        self.definition: Any = refer_to(definition)
        self.copier = SignalCopier(definition.get_signal_views(prefix), signal_targets)

    def get_episode_hooks(self) -> list[Hook]:
        has_hook = self.definition.overrides("on_episode_start")
        return [make_hook(self.start_episode, self.definition)] if has_hook else []

    def start_episode(self) -> bool:
        self.definition.on_episode_start()
        return False
