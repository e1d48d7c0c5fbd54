"""Wide ridge at one alpha, on Z: the centred, weighted and scaled columns."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.data.lines import line_pass
from fastenet._kernels.data.storage import Dense
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import smaller, splat
from fastenet._kernels.machine.vectors import LINE, Array, aligned, copy_row, odd_lines, zeros

from .gather import gather_dense
from .set_products import add_outer_products


@inline
def _keep(dots: Array, line: int, dot: float) -> float:
    dots[line] = dot
    return dot


@inline
def _no_shift(dots: Array, j: int) -> Any:
    return splat(0.0)


_add_lines = line_pass(_keep, _no_shift)


@inline
def _scaled_block(X: Dense, facts: Any, first: int, stop: int, lists: Array, block: Array) -> int:
    """Put the next columns of Z into the rows of `block`. Returns how many."""
    (rows, roots, shifts, scales), count = facts, smaller(stop - first, len(block))
    for f in range(count):
        lists[0, f], lists[1, f] = first + f, f
    gather_dense(X, rows, roots, lists[0, :count], shifts[first:], block, lists[1, :count])
    for f in range(count):
        copy_row(block, f, scales[first + f], block, f, len(rows))
    return count


@entry
def add_system(X: Dense, facts: Any, start: int, stop: int, K: Array, control: Array) -> None:
    """Add the lower triangle of ZZ', for the columns start..stop. `facts` are the rows, roots, shifts and scales."""
    n = len(facts[0])
    block, lists = aligned(BLOCK_ROWS, odd_lines(n + LINE)), np.empty((2, BLOCK_ROWS), np.int64)
    for first in range(start, stop, BLOCK_ROWS):
        if stopped(control):
            break
        add_outer_products(block, _scaled_block(X, facts, first, stop, lists, block), 0, n, K)


@entry
def fit_columns(X: Dense, facts: Any, start: int, stop: int, multipliers: Array, coef: Array, control: Array) -> Array:
    """For the same columns, set coef = multipliers Z, and return Z coef. `multipliers` are padded as a block's rows."""
    block, lists = aligned(BLOCK_ROWS, len(multipliers)), np.empty((2, BLOCK_ROWS), np.int64)
    fitted = zeros(1, len(multipliers))[0]
    for first in range(start, stop, BLOCK_ROWS):
        if stopped(control):
            break
        count = _scaled_block(X, facts, first, stop, lists, block)
        _add_lines(coef[first:], block.reshape(-1), len(multipliers), multipliers, fitted, 0, count)
    return fitted
