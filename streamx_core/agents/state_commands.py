"""Commands that are functions of the learner's arrays: their registration, and how one is run."""

from collections.abc import Callable
from inspect import Parameter, isfunction, signature
from types import FunctionType, NoneType
from typing import Any, Literal, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

from streamx_core.agents.base import Agent
from streamx_core.agents.state_keys import validate_arrays
from streamx_core.compiled.compile_errors import describe_user_exception
from streamx_core.compiled.struct import Arrays, Floats
from streamx_core.compiled.user_functions import find_global_generator
from streamx_core.config.catalog import DefinitionInfo, get_catalog
from streamx_core.config.commands import EditState
from streamx_core.config.parameters import ParameterInfo
from streamx_core.definitions.declarations import Hyperparameter
from streamx_core.definitions.registry import describe_definition, get_definition, register_definition, validate_name
from streamx_core.errors import InputError, format_unknown_name

Activations = dict[str, list[Floats]]

_RNG_SPAWN_KEY = 2


def register_command[F: Callable[..., None]](name: str) -> Callable[[F], F]:
    """Return a decorator that makes `function(state, rng, *, fields…)` available as the command `name`.

    `state` has copies of the arrays of `state_dict()`, and the changes to it are loaded into the learner. `rng` follows
    from the run's seed and the step. A third positional parameter, if there is one, receives each network's hidden
    activations on recent states. A field's default may be a `Hyperparameter`, which adds bounds and help text.
    """
    validate_name("command", name)

    def register_function(function: F) -> F:
        parameters = list(signature(function).parameters.values()) if isfunction(function) else []
        positional_count = _count_positional(function) if parameters else 0
        kinds = {parameter.kind for parameter in parameters}
        if positional_count not in (2, 3) or kinds & {Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD}:
            raise InputError(f"{name}: expected a function like {name}(state, rng, *, factor: float = 0.5)")
        if line := find_global_generator(cast(FunctionType, function)):
            location = f"{function.__code__.co_filename}, line {line}"
            raise InputError(f"{location}: a global random generator is not part of a fork. Draw from `rng`")
        hints = get_type_hints(function)
        fields = [_describe_field(name, field, hints.get(field.name)) for field in parameters[positional_count:]]
        info = DefinitionInfo(**describe_definition(name, function), parameters=tuple(fields))
        register_definition("command", function, info)
        return function

    return register_function


def resolve_arguments(command: EditState) -> dict[str, Any]:
    """Return the value of each field. A stored command has not been checked against the function as it is now."""
    get_definition("command", command.command)
    try:
        values = EditState.validate_extra_fields({"command": command.command, **command.get_arguments()})
    except ValueError as error:
        raise InputError(str(error)) from None
    return {field.name: values.get(field.name) for field in get_catalog().commands[command.command].parameters}


def compute_edits(command: EditState, agent: Agent, seed: int, get_activations: Callable[[], Activations]) -> Arrays:
    """Run `command` on a copy of the state, and return the arrays that it changed. Raises `InputError` if it fails."""
    function, name = get_definition("command", command.command), command.command
    fields = resolve_arguments(command)
    current = agent.get_learner_state()
    state = _StateDict((key, array.copy()) for key, array in current.items())
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_RNG_SPAWN_KEY, agent.position.step)))
    inputs = (state, rng, get_activations()) if _count_positional(function) == 3 else (state, rng)
    try:
        result = function(*inputs, **fields)
        if result is not None and result is not state:
            raise InputError("it must change `state` in place, and its result would be ignored")
        edits = validate_arrays(_select_changed(state, current), current)
        for key in filter(lambda key: key.startswith("position."), edits):
            raise InputError(f"a command cannot change {key}")
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:
        raise InputError(f"{name} raised {describe_user_exception(error)}") from error
    return edits


class _StateDict(Arrays):
    def __missing__(self, key: str) -> Any:
        raise _MissingKeyError(format_unknown_name("the agent's state", "entry", key, self))


class _MissingKeyError(KeyError, InputError):
    def __str__(self) -> str:
        return str(self.args[0])


def _select_changed(state: Arrays, current: Arrays) -> Arrays:
    def is_unchanged(key: str, value: Any) -> bool:
        is_like = key in current and isinstance(value, np.ndarray) and value.shape == current[key].shape
        return is_like and value.dtype == current[key].dtype and value.tobytes() == current[key].tobytes()

    return {key: value for key, value in state.items() if not is_unchanged(key, value)}


def _count_positional(function: Callable[..., Any]) -> int:
    """Count the parameters that are not fields: those before the first that has a default or is keyword-only."""
    return function.__code__.co_argcount - len(function.__defaults__ or ())


def _describe_field(command: str, parameter: Parameter, hint: Any) -> ParameterInfo:
    if parameter.name in EditState.model_fields:
        raise InputError(f'{command}: every command has the field "{parameter.name}". Choose another name')
    is_required = parameter.default is Parameter.empty
    declaration = parameter.default
    if not isinstance(declaration, Hyperparameter):
        declaration = Hyperparameter(None if is_required else declaration)
    hint = hint or type(declaration.default)
    if get_origin(hint) is Union and len(members := set(get_args(hint)) - {NoneType}) == 1:
        (hint,) = members
    if is_list := get_origin(hint) in (list, tuple):
        hint = get_args(hint)[0]
    choices = get_args(hint) if get_origin(hint) is Literal else ()
    type_name: Any = "str" if choices else getattr(hint, "__name__", "")
    if type_name not in ("float", "int", "bool", "str") or not all(isinstance(choice, str) for choice in choices):
        raise InputError(
            f'{command}: annotate the field "{parameter.name}" as float, int, bool, str, a Literal of strings, '
            "or a list of one of those"
        )
    return declaration.describe(parameter.name, type_name, is_list=is_list, choices=choices, required=is_required)
