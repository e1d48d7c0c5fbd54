"""Sorting rows into parts, by a label for each."""

import numpy as np

from fastenet._kernels.compiler import entry
from fastenet._kernels.machine.vectors import Array


@entry
def sort_rows(labels: Array, offsets: Array) -> Array:
    """The rows in order of their labels, of which offsets[c] are below c."""
    order, places = np.empty(len(labels), np.int64), offsets.copy()
    for row in range(len(labels)):
        order[places[labels[row]]] = row
        places[labels[row]] += 1
    return order


@entry
def cut_parts(labels: Array, sizes: Array, rows: Array) -> Array:
    """Split each part by how often `rows` lists its rows. Returns the new sizes, in which an emptied part keeps a 0."""
    count = len(sizes)
    children, after = np.empty(count + len(rows), np.int64), np.empty(count + len(rows), np.int64)
    for part in range(count):
        children[part], after[part] = 0, sizes[part]
    for row in rows:
        part = labels[row]
        if children[part] == 0:
            children[part], children[count], after[count] = count, 0, 0
            count += 1
        labels[row] = children[part]
        after[part] -= 1
        after[children[part]] += 1
    return after[:count]
