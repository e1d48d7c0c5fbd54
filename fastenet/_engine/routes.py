"""The cost model: rough seconds for each way of solving a problem.

It ignores the number of threads, so that a problem takes the same route on every machine.
"""

import math
from typing import Any

import numpy as np

from .._kernels.sparse_products import CACHED_COLUMNS
from .._runtime.job import WORTH_WATCHING
from .._runtime.limits import fits_in_memory

MOMENTS, COLUMNS, WORKING_SET = "moments", "columns", "working set"
STRIP, ROUNDED, ITERATED = "strip", "rounded", "iterated"  # for one alpha

MAX_MOMENT_COLUMNS = 10_000
SMALL_WORKSPACE = 2**23  # bytes that are allowed whatever the size of X
VERY_OBLONG = 20  # times as many rows as columns, or the reverse, from which the workspace must be a small part of X
FEW_PARTS = 16  # sets of rows whose moments are always worth merging, if there is room
WIDE_RIDGE = 1.25  # times as many columns as rows, from which ridge is solved as an n x n system

# Multiply-adds a second.
PRODUCT_RATE = 110e9  # cross-products of a block that is in cache
CODE_RATE = 400e9  # the same for 16-bit codes
SWEEP_RATE = 10e9  # column dots and updates
READ_RATE = 4e9  # passes over X
SPARSE_RATE = 1e9

_ROUND = 2e-4  # seconds of Python for each round of a working set
_SOLVE = 1e-6  # seconds of set-up for each model
_FEW_COLUMNS = 600
_SMALL_RIDGE = 4e4  # values of X
_FEATURE = 20  # a feature's share of the solver's bookkeeping, in values of X


def moments_bytes(features: int, targets: int) -> float:
    return 8.0 * (features + targets + 8) * (features + 24)


def moments_seconds(rows: float, features: int, targets: int, nonzeros: float | None) -> float:
    variables = features + targets
    dense = rows * (features * (features / 2 + targets) / PRODUCT_RATE + variables / READ_RATE / 2)
    sparse = math.inf
    if nonzeros is not None:
        handling = 10 if features > CACHED_COLUMNS else 4  # of each entry, beside its products
        sparse = (nonzeros + rows) * (nonzeros / rows / 4 + targets + handling) / SPARSE_RATE
    return min(dense, sparse) + 1.5 * features * variables / SPARSE_RATE


def strip_seconds(rows: int, features: int, chosen: int) -> float:
    return rows * features * ((chosen + 1) / PRODUCT_RATE + 1 / READ_RATE / 2)


def rounded_seconds(rows: int, columns: int, set_size: float) -> tuple[float, bool]:
    """For one fit on a rounded X, and whether it is quicker, and there is room, to keep codes for a working set."""
    size, whole, kept = rows * columns, math.inf, math.inf
    gram = moments_bytes(columns, 1)
    if columns <= rows and gram <= max(size, SMALL_WORKSPACE / 2) and fits_in_memory(4 * gram):  # one for each thread
        whole = _ROUND + size * (1.1 / READ_RATE + columns / 2 / CODE_RATE) + 1.5 * columns**2 / SPARSE_RATE
    if columns <= VERY_OBLONG * rows:
        kept = 2 * _ROUND + 1.5 * size / READ_RATE + 0.7 * rows * min(columns, 1.5 * rows, set_size) ** 2 / CODE_RATE
    keeps = kept < whole and fits_in_memory(16.0 * size)  # X, its codes, and plenty to spare
    return kept if keeps else whole, keeps


def ridge_iterations(rows: int, columns: int, targets: int) -> float:
    """How many iterations on a rounded X cost as much as a target's share of solving ridge by a factor."""
    size, side = rows * columns, rows if columns > WIDE_RIDGE * rows else columns
    if side < columns:
        products = size * (side / 2 / PRODUCT_RATE + 2 / SPARSE_RATE)
    else:
        products = size * side / 2 / (CODE_RATE if targets == 1 else PRODUCT_RATE)
    factor = side**3 / 2 / PRODUCT_RATE + 3 * side**2 / SPARSE_RATE
    return (products + factor) / targets / (size / READ_RATE / 5 + _ROUND / 4)


def gram_solve_seconds(rows: float, features: int) -> float:
    return _SOLVE + 2.2 * min(rows, features) * features / SWEEP_RATE


def _working_set_seconds(rows: int, columns: int, alphas: int, nonzeros: int | None) -> float:
    rounds = 4 + alphas / 7
    if nonzeros is not None:
        return rounds * (_ROUND + (nonzeros + _FEATURE * rows) / SPARSE_RATE) + alphas * nonzeros / SPARSE_RATE
    support = min(rows, columns) * (1 if alphas > 1 else 0.2)  # a path ends with most of what it could have
    passes = rounds * (_ROUND + rows * (columns + 100) / READ_RATE) + 3 * rows * columns / READ_RATE
    return passes + support * support * (rows / PRODUCT_RATE + alphas * 12 / SWEEP_RATE)


def has_outgrown(rows: int, columns: int, size: int, next_size: int) -> bool:
    """Whether moments cost less than the rest of a dense working set: three more rounds, and half as many again."""
    products = rows * (min(1.5 * next_size, columns) ** 2 - size**2) / 2 / PRODUCT_RATE
    return moments_seconds(rows, columns, 1, None) < 6.5 * rows * columns / READ_RATE + products


def route_costs(
    rows: int, columns: int, alphas: int = 1, targets: int = 1, nonzeros: int | None = None, folds: int = 0
) -> dict[str, float]:
    """The estimated seconds of each route that suits a problem's memory. The solver takes the cheapest.

    "moments" works on X'X, "columns" on a centred copy of a small dense X, and "working set" on the few
    columns that matter, checked against all the others. Give `nonzeros` for sparse X.
    """
    paths, gram = targets * (folds + 1), moments_bytes(columns, targets)
    costs = {WORKING_SET: paths * _working_set_seconds(rows, columns, alphas, nonzeros)}
    if nonzeros is None:
        suits = columns <= 2 * rows or gram <= SMALL_WORKSPACE
    else:  # a path's working set would keep some 50 numbers for each row
        suits = 8.0 * columns * columns <= max(SMALL_WORKSPACE, 48.0 * nonzeros + 400.0 * rows / (folds + 1))
    if suits and columns <= MAX_MOMENT_COLUMNS and fits_in_memory(4 * gram):
        merging = folds * min(folds, FEW_PARTS) * columns * columns / 2 / READ_RATE
        solving = paths * alphas * gram_solve_seconds(rows, columns)
        if nonzeros is not None and alphas > 1:  # sparse columns are little correlated, so bundles are quick
            solving /= 5
        costs[MOMENTS] = moments_seconds(rows, columns, targets, nonzeros) + merging + solving
    if nonzeros is None and 8 * rows * columns <= SMALL_WORKSPACE and columns > 1.5 * rows:
        size = (rows + _FEATURE) * columns
        sweeping = 20 * size + alphas * (0.6 * size + 4 * rows * rows)
        costs[COLUMNS] = (folds + 1) * 4 * size / READ_RATE + paths * sweeping / SWEEP_RATE
    return costs


def is_smooth(l1_ratio: float, alphas: Any, options: Any) -> bool:
    """Whether it is ridge or least squares without bounds, in which every feature is selected."""
    return (l1_ratio == 0 or not np.count_nonzero(alphas)) and len(options.bounds) == 0


def choose_route(data: Any, rows: int, alphas: int, folds: int = 0, smooth: bool = False) -> tuple[str, float]:
    """`smooth` is what `is_smooth` says."""
    nonzeros = None if data.is_dense else data.X.nnz * rows // data.rows
    costs = route_costs(rows, data.features, alphas, data.targets, nonzeros, folds)
    route = min(costs, key=costs.__getitem__)
    if smooth and data.is_dense and WORKING_SET in costs:
        # That route solves wide ridge as an n x n system. Folds side by side would compete for LAPACK's threads.
        if data.features > WIDE_RIDGE * (8 if folds else 1) * rows:
            route = WORKING_SET if rows * data.features * min(alphas * data.targets, 8) > _SMALL_RIDGE else route
        elif route == WORKING_SET and MOMENTS in costs and data.features <= WIDE_RIDGE * rows:
            route = MOMENTS
    # With many columns, the time depends too much on the data for the call ever to count as a short one.
    is_open_ended = route == WORKING_SET or data.features > _FEW_COLUMNS
    return route, max(costs[route], WORTH_WATCHING) if is_open_ended else costs[route]
