"""Arrays of numbers, and their column names, from lists, NumPy, pandas and Polars."""

import numbers
from typing import Any

import numpy as np
lazy import polars as pl

from fastenet._errors import NotNumericError
from fastenet._kernels.machine.vectors import Array
from fastenet._runtime.job import Job

FLOAT64, FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)
Names = list[Any] | None
_WORTH_THREADS, _SECONDS_PER_VALUE = 2**18, 1e-9  # of a conversion

_ADVICE = {
    "text": "Convert it to numbers or one-hot encode it (OneHotEncoder, or get_dummies), or drop it.",
    "categorical": "One-hot encode it (OneHotEncoder, or get_dummies), or drop it.",
    "date or time": "Convert it to a number, such as days since some start, or drop it.",
    "complex": "Complex data not supported: give the real and imaginary parts as separate columns.",
}
_KINDS = {"U": "text", "S": "text", "T": "text", "M": "date or time", "m": "date or time", "c": "complex"}


def library_of(value: Any) -> str:
    """The package that a value's class, or its nearest base from a known one, comes from. Imports nothing."""
    for kind in type(value).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("pandas", "polars", "scipy", "dask", "pyarrow"):
            return package
    return ""


def _refuse(where: str, kind: str) -> NotNumericError:
    advice = _ADVICE.get(kind, "The argument must be neither a string nor an object, but numbers.")
    return NotNumericError(f"{where} holds {kind} values, not real numbers. {advice}")


def _from_objects(values: Array, where: str) -> Array:
    kinds = set(map(type, values.flat))
    missing = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType")}
    for kind in kinds - missing:
        if issubclass(kind, str | bytes):
            cause = "text"
        elif issubclass(kind, complex | np.complexfloating):
            cause = "complex"
        elif "date" in kind.__name__.lower() or "time" in kind.__name__.lower():
            cause = "date or time"
        elif issubclass(kind, numbers.Number | np.bool_):
            continue
        else:
            cause = kind.__name__
        if values.ndim == 2:
            column = next(i for i, value in enumerate(values.flat) if type(value) is kind) % values.shape[1]
            where = f"{where} column {column}"
        raise _refuse(where, cause)
    if missing:
        values = np.array([np.nan if type(v) in missing else v for v in values.flat]).reshape(values.shape)
    return values.astype(FLOAT64)


def _from_pandas(table: Any, name: str) -> tuple[Array, Names]:
    dtypes = [table.dtype] if table.ndim == 1 else table.dtypes.tolist()
    distinct = set(dtypes)
    if any(dtype.kind not in "fiub" for dtype in distinct):
        for position, dtype in enumerate(dtypes):
            where = f"{name} column {table.columns[position]!r}" if table.ndim == 2 else name
            if dtype.name == "category" or dtype.name.startswith("dictionary"):
                raise _refuse(where, "categorical")
            if dtype.kind in _KINDS:
                raise _refuse(where, _KINDS[dtype.kind])
            if dtype.kind not in "fiub":
                _from_objects((table.iloc[:, position] if table.ndim == 2 else table).to_numpy(dtype=object), where)
    if distinct in ({FLOAT64}, {FLOAT32}):
        values = table.to_numpy()
    else:
        nullable = any(not isinstance(dtype, np.dtype) or dtype.kind == "O" for dtype in distinct)
        values = _column_by_column(table) if nullable else table.to_numpy(dtype=FLOAT64)
    return values, table.columns.tolist() if table.ndim == 2 else None if table.name is None else [table.name]


def _column_by_column(table: Any) -> Array:
    values = np.empty(table.shape, order="F")
    columns = [(None, table)] if table.ndim == 1 else table.items()
    for place, (_, column) in zip(np.atleast_2d(values.T), columns, strict=True):
        place[:] = column.to_numpy(dtype=FLOAT64, na_value=np.nan)
    return values


def _from_polars(table: Any, name: str) -> tuple[Array, Names]:
    if isinstance(table, pl.LazyFrame):
        raise TypeError(f"{name} is a Polars LazyFrame: call .collect(), or stream it with Moments.from_chunks.")
    is_series = isinstance(table, pl.Series)
    names, dtypes = ([table.name], [table.dtype]) if is_series else (table.columns, table.dtypes)
    distinct = {type(dtype) for dtype in dtypes}
    for dtype in distinct:
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            kinds: Any = {pl.String: "text", pl.Categorical: "categorical", pl.Enum: "categorical"}
            column = names[list(map(type, dtypes)).index(dtype)]
            kind = "date or time" if dtype.is_temporal() else kinds.get(dtype, str(dtype))
            raise _refuse(name if is_series else f"{name} column {column!r}", kind)
    if distinct not in ({pl.Float32}, {pl.Float64}):
        table = table.cast(pl.Float64)
    return table.to_numpy(), None if names == [""] else names


def _converted(values: Array, dtype: Any, n_jobs: int | None) -> Array:
    if values.size < _WORTH_THREADS:
        return values.astype(dtype)
    result, job = np.empty_like(values, dtype), Job(n_jobs)
    source, target = (values, result) if result.flags.c_contiguous else (values.T, result.T)
    spans = job.ranges(len(source), values.size * _SECONDS_PER_VALUE)
    job.map(lambda span: np.copyto(target[slice(*span)], source[slice(*span)]), spans)
    return result


def read_numbers(value: Any, name: str, n_jobs: int | None = 1) -> tuple[Array, Names]:
    """A contiguous float32 or float64 array, copied only if it must be. Missing values become NaN."""
    names = None
    if type(value) is not np.ndarray:
        library = library_of(value)
        if library == "pandas" and hasattr(value, "iloc"):
            value, names = _from_pandas(value, name)
        elif library == "pyarrow" and hasattr(value, "column_names"):
            value, names = _from_pandas(value.to_pandas(), name)
        elif library == "polars":
            value, names = _from_polars(value, name)
        elif library == "scipy":
            value = value.toarray()
        elif isinstance(value, np.ma.MaskedArray):
            value = np.where(np.ma.getmaskarray(value), np.nan, read_numbers(value.data, name)[0])
        elif value is None or isinstance(value, str | bytes | dict | set):
            raise TypeError(f"{name} must be an array, a list or a frame of numbers, not {type(value).__name__}.")
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} has rows of different lengths.") from error
        value = np.array(value, dtype=object) if array.dtype.kind in "US" else array
    dtype, flags = value.dtype, value.flags
    if dtype is not FLOAT64 and dtype is not FLOAT32:
        if dtype.kind == "O":
            return _from_objects(value, name), names
        if dtype.kind not in "fiub":
            raise _refuse(name, _KINDS.get(dtype.kind, str(dtype)))
        # float32 holds every value of two bytes exactly.
        dtype = FLOAT32 if dtype.itemsize <= 2 or (dtype.kind, dtype.itemsize) == ("f", 4) else FLOAT64
    is_ready = flags.forc and flags.aligned and value.dtype == dtype
    return value if is_ready else _converted(value, dtype, n_jobs), names


def read_floats(value: Any, name: str) -> Array:
    """A small argument, as a new float64 array."""
    return np.array(read_numbers(value, name)[0], dtype=FLOAT64, order="C")


def read_real(value: Any, name: str, low: float = 0.0, high: float = np.inf) -> float:
    """A finite number in [low, high]."""
    if type(value) is not float:
        if not isinstance(value, numbers.Real) and not (isinstance(value, np.ndarray) and value.ndim == 0):
            raise TypeError(f"{name} must be a number, not {type(value).__name__}.")
        value = float(value)
    if not low <= value <= high or value == np.inf:
        allowed = f"between {low:g} and {high:g}" if high < np.inf else "finite and not negative"
        raise ValueError(f"{name} must be {allowed}, but is {value}.")
    return value


def read_positive(value: Any, name: str, high: float = np.inf) -> float:
    if (value := read_real(value, name, 0.0, high)) == 0:
        raise ValueError(f"{name} must be positive, but is 0.")
    return value


def read_count(value: Any, name: str, low: int = 1) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a whole number, not {type(value).__name__}.")
        if not float(value).is_integer():
            raise NotNumericError(f"{name} must be a whole number, but is {value}.")
        value = int(float(value))
    if value < low:
        raise ValueError(f"{name} must be at least {low}, but is {value}.")
    return min(value, 2**62)


def read_flag(value: Any, name: str) -> bool:
    if value is True or value is False:
        return value
    if not isinstance(value, np.bool_ | numbers.Integral) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def read_choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
    return value
