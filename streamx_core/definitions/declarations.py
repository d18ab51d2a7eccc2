"""`Hyperparameter`, `State` and `Signal`: the class attributes with which a definition declares its fields."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

from streamx_core.config.commands import Part
from streamx_core.config.parameters import ParameterInfo, TypeName

if TYPE_CHECKING:
    _AnyValue = Any  # So that `rate: float = State(0.0)` type-checks.
else:
    _AnyValue = object


@dataclass(frozen=True)
class Hyperparameter(_AnyValue):  # type: ignore[misc]
    """A number or flag that scenarios and `set` can change, and that the definition's methods only read.

    An optimizer's `default` may be by network, as in `{"actor": 3.0, "critic": 2.0}`. `minimum` and `maximum` are
    inclusive bounds, and `above` and `below` exclusive ones. With `shared`, the scenario field has no prefix.
    """

    default: Any
    description: str = ""
    _: KW_ONLY
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None
    shared: bool = False

    def get_default(self, role: str = "critic") -> Any:
        return self.default[role] if isinstance(self.default, Mapping) else self.default

    def describe(self, name: str, type_name: TypeName, role: str = "critic", **fields: Any) -> ParameterInfo:
        """Raises `InputError` if the default is not a valid value."""
        bounds = {bound: getattr(self, bound) for bound in ("minimum", "maximum", "above", "below")}
        info = ParameterInfo(name=name, description=self.description, type=type_name, **bounds, **fields)
        default = self.get_default(role)
        return info if default is None else info.model_copy(update={"default": info.validate_value(default)})


@dataclass(frozen=True)
class State(_AnyValue):  # type: ignore[misc]
    """A number or array that the definition's methods change, and that forks, checkpoints and commands include.

    `initial` may be a function of the `TaskSpec`, for an array whose size depends on the environment. With
    `per_weight`, an optimizer gets a float32 array with one entry for each weight, each starting at `initial`.
    An agent's state belongs to `part`. An optimizer's always belongs to "optimizer".
    """

    initial: Any = 0.0
    description: str = ""
    _: KW_ONLY
    per_weight: bool = False
    part: Part = "optimizer"


@dataclass(frozen=True)
class Signal(_AnyValue):  # type: ignore[misc]
    """A number that is recorded after every step, and gets a panel. It is NaN until a method assigns it."""

    description: str = ""
    _: KW_ONLY
    formula: str = ""
    axis: Literal["linear", "log"] = "linear"


Declaration = Hyperparameter | State | Signal
