"""The products of y and a few chosen columns with every column of a dense X, in one pass.

So few products cost less than copying the rows to a block would, so X is multiplied where it lies. y and the chosen
columns are copied, shifted and weighted, to a matrix `left` in the order of X. Their weights are its last variable.
"""

from typing import Any

from fastenet._kernels.compiler import entry, inline, kernel
from fastenet._kernels.data.in_place import add_tiles, has_pair
from fastenet._kernels.data.storage import Dense, element
from fastenet._kernels.machine.access import item, load, load_at, load_up_to, place_of, prefetch_at, store
from fastenet._kernels.machine.control import ROWS_READ, stopped
from fastenet._kernels.machine.simd import LANES, smaller
from fastenet._kernels.machine.vectors import LINE, Array, odd_lines, padded, zeros

TOTALS, TOTAL_SQUARES = -2, -1  # rows of the sums
_C_ROWS, _F_ROWS = 64, 384  # that are multiplied together
_PANEL = 32  # columns of an F-ordered X that are multiplied together
# Variables of a pair of tiles that the registers can hold, and of the last pair, which also sums powers.
_ROWS, _LAST_ROWS = (LINE, LINE) if LANES == LINE else (6, 2)


@inline
def _multiply(run: Any, shifts: Array, left: Array, sums: Array, by_rows: bool) -> None:
    """Meanwhile the next rows, or the next panel, are prefetched a little at each step."""
    (flat, X, first, count, _), variables, width = run, len(sums) + TOTALS, LANES if by_rows else 1
    panel, bands = 2 * LANES if by_rows else _PANEL, range(0, variables + _ROWS - _LAST_ROWS, _ROWS)
    calls = len(bands) * ((X.columns - 1) // panel + 1 if by_rows else 1)
    step, address = (flat.itemsize * X.row_step - 1) // calls + 1, place_of(flat, (first + count) * X.row_step)
    gap = step // 2 * (step > 8 * LINE) if by_rows else flat.itemsize * X.column_step  # to a second line to ask for
    operands = run, shifts, left, sums, variables
    for start in range(0, X.columns, panel):
        for a in bands:
            for j in range(start, smaller(start + panel, X.columns), 2 * width):
                if not by_rows:
                    coming = j + panel if j + panel < X.columns else j + panel - X.columns
                    address = place_of(flat, coming * X.column_step + first + count * (coming < j))
                    address += a // _ROWS * step * count
                ahead, rows = (address, gap, step), variables - a
                if not has_pair(X, j, by_rows):
                    for single in range(j, smaller(j + 2 * width, X.columns), width):
                        add_tiles(operands, a, single, ahead, (by_rows, _ROWS, False, rows <= _LAST_ROWS))
                elif rows > _LAST_ROWS:
                    add_tiles(operands, a, j, ahead, (by_rows, _ROWS, True, False))
                elif rows <= 5 < _LAST_ROWS:
                    add_tiles(operands, a, j, ahead, (by_rows, 5, True, True))
                else:
                    add_tiles(operands, a, j, ahead, (by_rows, _LAST_ROWS, True, True))
                address += step * count


@kernel
def _add_run(run: Any, shifts: Array, chosen: Array, left: Array, sums: Array) -> None:
    flat, X, first, count, _ = run
    if X.column_step == 1:
        for c in range(0, len(chosen), LANES):
            shift = load_at(shifts, 0, chosen, c)
            for t in range(count):
                value = load_at(flat, (first + t) * X.row_step, chosen, c) - shift
                store(left, (t, c + 1), value * item(left, (t, left.shape[1] - 1)))
        _multiply(run, shifts, left, sums, True)
        return
    for c in range(len(chosen)):
        place = chosen[c] * X.column_step + first
        for t in range(0, count, LANES):
            prefetch_at(place_of(flat, place + count + t))
            value = load_up_to(flat, place + t, count - t) - shifts[chosen[c]]
            store(left, (c + 1, t), value * load(left, (len(left) - 1, t)))
    _multiply(run, shifts, left, sums, False)


@entry
def strip_sums(
    X: Dense, Y: Dense, weights: Array, shifts: Array, chosen: Array, start: int, stop: int, control: Array
) -> Array:
    """Weighted sums of shifted values over the rows start..stop, with a column for each feature and y's at the far end.

    The rows are the products with y, those with each chosen column, and then TOTALS and TOTAL_SQUARES.
    """
    by_rows, width = X.column_step == 1, padded(len(chosen) + 2) + LINE
    most, left = (_C_ROWS, zeros(_C_ROWS, width)) if by_rows else (_F_ROWS, zeros(width, odd_lines(_F_ROWS)))
    sums = zeros(len(chosen) + 3, odd_lines(X.columns + LINE))
    for first in range(start, stop, most):
        if stopped(control):
            break
        count, total, squares = smaller(most, stop - first), 0.0, 0.0
        for t in range(padded(count)):
            row = smaller(first + t, stop - 1)
            weight = 0.0 if t >= count else item(weights, row) if len(weights) else 1.0
            value = element(Y, row, 0) - shifts[X.columns]
            left[(t, 0) if by_rows else (0, t)], left[(t, -1) if by_rows else (-1, t)] = weight * value, weight
            total, squares = total + weight * value, squares + weight * value * value
        sums[TOTALS, -1] += total
        sums[TOTAL_SQUARES, -1] += squares
        control[ROWS_READ] += count
        if len(X.double):
            _add_run((X.double, X, first, count, 0), shifts, chosen, left, sums)
        else:
            _add_run((X.single, X, first, count, 0), shifts, chosen, left, sums)
    return sums
