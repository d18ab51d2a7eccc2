"""Physics parameters that are attributes of a Python object."""

from collections.abc import Callable, Mapping
from copy import copy
from numbers import Real
from typing import Any, Protocol

import numpy as np

from streamx_core.envs.environment import PhysicsParameter
from streamx_core.errors import InputError, format_unknown_name, quote_value


class Physics(Protocol):
    """A group of an environment's physics parameters."""

    parameters: tuple[PhysicsParameter, ...]

    def before_change(self) -> None:
        """Called on every group before `apply` is called on any of them."""

    def apply(self, multipliers: Mapping[str, float]) -> None:
        """Set each parameter to its base value times its entry in `multipliers`, which defaults to 1."""

    def before_reset(self) -> None: ...

    def after_reset(self, multipliers: Mapping[str, float]) -> None:
        """Reapply `multipliers` to the parameters that the reset overwrote."""


class AttributePhysics:
    """Multiplies attributes of `owner`. A value assigned by `reset` becomes the base value, to keep randomization."""

    def __init__(
        self, owner: object, attributes: Mapping[PhysicsParameter, str], derive: Callable[[Any], object] | None = None
    ) -> None:
        self.parameters = tuple(attributes)
        self._owner, self._derive = owner, derive
        self._attributes = {parameter.name: attribute for parameter, attribute in attributes.items()}
        self._base = {name: _read_base_value(owner, attribute) for name, attribute in self._attributes.items()}
        # `derive` also runs for the base regime, so that returning to it is exact regardless of rounding.
        self._write_values({})

    def before_change(self) -> None:
        self.before_reset()

    def apply(self, multipliers: Mapping[str, float]) -> None:
        self._write_values(multipliers)

    def before_reset(self) -> None:
        if changed := self._find_changed_values():
            raise InputError(
                f"physics.{min(changed)}: the environment changes it in its steps, so it has no base value"
            )

    def after_reset(self, multipliers: Mapping[str, float]) -> None:
        changed = self._find_changed_values()
        self._base |= changed
        # A reset may also have overwritten a derived quantity.
        if changed or self._derive:
            self._write_values(multipliers)

    def _write_values(self, multipliers: Mapping[str, float]) -> None:
        for name, attribute in self._attributes.items():
            setattr(self._owner, attribute, _scale_value(self._base[name], multipliers.get(name, 1.0)))
        if self._derive:
            self._derive(self._owner)
        self._written = self._read_values()

    def _read_values(self) -> dict[str, Any]:
        return {name: copy(getattr(self._owner, attribute)) for name, attribute in self._attributes.items()}

    def _find_changed_values(self) -> dict[str, Any]:
        return {
            name: value for name, value in self._read_values().items() if not np.array_equal(value, self._written[name])
        }


def _read_base_value(owner: object, attribute: str) -> Any:
    if not hasattr(owner, attribute):
        numeric_names = [
            name for name in dir(owner) if name[0] != "_" and _is_numeric(_get_static_attribute(owner, name))
        ]
        raise InputError(
            f"physics: {format_unknown_name(type(owner).__name__, 'numeric attribute', attribute, numeric_names)}"
        )
    value = getattr(owner, attribute)
    if not _is_numeric(value):
        raise InputError(
            f"physics.{attribute}: should be a finite number or a NumPy array of them, not {quote_value(value)}"
        )
    if not np.any(value):
        raise InputError(f"physics.{attribute}: it is 0, which no multiplier can change")
    return copy(value)


def _get_static_attribute(owner: object, name: str) -> object:
    """Return the attribute `name` of `owner` without evaluating a property."""
    return getattr(owner, "__dict__", {}).get(name, getattr(type(owner), name, None))


def _is_numeric(value: object) -> bool:
    if not isinstance(value, Real | np.ndarray):
        return False
    array = np.asarray(value)
    return array.dtype.kind in "iuf" and bool(np.isfinite(array).all())


def _scale_value(base: Any, multiplier: float) -> Any:
    if multiplier == 1:
        return copy(base)
    product = base * multiplier
    # An integer stays an integer if the product is whole.
    return int(product) if isinstance(base, int | np.integer) and float(product).is_integer() else product
