"""Products with Z: the centred, weighted and scaled columns of a wide X.

`facts` are the rows, their roots, every feature's shift and scale, and the feature that is X's first column.
"""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.data.storage import Dense
from fastenet._kernels.machine.access import item
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import smaller
from fastenet._kernels.machine.vectors import LINE, Array, aligned, clear_row, copy_row, odd_lines, zeros
from fastenet._kernels.passes.gather import gather_dense
from fastenet._kernels.passes.set_products import add_outer_products

from .products import add_product


@inline
def _scaled_block(X: Dense, facts: Any, first: int, stop: int, lists: Array, block: Array) -> int:
    """Put the next columns of Z into the rows of `block`. Returns how many."""
    (rows, roots, shifts, scales, origin), count = facts, smaller(stop - first, len(block))
    for f in range(count):
        lists[0, f], lists[1, f] = first + f - origin, f
    gather_dense(X, rows, roots, lists[0, :count], shifts[first:], block, lists[1, :count])
    for f in range(count):
        copy_row(block, f, scales[first + f], block, f, len(rows))
    return count


@entry
def add_system(X: Dense, facts: Any, start: int, stop: int, band: Any, K: Array, control: Array) -> None:
    """Add a `band` of the rows of the lower triangle of ZZ', for the features start..stop."""
    n = len(facts[0])
    block, lists = aligned(BLOCK_ROWS, odd_lines(n + LINE)), np.empty((2, BLOCK_ROWS), np.int64)
    for first in range(start, stop, BLOCK_ROWS):
        if stopped(control):
            break
        add_outer_products(block, _scaled_block(X, facts, first, stop, lists, block), *band, K[band[0] :])


@entry
def add_fitted(
    X: Dense, facts: Any, start: int, stop: int, multipliers: Array, coef: Array, fitted: Array, control: Array
) -> None:
    """For the same features, set coef = multipliers' Z if there are any, and add Z coef' to `fitted`."""
    n, models = len(facts[0]), len(coef)
    block, lists = aligned(BLOCK_ROWS, odd_lines(n + LINE)), np.empty((2, BLOCK_ROWS), np.int64)
    turned = zeros(BLOCK_ROWS, fitted.shape[1])
    for first in range(start, stop, BLOCK_ROWS):
        if stopped(control):
            break
        count = _scaled_block(X, facts, first, stop, lists, block)
        if len(multipliers):
            for f in range(count):
                clear_row(turned, f)
            add_product(block, False, multipliers, (count, n, models), turned)
        for m in range(models):
            own = coef[m, first : first + count]
            for f in range(count):
                if len(multipliers):
                    own[f] = item(turned, (f, m))
                else:
                    turned[f, m] = item(own, f)
        add_product(block, True, turned, (n, count, models), fitted)
