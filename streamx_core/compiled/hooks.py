"""Calls from a kernel to methods that are compiled separately, and so can be replaced without compiling it again."""

import ctypes
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamx_core.compiled.kernel import InterpretedError, compile_function_pointer
from streamx_core.compiled.lowering import primitive
from streamx_core.compiled.pointers import as_int64_pointer
from streamx_core.compiled.struct import Arrays, Struct, get_address

Hook = Callable[[], bool]

# Numba's calling convention: a status, with the result and any exception passed by pointer.
_CALLBACK_TYPE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(ctypes.c_bool), ctypes.c_void_p, ctypes.c_int64)
_INTERPRETED_ERROR_STATUS = 2**30


class Hooks(Struct):
    """A list of functions. A call through a pointer costs a few nanoseconds."""

    def __init__(self) -> None:
        self.count = self.table_address = 0
        """The table has the address of each function, and of its struct."""
        self._owners: list[object] = []

    def set_hooks(self, hooks: Sequence[Hook]) -> None:
        """A method of a packed struct is compiled. Any other function is called in Python."""
        addresses, owners = [], list[object](hooks)
        for hook in hooks:
            if isinstance(hook, MethodType) and isinstance(hook.__self__, Struct):
                addresses.append((compile_function_pointer(hook), get_address(hook.__self__)))
            else:
                owners.append(callback := _make_callback(hook))
                addresses.append((cast(int, ctypes.cast(callback, ctypes.c_void_p).value), 0))
        table = np.array(addresses, np.int64)
        self.count, self.table_address, self._owners = len(hooks), table.ctypes.data, [*owners, table]

    def call(self) -> bool:
        """Call each function in order, and return whether any returned True. An exception unwinds the kernel."""
        result, table = False, as_int64_pointer(self.table_address)
        for index in range(self.count):
            result |= _call_function(table[2 * index], table[2 * index + 1])
        return result

    def get_state_views(self, name: str = "") -> Arrays:
        return {}


def _make_callback(function: Hook) -> Any:
    def call_function(result: Any, *_: object) -> int:
        try:
            result[0] = bool(function())
        except BaseException as error:
            InterpretedError.pending.error = error
            return _INTERPRETED_ERROR_STATUS
        return 0

    return _CALLBACK_TYPE(call_function)


@primitive
def _call_function(_: Any, function_address: Any, struct_address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(types.boolean, [types.intp])
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        result, exception = (cgutils.alloca_once(builder, pointer.pointee) for pointer in function_type.args[:2])
        code = builder.call(function, [result, exception, arguments[1]])
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", code, code.type(0))):
            with builder.if_then(builder.icmp_signed("==", code, code.type(_INTERPRETED_ERROR_STATUS))):
                convention.return_user_exc(builder, InterpretedError, ())
            convention.return_status_propagate(
                builder, convention._get_return_status(builder, code, builder.load(exception))
            )
        return builder.trunc(builder.load(result), ir.IntType(1))

    return types.boolean(types.int64, types.int64), emit
