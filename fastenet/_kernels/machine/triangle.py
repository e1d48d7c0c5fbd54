"""The lower triangle of a block's products with itself.

The rows of a wide block lie in more pages than the processor keeps addresses for. So its columns are first *packed*:
copied, a tile's width at a time, to places of their own.
"""

from typing import Any

from fastenet._kernels.compiler import allocator, inline, kernel

from .access import item, load, prefetch, store
from .simd import LANES, larger, smaller
from .tiles import WORD, add_products
from .vectors import LINE, Array, aligned

PANEL = 256  # columns of a block that stay in L2
_ROWS, _WIDTH = 2 * WORD, 2 * LANES  # of a place
_FEWEST_PACKED = 200  # columns


@allocator
def room_to_pack(columns: int) -> Array:
    """A place for a band, and those for a panel."""
    return aligned(_ROWS * (1 + PANEL // _WIDTH) * (columns >= _FEWEST_PACKED), _WIDTH)


@kernel
def _pack(values: Array, rows: int, j: int, columns: int, coming: int, packed: Array, first: int) -> None:
    for t in range(rows):
        prefetch(values, t * values.shape[1] + coming)
        for k in range(0, columns, LANES):
            store(packed, (first + t, k), load(values, (t, j + k)))


@inline
def add_triangle(
    values: Array, filled: Array, bands: Any, columns: int, packed: Array, rows: int, target: Array, offset: int,
    address: int, step: int,
) -> int:  # fmt: skip
    """target[a - offset, b] += values[:, a] . values[:, b], for b <= a, b < columns, and LINE a's from range(*bands).

    `filled` is as in a `Block`. `rows` are packed, which may be none. It prefetches as `add_products` does.
    """
    first, variables, stride = bands
    width = _WIDTH if rows else 2 * LINE
    for panel in range(0, columns, PANEL):
        end = smaller(columns, panel + PANEL)
        for b in range(panel, end if rows else 0, _WIDTH):
            _pack(values, rows, b, _WIDTH, b + 2 * _WIDTH, packed, (1 + (b - panel) // _WIDTH) * _ROWS)
        for a in range(first + larger(panel - first, 0) // stride * stride, variables, stride):
            stop, band = smaller(a + LINE, end), a // LINE
            if rows:
                _pack(values, rows, a, LINE, a + stride, packed, 0)
            for b in range(panel, stop, width):
                near, far = b // LINE, (b + width - 1) // LINE
                low = item(filled, (band, 0)) & (item(filled, (near, 0)) | item(filled, (far, 0)))
                high = item(filled, (band, 1)) & (item(filled, (near, 1)) | item(filled, (far, 1)))
                if low | high:
                    source, left = (packed, (0, 0)) if rows else (values, (0, a))
                    right = ((1 + (b - panel) // _WIDTH) * _ROWS, 0) if rows else (0, b)
                    part = (a - offset, b), (variables - a, smaller(width, stop - b))
                    address = add_products(source, left, right, (low, high), 1.0, target, *part, a - b, address, step)
    return address
