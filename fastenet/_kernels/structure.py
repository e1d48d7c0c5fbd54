"""One pass over the indices of compressed rows or columns."""

from .access import item
from .compiler import entry
from .vectors import Array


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
