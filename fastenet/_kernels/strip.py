"""The products of y and a few chosen columns with every column of a dense X, in one pass.

So few products cost less than copying the rows to a block would, so X is multiplied where it lies. y and the chosen
columns are copied, shifted and weighted, to a matrix `left` in the order of X. Their weights are its last variable.
"""

from typing import Any

from .access import item, load, load_at, load_up_to, place_of, prefetch_at, store
from .compiler import entry, inline, kernel
from .control import ROWS_READ, stopped
from .simd import LANES, lane_sum, smaller, splat
from .storage import Dense, element
from .tiles import across, add_tile, half_of, pair_step, zero_pair
from .vectors import LINE, Array, odd_lines, padded, zeros

TOTALS, TOTAL_SQUARES = -2, -1  # rows of the sums
_C_ROWS, _F_ROWS = 64, 384  # that are multiplied together
_PANEL = 32  # columns of an F-ordered X that are multiplied together
# Variables of a pair of tiles that the registers can hold, and of the last pair, which also sums powers.
_ROWS, _LAST_ROWS = (LINE, LINE) if LANES == LINE else (6, 2)


@inline
def _add_to(sums: Array, a: int, j: int, tile: Any, powers: Any, form: Any) -> None:
    by_rows, rows, _, with_powers = form
    rows = smaller(rows, len(sums) + TOTALS - a)
    if by_rows:
        add_tile(tile, 1.0, sums, a, rows, j)
    for i in range(0 if by_rows else LINE):
        if i < rows:
            sums[a + i, j] += lane_sum(tile[i])
    for i in range(2 if with_powers else 0):
        place = len(sums) + TOTALS + i, j
        if by_rows:
            store(sums, place, load(sums, place) + powers[i])
        else:
            sums[place] += lane_sum(powers[i])


@inline
def _add_powers(powers: Any, x: Any, weight: Any) -> Any:
    return powers[0] + x * weight, powers[1] + x * weight * x


@inline
def _add_tiles(run: Any, shifts: Array, left: Array, sums: Array, a: int, j: int, ahead: Any, form: Any) -> None:
    """`form` is constant: whether X is by rows, a tile's rows, whether there are two, and whether to sum powers."""
    (flat, X, first, count), (address, gap, step), (by_rows, rows, paired, _) = run, ahead, form
    pair, width = zero_pair(), LANES if by_rows else 1
    powers = next_powers = splat(0.0), splat(0.0)
    shift = load(shifts, j) if by_rows else splat(shifts[j])
    next_shift = load(shifts, j + width) if by_rows else splat(shifts[j + width])
    for t in range(0, count, LANES // width):
        prefetch_at(address + t * step)
        if gap:
            prefetch_at(address + t * step + gap)
        place = (first + t) * X.row_step + j if by_rows else first + t + j * X.column_step
        there = count - t if not by_rows else LANES if paired else X.columns - j
        x = load_up_to(flat, place, there) - shift
        next_x = load_up_to(flat, place + (LANES if by_rows else X.column_step), there) - next_shift if paired else x
        pair = pair_step(pair, left, t, a, (x, next_x), rows, by_rows)
        weight = across(left, t, left.shape[1] - 1 if by_rows else len(left) - 1, by_rows)
        powers, next_powers = _add_powers(powers, x, weight), _add_powers(next_powers, next_x, weight)
    _add_to(sums, a, j, half_of(pair, 0), powers, form)
    if paired:
        _add_to(sums, a, j + width, half_of(pair, 1), next_powers, form)


@inline
def _multiply(run: Any, shifts: Array, left: Array, sums: Array, by_rows: bool) -> None:
    """Meanwhile the next rows, or the next panel, are prefetched a little at each step."""
    (flat, X, first, count), variables, width = run, len(sums) + TOTALS, LANES if by_rows else 1
    panel, stride = 2 * LANES if by_rows else _PANEL, 2 * width
    bands = range(0, variables + _ROWS - _LAST_ROWS, _ROWS)
    calls = len(bands) * ((X.columns - 1) // stride + 1 if by_rows else 1)
    step, address = (flat.itemsize * X.row_step - 1) // calls + 1, place_of(flat, (first + count) * X.row_step)
    gap = step // 2 * (step > 8 * LINE) if by_rows else flat.itemsize * X.column_step  # to a second line to ask for
    for start in range(0, X.columns, panel):
        for a in bands:
            for j in range(start, smaller(start + panel, X.columns), stride):
                if not by_rows:
                    coming = j + panel if j + panel < X.columns else j + panel - X.columns
                    address = place_of(flat, coming * X.column_step + first + count * (coming < j))
                    address += a // _ROWS * step * count
                ahead, rows = (address, gap, step), variables - a
                if j + stride > X.columns:
                    for single in range(j, X.columns, width):
                        _add_tiles(
                            run, shifts, left, sums, a, single, ahead, (by_rows, _ROWS, False, rows <= _LAST_ROWS)
                        )
                elif rows > _LAST_ROWS:
                    _add_tiles(run, shifts, left, sums, a, j, ahead, (by_rows, _ROWS, True, False))
                elif _LAST_ROWS > 5 >= rows:
                    _add_tiles(run, shifts, left, sums, a, j, ahead, (by_rows, 5, True, True))
                else:
                    _add_tiles(run, shifts, left, sums, a, j, ahead, (by_rows, _LAST_ROWS, True, True))
                address += step * count


@kernel
def _add_run(run: Any, shifts: Array, chosen: Array, left: Array, sums: Array) -> None:
    """`run` is the flat values of X, X itself, a first row and a count of rows."""
    flat, X, first, count = run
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
            _add_run((X.double, X, first, count), shifts, chosen, left, sums)
        else:
            _add_run((X.single, X, first, count), shifts, chosen, left, sums)
    return sums
