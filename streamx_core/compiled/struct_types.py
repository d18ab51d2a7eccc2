"""Numba typing and lowering for structs. A struct's value is a raw pointer, and its type is its layout."""

import dis
import hashlib
from annotationlib import Format, get_annotations
from collections.abc import Callable
from functools import cache
from inspect import getattr_static, isfunction
from typing import Any

import numba
from numba import types
from numba.core import cgutils, typing
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox
from numba.np.arrayobj import populate_array

from streamx_core.compiled.compile_errors import locate_compile_error, reject_code
from streamx_core.compiled.lowering import get_inlined_dispatcher, primitive
from streamx_core.compiled.source_digest import is_user_code
from streamx_core.compiled.struct import Struct, StructLayout

_SCALARS = (types.Number, types.Boolean)


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, layout: StructLayout) -> None:
        self.layout = layout
        self.fields = {field.name: field for field in layout.fields}
        self.constants = dict(layout.constants)
        digest = hashlib.sha256(f"{type(self)}{layout}".encode()).hexdigest()
        super().__init__(f"{layout.cls.__name__}_{digest[:16]}")

    def is_per_weight(self, name: str) -> bool:
        """Return whether the field `name` is loaded as one SIMD vector at a time."""
        return False

    def validate_assignment(self, name: str, value_type: Any) -> None:
        field, cls = self.fields.get(name), self.layout.cls
        if field is None and name not in self.constants:
            raise reject_code(cls.describe_unknown_attribute(name, self.fields))
        if field is None or not field.is_writable or isinstance(field.content, StructLayout):
            raise reject_code(cls.describe_read_only_attribute(name))
        field_type = self.get_field_type(name)
        if not isinstance(value_type, (*_SCALARS, type(field_type), types.IntEnumMember)):
            raise reject_code(f"self.{name} is {field_type}, and cannot be assigned a value of type {value_type}")
        if isinstance(getattr(value_type, "dtype", value_type), types.Float) and field.content.base.kind != "f":
            raise reject_code(f"self.{name} is {field_type}, and this would truncate a float. Declare it as a float")

    @property
    def key(self) -> object:
        """Numba interns types by this. A class that a notebook defines again has the same name, but is another key."""
        return self.name, id(self)

    def get_field_type(self, name: str) -> Any:
        field = self.fields[name]
        if isinstance(field.content, StructLayout):
            return get_struct_type(field.content)
        element, dimension_count = numba.from_dtype(field.content.base), len(field.content.shape) or field.is_reference
        return types.Array(element, int(dimension_count), "C", not field.is_writable) if dimension_count else element


get_struct_type = cache(StructType)
register_model(StructType)(models.OpaqueModel)


def _unbox_struct(struct: StructType, address: Any, unboxer: Any) -> Any:
    return NativeValue(unboxer.pyapi.long_as_voidptr(address))


unbox(StructType)(_unbox_struct)


@infer_getattr
class _StructAttributeTemplate(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        if name in struct.constants:
            return types.literal(struct.constants[name])
        if name in struct.fields:
            return struct.get_field_type(name)
        if isfunction(getattr(struct.layout.cls, name, None)):
            return types.BoundFunction(_get_method_template(name), struct)
        raise reject_code(struct.layout.cls.describe_unknown_attribute(name, struct.fields))


def _resolve_assignment(target: Any, name: str, value_type: Any) -> Any:
    """Numba would cast the value to the field's type first: silently for a float, and not at all for an array."""
    if not isinstance(target, StructType):
        return type(cpu_target.typing_context).resolve_setattr(cpu_target.typing_context, target, name, value_type)
    target.validate_assignment(name, types.unliteral(value_type))
    return typing.signature(types.void, target, types.unliteral(value_type))


cpu_target.typing_context.resolve_setattr = _resolve_assignment


def _resolve_method(typing_context: Any, name: str, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
    layout = arguments[0].layout
    function = getattr(layout.cls, name)
    method = types.Dispatcher(get_inlined_dispatcher(function, layout.revision if is_user_code(function) else ""))
    if is_user_code(function):
        _reject_read_only_assignments(layout.cls, function)
    passed = arguments[1:] if isinstance(getattr_static(layout.cls, name), staticmethod) else arguments
    signature = method.get_call_type(typing_context, tuple(map(types.unliteral, passed)), {})
    if is_user_code(function) and signature:
        _validate_result(layout.cls, name, function, signature.return_type)
    return method, signature


def _reject_read_only_assignments(cls: type[Struct], function: Callable[..., Any]) -> None:
    """Numba fails internally on an augmented assignment to a read-only array."""
    for instruction in dis.get_instructions(function):
        if instruction.opname == "STORE_ATTR" and instruction.argval in cls.read_only_fields:
            with locate_compile_error(function, instruction.positions and instruction.positions.lineno):
                raise reject_code(cls.describe_read_only_attribute(instruction.argval))


def _validate_result(cls: type[Struct], name: str, function: Callable[..., Any], result_type: Any) -> None:
    """Reject a user's method that does not return what the engine's method of that name does."""
    overridden = [vars(base)[name] for base in cls.__mro__ if name in vars(base) and not is_user_code(base)]
    expected = get_annotations(overridden[0], format=Format.STRING).get("return") if overridden else "None"
    is_missing = result_type == types.none or isinstance(result_type, types.Optional)
    valid_types = {"float": _SCALARS, "bool": types.Boolean}.get(str(expected), types.Type)
    if expected != "None" and (is_missing or not isinstance(result_type, valid_types)):
        with locate_compile_error(function):
            noun = {"float": "a number", "bool": "True or False"}.get(str(expected), "a value")
            raise reject_code(f"{name} must return {noun} on every path")


@cache
def _get_method_template(name: str) -> type:
    class MethodTemplate(AbstractTemplate):  # type: ignore[misc]
        key = (StructType, name)

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            if keywords:
                raise reject_code(f"pass the arguments of the method {name} by position")
            signature = _resolve_method(self.context, name, (self.this, *arguments))[1]
            # Without `self`, and without the parameters that take their defaults.
            passed = [value_type for value_type in signature.args if not isinstance(value_type, types.Omitted)]
            return typing.signature(signature.return_type, *passed[len(passed) - len(arguments) :], recvr=self.this)

    return MethodTemplate


@cache
def _lower_method(name: str) -> None:
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        method, full_signature = _resolve_method(context.typing_context, name, signature.args)
        function = context.get_function(method, full_signature)
        context.add_linking_libs(function.libs)
        omitted = [
            context.get_constant_undef(value_type)
            for value_type in full_signature.args
            if isinstance(value_type, types.Omitted)
        ]
        return function(builder, [*arguments, *omitted][-len(full_signature.args) or len(arguments) :])

    lower_builtin((StructType, name), StructType, types.VarArg(types.Any))(call)


def register_methods(cls: type[Struct] = Struct) -> None:
    """Make the methods of every struct class callable. Numba reads its registries as a compilation starts."""
    for name in dir(cls):
        if isfunction(getattr(cls, name)):
            _lower_method(name)
    for subclass in cls.__subclasses__():
        register_methods(subclass)


def get_pointer(context: Any, builder: Any, base: Any, offset: Any, element: Any) -> Any:
    return builder.bitcast(builder.gep(base, [offset], inbounds=True), context.get_data_type(element).as_pointer())


def _load_word(context: Any, builder: Any, base: Any, offset: int) -> Any:
    return builder.load(get_pointer(context, builder, base, cgutils.intp_t(offset), types.intp))


def get_field_pointer(context: Any, builder: Any, struct: StructType, base: Any, name: str, element: Any) -> Any:
    """Return a pointer to the content of the field `name`, following it if it is a reference."""
    field = struct.fields[name]
    if field.is_reference:
        address = _load_word(context, builder, base, field.offset)
        return builder.inttoptr(address, context.get_data_type(element).as_pointer())
    return get_pointer(context, builder, base, cgutils.intp_t(field.offset), element)


def get_field(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    if name in struct.constants:
        return cgutils.intp_t(struct.constants[name])
    field, value_type = struct.fields[name], struct.get_field_type(name)
    if isinstance(field.content, StructLayout):
        return get_field_pointer(context, builder, struct, base, name, types.uint8)
    if not isinstance(value_type, types.Array):
        return context.unpack_value(
            builder, value_type, get_field_pointer(context, builder, struct, base, name, value_type)
        )
    shape, itemsize = field.content.shape, field.content.base.itemsize
    strides = [itemsize]
    for size in reversed(shape[1:]):
        strides.insert(0, strides[0] * size)
    sizes = [_load_word(context, builder, base, field.offset + 8)] if field.is_reference else map(cgutils.intp_t, shape)
    array = context.make_array(value_type)(context, builder)
    data = get_field_pointer(context, builder, struct, base, name, value_type.dtype)
    populate_array(array, data, [*sizes], [*map(cgutils.intp_t, strides)], itemsize, meminfo=None)
    return array._getvalue()


def _copy_array(target: Any, source: Any) -> None:
    target[:] = source


def set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    struct, given_type = signature.args
    value_type = struct.get_field_type(name)
    if isinstance(value_type, types.Array):
        target = get_field(context, builder, struct, arguments[0], name)
        context.compile_internal(builder, _copy_array, types.void(value_type, given_type), [target, arguments[1]])
        return
    pointer = get_field_pointer(context, builder, struct, arguments[0], name, value_type)
    context.pack_value(builder, value_type, context.cast(builder, arguments[1], given_type, value_type), pointer)


lower_getattr_generic(StructType)(get_field)
lower_setattr_generic(StructType)(set_field)


def make_struct_cast(layout: StructLayout) -> Callable[[int], Any]:
    """Return a primitive that casts an address to a struct of `layout`."""

    def typer(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], cgutils.voidptr_t)

        return get_struct_type(layout)(types.intp), emit

    return primitive(typer)
