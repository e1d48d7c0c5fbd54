"""A'f(A v) from one read of a dense A: each *line* of it is used twice while it is in cache."""

from typing import Any

from .access import load, load_up_to, prefetch, store
from .compiler import Function, inline
from .simd import LANES, lane_sum, smaller, splat
from .vectors import Array

_SHORT_LINE, _AHEAD = 1024, 128  # short lines are prefetched four lines ahead, and long ones within themselves


def line_pass(multiplier: Function, shift_of: Function) -> Function:
    """A kernel that adds multiplier(facts, i, line i . vector) times line i to `sums`, for the lines start..stop.

    shift_of(facts, j) is taken off a register of each line. `vector` and `sums` have room for whole registers.
    """

    def add_lines(facts: Any, flat: Array, length: int, vector: Array, sums: Array, start: int, stop: int) -> None:
        # Four lines at a time. The last four are added to the sum while the next four stream in from memory.
        ahead = 4 * length if length < _SHORT_LINE else _AHEAD
        m0 = m1 = m2 = m3 = 0.0
        old0 = old1 = old2 = old3 = start * length
        for line in range(start, stop + 4 if stop > start else start, 4):
            new0, new1 = smaller(line, stop - 1) * length, smaller(line + 1, stop - 1) * length
            new2, new3 = smaller(line + 2, stop - 1) * length, smaller(line + 3, stop - 1) * length
            d0 = d1 = d2 = d3 = splat(0.0)
            for j in range(0, length, LANES):
                for coming in (new0, new1, new2, new3):
                    prefetch(flat, coming + j + ahead)
                left, v, shift = length - j, load(vector, j), shift_of(facts, j)
                d0 += v * (load_up_to(flat, new0 + j, left) - shift)
                d1 += v * (load_up_to(flat, new1 + j, left) - shift)
                d2 += v * (load_up_to(flat, new2 + j, left) - shift)
                d3 += v * (load_up_to(flat, new3 + j, left) - shift)
                one = m0 * (load_up_to(flat, old0 + j, left) - shift) + m1 * (load_up_to(flat, old1 + j, left) - shift)
                two = m2 * (load_up_to(flat, old2 + j, left) - shift) + m3 * (load_up_to(flat, old3 + j, left) - shift)
                store(sums, j, load(sums, j) + one + two)
            m0 = multiplier(facts, line, lane_sum(d0)) if line < stop else 0.0
            m1 = multiplier(facts, line + 1, lane_sum(d1)) if line + 1 < stop else 0.0
            m2 = multiplier(facts, line + 2, lane_sum(d2)) if line + 2 < stop else 0.0
            m3 = multiplier(facts, line + 3, lane_sum(d3)) if line + 3 < stop else 0.0
            old0, old1, old2, old3 = new0, new1, new2, new3

    add_lines.__qualname__ = f"{multiplier.__name__}_lines"
    return inline(add_lines)
