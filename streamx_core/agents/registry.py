"""The registration of agents."""

from collections.abc import Callable

from pydantic import TypeAdapter

from streamx_core.agents.base import Agent
from streamx_core.config.catalog import AgentInfo
from streamx_core.config.run_spec import AgentSpec
from streamx_core.config.validation import validate_input
from streamx_core.definitions.registry import (
    DEFINITIONS,
    describe_definition,
    register_definition,
    validate_class,
    validate_name,
)
from streamx_core.errors import InputError, format_unknown_name


def register_agent[C: type[Agent]](name: str) -> Callable[[C], C]:
    """Return a decorator that makes a subclass of `Agent` available as `agent = name`."""
    validate_name("agent", name)

    def register_class(cls: C) -> C:
        validate_class(cls, Agent)
        for method in ("build_networks", "select_action", "update"):
            if not cls.overrides(method):
                raise InputError(f"{cls.__name__} must define {method}")
        fields = describe_definition(name, cls)
        built_ins = {each: info.name for each, info in DEFINITIONS.values() if not info.module}
        if "module" in fields:
            _validate_defaults(cls)
        info = AgentInfo(
            **fields,
            parameters=tuple(cls.describe_hyperparameters("")),
            signals=tuple(cls.describe_signals("")),
            features=cls.traits,
            actions=cls.actions,
            recipes=cls.recipes,
            family=next(filter(None, map(built_ins.get, cls.__mro__)), None) if "module" in fields else name,
            defaults={key: list(value) if isinstance(value, tuple) else value for key, value in cls.defaults.items()},
            value_formula=cls.value_formula,
            next_value_formula=cls.next_value_formula,
            has_soft_target=cls.has_soft_target,
        )
        register_definition("agent", cls, info)
        return cls

    return register_class


def _validate_defaults(cls: type[Agent]) -> None:
    # A field with a default of its own cannot be told from one that a scenario has set.
    names = [name for name, field in AgentSpec.model_fields.items() if field.default is None]
    names = [name for name in names if name not in ("recipe", "preset", "detector", "plugin_signals")]
    for name, value in cls.defaults.items():
        if name not in names:
            raise InputError(format_unknown_name(f"{cls.__name__}.defaults", "field", name, names))
        try:
            validate_input(TypeAdapter(AgentSpec.model_fields[name].rebuild_annotation()), value)
        except InputError as error:
            raise InputError(f"{cls.__name__}.defaults: {name}: {error}") from None
