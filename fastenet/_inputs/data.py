"""X, y and the row weights, checked against each other and described for the kernels."""

import copy
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastenet._kernels.data.storage import Dense, Sparse
from fastenet._kernels.machine.vectors import Array
from fastenet._runtime.job import Job
from fastenet._runtime.limits import require_memory

from .numbers import FLOAT32, FLOAT64, Names, library_of, read_floats, read_numbers
from .sparse import read_sparse
from .transposing import to_columns, to_rows


def frozen(array: Array) -> Array:
    """A flat, read-only view. Kernels are compiled for these alone, and so cannot change a user's data."""
    flat = array.ravel("K")
    flat.setflags(write=False)
    return flat


_NO_DOUBLES, _NO_SINGLES = frozen(np.empty(0)), frozen(np.empty(0, np.float32))
OVERFLOW = "The objective overflows: X, y, sample_weight, the penalty or a bound is too large."
FAINT = 1e-140  # a value whose square is near underflow
_GLIMPSE = 24  # values that Python reads before NumPy could start
_WORTH_A_KERNEL = 2**16  # values
UNWEIGHTED = np.empty(0)
IN_ORDER = np.empty(0, np.int64)


def as_dense(array: Array) -> Dense:
    rows, columns = array.shape
    if array.flags.c_contiguous:
        row_step, column_step = columns, 1
    elif array.flags.f_contiguous:
        row_step, column_step = 1, rows
    else:
        row_step, column_step = (stride // array.itemsize for stride in array.strides)
        array = as_strided(array, ((rows - 1) * row_step + (columns - 1) * column_step + 1,), (array.itemsize,))
    if array.itemsize == 8:
        return tuple.__new__(Dense, (frozen(array), _NO_SINGLES, rows, columns, row_step, column_step))
    return Dense(_NO_DOUBLES, frozen(array), rows, columns, row_step, column_step)


def _is_readable_in_place(X: Any) -> bool:
    """For one model's predictions from a large array, a copy would be most of the work."""
    return (
        type(X) is np.ndarray
        and X.size > _WORTH_A_KERNEL
        and X.ndim == 2
        and X.dtype in (FLOAT64, FLOAT32, np.int64)
        and X.flags.aligned
        and all(stride > 0 and stride % X.itemsize == 0 for stride in X.strides)
    )


def as_sparse(matrix: Any) -> Sparse:
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return Sparse(
        frozen(matrix.data.astype(FLOAT64, copy=False)),
        frozen(indices),
        frozen(matrix.indptr.astype(np.int64)),
        *matrix.shape,
    )


def by_rows(X: Any, n_jobs: int | None = 1) -> Dense | Sparse:
    if type(X) is np.ndarray:
        return as_dense(X)
    return as_sparse(X) if X.format == "csr" else to_rows(as_sparse(X), Job(n_jobs))


def read_matrix(
    X: Any, name: str = "X", allow_no_rows: bool = False, for_fitting: bool = True, one_model: bool = False,
    n_jobs: int | None = 1,
) -> tuple[Any, Names]:  # fmt: skip
    """A dense or sparse matrix, and its column names. Its values are not looked at."""
    names = None
    if one_model and _is_readable_in_place(X):
        return X, names
    library = "" if type(X) is np.ndarray else library_of(X)
    if library == "pandas" and X.ndim == 2 and X.shape[1] and _all_sparse_around_zero(X):
        X, names, library = X.sparse.to_coo(), X.columns.tolist(), "scipy"
    if library != "scipy":
        X, names = read_numbers(X, name, n_jobs)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D (rows, columns), but is {X.ndim}-D with shape {X.shape}. Reshape your data: "
            f"{name}.reshape(-1, 1) for one column, or {name}.reshape(1, -1) for one row."
        )
    if X.shape[0] == 0 and not allow_no_rows:
        raise ValueError(f"{name} has no rows (shape={X.shape}).")
    if X.shape[1] == 0:
        raise ValueError(f"{name} has no columns: 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    return read_sparse(X, name, for_fitting) if library == "scipy" else X, names


def _all_sparse_around_zero(frame: Any) -> bool:
    return all(getattr(column.dtype, "fill_value", None) == 0 for _, column in frame.items())


def require_same_index(X: Any, other: Any, name: str) -> None:
    """Rows are paired by position. pandas would pair these by label, so either might be meant."""
    if library_of(X) == library_of(other) == "pandas" and hasattr(X, "iloc") and hasattr(other, "iloc"):
        ours, theirs = X.index, other.index
        if not ours.equals(theirs) and len(ours) == len(theirs) and ours.is_unique and ours.isin(theirs).all():
            raise ValueError(
                f"{name} has the index labels of X in another order. Pass {name}.loc[X.index] to pair rows by "
                f"label, or {name}.to_numpy() to pair them by position."
            )


def read_weights(sample_weight: Any, rows: int, is_part: bool = False) -> Array:
    weights = read_floats(sample_weight, "sample_weight")
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows: give one weight a row.")
    weights = weights.reshape(rows)
    if rows and not 0 <= weights.min() <= weights.max() < np.inf:
        row = np.argmin((weights >= 0) & (weights < np.inf))
        raise ValueError(f"sample_weight must be finite and not negative, but is {weights[row]} at row {row}.")
    if not (is_part or weights.any()):
        raise ValueError("sample_weight is zero for every row, which leaves nothing to fit.")
    if weights.any() and not 1e-60 < weights.max() < 1e60:
        if is_part:
            raise ValueError(
                f"sample_weight reaches {weights.max():g}, too far from 1 to be summed safely. Rescale it."
            )
        weights /= weights.max()  # only their ratios matter
    return weights


def find_bad_value(matrix: Any) -> tuple[int, int, str] | None:
    """The row, column and nature of the first value that is not finite or, failing that, is too large."""
    dense = isinstance(matrix, np.ndarray)
    values = matrix if dense else matrix.data[:, None]
    step = max(1, 2**18 // values.shape[1])
    for limit in (np.inf, np.sqrt(np.finfo(FLOAT64).max / max(values.size, 1) / 4)):
        for first in range(0, len(values), step):
            good = np.abs(values[first : first + step]) < np.float64(limit)
            if not good.all():
                row, column = np.argwhere(~good)[0]
                value = values[first + row, column]
                cause = "infinity" if np.isinf(value) else f"{value:g}, so large that sums of squares overflow,"
                cause = "NaN or a missing value" if np.isnan(value) else cause
                if dense:
                    return int(first + row), int(column), cause
                entries = matrix.tocoo()
                return int(entries.row[first + row]), int(entries.col[first + row]), cause
    return None


def bad_value_error(name: str, row: Any, column: Any, cause: str) -> ValueError:
    place = f"row {row}" if column is None else f"row {row}, column {column!r}"
    advice = "Rescale it." if "overflow" in cause else "Drop or impute such values first."
    return ValueError(f"{name} has {cause} at {place}. {advice}")


def refuse_faint(values: Array, name: str, axis: int | None) -> None:
    """Values that are all too small to square would be fitted as zeros. It reads only until it finds a larger one."""
    if (axis is None or values.shape[1] == 1) and max(map(abs, values.flat[:_GLIMPSE].tolist())) >= FAINT:
        return
    rows, tops = 1, np.zeros(1)
    while np.count_nonzero(tops < FAINT) and rows < 32 * len(values):
        tops, rows = np.maximum(values[:rows].max(axis), -values[:rows].min(axis)), 32 * rows
    if np.count_nonzero((tops > 0) & (tops < FAINT)):
        raise ValueError(f"{name} has values that are all under {FAINT:g}, so their squares underflow. Rescale it.")


class Data:
    """Values are not read here. The first pass of the real work finds bad ones, and then `refuse_values` is
    called to say where they are. A part, such as a chunk of a stream, may have no rows or no weight.
    """

    def __init__(
        self, X: Any, y: Any, sample_weight: Any = None, is_part: bool = False, check_weights: bool = True,
        n_jobs: int | None = 1,
    ) -> None:  # fmt: skip
        if type(X) is not np.ndarray:
            require_same_index(X, y, "y")
            require_same_index(X, sample_weight, "sample_weight")
        self.X, self.feature_names = read_matrix(X, "X", is_part, n_jobs=n_jobs)
        self.rows, self.features = self.X.shape
        self.is_dense, self._n_jobs = type(self.X) is np.ndarray, n_jobs
        if not self.is_dense:
            self._lock, self._forms = threading.Lock(), dict[str, Any]()
        if type(y) is not np.ndarray:
            if y is None:
                raise TypeError("y is missing: fitting requires y to be passed, but the target y is None.")
            if library_of(y) == "scipy":
                require_memory(8.0 * np.prod(y.shape, dtype=float), "y, as a dense array,")
                y = read_sparse(y, "y") if y.ndim == 2 else y
        Y, self.target_names = read_numbers(y, "y")
        self.has_target_axis = Y.ndim == 2
        if Y.ndim == 1:
            Y = Y[:, None]
        elif Y.ndim != 2 or Y.shape[1] == 0:
            raise ValueError(f"y must be 1-D, or 2-D with a column for each target, but has shape {Y.shape}.")
        if len(Y) != self.rows:
            raise ValueError(f"X has {self.rows} rows, but y has {len(Y)}: their lengths must be the same.")
        self.Y, self.targets = Y, Y.shape[1]
        if sample_weight is None:
            self.weights = UNWEIGHTED
        elif check_weights:
            self.weights = read_weights(sample_weight, self.rows, is_part)
        else:
            self.weights = read_floats(sample_weight, "sample_weight")

    def _converted(self, form: str, convert: Callable[[], Any]) -> Any:
        """Of sparse X. Threads wait for one copy, rather than make one each."""
        with self._lock:
            if form not in self._forms:
                self._forms[form] = convert()
        return self._forms[form]

    @cached_property
    def by_rows(self) -> Dense | Sparse:
        return as_dense(self.X) if self.is_dense else self._converted("rows", lambda: by_rows(self.X, self._n_jobs))

    @property
    def csr(self) -> Any:
        return self._converted("csr", self.X.tocsr)

    def by_columns(self, job: Job) -> Dense | Sparse:
        if self.is_dense:
            return self.by_rows
        X = self.X
        return self._converted("columns", lambda: as_sparse(X) if X.format == "csc" else to_columns(as_sparse(X), job))

    @cached_property
    def dense_targets(self) -> Dense:
        return as_dense(self.Y)

    def with_target(self, t: int) -> Data:
        if self.targets == 1:
            return self
        part = copy.copy(self)
        part.Y, part.targets = self.Y[:, t : t + 1].copy(), 1
        part.dense_targets = as_dense(part.Y)
        return part

    def copied(self) -> Data:
        """Without names, and safe from changes to the caller's arrays."""
        return Data(*copy.deepcopy((self.X, self.Y, self.weights if len(self.weights) else None)), n_jobs=self._n_jobs)

    def with_weights(self, weights: Array) -> Data:
        weighted = copy.copy(self)
        weighted.weights = weights
        return weighted

    @property
    def values(self) -> Array:
        return self.X if self.is_dense else self.X.data

    def unless_faint(self) -> Data:
        """For the exact solver, which works on squares."""
        if abs(self.Y.item(0)) < FAINT or self.targets > 1:
            refuse_faint(self.Y, "y", 0)
        if self.values.size and abs(self.values.item(0)) < FAINT:
            refuse_faint(self.values, "X", None)
        return self

    def first_bad_value(self) -> tuple[str, int, Any, str] | None:
        for name, matrix, names in (("X", self.X, self.feature_names), ("y", self.Y, self.target_names)):
            if found := find_bad_value(matrix):
                row, column, cause = found
                is_vector = name == "y" and not self.has_target_axis
                return name, row, None if is_vector else names[column] if names else column, cause
        return None

    def refuse_values(self) -> NoReturn:
        if found := self.first_bad_value():
            raise bad_value_error(*found)
        raise ValueError(OVERFLOW)
