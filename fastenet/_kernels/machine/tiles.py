"""*Tiles*: LINE registers of sums that stay in the processor while rows of a matrix are multiplied into them."""

from typing import Any

from fastenet._kernels.compiler import Function, inline, kernel

from .access import item, load, prefetch, prefetch_to_l1, store
from .simd import LANES, larger, lowest_bit, smaller, splat
from .vectors import LINE, Array

PAIR_ROWS = LANES  # of two tiles side by side, which then fill half the registers
WORD = 64  # bits
_LONG_ROWS = 1200  # of a square matrix of products that outgrows the caches


@inline
def zero_tile() -> Any:
    zero = splat(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero


@inline
def across(matrix: Array, t: int, a: int, by_rows: bool) -> Any:
    """Variable a at row t in every lane or, if `matrix` has a row for each variable, at the rows from t on."""
    return splat(item(matrix, (t, a))) if by_rows else load(matrix, (a, t))


def tile_stepper(add: Function) -> Function:
    """A kernel that adds `right` times each of `rows` variables from a on, by add(total, matrix, t, a, right, by_rows).

    `rows` is a constant, up to LINE.
    """

    def step(tile: Any, matrix: Array, t: int, a: int, right: Any, rows: int, by_rows: bool) -> Any:
        return (
            add(tile[0], matrix, t, a, right, by_rows),
            add(tile[1], matrix, t, a + 1, right, by_rows) if rows > 1 else tile[1],
            add(tile[2], matrix, t, a + 2, right, by_rows) if rows > 2 else tile[2],
            add(tile[3], matrix, t, a + 3, right, by_rows) if rows > 3 else tile[3],
            add(tile[4], matrix, t, a + 4, right, by_rows) if rows > 4 else tile[4],
            add(tile[5], matrix, t, a + 5, right, by_rows) if rows > 5 else tile[5],
            add(tile[6], matrix, t, a + 6, right, by_rows) if rows > 6 else tile[6],
            add(tile[7], matrix, t, a + 7, right, by_rows) if rows > 7 else tile[7],
        )

    step.__qualname__ = f"{add.__name__}_tile"
    return inline(step)


@inline
def _add_to_both(totals: Any, matrix: Array, t: int, a: int, right: Any, by_rows: bool) -> Any:
    value = across(matrix, t, a, by_rows)
    return totals[0] + value * right[0], totals[1] + value * right[1]


# A *pair* is two tiles side by side, stepped row by row so that few registers are spare. An unused half costs nothing.
pair_step = tile_stepper(_add_to_both)


@inline
def zero_pair() -> Any:
    zeros = splat(0.0), splat(0.0)
    return zeros, zeros, zeros, zeros, zeros, zeros, zeros, zeros


@inline
def half_of(pair: Any, k: int) -> Any:
    return pair[0][k], pair[1][k], pair[2][k], pair[3][k], pair[4][k], pair[5][k], pair[6][k], pair[7][k]


@inline
def _tiles(source: Array, left: Any, right: Any, chosen: Any, rows: int, paired: bool, address: int, step: int) -> Any:
    pair, (first, a), (other, b) = zero_pair(), left, right
    for word in range(2):
        bits = chosen[1] if word else chosen[0]
        lefts, rights = source[first + word * WORD :], source[other + word * WORD :]
        while bits:
            t, bits = lowest_bit(bits), bits & (bits - 1)
            prefetch_to_l1(address)
            address += step
            registers = load(rights, (t, b)), load(rights, (t, b + paired * LANES))
            pair = pair_step(pair, lefts, t, a, registers, rows, True)
    return half_of(pair, 0), half_of(pair, 1) if paired else zero_tile(), address


@inline
def add_tile(tile: Any, scale: float, target: Array, a: int, rows: int, b: int) -> None:
    for i in range(LINE):  # a constant count unrolls, which keeps the tile in registers
        if i < rows:
            store(target, (a + i, b), load(target, (a + i, b)) + scale * tile[i])


@inline
def low_bits(count: int) -> int:
    """A word with its first `count` bits set."""
    return (1 << larger(count, 0)) - 1 if count < WORD else -1


@kernel
def add_products(
    source: Array, left: Any, right: Any, chosen: Any, scale: float, target: Array, corner: Any, shape: Any,
    diagonal: int, address: int, step: int,
) -> int:  # fmt: skip
    """Add scale * L'R to the part of `target` with that `corner` and `shape`, of which only LINE rows are done.

    `left` and `right` are the corners of L and R in `source`. `chosen` is a pair of words, with a bit for each of their
    rows that counts. Nothing is needed above a diagonal that starts at the part's column `diagonal`.

    This is BLAS's syrk without its packing, which dominates on the thin blocks that arise here, and without a second
    thread pool. Each row asks for `address` and moves it on by `step`, so that memory works while the multipliers do.
    Returns the address reached.
    """
    (to, b), rows, columns, zero = corner, smaller(shape[0], LINE), shape[1], splat(0.0)
    for j in range(0, columns, 2 * LANES):
        paired = j + LANES < columns
        is_cut = PAIR_ROWS < LINE and j == diagonal and rows > 6
        height = LINE if is_cut or not paired or rows <= 6 else PAIR_ROWS  # up to six rows fit in any registers
        for i in range(LINE if target.shape[1] > _LONG_ROWS else 0):
            prefetch(target, (to + i) * target.shape[1] + b + j)
            prefetch(target, (to + i) * target.shape[1] + b + j + LANES)
        for i in range(0, rows, height):
            L, R = (left[0], left[1] + i), (right[0], right[1] + j)
            # Each constant gives its own loop.
            if not paired:
                tile, next_tile, address = _tiles(source, L, R, chosen, LINE, False, address, step)
            elif is_cut:
                tile, whole, address = _tiles(source, L, R, chosen, LINE, True, address, step)
                next_tile = zero, zero, zero, zero, whole[4], whole[5], whole[6], whole[7]
            elif rows == 6 > PAIR_ROWS:
                tile, next_tile, address = _tiles(source, L, R, chosen, 6, True, address, step)
            elif rows == 5 or rows < 5 < PAIR_ROWS:
                tile, next_tile, address = _tiles(source, L, R, chosen, 5, True, address, step)
            else:
                tile, next_tile, address = _tiles(source, L, R, chosen, PAIR_ROWS, True, address, step)
            add_tile(tile, scale, target, to + i, smaller(rows - i, height), b + j)
            add_tile(next_tile, scale, target, to + i, smaller(rows - i, height * paired), b + j + LANES)
    return address
