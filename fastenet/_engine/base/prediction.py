"""X times coefficients, without copying X."""

from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from fastenet._inputs.data import IN_ORDER, Data, as_dense, as_sparse, bad_value_error, by_rows, find_bad_value
from fastenet._inputs.numbers import Names
from fastenet._kernels.data.predict import (
    predict_by_choice,
    predict_by_columns,
    predict_by_rows,
    predict_sparse_columns,
    predict_sparse_rows,
)
from fastenet._kernels.machine.vectors import Array
from fastenet._runtime.job import WORTH_A_THREAD, Job
from fastenet._runtime.limits import require_memory

from .models import dense
from .routes import READ_RATE, SMALL_WORKSPACE
from .sample import has_finite_squares


def refuse_if_bad(X: Any, names: Names, name: str = "X") -> None:
    if found := find_bad_value(X):
        row, column, cause = found
        raise bad_value_error(name, row, names[column] if names else column, cause)


def predict_each_row(X: Any, coef: Array, intercepts: Array, choices: Array = IN_ORDER) -> tuple[Array, bool]:
    """Row i by model choices[i], or every row by model 0. The flag is False if X may have a bad value."""
    rows, is_dense = X.shape[0], type(X) is np.ndarray
    out, coef = np.empty(rows), coef if coef.flags.carray else coef.copy()
    kernel: Any
    arguments: tuple[Any, ...]
    if len(choices):
        kernel, arguments = predict_by_choice, (by_rows(X), coef, intercepts.copy(), choices, out)
    elif is_dense:
        kernel = predict_by_columns if X.strides[0] == X.itemsize < X.strides[1] else predict_by_rows
        arguments = as_dense(X), coef, intercepts[0], out
    elif X.format == "csr":
        kernel, arguments = predict_sparse_rows, (as_sparse(X), coef, intercepts[0], out)
    else:
        return out, predict_sparse_columns(as_sparse(X), coef, intercepts[0], out)
    seconds = (X.size if is_dense else 4 * X.nnz) / READ_RATE
    if seconds < 2 * WORTH_A_THREAD:
        return out, kernel(*arguments, 0, rows)
    job = Job()
    return out, all(job.map(lambda span: kernel(*arguments, *span), job.ranges(rows, seconds, 4)))


def predict_all(X: Any, coef: Any, intercepts: Array, names: Names) -> Array:
    """Every row by every model: (rows, models). `coef` may be sparse. For one model, X may be read in place."""
    rows, is_dense = X.shape[0], type(X) is np.ndarray
    if len(intercepts) == 1:
        out, is_sound = predict_each_row(X, dense(coef), intercepts)
        if not is_sound:
            refuse_if_bad(X, names)
        return out[:, None]
    require_memory(8.0 * rows * len(intercepts), f"The predictions of {len(intercepts):,} models")
    if not has_finite_squares(X if is_dense else X.data, Job()):
        refuse_if_bad(X, names)
    if type(coef) is not np.ndarray:
        used = np.flatnonzero(np.bincount(coef.indices, minlength=X.shape[1]))
        X, coef = X[:, used], coef[:, used].toarray()
    if not is_dense:
        out = X @ coef.T
    elif X.itemsize == 8:
        out = X @ np.ascontiguousarray(coef).T
    else:  # NumPy would convert all of X at once
        out, step = np.empty((rows, len(coef))), max(1, SMALL_WORKSPACE // 8 // max(X.shape[1], 1))
        for first in range(0, rows, step):
            np.matmul(X[first : first + step].astype(np.float64), coef.T, out=out[first : first + step])
    out += intercepts
    return out


def predict_rows(data: Data, rows: Array, coef: Any) -> Array:
    """X[rows] coef', from the columns in use alone, and without BLAS, whose threads would compete with ours."""
    if not data.is_dense and type(coef) is np.ndarray:
        return data.csr[rows] @ coef.T
    coef = csr_array(coef)
    used = np.flatnonzero(np.bincount(coef.indices, minlength=data.features))
    if not data.is_dense:
        return data.csr[rows][:, used] @ coef[:, used].T.toarray("C")
    step, coef = max(1, SMALL_WORKSPACE // 8 // max(len(used), 1)), coef[:, used]
    blocks = (data.X[np.ix_(rows[first : first + step], used)] for first in range(0, len(rows), step))
    return np.vstack([(coef @ block.T).T for block in blocks])


def predict_chosen(X: Any, coef: Any, intercepts: Array, choices: Array) -> Array:
    """Row i by the models of problem choices[i]: (rows, targets). `intercepts` is (problems, targets)."""
    count, targets = intercepts.shape
    out = np.empty((len(choices), targets))
    step = count if type(coef) is np.ndarray else max(1, SMALL_WORKSPACE // (targets * coef.shape[1]))
    for first in range(0, count if len(choices) else 0, step):
        rows: Any = slice(None) if step >= count else np.flatnonzero((first <= choices) & (choices < first + step))
        some, own = coef[first * targets : (first + step) * targets], choices[rows] - first
        some, values = dense(some), X if step >= count else X[rows]
        for t in range(targets if len(own) else 0):
            out[rows, t] = predict_each_row(values, some[t::targets], intercepts[first : first + step, t], own)[0]
    return out
