"""A'f(A v) from one read of A: each *line* of it is used twice while it is in cache."""

from typing import Any

from fastenet._kernels.compiler import Function, inline
from fastenet._kernels.machine.access import item, load, load_up_to, prefetch, store
from fastenet._kernels.machine.simd import LANES, lane_sum, smaller, splat
from fastenet._kernels.machine.vectors import LINE, Array, four_items

_SHORT_LINE, _LONG_LINE, _AHEAD = 256, 1024, 128  # values


@inline
def ask_past_four(flat: Array, first: int, length: int, j: int, width: int) -> None:
    """Prefetch, while `width` values from j on are read in each of the four lines from flat[first] on.

    Long lines are prefetched within themselves, and others four lines on. Short ones, which share a page, are
    prefetched in the order of memory.
    """
    start, step = first + j + (4 * length if length < _LONG_LINE else _AHEAD), length
    if length < _SHORT_LINE:
        start, step = first + 4 * (length + j + _AHEAD), width
    for k in range(4):
        prefetch(flat, start + k * step)


@inline
def _four_registers(flat: Array, places: Any, j: int, there: int, shift: Any) -> Any:
    a, b = load_up_to(flat, places[0] + j, there), load_up_to(flat, places[1] + j, there)
    c, d = load_up_to(flat, places[2] + j, there), load_up_to(flat, places[3] + j, there)
    return a - shift, b - shift, c - shift, d - shift


@inline
def _step(flat: Array, vector: Array, sums: Array, lines: Any, j: int, there: int, shift: Any, dots: Any) -> Any:
    """Add the old lines, times their multipliers, to the sums, and the new ones, times the vector, to their dots."""
    (new, old, m), v = lines, load(vector, j)
    a, b, c, d = _four_registers(flat, old, j, there, shift)
    store(sums, j, load(sums, j) + (m[0] * a + m[1] * b) + (m[2] * c + m[3] * d))
    a, b, c, d = _four_registers(flat, new, j, there, shift)
    return dots[0] + v * a, dots[1] + v * b, dots[2] + v * c, dots[3] + v * d


@inline
def _places(line: int, last: int, length: int) -> Any:
    first, second = smaller(line, last) * length, smaller(line + 1, last) * length
    return first, second, smaller(line + 2, last) * length, smaller(line + 3, last) * length


def line_pass(multiplier: Function, shift_of: Function) -> Function:
    """A kernel that adds multiplier(facts, i, line i . vector) times line i to `sums`, for the lines start..stop.

    shift_of(facts, j) is taken off a register of each line. `vector` and `sums` have room for whole registers.
    """

    def add_lines(facts: Any, flat: Array, length: int, vector: Array, sums: Array, start: int, stop: int) -> None:
        # Four lines at a time. The last four are added to the sum while the next four stream in from memory.
        old, multipliers, zero = _places(start, start, length), (0.0, 0.0, 0.0, 0.0), splat(0.0)
        for line in range(start, stop + 4 if stop > start else start, 4):
            new, dots = _places(line, stop - 1, length), (zero, zero, zero, zero)
            lines = new, old, multipliers
            for j in range(0, length & -LINE, LINE):
                ask_past_four(flat, new[0], length, j, LINE)
                for k in range(0, LINE, LANES):
                    dots = _step(flat, vector, sums, lines, j + k, LANES, shift_of(facts, j + k), dots)
            ask_past_four(flat, new[0], length, length & -LINE, LINE)
            for j in range(length & -LINE, length, LANES):
                dots = _step(flat, vector, sums, lines, j, length - j, shift_of(facts, j), dots)
            old = new
            multipliers = (
                multiplier(facts, line, lane_sum(dots[0])) if line < stop else 0.0,
                multiplier(facts, line + 1, lane_sum(dots[1])) if line + 1 < stop else 0.0,
                multiplier(facts, line + 2, lane_sum(dots[2])) if line + 2 < stop else 0.0,
                multiplier(facts, line + 3, lane_sum(dots[3])) if line + 3 < stop else 0.0,
            )

    add_lines.__qualname__ = f"{multiplier.__name__}_lines"
    return inline(add_lines)


def sparse_line_pass(multiplier: Function) -> Function:
    """As `line_pass`, for compressed lines. They are not shifted."""

    def add_lines(facts: Any, X: Any, vector: Array, sums: Array, start: int, stop: int) -> None:
        for line in range(start, stop):
            first, last = item(X.starts, line), item(X.starts, line + 1)
            dots = 0.0, 0.0, 0.0, 0.0  # four sums hide the latency of an addition
            for e in range(first, last - 3, 4):
                prefetch(X.values, e + 2 * _AHEAD)
                prefetch(X.indices, e + 2 * _AHEAD)
                (a, b, c, d), at = four_items(X.values, e), four_items(X.indices, e)
                a, b, c, d = (
                    a * item(vector, at[0]),
                    b * item(vector, at[1]),
                    c * item(vector, at[2]),
                    d * item(vector, at[3]),
                )
                dots = dots[0] + a, dots[1] + b, dots[2] + c, dots[3] + d
            dot = (dots[0] + dots[1]) + (dots[2] + dots[3])
            for e in range(last - (last - first) % 4, last):
                dot += item(X.values, e) * item(vector, item(X.indices, e))
            scale = multiplier(facts, line, dot)
            for e in range(first, last if scale else first):
                sums[item(X.indices, e)] += scale * item(X.values, e)

    add_lines.__qualname__ = f"{multiplier.__name__}_sparse_lines"
    return inline(add_lines)
