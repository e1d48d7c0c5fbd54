"""Rounding a dense X to 16-bit *codes*, in the pass that also takes its exact sums.

Values are shifted, and multiplied by the root of their row's weight. In each block of rows, a column is then a *step*
times its codes, whose norm is under 2^15. So no dot of two columns' codes overflows, and an outlier coarsens one block.
"""

from typing import Any

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.data.storage import Dense, any_row_part, element
from fastenet._kernels.data.streams import ask, stream_of
from fastenet._kernels.machine.access import item, load, store, transpose
from fastenet._kernels.machine.control import ROWS_READ, stopped
from fastenet._kernels.machine.quads import QUAD, pack_quads
from fastenet._kernels.machine.simd import LANES, lane_of, lane_sum, larger, root, rounded, smaller, splat
from fastenet._kernels.machine.vectors import LINE, Array, odd_lines, padded, zeros

from .code_products import BLOCK_QUADS, CODE_NORM, FAINTEST, RUN, multiply_run

# Rows of the sums, which have a column for each feature. PRODUCTS are with y. The last has y's sums, and the weight.
TOTALS, SQUARED, PRODUCTS, CODED_TOTALS, SQUARED_ERRORS, SUM_ROWS = range(6)
_ROOTS, _TARGET = 0, 1
_PANEL_COLUMNS = 128  # that are read from one block while the next are prefetched


@inline
def _row_term(rows: Array, which: int, t: int, by_rows: bool) -> Any:
    """For register t of a tile: one row of several columns if X is by rows, and else several rows of one column."""
    return splat(item(rows, (which, t))) if by_rows else load(rows, (which, t * LANES))


@inline
def _take(sums: Any, value: Any, rows: Array, tile: Array, t: int, by_rows: bool) -> Any:
    scale = _row_term(rows, _ROOTS, t, by_rows)
    z = value * scale
    store(tile, (t, 0), z)
    return sums[0] + z * scale, sums[1] + z * z, sums[2] + z * _row_term(rows, _TARGET, t, by_rows)


@inline
def _read(flat: Array, place: int, step: int, shift: Any, scratch: Any, stream: Any, lines: int, by_rows: bool) -> Any:
    rows, tile, _ = scratch
    even = odd = splat(0.0), splat(0.0), splat(0.0)
    for first in range(0, BLOCK_ROWS if by_rows else BLOCK_ROWS // LANES, LINE):
        stream = ask(stream, lines)
        for t in range(first, first + LINE, 2):
            even = _take(even, load(flat, place + t * step) - shift, rows, tile, t, by_rows)
            odd = _take(odd, load(flat, place + (t + 1) * step) - shift, rows, tile, t + 1, by_rows)
    return (even[0] + odd[0], even[1] + odd[1], even[2] + odd[2]), stream


@inline
def _code(scratch: Any, t: int, inverse: Any, sums: Any, by_rows: bool) -> Any:
    rows, tile, _ = scratch
    exact = load(tile, (t, 0)) * inverse
    code = rounded(exact)
    return code, (sums[0] + code * _row_term(rows, _ROOTS, t, by_rows), sums[1] + (exact - code) * (exact - code))


@inline
def _round_tile(X: Dense, first: int, j: int, shift: Any, scratch: Any, out: Any, stream: Any, by_rows: bool) -> Any:
    """Round a block's register of columns or, if X is not by rows, one column. Returns the sums, step and stream."""
    (_, tile, flat_tile), (quads, row, column) = scratch, out
    count, place = smaller(X.rows - first, BLOCK_ROWS), first * X.row_step + j * X.column_step
    lines, stride = LANES // 2 if len(X.double) else LANES // 4, X.row_step if by_rows else LANES
    if count < BLOCK_ROWS or (by_rows and j + LANES > X.columns):
        for t in range(count):
            if by_rows:
                store(tile, (t, 0), any_row_part(X, first + t, j))
            else:
                flat_tile[t] = element(X, first + t, j)
        exact, stream = _read(flat_tile, 0, LANES, shift, scratch, stream, lines, by_rows)
    elif len(X.double):
        exact, stream = _read(X.double, place, stride, shift, scratch, stream, lines, by_rows)
    else:
        exact, stream = _read(X.single, place, stride, shift, scratch, stream, lines, by_rows)
    step = root(larger(exact[1] if by_rows else splat(lane_sum(exact[1])), FAINTEST)) * (1 / CODE_NORM)
    inverse = 1 / step
    even = odd = splat(0.0), splat(0.0)
    for start in range(0, BLOCK_ROWS if by_rows else BLOCK_ROWS // LANES, LINE):
        stream = ask(stream, lines)
        for t in range(start, start + LINE, QUAD):
            a, even = _code(scratch, t, inverse, even, by_rows)
            b, odd = _code(scratch, t + 1, inverse, odd, by_rows)
            c, even = _code(scratch, t + 2, inverse, even, by_rows)
            d, odd = _code(scratch, t + 3, inverse, odd, by_rows)
            store(quads, (row + t // QUAD, column) if by_rows else (row, t // QUAD * LANES), pack_quads(a, b, c, d))
    return (*exact, step * (even[0] + odd[0]), step * step * (even[1] + odd[1])), step, stream


@inline
def _round_lanes(X: Dense, first: int, j: int, shifts: Array, scratch: Any, sums: Array, out: Any, stream: Any) -> Any:
    """Round a block's LANES columns from j on, and return the stream.

    Their quads go to rows of a matrix, or its columns if X is by rows. Which rows of X share a quad does not matter.
    """
    quads, row, column, steps = out
    if X.column_step == 1:
        totals, step, stream = _round_tile(X, first, j, load(shifts, j), scratch, (quads, row, column), stream, True)
        store(steps, j, step)
        for i in range(SUM_ROWS):
            store(sums, (i, j), load(sums, (i, j)) + totals[i])
        return stream
    for k in range(j, smaller(j + LANES, X.columns)):
        own = quads, row + k - j, 0
        totals, step, stream = _round_tile(X, first, k, shifts[k], scratch, own, ask(stream, 1), False)
        steps[k] = lane_of(step, 0)
        for i in range(SUM_ROWS):
            sums[i, k] += lane_sum(totals[i])
    return stream


@inline
def _read_target(Y: Dense, weights: Array, first: int, shift: float, rows: Array, sums: Array) -> None:
    total = squares = weight = 0.0
    for t in range(BLOCK_ROWS):
        row = smaller(first + t, Y.rows - 1)
        own = 0.0 if first + t > row else item(weights, row) if len(weights) else 1.0
        scale = root(own) if len(weights) else own
        y = (element(Y, row, 0) - shift) * scale
        rows[_ROOTS, t], rows[_TARGET, t] = scale, y
        total, squares, weight = total + y * scale, squares + y * y, weight + own
    sums[TOTALS, -1] += total
    sums[SQUARED, -1] += squares
    sums[PRODUCTS, -1] += weight


@entry
def round_blocks(
    X: Dense, Y: Dense, weights: Array, shifts: Array, blocks: Array, codes: Array, steps: Array, products: Array,
    control: Array,
) -> Array:  # fmt: skip
    """Round the listed blocks, and return their sums.

    Fill `codes` (block, column, quad) and `steps` (block, column) or, if those are empty, add the lower triangle
    of the rounded X'X to `products`.
    """
    p, is_kept, by_rows = X.columns, len(codes) > 0, X.column_step == 1
    sums, run_steps = zeros(SUM_ROWS, padded(p) + LINE), zeros(RUN * (not is_kept), padded(p) + LINE)
    run, tile = zeros(RUN * BLOCK_QUADS * (not is_kept), odd_lines(p + LINE)), zeros(BLOCK_ROWS, LANES)
    scratch = zeros(2, BLOCK_ROWS), tile, tile.reshape(-1)
    is_turned, unturned = by_rows == is_kept, zeros(BLOCK_QUADS, LINE if by_rows else BLOCK_QUADS)
    width = padded((p - 1) // ((p - 1) // _PANEL_COLUMNS + 1) + 1)
    # A run's tiles, of which there are RUN p^2 / (2 LINE tile width), share out the lines of the next run.
    lines = smaller(BLOCK_ROWS * (4 * LANES - LINE) // (p if len(X.double) else 2 * p) + 1, BLOCK_QUADS)
    for b in range(len(blocks)):
        if stopped(control):
            break
        first, coming, place = blocks[b] * BLOCK_ROWS, blocks[smaller(b + 1, len(blocks) - 1)] * BLOCK_ROWS, b % RUN
        control[ROWS_READ] += smaller(X.rows - first, BLOCK_ROWS)
        _read_target(Y, weights, first, shifts[p], scratch[0], sums)
        quads, own_steps = (codes[b], steps[b]) if is_kept else (run[place * BLOCK_QUADS :], run_steps[place])
        for panel in range(0, p, width):
            is_last = panel + width >= p
            stream = stream_of(X, coming if is_last else first, BLOCK_ROWS, 0 if is_last else panel + width, width)
            for j in range(panel, smaller(panel + width, p), LANES):
                out = (unturned, 0, 0, own_steps) if is_turned else (quads, j * is_kept, j * by_rows, own_steps)
                stream = _round_lanes(X, first, j, shifts, scratch, sums, out, stream)
                for quad in range(0, BLOCK_QUADS * is_turned, LANES):
                    if is_kept:
                        transpose(unturned, quad, 0, quads[j:], quad)
                    else:
                        transpose(unturned, 0, quad, quads, j)
        if not is_kept and (place == RUN - 1 or b == len(blocks) - 1):
            stream = stream_of(X, first + 2 * BLOCK_ROWS, (RUN - 1) * BLOCK_ROWS, 0, p)
            multiply_run(run, run_steps, place + 1, (0, p, LINE), products, stream, lines)
    return sums
