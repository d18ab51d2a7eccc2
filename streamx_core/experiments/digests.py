"""Digests of files and of Python objects, which are equal in every process and on every machine."""

import hashlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

OWN_PACKAGES = ("streamx_core", "streamx_backend", "streamx_frontend")

_LIBRARY_DIRECTORIES = tuple(
    {
        f"{path}{os.sep}"
        for directory in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
        for path in (directory, os.path.realpath(directory))
    }
)
# Class attributes that hold caches, documentation or a position in the file.
_IGNORED_MEMBERS = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__static_attributes__", "_abc_impl"}
_IGNORED_MEMBERS |= {"__slotnames__", "__annotate_func__", "__annotations_cache__"}
_MAX_DEPTH = 60
# A simulator opens these in native code, where no audit hook sees it.
_MODEL_SUFFIXES = (".xml", ".mjcf", ".mjb", ".urdf", ".sdf")


def is_library_path(path: str) -> bool:
    return path.startswith(_LIBRARY_DIRECTORIES)


def digest_file(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def digest_source(path: str | Path) -> str:
    """Return the digest that the file had on the first call, since an edit does not change imported code."""
    return digest_file(path)


@cache
def digest_model_files(module_path: str) -> dict[str, str]:
    """Return, by name, the simulator models that a module's string literals name, in or just below its directory."""
    directory, digests = Path(module_path).parent, {}
    for literal in re.findall(r"""["']([\w ./-]+)["']""", Path(module_path).read_text("latin-1")):
        if literal.endswith(_MODEL_SUFFIXES):
            name = Path(literal).name
            candidates = [directory / literal, directory / name, *sorted(directory.glob(f"*/{name}"))]
            if path := next(filter(Path.is_file, candidates), None):
                digests[name] = digest_source(path)
    return digests


def digest_object(value: object) -> str:
    """Hash data by value, and code by name, or by bytecode if it has no source file.

    A pickle is unsuitable, because it contains line numbers, random class ids and the iteration order of sets.
    """
    digest = hashlib.sha256()
    for token in _iter_tokens(value, {}, 0):
        digest.update(token if isinstance(token, bytes) else ascii(token).encode())
    return digest.hexdigest()


def _iter_tokens(value: Any, seen: dict[int, object], depth: int) -> Iterator[object]:
    if isinstance(value, str | Path):
        # A model path, such as MuJoCo's `xml_file`, is hashed by content. Other paths may be outputs.
        is_model = str(value).endswith(_MODEL_SUFFIXES) and os.path.isfile(value)  # noqa: PTH113
        yield digest_source(value) if is_model else str(value)
    elif value is None or isinstance(value, int | float | complex | bytes):
        yield value
    elif isinstance(value, set | frozenset):
        yield sorted(
            digest_object(item) if isinstance(item, str | int | tuple) else type(item).__name__ for item in value
        )
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif depth < _MAX_DEPTH and (isinstance(value, tuple | CodeType) or id(value) not in seen):
        # The reference keeps the id from being reused.
        seen[id(value)] = value
        yield type(value).__name__
        for part in _get_parts(value):
            yield from _iter_tokens(part, seen, depth + 1)
        yield ")"


def _get_parts(value: Any) -> list[Any]:
    match value:
        case list() | tuple():
            return list(value)
        case Mapping():
            return [part for item in value.items() for part in item]
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType():
            return [value.__module__, value.__qualname__, *_get_function_parts(value)]
        case type():
            if _has_source_file(value.__module__) and "<locals>" not in value.__qualname__:
                return [value.__module__, value.__qualname__]
            members = sorted((name, member) for name, member in vars(value).items() if name not in _IGNORED_MEMBERS)
            return [value.__qualname__, value.__bases__, members]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget, value.fset]
    if hasattr(value, "__array__") and hasattr(value, "tolist"):
        # A tensor's pickle holds its address.
        return [hashlib.sha256(repr(value.tolist()).encode()).digest()]
    if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
        return [wrapped]
    with suppress(Exception):
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
    return []


def _get_function_parts(function: FunctionType) -> Iterator[Any]:
    module = function.__globals__.get("__name__", "")
    if not is_library_path(function.__code__.co_filename) and module.partition(".")[0] not in OWN_PACKAGES:
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        if not _has_source_file(module):
            names = sorted(set(_iter_names(function.__code__)) & function.__globals__.keys())
            yield {name: function.__globals__[name] for name in names if not re.fullmatch("__.*__", name)}
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # An empty cell.
            yield cell.cell_contents


def _iter_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)


def _has_source_file(module_name: str) -> bool:
    """Return False for the script or notebook that started the experiment, whose code is pickled by value."""
    return module_name != "__main__" and module_name in sys.modules
