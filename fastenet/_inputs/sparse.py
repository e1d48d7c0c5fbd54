"""SciPy's sparse formats. Their structure is checked before SciPy or a kernel follows any index."""

from typing import Any

import numpy as np
lazy from scipy import sparse

from fastenet._kernels.data.compressed import inspect_indices
from fastenet._kernels.machine.vectors import Array

from .numbers import read_numbers


def _unsigned(indices: Array) -> Array:
    """A negative index is then a huge one."""
    view = np.ascontiguousarray(indices).view(f"u{indices.itemsize}")
    view.setflags(write=False)
    return view


def _require_structure(is_sound: Any, X: Any, name: str) -> None:
    if not is_sound:
        raise ValueError(f"{name} is a malformed sparse matrix: its index arrays do not fit its shape {X.shape}.")


def _check_coordinates(X: Any, name: str) -> None:
    for index, size in zip((X.row, X.col), X.shape, strict=True):
        _require_structure(index.shape == X.data.shape and index.dtype.kind in "iu", X, name)
        _require_structure(_unsigned(index).max(initial=0) < max(size, 1), X, name)


def _check_lines(X: Any, name: str, for_fitting: bool) -> bool:
    """Returns, for fitting, whether the indices rise within each line."""
    rows, columns = np.floor_divide(X.shape, X.blocksize) if X.format == "bsr" else X.shape
    lines, length = (columns, rows) if X.format == "csc" else (rows, columns)
    starts, indices = X.indptr, X.indices
    is_sound = (
        starts.shape == (lines + 1,)
        and starts.dtype.kind in "iu"
        and indices.dtype.kind in "iu"
        and starts[0] == 0
        and starts[-1] <= min(len(indices), len(X.data))
        and not np.count_nonzero(starts[1:] < starts[:-1])
    )
    _require_structure(is_sound, X, name)
    if starts[-1] == 0:
        return True
    edges = starts if for_fitting else starts[:1]
    largest, rises = inspect_indices(_unsigned(indices[: starts[-1]]), edges.astype(np.int64))
    _require_structure(largest < length, X, name)
    return rises


def read_sparse(X: Any, name: str, for_fitting: bool = True) -> Any:
    """A CSR or CSC matrix. For fitting it is float64, without duplicates, and shares what memory it can."""
    if max(X.shape) >= 2**31:
        raise ValueError(f"{name} has shape {X.shape}, and a sparse matrix is limited to 2^31 - 1 rows or columns.")
    if X.format == "lil" and list(map(len, X.rows)) != list(map(len, X.data)):
        raise ValueError(f"{name} is a malformed sparse matrix: its rows and data differ in length.")
    if X.format == "coo":
        _check_coordinates(X, name)
    elif X.format == "bsr":
        _check_lines(X, name, False)
    X = X if X.format == "csc" else X.tocsr()
    is_canonical = _check_lines(X, name, for_fitting)
    if not for_fitting and X.dtype.kind == "f":
        return X
    stored = X.indptr[-1]
    values = read_numbers(X.data[:stored], name)[0].astype(np.float64, copy=False)
    build = sparse.csr_array if X.format == "csr" else sparse.csc_array
    X = build((values, np.ascontiguousarray(X.indices[:stored]), X.indptr), shape=X.shape)
    if not is_canonical:
        X = X.copy()
        X.sum_duplicates()
    return X
