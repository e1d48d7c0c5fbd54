"""The cost model: rough seconds for each way of solving a problem.

It ignores the number of threads, so that a problem takes the same route on every machine.
"""

import math
from typing import Any

import numpy as np

from fastenet._kernels.data.sparse_products import CACHED_COLUMNS
from fastenet._kernels.machine.vectors import Array
from fastenet._runtime.job import WORTH_WATCHING
from fastenet._runtime.limits import fits_in_memory

from .glance import FEW_SIGNALS, expected_set, glance_at

MOMENTS, COLUMNS, WORKING_SET = "moments", "columns", "working set"
STRIP, ROUNDED = "strip", "rounded"  # for one alpha
ITERATED = "iterated"  # for one alpha, or a ridge path

MAX_MOMENT_COLUMNS = 10_000
SMALL_WORKSPACE = 2**23  # bytes that are allowed whatever the size of X
VERY_OBLONG = 20  # times as many rows as columns, or the reverse, from which the workspace must be a small part of X
FEW_PARTS = 16  # sets of rows whose moments are always worth merging, if there is room
MOST_UNPENALISED = 100  # features, on the routes that treat them apart
MOST_REFLECTED = 2000  # rows of a symmetric matrix that one core reduces in its cache
USUAL_ITERATIONS = 25  # of the iterated route, on uncorrelated columns

# Multiply-adds a second.
PRODUCT_RATE = 110e9  # cross-products of a block that is in cache
CODE_RATE = 400e9  # the same for 16-bit codes
SWEEP_RATE = 10e9  # column dots and updates
READ_RATE = 4e9  # passes over X
SPARSE_RATE = 1e9

_ROUND = 2e-4  # seconds of Python for each round of a working set
_SOLVE = 1e-6  # seconds of set-up for each model
_FEW_COLUMNS = 600
_SWEEPS_INSTEAD = 150  # that it takes to solve on the columns, without their X'X
_MOST_ITERATIONS = 5000
_PATH_PRODUCTS = 1100  # multiply-adds of a wide ridge path, for each value of X
_SMALL_RIDGE = 4e4  # values of X
_TOP_HOLD = 0.3  # the correlation with y of a typical path's first feature
_FEATURE = 20  # a feature's share of the solver's bookkeeping, in values of X


def is_wide(rows: int, features: float) -> bool:
    """Whether ridge is solved as an n x n system."""
    return features >= rows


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


def unpenalised_features(options: Any) -> Array:
    """Those whose factor is 0 for some target."""
    return (~options.factors.all(axis=0)).nonzero()[0]


def can_iterate(alpha: float, options: Any) -> bool:
    """Unpenalised features have to be projected out, so they must be few and have no bounds."""
    free = unpenalised_features(options)
    is_open = len(options.bounds) == 0 or bool(np.isinf(options.bounds[:, free]).all())
    return alpha > 0 and is_open and len(free) <= MOST_UNPENALISED


def iteration_seconds(data: Any, coded: bool) -> float:
    """For one product with X'X, from X or its codes."""
    rate = SPARSE_RATE if not data.is_dense else 8 * READ_RATE if coded else READ_RATE
    return (data.values.size + _FEATURE * data.features * (not data.is_dense) / 4) / rate + _ROUND / 2


def iterations_instead(
    data: Any, coded: bool, selected: float, l1_ratio: float, targets: int = 1, may_round: bool = True
) -> float:
    """How many such products cost as much as a model of so many features, by their X'X and a factor."""
    rows, side, sweeps = data.rows, selected, 0.0
    if not data.is_dense:
        products, sweeps = 0.0, _SWEEPS_INSTEAD * data.values.size / SPARSE_RATE
    elif is_wide(rows, selected):
        side, sweeps = rows, _SWEEPS_INSTEAD * (l1_ratio > 0) * rows * selected / SWEEP_RATE
        products = rows * selected * (1.5 * rows / PRODUCT_RATE + 4 / SPARSE_RATE)  # with the passes that check it
    else:
        products = rows * selected**2 / (CODE_RATE if may_round and targets == 1 else 2 * PRODUCT_RATE)
    factor = side**3 / 2 / PRODUCT_RATE + 3 * side**2 / SPARSE_RATE
    # Ridge targets share the factor too. With an l1 term the set grows in rounds, each of which may need one.
    seconds = products / targets + 4 * factor if l1_ratio else (products + factor) / targets
    return min((seconds + sweeps) / iteration_seconds(data, coded), _MOST_ITERATIONS)


def gram_solve_seconds(rows: float, features: int) -> float:
    return _SOLVE + 2.2 * min(rows, features) * features / SWEEP_RATE


def _working_set_seconds(
    rows: int, columns: int, alphas: int, nonzeros: int | None, selected: float = math.inf
) -> float:
    rounds = 4 + alphas / 7
    if nonzeros is not None:
        return rounds * (_ROUND + (nonzeros + _FEATURE * rows) / SPARSE_RATE) + alphas * nonzeros / SPARSE_RATE
    support = min(rows, columns, selected) * (1 if alphas > 1 else 0.2)  # most paths end with all they could have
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


def costs_for(data: Any, rows: int, alphas: int = 1, folds: int = 0) -> dict[str, float]:
    nonzeros = None if data.is_dense else data.X.nnz * rows // data.rows
    return route_costs(rows, data.features, alphas, data.targets, nonzeros, folds)


def reduction_work(size: float) -> float:
    """The multiply-adds that take as long as making a symmetric matrix tridiagonal or, if it is large, diagonal."""
    return size**3 * (2.5 if size <= MOST_REFLECTED else 12)


def iterations_for(data: Any, route: str, seconds: float) -> float:
    """How many products with X'X cost as much as one target's ridge on a route, for which `seconds` were estimated."""
    each = iteration_seconds(data, False)
    if route != WORKING_SET and data.is_dense:
        return seconds / each
    if route != WORKING_SET:  # sparse moments are bound by memory, and have many columns to factorise
        return (3 * seconds + 2 * data.features**3 / PRODUCT_RATE / data.targets) / each
    path = data.is_dense * (2 * reduction_work(data.rows) / data.targets + _PATH_PRODUCTS * data.values.size)
    return iterations_instead(data, False, data.features, 0.0, data.targets) + path / PRODUCT_RATE / each


def usual_route(data: Any, rows: int, alphas: int, folds: int = 0, smooth: bool = False) -> tuple[str, float]:
    """The route and its seconds. A `smooth` problem is ridge or least squares without bounds."""
    costs = costs_for(data, rows, alphas, folds)
    route = min(costs, key=costs.__getitem__)
    if smooth and data.is_dense and WORKING_SET in costs:
        if is_wide(rows, data.features):
            size = rows * (data.features - 0.8 * rows)  # a nearly square X'X is as cheap
            route = WORKING_SET if size * min(alphas * data.targets, 8) > _SMALL_RIDGE else route
        elif route == WORKING_SET and MOMENTS in costs:
            route = MOMENTS
    return route, costs[route]


def _path_stops_early(data: Any, l1_ratio: float, grid: Array, options: Any, relative: bool) -> bool:
    """Whether a path that was to take the moments route ends with so few features that a working set is quicker."""
    alphas = grid.shape[1]
    if not (data.features > _FEW_COLUMNS / 2 and data.is_dense and l1_ratio > 0):
        return False
    allowed = costs_for(data, data.rows, alphas)[MOMENTS] / data.targets
    unpenalised = len(unpenalised_features(options))

    def is_quicker(selected: float) -> bool:
        return _working_set_seconds(data.rows, data.features, alphas, None, unpenalised + selected) < allowed

    if not is_quicker(FEW_SIGNALS):
        return False
    with np.errstate(all="ignore"):  # the routes report bad values
        seen = glance_at(data, grid.min(), l1_ratio, options)
    hold = _TOP_HOLD * grid.min() if relative else seen.hold
    return hold > 0 and not seen.is_mostly_zeros and is_quicker(expected_set(data, hold, 1.0))


def choose_route(
    data: Any,
    rows: int,
    alphas: int,
    folds: int = 0,
    penalty: tuple[float, Any, Any] | None = None,
    relative: bool = False,
) -> tuple[str, float]:
    """Ridge, least squares and short paths have routes of their own, if the `penalty` is given.

    That is l1_ratio, the alphas and the options. `relative` alphas are fractions of the top of the grid.
    """
    smooth = is_ridge = False
    if penalty and len((options := penalty[2]).bounds) == 0:
        smooth = penalty[0] == 0 or not np.count_nonzero(penalty[1])
        is_ridge = penalty[0] == 0 and alphas > 1 and can_iterate(penalty[1].min(), options)
    route, seconds = usual_route(data, rows, alphas, folds, smooth)
    paths = data.targets * (folds + 1)
    if is_ridge and rows == data.rows and iterations_for(data, route, seconds / paths) > 1.5 * USUAL_ITERATIONS:
        route = ITERATED
    if route == MOMENTS and penalty and alphas > 1 and not folds and _path_stops_early(data, *penalty, relative):
        route = WORKING_SET
    # With many columns, the time depends too much on the data for the call ever to count as a short one.
    is_open_ended = route == WORKING_SET or data.features > _FEW_COLUMNS
    return route, max(seconds, WORTH_WATCHING) if is_open_ended else seconds
