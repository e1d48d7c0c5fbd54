"""Prefetching a part of a dense X a few lines at a time, in between other work."""

from typing import Any

from fastenet._kernels.compiler import inline
from fastenet._kernels.machine.access import place_of, prefetch_at
from fastenet._kernels.machine.simd import larger, smaller
from fastenet._kernels.machine.vectors import LINE

from .storage import Dense


@inline
def stream_of(X: Dense, first: int, rows: int, j: int, columns: int) -> Any:
    """The cache lines of a part of X, in runs: an address, the lines left in its run, those in each, and the leap."""
    size, by_rows = 8 if len(X.double) else 4, X.column_step == 1
    position = larger(smaller(first, X.rows - rows), 0) * X.row_step + j * X.column_step
    address = place_of(X.double, position) if len(X.double) else place_of(X.single, position)
    # A run may start inside a line. By rows, the line that it ends in belongs to the next.
    lines = ((columns if by_rows else rows) * size - 1) // (8 * LINE) + 2 - by_rows
    return address, lines, lines, larger(X.row_step, X.column_step) * size - (lines - 1) * 8 * LINE


@inline
def ask(stream: Any, lines: int) -> Any:
    address, left, length, leap = stream
    for _ in range(lines):
        prefetch_at(address)
        address, left = address + (8 * LINE if left > 1 else leap), left - 1 if left > 1 else length
    return address, left, length, leap
