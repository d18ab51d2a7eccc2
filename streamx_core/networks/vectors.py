"""SIMD vectors of float32 for compiled code, of any power-of-two length. LLVM maps them to the CPU's registers.

`+`, `-`, `*`, `/` and `abs` work on them, and a scalar is broadcast to every lane.
`elementwise` adds further operations.
"""

import operator
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from streamx_core.compiled.lowering import primitive

Vector = Any

_INDEX_TYPE = ir.IntType(32)


@cache
def compiles_for_avx512() -> bool:
    return "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)


def get_register_lanes() -> int:
    """Return the number of floats in a quarter of the vector registers, so that a loop can hold four such vectors."""
    return 128 if compiles_for_avx512() else 32


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(ir.FloatType(), lanes)
        super().__init__(f"Vector{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _find_vector_type(numba_types: Any) -> Any:
    return next((value_type for value_type in numba_types if isinstance(value_type, VectorType)), None)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX_TYPE, len(lanes)), lanes))


def broadcast_operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    vector = signature.return_type

    def broadcast(number: Any, value_type: Any) -> Any:
        first = builder.insert_element(
            vector.llvm(None), context.cast(builder, number, value_type, types.float32), _INDEX_TYPE(0)
        )
        return _shuffle(builder, first, [0] * vector.lanes)

    pairs = zip(arguments, signature.args, strict=True)
    return [value if value_type == vector else broadcast(value, value_type) for value, value_type in pairs]


def call_intrinsic(builder: Any, name: str, operands: list[Any]) -> Any:
    vector = operands[0].type
    value_type = ir.FunctionType(vector, [vector] * len(operands))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, value_type, f"llvm.{name}.v{vector.count}f32"), operands
    )


def _get_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector: VectorType) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]], inbounds=True), vector.llvm.as_pointer())


@primitive
def zeros(_: Any, lanes: Any) -> Any:
    vector = VectorType(lanes.literal_value)
    return vector(lanes), lambda *_: vector.llvm(None)


@primitive
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """array[index : index + lanes], where `lanes` is a constant, or a vector of that length."""
    vector = lanes if isinstance(lanes, VectorType) else VectorType(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, arguments, vector), align=4)

    return vector(array, types.intp, lanes), emit


@primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_vector_pointer(context, builder, signature, arguments, vector), align=4)

    return types.void(array, types.intp, vector), emit


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_intrinsic(builder, "fmuladd", broadcast_operands(context, builder, signature, arguments))

    return _find_vector_type((a, b, c))(a, b, c), emit


@primitive
def where_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        test, then, otherwise = broadcast_operands(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", test, test.type(None)), then, otherwise)

    return test(test, then, otherwise), emit


@primitive
def sum_lanes(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`, by pairwise reduction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (half := value.type.count // 2) > 0:
            lower, upper = list(range(half)), list(range(half, 2 * half))
            value = builder.fadd(_shuffle(builder, value, lower), _shuffle(builder, value, upper))
        return builder.extract_element(value, _INDEX_TYPE(0))

    return types.float32(vector), emit


def define_operator(function: Any, emit: Any, *operand_lists: tuple[Any, ...]) -> None:
    class OperatorTemplate(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            vector = _find_vector_type(arguments)
            operands = [types.unliteral(argument) for argument in arguments]
            is_valid = all(isinstance(operand, VectorType | types.Number | types.Boolean) for operand in operands)
            return vector(*operands) if vector and is_valid and len(operands) == len(operand_lists[0]) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *broadcast_operands(context, builder, signature, arguments))

    infer_global(function)(OperatorTemplate)
    for operands in operand_lists:
        lower_builtin(function, *operands)(lower)


BINARY_OPERANDS = (VectorType, VectorType), (VectorType, types.Any), (types.Any, VectorType)
define_operator(operator.add, ir.IRBuilder.fadd, *BINARY_OPERANDS)
define_operator(operator.iadd, ir.IRBuilder.fadd, *BINARY_OPERANDS)
define_operator(operator.sub, ir.IRBuilder.fsub, *BINARY_OPERANDS)
define_operator(operator.mul, ir.IRBuilder.fmul, *BINARY_OPERANDS)
define_operator(operator.truediv, ir.IRBuilder.fdiv, *BINARY_OPERANDS)
define_operator(abs, lambda builder, vector: call_intrinsic(builder, "fabs", [vector]), (VectorType,))
