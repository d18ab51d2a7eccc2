"""The input for a scenario's field or a definition's hyperparameter, chosen by its type."""

import re

import streamlit as st

from streamx_core.config.parameters import ParameterInfo, TypeName
from streamx_frontend.draft import Draft, WidgetOptions
from streamx_frontend.forms import FormField
from streamx_frontend.number_parsing import parse_integer, parse_number, split_list

# The only list of a scenario that is typed as text is `hidden`, the layers' widths.
_TYPES: dict[str, TypeName] = {"flag": "bool", "count": "int", "texts": "int", "number": "float"}
_BOOLEANS = {"true": True, "false": False}


def describe_form_field(field: FormField) -> ParameterInfo:
    """A numeric field's `choices` are the keywords that it also accepts."""
    default = tuple(field.default) if isinstance(field.default, list) else field.default
    return ParameterInfo(
        name=field.name,
        description=field.description or "",
        type=_TYPES.get(field.kind, "str"),
        is_list=field.kind in ("texts", "choices"),
        choices=tuple(field.choices),
        default=format_value(default) if field.kind == "choice" and default is not None else default,
    )


def get_selection(draft: Draft, parameter: ParameterInfo) -> object:
    """Return the value of a select box or checkbox, even before this script run has shown it."""
    value = draft.get_value(_get_key(parameter))
    return parameter.default if value not in (parameter.choices or (True, False)) else value


def show_parameter(draft: Draft, parameter: ParameterInfo, placeholder: str) -> object:
    """Show the input and its help. Return its value, or None if it is invalid or was left at its default."""
    options = draft.get_options(_get_key(parameter))
    if _is_selector(parameter):
        value = _show_selector(parameter, placeholder, options)
    else:
        text = draft.show_text(parameter.name, placeholder=placeholder, key=_get_key(parameter))
        value = draft.parse_text(lambda *_: _parse_value(parameter, text), parameter.name, text)
    show_help(parameter.description)
    return value


def show_help(text: str) -> None:
    """Show a plugin's or a field's `text` as a caption. Only its backticks have their Markdown meaning."""
    st.caption(re.sub(r"(`[^`]*`)|[!-/:-@\[-_{-~]", lambda match: match[1] or f"\\{match[0]}", text))


def format_value(value: object) -> str:
    if isinstance(value, list | tuple | dict):
        return f"[{', '.join(map(str, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    is_long = isinstance(value, int | float) and abs(value) >= 10_000
    return (f"{value:,}" if is_long else str(value)).removesuffix(".0")


def _get_key(parameter: ParameterInfo) -> str:
    # One name may be used for different widgets. A selector with another default is another widget.
    variant = parameter.default if _is_selector(parameter) else "text"
    return f"field-{parameter.name}-{parameter.type}-{parameter.is_list}-{variant}"


def _is_selector(parameter: ParameterInfo) -> bool:
    return bool(parameter.choices) if parameter.type == "str" else parameter.type == "bool" and not parameter.is_list


def _show_selector(parameter: ParameterInfo, placeholder: str, options: WidgetOptions) -> object:
    name, choices, default = parameter.name, parameter.choices, parameter.default
    value: object
    if parameter.is_list:
        return st.multiselect(name, choices, placeholder=placeholder, **options) or None
    if parameter.type == "str":
        index = choices.index(default) if default in choices else None
        value = st.selectbox(name, choices, index, placeholder=placeholder, **options)
    elif default is None:
        value = st.selectbox(name, [True, False], None, format_value, placeholder=placeholder, **options)
    else:
        value = st.checkbox(name, bool(default), **options)
    return None if value == default else value


def _parse_value(parameter: ParameterInfo, text: str) -> object:
    def parse_item(field: str, item: str) -> object:
        if parameter.type == "str" or item in parameter.choices:
            return item
        if parameter.type == "bool":
            return _BOOLEANS.get(item, item)
        return parse_integer(field, item) if parameter.type == "int" else parse_number(field, item)

    if not parameter.is_list:
        return parse_item(parameter.name, text)
    return [parse_item(f"{parameter.name}[{i}]", item) for i, item in enumerate(split_list(parameter.name, text))]
