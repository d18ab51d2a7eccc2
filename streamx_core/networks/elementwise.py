"""Compiles a method that is written in NumPy, over whole per-weight arrays, into one vectorized pass.

The method is called once for each SIMD vector of weights. Its `self` is then a chunk: a copy of the struct in which
each reference to an array stands for one vector of that array.
"""

import operator
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.extending import models, register_model

from streamx_core.compiled.compile_errors import reject_code
from streamx_core.compiled.lowering import jitable, primitive
from streamx_core.compiled.struct import Floats, StructLayout
from streamx_core.compiled.struct_types import StructType, get_field, get_field_pointer
from streamx_core.networks.vectors import (
    BINARY_OPERANDS,
    VectorType,
    broadcast_operands,
    call_intrinsic,
    define_operator,
    store,
    sum_lanes,
    zeros,
)

_LANES = 32
_FULL_MASK = 2**_LANES - 1


def pack_weight_mask(is_weight: Any) -> Any:
    """Return a word for each vector of weights, whose set bits are the lanes that are not padding."""
    return np.packbits(is_weight, bitorder="little").view(np.uint32)


@jitable
def write_direction(optimizer: Any, td_error: float, mask: Any, direction: Floats) -> float:
    """Write `optimizer.compute_direction(td_error)` to `direction`, and return its L1 norm. Padding stays zero."""
    chunk, norm = _copy_as_chunk(optimizer), zeros(_LANES)
    for index in range(len(mask)):
        # Few vectors have padding. For the others the mask is a constant, which LLVM removes.
        if mask[index] == _FULL_MASK:
            _select_vector(chunk, index * _LANES, _FULL_MASK)
            entries = _mask_vector(chunk, chunk.compute_direction(td_error))
        else:
            _select_vector(chunk, index * _LANES, mask[index])
            entries = _mask_vector(chunk, chunk.compute_direction(td_error))
        store(direction, index * _LANES, entries)
        norm += abs(entries)
    return np.float64(sum_lanes(norm))


class _ChunkType(StructType):
    """After the struct's own bytes, it has the offset of its vector and that vector's mask."""

    def is_per_weight(self, name: str) -> bool:
        field = self.fields.get(name)
        return field is not None and field.is_reference and not isinstance(field.content, StructLayout)

    def validate_assignment(self, name: str, value_type: Any) -> None:
        if name in self.fields and not (self.is_per_weight(name) and self.fields[name].is_writable):
            raise reject_code(
                f"compute_direction can assign only to per-weight State, and not to self.{name}. "
                "Assign other State in transform_error, which runs first, or in compute_step_size"
            )
        super().validate_assignment(name, value_type)

    def get_field_type(self, name: str) -> Any:
        if isinstance(self.fields[name].content, StructLayout):
            raise reject_code(f"compute_direction cannot use self.{name}. Use it in transform_error, which runs first")
        return VectorType(_LANES) if self.is_per_weight(name) else super().get_field_type(name)


register_model(_ChunkType)(models.OpaqueModel)
_get_chunk_type = cache(_ChunkType)


def _get_word_pointer(builder: Any, chunk: _ChunkType, base: Any, index: int) -> Any:
    pointer = builder.gep(base, [cgutils.intp_t(chunk.layout.itemsize + 8 * index)])
    return builder.bitcast(pointer, cgutils.intp_t.as_pointer())


def _get_vector_pointer(context: Any, builder: Any, chunk: _ChunkType, base: Any, name: str) -> Any:
    data = get_field_pointer(context, builder, chunk, base, name, types.float32)
    entry = builder.gep(data, [builder.load(_get_word_pointer(builder, chunk, base, 0))], inbounds=True)
    return builder.bitcast(entry, VectorType(_LANES).llvm.as_pointer())


def _emit_masked(context: Any, builder: Any, chunk: _ChunkType, base: Any, value_type: Any, value: Any) -> Any:
    (vector,) = broadcast_operands(context, builder, VectorType(_LANES)(value_type), [value])
    bits = builder.trunc(builder.load(_get_word_pointer(builder, chunk, base, 1)), ir.IntType(_LANES))
    return builder.select(builder.bitcast(bits, ir.VectorType(ir.IntType(1), _LANES)), vector, vector.type(None))


def _get_chunk_field(context: Any, builder: Any, chunk: _ChunkType, base: Any, name: str) -> Any:
    if chunk.is_per_weight(name):
        return builder.load(_get_vector_pointer(context, builder, chunk, base, name), align=4)
    return get_field(context, builder, chunk, base, name)


def _set_chunk_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (chunk, value_type), (base, value) = signature.args, arguments
    masked = _emit_masked(context, builder, chunk, base, value_type, value)
    builder.store(masked, _get_vector_pointer(context, builder, chunk, base, name), align=4)


lower_getattr_generic(_ChunkType)(_get_chunk_field)
lower_setattr_generic(_ChunkType)(_set_chunk_field)


@primitive
def _copy_as_chunk(_: Any, struct: StructType) -> Any:
    """The copy is on the stack, so LLVM keeps its scalars in registers, and computes with them outside the loop."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = struct.layout.itemsize
        copy = cgutils.alloca_once(builder, ir.ArrayType(cgutils.intp_t, size // 8 + 2))
        base = builder.bitcast(copy, cgutils.voidptr_t)
        cgutils.raw_memcpy(builder, base, arguments[0], cgutils.intp_t(size), 1)
        return base

    return _get_chunk_type(struct.layout)(struct), emit


@primitive
def _select_vector(_: Any, chunk: _ChunkType, offset: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for index, word in enumerate(arguments[1:]):
            builder.store(word, _get_word_pointer(builder, chunk, arguments[0], index))

    return types.void(chunk, types.intp, types.intp), emit


@primitive
def _mask_vector(_: Any, chunk: _ChunkType, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_masked(context, builder, chunk, arguments[0], value, arguments[1])

    return VectorType(_LANES)(chunk, value), emit


def _emit_comparison(sign: str, builder: Any, left: Any, right: Any) -> Any:
    """A truth value is 0 or 1."""
    compare = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
    return builder.uitofp(compare(sign, left, right), left.type)


def _emit_extremum(sign: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(sign, left, right), left, right)


def _emit_intrinsic(name: str, builder: Any, *operands: Any) -> Any:
    return call_intrinsic(builder, name, list(operands))


def _emit_where(builder: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_unordered("!=", condition, condition.type(None)), then, otherwise)


def _emit_clip(builder: Any, vector: Any, low: Any, high: Any) -> Any:
    return _emit_extremum("<", builder, high, _emit_extremum(">", builder, low, vector))


def _emit_sign(builder: Any, vector: Any) -> Any:
    return builder.fsub(*(_emit_comparison(sign, builder, vector, vector.type(None)) for sign in "><"))


def _emit_power(builder: Any, base: Any, exponent: Any) -> Any:
    """LLVM replaces a constant exponent of 2 by a product. It would call `pow` for each lane for 0.5."""
    is_root = builder.fcmp_ordered("==", builder.extract_element(exponent, ir.IntType(32)(0)), ir.FloatType()(0.5))
    is_uniform = exponent.opname == "shufflevector"
    power = call_intrinsic(builder, "pow", [base, exponent])
    return builder.select(is_root, call_intrinsic(builder, "sqrt", [base]), power) if is_uniform else power


_UNARY_OPERATIONS: dict[Any, Any] = {
    **{function: partial(_emit_intrinsic, function.__name__) for function in (np.sqrt, np.exp, np.log, np.tanh)},
    np.abs: partial(_emit_intrinsic, "fabs"),
    np.square: lambda builder, vector: builder.fmul(vector, vector),
    np.sign: _emit_sign,
    operator.neg: lambda builder, vector: builder.fneg(vector),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_BINARY_OPERATIONS: dict[Any, Any] = {
    **{getattr(operator, name): partial(_emit_comparison, sign) for name, sign in _COMPARISONS.items()},
    **dict.fromkeys((np.maximum, operator.or_), partial(_emit_extremum, ">")),
    **dict.fromkeys((np.minimum, operator.and_), partial(_emit_extremum, "<")),
    operator.pow: _emit_power,
    operator.isub: ir.IRBuilder.fsub,
    operator.imul: ir.IRBuilder.fmul,
    operator.itruediv: ir.IRBuilder.fdiv,
}
for _function, _emit in _UNARY_OPERATIONS.items():
    define_operator(_function, _emit, (VectorType,))
for _function, _emit in _BINARY_OPERATIONS.items():
    define_operator(_function, _emit, *BINARY_OPERANDS)
define_operator(np.where, _emit_where, (VectorType, types.Any, types.Any))
define_operator(np.clip, _emit_clip, (VectorType, types.Any, types.Any))
