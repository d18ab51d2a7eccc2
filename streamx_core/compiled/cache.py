"""The disk cache of kernels. Unlike Numba's own, it verifies a file before it runs the machine code in it."""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def describe_processor() -> str:
    """Return the name of the CPU that kernels are compiled for, and a digest of its features."""
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    return f"{name} ({hashlib.sha256(features.encode()).hexdigest()[:8]})"


class KernelCache(FunctionCache):  # type: ignore[misc]
    """For a function whose `__qualname__` identifies all of its code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _VerifiedFiles(Path(config.CACHE_DIR or self.cache_path), function.__qualname__)


class _VerifiedFiles:
    """One file for each kernel and processor, so machines that share a directory never share a file or an index."""

    def __init__(self, directory: Path, name: str) -> None:
        self._directory, self._name = directory, name

    def load(self, key: tuple[Any, ...]) -> Any:
        """Return None if the file is missing or damaged. The kernel is then compiled, and the file replaced."""
        path = self._get_path(key)
        # Unpickling imports the module of a helper that the user has compiled with Numba, which may have moved.
        with suppress(OSError, ImportError):
            contents = path.read_bytes()
            checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
            if checksum == _compute_checksum(path, payload):
                return pickle.loads(payload)
        return None

    def save(self, key: tuple[Any, ...], data: Any) -> None:
        path, payload = self._get_path(key), dumps(data)
        temporary_path = path.with_name(f".{uuid.uuid4().hex}.draft")
        # A full or read-only disk only costs another compilation.
        with suppress(OSError):
            self._directory.mkdir(parents=True, exist_ok=True)
            try:
                temporary_path.write_bytes(_compute_checksum(path, payload) + payload)
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)

    def _get_path(self, key: tuple[Any, ...]) -> Path:
        """Numba's `key` has the signature, the target triple, the CPU's name and features, and the entry's bytecode."""
        versions = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
        return self._directory / f"{self._name}-{hashlib.sha256(f'{key} {versions}'.encode()).hexdigest()[:16]}.kernel"


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """Covers the name too, so that an intact file under another kernel's name is rejected."""
    return hashlib.sha256(path.name.encode() + payload).digest()
