"""Derives the fields of every form from the pydantic models that validate them."""

from collections.abc import Container
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel

from streamx_core.config.commands import COMMANDS, PARTS, BaseCommand, Control, DefineRegime, PeriodicCommand, Set
from streamx_core.config.hyperparameters import FixedHyperparameters, Hyperparameters
from streamx_core.config.regimes import Regime
from streamx_core.protocol.messages import ForkRequest

FieldKind = Literal["flag", "count", "integer", "number", "numbers", "text", "texts", "choice", "choices"]
_ITEM_KINDS: dict[str, FieldKind] = {"integer": "integer", "number": "number", "string": "text"}
# Larger bounds only reject absurd input, and would clutter a form.
_MAX_DISPLAYED_BOUND = 1e6


class FormField(BaseModel):
    name: str
    description: str | None
    kind: FieldKind
    item_kind: FieldKind | None = None
    """For a list, the kind of each item."""
    choices: list[str]
    """For a numeric field, the keywords that it also accepts."""
    bounds: str
    default: bool | float | str | list[str] | None
    required: bool


class Form(BaseModel):
    name: str
    description: str | None
    fields: list[FormField]
    is_periodic: bool
    """Whether the timing control offers `every`."""


class Forms(BaseModel):
    shifts: list[Form]
    """The groups of a regime's fields."""
    interventions: list[Form]
    controls: list[Form]
    """The commands that affect only when steps are run, not their results."""
    fork: Form
    parts: list[str]
    """Every part that an agent can have."""


@cache
def build_forms() -> Forms:
    shifts = {name: type(field.default) for name, field in Regime.model_fields.items()}
    # A regime's definition has an editor of its own.
    commands = {kind: _build_command_form(name, kind) for name, kind in COMMANDS.items() if kind is not DefineRegime}
    return Forms(
        shifts=[build_form(name, shift) for name, shift in shifts.items() if issubclass(shift, BaseModel)],
        interventions=[form for kind, form in commands.items() if not issubclass(kind, Control)],
        controls=[form for kind, form in commands.items() if issubclass(kind, Control)],
        fork=build_form("fork", ForkRequest, ("step", "commands", "pace")),
        parts=list(PARTS),
    )


def _build_command_form(name: str, model: type[BaseCommand]) -> Form:
    """Omit the timing, which has one control for all commands, and the hyperparameters that a run's catalog has."""
    excluded = set((PeriodicCommand if issubclass(model, PeriodicCommand) else BaseCommand).model_fields)
    if model is Set:
        excluded |= Hyperparameters.model_fields.keys() - FixedHyperparameters.model_fields.keys()
    return build_form(name, model, excluded)


def build_form(name: str, model: type[BaseModel], excluded: Container[str] = ()) -> Form:
    schema = model.model_json_schema()
    fields = [
        _build_field(key, field, key in schema.get("required", ()))
        for key, field in schema["properties"].items()
        if key not in excluded
    ]
    is_periodic = issubclass(model, PeriodicCommand)
    return Form(name=name, description=schema.get("description"), fields=fields, is_periodic=is_periodic)


def _build_field(name: str, schema: dict[str, Any], required: bool) -> FormField:
    first, *others = _list_alternatives(schema)
    choices = first.get("items", first).get("enum", []) + [
        alternative["const"] for alternative in (first, *others) if "const" in alternative
    ]
    return FormField(
        name=name,
        description=schema.get("description"),
        kind=_infer_kind(first, others),
        item_kind=_ITEM_KINDS.get(first.get("items", {}).get("type")),
        choices=[str(choice) for choice in choices if isinstance(choice, str) or "enum" in first],
        bounds=_format_bounds(first),
        default=schema.get("default"),
        required=required,
    )


def _list_alternatives(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the non-null alternatives of the JSON `schema`, with nested unions flattened."""
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return [alternative for branch in branches for alternative in _list_alternatives(branch)]
    return [] if schema["type"] == "null" else [schema]


def _infer_kind(first: dict[str, Any], others: list[dict[str, Any]]) -> FieldKind:
    match first:
        case {"type": "boolean"}:
            return "flag"
        case {"type": "integer", "enum": _}:
            return "choice"
        case {"type": "string"}:
            return "choice" if first.keys() & {"enum", "const"} else "text"
        case {"type": "array", "items": items}:
            return "choices" if "enum" in items else "texts"
        case {"type": "integer", "minimum": _}:
            return "count"
    return "numbers" if any(other["type"] == "array" for other in others) else "number"


def _format_bounds(schema: dict[str, Any]) -> str:
    limits = [
        f"{sign} {schema[key]:,g}"
        for key, sign in (("minimum", "≥"), ("exclusiveMinimum", ">"), ("maximum", "≤"))
        if key in schema and abs(schema[key]) < _MAX_DISPLAYED_BOUND
    ]
    return ", ".join(limits)
