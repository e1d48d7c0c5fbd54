"""From rows of X and y, dense or sparse, to their moments."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import by_type, entry
from fastenet._kernels.machine.simd import larger
from fastenet._kernels.machine.vectors import LINE, Array, zeros

from .blocks import new_block
from .moments import SQUARES, new_moments, reset, set_mean
from .products import FAR_OFF, summarize_rows
from .sparse_products import summarize_entries
from .storage import Dense, Sparse

# Above this share of stored entries, dense blocks are faster than products of sparse rows.
DENSE_ENOUGH = 0.12


def _summarize_dense(X: Dense, rest: Any) -> None:
    summarize_rows(X, *rest)


def _summarize_sparse(X: Sparse, rest: Any) -> None:
    if len(X.values) > DENSE_ENOUGH * X.rows * X.columns:
        summarize_rows(X, *rest)
    else:
        summarize_entries(X, *rest)


# `summarize_rows`, with its arguments after X in a tuple. Sparse X is by rows.
summarize_into = by_type("summarize_into", {Dense: _summarize_dense, Sparse: _summarize_sparse})


@entry
def summarize(X: Any, Y: Dense, weights: Array, order: Array, start: int, stop: int, control: Array) -> Array:
    moments, block = new_moments(X.columns, Y.columns), new_block(X.columns + Y.columns)
    summarize_into(X, (Y, weights, order, start, stop, moments, moments, 0, 1, block, control))
    return moments


@entry
def summarize_shard(
    X: Any, Y: Dense, weights: Array, order: Array, rows: int, cross: Array, shard: int, shards: int, control: Array
) -> Array:
    """For many columns, where threads share one matrix of products, not the rows. Returns the summary."""
    summary, block = zeros(len(cross), LINE), new_block(X.columns + Y.columns)
    reset(summary, X.columns, Y.columns)
    summarize_into(X, (Y, weights, order, 0, rows, summary, cross, shard, shards, block, control))
    return summary


@entry
def centre(summary: Array, shifts: Array, totals: Array, squares: Array, weight: float) -> bool:
    """Fill in a summary from weighted sums of shifted values and of their squares.

    False if a value is bad, or a shift is too far from its mean.
    """
    is_sound = True
    for j in range(len(totals)):
        step = totals[j] / weight
        set_mean(summary, j, shifts[j], step)
        summary[j, SQUARES] = own = larger(0.0, squares[j] - step * totals[j])
        is_sound &= (step * totals[j] <= FAR_OFF * own) & (own < np.inf)
    return is_sound
