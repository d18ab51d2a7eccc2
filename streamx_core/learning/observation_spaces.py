"""Flattening of observations as in `gymnasium.spaces.flatten`, which assumes that a value is in its space.

Given one that is not, Gymnasium truncates fractions, and sets the one-hot entry of another state. These writers raise.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from streamx_core.compiled.struct import Doubles
from streamx_core.errors import InputError, quote_value

Writer = Callable[[Any, Doubles], None]


def validate_observation_space(space: object) -> None:
    """Raise `InputError`, naming the offending subspace, unless `space` flattens to a fixed size."""
    advice = "Use Box, Discrete, MultiDiscrete or MultiBinary, alone or in a Dict or Tuple"
    for path, part in _iter_unsized_parts(space, ""):
        if not path:
            raise InputError(f"observations in {space} have no fixed size. {advice}")
        if sized_keys := [key for key, child in _get_children(space) if not any(_iter_unsized_parts(child, ""))]:
            advice = f"To drop it, wrap the environment: gymnasium.wrappers.FilterObservation(env, {sized_keys})"
        raise InputError(f"observation{path} has no fixed size, since its space is a {type(part).__name__}. {advice}")


def make_writer(space: Space[Any], path: str = "observation") -> Writer:
    """Return a function that writes a value of `space` into a flat array, or raises `InputError`."""
    write = _make_unguarded_writer(space, path)

    def write_or_raise(value: Any, flat: Doubles) -> None:
        try:
            write(value, flat)
        except InputError:
            raise
        except TypeError, ValueError, LookupError, OverflowError:
            raise InputError(f"{path}: {quote_value(value)} does not fit {space}") from None

    return write_or_raise


def _make_unguarded_writer(space: Space[Any], path: str) -> Writer:
    match space:
        case spaces.Dict() | spaces.Tuple():
            return _make_composite_writer(space, path)
        case spaces.Discrete():
            return _make_discrete_writer(int(space.start), int(space.n))
        case spaces.MultiDiscrete():
            return _make_multi_discrete_writer(
                space.start.ravel().astype(np.int64), space.nvec.ravel().astype(np.int64)
            )
        case spaces.Box() | spaces.MultiBinary():
            return _make_array_writer(np.dtype(bool if isinstance(space, spaces.MultiBinary) else space.dtype))
    alternatives = [(make_writer(child, path), np.zeros(spaces.flatdim(child))) for _, child in _get_children(space)]

    def write(value: Any, flat: Doubles) -> None:
        if isinstance(space, spaces.OneOf):
            if value[0] < 0:
                raise ValueError
            write_alternative, scratch = alternatives[value[0]]
            write_alternative(value[1], scratch)
        flat[...] = np.reshape(np.asarray(spaces.flatten(space, value)), flat.shape)

    return write


def _make_composite_writer(space: Space[Any], path: str) -> Writer:
    parts, end, is_tuple = [], 0, isinstance(space, spaces.Tuple)
    for key, child in _get_children(space):
        start, end = end, end + spaces.flatdim(child)
        parts.append((key, make_writer(child, f"{path}[{key!r}]"), slice(start, end)))

    def write(value: Any, flat: Doubles) -> None:
        if is_tuple and len(value) != len(parts):
            raise ValueError
        for key, write_part, entries in parts:
            write_part(value[key], flat[entries])

    return write


def _make_discrete_writer(start: int, count: int) -> Writer:
    def write(value: Any, flat: Doubles) -> None:
        number = value if isinstance(value, int) else np.asarray(value).item()
        if number != int(number) or not 0 <= number - start < count:
            raise ValueError
        flat.fill(0)
        flat[int(number) - start] = 1

    return write


def _make_multi_discrete_writer(starts: Any, counts: Any) -> Writer:
    offsets = np.cumsum(counts) - counts

    def write(value: Any, flat: Doubles) -> None:
        indices = _cast_exactly(np.asarray(value), starts.dtype).reshape(starts.shape) - starts
        # As unsigned integers, negative indices are above every count.
        if np.count_nonzero(indices.view(np.uint64) >= counts):
            raise ValueError
        flat.fill(0)
        flat[offsets + indices] = 1

    return write


def _make_array_writer(dtype: np.dtype[Any]) -> Writer:
    is_float = dtype.kind == "f"

    def write(value: Any, flat: Doubles) -> None:
        values = np.asarray(value, dtype) if is_float else _cast_exactly(np.asarray(value), dtype)
        flat[...] = values.reshape(flat.shape)

    return write


def _cast_exactly(values: Any, dtype: np.dtype[Any]) -> Any:
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore"):
        cast = values.astype(dtype)
    if np.count_nonzero(cast != values):
        raise ValueError
    return cast


def _get_children(space: object) -> list[tuple[Any, Space[Any]]]:
    if isinstance(space, spaces.Dict):
        return list(space.spaces.items())
    return list(enumerate(space.spaces)) if isinstance(space, spaces.Tuple | spaces.OneOf) else []


def _iter_unsized_parts(space: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in _get_children(space):
            yield from _iter_unsized_parts(child, f"{path}[{key!r}]")
    elif not _has_fixed_size(space):
        yield path, space


def _has_fixed_size(space: object) -> bool:
    try:
        return isinstance(space, Space) and space.is_np_flattenable
    except NotImplementedError:
        return False
