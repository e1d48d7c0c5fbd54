"""Wide and sparse data: solve on the few features that matter, and check the rest in one pass over X.

A feature outside the set is at 0. If its correlation with the residual is within its penalty, it adds nothing
to the duality gap, so a set that leaves no violator outside has the gap of the whole problem.
"""

import contextlib
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels.control import MODELS_FITTED
from .._kernels.scan import BATCH, NARROW, screen
from .._kernels.solver.path import ALPHA, EXTRAS, GAP, ITERATIONS, OVERWHELMING, STATUS
from .._kernels.solver.penalty import Options, penalty_terms
from .._kernels.solver.solve import ITERATION_LIMIT, UNRESOLVED
from .._kernels.vectors import Array, padded_size
from .._runtime.job import Job
from .direct import DirectSolver
from .models import Models
from .orthogonal import resolve
from .routes import MOMENTS, WORKING_SET, route_costs
from .sample import Sample, aligned_array, moments_of
from .subproblem import Subproblem
from .survey import Survey
from .wide_ridge import solve_wide_ridge

_FEWEST_CANDIDATES = 100
_SHARE_OF_CANDIDATES = 1 / 50  # so many take about as long to bring in as a pass over X
_NEAR_MISS = 0.9


class _OutgrownError(Exception):
    """The working set is so much of X that moments are the better route."""


class WorkingSetSolver:
    route = WORKING_SET

    def __init__(self, sample: Sample, options: Options, job: Job) -> None:
        self.sample, self.options, self._job = sample, options, job
        self.survey = Survey(sample, options.intercept, job)
        self.summary = self.survey.summary
        data = sample.data
        self.may_use_moments = data.is_dense and MOMENTS in route_costs(sample.size, data.features)

    @cached_property
    def _on_moments(self) -> DirectSolver:
        moments = moments_of(self.sample, self._job.share(1))
        return DirectSolver.from_moments(moments, self.sample.data.features, self.options, lambda: self.sample)

    def solve(
        self, first_target: int, alphas: Array, relative: bool, l1_ratio: float, start: Array | None, job: Job
    ) -> Models:
        """As `DirectSolver.solve`."""
        inner = job.share(len(alphas))

        def solve_target(t: int) -> Models:
            own_start = None if start is None else start[t]
            models = None
            with contextlib.suppress(_OutgrownError):
                models = _Search(self, first_target + t, l1_ratio, inner).path(alphas[t], relative, own_start)
            if models is None:
                self._on_moments.options = self.options
                own_starts = None if start is None else start[t : t + 1]
                return self._on_moments.solve(first_target + t, alphas[t : t + 1], relative, l1_ratio, own_starts, inner)
            if np.any(models.extras[:, STATUS] == UNRESOLVED):
                rows = np.hstack([models.coef.toarray(), models.extras])[None]
                resolve(self.sample, first_target + t, rows, l1_ratio, self.options, inner)
                return Models.from_rows(rows)
            return models

        return Models.join(job.map(solve_target, range(len(alphas))))


class _Search:
    """One target's path. Each round solves a few alphas on the set, and checks them all in one pass."""

    def __init__(self, solver: WorkingSetSolver, target: int, l1_ratio: float, job: Job) -> None:
        self.survey, self.job, self.target = solver.survey, job, target
        self.max_iter, self.tol = solver.options.max_iter, solver.options.tol
        self.set = Subproblem(self.survey, target, l1_ratio, solver.options)
        self.most = self.set.usual_size if solver.may_use_moments else np.inf
        l1, l2, lower, upper = penalty_terms(self.survey.summary, target, l1_ratio, solver.options)
        self.movable = lower < upper
        # These can be non-zero at any alpha, or cannot be checked accurately from outside.
        self.forced = (self.movable & ((l1 == 0) | self.survey.nearly_full)) | (lower > 0) | (upper < 0)
        is_plain = np.where(self.movable, (l2 > 0) & np.isinf(lower) & np.isinf(upper), lower == 0).all()
        self.is_wide_ridge = l1_ratio == 0 and is_plain and self.survey.data.is_dense and self.movable.sum() > max(self.set.usual_size, 2 * len(self.set.y))
        self.l2 = l2.copy() if self.is_wide_ridge else np.empty(0)
        if self.is_wide_ridge:  # the top of its grid needs only the feature that would be the first to enter
            self.forced, l1 = np.zeros(len(l1), bool), l2
        inverse = (self.movable & ~self.forced) / np.maximum(l1, 1e-300)
        self.gates = np.array([inverse * (upper > 0), inverse * (lower < 0), np.ones(len(l1))])
        self.products, self._padded_urges = aligned_array((NARROW + 1, padded_size(len(l1)))), np.zeros(padded_size(len(l1)))
        self.urges = self._padded_urges[: len(l1)]
        self.rows = np.zeros((0, EXTRAS))  # the last finished models, and then those being worked on

    def _check(self, residuals: Array | None, alphas: Array) -> Array:
        """The number of violators outside the set for each residual. None is y, if it is the first target."""
        if residuals is None:
            self.products[0, : len(self.urges)] = self.survey.first_products
        else:
            if len(residuals) > NARROW and len(self.products) < BATCH:
                self.products = aligned_array((BATCH, self.products.shape[1]))
            self.survey.scan(residuals, self.products, self.job)
        return screen(self.products, self.gates, 1 / np.maximum(alphas, 1e-300), self._padded_urges)

    def _admit(self, wanted: Array, may_evict: bool) -> None:
        """Bring in the features of a mask, in place of ones that it leaves out if `may_evict`."""
        newcomers = np.flatnonzero(wanted & (self.gates[2] > 0))
        if len(newcomers) == 0:
            return
        inside = self.set.features
        vacant = np.flatnonzero(~wanted[inside] & (self.urges[inside] < 1)) if may_evict else np.empty(0, np.int64)
        vacant = vacant[np.argsort(self.urges[inside[vacant]])[: len(newcomers)]]
        if len(inside) + len(newcomers) - len(vacant) > self.most:
            raise _OutgrownError
        self.gates[2, inside[vacant]], self.gates[2, newcomers] = 1.0, 0.0
        self.set.admit(newcomers, vacant, self.job)
        blank = np.zeros((len(self.rows), len(self.set.features) - len(inside)))
        self.rows = np.hstack([self.rows[:, :-EXTRAS], blank, self.rows[:, -EXTRAS:]])

    def _candidates(self, threshold: float) -> Array:
        """The features in use, and the most eager of those whose urge is over `threshold`."""
        wanted = self.forced.copy()
        in_use = self.set.features[self.rows[:, :-EXTRAS].any(axis=0)]
        wanted[in_use] = True
        eager = np.flatnonzero((self.urges > threshold) & ~wanted)
        room = max(_FEWEST_CANDIDATES, len(in_use), int(len(wanted) * _SHARE_OF_CANDIDATES))
        # Near the limit of what may be copied, take fewer rather than cross it.
        spare = self.set.usual_size - np.count_nonzero(wanted)
        room = min(room, spare) if spare > room // 4 else room
        if len(eager) > room:
            eager = eager[np.argpartition(self.urges[eager], -room)[-room:]]
        wanted[eager] = True
        return wanted

    def _has_violators_outside(self) -> bool:
        return bool(np.any((self.urges > 1) & (self.gates[2] > 0)))

    def _blank(self, alphas: Any) -> Array:
        rows = np.zeros((len(alphas), len(self.set.features) + EXTRAS))
        rows[:, ALPHA] = alphas
        return rows

    def _begin(self, alpha: float, relative: bool, start: Array | None) -> float:
        """Choose the first set, from the start or the null model. Returns the top of an automatic grid."""
        self._admit(self.forced if start is None else self.forced | (start != 0), False)
        self.rows = self._blank([OVERWHELMING])
        residuals = None if self.target == 0 else self.set.y[None]
        if len(self.set.features):
            if start is None or relative:
                self.set.solve(self.rows, 0, 0, False, self.job)
            else:
                self.rows[0, :-EXTRAS] = start[self.set.features]
            residuals = self.set.residuals(self.rows, self.job)
        self._check(residuals, np.array([1.0 if relative else alpha]))
        wanted = self._candidates(0.0 if relative else _NEAR_MISS)
        wanted[self.urges.argmax()] = True  # so that the set is never empty
        self._admit(wanted, False)
        if not relative:
            return 1.0
        top = self._blank([1.0])
        self.set.solve(top, 0, 0, True, self.job)
        return top[0, ALPHA]

    def path(self, alphas: Array, relative: bool, start: Array | None) -> Models:
        if relative or not self.is_wide_ridge:
            alphas = alphas * self._begin(alphas[0], relative, start)
        if self.is_wide_ridge:
            features = np.flatnonzero(self.movable)
            if alphas[-1] > 0 and (models := solve_wide_ridge(self.survey, self.target, features, self.l2, alphas, self.tol, self.job)):
                return models
            self.forced = self.movable
            self._begin(alphas[0], False, start)
        # From far above its alpha, a model is reached sooner in steps, which are then left out.
        height = self.urges.max() if start is None and not relative and alphas[0] > 0 and self.survey.data.is_dense else 0.0
        lead_in = min(int(np.log2(height)) - 3, 30) if 32 < height < np.inf else 0
        alphas = np.append(alphas[0] * 2.0 ** np.arange(lead_in, 0, -1), alphas)
        self.rows[0, ALPHA] = alphas[0]
        finished: list[tuple[Array, Array, Array]] = []
        history = 0  # rows that are finished
        # For each row being worked on: its iterations so far, and whether its violators are all in the set.
        spent, covered = np.zeros(1), np.zeros(1, bool)
        fresh, is_rough = BATCH - 1, not relative and self._has_violators_outside()
        while len(finished) < len(alphas):
            is_whole = not self.gates[2, self.movable].any()
            begun, warm = len(finished) + len(spent), len(self.rows)
            upcoming = alphas[begun : begun + (4 * BATCH if is_whole else 0 if is_rough else fresh)]
            self.rows = np.vstack([self.rows, self._blank(upcoming)])
            self.set.solve(self.rows, history, warm, False, self.job, is_rough)

            working = self.rows[history:]
            covered = np.append(covered, np.zeros(len(upcoming), bool)) & (working[:, ITERATIONS] == 0) | is_whole
            spent = np.append(spent, np.zeros(len(upcoming))) + working[:, ITERATIONS]
            working[:, ITERATIONS] = spent
            doubtful = np.flatnonzero(~covered)[:BATCH]
            if len(doubtful):
                residuals = self.set.residuals(working[doubtful], self.job)
                covered[doubtful] = (self._check(residuals, working[doubtful, ALPHA]) == 0) & (not is_rough)
                exhausted = doubtful[~covered[doubtful] & (spent[doubtful] >= self.max_iter)]
                working[exhausted, GAP], working[exhausted, STATUS], covered[exhausted] = 1.0, ITERATION_LIMIT, True
            passed = len(covered) if covered.all() else int(np.argmin(covered))
            for row in working[:passed]:
                used = np.flatnonzero(row[:-EXTRAS])
                finished.append((self.set.features[used], row[used], row[-EXTRAS:]))
            self.job.control[MODELS_FITTED] += passed
            self.rows = self.rows[max(history + passed - 2, 0) :]
            history = min(history + passed, 2)
            fresh = max(BATCH - int((~covered).sum()), 0)

            if len(doubtful) and len(finished) < len(alphas):
                # The strong rule: at a smaller alpha, a correlation is likely to be no larger than now.
                last, next_last = working[doubtful[-1], ALPHA], alphas[: begun + len(upcoming) + fresh][-1]
                wanted = self._candidates(min(next_last / last, _NEAR_MISS) if last > 0 else 1.0)
                may_evict = True
                if self._has_violators_outside() and not np.any(wanted & (self.gates[2] > 0)):  # eager insiders must not keep violators out
                    self.urges[self.set.features] = 0.0
                    wanted, may_evict = self._candidates(1.0), False
                # A row that was not just checked may owe part of its gap to any feature in the set.
                self._admit(wanted, may_evict and np.sum(doubtful >= passed) == len(covered) - passed)
                is_crowded = self._has_violators_outside()
                covered[doubtful] |= not is_crowded
                is_rough = is_crowded and not finished and len(covered) == 1
            spent, covered = spent[passed:], covered[passed:]
        return self._as_models(finished[lead_in:])

    def _as_models(self, finished: list[tuple[Array, Array, Array]]) -> Models:
        from scipy.sparse import csr_array

        columns, values, extras = zip(*finished, strict=True)
        starts = np.cumsum([0, *map(len, columns)])
        shape = len(finished), len(self.urges)
        return Models(csr_array((np.concatenate(values), np.concatenate(columns), starts), shape), np.array(extras))
