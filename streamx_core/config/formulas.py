"""Formulas over signals, as a scenario's `signals` and a command's `when` have them. They never run as Python."""

import ast
import keyword
import re
from collections.abc import Mapping
from enum import IntEnum, auto
from functools import lru_cache, reduce
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from streamx_core.config.signals import SAMPLES, SIGNALS
from streamx_core.errors import InputError, format_unknown_name, quote_value

MAX_FORMULA_LENGTH = 300
MAX_FORMULAS = 64
# Derived series, columns of an export, and variables of an experiment.
RESERVED_NAMES = {*SIGNALS, *SAMPLES, "overshoot", "over_bound", "steps", "faults", "n", "raw_reward"}


class Operation(IntEnum):
    CONSTANT = auto()
    SIGNAL = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    FLOOR_DIVIDE = auto()
    MODULO = auto()
    POWER = auto()
    LESS = auto()
    LESS_OR_EQUAL = auto()
    EQUAL = auto()
    AND = auto()
    OR = auto()
    NOT = auto()
    NEGATE = auto()
    ABS = auto()
    EXP = auto()
    LOG = auto()
    SQRT = auto()
    MIN = auto()
    MAX = auto()
    EMA = auto()


class Instruction(NamedTuple):
    """`left` and `right` are the indices of the earlier instructions whose results are the operands."""

    operation: Operation
    left: int = 0
    right: int = 0
    constant: float = 0.0
    signal: str = ""


_OPERATORS: dict[type, Operation] = {
    ast.Add: Operation.ADD,
    ast.Sub: Operation.SUBTRACT,
    ast.Mult: Operation.MULTIPLY,
    ast.Div: Operation.DIVIDE,
    ast.FloorDiv: Operation.FLOOR_DIVIDE,
    ast.Mod: Operation.MODULO,
    ast.Pow: Operation.POWER,
    ast.And: Operation.AND,
    ast.Or: Operation.OR,
    ast.Not: Operation.NOT,
    ast.USub: Operation.NEGATE,
    **dict.fromkeys((ast.Lt, ast.Gt), Operation.LESS),
    **dict.fromkeys((ast.LtE, ast.GtE), Operation.LESS_OR_EQUAL),
    **dict.fromkeys((ast.Eq, ast.NotEq), Operation.EQUAL),
}
_FUNCTION_ARITIES = {"abs": 1, "exp": 1, "log": 1, "sqrt": 1, "min": 2, "max": 2, "ema": 2}


@lru_cache(maxsize=1_024)
def parse_formula(formula: str) -> ast.expr:
    if len(formula) > MAX_FORMULA_LENGTH:
        raise InputError(f"a formula has at most {MAX_FORMULA_LENGTH} characters")
    try:
        # A formula may span the lines of a TOML string.
        return ast.parse(" ".join(formula.split()), mode="eval").body
    except SyntaxError, ValueError:
        hint = " Names within a formula take no $" if "$" in formula else ""
        raise InputError(f"{quote_value(formula)} is not a formula.{hint}") from None


def get_formula_names(formula: str) -> set[str]:
    """Return the variable names in `formula`, without function names."""
    nodes = list(ast.walk(parse_formula(formula)))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in functions}


@lru_cache(maxsize=1_024)
def translate_formula(formula: str) -> tuple[Instruction, ...]:
    """Return the instructions that compute `formula`. The last one gives its value."""
    translator = _Translator()
    translator.add_node(parse_formula(formula))
    return tuple(translator.instructions)


def sort_formulas(formulas: Mapping[str, str]) -> list[str]:
    """Return the names of `formulas`, each after those that it refers to."""
    graph = {name: sorted(get_formula_names(formula) & formulas.keys()) for name, formula in formulas.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(f"signals: a formula cannot depend on itself: {' → '.join(error.args[1])}") from None


def validate_signal_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII) or keyword.iskeyword(name):
        raise InputError(f"{quote_value(name)} cannot name a signal: use up to 60 letters, digits and underscores")
    if name in RESERVED_NAMES or name in _FUNCTION_ARITIES:
        raise InputError(f"{quote_value(name)} is the name of a built-in signal or function. Choose another name")
    return name


def _validate_formula(formula: str) -> str:
    translate_formula(formula)
    return formula


Formula = Annotated[str, AfterValidator(_validate_formula)]
SignalName = Annotated[str, AfterValidator(validate_signal_name)]


class _Translator:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []

    def add_node(self, node: ast.expr) -> int:
        """Add the instructions of `node`, and return the index of its result."""
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
                return self._add(Instruction(Operation.CONSTANT, constant=float(number)))
            case ast.Name(id=name):
                return self._add(Instruction(Operation.SIGNAL, signal=name))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.add_node(operand)
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
                return self._apply(_OPERATORS[type(operator)], self.add_node(operand))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return self._apply(_OPERATORS[type(sign)], self.add_node(left), self.add_node(right))
            case ast.BoolOp(op=connective, values=values):
                return self._join(_OPERATORS[type(connective)], [*map(self.add_node, values)])
            case ast.Compare(left=left, ops=signs, comparators=others) if all(type(s) in _OPERATORS for s in signs):
                operands = [*map(self.add_node, (left, *others))]
                return self._join(Operation.AND, [*map(self._compare, signs, operands[:-1], operands[1:], strict=True)])
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(name, arguments)
        raise InputError(
            f"{quote_value(ast.unparse(node))} cannot be evaluated. A formula can contain numbers, signals, "
            f"+ - * / // % **, comparisons, and, or, not, and the functions {', '.join(_FUNCTION_ARITIES)}"
        )

    def _call(self, name: str, arguments: list[ast.expr]) -> int:
        if name not in _FUNCTION_ARITIES:
            raise InputError(format_unknown_name("a formula", "function", name, _FUNCTION_ARITIES))
        if len(arguments) != (arity := _FUNCTION_ARITIES[name]):
            raise InputError(f"{name} takes {arity} argument{'s' * (arity > 1)}, not {len(arguments)}")
        if name != "ema":
            return self._apply(Operation[name.upper()], *map(self.add_node, arguments))
        match arguments[1]:
            case ast.Constant(value=int() | float() as half_life) if 0 < half_life < 1e308:
                operand = self.add_node(arguments[0])
                return self._add(Instruction(Operation.EMA, operand, operand, constant=0.5 ** (1 / half_life)))
        half_life_text = quote_value(ast.unparse(arguments[1]))
        raise InputError(f"the second argument of ema is a half-life, a positive number of steps, not {half_life_text}")

    def _compare(self, sign: ast.cmpop, left: int, right: int) -> int:
        operands = (right, left) if isinstance(sign, ast.Gt | ast.GtE) else (left, right)
        result = self._apply(_OPERATORS[type(sign)], *operands)
        return self._apply(Operation.NOT, result) if isinstance(sign, ast.NotEq) else result

    def _join(self, operation: Operation, operands: list[int]) -> int:
        return reduce(lambda left, right: self._apply(operation, left, right), operands)

    def _apply(self, operation: Operation, *operands: int) -> int:
        return self._add(Instruction(operation, operands[0], operands[-1]))

    def _add(self, instruction: Instruction) -> int:
        self.instructions.append(instruction)
        return len(self.instructions) - 1
