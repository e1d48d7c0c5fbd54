"""Matrix products on the calling thread. BLAS would leave its own threads spinning against the next kernel's."""

from typing import Any

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.machine.access import item, load
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, smaller, splat
from fastenet._kernels.machine.tiles import add_tile, half_of, tile_stepper, zero_pair
from fastenet._kernels.machine.vectors import LINE, Array

_HEIGHT = 6 if LANES < LINE else LINE  # rows of a pair of tiles that fit in the registers
_DEPTH, _BAND = 256, 96  # of the part of the left matrix that stays in L2


@inline
def _add_multiples(totals: Any, left: Any, t: int, a: int, right: Any, is_turned: bool) -> Any:
    matrix, rows = left
    row = smaller(a, rows - 1)
    value = splat(item(matrix, (t, row) if is_turned else (row, t)))
    return totals[0] + value * right[0], totals[1] + value * right[1]


_step = tile_stepper(_add_multiples)


@inline
def add_product(left: Array, is_turned: bool, right: Array, shape: Any, out: Array) -> None:
    """out += left @ right, or left.T @ right. `shape` is (rows, depth, columns), and two registers pad the columns."""
    rows, depth, columns = shape
    for first in range(0, depth, _DEPTH):
        for top in range(0, rows, _BAND):
            for j in range(0, columns, 2 * LANES):
                for a in range(top, smaller(top + _BAND, rows), _HEIGHT):
                    pair, height = zero_pair(), smaller(_HEIGHT, rows - a)
                    for t in range(first, smaller(first + _DEPTH, depth)):
                        registers = load(right, (t, j)), load(right, (t, j + LANES))
                        pair = _step(pair, (left, rows), t, a, registers, _HEIGHT, is_turned)
                    add_tile(half_of(pair, 0), 1.0, out, a, height, j)
                    add_tile(half_of(pair, 1), 1.0, out, a, height, j + LANES)


@entry
def multiply(left: Array, right: Array, columns: int, out: Array, control: Array) -> None:
    """out += left[:, :len(right)] @ right[:, :columns]"""
    for top in range(0, len(left), _BAND):
        if stopped(control):
            return
        add_product(left[top:], False, right, (smaller(_BAND, len(left) - top), len(right), columns), out[top:])
