"""The solver for wide and sparse data, and for single fits that need few of many columns."""

import contextlib
import threading
from functools import cached_property

import numpy as np

from fastenet._engine.base.models import Models, dense
from fastenet._engine.base.routes import MOMENTS, route_costs
from fastenet._engine.base.sample import Sample, moments_of
from fastenet._engine.base.survey import Survey
from fastenet._engine.direct.orthogonal import resolve
from fastenet._engine.direct.solver import DirectSolver
from fastenet._engine.ridge.wide import WideRidge, wide_ridge_for
from fastenet._kernels.data.moments import complete
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.designs import Gram
from fastenet._kernels.solver.models import ITERATIONS, STATUS
from fastenet._kernels.solver.penalty import Options
from fastenet._kernels.solver.solve import HOPELESS, ITERATION_LIMIT, UNRESOLVED
from fastenet._runtime.job import Job

from .search import OutgrownError, Search


class WorkingSetSolver:
    def __init__(self, sample: Sample, options: Options, job: Job) -> None:
        self.sample, self.options, self._job = sample, options, job
        self.survey = Survey(sample, options.intercept, job)
        self.summary, self._lock, self._has_system = self.survey.summary, threading.Lock(), False
        self._may_outgrow = sample.data.is_dense and MOMENTS in route_costs(sample.size, sample.data.features)

    @cached_property
    def _gram(self) -> Gram:
        moments = moments_of(self.sample, self._job.share(1))
        complete(moments, self.options.intercept)
        return Gram(moments)

    @cached_property
    def _wide_ridge(self) -> WideRidge | None:
        return wide_ridge_for(self.survey, 0, self.options)

    def wide_ridge(self, target: int) -> WideRidge | None:
        """Sparse columns have quicker ways, unless the system is at hand."""
        if not (self.sample.data.is_dense or self._has_system):
            return None
        return self._wide_ridge if len(self.options.factors) <= 1 else wide_ridge_for(self.survey, target, self.options)

    def ridge(self) -> WideRidge | None:
        """As `DirectSolver.ridge`."""
        self._has_system = True
        return self._wide_ridge

    def _solve_wide(self, first_target: int, alphas: Array, job: Job) -> Models | None:
        step = len(alphas) if len(self.options.factors) <= 1 else 1

        def solve_alike(t: int) -> Models | None:
            ridge, inner = self.wide_ridge(first_target + t), job.share(len(alphas) // step)
            return ridge.solve(first_target + t, alphas[t : t + step], self.options.tol, inner) if ridge else None

        each = job.map(solve_alike, range(0, len(alphas), step))
        found = [models for models in each if models]
        return Models.join(found) if len(found) == len(each) else None

    def solve(
        self, first_target: int, alphas: Array, relative: bool, l1_ratio: float, start: Array | None, job: Job
    ) -> Models:
        """As `DirectSolver.solve`."""
        has_no_l1 = l1_ratio == 0 or not alphas.any()
        if has_no_l1 and (found := self._solve_wide(first_target, alphas, job)):
            return found
        if has_no_l1 and len(self.options.bounds) == 0 and self.sample.data.features <= self.sample.size:
            l1_ratio = 0.0  # least squares selects every feature, so the set starts with them all
        inner = job.share(len(alphas))

        def solve_target(t: int) -> Models:
            target, models = first_target + t, None
            with contextlib.suppress(OutgrownError):
                models = Search(self.survey, target, alphas[t], l1_ratio, self.options, self._may_outgrow, inner).path(
                    relative, None if start is None else start[t]
                )
            if models is None:
                with self._lock:  # so that targets side by side form it once
                    gram = self._gram
                direct = DirectSolver(gram, self.sample.data.features, self.options, lambda: self.sample)
                return direct.solve(
                    target, alphas[[t]], relative, l1_ratio, None if start is None else start[[t]], inner
                )
            statuses = models.extras[:, STATUS]  # the kernel saw only the iterations of the last round
            statuses[(statuses == ITERATION_LIMIT) & (models.extras[:, ITERATIONS] > HOPELESS)] = UNRESOLVED
            if np.any(statuses == UNRESOLVED):
                rows = np.hstack([dense(models.coef), models.extras])[None]
                resolve(self.sample, target, rows, l1_ratio, self.options, inner, relative)
                return Models.from_rows(rows)
            return models

        return Models.join(job.map(solve_target, range(len(alphas))))
