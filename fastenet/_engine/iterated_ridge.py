"""One ridge model on a large dense X, by conjugate gradients. Tens of passes over X may cost far less than X'X.

The iterations use a rounded X, and X itself gives the gradient that they start from and the proof.
With g = X'r - l2 w, the duality gap is the sum of g^2 / (2 l2).
"""

import math

import numpy as np

from .._inputs.data import Data
from .._kernels.blocks import BLOCK_ROWS
from .._kernels.solver.models import GAP, INTERCEPT, ITERATIONS, OBJECTIVE, STATUS
from .._kernels.solver.penalty import ROUNDING, Options, penalty_terms
from .._kernels.solver.solve import CONVERGED, HIGHEST_FLOOR
from .._kernels.surrogate import NORMS
from .._kernels.vectors import Array
from .._runtime.job import Job
from .models import Models, blank_models
from .rounded import Rounded

_POLISH = 100  # times the usual aim, since here each iteration reads X
_CODED_GAIN = 1e-7  # of the gap: as far as iterations on codes can take it before an exact pass
_TRIAL = 0.2  # of the iterations allowed, after which their rate must be good enough


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS would leave its threads spinning against ours


class _Descent:
    """`inverse_l2` and the preconditioner `scales` are 0 for a feature that stays at 0."""

    def __init__(self, rounded: Rounded, l2: Array, inverse_l2: Array, scales: Array, allowed: float) -> None:
        self.rounded, self.l2, self.inverse_l2, self.scales, self.allowed = rounded, l2, inverse_l2, scales, allowed
        self.iterations = 0

    def gap(self, slope: Array) -> float:
        return _dot(slope, slope * self.inverse_l2) / 2

    def improve(self, coef: Array, slope: Array, objective: float, share: float, least: float) -> bool:
        """Until the gap is `least`, or that `share` of the objective. False if it would take too long."""
        direction, previous, gaps = np.zeros(len(coef)), 1.0, [self.gap(slope)]
        while gaps[-1] > (goal := max(share * objective, least)):
            if self.iterations >= self.allowed or not self._is_promising(gaps, goal):
                return False
            step = slope * self.scales
            energy = _dot(step, slope)
            direction, previous = step + energy / previous * direction, energy
            product = self.rounded.gram_times(direction)[: len(coef)] + self.l2 * direction
            length = energy / np.float64(_dot(direction, product))
            coef += length * direction
            slope, objective = slope - length * product, objective - length * energy / 2
            gaps.append(min(self.gap(slope), gaps[-1]))
            self.iterations += 1
        return True

    def _is_promising(self, gaps: list[float], goal: float) -> bool:
        if len(gaps) < max(_TRIAL * self.allowed, 6):
            return True
        recent = len(gaps) // 2
        return math.log(gaps[-1] / goal) * recent < math.log(gaps[-1 - recent] / gaps[-1]) * self.allowed


@np.errstate(all="ignore")  # the other routes report bad values
def iterate_ridge(
    data: Data, shifts: Array, allowed: float, alpha: float, options: Options, start: Array | None, job: Job
) -> tuple[Models, Array] | None:
    """The model and a summary of the data, or None if it would take more than the iterations `allowed`.

    There must be no bounds or unpenalised features.
    """
    p, rounded = data.features, Rounded(data, options.intercept, shifts, -(-data.rows // BLOCK_ROWS), job)
    if not rounded.is_sound:
        return None
    rounded.features, summary, norms = np.arange(p), rounded.summary, rounded.facts[NORMS, : p + 1]
    _, l2, lower, upper = penalty_terms(summary, 0, 0.0, options)
    movable, l2 = lower < upper, alpha * l2
    # On wide data most directions have only the ridge term, and a diagonal would spread their eigenvalues out.
    inverse_l2, scales = (np.where(movable, 1 / each, 0.0) for each in (l2, l2 + norms[:p] ** 2 * (data.rows >= p)))
    descent = _Descent(rounded, l2, inverse_l2, scales, min(allowed, options.max_iter))
    rows, aim = blank_models((1,), p, alpha), min(options.tol, _POLISH * options.aim)
    coef = rows[0, :p]
    coef[:] = 0.0 if start is None else start * movable
    while True:
        gradient, residual_squares = rounded.exact(coef)
        slope, objective = gradient[:p] - l2 * coef, (residual_squares + _dot(coef, l2 * coef)) / 2
        gap = descent.gap(slope)
        floor = ROUNDING * (norms[p] + _dot(np.abs(coef), norms[:p])) ** 2
        if not (gap < np.inf and 0 < floor <= max(options.tol * objective, HIGHEST_FLOOR * norms[p] ** 2)):
            return None
        if gap <= max(aim * objective - floor, floor):
            break
        if not descent.improve(coef, slope, objective, aim / 4, max(floor / 2, _CODED_GAIN * gap)):
            return None
    rows[0, INTERCEPT] = options.intercept * (rounded.means[p] - _dot(rounded.means[:p], coef))
    rows[0, OBJECTIVE], rows[0, GAP] = objective / rounded.weight, min((gap + floor) / objective, 1.0)
    rows[0, ITERATIONS], rows[0, STATUS] = descent.iterations, CONVERGED
    return Models.from_rows(rows), summary
