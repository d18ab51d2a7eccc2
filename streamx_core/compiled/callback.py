"""Callbacks from compiled code into Python."""

import ctypes
import signal
import threading
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types

from streamx_core.compiled.lowering import primitive
from streamx_core.compiled.struct import Struct


class Callback(Struct):
    """Compiled code cannot unwind, so an exception in `function` only sets `has_failed`, and is raised later."""

    def __init__(self, function: Callable[[int], None]) -> None:
        self._error: BaseException | None = None

        def handle_request(request: int) -> None:
            try:
                function(request)
            except BaseException as error:
                self._error, self.has_failed = self._error or error, True

        self._pointer = ctypes.CFUNCTYPE(None, ctypes.c_int64)(handle_request)
        self.address = ctypes.cast(self._pointer, ctypes.c_void_p).value
        self.has_failed = False

    def call(self, request: int) -> None:
        _call_function_pointer(self.address, request)

    def wrap_kernel[F: Callable[..., Any]](self, kernel: F) -> F:
        """Return a function that calls `kernel`, and then raises the first exception from this callback, if any."""

        def call_and_reraise(*arguments: Any) -> Any:
            result = kernel(*arguments)
            if self._error is not None:
                error, self._error, self.has_failed = self._error, None, False
                raise error
            return result

        return cast(F, call_and_reraise)


def defer_interrupts[F: Callable[..., Any]](kernel: F) -> F:
    """Wrap `kernel` to defer Ctrl-C until it returns, since raising in a callback would leave a step half done."""

    def call_uninterrupted(*arguments: Any) -> Any:
        if threading.current_thread() is not threading.main_thread():
            return kernel(*arguments)
        interrupts: list[int] = []
        handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
        try:
            return kernel(*arguments)
        finally:
            signal.signal(signal.SIGINT, handler)
            if interrupts:
                signal.raise_signal(signal.SIGINT)

    return cast(F, call_uninterrupted)


@primitive
def _call_function_pointer(_: Any, address: Any, request: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        function = ir.FunctionType(ir.VoidType(), [ir.IntType(64)])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), [arguments[1]])

    return types.void(types.int64, types.int64), emit
