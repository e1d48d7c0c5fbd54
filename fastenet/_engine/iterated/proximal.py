"""One model that selects very many features, by passes over X. Tens of them may cost far less than the features' X'X.

The moves may use a rounded X, but X itself gives the gradient that they start from and the proof.
"""

import math
from functools import partial

import numpy as np

from fastenet._engine.base.models import Models, blank_models, mark_solved
from fastenet._engine.base.routes import iterations_instead
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.conditioning import FAR_ALONG
from fastenet._kernels.solver.penalty import ROUNDING, Options
from fastenet._kernels.solver.proximal import GRADIENT, RESIDUAL_SQUARES, TRIAL, begin, choose_move, measure, take_move
from fastenet._kernels.solver.solve import HIGHEST_FLOOR
from fastenet._kernels.solver.workspace import COEF, DIRECTION, INVERSE, L2_PER_ALPHA, LOWER, NORM, UPPER

from .passes import Passes, dot
from .projected import solve_projected

_POLISH = 100  # times the usual aim, since here each iteration reads X
_TRIAL = 0.2  # of the iterations allowed, after which their rate must be good enough
_CHECK = 4  # iterations between gaps, while the model is far off
_EXACT_PASSES = 8
_GAIN = 1e-28, 1e-8  # of the objective's fall: as far as products with X, or its codes, go before an exact pass


class Patience:
    """Whether iterations are still the better way."""

    def __init__(self, tol: float, trial: float = _TRIAL) -> None:
        self._trial = trial
        self._record = [(0, -math.log(tol))]  # iterations, and the least log of the excess by then

    def lasts(self, count: int, excess: float, allowed: float) -> bool:
        """Whether a gap of `excess` times its goal will be there in the iterations `allowed`, at its recent rate."""
        left = min(self._record[-1][1], math.log(max(excess, 1.0)))
        self._record.append((count, left))
        then, earlier = self._record[(len(self._record) - 1) // 2]
        if count < max(self._trial * allowed, _CHECK):
            return True
        return count < 3 * allowed and left * (count - then) <= (earlier - left) * allowed


class _Iteration:
    def __init__(
        self, passes: Passes, alpha: float, l1_ratio: float, options: Options, start: Array | None, targets: int
    ) -> None:
        self.passes, self.alpha, self.options = passes, alpha, options
        self.allowed = partial(
            iterations_instead, passes.data, passes.is_coded, l1_ratio=l1_ratio, targets=targets, may_round=alpha > 0
        )
        # Least squares is proved only once its objective or, on tall data, its gradient is down to rounding.
        self.tol = options.tol if alpha else 0.0
        self.is_tall_fit = not alpha and passes.data.rows > passes.data.features
        p, self.count, self.aim = passes.data.features, 0, min(self.tol, _POLISH * options.aim)
        start = np.zeros(p) if start is None else np.array(start, float)
        self.state = begin(passes.summary, alpha, l1_ratio, options, start, passes.job.control)
        self.table = self.state[0].table[:, :p]
        # With no kinks and no ridge term, the first iterations already show the rate.
        self.patience = Patience(ROUNDING**2, _TRIAL / 4) if self.is_tall_fit else Patience(max(self.tol, ROUNDING))
        self.table[NORM] = passes.norms()[:p]
        if l1_ratio == 0 and passes.data.rows < p and (passes.data.is_dense or alpha == 0):
            # Most directions have only the ridge term, and a diagonal would spread their eigenvalues out.
            # At alpha = 0, these steps lead to the perfect fit of least norm.
            inverse, l2 = self.table[INVERSE], self.table[L2_PER_ALPHA]
            np.divide(np.min(inverse * l2, initial=1.0, where=l2 > 0), l2, inverse, where=l2 > 0)

    def run(self) -> Models | None:
        """None if it would take too long, or the gap can prove nothing."""
        (work, pace), coef, tol = self.state, self.table[COEF], self.tol
        is_settled: bool | None = False
        squares = work.notes[0]["target_squares"]
        for _ in range(0 if work.notes[0]["unpenalised"] and self.alpha else _EXACT_PASSES):
            gradient, pace[RESIDUAL_SQUARES] = self.passes.exact(coef)
            self.table[GRADIENT] = gradient[: len(coef)]
            gap, objective, noise = measure(work, pace)
            highest_floor = max(tol * objective, HIGHEST_FLOOR * squares)
            if not (gap < np.inf and 0 < noise <= highest_floor):
                break
            if not self.alpha and np.max(np.abs(coef) * self.table[NORM]) ** 2 > FAR_ALONG**2 * squares:
                break  # along a nearly null direction, where the rounding of huge terms can hide the gradient
            if gap <= max((tol if is_settled else self.aim) * objective - noise, noise):
                return self._model(objective, min((max(gap, 0.0) + noise) / max(objective, noise), 1.0))
            if (is_settled := self._improve(objective)) is None:
                break
        return None

    def _improve(self, objective: float) -> bool | None:
        """True once the model has settled, False if the products can take it no further, and None to give up."""
        table, tol, fallen = self.table, self.tol, 0.0
        choose_move(*self.state)
        while True:
            fall = take_move(*self.state, self.passes.gram_times(table[DIRECTION]))
            self.count, fallen, is_settled = self.count + 1, fallen + fall, False
            if not (0 < fall < np.inf and self.count <= self.options.max_iter):
                return None
            choose_move(*self.state)
            if fall <= tol * objective or self.count % _CHECK == 0:
                gap, objective, noise = measure(*self.state)
                excess = fall / (ROUNDING * noise) if self.is_tall_fit else gap / max(tol * objective, noise)
                aim = max(self.aim * objective / 4, noise / 2)
                # A lasso's gap is about the root of its excess, of which the last fall is a fair measure.
                is_settled = gap <= aim or (gap <= tol * objective / 2 and fall <= aim)
            blur = _GAIN[self.passes.is_coded] * fallen
            if is_settled or fall < blur:
                break
            if self.count % _CHECK == 0 and not self._is_promising(excess):
                return None
        # A search that stops short leaves a coefficient only near its kink or bound.
        ends = table[TRIAL]
        np.copyto(table[COEF], ends, where=(ends == 0) | (ends == table[LOWER]) | (ends == table[UPPER]))
        return is_settled and blur <= aim  # or else only the codes' model has

    def _is_promising(self, excess: float) -> bool:
        return self.patience.lasts(self.count, excess, self.allowed(int(np.count_nonzero(self.table[TRIAL]))))

    def _model(self, objective: float, gap: float) -> Models:
        passes, coef = self.passes, self.table[COEF]
        rows = blank_models((1,), len(coef), self.alpha, coef)
        intercept = self.options.intercept * (passes.means[len(coef)] - dot(passes.means[: len(coef)], coef))
        mark_solved(rows, intercept, objective / passes.weight, gap, self.count)
        return Models.from_rows(rows)


@np.errstate(all="ignore")  # the other routes report bad values
def iterate(
    passes: Passes, alpha: float, l1_ratio: float, options: Options, start: Array | None, targets: int = 1
) -> Models | None:
    """None if another way is better. It would solve for as many `targets` at once."""
    return solve_projected(
        passes, options, lambda own, held: _Iteration(own, alpha, l1_ratio, held, start, targets).run()
    )
