"""Cross-validation folds, and the parts into which they cut the rows."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from fastenet._kernels.data.labels import cut_parts
from fastenet._kernels.machine.vectors import Array

from .numbers import read_count

Pair = tuple[Array | None, Array]  # train, or None for all the rows but those of test


class Parts(NamedTuple):
    """Sets of rows that some folds all treat alike, so that each is read once and those folds are unions of them."""

    offsets: Array  # part i has offsets[i + 1] - offsets[i] rows
    labels: Array | None  # each row's part, unless the parts are contiguous
    train: list[Array]  # for each fold, its parts
    test: list[Array]


def one_part_per_fold(offsets: Array, tested: Array | None = None) -> Parts:
    everything = np.arange(len(offsets) - 1)
    tested = everything if tested is None else tested
    return Parts(offsets, None, [np.delete(everything, i) for i in tested], list(tested[:, None]))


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

    def left_out(self) -> tuple[Array, Array] | None:
        """All test rows, and where each fold's begin and end. None unless each fold trains on all the others."""
        return np.arange(self.rows), self.edges

    def parts(self, first: int, limit: int) -> Parts:
        """For as many folds from `first` on as need at most `limit` parts."""
        before = int(first > 0)
        edges = self.edges[first : first + limit - before + 1]
        edges = edges if edges[-1] == self.rows else edges[:-1]  # the rows after them are a part too
        offsets = np.concatenate([self.edges[:before], edges[edges < self.rows], self.edges[-1:]])
        return one_part_per_fold(offsets, before + np.arange(len(edges) - 1))


class ListedFolds:
    def __init__(self, pairs: list[Pair], rows: int) -> None:
        self.pairs, self.count, self.rows = pairs, len(pairs), rows

    def train(self, fold: int) -> Array:
        train, test = self.pairs[fold]
        return np.delete(np.arange(self.rows), test) if train is None else train

    def test(self, fold: int) -> Array:
        return self.pairs[fold][1]

    def left_out(self) -> tuple[Array, Array] | None:
        trains, tests = zip(*self.pairs, strict=True)
        if any(train is not None for train in trains):
            return None
        return np.concatenate(tests), np.cumsum([0, *map(len, tests)])

    def parts(self, first: int, limit: int) -> Parts:
        """As for contiguous folds. There may be no such fold."""
        labels, sizes, pairs = np.zeros(self.rows, np.int64), np.array([self.rows]), []
        for train, test in self.pairs[first:]:
            new_labels = labels.copy()
            new_sizes = cut_parts(new_labels, sizes, test)
            new_sizes = new_sizes if train is None else cut_parts(new_labels, new_sizes, train)
            if np.count_nonzero(new_sizes) > limit:
                break
            labels, sizes = new_labels, new_sizes
            pairs.append((train, test))
        labels, sizes = (np.cumsum(sizes > 0) - 1)[labels], sizes[sizes > 0]
        everything = np.arange(len(sizes))

        def members(rows: Array) -> Array:
            return np.repeat(everything, np.bincount(labels[rows], minlength=len(sizes)) // sizes)

        tested = [members(test) for _, test in pairs]
        trained = [
            np.delete(everything, tested[i]) if own is None else members(own) for i, (own, _) in enumerate(pairs)
        ]
        return Parts(np.append(0, np.cumsum(sizes)), labels, trained, tested)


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
    return indices


def _read_pair(pair: Any, rows: int, fold: int) -> Pair:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"cv: fold {fold} is not a (train, test) pair.")
    train = _read_rows(pair[0], rows, f"the training set of fold {fold}")
    test = np.array(_read_rows(pair[1], rows, f"the test set of fold {fold}"), np.int64)
    if len(train) + len(test) == rows:
        is_listed = np.zeros(rows, bool)
        is_listed[train] = is_listed[test] = True
        if is_listed.all():
            return None, test
    return np.array(train, np.int64), test


def read_folds(cv: Any, groups: Any, X: Any, y: Any, rows: int) -> Folds:
    if groups is not None:
        if not hasattr(cv, "split") or isinstance(cv, str):
            raise ValueError("groups needs a splitter that uses it: pass cv=GroupKFold(5), for example.")
        if len(groups) != rows:
            raise ValueError(f"groups has {len(groups)} labels, but X has {rows} rows.")
    if isinstance(cv, numbers.Real):
        return ContiguousFolds(read_count(cv, "cv", 2), rows)
    if type(cv).__module__.startswith("sklearn.") and type(cv).__name__ == "LeaveOneOut" and rows > 1:
        return ContiguousFolds(rows, rows)  # its own lists of rows would take rows^2 steps
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise TypeError(f"cv must be a number of folds, a splitter or (train, test) pairs, not {cv!r}.")
    splits = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    pairs = [_read_pair(pair, rows, fold) for fold, pair in enumerate(splits)]
    if not pairs:
        raise ValueError("cv has no folds. A generator of splits can be used only once.")
    return ListedFolds(pairs, rows)
