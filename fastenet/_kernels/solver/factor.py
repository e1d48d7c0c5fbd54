"""A Cholesky factor U'U = X'X + diag(l2) of the features in lists[FACTORED], with O(k^2) adds and drops.

The diagonal is kept apart, as PIVOT_INVERSE. Each row has LINE zeros on either side of its entries, so that
whole registers can be used. A little damping on the diagonal makes dependent columns an ordinary case.
"""

from typing import Any

from fastenet._kernels.compiler import by_type, inline, kernel
from fastenet._kernels.machine.access import item, load, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, larger, root, smaller
from fastenet._kernels.machine.vectors import LINE, Array, add_four_rows, add_row, clear_row, dot, four_dots, four_items

from .designs import Columns, Gram, SparseColumns, column_add, column_dot, four_products, sizes
from .elimination import eliminate
from .workspace import DIAGONAL, FACE, FACTORED, L2, MARKS, PIVOT_INVERSE, SPARE, STEP, Work


def _fill_dense(design: Any, work: Work, old: int, new: int) -> int:
    members, U = work.lists[FACTORED], work.factor
    for column in range(old, new - 3, 4):
        if stopped(work.control):
            break
        four = four_items(members, column)
        for i in range(column + 3):
            products = four_products(design, four, item(members, i))
            U[i, column], U[i, column + 1], U[i, column + 2], U[i, column + 3] = products
    return old + ((new - old) & -4)


def _fill_sparse(design: SparseColumns, work: Work, old: int, new: int) -> int:
    return old


# Put X'X above the diagonal of U from column `old` on, where four columns at a time are quicker. Returns the next.
_fill_fours = by_type("fill_fours", {Gram: _fill_dense, Columns: _fill_dense, SparseColumns: _fill_sparse})


@inline
def _append(design: Any, work: Work, old: int, new: int) -> bool:
    table, lists, U = work.table, work.lists, work.factor
    for i in range(new):
        for j in range(new, new + LINE, LANES):
            store(U, (i, j), 0.0)
    filled = _fill_fours(design, work, old, new)
    for column in range(old, new):
        if stopped(work.control):
            return False
        j = lists[FACTORED, column]
        if column >= filled:
            clear_row(work.states, STEP)
            column_add(design, j, 1.0, work.states, STEP)
            for i in range(column):
                other = item(lists, (FACTORED, i))
                U[i, column] = column_dot(design, other, other, work.states, STEP)
        U[column, column] = table[DIAGONAL, j] * (1 + work.notes[0].damping) + table[L2, j]
        for i in range(larger(column - LINE, 0), column):
            U[column, i] = 0.0
    return eliminate(U, table, (0, new), old, new, work.control)


@inline
def _drop(work: Work, position: int, size: int) -> None:
    """Close up the column, and rotate its row into the rows below."""
    table, U = work.table, work.factor
    for i in range(position):
        for j in range(position, size, LANES):
            store(U, (i, j), load(U, (i, j + 1)))
    for j in range(larger(position - LINE, 0), size + LANES):
        table[SPARE, j] = U[position, j]
    for i in range(position + 1, size):
        pivot, loose = 1 / table[PIVOT_INVERSE, i], table[SPARE, i]
        inverse = 1 / root(pivot * pivot + loose * loose)
        cosine, sine = pivot * inverse, loose * inverse
        table[PIVOT_INVERSE, i - 1], table[SPARE, i] = inverse, 0.0
        work.lists[FACTORED, i - 1] = work.lists[FACTORED, i]
        for j in range(i & -LANES, size, LANES):
            row, rest = load(U, (i, j + 1)), load(table, (SPARE, j + 1))
            store(U, (i - 1, j), cosine * row + sine * rest)
            store(table, (SPARE, j + 1), cosine * rest - sine * row)


@inline
def _joining(U: Array, a: int, b: int) -> float:
    return item(U, (smaller(a, b), larger(a, b)))


@inline
def _solve_corner(U: Array, table: Array, rows: Any, right: Any) -> Any:
    """Substitute through four rows in the order given."""
    a, b, c, d = rows
    of_a = right[0] * item(table, (PIVOT_INVERSE, a))
    of_b = (right[1] - of_a * _joining(U, a, b)) * item(table, (PIVOT_INVERSE, b))
    of_c = (right[2] - of_a * _joining(U, a, c) - of_b * _joining(U, b, c)) * item(table, (PIVOT_INVERSE, c))
    left = right[3] - of_a * _joining(U, a, d) - of_b * _joining(U, b, d) - of_c * _joining(U, c, d)
    return of_a, of_b, of_c, left * item(table, (PIVOT_INVERSE, d))


@inline
def back_substitute(U: Array, table: Array, row: int, size: int) -> None:
    whole, values = size & -4, table[row]
    for i in range(size - 1, whole - 1, -1):
        known = dot(U, i, table, row, (i + 1) & -LANES, size)
        values[i] = (item(values, i) - known) * item(table, (PIVOT_INVERSE, i))
    for i in range(whole - 4, -1, -4):
        d, c, b, a = four_items(values, i)
        values[i] = values[i + 1] = values[i + 2] = values[i + 3] = 0.0
        rows = i + 3, i + 2, i + 1, i
        known = four_dots(U, rows, table, row, (i + 4) & -LANES, size)
        solved = _solve_corner(U, table, rows, (a - known[0], b - known[1], c - known[2], d - known[3]))
        values[i + 3], values[i + 2], values[i + 1], values[i] = solved


@kernel
def solve_factored(U: Array, table: Array, row: int, size: int) -> None:
    """table[row] = (U'U)^-1 table[row], four rows of U at a time."""
    whole, values = size & -4, table[row]
    for i in range(0, whole, 4):
        rows = i, i + 1, i + 2, i + 3
        a, b, c, d = _solve_corner(U, table, rows, four_items(values, i))
        add_four_rows(U, rows, (-a, -b, -c, -d), table, row, (i + 4) & -LANES, size)
        values[i], values[i + 1], values[i + 2], values[i + 3] = a, b, c, d
    for i in range(whole, size):
        value = item(values, i) * item(table, (PIVOT_INVERSE, i))
        add_row(U, i, -value, table, row, (i + 1) & -LANES, size)
        values[i] = value
    back_substitute(U, table, row, size)


@inline
def append_cost(design: Any, old: int, new: int) -> float:
    add_cost, dot_cost = sizes(design).add_cost, sizes(design).dot_cost
    entries = 0.5 * (new * new - old * old)
    return (new - old) * (2 * add_cost + 200) + entries * dot_cost + (new * new * new - old * old * old) / 18


@kernel
def update_factor(design: Any, work: Work, count: int, allowance: float) -> tuple[bool, float]:
    """Bring the factor to the face, and put the face in the factor's order, if that is worth its price.

    It is once iterating has cost as much, so neither choice can lose by more than a factor of two.
    Returns whether it was done, and the price of a new factor.
    """
    lists, notes = work.lists, work.notes[0]
    if count > len(work.factor):
        return False, 1e300
    for i in range(notes.factored):
        lists[MARKS, lists[FACTORED, i]] = 0
    for i in range(count):
        lists[MARKS, lists[FACE, i]] = 1
    kept, price = 0, 0.0
    for i in range(notes.factored):
        kept += lists[MARKS, lists[FACTORED, i]]
        price += (1 - lists[MARKS, lists[FACTORED, i]]) * (notes.factored - i) * (notes.factored + 400.0)
    price += append_cost(design, kept, count)
    new_price = append_cost(design, 0, count)
    budget = notes.debt + allowance
    if new_price <= price or (notes.stale and new_price <= budget):
        if new_price > budget:
            return False, new_price
        notes.factored, notes.stale = 0, False
    elif price > budget:
        return False, price

    size = notes.factored
    for i in range(size - 1, -1, -1):
        j = lists[FACTORED, i]
        if lists[MARKS, j] == 0:
            _drop(work, i, size)
            size -= 1
        lists[MARKS, j] = 0
    kept = size
    for i in range(count):
        if lists[MARKS, lists[FACE, i]]:
            lists[FACTORED, size] = lists[FACE, i]
            size += 1
    while kept < count and not _append(design, work, kept, count):
        kept, notes.damping = 0, notes.damping * 30
        if notes.damping > 1 or stopped(work.control):
            notes.factored = 0
            return False, 1e300
    notes.factored = count
    if not notes.stale:
        notes.debt = 0.0
    for i in range(count):
        lists[FACE, i] = lists[FACTORED, i]
    return True, new_price
