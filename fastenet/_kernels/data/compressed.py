"""Passes over the index arrays of compressed rows or columns."""

import numpy as np

from fastenet._kernels.compiler import entry
from fastenet._kernels.machine.access import item, prefetch
from fastenet._kernels.machine.simd import smaller
from fastenet._kernels.machine.vectors import Array

from .storage import Sparse

_AHEAD = 64  # entries


@entry
def inspect_indices(indices: Array, starts: Array) -> tuple[int, bool]:
    """The largest of the unsigned `indices`, and whether they rise within each line. `starts` must be sound."""
    largest, falls = indices[0], 0
    for e in range(1, len(indices)):
        largest = max(largest, item(indices, e))
        falls += item(indices, e) <= item(indices, e - 1)
    for line in range(1, len(starts) - 1):
        e = item(starts, line)
        if 0 < e < item(starts, line + 1):
            falls -= item(indices, e) <= item(indices, e - 1)
    return largest, falls == 0


@entry
def count_indices(X: Sparse, start: int, stop: int, counts: Array) -> None:
    """Count each index in the lines start..stop."""
    for e in range(X.starts[start], X.starts[stop]):
        counts[item(X.indices, e)] += 1


@entry
def move_entries(X: Sparse, start: int, stop: int, places: Array, values: Array, lines: Array) -> None:
    """Put each entry of those lines, and its line, at the next of the `places` for its index."""
    last = X.starts[stop] - 1
    for line in range(start, stop):
        for e in range(item(X.starts, line), item(X.starts, line + 1)):
            coming = item(places, item(X.indices, smaller(e + _AHEAD, last)))
            prefetch(values, coming)
            prefetch(lines, coming)
            index = item(X.indices, e)
            place = np.uint64(item(places, index))
            values[place], lines[place] = item(X.values, e), line
            places[index] += 1
