"""The cost model: rough seconds on one core for each way of solving a problem."""

import math
from typing import Any

from .._runtime.limits import fits_in_memory

MOMENTS, COLUMNS, WORKING_SET = "moments", "columns", "working set"

MAX_MOMENT_COLUMNS = 10_000
SMALL_WORKSPACE = 2**23  # bytes that are allowed whatever the size of X

# Multiply-adds a second.
PRODUCT_RATE = 50e9  # cross-products of a block that is in cache
SWEEP_RATE = 10e9  # column dots and updates
READ_RATE = 4e9  # passes over X
SPARSE_RATE = 1e9

_ROUND = 2e-4  # seconds of Python for each round of a working set
_SOLVE = 1e-6  # seconds of set-up for each model


def moments_bytes(features: int, targets: int) -> float:
    return 8.0 * (features + targets + 8) * (features + 24)


def moments_seconds(rows: float, features: int, targets: int, nonzeros: float | None) -> float:
    variables = features + targets
    dense = rows * (features * (features / 2 + targets) / PRODUCT_RATE + variables / READ_RATE)
    sparse = math.inf if nonzeros is None else (nonzeros + rows) * (nonzeros / rows + targets + 4) / SPARSE_RATE
    return min(dense, sparse) + 2 * features * variables / SPARSE_RATE


def gram_solve_seconds(rows: float, features: int) -> float:
    return _SOLVE + 2 * min(rows, features) * features / SWEEP_RATE


def route_costs(
    rows: int, columns: int, alphas: int = 1, targets: int = 1, nonzeros: int | None = None, folds: int = 0
) -> dict[str, float]:
    """The estimated seconds of each route that suits a problem's memory. The solver takes the cheapest.

    "moments" works on X'X, "columns" on a centred copy of a small dense X, and "working set" on the few
    columns that matter, checked against all the others. Give `nonzeros` for sparse X.
    """
    models, size = alphas * targets * (folds + 1), rows * columns
    costs = {}
    gram = moments_bytes(columns, targets)
    if nonzeros is None:
        suits = columns <= 2 * rows or gram <= SMALL_WORKSPACE
    else:
        suits = 8.0 * columns * columns <= max(SMALL_WORKSPACE, 48.0 * nonzeros)
    if suits and columns <= MAX_MOMENT_COLUMNS and fits_in_memory(4 * gram):
        merging = folds * folds * columns * columns / 2 / READ_RATE
        solving = models * gram_solve_seconds(rows, columns)
        costs[MOMENTS] = moments_seconds(rows, columns, targets, nonzeros) + merging + solving
    if nonzeros is None and 8 * size <= SMALL_WORKSPACE and columns > rows:
        costs[COLUMNS] = (folds + 1) * 3 * size / READ_RATE + models * (_SOLVE + 3 * size / SWEEP_RATE)

    read = size / READ_RATE if nonzeros is None else nonzeros / SPARSE_RATE
    rounds = 4 + alphas / 4
    support = min(rows, columns) * (0.2 if alphas == 1 else 0.5)
    if nonzeros is None:
        solving = models * gram_solve_seconds(rows, int(min(2 * support, columns)))
        solving += (folds + 1) * targets * rounds * rows * support * min(support, 200 if rows < columns else rows) / PRODUCT_RATE
    else:
        solving = models * 8 * read
    costs[WORKING_SET] = (folds + 1) * targets * rounds * (read + _ROUND) + solving
    return costs


def choose_route(data: Any, rows: int, alphas: int, folds: int = 0) -> tuple[str, float]:
    nonzeros = None if data.is_dense else data.X.nnz * rows // data.rows
    costs = route_costs(rows, data.features, alphas, data.targets, nonzeros, folds)
    return min(costs.items(), key=lambda cost: cost[1])
