"""The problems of `fit_batch`, stacked into slabs of rows that the compiled loop can take."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import vstack

from fastenet._kernels.machine.vectors import Array

from .data import Data
from .numbers import read_numbers

_SLAB_VALUES = 2**19
_OWN_SLAB = 2**17  # values, from which copying a problem costs more than a call of its own
_SPARSE_COPY = 8  # dense values that cost as much to copy as a sparse entry


class Slab(NamedTuple):
    problems: Array  # their positions in the batch
    offsets: Array  # where each one's rows start
    load: Callable[[], Data]  # it may copy, so a thread holds only one slab at a time


class Columns(NamedTuple):
    """What some problems have in common."""

    features: int
    feature_names: Any
    targets: int
    target_names: Any
    has_target_axis: bool


def _spans(sizes: Array) -> list[tuple[int, int]]:
    is_large = sizes >= _OWN_SLAB
    is_first = (np.diff((np.cumsum(sizes) - sizes) // _SLAB_VALUES, prepend=-1) > 0) | is_large | np.roll(is_large, 1)
    return list(pairwise([*np.flatnonzero(is_first).tolist(), len(sizes)]))


def _from_array(Xs: Array, ys: Any, weights: Any) -> dict[Any, tuple[Columns, list[Slab]]]:
    count, n, p = Xs.shape
    ys = read_numbers(ys, "ys")[0]
    if ys.shape[:2] != (count, n) or ys.ndim > 3:
        raise ValueError(f"Xs has shape {Xs.shape}, so ys must have shape {(count, n)}, but has {ys.shape}.")
    if n == 0 or p == 0:
        raise ValueError(f"Xs has no {'rows' if n == 0 else 'columns'} (shape={Xs.shape}).")
    if weights is not None:
        weights = read_numbers(weights, "sample_weight")[0]
        if weights.shape not in ((), (n,), (count, n)):
            raise ValueError(f"sample_weight has shape {weights.shape}, but must have {(count, n)} or {(n,)}.")
        weights = np.broadcast_to(weights, (count, n))

    def load(first: int, last: int) -> Data:
        rows = (last - first) * n
        own = None if weights is None else weights[first:last].ravel()
        return Data(Xs[first:last].reshape(rows, p), ys[first:last].reshape(rows, *ys.shape[2:]), own, True, False)

    offsets = np.arange(count + 1) * n
    is_ready = Xs.flags.c_contiguous and Xs.dtype in (np.float64, np.float32)
    spans = [(0, count)] if is_ready else _spans(np.full(count, n * p))
    slabs = [Slab(np.arange(a, b), offsets[: b - a + 1], partial(load, a, b)) for a, b in spans]
    return {None: (Columns(p, None, ys[0, 0].size, None, ys.ndim == 3), slabs)}


def _is_plain(X: Any, y: Any) -> bool:
    return (
        type(X) is type(y) is np.ndarray
        and X.ndim == 2
        and y.ndim == 1
        and X.dtype.kind == y.dtype.kind == "f"
        and len(X) == len(y)
        and X.size > 0
    )


def _stack(members: list[tuple[Any, Any, Any]]) -> Data:
    if len(members) == 1:
        return Data(*members[0], True, False)
    Xs, ys, weights = zip(*members, strict=True)
    X = np.concatenate(Xs) if type(Xs[0]) is np.ndarray else vstack(Xs, format="csr")
    return Data(X, np.concatenate(ys), None if weights[0] is None else np.concatenate(weights), True, False)


def _from_list(Xs: Any, ys: Any, weights: Any) -> dict[Any, tuple[Columns, list[Slab]]]:
    if weights is not None and np.isscalar(weights):
        weights = [weights] * len(Xs)
    for name, values in (("ys", ys), ("sample_weight", weights)):
        if values is not None and len(values) != len(Xs):
            raise ValueError(f"Xs has {len(Xs)} problems, but {name} has {len(values)}.")
    kinds: dict[Any, tuple[Columns, list[int], list[Any]]] = {}
    orders: dict[frozenset[Any], list[Any]] = {}  # the first order in which each set of names came
    for i, (X, y) in enumerate(zip(Xs, ys.to_numpy() if hasattr(ys, "columns") else ys, strict=True)):
        if weights is None and _is_plain(X, y):
            key, member = (X.shape[1], None, True), (X, y, None)
            columns = None if key in kinds else Columns(X.shape[1], None, 1, None, False)
        else:
            try:
                data = Data(X, y, None if weights is None else 1.0 if weights[i] is None else weights[i])
            except (ValueError, TypeError) as error:
                raise type(error)(f"Problem {i}: {error}") from None
            X, names = data.X, data.feature_names
            if (
                names
                and len(set(names)) == len(names)
                and (first := orders.setdefault(frozenset(names), names)) != names
            ):
                position = {name: j for j, name in enumerate(names)}
                X, names = X[:, [position[name] for name in first]], first
            key = data.features, names and tuple(names), data.is_dense  # type: ignore[assignment]
            member = X, data.Y if data.has_target_axis else data.Y[:, 0], None if weights is None else data.weights  # type: ignore[assignment]
            columns = Columns(data.features, names, data.targets, data.target_names, data.has_target_axis)
        if i == 0:
            y_shape = member[1].shape[1:]
        elif member[1].shape[1:] != y_shape:
            raise ValueError(f"Problem {i}: y has shape {member[1].shape}, so other targets than problem 0.")
        if key not in kinds:
            assert columns is not None
            kinds[key] = columns, [], []
        kinds[key][1].append(i)
        kinds[key][2].append(member)

    result = {}
    for key, (columns, positions, members) in kinds.items():
        offsets = np.cumsum([0, *(len(member[1]) for member in members)])
        spans = _spans(np.array([X.size if key[2] else _SPARSE_COPY * X.nnz + len(y) for X, y, _ in members]))
        slabs = [
            Slab(np.array(positions[a:b]), offsets[a : b + 1] - offsets[a], partial(_stack, members[a:b]))
            for a, b in spans
        ]
        result[key] = columns, slabs
    return result


def read_batch(Xs: Any, ys: Any, sample_weight: Any) -> list[tuple[Columns, list[Slab]]]:
    """The problems, sorted by the columns that they have."""
    is_list = isinstance(Xs, list | tuple) or (isinstance(Xs, np.ndarray) and Xs.dtype == object and Xs.ndim == 1)
    if not is_list and type(Xs) is not np.ndarray and not isinstance(Xs, np.memmap):
        Xs = read_numbers(Xs, "Xs")[0]
    if not is_list and Xs.ndim != 3:
        raise ValueError(
            f"Xs must be a list of matrices or a 3-D array (problems, rows, columns), but has shape {Xs.shape}. "
            "For many targets on one X, give fit a 2-D y."
        )
    if len(Xs) == 0:
        raise ValueError("Xs has no problems.")
    if ys is None:
        raise TypeError("ys is missing.")
    return list(
        (_from_list(Xs, ys, sample_weight) if is_list else _from_array(np.asarray(Xs), ys, sample_weight)).values()
    )
