"""Some weighted rows of the data, and their moments."""

import math
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any, NamedTuple

import numpy as np

from fastenet._inputs.data import IN_ORDER, Data, as_dense
from fastenet._kernels.data.moments import FEATURES, HEADER, MEAN, SQUARES, TARGETS, WEIGHT, merge
from fastenet._kernels.data.predict import squares_are_finite
from fastenet._kernels.data.summarize import summarize, summarize_shard
from fastenet._kernels.machine.control import ROWS_READ
from fastenet._kernels.machine.vectors import LINE, Array, padded_size
from fastenet._kernels.solver.designs import Columns
from fastenet._runtime.job import WORTH_A_THREAD, Job

from .routes import READ_RATE, SMALL_WORKSPACE, moments_bytes, moments_seconds

_SHARED_PRODUCTS = 700  # features from which threads divide the products, not the rows; fewer if rows are few


class Sample(NamedTuple):
    data: Data
    weights: Array  # for every row of the data, or empty for ones
    order: Array = IN_ORDER  # the rows, which may repeat, or empty for all
    sketch: Any = None  # a SharedSketch, if other samples of the data will use it too

    @property
    def size(self) -> int:
        return len(self.order) or self.data.rows

    def weight_of_each_row(self) -> Array:
        """For every row of the data, so 0 outside the sample."""
        rows = self.data.rows
        uses = np.bincount(self.order, minlength=rows).astype(float) if len(self.order) else np.ones(rows)
        return uses * self.weights if len(self.weights) else uses


def aligned_array(shape: tuple[int, ...], allocate: Callable[[int], Array] = np.zeros) -> Array:
    size = math.prod(shape)
    memory = allocate(size + LINE)
    first = -addressof(c_char.from_buffer(memory.data)) // 8 % LINE  # quicker than memory.ctypes
    return memory[first : first + size].reshape(shape)


def odd_width(count: int) -> int:
    """What `odd_lines` gives in a kernel: a row length whose rows do not compete for the same cache sets."""
    return padded_size(count) | LINE


def blank_moments(features: int, targets: int, count: int) -> Array:
    rows, columns = padded_size(features + targets), odd_width(features + LINE)
    stack = aligned_array((count, rows, columns))
    stack[:, FEATURES, HEADER], stack[:, TARGETS, HEADER] = features, targets
    return stack


def blank_gram(features: int, allocate: Any = np.zeros) -> Array:
    return aligned_array((padded_size(features) + LINE, odd_width(features + 3 * LINE)), allocate)


def blank_summary(features: int, targets: int, weight: float = 0.0, width: int = LINE) -> Array:
    summary = np.zeros((features + targets + 1, width))
    summary[:3, HEADER] = weight, features, targets
    return summary


def blank_columns(features: int, targets: int, rows: int) -> Columns:
    return Columns(
        blank_summary(features, targets), aligned_array((padded_size(features + targets), padded_size(rows)), np.empty)
    )


def merged(parts: Array, members: Array | None = None) -> Array:
    result = aligned_array(parts.shape[1:])
    merge(parts, np.arange(len(parts)) if members is None else members, result)
    return result


def seconds_to_summarize(data: Data, rows: int) -> float:
    nonzeros = None if data.is_dense else data.X.nnz * rows / data.rows
    return moments_seconds(rows, data.features, data.targets, nonzeros)


def line_spans(length: int, seconds: float, job: Job) -> list[tuple[int, int]]:
    """As `job.ranges`, for a padded vector, in whole cache lines."""
    return [(start * LINE, stop * LINE) for start, stop in job.ranges(length // LINE, seconds)]


def spans_with_moments(data: Data, count: int, seconds: float, job: Job, share: int = 16) -> list[tuple[int, int]]:
    """As `job.ranges`, where each thread needs moments of its own, and they may take 1 / `share` of X."""
    affordable = int(max(data.values.nbytes / share, SMALL_WORKSPACE) / moments_bytes(data.features, data.targets))
    return job.ranges(count, min(seconds, affordable * WORTH_A_THREAD))


def moments_of(sample: Sample, job: Job) -> Array:
    data = sample.data
    job.stage(ROWS_READ, sample.size)
    X, Y = data.by_rows, data.dense_targets
    seconds = 2 * seconds_to_summarize(data, sample.size)  # on one core
    if data.features >= min(_SHARED_PRODUCTS, max(sample.size // 4, 128)):
        moments, shards = blank_moments(data.features, data.targets, 1)[0], job.threads_for(seconds)
        arguments = X, Y, sample.weights, sample.order, sample.size, moments
        summaries = job.map(lambda shard: summarize_shard(*arguments, shard, shards, job.control), range(shards))
        moments[:, HEADER:] = summaries[0][:, HEADER:]
        return moments
    spans = spans_with_moments(data, sample.size, seconds, job)
    parts = job.map(lambda span: summarize(X, Y, sample.weights, sample.order, *span, job.control), spans)
    return parts[0] if len(parts) == 1 else merged(np.stack(parts))


@np.errstate(over="ignore")
def column_norms(summary: Array, is_centred: Any) -> Array:
    """Of the variables of a summary that has one spare row."""
    return np.sqrt(summary[:-1, SQUARES] + np.where(is_centred, 0.0, summary[WEIGHT, HEADER] * summary[:-1, MEAN] ** 2))


def is_finite(summary: Array) -> bool:
    return np.count_nonzero(np.isfinite(summary[:, SQUARES])) == len(summary) and math.isfinite(
        summary.item(WEIGHT, HEADER)
    )


def has_finite_squares(values: Array, job: Job) -> bool:
    flat = as_dense(values.reshape(-1, 1, order="A"))
    spans = job.ranges(values.size, values.size / READ_RATE, 4)
    return all(job.map(lambda span: squares_are_finite(flat, *span), spans))


def values_are_good(data: Data, job: Job) -> bool:
    return has_finite_squares(data.values, job) and has_finite_squares(data.Y, job)


def check_skipped_rows(data: Data, job: Job) -> None:
    """Kernels never read a row of weight 0, but a bad value there is an error as anywhere else."""
    if len(data.weights) and not data.weights.all() and not values_are_good(data, job):
        data.refuse_values()
