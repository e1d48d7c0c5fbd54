"""Cross-validation folds, and the parts into which they cut the rows."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from .._kernels.vectors import Array
from .numbers import read_count


class Parts(NamedTuple):
    """Sets of rows that every fold treats alike, so that each is read once and folds are unions of them."""

    offsets: Array  # part i has offsets[i + 1] - offsets[i] rows
    labels: Array | None  # each row's part, unless the parts are contiguous
    train: list[Array]  # for each fold, its parts
    test: list[Array]


def one_part_per_fold(offsets: Array) -> Parts:
    everything = np.arange(len(offsets) - 1)
    return Parts(offsets, None, [np.delete(everything, i) for i in everything], list(everything[:, None]))


class ContiguousFolds:
    def __init__(self, count: int, rows: int) -> None:
        if count > rows:
            raise ValueError(f"cv={count} asks for more folds than X has rows (n_samples={rows}).")
        self.count, self.rows = count, rows
        folds = np.arange(count + 1)
        self.edges = folds * (rows // count) + np.minimum(folds, rows % count)

    def train(self, fold: int) -> Array:
        return np.concatenate([np.arange(self.edges[fold]), np.arange(self.edges[fold + 1], self.rows)])

    def test(self, fold: int) -> Array:
        return np.arange(self.edges[fold], self.edges[fold + 1])

    def parts(self, limit: float) -> Parts | None:
        return one_part_per_fold(self.edges) if self.count <= limit else None


class ListedFolds:
    def __init__(self, pairs: list[tuple[Array, Array]], rows: int) -> None:
        self.pairs, self.count, self.rows = pairs, len(pairs), rows

    def train(self, fold: int) -> Array:
        return self.pairs[fold][0]

    def test(self, fold: int) -> Array:
        return self.pairs[fold][1]

    def parts(self, limit: float) -> Parts | None:
        """None if there would be more than `limit`."""
        labels, count = np.zeros(self.rows, np.int64), 1
        for train, test in self.pairs:
            for rows in (train, test):
                uses = np.bincount(rows, minlength=self.rows)
                labels += count * uses
                count *= int(uses.max()) + 1
                if count > 4096 or rows is self.pairs[-1][1]:
                    present = np.bincount(labels) > 0
                    labels, count = (np.cumsum(present) - 1)[labels], int(present.sum())
                    if count > limit:
                        return None
        sizes = np.bincount(labels)

        def members(rows: Array) -> Array:
            return np.repeat(np.arange(count), np.bincount(labels[rows], minlength=count) // sizes)

        trained, tested = ([members(pair[side]) for pair in self.pairs] for side in (0, 1))
        return Parts(np.concatenate([[0], np.cumsum(sizes)]), labels, trained, tested)


Folds = ContiguousFolds | ListedFolds


def _read_rows(indices: Any, rows: int, what: str) -> Array:
    indices = np.asarray(indices)
    if indices.dtype == bool and indices.shape == (rows,):
        indices = np.flatnonzero(indices)
    if indices.size == 0:
        raise ValueError(f"cv: {what} has no rows.")
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise ValueError(f"cv: {what} must be a list of integer row indices, or a mask with an entry for each row.")
    if indices.min() < 0 or indices.max() >= rows:
        bad = indices.min() if indices.min() < 0 else indices.max()
        raise ValueError(f"cv: {what} has the row index {bad}, which is out of range for {rows} rows.")
    return np.array(indices, dtype=np.int64)


def read_folds(cv: Any, groups: Any, X: Any, y: Any, rows: int) -> Folds:
    if groups is not None:
        if not hasattr(cv, "split") or isinstance(cv, str):
            raise ValueError("groups needs a splitter that uses it: pass cv=GroupKFold(5), for example.")
        if len(groups) != rows:
            raise ValueError(f"groups has {len(groups)} labels, but X has {rows} rows.")
    if isinstance(cv, numbers.Real):
        return ContiguousFolds(read_count(cv, "cv", 2), rows)
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise TypeError(f"cv must be a number of folds, a splitter or (train, test) pairs, not {cv!r}.")
    pairs = []
    for fold, pair in enumerate(cv.split(X, y, groups) if hasattr(cv, "split") else cv):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"cv: fold {fold} is not a (train, test) pair.")
        train = _read_rows(pair[0], rows, f"the training set of fold {fold}")
        pairs.append((train, _read_rows(pair[1], rows, f"the test set of fold {fold}")))
    if not pairs:
        raise ValueError("cv has no folds. A generator of splits can be used only once.")
    return ListedFolds(pairs, rows)
