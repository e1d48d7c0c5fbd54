"""`elastic_net_gradient_descent`, `fit` and `fit_path` inside a user's @njit function."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload

from fastenet._api.descent import elastic_net_gradient_descent
from fastenet._api.fit import fit, fit_path
from fastenet._inputs.options import DEFAULT_MAX_ITER, DEFAULT_TOL
from fastenet._kernels.compiler import allocator, chosen_by
from fastenet._kernels.data.storage import Dense
from fastenet._kernels.descent.update import Rule
from fastenet._kernels.solver.models import ALPHA, EXTRAS, GAP, INTERCEPT, ITERATIONS, OBJECTIVE, STATUS
from fastenet._kernels.solver.penalty import POLISH, Options
from fastenet._kernels.solver.solve import CONVERGED

from .linking import by_address


class CompiledFit(NamedTuple):
    coef: Any
    intercept: Any
    gap: Any
    n_iter: Any
    converged: Any
    objective: Any
    alpha: Any
    l1_ratio: float
    status: Any


class CompiledPath(NamedTuple):
    coef: Any
    intercept: Any
    gap: Any
    n_iter: Any
    converged: Any
    objective: Any
    alphas: Any
    l1_ratio: float
    status: Any


CompiledFit.__module__ = CompiledPath.__module__ = "fastenet"


_as_int: Any = np.int64
_fit_arrays, _descend_arrays = by_address("fit_arrays"), by_address("descend_arrays")


@intrinsic
def _frozen(_: Any, flat: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, values[0])

    return flat.copy(readonly=True)(flat), emit


@chosen_by
def _as_dense(values: Any) -> Any:
    if not isinstance(values, types.Array) or values.ndim > 2 or isinstance(values.dtype, types.Complex):
        raise TypingError("In compiled code, fastenet takes X and y as dense arrays of real numbers.")
    if values.dtype not in (types.float32, types.float64):
        return lambda values: _as_dense(values.astype(np.float64))
    if values.layout == "A":
        return lambda values: _as_dense(np.ascontiguousarray(values))
    is_c, is_vector = values.layout == "C", values.ndim == 1

    def convert(values: Any) -> Any:
        rows, columns = len(values), 1 if is_vector else values.shape[-1]
        flat = _frozen(_flat(values))
        steps = (columns, np.int64(1)) if is_c else (np.int64(1), rows)
        return _dense_of(flat, rows, columns, steps[0], steps[1])

    return convert


@chosen_by
def _flat(values: Any) -> Any:
    return (lambda values: values.reshape(values.size)) if values.layout == "C" else lambda values: _flat(values.T)


@chosen_by
def _dense_of(flat: Any, *sizes: Any) -> Any:
    if flat.dtype == types.float64:
        return lambda flat, n, p, down, across: Dense(flat, _frozen(np.empty(0, np.float32)), n, p, down, across)
    return lambda flat, n, p, down, across: Dense(_frozen(np.empty(0)), flat, n, p, down, across)


@chosen_by
def _as_rows(value: Any, size: Any) -> Any:
    """None as no rows, a number as one row of `size`, and an array as its own rows."""
    if value == types.none:
        return lambda value, size: np.empty((0, 0))
    if isinstance(value, types.Optional):
        return lambda value, size: np.empty((0, 0)) if value is None else _as_rows(_given(value), size)
    if isinstance(value, types.Number):
        return lambda value, size: np.full((1, size), np.float64(value))
    if isinstance(value, types.Array) and value.ndim == 2:
        return lambda value, size: np.ascontiguousarray(value.astype(np.float64))
    return lambda value, size: np.asarray(value).astype(np.float64).reshape((1, len(value)))


@intrinsic
def _given(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return impl_ret_borrowed(context, builder, value.type, values[0])

    return value.type(value.type), emit


@allocator
def _limits(lower: Any, upper: Any, positive: bool, features: int) -> Any:
    if len(lower) + len(upper) == 0 and not positive:
        return lower
    if (len(lower) and lower.size != features) or (len(upper) and upper.size != features):
        return np.full((2, features), np.nan)
    limits = np.empty((2, features))
    for j in range(features):
        low = lower.flat[j] if len(lower) else -np.inf
        limits[0, j], limits[1, j] = 0.0 if positive and low < 0 else low, upper.flat[j] if len(upper) else np.inf
    return limits


@chosen_by
def _as_bounds(bounds: Any, positive: Any, p: Any) -> Any:
    if bounds == types.none:
        return lambda bounds, positive, p: _limits(np.empty((0, 0)), np.empty((0, 0)), positive, p)
    return lambda bounds, positive, p: _limits(_as_rows(bounds[0], p), _as_rows(bounds[1], p), positive, p)


@chosen_by
def _as_grid(alphas: Any, eps: Any) -> Any:
    if not isinstance(alphas, types.Integer):
        return lambda alphas, eps: (_as_rows(alphas, 0), False)

    def fractions(alphas: Any, eps: Any) -> Any:
        grid = np.empty((1, max(alphas, 1)))
        for a in range(grid.size):
            grid[0, a] = eps ** (a / max(alphas - 1, 1)) if alphas > 0 and 0 < eps <= 1 else np.nan
        return grid, True

    return fractions


@allocator
def _solve(
    X: Any, y: Any, alphas: Any, relative: Any, l1_ratio: Any, coef_init: Any, sample_weight: Any, fit_intercept: Any,
    standardize: Any, penalty_factor: Any, bounds: Any, positive: Any, tol: Any, aim: Any, max_iter: Any,
) -> Any:  # fmt: skip
    n, p = X.shape
    options = Options(
        _as_rows(penalty_factor, p), _as_bounds(bounds, bool(positive), p), bool(fit_intercept), bool(standardize),
        np.float64(tol), np.float64(aim), _as_int(max_iter),
    )  # fmt: skip
    weights = _as_rows(sample_weight, n)
    flat_weights = weights.reshape(weights.size) if weights.size or len(weights) == 0 else np.full(1, np.nan)
    return _fit_arrays(
        (
            _as_dense(X),
            _as_dense(y),
            flat_weights,
            alphas,
            relative,
            np.float64(l1_ratio),
            options,
            _as_rows(coef_init, p),
        )
    )


@chosen_by
def _fields(models: Any) -> Any:
    if models.ndim == 1:
        return lambda m: (
            m[:-EXTRAS], m[INTERCEPT], m[GAP], int(m[ITERATIONS]), m[STATUS] == CONVERGED, m[OBJECTIVE], m[ALPHA],
            int(m[STATUS]),
        )  # fmt: skip
    return lambda m: (
        m[..., :-EXTRAS].copy(), m[..., INTERCEPT].copy(), m[..., GAP].copy(), m[..., ITERATIONS].astype(np.int64),
        m[..., STATUS] == CONVERGED, m[..., OBJECTIVE].copy(), m[..., ALPHA].copy(), m[..., STATUS].astype(np.int64),
    )  # fmt: skip


@chosen_by
def _without_target_axis(models: Any, y: Any) -> Any:
    return (lambda models, y: models[0]) if y.ndim == 1 else lambda models, y: models


@chosen_by
def _one_alpha(models: Any) -> Any:
    return (lambda models: models[0]) if models.ndim == 2 else lambda models: models[:, 0]


def _require_matrix(X: Any) -> None:
    if not isinstance(X, types.Array) or X.ndim != 2:
        raise TypingError("In compiled code, X must be a dense 2-D array.")


def _fit(
    X: Any, y: Any, alpha: Any, l1_ratio: Any = 0.5, coef_init: Any = None, sample_weight: Any = None,
    fit_intercept: Any = True, standardize: Any = False, penalty_factor: Any = None, bounds: Any = None,
    positive: Any = False, tol: Any = DEFAULT_TOL, max_iter: Any = DEFAULT_MAX_ITER, n_jobs: Any = None,
    progress: Any = None,
) -> Any:  # fmt: skip
    alphas = _as_rows(alpha, 1)
    models = _solve(
        X, y, alphas.reshape((alphas.size, 1)), False, l1_ratio, coef_init, sample_weight, fit_intercept, standardize,
        penalty_factor, bounds, positive, tol, tol * POLISH, max_iter,
    )  # fmt: skip
    f = _fields(_one_alpha(_without_target_axis(models, y)))
    return CompiledFit(f[0], f[1], f[2], f[3], f[4], f[5], f[6], np.float64(l1_ratio), f[7])


def _fit_path(
    X: Any, y: Any, alphas: Any = 100, l1_ratio: Any = 0.5, eps: Any = 1e-3, coef_init: Any = None,
    sample_weight: Any = None, fit_intercept: Any = True, standardize: Any = False, penalty_factor: Any = None,
    bounds: Any = None, positive: Any = False, tol: Any = DEFAULT_TOL, max_iter: Any = DEFAULT_MAX_ITER,
    n_jobs: Any = None, progress: Any = None,
) -> Any:  # fmt: skip
    grid, relative = _as_grid(alphas, eps)
    models = _solve(
        X, y, grid, relative, l1_ratio, coef_init, sample_weight, fit_intercept, standardize, penalty_factor, bounds,
        positive, tol, tol, max_iter,
    )  # fmt: skip
    f = _fields(_without_target_axis(models, y))
    return CompiledPath(f[0], f[1], f[2], f[3], f[4], f[5], f[6], np.float64(l1_ratio), f[7])


def _descend(
    X: Any, y: Any, alpha1: Any = 0.1, alpha2: Any = 0.1, learning_rate: Any = 0.01, max_iter: Any = 1000,
    tol: Any = 1e-4, n_jobs: Any = None, progress: Any = None,
) -> Any:  # fmt: skip
    rule = Rule(np.float64(alpha1), np.float64(alpha2), np.float64(learning_rate), _as_int(max_iter), np.float64(tol))
    return _descend_arrays((_as_dense(X), _as_dense(y), rule))


def _register(function: Any, body: Any) -> None:
    @overload(function, strict=False)
    def choose(X: Any, *arguments: Any, **keywords: Any) -> Any:
        _require_matrix(X)
        return body


_register(fit, _fit)
_register(fit_path, _fit_path)
_register(elastic_net_gradient_descent, _descend)
