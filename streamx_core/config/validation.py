"""Shared validation of user input: no unknown keys, finite numbers, and error messages that name the field."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, get_type_hints

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    create_model,
    model_validator,
)

from streamx_core.errors import InputError, format_unknown_name, quote_value

MAX_STEP = 10**12
_MAX_ERRORS_SHOWN = 5


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _validate_printable(text: str) -> str:
    if not text.isprintable() or text != text.strip():
        raise ValueError("a name cannot contain control characters, or start or end with a space")
    return text


# Rejects booleans. It must come last in an `Annotated`, so that the bounds before it reach the JSON schema.
NUMERIC = BeforeValidator(_reject_boolean)

Step = Annotated[int, Field(ge=0, le=MAX_STEP), NUMERIC]
StepCount = Annotated[int, Field(ge=1, le=MAX_STEP), NUMERIC]
Pace = Annotated[float, Field(ge=0.01, le=1e9), NUMERIC]
Name = Annotated[str, Field(min_length=1, max_length=80), AfterValidator(_validate_printable)]


class InputModel(BaseModel):
    """Base class for immutable models of user input. `display_name` names the model in error messages."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)
    display_name: ClassVar[str] = "this table"

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, data: object) -> object:
        return cls.validate_extra_fields(data) if isinstance(data, Mapping) else data

    @classmethod
    def validate_extra_fields(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return `data` once the keys that are not among `model_fields` are valid. By default, none are."""
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(format_unknown_name(cls.display_name, "field", key, cls.model_fields))
        return data


def with_optional_fields(base: type[InputModel], source: type[InputModel]) -> Any:
    """Return a subclass of `base` that also has every field of `source`, each with the default None."""
    hints = get_type_hints(source, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints[name] | None, Field(None, description=field.description))
        for name, field in source.model_fields.items()
    }
    return create_model(f"Optional{source.__name__}", __base__=base, **fields)


def validate_input[T](adapter: TypeAdapter[T], data: object) -> T:
    """Validate `data` with `adapter`. Raises `InputError` that names each invalid field and the reason."""
    try:
        return adapter.validate_python(data)
    except ValidationError as error:
        raise InputError(format_validation_errors(error.errors())) from None


def format_validation_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Format pydantic's `errors` as one `field: reason` line each."""
    # Pydantic also reports a list with invalid items as too short, which is misleading.
    errors = list(errors)
    parent_locations = {tuple(error["loc"][:end]) for error in errors for end in range(len(error["loc"]))}
    relevant = [
        error for error in errors if error["type"] != "too_short" or tuple(error["loc"]) not in parent_locations
    ]
    lines = list(dict.fromkeys(map(_format_error, relevant)))
    omitted_count = len(lines) - _MAX_ERRORS_SHOWN
    return "\n".join(lines[:_MAX_ERRORS_SHOWN] + ([f"and {omitted_count} more"] if omitted_count > 0 else []))


def _format_error(error: Mapping[str, Any]) -> str:
    context, value = error.get("ctx", {}), error.get("input")
    # Parts in angle brackets name the branch of a union, which is not something the user typed.
    path = [part for part in error["loc"] if not str(part).startswith(("<", "["))]
    match error["type"]:
        case "value_error":
            reason = str(context["error"])
        case "missing":
            reason = "this field is required"
        case "model_type" | "dict_type" | "model_attributes_type":
            reason = f"expected a table of fields, not {quote_value(value)}"
        case "tuple_type" | "list_type":
            reason = f"expected a list, not {quote_value(value)}"
        case _:
            reason = (
                error["msg"]
                .replace("Input should", "should")
                .replace("Tuple should", "the list should")
                .replace(" after validation", "")
            )
            if isinstance(value, str | int | float):
                reason += f", not {quote_value(value) if isinstance(value, str) else value}"
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
    return f"{field}: {reason}" if field else reason
