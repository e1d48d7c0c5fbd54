"""Moving values and registers between arrays and the processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastenet._kernels.compiler import inline

from .simd import (
    DOUBLES,
    INT32,
    LANES,
    broadcast,
    emit_smaller,
    even_and_odd,
    lanes_below,
    llvm_call,
    nonzero_lanes,
    promote,
    register,
)

_ONE, _ALL_LANES = cgutils.intp_t(1), cgutils.intp_t(LANES)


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
        return builder.sitofp(vector, DOUBLES)
    return vector if vector.type == DOUBLES else builder.fpext(vector, DOUBLES)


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
        count = emit_smaller(builder, values[2], _ALL_LANES)
        pointer = _register_pointer(context, builder, signature, values, count)
        kind = ir.VectorType(context.get_data_type(array.dtype), LANES)
        name = f"llvm.masked.load.v{LANES}{array.dtype.name[0]}{array.dtype.bitwidth}.p0"
        # A masked load is slow, and hides from the prefetcher, so only the end pays for one.
        result = cgutils.alloca_once(builder, kind)
        with builder.if_else(builder.icmp_signed("==", count, _ALL_LANES), likely=True) as (whole, ragged):
            with whole:
                builder.store(builder.load(pointer, align=1), result)
            with ragged:
                mask = lanes_below(builder, count)
                builder.store(llvm_call(builder, name, kind, pointer, INT32(1), mask, kind(None)), result)
        return _widen(builder, builder.load(result))

    return register(array, index, types.intp), emit


def _load_lanes(context: Any, builder: Any, signature: Any, flat: Any, count: Any, position_of: Any) -> Any:
    """flat[position_of(lane)] for each lane. After `count` lanes, the last is repeated."""
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)(ir.Undefined)
    for lane in range(LANES):
        position = position_of(emit_smaller(builder, count.type(lane), builder.sub(count, _ONE)))
        value = builder.load(address_of(context, builder, signature, (flat, position)))
        vector = builder.insert_element(vector, value, INT32(lane))
    return _widen(builder, vector)


@intrinsic
def load_strided(_: Any, flat: Any, index: Any, step: Any, count: Any) -> Any:
    """flat[index], flat[index + step], and so on, for at most `count` items."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def position_of(lane: Any) -> Any:
            return builder.add(values[1], builder.mul(values[2], lane))

        return _load_lanes(context, builder, signature, values[0], values[3], position_of)

    return register(flat, types.intp, types.intp, types.intp), emit


@intrinsic
def load_at(_: Any, flat: Any, index: Any, offsets: Any, first: Any) -> Any:
    """flat[index + offsets[first:]]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def position_of(lane: Any) -> Any:
            place = values[2], builder.add(values[3], lane)
            return builder.add(
                values[1], builder.load(address_of(context, builder, types.void(offsets, types.intp), place))
            )

        count = builder.sub(context.make_array(offsets)(context, builder, values[2]).nitems, values[3])
        return _load_lanes(context, builder, signature, values[0], count, position_of)

    return register(flat, types.intp, offsets, types.intp), emit


@intrinsic
def gather(_: Any, matrix: Any, rows: Any, first: Any, column: Any) -> Any:
    """matrix[rows[first : first + LANES], column], for unsigned `rows`."""
    pair = types.UniTuple(types.intp, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def position_of(lane: Any) -> Any:
            place = values[1], builder.add(values[2], lane)
            row = builder.load(address_of(context, builder, types.void(rows, types.intp), place))
            return context.make_tuple(builder, pair, [builder.zext(row, lane.type), values[3]])

        return _load_lanes(context, builder, types.void(matrix, pair), values[0], _ALL_LANES, position_of)

    return register(matrix, rows, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _register_pointer(context, builder, signature, values, _ALL_LANES)
        builder.store(promote(context, builder, values[2], vector, register), pointer, align=1)
        return context.get_dummy_value()

    return types.void(array, index, vector), emit


@intrinsic
def store_nonzero_places(_: Any, array: Any, index: Any, vector: Any, first: Any) -> Any:
    """Store first + lane for each lane that is not 0, and return how many. There must be room for LANES integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, nonzero = ir.VectorType(cgutils.intp_t, LANES), nonzero_lanes(builder, values[2])
        places = builder.add(broadcast(builder, values[3]), kind(list(range(LANES))))
        packed = llvm_call(builder, f"llvm.experimental.vector.compress.v{LANES}i64", kind, places, nonzero, kind(None))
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
            halves = [even_and_odd(builder, *rows[r : r + 2]) for r in range(0, LANES, 2)]
            rows = [pair[odd] for odd in (0, 1) for pair in halves]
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


def _prefetcher(locality: int) -> Any:
    @intrinsic
    def ask(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
            llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(locality), INT32(1))
            return context.get_dummy_value()

        return types.void(types.intp), emit

    return ask


# Ask for a cache line. Nothing is read, so any address will do. L2 can await more lines at once than L1,
# but L1 is the cheaper to ask for the same line again.
prefetch_at, prefetch_to_l1 = _prefetcher(2), _prefetcher(3)


@inline
def prefetch(array: Any, index: int) -> None:
    prefetch_at(place_of(array, index))
