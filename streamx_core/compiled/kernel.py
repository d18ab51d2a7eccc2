"""Kernels: the methods of a struct, compiled once for its layout and cached on disk."""

import gc
import hashlib
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType, MethodType
from typing import Any, NoReturn, cast, get_type_hints

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, event

from streamx_core.compiled import lowering, struct_types, user_functions
from streamx_core.compiled.cache import KernelCache
from streamx_core.compiled.compile_errors import describe_user_exception, translate_compile_errors
from streamx_core.compiled.lowering import JIT_OPTIONS, get_inlined_dispatcher, primitive
from streamx_core.compiled.source_digest import compute_source_digest, hash_source_file, is_user_code
from streamx_core.compiled.struct import Struct, StructLayout, get_address, get_layout, pack_struct
from streamx_core.compiled.struct_types import get_struct_type, make_struct_cast, register_methods
from streamx_core.errors import PluginFailed
from streamx_core.limits import INTERPRET_VARIABLE

_ARGUMENT_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}
_COMPILER_MODULES = (lowering, struct_types, user_functions)
_FLUSH_DENORMALS = 0x8040


def compile_kernel[F: Callable[..., Any]](method: F, release_gil: bool = False) -> F:
    """Return `method`, a bound method of a packed struct, compiled. Its parameters may be int, float or bool.

    It raises `InputError` if a user's code cannot be compiled. The kernel raises `PluginFailed` if that code raises.
    """
    bound = cast(MethodType, method)
    struct = cast(Struct, bound.__self__)
    hints = get_type_hints(bound.__func__)
    parameters = tuple(_ARGUMENT_TYPES[hint] for name, hint in hints.items() if name != "return")
    entry_point = _compile(get_layout(struct), bound.__func__, parameters, _entry, release_gil).entry_point
    address = get_address(struct)

    # The default argument keeps the memory at that address alive.
    def call(*arguments: Any, _memory: object = struct._memory) -> Any:
        try:
            return entry_point(address, arguments)
        except TimeoutError:  # From the watchdog.
            raise
        except Exception as error:
            _raise_kernel_error(error)

    return cast(F, call)


def call_as_kernel(method: MethodType, *arguments: Any) -> Any:
    """Compile `method` for the types of `arguments`, which may also be arrays and packed structs, and call it."""
    struct = cast(Struct, method.__self__)
    parameters = tuple(
        get_struct_type(get_layout(value)) if isinstance(value, Struct) else numba.typeof(value) for value in arguments
    )
    values = tuple(get_address(value) if isinstance(value, Struct) else value for value in arguments)
    entry_point = _compile(get_layout(struct), method.__func__, parameters, _entry, False).entry_point
    return entry_point(get_address(struct), values)


def compile_function_pointer(method: MethodType) -> int:
    """Return the address of `method`, which has no parameters and returns a bool, for `Hooks` to call."""
    result = _compile(get_layout(cast(Struct, method.__self__)), method.__func__, (), _hook_entry, False)
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


class InterpretedError(Exception):
    """Unwinds a kernel after interpreted code, which it called, has raised the exception in `pending`."""

    pending = threading.local()


def _raise_kernel_error(error: Exception) -> NoReturn:
    # The exception skipped the end of `_entry`.
    _compile(get_layout(pack_struct(_NoFields())), _NoFields.do_nothing, (), _reset_entry, False).entry_point(0, ())
    if isinstance(error, InterpretedError):
        cause = InterpretedError.pending.error
        if not isinstance(cause, Exception):
            raise cause from None
        raise PluginFailed(f"a plugin raised {describe_user_exception(cause)}") from cause
    raise PluginFailed(
        f"a plugin raised {type(error).__name__}: {error}. To see its line, run it with {INTERPRET_VARIABLE}=1"
    ) from error


class _NoFields(Struct):
    def do_nothing(self) -> None:
        pass


@contextmanager
def on_compilation(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once if a kernel in the `with` block has to be compiled, rather than loaded from the cache."""

    class CompileListener(event.Listener):  # type: ignore[misc]
        has_fired = False

        def on_start(self, _: Any) -> None:
            if not self.has_fired:
                self.has_fired = True
                callback()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", CompileListener()):
        yield


@primitive
def _exchange_float_mode(_: Any, keep_mask: Any, set_mask: Any) -> Any:
    """Set x86's MXCSR control word to (word & `keep_mask`) | `set_mask`, and return the old word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = cgutils.alloca_once(builder, ir.IntType(32), zfill=True)

        def call(instruction: str) -> None:
            function_type = ir.FunctionType(ir.VoidType(), [word.type])
            if platform.machine().lower() in ("x86_64", "amd64"):
                builder.call(
                    cgutils.get_or_insert_function(builder.module, function_type, f"llvm.x86.sse.{instruction}"), [word]
                )

        call("stmxcsr")
        old = builder.load(word)
        builder.store(builder.or_(builder.and_(old, arguments[0]), arguments[1]), word)
        call("ldmxcsr")
        return old

    return types.int32(types.int32, types.int32), emit


@primitive
def _unwrap_enum(_: Any, value: Any) -> Any:
    """Return an `IntEnum` member as an integer, and any other value unchanged. Boxing a member calls into Python."""
    result_type = value.dtype if isinstance(value, types.IntEnumMember) else value
    return result_type(value), lambda context, builder, signature, arguments: arguments[0]


# Each kernel is a copy of an entry function with its own values for these two globals.
_method: Any = None
_cast_to_struct: Any = None


def _entry(address: int, arguments: tuple[Any, ...]) -> Any:
    # Decaying traces reach denormal numbers, on which many x86 processors are a hundred times slower.
    mode = _exchange_float_mode(-1, _FLUSH_DENORMALS)
    result = _method(_cast_to_struct(address), *arguments)
    _exchange_float_mode(0, mode)
    return _unwrap_enum(result)


def _hook_entry(address: int, arguments: tuple[Any, ...]) -> Any:
    return _method(_cast_to_struct(address))


def _reset_entry(address: int, arguments: tuple[Any, ...]) -> None:
    _exchange_float_mode(~_FLUSH_DENORMALS, 0)


@cache
def _compile(
    layout: StructLayout, method: Callable[..., Any], parameters: tuple[Any, ...], template: Any, release_gil: bool
) -> Any:
    """Return Numba's compile result for a copy of `template` that calls `method`."""
    register_methods()
    inlined = get_inlined_dispatcher(method, layout.revision if is_user_code(method) else "")
    entry = FunctionType(
        template.__code__, globals() | {"_method": inlined, "_cast_to_struct": make_struct_cast(layout)}
    )
    # Numba sees neither the entry's globals nor edits to other files, so the name has to identify all of the code.
    compiler_digests = [
        hash_source_file(file) for file in (__file__, *(str(module.__file__) for module in _COMPILER_MODULES))
    ]
    options = template.__name__, parameters, release_gil
    identity = f"{layout!r} {options} {compute_source_digest(layout, method)} {compiler_digests}"
    entry.__qualname__ = f"{method.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
    dispatcher = numba.njit(nogil=release_gil, no_cfunc_wrapper=True, **JIT_OPTIONS)(entry)
    dispatcher._cache = KernelCache(entry)
    with _pause_garbage_collector(), translate_compile_errors():
        dispatcher.compile((types.intp, types.Tuple(parameters)))
    (result,) = dispatcher.overloads.values()
    return result


@contextmanager
def _pause_garbage_collector() -> Iterator[None]:
    """A compilation keeps millions of objects alive, and scanning them would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
