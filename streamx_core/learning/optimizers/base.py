"""The base class of optimizers, and their registration."""

from collections.abc import Callable
from functools import cache
from inspect import isfunction
from typing import Any, ClassVar

from streamx_core.compiled.random import Random
from streamx_core.compiled.source_digest import summarize_code
from streamx_core.compiled.struct import Floats
from streamx_core.config.catalog import OptimizerInfo
from streamx_core.config.signals import NETWORK_NAMES
from streamx_core.definitions.base import Definition
from streamx_core.definitions.declarations import State
from streamx_core.definitions.registry import (
    describe_definition,
    get_definition,
    register_definition,
    validate_class,
    validate_name,
)
from streamx_core.errors import InputError
from streamx_core.networks.network import compute_dot

# Attributes that the engine gives every optimizer.
PER_WEIGHT_NAMES = ("trace", "gradient", "weights", "direction")


class Optimizer(Definition):
    """Each network has its own instance, whose methods run in this order on each step:

        e = transform_error(δ)          by default δ
        d = compute_direction(δ)        by default the trace z
        α = compute_step_size(δ, ‖d‖₁)
        w ← w + α·e·d

    The methods are compiled. They can assign only to what the class declares with `State` and `Signal`.
    """

    built_in_signals: ClassVar[tuple[str, ...]] = ("xi_bound", "actor_scale", "critic_scale")
    read_only_fields: ClassVar[tuple[str, ...]] = (*PER_WEIGHT_NAMES, "weight_count", "trace_decay", "is_actor")
    expected_xi: ClassVar[str] = "mostly well below 1."
    """The caption for how ξ behaves in a healthy run."""
    actor_optimizer: ClassVar[str | None] = None
    """The optimizer that an actor uses instead, if this one suits only critics."""

    trace: Floats
    """z, with this step's gradient already added."""
    gradient: Floats
    """This step's gradient g alone."""
    weights: Floats
    direction: Floats
    """The result of `compute_direction`, for `compute_step_size`."""
    weight_count: int
    """Less than the length of the per-weight arrays, which are padded with zeros."""
    update_count: int
    """t, which is 1 in the first update after a reset."""
    trace_decay: float
    """γλ, or 0 if the network has no trace."""
    is_actor: bool
    random: Random

    def transform_error(self, td_error: float) -> float:
        """Return the factor e that replaces δ in the update, such as δ clipped."""
        return td_error

    def compute_direction(self, td_error: float) -> Any:
        """Return d from the per-weight arrays, in elementwise NumPy. It is compiled into one vectorized pass."""
        return self.trace

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        """Return α. `trace_l1` is ‖d‖₁, which is ‖z‖₁ unless `compute_direction` is overridden."""
        raise NotImplementedError

    def review_step(self, xi: float, xi_estimate: float, updated_error: float) -> float:
        """Return 1 to accept a trial of the critic's step, or a factor on α for a further trial, up to 40 in all.

        `xi` is NaN if δ is too small to measure it, and `updated_error` is δ after the step.
        """
        return 1.0

    def compute_dot(self, first: Floats, second: Floats) -> float:
        """Return Σ `first`·`second` for two per-weight arrays, many times faster than `np.sum`."""
        return compute_dot(first, second)

    @classmethod
    @cache
    def uses_gradient(cls) -> bool:
        """Return whether its code names `gradient`, which costs the learner another pass over the weights."""
        methods = [method for base in cls.__mro__[: cls.__mro__.index(Optimizer)] for method in vars(base).values()]
        return "gradient" in summarize_code(filter(isfunction, methods))[1]

    @classmethod
    def get_field_name(cls, name: str, prefix: str) -> str:
        # ξ belongs to the critic.
        return f"actor_{name}" if (name, prefix) == ("xi_bound", "actor") else super().get_field_name(name, prefix)


def get_optimizer_class(name: str, role: str) -> tuple[str, type[Optimizer]]:
    """Return the name and class of the optimizer that the network `role` uses when the run's is `name`."""
    cls = get_definition("optimizer", name)
    if role == "actor" and cls.actor_optimizer:
        return cls.actor_optimizer, get_definition("optimizer", cls.actor_optimizer)
    return name, cls


def register_optimizer[C: type[Optimizer]](name: str) -> Callable[[C], C]:
    """Return a decorator that makes a subclass of `Optimizer` available as `optimizer = name`."""
    validate_name("optimizer", name)

    def register_class(cls: C) -> C:
        validate_class(cls, Optimizer, allows_per_weight_state=True)
        if not cls.overrides("compute_step_size"):
            raise InputError(f"{cls.__name__} must define compute_step_size(self, td_error, trace_l1)")
        for field in cls.declarations.keys() & Optimizer.__annotations__.keys():
            raise InputError(f"{cls.__name__}.{field}: the base class uses this name. Choose another")
        actor_class = get_definition("optimizer", cls.actor_optimizer) if cls.actor_optimizer else cls
        classes = dict(zip(NETWORK_NAMES, (actor_class, cls), strict=True))
        parameters = {p.name: p for role, each in classes.items() for p in each.describe_hyperparameters(role)}
        signals = {s.name: s for role, each in classes.items() for s in each.describe_signals(role)}
        signals.pop("actor_xi_bound", None)
        info = OptimizerInfo(
            **describe_definition(name, cls),
            parameters=tuple(parameters.values()),
            signals=tuple(signals.values()),
            expected_xi=vars(cls).get("expected_xi", Optimizer.expected_xi),
            has_xi_bound="xi_bound" in signals,
            has_scale="critic_scale" in signals,
            has_statistics=any(cls.iter_declarations(State)),
            backtracks=cls.overrides("review_step"),
        )
        register_definition("optimizer", cls, info)
        return cls

    return register_class
