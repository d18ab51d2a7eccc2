"""Objects whose fields share one block of memory, so that Python and compiled code see the same state."""

from annotationlib import Format, get_annotations
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from streamx_core.errors import InputError, NotRestorable, format_unknown_name

_CACHE_LINE_BYTES, _REFERENCE_BYTES = 64, 16

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Arrays = dict[str, NDArray[Any]]

# A field annotated with this is compiled into the code instead of being stored, so each value has its own kernels.
Constant = Annotated[int, "constant"]


@dataclass(frozen=True, eq=False)
class _Reference:
    target: Struct | NDArray[Any]
    is_writable: bool


def refer_to[T: Struct | NDArray[Any]](target: T, *, is_writable: bool = True) -> T:
    """Return a field that points to `target`, a packed struct or a one-dimensional array, and is not part of the state.

    The length of such an array is not compiled in, so one kernel serves every length. Unless it
    `is_writable`, compiled code cannot assign to any field within a struct.
    """
    return cast(T, _Reference(target, is_writable))


class Struct:
    """Set numbers, arrays and other structs as fields in `__init__`; the root's owner then calls `pack_struct`.

    Methods are ordinary Python. Any that a kernel reaches is also compiled, for the exact classes and shapes in the
    struct, so calls between structs cost nothing. Compiled methods cannot allocate: they work on fields.
    Attributes whose names start with an underscore are not fields, and only Python sees them.
    """

    derived_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that can be recomputed from the others, and so are left out of `get_state`."""
    read_only_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that compiled code cannot assign to. They are not part of the state."""

    _layout: StructLayout
    _memory: NDArray[np.uint8]
    _field_arrays: Arrays

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            try:
                return self.__dict__["_field_arrays"][name].item()
            except KeyError:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}") from None

        def __setattr__(self, name, value):
            if "_field_arrays" in self.__dict__ and not name.startswith("_"):
                self._field_arrays[name][...] = value
            else:
                self.__dict__[name] = value

    @classmethod
    def get_revision(cls) -> str:
        """Return text that changes when a user edits the code of this class in a running process."""
        return ""

    @classmethod
    def describe_unknown_attribute(cls, name: str, field_names: Iterable[str]) -> str:
        return format_unknown_name(cls.__name__, "attribute", name, field_names)

    @classmethod
    def describe_read_only_attribute(cls, name: str) -> str:
        return f"{cls.__name__}.{name} is read-only"

    def on_packed(self) -> None:
        """Called by `pack_struct` once this struct's arrays are at their final addresses."""

    def get_state_views(self, name: str = "") -> Arrays:
        """Return writable views of all fields except `derived_fields`, under dotted keys that start with `name`."""
        views: Arrays = {}
        for field in self._layout.fields:
            if field.name in self.derived_fields or field.is_reference or not field.is_writable:
                continue
            key = self.get_state_key(field.name, name)
            if field.name in self._field_arrays:
                views[key] = self._field_arrays[field.name]
            else:
                views |= getattr(self, field.name).get_state_views(key)
        return views

    def get_state_key(self, field: str, name: str) -> str:
        return f"{name}.{field}" if name else field

    def get_state(self, name: str = "") -> Arrays:
        """Return copies of `get_state_views(name)`."""
        return {key: view.copy() for key, view in self.get_state_views(name).items()}

    def load_state(self, arrays: Mapping[str, NDArray[Any]], name: str = "") -> None:
        """Load any subset of `get_state(name)` from `arrays`. Other keys are ignored."""
        for key, view in self.get_state_views(name).items():
            if key in arrays:
                view[...] = arrays[key]


class StructField(NamedTuple):
    name: str
    offset: int
    content: StructLayout | np.dtype[Any]
    """For a reference to an array, the type of its elements."""
    is_reference: bool = False
    """Whether the field holds an address and a length, and not the content itself."""
    is_writable: bool = True


@dataclass(frozen=True, eq=False)
class StructLayout:
    """The offsets and types of a struct's fields. Structs with the same layout share compiled code."""

    cls: type[Struct]
    revision: str = dataclass_field(repr=False)
    """Not in the name of a cached kernel, which has its own digest of the code."""
    constants: tuple[tuple[str, int], ...]
    fields: tuple[StructField, ...]
    itemsize: int
    alignment: int


# Equal layouts are one object, so looking up a kernel does not compare trees of them.
_intern_layout = cache(StructLayout)


def pack_struct[S: Struct](root: S) -> S:
    """Move a tree of structs into one aligned block of memory."""
    layout = _compute_layout(root)
    _move_fields(root, layout, allocate_aligned(layout.itemsize))
    return root


def allocate_aligned(byte_count: int) -> NDArray[np.uint8]:
    """Return zeros that start at a cache line."""
    allocation = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -allocation.ctypes.data % _CACHE_LINE_BYTES
    return allocation[start : start + byte_count]


def require_same_names(expected: Iterable[str], found: Iterable[str]) -> None:
    """Raise `NotRestorable` unless the names match. `load_state` alone would ignore a renamed array silently."""
    expected = set(expected)
    if differing := expected.symmetric_difference(found):
        problem = "has no array" if min(differing) in expected else "has the unknown array"
        raise NotRestorable(
            f'the snapshot is from another version of the engine or a plugin: it {problem} "{min(differing)}"'
        )


def add_key_prefix(arrays: Arrays, name: str) -> Arrays:
    return {f"{name}.{key}": array for key, array in arrays.items()}


def select_by_prefix(arrays: Mapping[str, NDArray[Any]], name: str) -> Arrays:
    """Return the entries of `arrays` whose keys start with `name` and a dot, with that prefix removed."""
    return {key.removeprefix(f"{name}."): array for key, array in arrays.items() if key.startswith(f"{name}.")}


def get_layout(struct: Struct) -> StructLayout:
    return struct._layout


def get_address(struct: Struct) -> int:
    return struct._memory.ctypes.data


def get_field_view(struct: Struct, name: str) -> NDArray[Any]:
    """Return an array that shares the memory of a field, even if that is a scalar."""
    return struct._field_arrays[name]


def get_record_view(struct: Struct) -> NDArray[np.void]:
    """Return a NumPy record that shares the memory of `struct`, which must have no nested structs."""
    layout = struct._layout
    names, offsets, formats = zip(*((field.name, field.offset, field.content) for field in layout.fields), strict=True)
    dtype = np.dtype({"names": names, "offsets": offsets, "formats": formats, "itemsize": layout.itemsize})
    return np.ndarray((), dtype, struct._memory)


@cache
def _get_constant_names(cls: type) -> frozenset[str]:
    hints = [get_annotations(base, format=Format.STRING) for base in cls.__mro__]
    return frozenset(name for table in hints for name, hint in table.items() if hint == "Constant")


def _compute_layout(struct: Struct) -> StructLayout:
    constants, fields, end, max_alignment = [], [], 0, 1
    cls: Any = type(struct)
    constant_names = _get_constant_names(cls)
    for name, value in vars(struct).items():
        if name.startswith("_"):
            continue
        if name in constant_names:
            constants.append((name, int(value)))
            continue
        content: StructLayout | np.dtype[Any]
        if is_reference := isinstance(value, _Reference):
            content = value.target._layout if isinstance(value.target, Struct) else value.target.dtype
            content = content if value.is_writable else _make_read_only(content)
            size, alignment = _REFERENCE_BYTES, _REFERENCE_BYTES // 2
        elif isinstance(value, Struct):
            content = _compute_layout(value)
            size, alignment = content.itemsize, content.alignment
        else:
            content = _get_field_dtype(value, cls, name)
            size = content.itemsize
            alignment = _CACHE_LINE_BYTES if size >= _CACHE_LINE_BYTES else content.alignment
        offset = end + -end % alignment
        fields.append(StructField(name, offset, content, is_reference, name not in struct.read_only_fields))
        end, max_alignment = offset + size, max(max_alignment, alignment)
    size = end + -end % max_alignment
    return _intern_layout(cls, struct.get_revision(), tuple(constants), tuple(fields), size, max_alignment)


@cache
def _make_read_only[C: StructLayout | np.dtype[Any]](content: C) -> C:
    if not isinstance(content, StructLayout):
        return content
    fields = [field._replace(content=_make_read_only(field.content), is_writable=False) for field in content.fields]
    return replace(content, fields=tuple(fields))


def _get_field_dtype(value: Any, cls: type, name: str) -> np.dtype[Any]:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return _make_dtype(value.dtype, value.shape)
    if isinstance(value, int | float):
        return _make_dtype(bool if isinstance(value, bool) else int if isinstance(value, int) else float, ())
    raise InputError(
        f"{cls.__name__}.{name}: an attribute must be a number or a NumPy array, not a {type(value).__name__}"
    )


@cache
def _make_dtype(element: Any, shape: tuple[int, ...]) -> np.dtype[Any]:
    return np.dtype((element, shape))


def _move_fields(struct: Struct, layout: StructLayout, memory: NDArray[np.uint8]) -> None:
    attributes, field_arrays = vars(struct), {}
    for field in layout.fields:
        if field.is_reference:
            attributes[field.name] = target = attributes[field.name].target
            words = (get_address(target), 0) if isinstance(target, Struct) else (target.ctypes.data, len(target))
            memory[field.offset : field.offset + _REFERENCE_BYTES].view(np.int64)[:] = words
            continue
        if isinstance(field.content, StructLayout):
            _move_fields(
                attributes[field.name], field.content, memory[field.offset : field.offset + field.content.itemsize]
            )
            continue
        field_arrays[field.name] = array = np.ndarray((), field.content, memory, field.offset)
        array[...] = attributes.pop(field.name)
        if array.ndim:
            attributes[field.name] = array
    attributes.update(_layout=layout, _memory=memory, _field_arrays=field_arrays)
    struct.on_packed()
