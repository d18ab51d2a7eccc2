"""Compiles functions so that they are inlined into kernels."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from graphlib import TopologicalSorter
from typing import Any, cast

import numba
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.ir_utils import get_definition, guard
from numba.extending import intrinsic, overload, register_jitable

from streamx_core.compiled.compile_errors import locate_compile_error, reject_code
from streamx_core.compiled.source_digest import hash_source_file, is_user_code
from streamx_core.compiled.user_functions import is_linked_copy, link_user_function

# No fastmath: arithmetic is then the same wherever a function is inlined, which exact forks rely on. Everything is
# inlined, so shapes become constants, and a cached kernel has no inner symbols that could clash with another's.
JIT_OPTIONS = {"_nrt": False, "error_model": "numpy"}


class _InlineOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """One function's unoptimized IR. Numba would link, optimize and emit machine code at every level of calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return this function's module, linked with those of everything that it calls."""
        callees, pending = {}, [self]
        while pending:
            if (library := pending.pop()) not in callees:
                callees[library] = library._linking_libraries if isinstance(library, _InlineOnlyLibrary) else []
                pending += callees[library]
        # Callers first, because the linker leaves out a function that nothing calls yet.
        *rest, root = map(JITCodeLibrary._get_module_for_linking, TopologicalSorter(callees).static_order())
        linked = root.clone()
        for module in reversed(rest):
            linked.link_in(module, preserve=True)
        return linked


class _InlineOnlyCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _InlineOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        with locate_compile_error(function) if is_linked_copy(function) else nullcontext():
            result = super().compile_extra(function)
        if is_linked_copy(function):
            _reject_lost_updates(function, self.state)
        # Callers find a function's code by its entry point, which is never called but must be a distinct builtin.
        entry_point = object().__sizeof__
        self.state.targetctx.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


def _reject_lost_updates(function: Callable[..., Any], state: Any) -> None:
    """After `m = self.m`, NumPy's `m += 1` changes the field. Where fields are loaded as vectors, it would not."""
    for block in state.func_ir.blocks.values():
        for update in block.find_exprs("inplace_binop"):
            source: Any = None if update.lhs.is_temp else guard(get_definition, state.func_ir, update.lhs)
            owner: Any = state.typemap[source.value.name] if getattr(source, "op", "") == "getattr" else None
            if hasattr(owner, "is_per_weight") and owner.is_per_weight(source.attr):
                with locate_compile_error(function, update.loc.line):
                    raise reject_code(f"this changes a copy of self.{source.attr}. Assign to self.{source.attr} itself")


_INLINE_OPTIONS = {
    **JIT_OPTIONS,
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _InlineOnlyCompiler,
}
# A user's code may allocate arrays, and an index out of range raises an error instead of corrupting the state.
_USER_OPTIONS = _INLINE_OPTIONS | {"_nrt": True, "boundscheck": True}


def jitable[F: Callable[..., Any]](function: F) -> F:
    """Make `function` callable from compiled code. Calls from Python are unaffected."""
    return cast(F, register_jitable(**_INLINE_OPTIONS)(function))


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define an intrinsic for compiled code. `typer` maps argument types to a signature and a code generator."""
    hash_source_file(typer.__code__.co_filename)
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(typer))


def _overload_float(value: Any) -> Any:
    """Numba lacks `float(True)`."""
    return (lambda value: 1.0 if value else 0.0) if isinstance(value, types.Boolean) else None


overload(float, jit_options=_INLINE_OPTIONS, strict=False)(_overload_float)


@cache
def get_inlined_dispatcher(function: Callable[..., Any], revision: str = "") -> Any:
    """`revision` is that of the struct whose method `function` is, since Numba freezes the values of globals."""
    if is_user_code(function):
        return link_user_function(function, numba.njit(**_USER_OPTIONS), get_inlined_dispatcher)
    return numba.njit(**_INLINE_OPTIONS)(function)
