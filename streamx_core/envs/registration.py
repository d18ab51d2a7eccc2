"""`register_env`, with which users add an environment or extend an existing one."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import gymnasium
from pydantic import Field, TypeAdapter

from streamx_core.config.regimes import BASE, MAX_REGIMES, Regime
from streamx_core.config.validation import InputModel, Name, Pace, StepCount, validate_input
from streamx_core.envs.environment import MultiplierRange
from streamx_core.envs.families import find_family
from streamx_core.errors import InputError, quote_value
from streamx_core.protocol.run_info import Picture


class EnvRegistration(InputModel):
    """The arguments of `register_env`."""

    id: Name
    entry_point: Callable[..., Any] | str | None = None
    max_episode_steps: StepCount | None = None
    kwargs: dict[str, Any] | None = None
    physics: dict[Name, MultiplierRange] = Field(default_factory=dict)
    derive: Callable[[Any], object] | None = None
    regimes: Annotated[dict[Name, Regime], Field(max_length=MAX_REGIMES)] = Field(default_factory=dict)
    observation_labels: tuple[Name, ...] = ()
    real_time_pace: Pace | None = None
    picture: Callable[[Any], Picture] | None = None


REGISTRATIONS: dict[str, EnvRegistration] = {}


def register_env(
    id: str,
    entry_point: Callable[..., gymnasium.Env[Any, Any]] | str | None = None,
    *,
    max_episode_steps: int | None = None,
    kwargs: Mapping[str, Any] | None = None,
    physics: Iterable[str] | Mapping[str, MultiplierRange] = (),
    derive: Callable[[Any], object] | None = None,
    regimes: Mapping[str, Regime | Mapping[str, Any]] | None = None,
    observation_labels: Iterable[str] = (),
    real_time_pace: float | None = None,
    picture: Callable[[Any], Picture] | None = None,
) -> None:
    """Register an environment with Gymnasium, along with its regimes. With no `entry_point`, extend an existing id.

    `physics` names the attributes of the unwrapped environment that a regime can multiply. Multipliers must be at
    least 0, unless `physics` maps the name to "any" or "above 0". `derive(env)` recomputes the values that depend on
    those attributes. `picture(env)` returns the `Picture` that the dashboard draws.
    """
    if isinstance(physics, Iterable) and not isinstance(physics, Mapping):
        physics = dict.fromkeys([physics] if isinstance(physics, str) else physics, "at least 0")
    arguments = {
        "id": id,
        "entry_point": entry_point,
        "max_episode_steps": max_episode_steps,
        "kwargs": kwargs,
        "physics": physics,
        "derive": derive,
        "regimes": regimes or {},
        "observation_labels": observation_labels,
        "real_time_pace": real_time_pace,
        "picture": picture,
    }
    try:
        if isinstance(entry_point, gymnasium.Env):
            raise InputError("entry_point: give the class, not an instance, since every run creates its own")
        _add_registration(validate_input(TypeAdapter(EnvRegistration), arguments))
    except (InputError, gymnasium.error.Error) as error:
        raise InputError(f"register_env({quote_value(id)}): {error}") from None


def _add_registration(registration: EnvRegistration) -> None:
    if BASE in registration.regimes:
        raise InputError(f'regimes.{BASE}: "{BASE}" is the unchanged environment. Give this regime another name')
    if registration.derive and not registration.physics:
        raise InputError("derive: it requires at least one attribute in physics")
    belongs_to_extra = find_family(registration.id) is not None
    if registration.entry_point is not None:
        if belongs_to_extra:
            raise InputError("id: it belongs to an extra. Choose another id")
        gymnasium.register(
            registration.id,
            registration.entry_point,
            max_episode_steps=registration.max_episode_steps,
            kwargs=registration.kwargs or {},
        )
    elif registration.id not in gymnasium.registry and not belongs_to_extra:
        raise InputError("entry_point: no environment has this id yet, so give its class")
    elif registration.max_episode_steps is not None or registration.kwargs is not None:
        raise InputError("max_episode_steps and kwargs need an entry_point. To change them, register a new id")
    REGISTRATIONS[registration.id] = registration
