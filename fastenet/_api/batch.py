"""`fit_batch` and `fit_groups`."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from fastenet._engine.base.models import Models
from fastenet._engine.base.routes import MOMENTS, gram_solve_seconds, moments_seconds
from fastenet._engine.base.sample import values_are_good
from fastenet._engine.many.row_sets import NO_SEEDS, Task, route_of, solve_sets
from fastenet._engine.many.tuning import Tuning, choose_alphas
from fastenet._inputs.batch import Slab, read_batch
from fastenet._inputs.data import IN_ORDER, Data, bad_value_error, require_same_index
from fastenet._inputs.labels import read_groups
from fastenet._inputs.numbers import read_choice, read_count, read_real
from fastenet._inputs.options import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    is_labelled,
    list_some,
    read_alpha,
    read_grid,
    read_options,
    read_running,
    read_starts,
)
from fastenet._kernels.data.labels import sort_rows
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.many.row_sets import RowSets
from fastenet._kernels.solver.models import ALPHA, STATUS
from fastenet._kernels.solver.solve import BAD_INPUT
from fastenet._results.many import BatchResult, GroupResult
from fastenet._runtime.job import Job

from .report import check_convergence, shaped, target_axis, wrap

_BRIEF = 0.2  # estimated seconds


class _Solved(NamedTuple):
    models: Models
    still_falling: Array  # (problems, targets)
    folds_converged: bool
    route: str


def _read_penalty(
    alpha: Any, search: tuple[Any, ...], axes: dict[str, int], targets: int, labels: Any = None
) -> Tuning | Array:
    """How to choose alpha, or its value for each problem and target."""
    if isinstance(alpha, str):
        read_choice(alpha, "alpha, if not a number,", ("cv",))
        alphas, eps, cv, rule = search
        grid, relative = read_grid(alphas, eps, targets)
        return Tuning(-np.sort(-grid), relative, read_count(cv, "cv", 2), read_choice(rule, "rule", ("min", "1se")))
    shape = tuple(axes.values())
    return np.broadcast_to(read_alpha(alpha, shape, labels, "group"), shape).reshape(-1, targets)


def _solve(
    data: Data, sets: RowSets, penalty: Tuning | Array, task: Task, check: Callable[[], None], job: Job
) -> _Solved:
    """`check` refuses bad values. If the fits will meet every value, it is run only when one does."""
    route = route_of(data, sets, np.ones(1) if isinstance(penalty, Tuning) else penalty[..., None], task)[0]
    if route != MOMENTS or isinstance(penalty, Tuning) or len(data.weights):
        check()
    if isinstance(penalty, Tuning):
        alphas, falling, converged = choose_alphas(data, sets, penalty, task, job)
    else:
        alphas, falling, converged = penalty, np.zeros(penalty.shape, bool), True
    models = solve_sets(data, sets, alphas[..., None], task, job)
    if np.any(models.extras[:, STATUS] == BAD_INPUT):
        check()
    return _Solved(models, falling, converged, route)


def _run(
    work: Callable[[Callable[[], None]], Any], check: Callable[[], None],
    rows: int, columns: Any, count: int, penalty: Tuning | Array, job: Job,
) -> Any:  # fmt: skip
    """`work` is given a `check` that runs once at most. Unless the work is brief, that is before it starts."""
    each = 1 + penalty.grid.shape[1] * penalty.folds if isinstance(penalty, Tuning) else 1
    job.stage(MODELS_FITTED, count * columns.targets * each)
    solving = count * columns.targets * each * gram_solve_seconds(rows / count, columns.features)
    seconds, check = solving + moments_seconds(rows, columns.features, columns.targets, None), cache(check)

    def checked_work() -> Any:
        if seconds > _BRIEF:
            check()
        return work(check)

    return job.run(checked_work, seconds)


def _check_slab(slab: Slab, data: Data, names: Any, job: Job) -> None:
    def locate(row: int) -> tuple[str, int]:
        i = np.searchsorted(slab.offsets, row, "right") - 1
        return f"Problem {slab.problems[i]}: ", row - slab.offsets[i]

    data.feature_names = names
    if not values_are_good(data, job) and (found := data.first_bad_value()):
        problem, row = locate(found[1])
        raise bad_value_error(problem + found[0], row, *found[2:])
    if len(data.weights):
        if (bad := np.flatnonzero(~((data.weights >= 0) & (data.weights < np.inf)))).size:
            problem, row = locate(bad[0])
            raise ValueError(
                f"{problem}sample_weight must be finite and not negative, but is {data.weights[bad[0]]} at row {row}."
            )
        if (empty := np.flatnonzero(np.add.reduceat(data.weights, slab.offsets[:-1]) == 0)).size:
            raise ValueError(f"Problem {slab.problems[empty[0]]}: sample_weight is zero for every row.")


def fit_batch(
    Xs: Any,
    ys: Any,
    alpha: Any,
    l1_ratio: float = 0.5,
    *,
    alphas: Any = 100,
    eps: float = 1e-3,
    cv: int = 5,
    rule: str = "min",
    coef_init: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    bounds: Any = None,
    positive: bool = False,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> BatchResult:
    """A model for each problem (Xs[i], ys[i]). Xs is a 3-D array, or a list whose members may differ in shape.

    `alpha` is a number, one for each problem, or "cv", which chooses for each problem as `fit_cv` would from
    `alphas`, `eps`, `cv` and `rule`. `sample_weight` has the layout of `ys`. The other options are those of `fit`.
    """
    kinds = read_batch(Xs, ys, sample_weight)
    first, count = kinds[0][0], len(Xs)
    axes = {"problem": count, **target_axis(first)}
    penalty = _read_penalty(alpha, (alphas, eps, cv, rule), axes, first.targets)
    l1_ratio, job = read_real(l1_ratio, "l1_ratio", 0.0, 1.0), Job(*read_running(n_jobs, progress))
    pieces, n_features = [], np.empty(count, np.int64)
    shared = all(columns[:2] == first[:2] for columns, _ in kinds)
    known = {name for columns, _ in kinds for name in columns.feature_names or range(columns.features)}
    for columns, slabs in kinds:
        factors, limits = (penalty_factor, bounds) if shared else _own_labels((penalty_factor, bounds), columns, known)
        options = read_options(columns, fit_intercept, standardize, factors, limits, positive, tol, max_iter)
        for slab in slabs:
            start = _start_of(slab, coef_init, columns, tuple(axes.values()))
            pieces.append((slab, columns.feature_names, Task(l1_ratio, options, start)))
            n_features[slab.problems] = columns.features

    rows = sum(int(slab.offsets[-1]) for slab, _, _ in pieces)

    def check_all() -> None:
        for slab, names, _ in pieces:
            _check_slab(slab, slab.load(), names, job)

    def solve_slab(check: Callable[[], None], piece: tuple[Slab, Any, Task]) -> _Solved:
        slab, _, task = piece
        own = penalty if isinstance(penalty, Tuning) else penalty[slab.problems]
        sets, inner = RowSets(IN_ORDER, slab.offsets, NO_SEEDS, False), job.share(round(rows / slab.offsets[-1]))
        return _solve(slab.load().unless_faint(), sets, own, task, check, inner)

    solved = _run(
        lambda check: job.map(partial(solve_slab, check), pieces), check_all, rows, first, count, penalty, job
    )
    models = Models.join([part.models.widened(n_features.max()) for part in solved])
    falling = np.concatenate([part.still_falling for part in solved])
    names = first.feature_names
    if len(kinds) > 1:
        order = np.argsort(np.concatenate([slab.problems for slab, _, _ in pieces]))
        models, falling = (
            models.take((order[:, None] * first.targets + np.arange(first.targets)).ravel()),
            falling[order],
        )
        if not shared:
            each = [own for slab, own, _ in pieces for _ in slab.problems]
            names = [each[i] for i in order] if any(each) else None
    check_convergence(models.extras, options, not all(part.folds_converged for part in solved))
    return wrap(
        BatchResult,
        models,
        axes,
        first,
        feature_names=names,
        n_features=n_features,
        shared_columns=shared,
        **_fields(models, falling, penalty, axes, l1_ratio, solved[0].route),
    )


def _own_labels(option: Any, columns: Any, known: set[Any]) -> Any:
    """A per-feature option, without the labels that belong to other problems' columns."""
    if is_labelled(option):
        own = set(columns.feature_names or range(columns.features))
        return {label: value for label, value in option.items() if label in own or label not in known}
    return tuple(_own_labels(part, columns, known) for part in option) if isinstance(option, tuple) else option


def _start_of(slab: Slab, coef_init: Any, columns: Any, leading: tuple[int, ...]) -> Array | None:
    if isinstance(coef_init, list | tuple | np.ndarray) and len(coef_init) == leading[0] and np.ndim(coef_init[0]):
        coef_init = (
            coef_init[slab.problems] if isinstance(coef_init, np.ndarray) else [coef_init[i] for i in slab.problems]
        )
    return read_starts(coef_init, columns, (len(slab.problems), *leading[1:]))


def _fields(models: Models, falling: Array, penalty: Any, axes: dict[str, int], l1_ratio: float, route: str) -> Any:
    edge = shaped(falling, axes) if isinstance(penalty, Tuning) else None
    return {"alpha": shaped(models.extras[:, ALPHA], axes), "l1_ratio": l1_ratio, "at_grid_edge": edge, "route": route}


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    alpha: Any,
    l1_ratio: float = 0.5,
    *,
    alphas: Any = 100,
    eps: float = 1e-3,
    cv: int = 5,
    rule: str = "min",
    coef_init: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    bounds: Any = None,
    positive: bool = False,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> GroupResult:
    """A model for each label in `groups`, which has one for each row. The rows may come in any order.

    `alpha` is a number, one for each sorted label, a dict or Series by label, or "cv" as in `fit_batch`.
    The other options are those of `fit`.
    """
    require_same_index(X, groups, "groups")
    job = Job(*read_running(n_jobs, progress))
    data = Data(X, y, sample_weight, n_jobs=job.threads).unless_faint()
    labels, codes = read_groups(groups, data.rows)
    axes = {"group": len(labels), **target_axis(data)}
    penalty = _read_penalty(
        alpha, (alphas, eps, cv, rule), axes, data.targets, list(labels) if is_labelled(alpha) else None
    )
    options = read_options(data, fit_intercept, standardize, penalty_factor, bounds, positive, tol, max_iter)
    start = read_starts(coef_init, data, tuple(axes.values()))
    task = Task(read_real(l1_ratio, "l1_ratio", 0.0, 1.0), options, start)

    def check() -> None:
        if not values_are_good(data, job) and (found := data.first_bad_value()):
            raise bad_value_error(f"Group {list_some([labels[codes[found[1]]]])}: {found[0]}", *found[1:])
        if len(data.weights) and (empty := np.flatnonzero(np.bincount(codes, data.weights) == 0)).size:
            raise ValueError(f"sample_weight is zero for every row of group {list_some(labels[empty])}.")

    def work(check: Callable[[], None]) -> _Solved:
        offsets = np.concatenate([[0], np.cumsum(np.bincount(codes))])
        return _solve(data, RowSets(sort_rows(codes, offsets), offsets, NO_SEEDS, False), penalty, task, check, job)

    solved = _run(work, check, data.rows, data, len(labels), penalty, job)
    check_convergence(solved.models.extras, options, not solved.folds_converged)
    fields = _fields(solved.models, solved.still_falling, penalty, axes, task.l1_ratio, solved.route)
    return wrap(GroupResult, solved.models, axes, data, groups=labels, **fields)
