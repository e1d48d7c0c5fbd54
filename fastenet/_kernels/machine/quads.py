"""*Quads*: four 16-bit integers in the place of one float64. They travel in ordinary arrays and registers, bit for bit.

One instruction makes four times as many products of these as of float64 values.
"""

import struct
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from .simd import DOUBLES, INT32, LANES, register

QUAD = 4
_WORDS, _SUMS = ir.VectorType(ir.IntType(64), LANES), ir.VectorType(INT32, 2 * LANES)
_SHORTS = ir.VectorType(ir.IntType(16), QUAD * LANES)
_BIAS = 2.0**52 + 2**15  # adding it leaves a whole number in the low 16 bits, with the top one flipped
_BIAS_BITS = struct.unpack("Q", struct.pack("d", _BIAS))[0] | 0x8000_8000_8000_0000


@intrinsic
def pack_quads(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """A quad in each lane, from four registers of whole numbers that fit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = _WORDS([_BIAS_BITS] * LANES)
        for place, value in enumerate(values):
            bits = builder.bitcast(builder.fadd(value, DOUBLES([_BIAS] * LANES)), _WORDS)
            packed = builder.xor(packed, builder.shl(bits, _WORDS([16 * place] * LANES)))
        return builder.bitcast(packed, DOUBLES)

    return register(register, register, register, register), emit


@intrinsic
def add_quad_products(_: Any, totals: Any, a: Any, b: Any) -> Any:
    """Add the dot of each lane's two quads to that lane's total, which is held as two 32-bit integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(INT32, QUAD * LANES)
        products = builder.mul(*(builder.sext(builder.bitcast(value, _SHORTS), wide) for value in values[1:]))
        orders = (_SUMS(list(range(odd, QUAD * LANES, 2))) for odd in (0, 1))
        pairs = builder.add(*(builder.shuffle_vector(products, products, order) for order in orders))
        return builder.bitcast(builder.add(builder.bitcast(values[0], _SUMS), pairs), DOUBLES)

    return register(register, register, register), emit


@intrinsic
def quad_totals(_: Any, totals: Any) -> Any:
    """Such totals as float64. Each must fit in 32 bits."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = builder.bitcast(values[0], _WORDS)
        joined = builder.add(words, builder.lshr(words, _WORDS([32] * LANES)))
        return builder.sitofp(builder.trunc(joined, ir.VectorType(INT32, LANES)), DOUBLES)

    return register(register), emit
