"""Interpreted mode: a user's methods run in Python, for `print` and a debugger, while the engine stays compiled."""

from collections.abc import Iterable
from functools import partial
from inspect import getattr_static, isfunction
from types import MethodType
from typing import Any, cast

import numpy as np

from streamx_core.compiled.hooks import Hook
from streamx_core.compiled.kernel import call_as_kernel
from streamx_core.compiled.source_digest import is_user_code
from streamx_core.compiled.struct import Struct, get_layout
from streamx_core.limits import is_interpreted_mode


def is_interpreted(cls: type) -> bool:
    return is_interpreted_mode() and is_user_code(cls)


def make_hook(method: Hook, definition: Struct) -> Hook:
    """Return the hook for `method`, which belongs to a packed struct and calls the methods of `definition`."""
    if not is_interpreted(type(definition)):
        return method
    bound = cast(MethodType, method)
    return partial(bound.__func__, StructProxy(cast(Struct, bound.__self__)))


class StructProxy:
    """A packed struct as interpreted code sees it: with the same rules as in compiled code.

    A user's method runs in Python with the proxy as `self`. So does the `interpreted_function` of an engine
    method that has one. Any other method runs as a kernel.
    """

    _struct: Struct

    def __init__(self, struct: Struct) -> None:
        layout = get_layout(struct)
        vars(self).update(_struct=struct, _fields={field.name: field for field in layout.fields})

    def __getattr__(self, name: str) -> Any:
        struct, field = self._struct, self._fields.get(name)
        method = getattr(type(struct), name, None)
        if isfunction(method):
            if isinstance(getattr_static(struct, name), staticmethod):
                return method
            if hasattr(method, "interpreted_function") or self._is_interpreted_method(method):
                return MethodType(getattr(method, "interpreted_function", method), self)
            return partial(_call_engine_method, struct, name)
        if field is None and name not in dict(get_layout(struct).constants):
            raise AttributeError(struct.describe_unknown_attribute(name, self._fields))
        value = getattr(struct, name)
        if isinstance(value, np.ndarray) and not field.is_writable:
            value = value.view()
            value.flags.writeable = False
        return StructProxy(value) if isinstance(value, Struct) else value

    def __setattr__(self, name: str, value: Any) -> None:
        struct, field = self._struct, self._fields.get(name)
        if field is None:
            raise AttributeError(struct.describe_unknown_attribute(name, self._fields))
        if not field.is_writable:
            raise AttributeError(struct.describe_read_only_attribute(name))
        if field.is_reference:
            getattr(struct, name)[...] = value
        elif isinstance(value, float | np.floating) and field.content.base.kind != "f":
            raise TypeError(f"self.{name} is {field.content.base}, and this would truncate a float")
        else:
            setattr(struct, name, value)

    def _is_interpreted_method(self, method: object) -> bool:
        return is_user_code(method)

    def __dir__(self) -> Iterable[str]:
        return list(self._fields)

    def __repr__(self) -> str:
        scalars = {
            name: value for name in self._fields if isinstance(value := getattr(self._struct, name), int | float)
        }
        return f"{type(self._struct).__name__}({', '.join(f'{name}={value}' for name, value in scalars.items())})"


def _call_engine_method(struct: Struct, name: str, *arguments: Any) -> Any:
    values = (argument._struct if isinstance(argument, StructProxy) else argument for argument in arguments)
    return call_as_kernel(getattr(struct, name), *values)


class PerWeightProxy(StructProxy):
    """An optimizer in `compute_direction`. Its per-weight arrays omit the padding, which `is_weight` marks as False."""

    def __init__(self, optimizer: StructProxy, is_weight: Any) -> None:
        vars(self).update(vars(optimizer), _is_weight=is_weight)

    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)
        return value[self._is_weight] if isinstance(value, np.ndarray) and self._fields[name].is_reference else value

    def __setattr__(self, name: str, value: Any) -> None:
        field = self._fields.get(name)
        if not (field and field.is_reference and field.is_writable):
            raise AttributeError(f"compute_direction can assign only to per-weight State, and not to self.{name}")
        getattr(self._struct, name)[self._is_weight] = value

    def _is_interpreted_method(self, method: object) -> bool:
        return True
