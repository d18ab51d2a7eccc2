"""Signals that a plugin computes from the agent after each step, and their registration."""

from collections.abc import Callable, Sequence
from inspect import isfunction
from typing import Any

from streamx_core.config.catalog import DefinitionInfo
from streamx_core.config.formulas import validate_signal_name
from streamx_core.config.signals import SignalInfo
from streamx_core.definitions.base import Definition, get_summary
from streamx_core.definitions.registry import describe_definition, register_definition, validate_class, validate_name
from streamx_core.errors import InputError


class SignalSource(Definition):
    """A signal with its own state or hyperparameters. One without any can be a plain function of the agent."""

    def compute_signal(self, agent: Any) -> float:
        """Return the value for the step just learned from, or NaN. It is compiled, and must not change `agent`."""
        raise NotImplementedError


def register_signal[D](name: str, *, requires: Sequence[str] = ()) -> Callable[[D], D]:
    """Return a decorator that adds the signal `name` to new runs: a function of the agent, or a `SignalSource`.

    `requires` names parts or signals, such as "actor". The signal is left out for an agent that lacks one.
    """
    validate_name("signal", name)
    validate_signal_name(name)

    def register_source(source: Any) -> Any:
        cls = source
        if isfunction(source):
            if source.__code__.co_argcount != 1:
                raise InputError(f"expected the signature {source.__name__}(agent)")
            members = {
                "compute_signal": staticmethod(source),
                "__doc__": source.__doc__,
                "__module__": source.__module__,
            }
            cls = type(source.__name__, (SignalSource,), members)
        validate_class(cls, SignalSource)
        if not cls.overrides("compute_signal"):
            raise InputError(f"{cls.__name__} must define compute_signal(self, agent)")
        label = name.replace("_", " ")
        own_signal = SignalInfo(name, label, label, get_summary(cls), nan_condition="where its function returns NaN")
        info = DefinitionInfo(
            **describe_definition(name, cls),
            parameters=tuple(cls.describe_hyperparameters(name)),
            signals=(own_signal, *cls.describe_signals(name)),
            requires=(requires,) if isinstance(requires, str) else tuple(requires),
        )
        register_definition("signal", cls, info)
        return source

    return register_source
