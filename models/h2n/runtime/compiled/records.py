"""Records of arrays that compiled code reads in place. A `NamedTuple`'s annotations give its compiled type.

Numba passes a tuple by value and counts a reference to each array in it. With dozens of arrays, that makes each call
slow and the compile twice as long. So a record is handed over once, as a `Held`, and then read through a pointer.
"""

import operator
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.experimental import structref
from numba.extending import lower_builtin, lower_getattr_generic, models, overload, register_model, type_callable

from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import primitive

Floats = Annotated[Array, types.float32[::1]]
Matrix = Annotated[Array, types.float32[:, ::1]]
Doubles = Annotated[Array, types.float64[::1]]
DoubleTable = Annotated[Array, types.float64[:, ::1]]
Integers = Annotated[Array, types.int64[::1]]
IntegerTable = Annotated[Array, types.int64[:, ::1]]
Places = Annotated[Array, types.int32[::1]]
PlaceTable = Annotated[Array, types.int32[:, ::1]]
Mask = Annotated[Array, types.boolean[::1]]
Bits = Annotated[Array, types.uint64[::1]]

_T = TypeVar("_T")


@structref.register
class _HeldType(types.StructRef):  # type: ignore[misc]
    pass


class Held(structref.StructRefProxy, Generic[_T]):  # type: ignore[misc]
    """Keeps a record alive on the compiled side."""


structref.define_boxing(_HeldType, Held)


def hold(record: _T) -> Held[_T]:
    """Only compiled code can call it."""
    raise NotImplementedError


@overload(hold)  # type: ignore[untyped-decorator]
def _hold(record: Any) -> Any:
    kind = _HeldType([("record", record)])

    def compiled_hold(record: Any) -> Any:
        held = structref.new(kind)
        held.record = record
        return held

    return compiled_hold


def numba_type(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return arguments[1]
    if origin is tuple:
        return types.UniTuple(numba_type(arguments[0]), len(arguments))
    if origin is Held:
        return _HeldType([("record", numba_type(arguments[0]))])
    if issubclass(annotation, tuple):
        return types.BaseTuple.from_types(list(map(numba_type, annotation.__annotations__.values())), annotation)
    return {int: types.int64, float: types.float64, bool: types.boolean}[annotation]


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, record: Any) -> None:
        self.record = record
        kind = getattr(record, "instance_class", type(record))
        super().__init__(f"&{kind.__module__}.{kind.__name__}")  # types of one name are taken to be the same


@register_model(_Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.record).get_data_type().as_pointer())


@primitive
def record_in(_: Any, held: Any) -> Any:
    """It may be read for as long as the caller keeps `held`."""
    reference = _Reference(held.field_dict["record"])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        payload = context.nrt.meminfo_data(builder, context.make_helper(builder, held, values[0]).meminfo)
        return builder.bitcast(payload, context.get_value_type(reference))

    return reference(held), emit


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        kind = reference.record[reference.record.fields.index(name)]
        return _Reference(kind) if isinstance(kind, types.BaseTuple) else kind


def _field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    place = reference.record.fields.index(name)
    kind, address = reference.record[place], cgutils.gep_inbounds(builder, pointer, 0, place)
    if isinstance(kind, types.BaseTuple):
        return address
    stored = builder.load(address)
    stored.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that it can leave a loop
    value = context.data_model_manager[kind].from_data(builder, stored)
    if not isinstance(kind, types.Array):
        return value
    array = context.make_array(kind)(context, builder, value)
    array.meminfo = array.meminfo.type(None)  # without an owner, it is not counted
    return array._getvalue()


def _member_type(reference: Any, place: Any) -> _Reference | None:
    return _Reference(reference.record.dtype) if isinstance(reference, _Reference) else None


lower_getattr_generic(_Reference)(_field)
type_callable(operator.getitem)(lambda _: _member_type)
lower_builtin(operator.getitem, _Reference, types.Integer)(
    lambda _, builder, __, values: cgutils.gep_inbounds(builder, values[0], 0, values[1])
)
