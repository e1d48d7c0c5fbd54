"""The penalty and the keyword options."""

import numbers
from typing import Any

import numpy as np

from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.penalty import Options
from fastenet._runtime.limits import require_memory

from .numbers import Names, library_of, read_count, read_flag, read_floats, read_positive, read_real

DEFAULT_TOL = 1e-6
DEFAULT_MAX_ITER = 100_000
ABSENT = np.empty((0, 0))


def list_some(labels: Any) -> str:
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    return ", ".join(map(repr, labels[:10])) + (f" and {len(labels) - 10} more" if len(labels) > 10 else "")


def is_labelled(value: Any) -> bool:
    return isinstance(value, dict) or (library_of(value) == "pandas" and hasattr(value, "iloc"))


def match_labels(value: Any, labels: list[Any], name: str, kind: str, default: float | None) -> Array:
    """A dict or a Series as an array in the order of `labels`, which may repeat."""
    given = dict(value.items())
    if len(given) != len(value):
        raise ValueError(f"{name} names some {kind} more than once.")
    known = set(labels)
    if unknown := [key for key in given if key not in known]:
        raise ValueError(f"{name} names {list_some(unknown)}, and there is no such {kind}.")
    if default is None and len(given) < len(known):
        raise ValueError(f"{name} has no value for {kind} {list_some(known - given.keys())}.")
    values = (given.get(label) for label in labels)
    return read_floats([default if value is None else value for value in values], name)


def read_per_feature(
    value: Any, name: str, features: int, names: Names, default: float, leading: tuple[int, ...] = (),
    target_names: Names = None,
) -> Array:  # fmt: skip
    """An array of shape (features,) or (*leading, features). Labels that are left out get `default`."""
    if is_labelled(value):
        labels = names or list(range(features))
        if getattr(value, "ndim", 1) == 2:
            if target_names and value.index.is_unique and set(value.index) == set(target_names):
                value = value.loc[target_names]
            value = [match_labels(row, labels, name, "column", default) for _, row in value.iterrows()]
        else:
            value = match_labels(value, labels, name, "column of X", default)
    values = read_floats(value, name)
    if values.ndim == 0:
        return np.full(features, values)
    if values.shape not in ((features,), (*leading, features)):
        shapes = f"({features},)" + (f" or {(*leading, features)}" if leading else "")
        raise ValueError(f"{name} has shape {values.shape}, but needs a value for each column of X: {shapes}.")
    return values


def _read_bounds(bounds: Any, positive: bool, features: int, names: Names) -> Array:
    if bounds is None:
        bounds = None, None
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper), each None, a number or one value per column.")
    lower, upper = (
        read_per_feature(open_end if side is None else _fill_none(side, open_end), "bounds", features, names, open_end)
        for side, open_end in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if positive:
        lower = np.maximum(lower, 0.0)
    valid = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
    if not valid.all():
        j = int(np.argmin(valid))
        raise ValueError(
            f"bounds leave no value for column {names[j] if names else j!r}: the lower bound is {lower[j]} "
            f"{'(with positive=True) ' * positive}and the upper is {upper[j]}."
        )
    return np.array([lower, upper])


def _fill_none(side: Any, open_end: float) -> Any:
    return [open_end if end is None else end for end in side] if isinstance(side, list | tuple) else side


def read_options(
    shape: Any, fit_intercept: Any, standardize: Any, penalty_factor: Any, bounds: Any, positive: Any,
    tol: Any, max_iter: Any, polish: float = 1.0,
) -> Options:  # fmt: skip
    """`shape` has `features`, `targets` and their names: it is a Data or a Moments."""
    factors = limits = ABSENT
    if positive is not False or bounds is not None:
        limits = _read_bounds(bounds, read_flag(positive, "positive"), shape.features, shape.feature_names)
    if penalty_factor is not None:
        factors = read_per_feature(
            penalty_factor, "penalty_factor", shape.features, shape.feature_names, 1.0, (shape.targets,),
            shape.target_names,
        ).reshape(-1, shape.features)  # fmt: skip
        if not factors.min() >= 0:
            raise ValueError(f"penalty_factor must not be negative or NaN, but holds {factors.min()}.")
        if len(limits) and np.any(np.isinf(factors) & ((limits[0] > 0) | (limits[1] < 0))):
            raise ValueError("penalty_factor=inf excludes a feature whose bounds do not allow 0.")
    tol = read_real(tol, "tol")
    intercept, standardize = read_flag(fit_intercept, "fit_intercept"), read_flag(standardize, "standardize")
    return tuple.__new__(
        Options, (factors, limits, intercept, standardize, tol, tol * polish, read_count(max_iter, "max_iter"))
    )


def read_running(n_jobs: Any, progress: Any) -> tuple[int | None, bool | None]:
    if n_jobs is not None:
        n_jobs = read_count(n_jobs, "n_jobs", -(2**31))
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0: give a number of threads, or None for all usable cores.")
    return n_jobs, None if progress is None else read_flag(progress, "progress")


def _read_penalties(value: Any, name: str) -> Array:
    values = read_floats(value, name)
    if values.size and not 0 <= values.min() <= values.max() < np.inf:
        bad = values[~((values >= 0) & (values < np.inf))].flat[0]
        raise ValueError(f"{name} must be finite and not negative, but holds {bad}.")
    return values


def read_alpha(alpha: Any, leading: tuple[int, ...], labels: Names = None, kind: str = "target") -> Any:
    """A number, or an array that broadcasts to the `leading` axes of the result."""
    if type(alpha) is float:
        return read_real(alpha, "alpha")
    if alpha is None:
        raise TypeError("alpha is missing: give the strength of the penalty, or let fit_cv choose it.")
    if isinstance(alpha, str):
        raise TypeError(f"alpha must be a number here, not {alpha!r}. fit_cv chooses it by cross-validation.")
    if isinstance(alpha, numbers.Real):
        return read_real(alpha, "alpha")
    if labels and is_labelled(alpha) and getattr(alpha, "ndim", 1) == 1:
        alpha = match_labels(alpha, labels, "alpha", kind, None)
    values = _read_penalties(alpha, "alpha")
    if values.shape != leading[: values.ndim]:
        wanted = f"or one for each model, with shape {leading}" if leading else "(fit_path takes several)"
        raise ValueError(f"alpha has shape {values.shape}, but must be a number {wanted}.")
    return values.reshape(values.shape + (1,) * (len(leading) - values.ndim)) if values.ndim else float(values)


def read_grid(alphas: Any, eps: Any, targets: int) -> tuple[Array, bool]:
    """The alphas as (targets, a), and whether they are fractions of an automatic grid's top."""
    eps = read_positive(eps, "eps", 1.0)
    if isinstance(alphas, numbers.Integral):
        count = read_count(alphas, "alphas")
        require_memory(64.0 * count * targets, f"a grid of {count:,} alphas")
        grid, relative = eps ** (np.arange(count) / max(count - 1, 1)), True
    else:
        grid, relative = _read_penalties(alphas, "alphas"), False
        if grid.size == 0 or grid.ndim == 0 or grid.shape[:-1] not in ((), (targets,)):
            raise ValueError(
                f"alphas must be a whole-number count, a list of values, or a list for each of the {targets} "
                f"targets, but has shape {grid.shape}."
            )
    return grid.reshape(1, -1) if targets == 1 else np.broadcast_to(grid, (targets, grid.shape[-1])), relative


def read_ratios(l1_ratio: Any) -> tuple[list[float], bool]:
    """The values, and whether they were given as a list."""
    if np.ndim(l1_ratio) == 0:
        return [read_real(l1_ratio, "l1_ratio", 0.0, 1.0)], False
    if len(l1_ratio) == 0:
        raise ValueError("l1_ratio is an empty list.")
    return [read_real(ratio, "l1_ratio", 0.0, 1.0) for ratio in l1_ratio], True


def read_start(coef_init: Any, shape: Any, leading: tuple[int, ...]) -> Array | None:
    if coef_init is None:
        return None
    start = read_per_feature(coef_init, "coef_init", shape.features, shape.feature_names, 0.0, leading)
    if not np.abs(start).max() < 1e100:
        raise ValueError("coef_init holds NaN, infinity or a huge value.")
    return start


def read_starts(coef_init: Any, shape: Any, leading: tuple[int, ...]) -> Array | None:
    """For many problems: an array that broadcasts to (problems, targets, features)."""
    start = read_start(coef_init, shape, leading)
    return start if start is None or start.ndim == 1 else start.reshape(leading[0], shape.targets, -1)


def for_target(options: Options, t: int) -> Options:
    return options._replace(factors=options.factors[t : t + 1]) if len(options.factors) > 1 else options
