"""Products of a few variables with columns of a dense X, which is read where it lies and shifted on the way.

The variables are in a matrix `left`, in the order of X. A *run* is the flat values of X, X itself, a first row, a
count of rows, and where that first row is in `left`. *Powers* are the sums of values and of their squares, weighted
by the last variable of `left`.
"""

from typing import Any

from fastenet._kernels.compiler import inline
from fastenet._kernels.machine.access import item, load, load_up_to, prefetch_at, store
from fastenet._kernels.machine.simd import LANES, lane_sum, smaller, splat
from fastenet._kernels.machine.tiles import across, add_tile, half_of, pair_step, zero_pair
from fastenet._kernels.machine.vectors import LINE, Array

from .storage import Dense


@inline
def _add_to(sums: Array, variables: int, a: int, j: int, tile: Any, powers: Any, form: Any) -> None:
    by_rows, rows, _, with_powers = form
    rows = smaller(rows, variables - a)
    if by_rows:
        add_tile(tile, 1.0, sums, a, rows, j)
    for i in range(0 if by_rows else LINE):
        if i < rows:
            sums[a + i, j] += lane_sum(tile[i])
    for i in range(2 if with_powers else 0):
        place = variables + i, j
        if by_rows:
            store(sums, place, load(sums, place) + powers[i])
        else:
            sums[place] += lane_sum(powers[i])


@inline
def _add_powers(powers: Any, x: Any, weight: Any) -> Any:
    return powers[0] + x * weight, powers[1] + x * weight * x


@inline
def has_pair(X: Dense, j: int, by_rows: bool) -> bool:
    """Two tiles read whole registers. In F order, the last runs into the next column, where `left` must be 0."""
    return j + 2 * LANES <= X.columns if by_rows else (X.columns - j - 2) * X.column_step >= LANES


@inline
def add_tiles(operands: Any, a: int, j: int, ahead: Any, form: Any) -> None:
    """Add to sums[a:variables, j:], and powers to the next two rows. A tile has LANES columns, or one in F order.

    `form` is constant: whether X is by rows, a tile's rows, whether there are two tiles, and whether to sum powers.
    `ahead` is an address to prefetch, the gap to a second or 0, and how far they move for each row.
    """
    run, shifts, left, sums, variables = operands
    (flat, X, first, count, offset), (address, gap, step), (by_rows, rows, paired, _) = run, ahead, form
    pair, other = zero_pair(), j + paired * (LANES if by_rows else 1)
    powers = next_powers = splat(0.0), splat(0.0)
    there = LANES if paired else X.columns - j
    shift = load_up_to(shifts, j, there) if by_rows else splat(item(shifts, j))
    next_shift = load_up_to(shifts, other, there) if by_rows else splat(item(shifts, other))
    for t in range(0, count, 1 if by_rows else LANES):
        prefetch_at(address + t * step)
        if gap:
            prefetch_at(address + t * step + gap)
        start, across_step = ((first + t) * X.row_step, 1) if by_rows else (first + t, X.column_step)
        x = load_up_to(flat, start + j * across_step, there if by_rows or paired else count - t) - shift
        next_x = load_up_to(flat, start + other * across_step, there if by_rows or paired else count - t) - next_shift
        pair = pair_step(pair, left, offset + t, a, (x, next_x), rows, by_rows)
        weight = across(left, offset + t, left.shape[1] - 1 if by_rows else len(left) - 1, by_rows)
        powers, next_powers = _add_powers(powers, x, weight), _add_powers(next_powers, next_x, weight)
    _add_to(sums, variables, a, j, half_of(pair, 0), powers, form)
    if paired:
        _add_to(sums, variables, a, other, half_of(pair, 1), next_powers, form)
