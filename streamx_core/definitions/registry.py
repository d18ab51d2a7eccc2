"""The definitions of this process by kind and name. Registering one also adds its description to the catalog."""

import re
from difflib import get_close_matches
from inspect import Parameter, getattr_static, getmembers, isfunction, signature
from typing import Any

from streamx_core.compiled.source_digest import is_user_code, summarize_code
from streamx_core.compiled.struct import Struct
from streamx_core.config.catalog import BUILT_IN_CATALOG, DefinitionInfo, Kind, add_to_catalog, get_catalog
from streamx_core.config.commands import COMMANDS, EVENT_NAMES, Set
from streamx_core.config.formulas import validate_signal_name
from streamx_core.config.run_spec import RunSpec
from streamx_core.definitions.base import Definition, get_summary
from streamx_core.definitions.declarations import State
from streamx_core.errors import InputError, quote_value

DEFINITIONS: dict[str, tuple[Any, DefinitionInfo]] = {}
"""Each class or function with its description, by kind and name, as in "optimizer adam"."""

_FIXED_FIELD_NAMES = (RunSpec.model_fields.keys() | Set.model_fields.keys()) - {
    parameter.name for parameter in BUILT_IN_CATALOG.list_hyperparameters()
}


def get_definition(kind: Kind, name: str) -> Any:
    """Return the class or function. Raises `InputError` if it is not registered."""
    if f"{kind} {name}" not in DEFINITIONS:
        module = get_catalog().get_info(kind, name).module
        raise InputError(f"the {kind} {quote_value(name)} needs the module {module}. Load it with --plugin")
    return DEFINITIONS[f"{kind} {name}"][0]


def validate_name(kind: Kind, name: object) -> None:
    if not isinstance(name, str):
        raise InputError(f'register_{kind} needs a name: write @register_{kind}("my-{kind}")')
    if not re.fullmatch(r"[A-Za-z][\w-]{0,59}", name, re.ASCII):
        raise InputError(f"{quote_value(name)} cannot name a definition: use up to 60 letters, digits, - and _")


def validate_class(cls: object, base: type[Definition], allows_per_weight_state: bool = False) -> None:
    """Raise `InputError` unless `cls` extends `base`, and its methods take the arguments that the engine passes."""
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"{getattr(cls, '__name__', quote_value(cls))} must be a subclass of {base.__name__}")
    for name, declaration in cls.declarations.items():
        if name.startswith("_"):
            raise InputError(f"{cls.__name__}.{name}: a declared name cannot start with an underscore")
        if isinstance(declaration, State) and declaration.per_weight and not allows_per_weight_state:
            raise InputError(f"{cls.__name__}.{name}: only an optimizer has per-weight State")
    _reject_misspelled_methods(cls, base)
    for name in dir(base):
        expected, actual = getattr_static(base, name), getattr_static(cls, name)
        if isfunction(expected) and isfunction(actual) and not name.startswith("_"):
            names = list(signature(expected).parameters)
            kinds = [parameter.kind for parameter in signature(actual).parameters.values()]
            if kinds != [Parameter.POSITIONAL_OR_KEYWORD] * len(names):
                code = actual.__code__
                raise InputError(
                    f"{code.co_filename}, line {code.co_firstlineno}: expected the signature {name}({', '.join(names)})"
                )


def _reject_misspelled_methods(cls: type[Definition], base: type[Definition]) -> None:
    """Reject a method that nothing calls, if its name is close to one that the engine would."""
    if not is_user_code(cls):
        return
    engine_class = next(each for each in cls.__mro__ if issubclass(each, base) and not is_user_code(each))
    method_names = [name for name, _ in getmembers(engine_class, isfunction) if name not in vars(Struct)]
    used_names = cls.summarize_user_code()[1].union(dir(engine_class))
    for name, method in vars(cls).items():
        if isfunction(method) and name not in used_names and not name.startswith("_"):
            for match in get_close_matches(name, method_names, 1, 0.7):
                raise InputError(
                    f"{method.__code__.co_filename}, line {method.__code__.co_firstlineno}: nothing calls "
                    f'{cls.__name__}.{name}. Did you mean "{match}"? Otherwise start its name with an underscore'
                )


def describe_definition(name: str, definition: Any) -> dict[str, Any]:
    """Return the fields of a `DefinitionInfo` that every kind has."""
    fields = {"name": name, "title": vars(definition).get("title") or name, "description": get_summary(definition)}
    if not is_user_code(definition):
        return fields
    declarations = {key: vars(value) for key, value in getattr(definition, "declarations", {}).items()}
    digest, _ = summarize_code([definition if isfunction(definition) else definition.get_revision(), declarations])
    return fields | {"module": definition.__module__, "digest": digest}


def register_definition(kind: Kind, definition: Any, info: DefinitionInfo) -> None:
    """A module may register a name again, as a notebook's cell does when it is rerun."""
    if info.module:
        _validate_plugin(kind, definition, info)
    DEFINITIONS[f"{kind} {info.name}"] = definition, info
    add_to_catalog(kind, info)


def _validate_plugin(kind: Kind, definition: Any, info: DefinitionInfo) -> None:
    name, previous = info.name, DEFINITIONS.get(f"{kind} {info.name}")
    if name in BUILT_IN_CATALOG.get_table(kind) or (kind == "command" and name in (*COMMANDS, *EVENT_NAMES)):
        raise InputError(f"{quote_value(name)} is a built-in {kind}. Choose another name")
    if previous and previous[1].module != info.module:
        raise InputError(f"the module {previous[1].module} has already registered the {kind} {quote_value(name)}")
    if kind == "command":
        return
    # Only optimizers share fields, since a run uses one at a time.
    taken_names = _FIXED_FIELD_NAMES | {
        parameter.name
        for other_kind, other in get_catalog().iter_entries()
        for parameter in other.parameters
        if other_kind not in (kind, "command")
    }
    for parameter in info.parameters:
        if parameter.name in taken_names:
            raise InputError(f"{name}: {quote_value(parameter.name)} is already a scenario field. Choose another name")
    for signal in info.signals:
        if signal.name not in definition.built_in_signals:
            validate_signal_name(signal.name)
