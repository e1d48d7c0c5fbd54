"""The forms in which the solver can be given its columns.

It sees them through a column dot and a column update on a *state*, which stands for a residual r. Columns
are centred if there is an intercept, and multiplied by the root of each row's weight.
"""

from typing import Any, NamedTuple

from fastenet._kernels.compiler import by_type, inline
from fastenet._kernels.data.moments import shape_of
from fastenet._kernels.machine.access import item, load, prefetch, store
from fastenet._kernels.machine.simd import LANES, first_lanes, if_greater, lane_sum, larger, root, smaller, splat
from fastenet._kernels.machine.vectors import (
    LINE,
    Array,
    add_listed_rows,
    add_row,
    copy_row,
    dot,
    four_dots,
    list_nonzero,
)

from .workspace import CEILING, COEF, CORRELATED, CORRELATION, L1, MARKS, NORM, STATE, Work

_SURELY_ROUNDING = 1e-11  # of |x| |y|: more than the error of any dot
AHEAD, _HEAD = 2, 32  # columns, and entries of each, that are prefetched


class Gram(NamedTuple):
    """Completed moments. The state is X'r, so a column dot is a look-up."""

    summary: Array


class Columns(NamedTuple):
    """A copy of each feature, and then each target, as a row of `matrix`. The state is r."""

    summary: Array
    matrix: Array


class SparseColumns(NamedTuple):
    """Compressed columns, not centred: a column's true form has `offsets[j]` less of one unit vector.

    The state is r with any multiple of that vector added, and the multiple in its last place.
    """

    summary: Array
    values: Array
    rows: Array
    starts: Array
    stops: Array
    entries: int  # in all the columns
    offsets: Array
    target: Array  # one row


@inline
def first_entry_from(design: SparseColumns, j: int, row: int) -> int:
    low, high = design.starts[j], design.stops[j]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if design.rows[middle] < row else (low, middle)
    return low


@inline
def expect_column(design: SparseColumns, j: int) -> int:
    """Ask for a column's first entries, and return where the rest begin. The processor cannot foresee such a leap."""
    start = item(design.starts, j)
    for e in range(0, _HEAD, 2 * LINE):
        prefetch(design.values, start + e)
        prefetch(design.values, start + e + LINE)
        prefetch(design.rows, start + e)
    return start + _HEAD


@inline
def expect_entry(design: SparseColumns, e: int) -> None:
    prefetch(design.values, e)
    prefetch(design.rows, e)


def _gram_dot(design: Gram, j: int, coming: int, states: Array, row: int) -> float:
    return item(states, (row, j))


def _columns_dot(design: Columns, j: int, coming: int, states: Array, row: int) -> float:
    return dot(design.matrix, j, states, row, 0, states.shape[1])


def _sparse_dot(design: SparseColumns, j: int, coming: int, states: Array, row: int) -> float:
    values, rows, state = design.values, design.rows, states[row]
    start, stop = item(design.starts, j), item(design.stops, j)
    a, b, c, d = -item(design.offsets, j) * state[-1], 0.0, 0.0, 0.0  # four sums hide the latency of an addition
    leap = expect_column(design, coming) - start
    for e in range(start, stop - 3, 4):
        expect_entry(design, e + leap)
        a += item(values, e) * item(state, item(rows, e))
        b += item(values, e + 1) * item(state, item(rows, e + 1))
        c += item(values, e + 2) * item(state, item(rows, e + 2))
        d += item(values, e + 3) * item(state, item(rows, e + 3))
    for e in range(stop - (stop - start) % 4, stop):
        a += item(values, e) * item(state, item(rows, e))
    return (a + b) + (c + d)


# x_j'r, for the r that states[row] stands for. Column `coming` will be read soon.
column_dot = by_type("column_dot", {Gram: _gram_dot, Columns: _columns_dot, SparseColumns: _sparse_dot})


def _gram_products(design: Gram, four: Any, j: int) -> Any:
    G = design.summary
    return item(G, (four[0], j)), item(G, (four[1], j)), item(G, (four[2], j)), item(G, (four[3], j))


def _columns_products(design: Columns, four: Any, j: int) -> Any:
    return four_dots(design.matrix, four, design.matrix, j, 0, design.matrix.shape[1])


# x_j'x_i for four features i
four_products = by_type("four_products", {Gram: _gram_products, Columns: _columns_products})


def _gram_add(design: Gram, j: int, scale: float, states: Array, row: int) -> None:
    add_row(design.summary, j, scale, states, row, 0, states.shape[1])


def _columns_add(design: Columns, j: int, scale: float, states: Array, row: int) -> None:
    add_row(design.matrix, j, scale, states, row, 0, states.shape[1])


def _sparse_add(design: SparseColumns, j: int, scale: float, states: Array, row: int) -> None:
    for e in range(item(design.starts, j), item(design.stops, j)):
        states[row, item(design.rows, e)] += scale * item(design.values, e)
    states[row, -1] += scale * item(design.offsets, j)


# r += scale * x_j
column_add = by_type("column_add", {Gram: _gram_add, Columns: _columns_add, SparseColumns: _sparse_add})


@inline
def soon(work: Work, members: int, i: int, count: int) -> int:
    return item(work.lists, (members, smaller(i + AHEAD, count - 1)))


def _gram_correlate(design: Gram, work: Work) -> None:
    features = work.notes[0].features
    for j in range(0, features, LANES):
        store(work.table, (CORRELATION, j), first_lanes(load(work.states, (STATE, j)), features - j))


def _columns_correlate(design: Columns, work: Work) -> None:
    """|x'r| grows by at most |x| times the distance that r moves, so a feature far inside its kink needs no dot."""
    table, states, squares = work.table, work.states, splat(0.0)
    for i in range(0, states.shape[1], LANES):
        step = load(states, (STATE, i)) - load(states, (CORRELATED, i))
        squares += step * step
        store(states, (CORRELATED, i), load(states, (STATE, i)))
    distance = root(lane_sum(squares)) + _SURELY_ROUNDING * root(work.notes[0].target_squares)
    for j in range(0, work.notes[0].features, LANES):
        ceiling = load(table, (CEILING, j)) + distance * load(table, (NORM, j))
        store(table, (CEILING, j), ceiling)
        is_doubtful = if_greater(load(table, (L1, j)), ceiling, load(table, (COEF, j)), 1.0)
        store(table, (CORRELATION, j), first_lanes(is_doubtful, work.notes[0].features - j))
    doubtful = work.lists[MARKS]
    count = list_nonzero(table, CORRELATION, work.notes[0].features, doubtful)
    for i in range(count):
        j = item(doubtful, i)
        table[CORRELATION, j] = column_dot(design, j, soon(work, MARKS, i, count), states, STATE)
        table[CEILING, j] = abs(table[CORRELATION, j])


# table[CORRELATION] = X'r, or 0 where the coefficient is 0 and |x'r| is known to be under its l1.
correlate = by_type(
    "correlate", {Gram: _gram_correlate, Columns: _columns_correlate, SparseColumns: _columns_correlate}
)


@inline
def _add_four_at_a_time(matrix: Array, work: Work, members: int, count: int, scales: int, row: int) -> None:
    add_listed_rows(matrix, work.lists[members], work.table[scales], count, work.states, row, 0, work.states.shape[1])


def _gram_combine(design: Gram, work: Work, members: int, count: int, scales: int, row: int) -> None:
    _add_four_at_a_time(design.summary, work, members, count, scales, row)


def _columns_combine(design: Columns, work: Work, members: int, count: int, scales: int, row: int) -> None:
    _add_four_at_a_time(design.matrix, work, members, count, scales, row)


def _sparse_combine(design: SparseColumns, work: Work, members: int, count: int, scales: int, row: int) -> None:
    for i in range(count):
        expect_column(design, soon(work, members, i, count))
        column_add(design, work.lists[members, i], work.table[scales, i], work.states, row)


# r += the sum over i < count of table[scales, i] * x_j, with j = lists[members, i]
combine = by_type(
    "combine",
    {
        Gram: _gram_combine,
        Columns: _columns_combine,
        SparseColumns: _sparse_combine,
    },
)


def _gram_target(design: Gram, target: int, states: Array) -> None:
    copy_row(design.summary, target, 1.0, states, STATE, states.shape[1])


def _columns_target(design: Columns, target: int, states: Array) -> None:
    copy_row(design.matrix, target, 1.0, states, STATE, states.shape[1])


def _sparse_target(design: SparseColumns, target: int, states: Array) -> None:
    copy_row(design.target, 0, 1.0, states, STATE, states.shape[1])


# r = y
start_from_target = by_type(
    "start_from_target",
    {Gram: _gram_target, Columns: _columns_target, SparseColumns: _sparse_target},
)


def _gram_squares(design: Gram, work: Work) -> float:
    notes, width = work.notes[0], work.states.shape[1]
    explained = dot(work.table, COEF, design.summary, notes.target, 0, width)
    return notes.target_squares - explained - dot(work.table, COEF, work.states, STATE, 0, width)


def _columns_squares(design: Columns, work: Work) -> float:
    return dot(work.states, STATE, work.states, STATE, 0, work.states.shape[1])


def _sparse_squares(design: SparseColumns, work: Work) -> float:
    multiple = work.states[STATE, -1]
    return dot(work.states, STATE, work.states, STATE, 0, work.states.shape[1]) - 2 * multiple * multiple


# r'r
residual_squares = by_type(
    "residual_squares",
    {Gram: _gram_squares, Columns: _columns_squares, SparseColumns: _sparse_squares},
)


def _gram_error(design: Gram, work: Work, objective: float, gap_error: float) -> float:
    return gap_error


def _columns_error(design: Any, work: Work, objective: float, gap_error: float) -> float:
    return smaller(gap_error, 4 * work.notes[0].slack * root(2 * objective))


# What rounding may do to the objective. In r'r itself, far less cancels than in the gap or in X'X.
objective_error = by_type(
    "objective_error", {Gram: _gram_error, Columns: _columns_error, SparseColumns: _columns_error}
)


class Sizes(NamedTuple):
    state: int  # its length
    capacity: int  # the largest factor whose memory is in proportion to the design's
    add_cost: float  # in vectorised multiply-adds
    dot_cost: float
    newton_cost: int  # about how many sweeps a Newton step is worth
    ample: int  # a support that is sure to be well short of the rows, if finding violators takes a dot each


@inline
def _capacity_beside(rows: int) -> int:
    return larger(320, rows + rows // 4 + 40)  # a lasso's support is at most the rows


def _gram_sizes(design: Gram) -> Sizes:
    features = shape_of(design.summary)[0]
    return Sizes(features, features, features + 40.0, 8.0, 8 if features > 60 else 16, 0)


def _columns_sizes(design: Columns) -> Sizes:
    rows = design.matrix.shape[1]
    return Sizes(rows, _capacity_beside(rows), rows + 40.0, rows + 40.0, 8 if rows > 60 else 16, 0)


def _sparse_sizes(design: SparseColumns) -> Sizes:
    rows, cost = design.target.shape[1], 6.0 * design.entries / len(design.starts) + 100.0
    affordable = larger(1024, int(root(4.0 * design.entries)))
    return Sizes(rows, smaller(_capacity_beside(rows), affordable), cost, cost, 24, rows // 4)


sizes = by_type("sizes", {Gram: _gram_sizes, Columns: _columns_sizes, SparseColumns: _sparse_sizes})
