"""From the duality gap on a rounded X to one for X itself. docs/method.md derives it.

`terms` are those of `penalty_terms`, and `facts` those of `describe_codes`.
"""

import numpy as np

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.machine.simd import larger, root
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.penalty import NEGLIGIBLE

from .surrogate import ERRORS, NORMS


@inline
def _is_held(terms: Array, j: int) -> bool:
    return terms[2, j] < terms[3, j] and terms[0, j] + terms[1, j] > 0


@entry
def count_unpenalised(terms: Array, alpha: float, facts: Array) -> int:
    """Of the features that can move, or -1 if some other's penalty is too weak for the proof."""
    count, target_norm = 0, facts[NORMS, terms.shape[1]]
    for j in range(terms.shape[1]):
        l1, l2, norm = alpha * terms[0, j], alpha * terms[1, j], facts[NORMS, j]
        if not _is_held(terms, j):
            count += terms[2, j] < terms[3, j]
        elif not (l1 > NEGLIGIBLE * target_norm * norm if terms[0, j] else l2 > NEGLIGIBLE * norm * norm):
            return -1
    return count


@inline
def _widened(gap: float, objective: float, distance: float) -> float:
    total = root(gap) + distance / root(2 * objective)
    return total * total


@entry
def true_gap(
    terms: Array, alpha: float, facts: Array, features: Array, coef: Array, change: Array,
    moved: float, tilt: float, gap: float, objective: float,
) -> float:  # fmt: skip
    """Both gaps are relative. The surrogate made a `change`, by slot, that `moved` its fit and led to `coef`."""
    step = tilt * moved  # from the residual to the dual point
    shrink = penalty = blurred = over_l2 = 0.0
    for a, j in enumerate(features):
        step += 2 * abs(change[a]) * facts[ERRORS, j]
        if _is_held(terms, j):
            l1, l2, size = alpha * terms[0, j], alpha * terms[1, j], abs(coef[a])
            blur = moved * (facts[ERRORS, j] + tilt * facts[NORMS, j])
            shrink = larger(shrink, blur / l1 if l1 else np.inf)
            over_l2 += blur * (blur / l2) if l2 else np.inf
            penalty, blurred = penalty + size * (l1 + l2 * size / 2), blurred + size * blur
    best = _widened(gap, objective, step + root(over_l2))
    by_l1 = _widened(gap, objective, step + shrink * root(2 * objective)) + (shrink * penalty + blurred) / objective
    return (by_l1 if by_l1 < best else best) + moved * step / objective  # the last is what the objective may be off
