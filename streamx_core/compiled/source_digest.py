"""The digest of the code that a kernel is compiled from: the part of its cache key that Numba does not provide.

It follows names from the entry point through the functions in memory, so it covers helpers in any file, and ignores
docstrings, comments and unreachable code.
"""

import hashlib
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from inspect import CO_HAS_DOCSTRING, getmembers, isfunction
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.extending import _Intrinsic

from streamx_core.compiled.struct import StructLayout

_ENGINE_PACKAGE = __name__.partition(".")[0]
# Identified by name alone, since the cache key has their versions.
_LIBRARIES = {"numba", "llvmlite", "numpy", *sys.stdlib_module_names} - {"__main__"}


def compute_source_digest(layout: StructLayout, method: Callable[..., Any]) -> str:
    """Return a digest of `method` and of every function and constant that it can reach in a struct of `layout`."""
    walker = _CodeWalker(layout)
    walker.add_value(method)
    return walker.digest.hexdigest()


def summarize_code(functions: Iterable[object]) -> tuple[str, frozenset[str]]:
    """Return a digest of `functions` and all that they reach by name, and every name that this code looks up."""
    walker = _CodeWalker(None)
    walker.add_value(list(functions))
    return walker.digest.hexdigest()[:16], frozenset(walker.names)


def is_user_code(definition: Any) -> bool:
    """Return whether a function, class or module is from neither the engine nor the libraries that it compiles."""
    return is_user_module(_get_package(definition))


def is_user_module(name: str | None) -> bool:
    return (package := (name or "").partition(".")[0]) not in _LIBRARIES and package != _ENGINE_PACKAGE


def _get_package(definition: Any) -> str:
    module_name = definition.__name__ if isinstance(definition, ModuleType) else definition.__module__
    return (module_name or "").partition(".")[0]


@cache
def hash_source_file(filename: str) -> str:
    """Call it first when the file is imported, or a later edit would be attributed to the old code in memory."""
    # Code typed at a prompt has no file, so no cached kernel is valid for it.
    return hashlib.sha256(Path(filename).read_bytes()).hexdigest() if Path(filename).is_file() else uuid.uuid4().hex


class _CodeWalker:
    def __init__(self, layout: StructLayout | None) -> None:
        self.digest, self.names = hashlib.sha256(), set[str]()
        self._unvisited_methods: dict[str, list[FunctionType]] = {}
        for cls in dict.fromkeys(_iter_classes(layout) if layout else ()):
            for name, method in getmembers(cls, isfunction):
                self._unvisited_methods.setdefault(name, []).append(method)
        self._visit_order: dict[object, int] = {}

    def add_value(self, value: object, attribute_names: tuple[str, ...] = ()) -> None:
        """`attribute_names` are those that the referring code may look up on `value`, if it is a module or class."""
        if isinstance(value, _Intrinsic):
            # Its module also registers types and operators, which no name leads to.
            self._add_text(hash_source_file(value.__wrapped__.__code__.co_filename))
        value = getattr(value, "__wrapped__", value)
        if isinstance(value, ModuleType | type | FunctionType):
            self._add_definition(value, attribute_names)
        elif isinstance(value, CodeType):
            self._add_code(value)
        elif isinstance(value, np.ndarray):
            self._add_text((value.dtype, value.shape, value.tobytes()))
        elif isinstance(value, tuple | list | Mapping):
            self._add_text((type(value).__name__, getattr(value, "_fields", ()), len(value)))
            for item in value.items() if isinstance(value, Mapping) else value:
                self.add_value(item, attribute_names)
        else:
            self._add_text(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)

    def _add_text(self, value: object) -> None:
        self.digest.update(f"{value!r}\0".encode())

    def _is_first_visit(self, key: object) -> bool:
        is_first = key not in self._visit_order
        self._add_text(self._visit_order.setdefault(key, len(self._visit_order)))
        return is_first

    def _add_definition(self, definition: Any, attribute_names: tuple[str, ...]) -> None:
        if _get_package(definition) in _LIBRARIES:
            self._add_text(
                (getattr(definition, "__module__", ""), getattr(definition, "__qualname__", definition.__name__))
            )
        elif not isfunction(definition):
            for name in attribute_names:
                if hasattr(definition, name) and self._is_first_visit((definition, name)):
                    self.add_value(getattr(definition, name), attribute_names)
        elif self._is_first_visit(definition):
            self._add_function(definition)

    def _add_function(self, function: FunctionType) -> None:
        names = tuple(dict.fromkeys(iter_names(function.__code__)))
        self.names.update(names)
        self._add_code(function.__code__)
        self.add_value([function.__defaults__, function.__kwdefaults__])
        self.add_value([cell.cell_contents for cell in function.__closure__ or ()], names)
        self.add_value({name: function.__globals__[name] for name in names if name in function.__globals__}, names)
        # The type of a receiver is not known here, so a name stands for the method of that name in every struct.
        for name in names:
            for method in self._unvisited_methods.pop(name, ()):
                self.add_value(method)

    def _add_code(self, code: CodeType) -> None:
        self._add_text((code.co_code, code.co_names, code.co_argcount, code.co_exceptiontable))
        self.add_value(code.co_consts[1:] if code.co_flags & CO_HAS_DOCSTRING else code.co_consts)


def iter_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iter_names(constant)


def _iter_classes(layout: StructLayout) -> Iterator[type]:
    yield layout.cls
    for field in layout.fields:
        if isinstance(field.content, StructLayout):
            yield from _iter_classes(field.content)
