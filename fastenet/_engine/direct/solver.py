"""Solving on all the columns at once: from moments, or from a copy of a small X."""

from collections.abc import Callable
from typing import Any

from fastenet._engine.base.models import Models, blank_models
from fastenet._engine.base.routes import gram_solve_seconds
from fastenet._engine.base.sample import Sample, blank_columns
from fastenet._engine.base.unpenalised import ridge_terms
from fastenet._engine.ridge.tall import TallRidge, suits_tall_ridge
from fastenet._inputs.options import ABSENT
from fastenet._kernels.data.moments import HEADER, SQUARES, WEIGHT, complete
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.simd import LANES
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.many.row_sets import load_design
from fastenet._kernels.solver.designs import Gram
from fastenet._kernels.solver.models import STATUS
from fastenet._kernels.solver.path import solve_targets
from fastenet._kernels.solver.penalty import Options
from fastenet._kernels.solver.solve import UNRESOLVED
from fastenet._runtime.job import Job

from .bundles import solve_in_bundles, suits_bundles
from .orthogonal import resolve

# The rows, for models that need a second attempt. Most never do, so they are listed only when called for.
Source = Callable[[], Sample] | None


def variances_of(summary: Array, features: int) -> Array:
    return summary[:features, SQUARES] / summary.item(WEIGHT, HEADER)


class DirectSolver:
    def __init__(self, design: Any, features: int, options: Options, sample: Source) -> None:
        self.design, self.features = design, features
        self.options, self.sample = options, sample
        self.summary = design.summary
        self._ridge: TallRidge | None = None

    @classmethod
    def from_moments(cls, moments: Array, features: int, options: Options, sample: Source) -> DirectSolver:
        """Takes `moments` over."""
        complete(moments, options.intercept)
        return cls(Gram(moments), features, options, sample)

    @classmethod
    def from_columns(cls, sample: Sample, options: Options, job: Job) -> DirectSolver:
        data = sample.data
        design = blank_columns(data.features, data.targets, sample.size)
        rows = sample.weights, sample.order, 0, sample.size
        load_design(design, data.by_rows, data.dense_targets, *rows, options.intercept, job.control)
        return cls(design, data.features, options, lambda: sample)

    def ridge(self) -> TallRidge | None:
        """For all targets. Once it is asked for, it does their solving too."""
        if not self._ridge and isinstance(self.design, Gram) and (terms := ridge_terms(self.summary, 0, self.options)):
            self._ridge = TallRidge(self.summary, self.options.intercept, *terms)
        return self._ridge

    def solve(
        self, first_target: int, alphas: Array, relative: bool, l1_ratio: float, start: Array | None, job: Job
    ) -> Models:
        """A path for each row of `alphas`, which run downwards. `start` has a row for each too."""
        is_shared = l1_ratio == 0 and (self._ridge or suits_tall_ridge(self.design, alphas, self.options))
        if (
            is_shared
            and (ridge := self.ridge())
            and (found := ridge.solve(first_target, alphas, self.options.tol, job))
        ):
            job.control[MODELS_FITTED] += alphas.size
            return found
        rows = blank_models(alphas.shape, self.features, alphas, start)
        warm = int(start is not None)

        def solve_span(span: tuple[int, int]) -> float:
            # Small designs stay in one compiled loop over the targets.
            if suits_bundles(self.design, self.features) and alphas.shape[1] > LANES:
                for t in range(*span):
                    problem = self.design, first_target + t, l1_ratio, self.options
                    solve_in_bundles(*problem, rows[t], 0, warm, relative, ABSENT, ABSENT, job.share(len(rows)))
                return rows[slice(*span), :, STATUS].max()
            return solve_targets(
                self.design, first_target + span[0], l1_ratio, self.options,
                rows[span[0] : span[1]], 0, warm, relative, ABSENT, ABSENT, job.control,
            )  # fmt: skip

        seconds = alphas.size * gram_solve_seconds(self.features, self.features)
        pieces = 8 if l1_ratio and alphas.any() else 1  # for each thread. Without an l1 term, a piece shares a factor.
        if max(job.map(solve_span, job.ranges(len(rows), seconds, pieces))) == UNRESOLVED and self.sample:
            resolve(self.sample(), first_target, rows, l1_ratio, self.options, job, relative)
        return Models.from_rows(rows)
