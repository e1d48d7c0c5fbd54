"""*Tiles*: LINE registers of sums that stay in the processor while rows of a matrix are multiplied into them."""

from typing import Any

from .access import item, load, place_of, prefetch, prefetch_to_l1, store
from .compiler import Function, inline, kernel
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

    `rows` is a constant: 4, 5 or LINE.
    """

    def step(tile: Any, matrix: Array, t: int, a: int, right: Any, rows: int, by_rows: bool) -> Any:
        return (
            add(tile[0], matrix, t, a, right, by_rows),
            add(tile[1], matrix, t, a + 1, right, by_rows),
            add(tile[2], matrix, t, a + 2, right, by_rows),
            add(tile[3], matrix, t, a + 3, right, by_rows),
            add(tile[4], matrix, t, a + 4, right, by_rows) if rows > 4 else tile[4],
            add(tile[5], matrix, t, a + 5, right, by_rows) if rows > 5 else tile[5],
            add(tile[6], matrix, t, a + 6, right, by_rows) if rows > 5 else tile[6],
            add(tile[7], matrix, t, a + 7, right, by_rows) if rows > 5 else tile[7],
        )

    step.__qualname__ = f"{add.__name__}_tile"
    return inline(step)


@inline
def _add_doubles(total: Any, matrix: Array, t: int, a: int, right: Any, by_rows: bool) -> Any:
    return total + across(matrix, t, a, by_rows) * right


tile_step = tile_stepper(_add_doubles)


@inline
def _tiles(
    source: Array, first: int, chosen: Any, a: int, rows: int, b: int, paired: bool, address: int, step: int
) -> Any:
    left = right = zero_tile()
    for word in range(2):
        bits, base = chosen[1] if word else chosen[0], first + word * WORD
        while bits:
            t, bits = base + lowest_bit(bits), bits & (bits - 1)
            prefetch_to_l1(address)
            address += step
            left = tile_step(left, source, t, a, load(source, (t, b)), rows, True)
            if paired:
                right = tile_step(right, source, t, a, load(source, (t, b + LANES)), rows, True)
    return left, right, address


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
def add_products_and_prefetch(
    source: Array, first: int, chosen: Any, scale: float, target: Array, a: int, rows: int, b: int, stop: int,
    to: int, address: int, step: int,
) -> int:  # fmt: skip
    """target[to : to + rows, b:stop] += scale * S[:, a : a + rows]' S[:, b:stop], for some rows S of `source`.

    `chosen` is a pair of words, with a bit for each row from `first` on. Only LINE `rows` are done. This is BLAS's
    syrk without its packing, which dominates on the thin blocks that arise here, and without a second thread pool.
    Each row asks for `address` and moves it on by `step`, so that memory works while the multipliers do.
    Returns the address reached.
    """
    while b < stop:
        paired = b + LANES < stop
        height = PAIR_ROWS if paired else LINE
        for i in range(LINE if target.shape[1] > _LONG_ROWS else 0):
            prefetch(target, (to + i) * target.shape[1] + b)
            prefetch(target, (to + i) * target.shape[1] + b + LANES)
        for i in range(0, smaller(rows, LINE), height):
            # Each constant gives its own loop.
            if not paired:
                left, right, address = _tiles(source, first, chosen, a, LINE, b, False, address, step)
            elif rows <= 5 < PAIR_ROWS:
                left, right, address = _tiles(source, first, chosen, a, 5, b, True, address, step)
            else:
                left, right, address = _tiles(source, first, chosen, a + i, PAIR_ROWS, b, True, address, step)
            add_tile(left, scale, target, to + i, smaller(rows - i, height), b)
            add_tile(right, scale, target, to + i, smaller(rows - i, height * paired), b + LANES)
        b += 2 * LANES
    return address


@inline
def add_products(
    source: Array, first: int, chosen: Any, scale: float, target: Array, a: int, rows: int, b: int, stop: int, to: int
) -> None:
    add_products_and_prefetch(source, first, chosen, scale, target, a, rows, b, stop, to, place_of(source, 0), 0)
