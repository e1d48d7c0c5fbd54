"""From sparse rows to their moments: each entry is multiplied by those before it in its row."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import allocator, inline, kernel
from fastenet._kernels.machine.access import item, prefetch
from fastenet._kernels.machine.control import ROWS_READ, stopped
from fastenet._kernels.machine.simd import larger, root, smaller
from fastenet._kernels.machine.vectors import LINE, Array, add_row, clear_row

from .blocks import Block, read_unshifted, row_and_weight
from .moments import HEADER, MEAN, MEAN_REST, SQUARES, WEIGHT, set_mean
from .storage import Dense, Sparse, element

# A column stored on more than this share of the weight may have a mean far above its spread, so it is
# centred before multiplying. For any other, mean^2 <= 9 variance, and centring afterwards is safe.
NEARLY_FULL = 0.9
CACHED_COLUMNS = 1000  # with more, X'X outgrows the cache, so entries are sorted to fill one row of it at a time
_PIVOT, _STORED, _TOTAL, _SHIFT, _SQUARES = range(5)  # rows of the block, as scratch
# Rows of the lists, which have a place for each entry of a batch of rows.
_VARIABLE, _ROW_START, _SORTED, _SORTED_START, _LIST_ROWS = range(5)
_AHEAD = 4  # entries


@kernel
def _sparse_means(
    X: Sparse, Y: Dense, weights: Array, order: Array, start: int, stop: int, moments: Array, block: Block
) -> None:
    scratch = block.values
    weight = most = 0.0
    for position in range(start, stop):
        row, row_weight = row_and_weight(order, weights, position)
        weight += row_weight
        if row_weight > most:
            block.ids[0], most = row, row_weight
    moments[WEIGHT, HEADER] = weight
    if weight == 0:
        return
    read_unshifted(X, Y, block, 1)
    clear_row(scratch, _STORED)
    clear_row(scratch, _TOTAL)
    run = stop - start if len(order) == len(weights) == 0 else 1  # rows that lie together, and weigh the same
    for position in range(start, stop, run):
        first, row_weight = row_and_weight(order, weights, position)
        for e in range(item(X.starts, first), item(X.starts, first + run)):
            j = item(X.indices, e)
            scratch[_STORED, j] += row_weight
            scratch[_TOTAL, j] += row_weight * (item(X.values, e) - scratch[_PIVOT, j])
        for t in range(Y.columns):
            a, total = X.columns + t, 0.0
            for row in range(first, first + run):
                total += element(Y, row, t) - scratch[_PIVOT, a]
            scratch[_STORED, a] += row_weight * run
            scratch[_TOTAL, a] += row_weight * total
    for a in range(X.columns + Y.columns):
        pivot = scratch[_PIVOT, a]
        set_mean(moments, a, pivot, (scratch[_TOTAL, a] - pivot * (weight - scratch[_STORED, a])) / weight)


@inline
def _put(batch: Any, count: int, first: int, a: int, value: float) -> None:
    values, lists, scratch = batch
    place = np.uint64(count)
    values[place], lists[_VARIABLE, place], lists[_ROW_START, place] = value, a, first
    scratch[_SQUARES, np.uint64(a)] += value * value


@inline
def _read_row(X: Sparse, Y: Dense, row: int, scale: float, summary: Array, full: Array, batch: Any, first: int) -> int:
    """Add a row's entries to the batch, in order, with a centred one for each `full` variable. Returns the count."""
    e, end, count = item(X.starts, row), item(X.starts, row + 1), first
    for a in full:  # the last is a target, which follows every feature
        while e < end and item(X.indices, e) < a:
            _put(batch, count, first, item(X.indices, e), scale * item(X.values, e))
            e, count = e + 1, count + 1
        value = element(Y, row, a - X.columns) if a >= X.columns else 0.0
        if e < end and item(X.indices, e) == a:
            value, e = item(X.values, e), e + 1
        _put(batch, count, first, a, scale * ((value - summary[a, MEAN]) - summary[a, MEAN_REST]))
        count += 1
    return count


@inline
def _multiply_entry(values: Array, lists: Array, first: int, e: int, features: int, cross: Array) -> None:
    a, value = item(lists, (_VARIABLE, e)), item(values, e)
    products = cross[np.uint64(a)]
    for other in range(first, e + 1 - larger(a + 1 - features, 0)):  # targets are not multiplied by targets
        products[item(lists, (_VARIABLE, other))] += value * item(values, other)


@inline
def _multiply_by_variable(batch: Any, count: int, ends: Array, features: int, cross: Array, bands: Any) -> None:
    """Multiply the entries of the `bands`, after a counting sort that leaves variable a's at ends[a]:ends[a + 1]."""
    values, lists, _ = batch
    for a in range(len(ends)):
        ends[a] = 0
    for e in range(count):
        ends[item(lists, (_VARIABLE, e)) + 2] += 1
    for a in range(2, len(ends)):
        ends[a] += ends[a - 1]
    for e in range(count):
        place = ends[item(lists, (_VARIABLE, e)) + 1]
        lists[_SORTED, place], lists[_SORTED_START, place] = e, item(lists, (_ROW_START, e))
        ends[item(lists, (_VARIABLE, e)) + 1] += 1
    for band in bands:
        for i in range(ends[band], ends[smaller(band + LINE, len(ends) - 2)]):
            coming = smaller(i + _AHEAD, count - 1)
            for place in range(item(lists, (_SORTED_START, coming)), item(lists, (_SORTED, coming)) + LINE, LINE):
                prefetch(values, place)
                prefetch(lists, place)
            _multiply_entry(values, lists, item(lists, (_SORTED_START, i)), item(lists, (_SORTED, i)), features, cross)


@allocator
def summarize_entries(
    X: Sparse, Y: Dense, weights: Array, order: Array, start: int, stop: int,
    summary: Array, cross: Array, shard: int, shards: int, block: Block, control: Array,
) -> None:  # fmt: skip
    """As `summarize_rows`. The indices of each row must rise."""
    _sparse_means(X, Y, weights, order, start, stop, summary, block)
    scratch, weight, variables = block.values, summary[WEIGHT, HEADER], X.columns + Y.columns
    if weight == 0:
        return
    full, found = np.empty(variables, np.int64), 0
    for a in range(variables):
        is_full = a >= X.columns or scratch[_STORED, a] > NEARLY_FULL * weight
        scratch[_SHIFT, a] = 0.0 if is_full else summary[a, MEAN]  # the mean that is left in the products
        scratch[_SQUARES, a] = 0.0
        full[found] = a
        found += is_full

    sorts, bands = shards > 1 or X.columns > CACHED_COLUMNS, range(shard * LINE, variables, shards * LINE)
    size = smaller(variables * variables // 32, 2**20) if sorts else 512
    values, lists = np.empty(size + variables), np.empty((_LIST_ROWS, size + variables), np.uint32)
    batch, ends, count, full = (values, lists, scratch), np.empty(variables + 2, np.uint32), 0, full[:found]
    for position in range(start, stop):
        row, row_weight = row_and_weight(order, weights, position)
        if row_weight > 0:
            count = _read_row(X, Y, row, root(row_weight), summary, full, batch, count)
            control[ROWS_READ] += shard == 0
        if count < size and position < stop - 1:
            continue
        if stopped(control):
            return
        if sorts:
            _multiply_by_variable(batch, count, ends, X.columns, cross, bands)
        for e in range(0 if sorts else count):
            _multiply_entry(values, lists, item(lists, (_ROW_START, e)), e, X.columns, cross)
        count = 0

    for a in range(variables):
        pull = weight * scratch[_SHIFT, a]
        summary[a, SQUARES] = scratch[_SQUARES, a] - pull * scratch[_SHIFT, a]
        add_row(scratch, _SHIFT, -pull, cross, a, 0, smaller(a + 1, X.columns) * (a // LINE % shards == shard))
