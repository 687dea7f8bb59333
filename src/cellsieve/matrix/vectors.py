"""Vectors of a fixed number of lanes, for compiled loops that must keep their sums in registers.

From plain loops over an array, numba would store every sum after every step. Vectors add, subtract
and multiply, with each other or with numbers. An `index` counts elements from the start of an
array without gaps, and is not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba import types as numba_types

# numba's own annotations are too few for strict checking.
_extending: Any = extending
_types: Any = numba_types

_WORD = ir.IntType(32)
#: A register's lanes can be rearranged cheaply within groups of this many.
GROUP = 4


class _Vector(numba_types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        _types.Type.__init__(self, f"Vector({dtype}, {lanes})")


class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        _extending.models.PrimitiveModel.__init__(
            self, manager, kind, ir.VectorType(lane, kind.lanes)
        )


_extending.register_model(_Vector)(_Model)
_intrinsic: Callable[[Any], Any] = _extending.intrinsic(prefer_literal=True)


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    """Point at a `kind` in the first argument, at the index that is the second."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], _types.intp)
    return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, len(order))(order))


def _as_vector(context: Any, builder: Any, value: Any, own: Any, kind: _Vector) -> Any:
    if isinstance(own, _Vector):
        return value
    number = context.cast(builder, value, own, kind.dtype)
    first = builder.insert_element(context.get_value_type(kind)(None), number, _WORD(0))
    return _shuffled(builder, first, [0] * kind.lanes)


def _llvm(builder: Any, name: str, vector: Any) -> Any:
    """Call one of LLVM's functions from a vector to another of its type."""
    name = f"llvm.{name}.v{vector.type.count}{vector.type.element.intrinsic_name}"
    kind = ir.FunctionType(vector.type, [vector.type])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), [vector])


@_intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Return the `lanes` elements from `index` on. `lanes` is a constant."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, values, kind), align=4)

    return _Vector(array.dtype, lanes.literal_value)(array, index, lanes), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Overwrite the elements from `index` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = _address(context, builder, signature, values, values[2].type)
        builder.store(values[2], place, align=4)

    return _types.void(array, index, _Vector(array.dtype, vector.lanes)), emit


@_intrinsic
def add(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Add to the elements from `index` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = _address(context, builder, signature, values, values[2].type)
        total = builder.fadd(builder.load(place, align=4), values[2], flags=["contract"])
        builder.store(total, place, align=4)

    return _types.void(array, index, _Vector(array.dtype, vector.lanes)), emit


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring this element's line into the nearest cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        line = _address(context, builder, signature, values, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [line.type, _WORD, _WORD, _WORD])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [line, _WORD(0), _WORD(3), _WORD(1)])

    return _types.void(array, index), emit


@_intrinsic
def keep_apart(_: Any) -> Any:
    """Stop the calling function from being inlined, which would leave its loop fewer registers."""

    def emit(_context: Any, builder: Any, _signature: Any, _values: Any) -> None:
        builder.function.attributes.add("noinline")

    return _types.void(), emit


@_intrinsic
def zeros(_: Any, array: Any, lanes: Any) -> Any:
    """Return `lanes` zeros of the array's type."""

    def emit(context: Any, _builder: Any, signature: Any, _values: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Vector(array.dtype, lanes.literal_value)(array, lanes), emit


@_intrinsic
def repeated(_: Any, group: Any, lanes: Any) -> Any:
    """Repeat one group to fill `lanes`."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        order = [lane % GROUP for lane in range(lanes.literal_value)]
        # Without the fence, LLVM would turn each `spread` of it into a load of its own.
        return _llvm(builder, "arithmetic.fence", _shuffled(builder, values[0], order))

    return _Vector(group.dtype, lanes.literal_value)(group, lanes), emit


@_intrinsic
def spread(_: Any, vector: Any, place: Any) -> Any:
    """Fill each group with its lane at `place`, a constant."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        order = [lane - lane % GROUP + place.literal_value for lane in range(vector.lanes)]
        return _shuffled(builder, values[0], order)

    return vector(vector, place), emit


@_intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    """Return the lowest lane of a mask from `below`."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return _types.int64(_types.int64), emit


def _lane_by_lane(
    write: Callable[..., Any], returns: Callable[[_Vector], Any] = lambda kind: kind
) -> tuple[Any, Any]:
    """Make a function of one vector, and one of two, of which either may be a number."""

    def typed(*kinds: Any) -> Any:
        kind = next(each for each in kinds if isinstance(each, _Vector))

        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            pairs = zip(values, kinds, strict=True)
            return write(builder, *(_as_vector(context, builder, *pair, kind) for pair in pairs))

        return returns(kind)(*kinds), emit

    return _intrinsic(lambda _, a: typed(a)), _intrinsic(lambda _, a, b: typed(a, b))


def _overload(instruction: str, *operators: Any) -> None:
    _, function = _lane_by_lane(
        lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])
    )

    def choose(a: Any, b: Any) -> Any:
        if isinstance(a, _Vector) or isinstance(b, _Vector):
            return lambda a, b: function(a, b)
        return None

    for each in operators:
        _extending.overload(each, strict=False)(choose)


def _keep(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _single(builder: Any, vector: Any) -> Any:
    return builder.fptrunc(vector, ir.VectorType(ir.FloatType(), vector.type.count))


def _ldexp(builder: Any, vector: Any, powers: Any) -> Any:
    words = ir.VectorType(_WORD, vector.type.count)
    exponents = builder.shl(builder.fptosi(powers, words), words([23] * words.count))
    return builder.bitcast(builder.add(builder.bitcast(vector, words), exponents), vector.type)


def _below(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
    return builder.zext(bits, ir.IntType(64))


_overload("fadd", operator.add, operator.iadd)
_overload("fsub", operator.sub, operator.isub)
_overload("fmul", operator.mul)
absolute, _ = _lane_by_lane(lambda builder, a: _llvm(builder, "fabs", a))
rounded, _ = _lane_by_lane(lambda builder, a: _llvm(builder, "rint", a))
#: In single precision.
single, _ = _lane_by_lane(_single, lambda kind: _Vector(_types.float32, kind.lanes))
_, maximum = _lane_by_lane(_keep(">"))
_, minimum = _lane_by_lane(_keep("<"))
#: `a * 2**b` in single precision, for whole `b` and a result that is a normal number.
_, ldexp = _lane_by_lane(_ldexp)
#: A bit for each lane in which `a < b`.
_, below = _lane_by_lane(_below, lambda _: _types.int64)
