"""A SIMD register of float64 values, as a Numba type.

LLVM's loop vectoriser leaves short loops scalar and keeps no tile of sums in registers, so the hot loops say
what they want. Registers work with + - * /, and scalars mix with them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .compiler import inline

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4

_INT32 = ir.IntType(32)
_ONE, _ALL_LANES = cgutils.intp_t(1), cgutils.intp_t(LANES)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class Register(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float64x{LANES}")


register = Register()


@register_model(Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def broadcast(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT32(0)), [0] * lanes)


def _unify(kinds: Any) -> Any:
    if register in kinds:
        return register
    return types.int64 if all(isinstance(kind, types.Integer) for kind in kinds) else types.float64


def _promote(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if wanted != register:
        return context.cast(builder, value, kind, wanted)
    if kind == register:
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float64))


def _emitter(operation: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that applies `operation` to its arguments, all brought to the type of its result."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return operation(builder, *(_promote(context, builder, *p, signature.return_type) for p in pairs))

    return emit


def _define_operator(instruction: str, *functions: Any) -> None:
    emit = _emitter(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    for function in functions:
        type_callable(function)(lambda _: lambda a, b: register if register in (a, b) else None)
        for kinds in ((Register, Register), (Register, types.Number), (types.Number, Register)):
            lower_builtin(function, *kinds)(emit)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def _if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    compare = builder.icmp_signed if isinstance(a.type, ir.IntType) else builder.fcmp_ordered
    return builder.select(compare(">", a, b), then, otherwise)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return _if_greater(builder, a, b, a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return _if_greater(builder, b, a, a, b)


# The next five work on registers and on scalars, without a branch.


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _unify((a, b, then, otherwise))(a, b, then, otherwise), _emitter(_if_greater)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return _unify((a, b))(a, b), _emitter(_larger)


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    return _unify((a, b))(a, b), _emitter(_smaller)


@intrinsic
def clip(_: Any, value: Any, low: Any, high: Any) -> Any:
    emit = _emitter(lambda builder, v, low, high: _smaller(builder, _larger(builder, v, low), high))
    return _unify((value, low, high))(value, low, high), emit


def _llvm_call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _elementwise(name: str) -> Callable[..., Any]:
    def call(builder: Any, value: Any) -> Any:
        suffix = f"v{LANES}f64" if value.type == _DOUBLES else "f64"
        return _llvm_call(builder, f"llvm.{name}.{suffix}", value.type, value)

    return _emitter(call)


@intrinsic
def magnitude(_: Any, value: Any) -> Any:
    return value(value), _elementwise("fabs")


@intrinsic
def root(_: Any, value: Any) -> Any:
    return value(value), _elementwise("sqrt")


@intrinsic
def rounded(_: Any, value: Any) -> Any:
    return value(value), _elementwise("rint")


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return register(value), _emitter(lambda builder, vector: vector)


def _reducer(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, half = values[0], LANES // 2
        while half:
            vector = combine(builder, vector, _shuffle(builder, vector, [i ^ half for i in range(LANES)]))
            half //= 2
        return builder.extract_element(vector, _INT32(0))

    return emit


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    return types.float64(register), _reducer(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    return types.float64(register, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def lane_max(_: Any, vector: Any) -> Any:
    return types.float64(register), _reducer(_larger)


def _nonzero_lanes(builder: Any, vector: Any) -> Any:
    return builder.fcmp_unordered("!=", vector, _DOUBLES(None))


@intrinsic
def any_lane(_: Any, vector: Any) -> Any:
    """1 if some lane is not 0, else 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.bitcast(_nonzero_lanes(builder, values[0]), ir.IntType(LANES))
        return builder.zext(builder.icmp_unsigned("!=", lanes, lanes.type(0)), cgutils.intp_t)

    return types.intp(register), emit


def _lanes_below(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", ir.VectorType(count.type, LANES)(list(range(LANES))), broadcast(builder, count))


@intrinsic
def first_lanes(_: Any, vector: Any, count: Any) -> Any:
    """`vector`, with zeros from lane `count` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(_lanes_below(builder, values[1]), values[0], _DOUBLES(None))

    return register(register, types.intp), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


def address_of(context: Any, builder: Any, signature: Any, values: Any, count: Any = _ONE) -> Any:
    """Where array[index] is. With Numba's bounds checking on, the `count` items from there are checked."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if isinstance(index_type, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        pairs = [(values[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], builder.sub(count, count.type(1)))]
        for axis, size in enumerate(cgutils.unpack_tuple(builder, array.shape)):
            cgutils.do_boundscheck(context, builder, index[axis], size, axis)
            cgutils.do_boundscheck(context, builder, last[axis], size, axis)
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _widen(builder: Any, vector: Any) -> Any:
    if isinstance(vector.type.element, ir.IntType):
        return builder.sitofp(vector, _DOUBLES)
    return vector if vector.type == _DOUBLES else builder.fpext(vector, _DOUBLES)


def _register_pointer(context: Any, builder: Any, signature: Any, values: Any, count: Any) -> Any:
    kind = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    return builder.bitcast(address_of(context, builder, signature, values, count), kind.as_pointer())


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """array[index], without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address_of(context, builder, signature, values))

    return array.dtype(array, index), emit


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The LANES items from array[index] on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _register_pointer(context, builder, signature, values, _ALL_LANES)
        return _widen(builder, builder.load(pointer, align=1))

    return register(array, index), emit


@intrinsic
def load_up_to(_: Any, array: Any, index: Any, count: Any) -> Any:
    """At most `count` items from array[index] on, then zeros: for the ragged end of a user's array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = _smaller(builder, values[2], _ALL_LANES)
        pointer = _register_pointer(context, builder, signature, values, count)
        kind = ir.VectorType(context.get_data_type(array.dtype), LANES)
        name = f"llvm.masked.load.v{LANES}{array.dtype.name[0]}{array.dtype.bitwidth}.p0"
        # A masked load is slow, and hides from the prefetcher, so only the end pays for one.
        result = cgutils.alloca_once(builder, kind)
        with builder.if_else(builder.icmp_signed("==", count, _ALL_LANES), likely=True) as (whole, ragged):
            with whole:
                builder.store(builder.load(pointer, align=1), result)
            with ragged:
                mask = _lanes_below(builder, count)
                builder.store(_llvm_call(builder, name, kind, pointer, _INT32(1), mask, kind(None)), result)
        return _widen(builder, builder.load(result))

    return register(array, index, types.intp), emit


@intrinsic
def load_strided(_: Any, flat: Any, index: Any, step: Any, count: Any) -> Any:
    """flat[index], flat[index + step], and so on. After `count` items, the last is repeated."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, last = (
            ir.VectorType(context.get_data_type(flat.dtype), LANES)(ir.Undefined),
            builder.sub(values[3], _ONE),
        )
        for lane in range(LANES):
            position = builder.add(values[1], builder.mul(values[2], _smaller(builder, last.type(lane), last)))
            value = builder.load(address_of(context, builder, signature, (values[0], position)))
            vector = builder.insert_element(vector, value, _INT32(lane))
        return _widen(builder, vector)

    return register(flat, types.intp, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _register_pointer(context, builder, signature, values, _ALL_LANES)
        builder.store(_promote(context, builder, values[2], vector, register), pointer, align=1)
        return context.get_dummy_value()

    return types.void(array, index, vector), emit


@intrinsic
def store_nonzero_places(_: Any, array: Any, index: Any, vector: Any, first: Any) -> Any:
    """Store first + lane for each lane that is not 0, and return how many. There must be room for LANES integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, nonzero = ir.VectorType(cgutils.intp_t, LANES), _nonzero_lanes(builder, values[2])
        places = builder.add(broadcast(builder, values[3]), kind(list(range(LANES))))
        packed = _llvm_call(
            builder, f"llvm.experimental.vector.compress.v{LANES}i64", kind, places, nonzero, kind(None)
        )
        builder.store(packed, _register_pointer(context, builder, signature, values, _ALL_LANES), align=1)
        return builder.zext(builder.ctpop(builder.bitcast(nonzero, ir.IntType(LANES))), cgutils.intp_t)

    return types.intp(array, index, register, types.intp), emit


@intrinsic
def transpose(_: Any, source: Any, i: Any, j: Any, target: Any, k: Any) -> Any:
    """target[j : j + LANES, k : k + LANES] = the transpose of source[i : i + LANES, j : j + LANES]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def place(matrix: Any, row: Any, lane: int, column: Any) -> Any:
            kind = types.UniTuple(types.intp, 2)
            index = context.make_tuple(builder, kind, [builder.add(row, row.type(lane)), column])
            return _register_pointer(context, builder, types.void(source, kind), (matrix, index), _ALL_LANES)

        rows = [builder.load(place(values[0], values[1], lane, values[2]), align=1) for lane in range(LANES)]
        for _ in range(LANES.bit_length() - 1):  # each round takes the even lanes of a pair, and then the odd
            orders = [ir.VectorType(_INT32, LANES)(list(range(odd, 2 * LANES, 2))) for odd in (0, 1)]
            rows = [builder.shuffle_vector(*rows[r : r + 2], order) for order in orders for r in range(0, LANES, 2)]
        for lane, row in enumerate(rows):
            builder.store(row, place(values[3], values[2], lane, values[4]), align=1)
        return context.get_dummy_value()

    return types.void(source, types.intp, types.intp, source, types.intp), emit


@intrinsic
def place_of(_: Any, array: Any, index: Any) -> Any:
    """The address of the item `index` places after the array's first, which may be out of range."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.ptrtoint(builder.gep(data, [values[1]]), cgutils.intp_t)

    return types.intp(array, types.intp), emit


@intrinsic
def prefetch_at(_: Any, address: Any) -> Any:
    """Ask for a cache line. Nothing is read, so any address will do."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        _llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT32(0), _INT32(2), _INT32(1))
        return context.get_dummy_value()

    return types.void(types.intp), emit


@inline
def prefetch(array: Any, index: int) -> None:
    prefetch_at(place_of(array, index))
