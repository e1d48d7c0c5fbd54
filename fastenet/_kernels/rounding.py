"""Rounding a dense X to 16-bit *codes*, in the pass that also takes its exact sums.

Values are shifted, and multiplied by the root of their row's weight. In each block of rows, a column is then a *step*
times its codes, whose norm is under 2^15. So no dot of two columns' codes overflows, and an outlier coarsens one block.
"""

from typing import Any

from .access import item, load, place_of, prefetch_at, store, transpose
from .blocks import BLOCK_ROWS
from .compiler import entry, inline, kernel
from .control import ROWS_READ, stopped
from .products import PANEL
from .quads import QUAD, add_quad_products, pack_quads, quad_totals
from .simd import LANES, larger, root, rounded, smaller, splat
from .storage import Dense, any_row_part, element, stage_lanes
from .tiles import PAIR_ROWS, tile_stepper, zero_tile
from .vectors import LINE, Array, aligned, odd_lines, padded, zeros

BLOCK_QUADS = BLOCK_ROWS // QUAD
RUN = 4  # blocks that are multiplied together
CODE_NORM = 2.0**15 - 8  # before rounding
CODE_ERROR = 1.001 * 0.5 * BLOCK_ROWS**0.5 / CODE_NORM  # the most that rounding moves a column, over its norm
FAINTEST = 1e-280  # a smaller sum of squares could be lost to underflow
# Rows of the sums, which have a column for each feature and then y. PRODUCTS are with y.
TOTALS, SQUARED, PRODUCTS, CODED_TOTALS, SUM_ROWS = range(5)
_ROOTS, _TARGET = 0, 1
_PANEL_COLUMNS = 128  # of a C-ordered X, which are read from one block while the next are prefetched


@inline
def _stream(X: Dense, first: int, rows: int, j: int, columns: int) -> Any:
    """The cache lines of a part of X, in runs: an address, the lines left in its run, those in each, and the leap."""
    size, by_rows = 8 if len(X.double) else 4, X.column_step == 1
    position = first * X.row_step + j * X.column_step
    address = place_of(X.double, position) if len(X.double) else place_of(X.single, position)
    lines = ((columns if by_rows else rows) * size - 1) // (8 * LINE) + 1
    return address, lines, lines, larger(X.row_step, X.column_step) * size - (lines - 1) * 8 * LINE


@inline
def _ask(stream: Any, lines: int) -> Any:
    address, left, length, leap = stream
    for _ in range(lines):
        prefetch_at(address)
        address, left = address + (8 * LINE if left > 1 else leap), left - 1 if left > 1 else length
    return address, left, length, leap


@inline
def _add_quads(total: Any, run: Array, t: int, a: int, right: Any, by_rows: bool) -> Any:
    return add_quad_products(total, splat(item(run, (t, a))), right)


_step = tile_stepper(_add_quads)


@inline
def _add_scaled(tile: Any, steps: Array, block: int, a: int, b: int, products: Array) -> None:
    for i in range(PAIR_ROWS):
        scale = item(steps, (block, a + i)) * load(steps, (block, b))
        store(products, (a + i, b), load(products, (a + i, b)) + scale * quad_totals(tile[i]))


@kernel
def multiply_run(run: Array, steps: Array, blocks: int, bands: Any, products: Array, stream: Any, lines: int) -> None:
    """products[a, b] += the dot of columns a and b <= a, for the LINE columns a from each of range(*bands).

    Each tile asks for `lines` of the `stream`.
    """
    first, count, stride = bands
    for panel in range(0, count, PANEL):
        for band in range(first, count, stride):
            for b in range(panel, smaller(smaller(band + LINE, count), panel + PANEL), 2 * LANES):
                for block in range(blocks):
                    for a in range(band, band + LINE, PAIR_ROWS):
                        stream = _ask(stream, lines)
                        left = right = zero_tile()
                        for t in range(block * BLOCK_QUADS, (block + 1) * BLOCK_QUADS):
                            left = _step(left, run, t, a, load(run, (t, b)), PAIR_ROWS, True)
                            right = _step(right, run, t, a, load(run, (t, b + LANES)), PAIR_ROWS, True)
                        _add_scaled(left, steps, block, a, b, products)
                        _add_scaled(right, steps, block, a, b + LANES, products)


@inline
def _take(sums: Any, value: Any, rows: Array, tile: Array, t: int) -> Any:
    z = value * item(rows, (_ROOTS, t))
    store(tile, (t, 0), z)
    return sums[0] + z * item(rows, (_ROOTS, t)), sums[1] + z * z, sums[2] + z * item(rows, (_TARGET, t))


@inline
def _read(flat: Array, place: int, step: int, shift: Any, rows: Array, tile: Array, stream: Any, lines: int) -> Any:
    even = odd = splat(0.0), splat(0.0), splat(0.0)
    for first in range(0, BLOCK_ROWS, LINE):
        stream = _ask(stream, lines)
        for t in range(first, first + LINE, 2):
            even = _take(even, load(flat, place + t * step) - shift, rows, tile, t)
            odd = _take(odd, load(flat, place + (t + 1) * step) - shift, rows, tile, t + 1)
    return (even[0] + odd[0], even[1] + odd[1], even[2] + odd[2]), stream


@inline
def _code(tile: Array, rows: Array, t: int, inverse: Any, total: Any) -> Any:
    code = rounded(load(tile, (t, 0)) * inverse)
    return code, total + code * item(rows, (_ROOTS, t))


@inline
def _round_lanes(X: Dense, first: int, j: int, shifts: Array, scratch: Any, sums: Array, out: Any, stream: Any) -> Any:
    """Round one register of columns in one block. Returns their steps, and the stream."""
    (rows, tile, flat_tile, band), (run, quad, column) = scratch, out
    count, shift, place = smaller(X.rows - first, BLOCK_ROWS), load(shifts, j), first * X.row_step + j
    lines = (X.column_step == 1) * (LANES // 2 if len(X.double) else LANES // 4)
    if X.column_step != 1 or count < BLOCK_ROWS or j + LANES > X.columns:
        if X.column_step != 1:
            stage_lanes(X, first, count, j, band, tile, 0)
        for t in range(count * (X.column_step == 1)):
            store(tile, (t, 0), any_row_part(X, first + t, j))
        exact, stream = _read(flat_tile, 0, LANES, shift, rows, tile, stream, lines)
    elif len(X.double):
        exact, stream = _read(X.double, place, X.row_step, shift, rows, tile, stream, lines)
    else:
        exact, stream = _read(X.single, place, X.row_step, shift, rows, tile, stream, lines)
    step = root(larger(exact[1], FAINTEST)) * (1 / CODE_NORM)
    inverse = 1 / step
    one = two = three = four = splat(0.0)
    for start in range(0, BLOCK_ROWS, LINE):
        stream = _ask(stream, lines)
        for t in range(start, start + LINE, QUAD):
            (a, one), (b, two) = _code(tile, rows, t, inverse, one), _code(tile, rows, t + 1, inverse, two)
            (c, three), (d, four) = _code(tile, rows, t + 2, inverse, three), _code(tile, rows, t + 3, inverse, four)
            store(run, (quad + t // QUAD, column), pack_quads(a, b, c, d))
    totals = exact[0], exact[1], exact[2], step * ((one + two) + (three + four))
    for row in range(SUM_ROWS):
        store(sums, (row, j), load(sums, (row, j)) + totals[row])
    return step, stream


@inline
def _read_target(Y: Dense, weights: Array, first: int, shift: float, rows: Array) -> Any:
    total = squares = 0.0
    for t in range(BLOCK_ROWS):
        row = smaller(first + t, Y.rows - 1)
        scale = 0.0 if first + t > row else root(item(weights, row)) if len(weights) else 1.0
        y = (element(Y, row, 0) - shift) * scale
        rows[_ROOTS, t], rows[_TARGET, t] = scale, y
        total, squares = total + y * scale, squares + y * y
    return total, squares


@entry
def round_blocks(
    X: Dense, Y: Dense, weights: Array, shifts: Array, codes: Array, steps: Array, products: Array,
    start: int, stop: int, control: Array,
) -> Array:  # fmt: skip
    """Round the blocks start..stop, and return their sums.

    Fill `codes` (block, column, quad) and `steps` (block, column) or, if those are empty, add the lower triangle
    of the rounded X'X to `products`.
    """
    p, is_kept = X.columns, len(codes) > 0
    sums, run_steps = zeros(SUM_ROWS, padded(p) + LINE), zeros(RUN * (not is_kept), padded(p) + LINE)
    run = aligned(BLOCK_QUADS, LINE) if is_kept else zeros(RUN * BLOCK_QUADS, odd_lines(p + LINE))
    tile = zeros(BLOCK_ROWS, LANES)
    scratch = zeros(2, BLOCK_ROWS), tile, tile.reshape(-1), zeros(LANES, BLOCK_ROWS)
    width = padded((p - 1) // ((p - 1) // _PANEL_COLUMNS + 1) + 1)
    # A run's tiles, of which there are RUN p^2 / (2 LINE tile width), share out the lines of the next run.
    lines = smaller(BLOCK_ROWS * (4 * LANES - LINE) // (p if len(X.double) else 2 * p) + 1, BLOCK_QUADS)
    target_total = target_squares = 0.0
    for block in range(start, stop):
        if stopped(control):
            break
        first, place = block * BLOCK_ROWS, (block - start) % RUN
        control[ROWS_READ] += smaller(X.rows - first, BLOCK_ROWS)
        total, squares = _read_target(Y, weights, first, shifts[p], scratch[0])
        target_total, target_squares = target_total + total, target_squares + squares
        for panel in range(0, p, width):
            is_last = panel + width >= p
            stream = _stream(X, first + BLOCK_ROWS * is_last, BLOCK_ROWS, 0 if is_last else panel + width, width)
            for j in range(panel, smaller(panel + width, p), LANES):
                out = run, place * BLOCK_QUADS * (not is_kept), j * (not is_kept)
                step, stream = _round_lanes(X, first, j, shifts, scratch, sums, out, stream)
                if is_kept:
                    store(steps, (block, j), step)
                    for quad in range(0, BLOCK_QUADS, LANES):
                        transpose(run, quad, 0, codes[block, j:], quad)
                else:
                    store(run_steps, (place, j), step)
        if not is_kept and (place == RUN - 1 or block == stop - 1):
            stream = _stream(X, first + 2 * BLOCK_ROWS, (RUN - 1) * BLOCK_ROWS, 0, p)
            multiply_run(run, run_steps, place + 1, (0, p, LINE), products, stream, lines)
    sums[TOTALS, p], sums[SQUARED, p] = target_total, target_squares
    return sums
