"""The description of a hyperparameter or a command's field, from which its validation and its form are derived."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from streamx_core.config.validation import NUMERIC, validate_input
from streamx_core.errors import InputError

Scalar = bool | int | float | str
TypeName = Literal["float", "int", "bool", "str"]

_MAX_LIST_LENGTH = _MAX_TEXT_LENGTH = 1_000
_INT64_BOUNDS = Field(ge=-(2**63), lt=2**63)


class ParameterInfo(BaseModel, frozen=True, use_attribute_docstrings=True):
    name: str
    """Its name in a scenario or a command, such as "critic_kappa"."""
    description: str = ""
    type: TypeName = "float"
    is_list: bool = False
    choices: tuple[str, ...] = ()
    """The allowed values of a string. If it is empty, any are."""
    default: Scalar | tuple[Scalar, ...] | None = None
    required: bool = False
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    """An exclusive minimum."""
    below: float | None = None
    """An exclusive maximum."""

    def get_annotation(self) -> Any:
        """Return the type that pydantic validates a value as."""
        limits = {"ge": self.minimum, "le": self.maximum, "gt": self.above, "lt": self.below}
        bounds: Any = {key: int(x) if x.is_integer() else x for key, x in limits.items() if x is not None}
        item: Any = {
            "float": Annotated[float, Field(**bounds, allow_inf_nan=False), NUMERIC],
            "int": Annotated[int, _INT64_BOUNDS, Field(**bounds), NUMERIC],
            "bool": bool,
            "str": Literal[self.choices] if self.choices else Annotated[str, Field(max_length=_MAX_TEXT_LENGTH)],
        }[self.type]
        return Annotated[tuple[item, ...], Field(min_length=1, max_length=_MAX_LIST_LENGTH)] if self.is_list else item

    def validate_value(self, value: object) -> Any:
        """Return `value` in this parameter's type, or raise an `InputError` that names the parameter."""
        try:
            return validate_input(_get_adapter(self), value)
        except InputError as error:
            raise InputError(f"{self.name}{'' if str(error).startswith('[') else ': '}{error}") from None


@cache
def _get_adapter(parameter: ParameterInfo) -> TypeAdapter[Any]:
    return TypeAdapter(parameter.get_annotation())
