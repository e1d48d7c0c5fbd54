"""Group labels, and matching a new frame's columns to those that were fitted."""

from typing import Any

import numpy as np

from fastenet._kernels.machine.vectors import Array

from .data import read_matrix
from .numbers import Names, library_of
from .options import list_some


def read_groups(groups: Any, rows: int) -> tuple[Array, Array]:
    """The sorted labels, and each row's position among them."""
    if groups is None or isinstance(groups, str):
        raise TypeError("groups must hold a label for each row, such as a frame's column (not its name).")
    if np.shape(groups) != (rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {rows} rows: give one label a row.")
    library = library_of(groups)
    if library == "pandas" and not (isinstance(groups.dtype, np.dtype) and groups.dtype.kind in "iu"):
        codes, distinct = groups.factorize()  # hashing is far quicker than sorting every label
        _refuse_missing(codes < 0)
        labels, ranks = _sorted_labels(np.asarray(distinct))
        return labels, ranks[codes]
    if library == "polars":
        _refuse_missing(groups.is_null().to_numpy())
        if not groups.dtype.is_numeric():
            distinct = groups.unique()
            labels, ranks = _sorted_labels(distinct.to_numpy())
            return labels, groups.replace_strict(distinct, ranks).to_numpy().astype(np.int64)
    values = np.asarray(groups)
    if values.dtype.kind == "U" and not isinstance(groups, np.ndarray):
        values = np.array(groups, dtype=object)  # or 1 and "1" would become the same label
    if values.dtype.kind == "O":
        seen: dict[Any, int] = {}
        codes = np.fromiter((seen.setdefault(label, len(seen)) for label in values), np.int64, rows)
        missing = [label is None or (label != label) is not False for label in map(_plain, seen)]
        _refuse_missing(np.array(missing, bool)[codes])
        labels, ranks = _sorted_labels(np.fromiter(seen, object, len(seen)))
        return labels, ranks[codes]
    if values.dtype.kind in "iu" and rows and 0 <= values.min() <= values.max() < 4 * rows:
        indices = values.astype(np.int64, copy=False)
        present = np.bincount(indices) > 0
        codes = indices if present.all() else (np.cumsum(present) - 1)[indices]
        return np.flatnonzero(present).astype(values.dtype), np.require(codes, requirements=("C", "W", "A"))
    _refuse_missing(values != values)
    return _sorted_labels(values)


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _refuse_missing(missing: Array) -> None:
    if missing.any():
        raise ValueError(f"groups has a missing label at row {np.argmax(missing)}. Drop or fill such rows first.")


def _sorted_labels(values: Array) -> tuple[Array, Array]:
    try:
        return np.unique(values, return_inverse=True)
    except TypeError as error:
        raise TypeError("groups mixes labels that cannot be sorted together, such as text and numbers.") from error


def read_new_rows(
    X: Any, features: int, fitted: Names, name: str = "X", one_model: bool = False
) -> tuple[Any, Array | None]:
    """X for prediction and, if its columns are the fitted ones in another order, which each of them is."""
    X, names = read_matrix(X, name, allow_no_rows=True, for_fitting=False, one_model=one_model)
    if names and fitted and names != fitted:
        position = {label: j for j, label in enumerate(fitted)}
        given = set(names)
        missing, extra = [n for n in fitted if n not in given], [n for n in names if n not in position]
        if missing or extra:
            parts = [f"{what} {list_some(ones)}" for what, ones in (("lacks", missing), ("also has", extra)) if ones]
            raise ValueError(f"{name} has other columns than were fitted: it {' and '.join(parts)}.")
        if len(position) < len(fitted) or len(given) < len(names):
            raise ValueError(f"{name} has repeated column names, so they must come in the order that was fitted.")
        return X, np.array([position[label] for label in names])
    if X.shape[1] != features:
        raise ValueError(f"{name} has {X.shape[1]} columns, but the model was fitted on {features}.")
    return X, None
