"""Whether X'X can resolve the features that no penalty holds back.

A zero gradient proves little about them if their columns are dependent to within rounding but not exactly:
X'X squares the condition number, so that such a direction looks the same as one that is not there.
"""

from typing import Any

from fastenet._kernels.compiler import inline
from fastenet._kernels.machine.access import store
from fastenet._kernels.machine.simd import LANES, larger, root
from fastenet._kernels.machine.vectors import clear_row

from .factor import back_substitute, update_factor
from .penalty import firmness
from .workspace import COEF, CORRELATION, DIAGONAL, FACE, NORM, PIVOT_INVERSE, SPARE, Work

_SMALL_PIVOT = 1e-6
FAR_ALONG = 200  # one feature's term in r, over |y|
# Eigenvalues of the correlation matrix: lost in rounding, masked by the damping, and well clear of both.
NULL, _MASKED, _CLEAR = 1e-13, 1e-11, 1e-10


@inline
def is_resolved(design: Any, work: Work) -> bool:
    table, notes = work.table, work.notes[0]
    for j in range(0, notes.features, LANES):
        store(table, (SPARE, j), firmness(table, j, root(notes.target_squares)))
    count = checksum = 0
    largest = 0.0
    for j in range(notes.features):
        if table[SPARE, j] == 0 and abs(table[CORRELATION, j]) <= 1e-6 * table[NORM, j] * root(notes.target_squares):
            work.lists[FACE, count] = j
            count += 1
            largest = larger(largest, abs(table[COEF, j]) * table[NORM, j])
            checksum += (j + 1) * (j + 40503)
    if checksum != notes.inspected:
        notes.inspected, notes.singular, notes.blurred = checksum, count > 1, False
        if count > 1 and update_factor(design, work, count, 1e300)[0]:  # or else it may be singular
            notes.singular = False
            for last in range(count):
                inverse = table[PIVOT_INVERSE, last]
                if inverse * inverse * table[DIAGONAL, work.lists[FACE, last]] * _SMALL_PIVOT < 1:
                    continue
                # v = U^-1 e has v'Hv = 1, so 1 / |v|^2 estimates an eigenvalue.
                clear_row(table, SPARE)
                table[SPARE, last] = 1.0
                back_substitute(work.factor, table, SPARE, last + 1)
                length = 0.0
                for i in range(last + 1):
                    length += table[SPARE, i] * table[SPARE, i] * table[DIAGONAL, work.lists[FACE, i]]
                eigenvalue = 1 / length - notes.damping
                notes.singular |= eigenvalue < _MASKED
                notes.blurred |= NULL <= eigenvalue < _CLEAR
    # Exact dependence leaves a clear space above the null eigenvalues. A spectrum that fades out does not.
    # Nor do steps run far along an exactly null direction, until the rounding of huge terms hides the gradient.
    return not (notes.singular and (notes.blurred or largest > FAR_ALONG * root(notes.target_squares)))
