"""Bytes, and registers of twice as many float32 values. These travel as ordinary registers, bit for bit."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .access import address_of
from .simd import LANES, broadcast, register

SINGLE_LANES = 2 * LANES
_SINGLES = ir.VectorType(ir.FloatType(), SINGLE_LANES)


def _integers_at(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    address = address_of(context, builder, signature, values, cgutils.intp_t(count))
    return builder.bitcast(address, ir.VectorType(ir.IntType(signature.args[0].dtype.bitwidth), count).as_pointer())


@intrinsic
def store_bytes(_: Any, array: Any, index: Any, whole_numbers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = builder.fptosi(values[2], ir.VectorType(cgutils.int32_t, LANES))
        narrowed = builder.trunc(integers, ir.VectorType(cgutils.int8_t, LANES))
        builder.store(narrowed, _integers_at(context, builder, signature, values, LANES), align=1)
        return context.get_dummy_value()

    return types.void(array, index, register), emit


@intrinsic
def load_as_singles(_: Any, array: Any, index: Any) -> Any:
    """SINGLE_LANES signed integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        codes = builder.load(_integers_at(context, builder, signature, values, SINGLE_LANES), align=1)
        return builder.bitcast(builder.sitofp(codes, _SINGLES), context.get_value_type(register))

    return register(array, index), emit


@intrinsic
def add_singles(_: Any, total: Any, scale: Any, singles: Any) -> Any:
    """total + scale * singles"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, singles = builder.bitcast(values[0], _SINGLES), builder.bitcast(values[2], _SINGLES)
        term = builder.fmul(broadcast(builder, values[1], SINGLE_LANES), singles, flags=("contract",))
        return builder.bitcast(builder.fadd(total, term, flags=("contract",)), values[0].type)

    return register(register, types.float32, register), emit
