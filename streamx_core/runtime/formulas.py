"""Evaluates a run's formulas after each step: its scenario's signals, and the conditions of its waiting commands.

One kernel interprets every formula's instructions, so a new formula needs no compilation.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streamx_core.agents.extensions import Extensions
from streamx_core.compiled.hooks import Hooks
from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.pointers import as_float32_pointer, as_float64_pointer, as_int64_pointer
from streamx_core.compiled.struct import Arrays, Struct, pack_struct, refer_to
from streamx_core.config.commands import Command
from streamx_core.config.formulas import Operation, sort_formulas, translate_formula
from streamx_core.config.plugin_usage import validate_formula_names
from streamx_core.config.run_spec import RunSpec
from streamx_core.errors import InputError
from streamx_core.runtime.command_scheduler import CommandScheduler

_SIGNAL_DTYPES = ("float32", "float64", "int64")
_FLOAT32, _FLOAT64 = range(2)


class _Formula(Struct):
    """`target` receives the value. Without one, the formula is a condition."""

    def __init__(self, formula: str, signals: Arrays, target: np.ndarray | None = None) -> None:
        instructions = translate_formula(formula)
        # A signal's operands are its address and its type.
        rows = [
            (operation, signals[name].ctypes.data, _SIGNAL_DTYPES.index(signals[name].dtype.name))
            if name
            else (operation, left, right)
            for operation, left, right, _, name in instructions
        ]
        self.code = refer_to(np.array(rows, np.int64).ravel())
        self.constants = refer_to(np.array([instruction.constant for instruction in instructions]))
        self.results = refer_to(np.zeros(len(rows)))
        self.state = refer_to(np.zeros(2 * len(rows) + 1))
        """The mean and total weight of each moving average, and last, whether a condition is true."""
        self.target = refer_to(np.zeros(0) if target is None else target.reshape(1))
        self.has_fired = False

    def evaluate(self) -> bool:
        """Return whether a condition has become true. One that has no value on this step stays as it was."""
        code, results, state = self.code, self.results, self.state
        for index in range(len(results)):
            operation, left, right = code[3 * index], code[3 * index + 1], code[3 * index + 2]
            if operation == Operation.CONSTANT:
                results[index] = self.constants[index]
            elif operation == Operation.SIGNAL:
                results[index] = _load_signal(left, right)
            elif operation == Operation.EMA:
                results[index] = self._update_average(2 * index, results[left], self.constants[index])
            else:
                results[index] = _apply_operation(operation, results[left], results[right])
        value = results[-1]
        if len(self.target):
            self.target[0] = value
        elif not math.isnan(value):
            self.has_fired, state[-1] = value != 0 and state[-1] == 0, value != 0
        return self.has_fired

    def _update_average(self, offset: int, value: float, decay: float) -> float:
        """Weight each finite value so far by `decay` to the power of its age in steps."""
        state, weight = self.state, decay * self.state[offset + 1]
        if math.isfinite(value):
            weight += 1
            state[offset] += (value - state[offset]) / weight
        # The weight stays positive over any gap, since zero means that there has been no value.
        state[offset + 1] = max(weight, 1e-300) if weight > 0 or state[offset + 1] > 0 else 0.0
        return state[offset] if state[offset + 1] > 0 else math.nan


@jitable
def _load_signal(address: int, dtype: int) -> float:
    if dtype == _FLOAT32:
        return np.float64(as_float32_pointer(address)[0])
    return np.float64(as_float64_pointer(address)[0] if dtype == _FLOAT64 else as_int64_pointer(address)[0])


@jitable
def _apply_operation(operation: int, left: float, right: float) -> float:
    """A result is NaN, for missing, if an operand is, unless the other operand decides an `and` or an `or`."""
    if operation == Operation.AND and (left == 0 or right == 0):
        return 0.0
    if operation == Operation.OR and (abs(left) > 0 or abs(right) > 0):
        return 1.0
    if math.isnan(left) or math.isnan(right):
        return math.nan
    if operation == Operation.ADD:
        return left + right
    if operation == Operation.SUBTRACT:
        return left - right
    if operation == Operation.MULTIPLY:
        return left * right
    if operation == Operation.DIVIDE:
        return left / right
    if operation == Operation.FLOOR_DIVIDE:
        return left // right
    if operation == Operation.MODULO:
        return left % right
    if operation == Operation.POWER:
        return math.pow(left, right)
    if operation == Operation.LESS:
        return float(left < right)
    if operation == Operation.LESS_OR_EQUAL:
        return float(left <= right)
    if operation == Operation.EQUAL:
        return float(left == right)
    if operation == Operation.NOT:
        return float(left == 0)
    if operation == Operation.NEGATE:
        return -left
    if operation == Operation.ABS:
        return abs(left)
    if operation == Operation.EXP:
        return math.exp(left)
    if operation == Operation.LOG:
        return math.log(left)
    if operation == Operation.SQRT:
        return math.sqrt(left)
    if operation == Operation.MIN:
        return min(left, right)
    if operation == Operation.MAX:
        return max(left, right)
    return float(operation == Operation.AND)


class Formulas:
    def __init__(self, spec: RunSpec, extensions: Extensions, hooks: Hooks) -> None:
        self._views, self._hooks = extensions.signal_views, hooks
        self._signals: dict[str, _Formula] = {}
        self._conditions: list[tuple[Command, _Formula]] = []
        for name in sort_formulas(spec.signals):
            try:
                validate_formula_names(spec.signals[name], spec, extensions.signal_names)
            except InputError as error:
                raise InputError(f"signals.{name}: {error}") from None
            self._signals[name] = pack_struct(_Formula(spec.signals[name], self._views, self._views[name]))
        self._set_hooks()

    def set_waiting_commands(self, commands: Sequence[Command]) -> None:
        """Evaluate the conditions of `commands` from now on. Those that were already waiting keep their state."""
        waiting = [command for command in commands if command.when is not None]
        if list(map(id, waiting)) == [id(command) for command, _ in self._conditions]:
            return
        existing = defaultdict[int, list[_Formula]](list)
        for command, formula in reversed(self._conditions):
            existing[id(command)].append(formula)
        self._conditions = [
            (command, (existing[id(command)] or [pack_struct(_Formula(str(command.when), self._views))]).pop())
            for command in waiting
        ]
        self._set_hooks()

    def fire_conditions(self, scheduler: CommandScheduler, step: int) -> bool:
        """Schedule the commands whose condition became true on the step before `step`. Return whether there are any."""
        fired_ids = {id(command) for command, formula in self._conditions if formula.has_fired}
        for _, formula in self._conditions:
            formula.has_fired = False
        if fired_ids:
            scheduler.fire_commands(lambda command: id(command) in fired_ids, step)
        return bool(fired_ids)

    def get_state_views(self) -> Arrays:
        formulas = self._signals | {str(index): formula for index, (_, formula) in enumerate(self._conditions)}
        return {f"formulas.{name}": formula.state for name, formula in formulas.items()}

    def _set_hooks(self) -> None:
        formulas = [*self._signals.values(), *(formula for _, formula in self._conditions)]
        self._hooks.set_hooks([formula.evaluate for formula in formulas])
