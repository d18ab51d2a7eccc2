"""The base class of optimizers, agents, detectors and signals, which turns their declarations into struct fields."""

import math
from annotationlib import Format, get_annotations
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass, replace
from difflib import get_close_matches
from inspect import cleandoc, getmembers, isfunction
from typing import Any, ClassVar, Self, cast

import numpy as np

from streamx_core.compiled.source_digest import is_user_code, summarize_code
from streamx_core.compiled.struct import Struct, get_field_view
from streamx_core.config.parameters import ParameterInfo, TypeName
from streamx_core.config.signals import SignalInfo
from streamx_core.definitions.declarations import Declaration, Hyperparameter, Signal, State
from streamx_core.errors import InputError

_SCALAR_TYPES: dict[str, type] = {"float": float, "int": int, "bool": bool}


class Definition(Struct):
    """A struct whose class declares its hyperparameters, state and signals. Its docstring is its help text."""

    title: ClassVar[str] = ""
    """Its name in prose. By default, the name under which it is registered."""
    built_in_signals: ClassVar[tuple[str, ...]] = ()
    """The columns of every run that it fills, if it declares a `Signal` of that name."""
    declarations: ClassVar[dict[str, Declaration]] = {}
    _type_names: ClassVar[dict[str, str]] = {}
    _constant_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        annotations = get_annotations(cls, format=Format.STRING)
        bases = [base for base in reversed(cls.__mro__[1:]) if issubclass(base, Definition)]
        cls.declarations = {name: value for base in bases for name, value in base.declarations.items()}
        cls._type_names = {name: value for base in bases for name, value in base._type_names.items()} | annotations
        for name, value in list(vars(cls).items()):
            is_constant = isinstance(value, int | float | np.number | np.ndarray) and is_user_code(cls)
            if is_constant and isinstance(inherited := cls.declarations.get(name), Hyperparameter):
                value = replace(inherited, default=value)
            if isinstance(value, Declaration):
                cls.declarations[name] = value
                delattr(cls, name)
            elif is_constant and not name.startswith("_"):
                cls._constant_names = (*cls._constant_names, name)
        hyperparameter_names = [name for name, _ in cls.iter_declarations(Hyperparameter)]
        cls.read_only_fields = tuple(
            dict.fromkeys([*cls.read_only_fields, *hyperparameter_names, *cls._constant_names])
        )

    def on_episode_start(self) -> None:
        """Called before the first step of each episode."""

    @classmethod
    def iter_declarations[D: Declaration](cls, kind: type[D]) -> Iterator[tuple[str, D]]:
        return ((name, value) for name, value in cls.declarations.items() if isinstance(value, kind))

    @classmethod
    def overrides(cls, name: str) -> bool:
        """Return whether more than one class in the hierarchy defines the method `name`."""
        return sum(name in vars(base) for base in cls.__mro__) > 1

    @classmethod
    def summarize_user_code(cls) -> tuple[str, frozenset[str]]:
        return summarize_code(method for _, method in getmembers(cls, isfunction) if is_user_code(method))

    @classmethod
    def get_revision(cls) -> str:
        return cls.summarize_user_code()[0] if is_user_code(cls) else ""

    @classmethod
    def describe_unknown_attribute(cls, name: str, field_names: Iterable[str]) -> str:
        if name.startswith("_"):
            return f"self.{name} is not declared. Declare it with State, under a name with no leading underscore"
        if isinstance(getattr(cls, name, None), property):
            return f"self.{name} is a property, which cannot be compiled. Make it a method"
        hint = "".join(f' Did you mean "{match}"?' for match in get_close_matches(name, list(field_names), 1, 0.8))
        return f"self.{name} is not declared.{hint} To keep a value, add `{name}: float = State(0.0)` to the class"

    @classmethod
    def describe_read_only_attribute(cls, name: str) -> str:
        if name in cls._constant_names:
            return f"self.{name} is a class constant, so forks would lose a change. Declare it as `{name} = State(…)`"
        if isinstance(cls.declarations.get(name), Hyperparameter):
            return f"self.{name} is a Hyperparameter, which only a scenario or `set` changes. Keep a copy in a State"
        return f"self.{name} is read-only"

    @classmethod
    def get_field_name(cls, name: str, prefix: str) -> str:
        """Return the name of the hyperparameter or signal `name` in scenarios and telemetry."""
        is_shared = name in cls.built_in_signals or getattr(cls.declarations[name], "shared", False)
        return name if is_shared or not prefix else f"{prefix}_{name}"

    @classmethod
    def describe_hyperparameters(cls, prefix: str) -> list[ParameterInfo]:
        return [
            declaration.describe(
                cls.get_field_name(name, prefix), cls._get_type_name(name, declaration.get_default(prefix)), prefix
            )
            for name, declaration in cls.iter_declarations(Hyperparameter)
        ]

    @classmethod
    def describe_signals(cls, prefix: str) -> list[SignalInfo]:
        """The signals of one declaration share a `group`, and so a panel."""
        return [
            SignalInfo(
                field_name := cls.get_field_name(name, prefix),
                name.replace("_", " "),
                field_name.replace("_", " "),
                declaration.description,
                declaration.formula,
                declaration.axis,
                nan_condition="where its definition has not set it",
            )
            for name, declaration in cls.iter_declarations(Signal)
        ]

    @classmethod
    def create(cls) -> Self:
        """Return an instance with no fields yet. Raises `InputError` if `__init__` sets any."""
        if is_dataclass(cls) or (isfunction(cls.__init__) and cls.__init__.__code__.co_argcount > 1):
            raise InputError(f"{cls.__name__} cannot be a dataclass, or have an __init__ with parameters")
        instance = cls()
        for name in vars(instance):
            code = cls.__init__.__code__
            raise InputError(
                f"{code.co_filename}, line {code.co_firstlineno}: {cls.__name__}.__init__ sets self.{name}, which "
                f"forks would lose. Remove __init__, and add `{name.lstrip('_')}: float = State(0.0)` to the class"
            )
        return instance

    def add_declared_fields(self, task: object) -> None:
        """Set each declared field to its initial value, except per-weight state. Call it before packing."""
        cls = type(self)
        for name in cls._constant_names:
            setattr(self, name, getattr(cls, name))
        for name, declaration in cls.declarations.items():
            if isinstance(declaration, State) and declaration.per_weight:
                continue
            if name in vars(self) or hasattr(cls, name):
                raise InputError(f"{cls.__name__}.{name}: the base class uses this name. Choose another")
            if isinstance(declaration, Signal):
                setattr(self, name, math.nan)
                continue
            value = declaration.get_default() if isinstance(declaration, Hyperparameter) else declaration.initial
            value = value(task) if callable(value) else value
            if isinstance(value, int | float):
                value = _SCALAR_TYPES[cls._get_type_name(name, value)](value)
            setattr(self, name, np.array(value) if isinstance(value, list | tuple) else value)

    def load_hyperparameters(self, values: Mapping[str, Any], prefix: str) -> None:
        """Set each hyperparameter from `values`, which are by field name. The struct must be packed."""
        for name, declaration in self.iter_declarations(Hyperparameter):
            value = values.get(self.get_field_name(name, prefix), declaration.get_default(prefix))
            get_field_view(self, name)[...] = value

    def get_signal_views(self, prefix: str) -> dict[str, Any]:
        """Return the memory of each signal, by its name in the telemetry."""
        signal_names = (name for name, _ in self.iter_declarations(Signal))
        return {self.get_field_name(name, prefix): get_field_view(self, name) for name in signal_names}

    def get_state_key(self, field: str, name: str) -> str:
        # A method may read a signal's last value, so forks need it.
        key = super().get_state_key(field, name)
        return f"diagnostics.{key}" if isinstance(self.declarations.get(field), Signal) else key

    @classmethod
    def _get_type_name(cls, name: str, value: object) -> TypeName:
        type_name = cls._type_names.get(name)
        if type_name not in _SCALAR_TYPES:
            type_name = type(value.item() if isinstance(value, np.generic) else value).__name__
        if type_name not in _SCALAR_TYPES:
            raise InputError(f"{cls.__name__}.{name}: a hyperparameter is a float, int or bool, not a {type_name}")
        return cast(TypeName, type_name)


def get_summary(definition: object) -> str:
    """Return the first paragraph of the docstring of `definition`, on one line."""
    return " ".join(cleandoc(definition.__doc__ or "").partition("\n\n")[0].split())
