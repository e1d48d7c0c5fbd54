"""From the engine's models to a result, and from their statuses to advice."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fastenet._engine.base.models import Models
from fastenet._errors import ConvergenceWarning
from fastenet._inputs.data import OVERFLOW
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import EXTRAS, GAP, INTERCEPT, ITERATIONS, OBJECTIVE, STATUS
from fastenet._kernels.solver.penalty import Options
from fastenet._kernels.solver.solve import BAD_INPUT, CONVERGED, ITERATION_LIMIT
from fastenet._results.base import Result, compacted

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


def warn(message: str, category: type[Warning]) -> None:
    """Blame the line that called fastenet."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))


def check_convergence(extras: Array, options: Options, hidden_failures: bool = False) -> None:
    """One warning for all the models that did not converge. `hidden_failures` are those of folds."""
    if not (hidden_failures or np.count_nonzero(extras[:, STATUS])):
        return
    failed = extras[extras[:, STATUS] != CONVERGED]
    if np.any(failed[:, STATUS] == BAD_INPUT):
        raise ValueError(OVERFLOW)
    subject = "The model" if len(extras) == 1 else f"{len(failed):,} of {len(extras):,} models"
    if len(failed) == 0:
        subject = "Some cross-validation folds"
    message = f"{subject} did not converge to tol={options.tol:g}"
    message += f" (largest gap {failed[:, GAP].max():.1e}; see `converged` and `gap`)." if len(failed) else "."
    if len(failed) == 0 or np.any(failed[:, STATUS] == ITERATION_LIMIT):
        message += f" Raise max_iter (now {options.max_iter:,}) or tol."
    if np.any(failed[:, STATUS] > ITERATION_LIMIT):
        message += (
            " Some columns are too nearly dependent for so weak a penalty. Raise alpha, drop or orthogonalise such"
            " columns, or, in place of Moments or Dask, pass the rows as an array."
        )
    warn(message, ConvergenceWarning)


def target_axis(shape: Any) -> dict[str, int]:
    return {"target": shape.targets} if shape.has_target_axis else {}


def shaped(values: Any, axes: dict[str, int]) -> Any:
    """An array with these axes, or a Python number if there are none."""
    values = np.array(values)
    return values.reshape(tuple(axes.values())) if axes else values.item()


def wrap[R: Result](kind: type[R], models: Models, axes: dict[str, int], names: Any, **fields: Any) -> R:
    result, shape = kind(), tuple(axes.values())
    if axes:
        columns = models.extras.T.copy().reshape(EXTRAS, *shape)
        n_iter = columns[ITERATIONS].astype(np.int64)
    else:
        columns = models.extras[0].tolist()
        n_iter = int(columns[ITERATIONS])
    vars(result).update(
        _coef=compacted(models.coef),
        intercept=columns[INTERCEPT],
        objective=columns[OBJECTIVE],
        gap=columns[GAP],
        n_iter=n_iter,
        converged=columns[STATUS] == CONVERGED,
        feature_names=names.feature_names,
        target_names=names.target_names,
        axes=tuple(axes),
    )
    vars(result).update(fields)
    return result
