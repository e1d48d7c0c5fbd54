"""SciPy's sparse formats. Their structure is checked before SciPy or a kernel follows any index."""

from typing import Any

import numpy as np

from .._kernels.vectors import Array
from .numbers import read_numbers


def _within(indices: Array, size: int) -> bool:
    # Seen as unsigned, a negative index is a huge one.
    return indices.dtype.kind in "iu" and indices.view(f"u{indices.itemsize}").max(initial=0) < max(size, 1)


def _is_well_formed(X: Any) -> bool:
    if X.format == "coo":
        pairs = zip((X.row, X.col), X.shape, strict=True)
        return all(index.shape == X.data.shape and _within(index, size) for index, size in pairs)
    rows, columns = np.floor_divide(X.shape, X.blocksize) if X.format == "bsr" else X.shape
    lines, length = (columns, rows) if X.format == "csc" else (rows, columns)
    starts = X.indptr
    return (
        starts.shape == (lines + 1,)
        and starts[0] == 0
        and starts.dtype.kind in "iu"
        and starts[-1] <= min(len(X.indices), len(X.data))
        and not np.count_nonzero(starts[1:] < starts[:-1])
        and _within(X.indices[: starts[-1]], length)
    )


def _is_canonical(X: Any) -> bool:
    """Whether the indices rise within each line. SciPy's own test takes twice as long."""
    falls = np.empty(len(X.indices) + 1, bool)
    np.less_equal(X.indices[1:], X.indices[:-1], out=falls[1:-1])
    falls[X.indptr] = False
    return not falls.any()


def read_sparse(X: Any, name: str, for_fitting: bool = True) -> Any:
    """A CSR or CSC matrix. For fitting it is float64, without duplicates, and shares what memory it can."""
    from scipy import sparse

    if max(X.shape) >= 2**31:
        raise ValueError(f"{name} has shape {X.shape}, and a sparse matrix is limited to 2^31 - 1 rows or columns.")
    if X.format == "lil" and list(map(len, X.rows)) != list(map(len, X.data)):
        raise ValueError(f"{name} is a malformed sparse matrix: its rows and data differ in length.")
    if X.format not in ("csr", "csc", "coo", "bsr"):
        X = X.tocsr()
    if not _is_well_formed(X):
        raise ValueError(f"{name} is a malformed sparse matrix: its index arrays do not fit its shape {X.shape}.")
    if X.format in ("coo", "bsr"):
        X = X.tocsr()
    if not for_fitting and X.dtype.kind == "f":
        return X
    stored = X.indptr[-1]
    values = read_numbers(X.data[:stored], name)[0].astype(np.float64, copy=False)
    build = sparse.csr_array if X.format == "csr" else sparse.csc_array
    X = build((values, np.ascontiguousarray(X.indices[:stored]), X.indptr), shape=X.shape)
    if not _is_canonical(X):
        X = X.copy()
        X.sum_duplicates()
    return X
