"""Formulas in an experiment file. They are parsed and interpreted here, and never executed as Python."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from streamx_core.config.formulas import get_formula_names, parse_formula
from streamx_core.errors import InputError, format_unknown_name, quote_value

FORMULA_PREFIX = "$"

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.Gt: np.greater,
    ast.Eq: np.equal,
}
_FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
}


def evaluate(formula: str, variables: Mapping[str, Any]) -> Any:
    """Evaluate `formula` in floating point, on numbers or arrays. A bare name returns its value, of any type."""
    with np.errstate(all="ignore"):
        value = _evaluate_node(parse_formula(formula), variables)
    if isinstance(value, np.floating):
        return int(value) if value.is_integer() else float(value)
    return value


def substitute(template: Any, variables: Mapping[str, Any], field: str) -> Any:
    """Return `template` with each string that starts with $ evaluated as a formula. `field` prefixes errors."""
    if isinstance(template, Mapping):
        return {key: substitute(value, variables, f"{field}.{key}") for key, value in template.items()}
    if isinstance(template, list | tuple):
        return [substitute(value, variables, f"{field}[{index}]") for index, value in enumerate(template)]
    if not isinstance(template, str) or not template.startswith(FORMULA_PREFIX):
        return template
    if template.startswith(FORMULA_PREFIX * 2):
        return template[1:]
    try:
        return evaluate(template[1:], variables)
    except InputError as error:
        raise InputError(f"{field}: {error}") from None


def get_template_variables(template: Any) -> set[str]:
    """Return the variables that `substitute` would look up in `template`. Invalid formulas are ignored."""
    if isinstance(template, Mapping | list | tuple):
        return set().union(
            *map(get_template_variables, template.values() if isinstance(template, Mapping) else template)
        )
    if isinstance(template, str) and template.startswith(FORMULA_PREFIX):
        with suppress(InputError):
            return get_formula_names(template[1:])
    return set()


def escape_template(data: Any) -> Any:
    """Return the template that `substitute` converts to exactly `data`."""
    if isinstance(data, Mapping):
        return {key: escape_template(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [escape_template(value) for value in data]
    return FORMULA_PREFIX + data if isinstance(data, str) and data.startswith(FORMULA_PREFIX) else data


def _evaluate_node(node: ast.expr, variables: Mapping[str, Any]) -> Any:
    def apply(function: Callable[..., Any], *operands: ast.expr) -> Any:
        numbers = [_evaluate_number(operand, variables) for operand in operands]
        try:
            return function(*numbers) * np.float64(1)  # A comparison gives 0 or 1.
        except ValueError:
            raise InputError(f"the two sides of {quote_value(ast.unparse(node))} have different dimensions") from None

    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.Name(id=name):
            return _get_member("the experiment", "variable", variables, name)
        case ast.Attribute(value=owner, attr=name) if isinstance(table := _evaluate_node(owner, variables), Mapping):
            return _get_member(ast.unparse(owner), "field", table, name)
        case ast.Subscript(value=owner, slice=ast.Constant(value=int() as index)):
            samples = _evaluate_number(owner, variables)
            if samples.ndim != 2 or index >= samples.shape[1]:
                raise InputError(f"{ast.unparse(owner)} has no dimension {index}")
            return samples[:, index : index + 1]
        case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], operand)
        case ast.BinOp(left=left, op=sign, right=right) | ast.Compare(left=left, ops=[sign], comparators=[right]) if (
            type(sign) in _OPERATORS
        ):
            return apply(_OPERATORS[type(sign)], left, right)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            function = _get_member("a formula", "function", _FUNCTIONS, name)
            if len(arguments) == function.nin:
                return apply(function, *arguments)
    raise InputError(
        f"{quote_value(ast.unparse(node))} cannot be evaluated. "
        "A formula can contain numbers, names, + - * / // % ** < > ==, abs, exp, log, sqrt, "
        "and min and max of two arguments"
    )


def _evaluate_number(node: ast.expr, variables: Mapping[str, Any]) -> Any:
    value = _evaluate_node(node, variables)
    if not isinstance(value, int | float | np.ndarray):
        raise InputError(f"{ast.unparse(node)} is {quote_value(value)}, which is not a number")
    return np.asarray(value, float)


def _get_member(owner: str, noun: str, table: Mapping[str, Any], name: str) -> Any:
    if name not in table:
        raise InputError(format_unknown_name(owner, noun, name, table))
    return table[name]
