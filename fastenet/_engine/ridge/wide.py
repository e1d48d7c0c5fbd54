"""Ridge on a wide dense X, where no coefficient is zero and so no working set helps: an n x n problem.

With K = sum of x_j x_j' / l2_j, the residual solves (K / alpha + I) r = y, and w_j = x_j'r / (alpha l2_j).
The duality gap at that r is |y - X w - r|^2 / 2. Unpenalised columns are first projected out of y and K.
At alpha = 0 that gives the perfect fit of least norm, if there is one.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from fastenet._engine.base.models import Models, blank_models, mark_solved
from fastenet._engine.base.routes import PRODUCT_RATE, SMALL_WORKSPACE, SPARSE_RATE, WIDE_RIDGE
from fastenet._engine.base.sample import aligned_array, blank_gram, odd_width
from fastenet._engine.base.survey import Survey, dense_part
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.data.moments import MEAN
from fastenet._kernels.machine.vectors import LINE, Array, padded_size
from fastenet._kernels.passes.dual import add_fitted, divide, factorise
from fastenet._kernels.passes.gather import gather_dense
from fastenet._kernels.passes.set_products import add_outer_products
from fastenet._kernels.solver.penalty import HUGE, ROUNDING, Options, penalty_terms
from fastenet._kernels.solver.workspace import SPARE, TABLE_ROWS
from fastenet._runtime.job import WORTH_A_THREAD, Job

from .held_out import Spectrum

_REFINEMENTS = 8
_SAFELY_DEFINITE = 1e-12
_NULL, _CLEAR = 1e-13, 1e-5  # singular values of unit columns that are lost in rounding, and that are far from it


def _gather(survey: Survey, features: Array, matrix: Array) -> None:
    """Their columns as the solver sees them, into the rows of a padded matrix."""
    rows, shifts = survey.rows, survey.shifts[features]
    if survey.data.is_dense:
        gather_dense(survey.columns, rows, survey.roots, features, shifts, matrix, np.arange(len(features)))
    else:
        matrix[:, len(rows) :] = 0.0
        matrix[:, : len(rows)] = (dense_part(survey.data.X, slice(None), features)[rows] - shifts).T * survey.roots


class _Unpenalised:
    """An orthonormal `basis` of their columns, as rows. It `is_clear` unless they are only nearly dependent."""

    @np.errstate(over="ignore")  # the general solver reports that
    def __init__(self, survey: Survey, features: Array) -> None:
        n, self.features = len(survey.rows), features
        columns = aligned_array((len(features), padded_size(n)))
        _gather(survey, features, columns)
        norms = np.linalg.norm(columns, axis=1, keepdims=True)
        left, values, right = np.linalg.svd(columns[:, :n] / norms, full_matrices=False)
        kept = values > _NULL
        self.is_clear = bool(np.all(values[kept] > _CLEAR) and np.isfinite(norms).all())
        self.basis, self._to_coef = right[kept], (left[:, kept] / values[kept] / norms).T

    def removed_from(self, vectors: Array) -> Array:
        return vectors - vectors @ self.basis.T @ self.basis

    def fit(self, vectors: Array) -> Array:
        return vectors @ self.basis.T @ self._to_coef

    def remove_from_system(self, K: Array) -> None:
        """K becomes P K P + c Q'Q, for the basis Q and P = I - Q'Q. The last term keeps rounding from growing there."""
        Q = self.basis
        QK = Q @ (np.tril(K) + np.tril(K, -1).T)
        half = Q.T @ (QK - (QK @ Q.T @ Q + np.trace(K) / len(K) * Q) / 2)
        K -= half + half.T


class _Scaled:
    """Z: the columns of some features, over the roots of their l2. So K = ZZ'."""

    def __init__(self, survey: Survey, features: Array, l2: Array, job: Job) -> None:
        self.survey, self.features, self.scales, self.job = survey, features, l2[features] ** -0.5, job
        self.rows = len(survey.rows)
        self._width = odd_width(self.rows + LINE)

    def _blocks(self, start: int, stop: int, step: int = BLOCK_ROWS) -> Iterator[tuple[slice, Array]]:
        """A few columns at a time, as padded rows."""
        survey, matrix = self.survey, aligned_array((step, self._width), np.empty)
        for first in range(start, stop, step):
            self.job.check()
            part = slice(first, min(first + step, stop))
            block = matrix[: part.stop - first]
            _gather(survey, self.features[part], block)
            block *= self.scales[part, None]
            yield part, block

    def system(self, free: _Unpenalised) -> Array:
        """The lower triangle of K, padded."""
        survey, n, count = self.survey, self.rows, len(self.features)

        def add_span(span: tuple[int, int]) -> Array:
            products = blank_gram(n)
            for _, block in self._blocks(*span):
                add_outer_products(block, len(block), 0, n, products)
            return products

        affordable = max(2, count / (16 * n))  # threads, each with a K of its own
        seconds = min(count * n * (n / PRODUCT_RATE + 1 / SPARSE_RATE), affordable * WORTH_A_THREAD)
        K, *others = self.job.map(add_span, self.job.ranges(count, seconds))
        for products in others:
            K += products
        if survey.intercept:  # no residual has a mean, and rounding must not grow in that direction
            constant = aligned_array((1, self._width))
            constant[0, :n] = np.sqrt(np.trace(K) / n / survey.weight) * survey.roots
            add_outer_products(constant, 1, 0, n, K)
        if len(free.features):
            free.remove_from_system(K[:n, :n])
        return K

    def fit(self, multipliers: Array, coef: Array) -> Array:
        """Set coef = multipliers Z, and return coef Z'. Each has a row for each model."""
        n, count = self.rows, len(self.features)
        if len(multipliers) > 1:
            fitted = np.zeros(multipliers.shape)
            for part, block in self._blocks(0, count, max(BLOCK_ROWS, SMALL_WORKSPACE // 32 // n)):
                coef[:, part] = own = multipliers @ block[:, :n].T
                fitted += own @ block[:, :n]
            return fitted

        def fit_span(span: tuple[int, int]) -> Array:
            padded, fitted = aligned_array((2, self._width))
            padded[:n] = multipliers[0]
            for part, block in self._blocks(*span):
                add_fitted(block, padded, coef[0, part], fitted)
            return fitted[None, :n]

        return reduce(np.add, self.job.map(fit_span, self.job.ranges(count, count * n / SPARSE_RATE)))


def _by_factor(K: Array, n: int, alpha: float, job: Job) -> Callable[[Array], Array] | None:
    table = aligned_array((TABLE_ROWS, K.shape[1]))

    def solve(right: Array) -> Array:
        solved = np.empty(right.shape)
        for i, row in enumerate(right):
            job.check()
            table[SPARE, :n] = row
            divide(K, n, table)
            solved[i] = table[SPARE, :n]
        return solved

    return solve if factorise(K, n, alpha, table, job.control) else None


def _split(survey: Survey, target: int, options: Options, job: Job) -> tuple[_Scaled, _Unpenalised] | None:
    """The features with and without a penalty, if the problem is of this kind."""
    _, l2, lower, upper = penalty_terms(survey.summary, target, 0.0, options)
    movable, n = lower < upper, len(survey.rows)
    is_plain = np.where(movable, np.isinf(lower) & np.isinf(upper), lower == 0).all()
    held, loose = np.flatnonzero(movable & (l2 > 0)), np.flatnonzero(movable & (l2 == 0))
    if not (is_plain and len(held) + len(loose) > WIDE_RIDGE * n and 2 * len(loose) < n):
        return None
    free = _Unpenalised(survey, loose)
    return (_Scaled(survey, held, l2, job), free) if free.is_clear else None


def _key(Z: _Scaled, free: _Unpenalised) -> Array:
    return np.concatenate([Z.features, Z.scales, free.features])


def _solver_for(Z: _Scaled, free: _Unpenalised, alphas: Array) -> Callable[[Array], Array] | None:
    """It divides each row of a matrix by K plus its own alpha."""
    survey, n, key = Z.survey, Z.rows, _key(Z, free)
    with survey.lock:
        if not (survey.spectrum and np.array_equal(survey.spectrum[0], key)):
            K = Z.system(free)
            least = _SAFELY_DEFINITE * np.trace(K)
            if alphas.min() == alphas.max() and not 0 < alphas[0] < least:
                return _by_factor(K, n, float(alphas[0] or least), Z.job)
            survey.spectrum = key, *np.linalg.eigh(K[:n, :n])
        _, eigenvalues, vectors = survey.spectrum
    shrinkage = 1 / (np.maximum(eigenvalues, 0) + np.where(alphas, alphas, _SAFELY_DEFINITE * eigenvalues[-1])[:, None])
    return lambda right: (shrinkage * (right @ vectors)) @ vectors.T


@np.errstate(all="ignore")
def _solve_alike(survey: Survey, first_target: int, alphas: Array, options: Options, job: Job) -> Models | None:
    """The targets have the same penalty factors."""
    if not (split := _split(survey, first_target, options, job)):
        return None
    (Z, free), p = split, survey.data.features
    held, loose = Z.features, free.features
    rows = blank_models(alphas.shape, p, alphas).reshape(alphas.size, -1)
    targets, each, alphas = range(first_target, first_target + len(alphas)), alphas.shape[1], alphas.ravel()
    if not (solve := _solver_for(Z, free, alphas)):
        return None
    Y = np.repeat([survey.target(t) for t in targets], each, axis=0)
    floors, misses = ROUNDING * np.square(Y).sum(axis=1), free.removed_from(Y)
    multipliers, coef = np.zeros(Y.shape), rows[:, : len(held)]  # r / alpha, and w on Z
    for _ in range(_REFINEMENTS):
        multipliers = free.removed_from(multipliers + solve(misses))
        left_over = Y - Z.fit(multipliers, coef)
        residuals = free.removed_from(left_over)
        misses = residuals - alphas[:, None] * multipliers
        squares = np.einsum("aj,aj->a", coef, coef)
        if not np.all((squares < HUGE) & ((squares > 1 / HUGE) | (floors == 0))):  # or the penalty is lost
            return None
        objectives = ((residuals**2).sum(axis=1) + alphas * squares) / 2
        gaps = (misses**2).sum(axis=1) / 2
        if np.all(gaps <= np.maximum(options.tol * objectives - floors, floors)):
            break
    else:
        return None
    coef *= Z.scales
    if len(held) < p:
        coef, rows[:, :p] = coef.copy(), 0.0
        rows[:, held], rows[:, loose] = coef, free.fit(left_over)
    means = np.repeat(survey.summary[p + np.array(targets), MEAN], each)
    intercepts = survey.intercept * means - np.einsum("aj,j->a", rows[:, :p], survey.shifts)
    gaps += floors
    mark_solved(rows, intercepts, objectives / survey.weight, gaps / np.maximum(objectives, gaps + 1e-300), 1)
    return Models.from_rows(rows)


def wide_spectrum(survey: Survey, options: Options, job: Job) -> Spectrum | None:
    """All rows must have some weight."""
    if not (split := _split(survey, 0, options, job)):
        return None
    (Z, free), n = split, len(survey.rows)
    K = Z.system(free)[:n, :n]
    if not np.trace(K) < np.inf:
        return None
    survey.spectrum = _, values, vectors = _key(Z, free), *np.linalg.eigh(K)
    constant = survey.intercept * survey.roots / np.sqrt(survey.weight)
    U = free.removed_from(vectors.T - np.outer(constant @ vectors, constant)).T.copy()
    coordinates = (np.array([survey.target(t) for t in range(survey.data.targets)]) @ U).T
    return Spectrum(values, np.ones(n), np.full(n, values[-1]), coordinates, U.__getitem__, None)


def is_wide(survey: Survey) -> bool:
    """Sparse columns have quicker ways, unless the eigenvectors are at hand."""
    return (survey.data.is_dense or bool(survey.spectrum)) and survey.data.features > WIDE_RIDGE * len(survey.rows)


def solve_wide_ridge(survey: Survey, first_target: int, alphas: Array, options: Options, job: Job) -> Models | None:
    """A path for each row of `alphas`. None if the problem is not of this kind, or rounding keeps it from `tol`."""
    if not is_wide(survey):
        return None
    if len(options.factors) <= 1:
        return _solve_alike(survey, first_target, alphas, options, job)
    inner = job.share(len(alphas))
    each = job.map(lambda t: _solve_alike(survey, first_target + t, alphas[[t]], options, inner), range(len(alphas)))
    found = [models for models in each if models]
    return Models.join(found) if len(found) == len(each) else None
