"""Checksums of an environment's attributes, which detect state that its observations have not yet revealed.

The class and attribute names are stored in checkpoints, so renaming them in an adapter invalidates those.
"""

import random
import time
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

_MAX_DEPTH = 6
_MAX_SPLIT_DEPTH, _MAX_SPLIT_FIELDS = 2, 64
_TIMESTAMP_TOLERANCE_SECONDS = 3_600
_UNSPLIT_TYPES = (gymnasium.Env, gymnasium.Space, ModuleType, type, Sequence, set, np.ndarray, random.Random)
# These wrappers record or check transitions, and never modify them.
_PASSIVE_WRAPPERS = (
    wrappers.RecordEpisodeStatistics,
    wrappers.PassiveEnvChecker,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
)


def compute_fingerprint(env: gymnasium.Env[Any, Any], split: bool = True) -> dict[str, int]:
    """Return a CRC-32 for each attribute that `iter_attributes` yields."""
    digests: dict[str, int] = {}
    for name, value in iter_attributes(env, split):
        digest = 0
        # The levels that were split count towards the depth.
        for chunk in _iter_bytes(value, _MAX_DEPTH - min(name.count(".") - 1, _MAX_SPLIT_DEPTH), set()):
            digest = zlib.crc32(chunk, digest)
        digests[name] = digest
    return digests


def iter_attributes(env: gymnasium.Env[Any, Any], split: bool = True) -> Iterator[tuple[str, object]]:
    """Yield (name, value) for the attributes of `env` and its wrappers, except those of Gymnasium's environments.

    With `split`, a small dict or object yields its fields, so that a timestamp in it is separate from other state.
    """
    layer: Any = env
    while layer is not None:
        if not type(layer).__module__.startswith("gymnasium.envs.") and type(layer) not in _PASSIVE_WRAPPERS:
            for name, value in list(vars(layer).items()):
                yield from _iter_fields(f"{type(layer).__name__}.{name}", value, _MAX_SPLIT_DEPTH * split)
        layer = layer.env if isinstance(layer, gymnasium.Wrapper) else None


def is_passive(name: str) -> bool:
    """Return whether the attribute `name` cannot affect an episode. Format-1 checkpoints list such attributes."""
    layer, _, attribute = name.partition(".")
    return attribute == "_np_random_seed" or any(layer == wrapper.__name__ for wrapper in _PASSIVE_WRAPPERS)


def is_timestamp(value: object) -> bool:
    return isinstance(value, int | float) and abs(value - time.time()) < _TIMESTAMP_TOLERANCE_SECONDS


def can_hold_time(value: object) -> bool:
    """Return whether `value` is only numbers and text, as clock readings are and generators are not."""
    if isinstance(value, list | tuple | deque | Mapping):
        return all(map(can_hold_time, value.values() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, int | float | str)


def _iter_fields(name: str, value: object, depth: int) -> Iterator[tuple[str, object]]:
    fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    is_splittable = depth and not isinstance(value, _UNSPLIT_TYPES) and 0 < len(fields) <= _MAX_SPLIT_FIELDS
    if is_splittable and all(isinstance(key, str) for key in fields):
        for key, field in fields.items():
            yield from _iter_fields(f"{name}.{key}", field, depth - 1)
    else:
        yield name, value


def _iter_bytes(value: object, depth: int, ancestor_ids: set[int]) -> Iterator[bytes]:
    if value is None or isinstance(value, int | float | str | bytes | np.generic):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value.tobytes()
    elif depth > 0 and id(value) not in ancestor_ids:
        # A set for each path, since the id of a temporary list can be used again.
        for item in _get_children(value):
            yield from _iter_bytes(item, depth - 1, ancestor_ids | {id(value)})


def _get_children(value: object) -> Sequence[object]:
    match value:
        case np.random.Generator():
            return [value.bit_generator.state]
        case np.random.RandomState():
            return [value.get_state(legacy=False)]
        case random.Random():
            return [repr(value.getstate())]
        case Mapping():
            return [*value.keys(), *value.values()]
        case list() | tuple() | deque() | np.ndarray():
            return list(np.ravel(value) if isinstance(value, np.ndarray) else value)
        case set() | frozenset():
            # Their order differs from one process to the next.
            return sorted(b"".join(_iter_bytes(item, 2, set())) for item in value)
        case gymnasium.Env() | gymnasium.Space() | ModuleType() | type():
            return []
    return list(getattr(value, "__dict__", {}).values())
