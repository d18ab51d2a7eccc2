"""Primitives that read and write memory which Python owns, by its address."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from streamx_core.compiled.lowering import primitive
from streamx_core.compiled.struct_types import StructType, get_field, get_pointer


@primitive
def write_columns(_: Any, struct: StructType, address: Any, row_count: Any, row: Any) -> Any:
    """Write each field of `struct` to `row` of its column, which starts at `address` + field offset·`row_count`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        base, address, row_count, row = arguments
        table = builder.inttoptr(address, cgutils.voidptr_t)
        for name, field in struct.fields.items():
            value_type = struct.get_field_type(name)
            column = get_pointer(
                context, builder, table, builder.mul(row_count, cgutils.intp_t(field.offset)), value_type
            )
            context.pack_value(
                builder, value_type, get_field(context, builder, struct, base, name), builder.gep(column, [row])
            )

    return types.void(struct, types.intp, types.intp, types.intp), emit


@primitive
def write_record(_: Any, struct: StructType, address: Any, row: Any) -> Any:
    """Copy `struct` to `row` of the record array at `address`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        base, address, row = arguments
        size = cgutils.intp_t(struct.layout.itemsize)
        target = builder.inttoptr(builder.add(address, builder.mul(row, size)), ir.IntType(8).as_pointer())
        cgutils.raw_memcpy(builder, target, base, size, 1)

    return types.void(struct, types.intp, types.intp), emit


@primitive
def get_matrix_view(_: Any, address: Any, index: Any, row_count: Any, column_count: Any) -> Any:
    """Return matrix `index` of the float64 stack at `address`. Python owns that memory, and must keep it alive."""
    value_type = types.Array(types.float64, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, index, row_count, column_count = arguments
        itemsize = cgutils.intp_t(8)
        stride = builder.mul(column_count, itemsize)
        start = builder.add(address, builder.mul(index, builder.mul(row_count, stride)))
        array = context.make_array(value_type)(context, builder)
        data = builder.inttoptr(start, ir.DoubleType().as_pointer())
        populate_array(array, data, [row_count, column_count], [stride, itemsize], itemsize, meminfo=None)
        return array._getvalue()

    return value_type(*[types.intp] * 4), emit


def make_pointer_cast(element: Any) -> Callable[[int], Any]:
    """Return a primitive that casts an address to a pointer to `element`, a Numba type, which `[0]` dereferences."""

    def typer(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.intp), emit

    return primitive(typer)


as_float32_pointer, as_float64_pointer = make_pointer_cast(types.float32), make_pointer_cast(types.float64)
as_int64_pointer = make_pointer_cast(types.int64)


@primitive
def copy_bytes(_: Any, target_address: Any, source_address: Any, byte_count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)

    return types.void(*[types.intp] * 3), emit
