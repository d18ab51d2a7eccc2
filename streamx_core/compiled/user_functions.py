"""Prepares a user's plain function for Numba: compiles the helpers that it calls, and rejects hidden state."""

import builtins
import dis
import random
from collections.abc import Callable, Iterator
from inspect import isfunction
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from streamx_core.compiled.compile_errors import locate_compile_error, reject_code
from streamx_core.compiled.source_digest import is_user_code, iter_names

Compiler = Callable[[Any], Any]

_GLOBAL_STATE_RULE = "a method cannot change a variable outside it, which forks would share. Declare it with State"
_RANDOM_RULE = (
    "a global random generator is not part of a fork. Use self.random.uniform(low, high) or self.random.normal()"
)
_GENERATOR_TYPES = (random.Random, np.random.RandomState, np.random.Generator)
_RULES_BY_OPCODE = {
    "STORE_GLOBAL": _GLOBAL_STATE_RULE,
    "DELETE_GLOBAL": _GLOBAL_STATE_RULE,
    "LOAD_SUPER_ATTR": "super() cannot be compiled. Call the base class's method as Base.method(self, …)",
    "IMPORT_NAME": "a method cannot import. Move the import to the top of the file",
}


def link_user_function(function: Any, compile_own: Compiler, compile_engine: Compiler) -> Any:
    """Return the dispatcher of a copy of `function`, in which every plain function that it names is a dispatcher."""
    return _Linker(compile_own, compile_engine).link_function(function)


def find_global_generator(function: FunctionType) -> int | None:
    """Return the first line on which `function` draws from a global random generator, or None."""
    draws = (line for _, value, line in _iter_instructions(function, function.__code__) if _is_generator(value))
    return next(draws, None)


def is_linked_copy(function: Callable[..., Any]) -> bool:
    return function.__module__ == __name__


class _Linker:
    def __init__(self, compile_own: Compiler, compile_engine: Compiler) -> None:
        self._compile_own, self._compile_engine = compile_own, compile_engine
        self._dispatchers: dict[FunctionType, Any] = {}

    def link_function(self, function: FunctionType) -> Any:
        if function not in self._dispatchers:
            _validate_statements(function)
            names, namespace = set(iter_names(function.__code__)), dict(function.__globals__)
            # Numba imports a function's module when it loads a cached kernel, and the user's may have no such name.
            namespace["__name__"] = __name__
            cells = tuple(CellType() for _ in function.__closure__ or ())
            copy = FunctionType(function.__code__, namespace, function.__name__, function.__defaults__, cells)
            copy.__kwdefaults__ = function.__kwdefaults__
            # Before its helpers, which may refer back to it.
            self._dispatchers[function] = self._compile_own(copy)
            namespace |= {name: self._link_value(namespace[name], names) for name in names & namespace.keys()}
            for cell, original in zip(cells, function.__closure__ or (), strict=True):
                cell.cell_contents = self._link_value(original.cell_contents, names)
        return self._dispatchers[function]

    def _link_value(self, value: Any, names: set[str], visited: tuple[object, ...] = ()) -> Any:
        if isfunction(value) and is_user_code(value):
            return self.link_function(value)
        if isfunction(value) and visited and isinstance(visited[-1], type):
            return self._compile_engine(value)
        is_namespace = (isinstance(value, ModuleType) and is_user_code(value)) or (
            isinstance(value, type) and hasattr(value, "get_state_views")
        )
        if not is_namespace or value in visited:
            return value
        # Numba looks up a module's attributes as it compiles, so a module can stand for a struct class too.
        module = ModuleType(value.__name__)
        for name in names:
            if hasattr(value, name):
                setattr(module, name, self._link_value(getattr(value, name), names, (*visited, value)))
        return module


def _validate_statements(function: FunctionType) -> None:
    """Numba accepts some of these statements, and reports the others without their line."""
    for instruction, value, line in _iter_instructions(function, function.__code__):
        rule, name = _RULES_BY_OPCODE.get(instruction.opname), instruction.argval
        if instruction.opname == "STORE_DEREF" and name in function.__code__.co_freevars:
            rule = _GLOBAL_STATE_RULE
        if instruction.opname == "LOAD_GLOBAL" and name not in function.__globals__ and not hasattr(builtins, name):
            rule = f'the name "{name}" is not defined'
        if value is random or value is np.random or _is_generator(value):
            rule = _RANDOM_RULE
        if rule:
            with locate_compile_error(function, line):
                raise reject_code(rule)


def _is_generator(value: object) -> bool:
    return isinstance(getattr(value, "__self__", value), _GENERATOR_TYPES)


def _iter_instructions(function: FunctionType, code: CodeType) -> Iterator[tuple[dis.Instruction, Any, int | None]]:
    """Yield each instruction with the global or the attribute of a module that it loads, if any, and its line."""
    value = None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(instruction.argval)
        elif instruction.opname == "LOAD_ATTR" and isinstance(value, ModuleType):
            value = getattr(value, instruction.argval, None)
        else:
            value = None
        yield instruction, value, instruction.positions and instruction.positions.lineno
        if isinstance(instruction.argval, CodeType):
            yield from _iter_instructions(function, instruction.argval)
