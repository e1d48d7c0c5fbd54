"""Dask arrays and frames: moments of each partition, merged in a tree. Only moments leave the workers."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastenet._inputs.data import Data, read_matrix
from fastenet._inputs.folds import Folds, Parts, read_folds
from fastenet._inputs.numbers import library_of
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import INTERCEPT
from fastenet._runtime.job import Job

from .base.models import Models
from .base.prediction import predict_all
from .base.sample import Sample, check_skipped_rows, merged
from .moments import Moments, require_few_columns, stack_of

_FAN_IN = 8
_MOST_PARTS = 256

Layout = tuple[Array, Folds | None, Parts | None]  # where each partition starts, and how the rows are divided


def _known_lengths(values: Any) -> tuple[int, ...] | None:
    known = isinstance(values, da.Array) and not np.isnan(values.shape[0])
    return values.chunks[0] if known else None


def _partitions(values: Any) -> list[Any]:
    # Optimising X and y apart would give each its own copy of the work that they share.
    if isinstance(values, da.Array) and values.ndim == 2 and values.numblocks[1] > 1:
        values = values.rechunk({1: -1})
    partitions = values.to_delayed(optimize_graph=False)
    return list(partitions.flat) if isinstance(values, da.Array) else partitions


def _partitions_like(values: Any, name: str, X: Any, count: int) -> list[Any]:
    if values is None or (name == "sample_weight" and np.isscalar(values)):
        return [values] * count
    lengths = _known_lengths(X)
    if lengths and (library_of(values) != "dask" or _known_lengths(values)):
        if len(values) != sum(lengths):
            raise ValueError(
                f"X has {sum(lengths)} rows, but {name} has {len(values)}: their lengths must be the same."
            )
        values = da.asarray(values if library_of(values) == "dask" else np.asarray(values)).rechunk({0: lengths})
    if library_of(values) != "dask" or len(partitions := _partitions(values)) != count:
        raise ValueError(
            f"{name} must be a Dask collection with the same partitions as X, such as a column of its frame."
        )
    return partitions


def _lay_out(lengths: Any, cv: Any, groups: Any) -> Layout:
    starts = np.cumsum([0, *lengths])
    rows = int(starts[-1])
    folds = read_folds(cv, groups, np.empty((rows, 0)), None, rows)
    parts = folds.parts(0, _MOST_PARTS)
    if len(parts.test) < folds.count:
        raise ValueError(f"cv cuts the rows into more than {_MOST_PARTS} kinds, the limit with Dask. Use fewer folds.")
    return starts, folds, parts


def _labels(layout: Layout, partition: int) -> Any:
    """The part of each of a partition's rows or, if parts are contiguous, where they start within it."""
    starts, _, parts = layout
    assert parts is not None
    first, last = starts[partition : partition + 2]
    return {"edges": np.clip(parts.offsets, first, last) - first} if parts.labels is None else parts.labels[first:last]


def _summarize(X: Any, y: Any, weights: Any, labels: Any, partition: int) -> dict[int, Moments]:
    job = Job(n_jobs=1)  # Dask has the other cores
    try:
        data = Data(X, y, weights, is_part=True)
        check_skipped_rows(data, job)
        if labels is None or data.rows == 0:
            return {0: Moments._of_sample(Sample(data, data.weights), job)}
        if isinstance(labels, dict):
            labels = np.repeat(np.arange(len(labels["edges"]) - 1), np.diff(labels["edges"]))
        samples = {
            int(i): Sample(data, data.weights, np.flatnonzero(labels == i)) for i in np.flatnonzero(np.bincount(labels))
        }
        return {part: Moments._of_sample(sample, job) for part, sample in samples.items()}
    except ValueError as error:
        raise type(error)(f"Partition {partition}: {error}") from None


def _merge(*branches: dict[int, Moments]) -> dict[int, Moments]:
    total = {}
    for part in sorted({part for branch in branches for part in branch}):
        pieces = [branch[part] for branch in branches if part in branch]
        total[part] = Moments._of(merged(stack_of(pieces)), sum(piece.n_rows for piece in pieces), pieces[0])
    return total


def _row_count(partition: Any) -> int:
    return partition.shape[0]


def moments_by_part(X: Any, y: Any, sample_weight: Any, cv: Any, groups: Any) -> tuple[list[Moments], Any, Any]:
    """The moments of each part that `cv` cuts the rows into, the parts, and the folds. No `cv`, one part."""
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D (rows, columns), but is {X.ndim}-D.")
    if y is None:
        raise TypeError("y is missing.")
    require_few_columns(X.shape[1] if isinstance(X, da.Array) else len(X.columns))
    blocks = _partitions(X)
    ys, weights = (
        _partitions_like(v, name, X, len(blocks)) for v, name in ((y, "y"), (sample_weight, "sample_weight"))
    )
    layout: Any = (None, None, None)
    labels = [None] * len(blocks)
    if cv is not None and (lengths := _known_lengths(X)):
        layout = _lay_out(lengths, cv, None if groups is None else np.asarray(groups))
        labels = [_labels(layout, i) for i in range(len(blocks))]
    elif cv is not None:  # folds need the row counts, so partitions wait on the workers until all are known
        cv = cv if hasattr(cv, "split") or not hasattr(cv, "__iter__") else list(cv)
        counts = [dask.delayed(_row_count)(block) for block in blocks]
        if library_of(groups) == "dask":
            groups = dask.delayed(np.concatenate)(_partitions(groups))
        layout = dask.delayed(_lay_out)(counts, dask.delayed(cv, traverse=False), groups)
        labels = [dask.delayed(_labels)(layout, i) for i in range(len(blocks))]
    level = [dask.delayed(_summarize)(*own, i) for i, own in enumerate(zip(blocks, ys, weights, labels, strict=True))]
    while len(level) > 1:
        level = [dask.delayed(_merge)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    if isinstance(layout, tuple):
        total = level[0].compute()
    else:
        total, layout = dask.compute(level[0], layout)
    return [total[part] for part in sorted(total)], layout[2], layout[1]


def predict_lazily(predict: Callable[[Any], Array], X: Any, shape: tuple[int, ...]) -> Any:
    blocks = _partitions(X)
    pairs = zip(blocks, _known_lengths(X) or [np.nan] * len(blocks), strict=True)
    task = dask.delayed(predict)
    return da.concatenate([da.from_delayed(task(block), (rows, *shape), np.float64) for block, rows in pairs])


def predict_by_each(X: Any, folds: list[Models]) -> Array:
    """(rows, folds, targets)"""
    models, shape = Models.join(folds), (len(folds), len(folds[0].extras))

    def predict(block: Any) -> Array:
        return predict_all(
            read_matrix(block, allow_no_rows=True)[0], models.coef, models.extras[:, INTERCEPT], None
        ).reshape(-1, *shape)

    return predict_lazily(predict, X, shape).compute()
