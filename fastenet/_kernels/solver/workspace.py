"""The solver's memory. Sums of squares are not divided by the total weight: the penalty is multiplied."""

from typing import NamedTuple

import numpy as np

from fastenet._kernels.compiler import allocator
from fastenet._kernels.machine.simd import smaller
from fastenet._kernels.machine.vectors import LINE, Array, aligned, odd_lines, padded, zeros

# Rows of Work.table with an entry per feature.
(
    COEF, LOWER, UPPER, L1, L2, L1_PER_ALPHA, L2_PER_ALPHA,
    DIAGONAL,  # x'x
    NORM,  # its root
    INVERSE,  # 1 / (x'x + l2)
    CORRELATION,  # x'r
    CEILING,  # at least |x'r|
    VIOLATION,  # how far x'r is from the penalty's subdifferential, over NORM
    # Rows with an entry per member of the face.
    DESCENT, REMAINDER, DIRECTION, SEARCH, PRODUCT, REACH, PIVOT_INVERSE, SPARE,
    OTHER_PIVOTS,  # of the factor that is not in use
    TABLE_ROWS,
) = range(23)  # fmt: skip

# Rows of Work.lists, which hold feature numbers. As many again follow, for the unpenalised features alone.
ACTIVE, FACE, FACTORED, MARKS, LIST_ROWS = range(5)

# Rows of Work.states: the residual as the design represents it, changes to it, and what it was for CEILING.
STATE, IMAGE, STEP, CORRELATED, STATE_ROWS = range(5)

ANY_PRICE = 1e200  # a debt that buys a factor at once

NOTES = np.dtype(
    [
        ("features", np.int64),
        ("target", np.int64),  # its row in the design's summary
        ("target_squares", np.float64),
        ("row", np.int64),  # the model at which a path is to go on,
        ("iterations", np.int64),  # those spent on it,
        ("worst", np.int64),  # and the worst status before it
        ("rounding", np.float64),  # the relative error assumed of a correlation
        ("slack", np.float64),  # the error of x'r / |x| that this comes to
        ("drift", np.float64),  # what rounding in the state may hide of the gap
        ("factored", np.int64),  # how many features the factor holds
        ("damping", np.float64),
        ("debt", np.float64),  # iterative work that a current factor would have saved
        ("overtime", np.float64),  # on this model, as a multiple of the price of a factor that there is no room for
        ("forgets", np.bool_),  # only the last two states are kept, and only for this path
        ("inherits", np.bool_),  # the next problem differs only in its target, and will have the same face
        ("resumes", np.bool_),  # the factor is a saved one
        ("stale", np.bool_),  # the ridge term has changed since the factor was made
        ("crawling", np.bool_),  # sweeps were too slow last time
        ("unpenalised", np.bool_),  # some feature has no penalty to speak of
        ("unpenalised_count", np.int64),  # of those that have none at all, and can move
        ("inspected", np.int64),  # a checksum of those whose conditioning is known
        ("singular", np.bool_),
        ("blurred", np.bool_),
    ],
    align=True,
)


class Work(NamedTuple):
    table: Array
    lists: Array
    states: Array
    kept: Array  # model i's final state, and in the last place its drift, is in row i % len(kept)
    factor: Array
    side_factor: Array  # of the unpenalised features
    notes: Array  # a record, and one for those
    control: Array


LARGEST_FACTOR, _LARGEST_SIDE_FACTOR = 4096, 100


@allocator
def new_factor(capacity: int) -> Array:
    return aligned(capacity, odd_lines(capacity + 2 * LINE))


@allocator
def new_work(features: int, state_size: int, factor: Array, kept: Array, control: Array) -> Work:
    notes = np.empty(2, NOTES)
    notes[0].features, notes[0].forgets = features, len(kept) == 0
    notes[0].inherits = notes[0].resumes = False
    return Work(
        zeros(TABLE_ROWS, padded(features) + LINE),
        np.empty((2 * LIST_ROWS, features + LINE), np.int64),
        zeros(STATE_ROWS, padded(state_size)),
        kept if len(kept) else aligned(2, padded(state_size) + LINE),
        factor,
        new_factor(smaller(features // 2, _LARGEST_SIDE_FACTOR)),
        notes,
        control,
    )


@allocator
def with_largest_factor(work: Work) -> Work:
    notes = work.notes[0]
    notes.factored, notes.debt = 0, ANY_PRICE
    factor = new_factor(smaller(notes.features, LARGEST_FACTOR))
    return Work(work.table, work.lists, work.states, work.kept, factor, work.side_factor, work.notes, work.control)
