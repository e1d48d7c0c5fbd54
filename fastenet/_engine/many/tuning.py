"""An alpha for each problem of a batch or each group, by cross-validation."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastenet._engine.base.routes import choose_route
from fastenet._engine.base.sample import seconds_to_summarize
from fastenet._inputs.data import Data
from fastenet._inputs.folds import ContiguousFolds, Folds, ListedFolds
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.many.row_sets import RowSets, score_row_sets
from fastenet._kernels.solver.solve import CONVERGED, ITERATION_LIMIT, UNRESOLVED
from fastenet._runtime.job import Job

from .choice import choose
from .cross_validation import cross_validate
from .fold_sources import families
from .row_sets import ONE_BY_ONE, PIECES, Task, blank_design, route_for, sample_of_set

_HEAVY = 5e-4  # seconds of reading a problem's folds
_LONG = 4  # rows for each feature, from which reading them takes longer than solving


class Tuning(NamedTuple):
    """How each problem is to choose its alpha."""

    grid: Array  # (targets, alphas), running downwards
    relative: bool
    folds: int
    rule: str


def _usable_folds(part: Data, count: int) -> tuple[Folds, bool]:
    """The contiguous folds that have weight on both sides. If none has, a stand-in and False."""
    even = ContiguousFolds(min(count, part.rows), part.rows)
    has_weight = np.add.reduceat(part.weights, even.edges[:-1]) > 0 if len(part.weights) else np.ones(even.count, bool)
    if has_weight.sum() < 2:
        return ListedFolds([(np.arange(part.rows),) * 2], part.rows), False  # type: ignore[list-item]
    if has_weight.all():
        return even, True
    return ListedFolds([(None, even.test(fold)) for fold in has_weight.nonzero()[0].tolist()], part.rows), True


def choose_alphas(data: Data, sets: RowSets, search: Tuning, task: Task, job: Job) -> tuple[Array, Array, bool]:
    """Each problem's and target's alpha, whether its error was still falling, and whether all folds converged."""
    grid, count = search.grid, len(sets.offsets) - 1
    # The compiled loop reads a problem's rows again for each fold. With many, sharing moments repays some Python.
    sizes = np.diff(sets.offsets)
    is_light = sizes * search.folds * seconds_to_summarize(data, data.rows) < _HEAVY * data.rows
    is_light |= sizes < _LONG * data.features
    most_rows = int(sizes[is_light].max(initial=1))
    route, seconds = choose_route(data, most_rows, grid.shape[1])
    folds = min(search.folds, most_rows)
    chosen, falling = np.empty((count, data.targets)), np.empty((count, data.targets), bool)

    def record(problems: slice, alphas: Array, mse: Array) -> None:
        choice = choose(alphas, mse)
        chosen[problems] = alphas[np.arange(len(alphas)), 0, choice.by_rule(search.rule)].reshape(-1, data.targets)
        falling[problems] = choice.still_falling.reshape(-1, data.targets)

    def score_span(span: tuple[int, int]) -> None:
        workspace, step = blank_design(data, route, most_rows), max(1, 2**17 // (grid.size * folds))
        for first in range(*span, step):
            tops = np.ones((min(step, span[1] - first), data.targets))
            errors = np.zeros((*tops.shape, folds, grid.shape[1]))
            score_row_sets(
                workspace, data.by_rows, data.dense_targets, data.weights, sets, first, task.l1_ratio,
                task.options, grid, search.relative, tops, errors, statuses[first:], job.control,
            )  # fmt: skip
            alphas = (tops[..., None] * grid).reshape(tops.size, 1, -1)
            record(slice(first, first + len(tops)), alphas, errors.reshape(tops.size, 1, folds, -1).swapaxes(2, 3))

    def score_one(inner: Job, i: int) -> bool:
        part = sample_of_set(data, sets, i).data
        usable, can_be_scored = _usable_folds(part, search.folds)
        source = families(part, usable, route_for(part, part.rows, grid, task, usable.count)[0], task.options, inner)
        scores = cross_validate(
            source, (usable.count, part.rows, data.features), grid, search.relative, [task.l1_ratio], None, False, inner
        )
        record(slice(i, i + 1), scores.alphas, scores.mse if can_be_scored else scores.mse * np.nan)
        return len(scores.fold_failures) == 0

    statuses = np.where(is_light & (route not in ONE_BY_ONE), CONVERGED, UNRESOLVED)
    if np.any(statuses == CONVERGED):
        job.map(score_span, job.ranges(count, count * folds * seconds, PIECES))
    alone = np.flatnonzero(statuses == UNRESOLVED)
    converged = all(
        job.map(partial(score_one, job.share(max(len(alone), 1))), alone[np.argsort(-sizes[alone])].tolist())
    )
    return chosen, falling, converged and not np.any(statuses == ITERATION_LIMIT)
