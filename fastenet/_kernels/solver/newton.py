"""Newton steps on the *face*: the coefficients that are off their kinks and bounds, where P is quadratic."""

from typing import Any

from fastenet._kernels.compiler import inline, kernel
from fastenet._kernels.machine.access import item, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, clip, larger, smaller
from fastenet._kernels.machine.vectors import LINE, Array, add_row, clear_row, copy_row, dot

from .designs import column_add, column_dot, combine, sizes, soon
from .factor import append_cost, solve_factored, update_factor
from .workspace import (
    ACTIVE,
    COEF,
    DESCENT,
    DIAGONAL,
    DIRECTION,
    FACE,
    IMAGE,
    INVERSE,
    L1,
    L2,
    LARGEST_FACTOR,
    LOWER,
    MARKS,
    PRODUCT,
    REACH,
    REMAINDER,
    SEARCH,
    SPARE,
    STATE,
    STEP,
    UPPER,
    Work,
)  # fmt: skip

_FACTOR_ALLOWANCE = 8  # a factor is worth this many iterations even before any has been spent


@inline
def _slope_of_penalty(table: Array, j: int, w: float) -> float:
    l1 = item(table, (L1, j))
    return item(table, (L2, j)) * w + (l1 if item(table, (COEF, j)) > 0 else -l1)


@inline
def _extra_curvature(work: Work, j: int) -> float:
    return item(work.table, (L2, j)) + work.notes[0].damping * item(work.table, (DIAGONAL, j))


@inline
def _stopping_point(table: Array, j: int, direction: float) -> float:
    """The first kink or bound that coefficient j meets when it moves in `direction`."""
    bound = table[UPPER, j] if direction > 0 else table[LOWER, j]
    if table[L1, j] > 0 and (table[COEF, j] > 0) != (direction > 0):
        return smaller(bound, 0.0) if direction > 0 else larger(bound, 0.0)
    return bound


@kernel
def _conjugate_gradients(
    design: Any, work: Work, count: int, factored: bool, target: float, limit: int
) -> tuple[int, bool]:
    """Solve H DIRECTION = DESCENT on the face, with IMAGE = X DIRECTION.

    The preconditioner is the factor, if there is one, or else the diagonal. A current factor needs one
    iteration. Returns the iterations made, and whether the squared remainder is down to `target`.
    """
    table, lists, states = work.table, work.lists, work.states
    for row in (DESCENT, DIRECTION, SEARCH, PRODUCT, SPARE):
        for j in range(count & -LINE if row == DESCENT else 0, count + LANES, LANES):
            store(table, (row, j), 0.0)
    for i in range(count):
        j = item(lists, (FACE, i))
        pull = column_dot(design, j, soon(work, FACE, i, count), states, STATE)
        table[DESCENT, i] = pull - _slope_of_penalty(table, j, table[COEF, j])
    copy_row(table, DESCENT, 1.0, table, REMAINDER, count)
    clear_row(states, IMAGE)
    previous = 1.0
    for iteration in range(1, limit + 1):
        if factored:
            copy_row(table, REMAINDER, 1.0, table, SPARE, count)
            solve_factored(work.factor, table, SPARE, count)
        else:
            for i in range(count):
                table[SPARE, i] = item(table, (REMAINDER, i)) * item(table, (INVERSE, item(lists, (FACE, i))))
        energy = dot(table, SPARE, table, REMAINDER, 0, count)
        add_row(table, SEARCH, energy / previous, table, SPARE, 0, count)
        copy_row(table, SPARE, 1.0, table, SEARCH, count)
        previous = energy

        clear_row(states, STEP)
        combine(design, work, FACE, count, SEARCH, STEP)
        for i in range(count):
            j = item(lists, (FACE, i))
            extra = _extra_curvature(work, j) * item(table, (SEARCH, i))
            table[PRODUCT, i] = column_dot(design, j, soon(work, FACE, i, count), states, STEP) + extra
        curvature = dot(table, SEARCH, table, PRODUCT, 0, count)
        if not (energy > 0 and curvature > 0) or stopped(work.control):
            return iteration, True
        step = energy / curvature
        add_row(table, SEARCH, step, table, DIRECTION, 0, count)
        add_row(table, PRODUCT, -step, table, REMAINDER, 0, count)
        add_row(states, STEP, step, states, IMAGE, 0, states.shape[1])

        left = 0.0
        for i in range(count):
            remainder = item(table, (REMAINDER, i))
            left += remainder * (remainder * item(table, (INVERSE, item(lists, (FACE, i)))))
        if left <= target:
            return iteration, True
    return limit, False


@kernel
def _projected_search(design: Any, work: Work, count: int) -> int:
    """Follow DIRECTION while P falls, leaving each coefficient at the first kink or bound that it meets.

    A well-conditioned face sheds many coefficients in one search, and an ill-conditioned one just the first.
    Returns how many were left behind.
    """
    table, lists, states = work.table, work.lists, work.states
    fall = dot(table, DESCENT, table, DIRECTION, 0, count)  # -dP/dt
    curvature = peak = fall - dot(table, REMAINDER, table, DIRECTION, 0, count)
    if not (fall > 0 and curvature > 0):
        return 0
    candidates = 0
    for i in range(count):
        j, direction = item(lists, (FACE, i)), item(table, (DIRECTION, i))
        distance = _stopping_point(table, j, direction) - item(table, (COEF, j))
        if abs(distance) <= abs(direction) and direction != 0:
            table[REACH, candidates], lists[MARKS, candidates] = distance / direction, i
            candidates += 1

    t, frozen = 0.0, 0
    while fall > 0 and curvature > 1e-10 * peak:  # below that, the updates have cancelled its digits
        best = smaller(t + fall / curvature, 1.0)
        nearest = 0
        for c in range(1, candidates):
            if item(table, (REACH, c)) < item(table, (REACH, nearest)):
                nearest = c
        if candidates == 0 or table[REACH, nearest] > best:
            t = best
            break
        i, reach = lists[MARKS, nearest], table[REACH, nearest]
        candidates -= 1
        table[REACH, nearest], lists[MARKS, nearest] = table[REACH, candidates], lists[MARKS, candidates]
        fall -= (reach - t) * curvature
        t = reach

        j, direction = lists[FACE, i], table[DIRECTION, i]
        product = column_dot(design, j, j, states, IMAGE) + _extra_curvature(work, j) * direction
        descent = column_dot(design, j, j, states, STATE) - _slope_of_penalty(table, j, table[COEF, j])
        fall -= direction * (descent - t * product)
        own = table[DIAGONAL, j] + _extra_curvature(work, j)
        curvature += direction * (direction * own - 2 * product)
        peak = larger(peak, curvature)
        column_add(design, j, -direction, states, IMAGE)
        column_add(design, j, -t * direction, states, STATE)
        table[COEF, j], table[DIRECTION, i] = _stopping_point(table, j, direction), 0.0
        frozen += 1

    for i in range(count):
        j = item(lists, (FACE, i))
        moved = item(table, (COEF, j)) + t * item(table, (DIRECTION, i))
        table[COEF, j] = clip(moved, item(table, (LOWER, j)), item(table, (UPPER, j)))
    add_row(states, IMAGE, -t, states, STATE, 0, states.shape[1])
    return frozen


@inline
def newton(design: Any, work: Work, active: int, target: float, patience: int, max_steps: int) -> int:
    """Minimise over the face of the active features, which shrinks on the way. Returns the steps taken."""
    table, lists, notes = work.table, work.lists, work.notes[0]
    add_cost, dot_cost = sizes(design).add_cost, sizes(design).dot_cost
    for steps in range(max_steps):
        count = 0
        for i in range(active):
            j = item(lists, (ACTIVE, i))
            w = item(table, (COEF, j))
            lists[FACE, count] = j
            count += (table[LOWER, j] < w) & (w < table[UPPER, j]) & ((w != 0) | (table[L1, j] == 0))
        if count == 0 or stopped(work.control):
            return steps
        cost = count * (add_cost + dot_cost)
        factored, price = update_factor(design, work, count, _FACTOR_ALLOWANCE * cost)
        cost += factored * count * (count + 400.0)
        limit = int(clip((price - notes.debt) / cost, 3.0, patience))
        iterations, solved = _conjugate_gradients(design, work, count, factored, target, limit)
        notes.debt += (iterations - factored) * cost
        if len(work.factor) < count <= LARGEST_FACTOR:
            notes.overtime += iterations * cost / append_cost(design, 0, count)
        frozen = _projected_search(design, work, count)
        # Without a factor a step is dear, and sweeps are the better way to settle which features are in.
        if (frozen == 0 and solved) or not (factored or notes.debt >= price):
            return steps + 1
        if frozen == 0 and factored and not notes.stale:
            return steps + 1
    return max_steps
