"""Solving with Q (T + alpha) Q'. Each vector, or each alpha, has a lane of its own."""

from typing import Any

from fastenet._kernels.compiler import entry, inline, kernel
from fastenet._kernels.machine.access import item, load, load_up_to, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, larger, smaller, splat
from fastenet._kernels.machine.vectors import Array, aligned, zeros

from .reduction import BESIDE, DIAGONAL, HELD

PANEL_WIDTH = 4 * LANES  # vectors that are worked on together


@inline
def _four_zeros() -> Any:
    return splat(0.0), splat(0.0), splat(0.0), splat(0.0)


@inline
def _reflect_lanes(panel: Array, t: int, register: int, v: Any, dots: Any, sums: Any) -> Any:
    values = load(panel, (t, register * LANES)) - v[0] * dots[register]
    store(panel, (t, register * LANES), values)
    return sums[register] + v[1] * values


@kernel
def _rotate(reflections: Array, size: int, inwards: bool, panel: Array) -> None:
    """Multiply by Q' or Q. The pass for each reflection takes the dots for the next. Row 0 reflects nothing."""
    dots, k = _four_zeros(), 0
    for step in range(1, size + 1):
        following, sums = size - step if inwards else step % size, _four_zeros()
        for t in range(larger(k, following)):
            v = splat(item(reflections, (k, t))), splat(item(reflections, (following, t)))
            sums = (
                _reflect_lanes(panel, t, 0, v, dots, sums),
                _reflect_lanes(panel, t, 1, v, dots, sums),
                _reflect_lanes(panel, t, 2, v, dots, sums),
                _reflect_lanes(panel, t, 3, v, dots, sums),
            )
        dots, k = sums, following


@inline
def _eliminate(bands: Array, t: int, alphas: Any, inverse: Any) -> Any:
    """From one over the pivot before: the multiple of that row to take from row t, and one over the new pivot."""
    beside = item(bands, (BESIDE, t))
    multiple = beside * inverse
    return multiple, 1.0 / (item(bands, (DIAGONAL, t)) + alphas * item(bands, (HELD, t)) - multiple * beside)


@kernel
def _divide(bands: Array, alphas: Array, panel: Array, inverses: Array) -> None:
    size = bands.shape[1]
    for t in range(size):
        for j in range(0, len(alphas), LANES):
            own, before = load_up_to(alphas, j, len(alphas) - j), (larger(t - 1, 0), j)
            multiple, inverse = _eliminate(bands, t, own, load(inverses, before) if t else splat(0.0))
            store(inverses, (t, j), inverse)
            store(panel, (t, j), load(panel, (t, j)) - multiple * load(panel, before))
    for t in range(size - 1, -1, -1):
        for j in range(0, len(alphas), LANES):
            after = item(bands, (BESIDE, t + 1)) * load(panel, (t + 1, j)) if t + 1 < size else splat(0.0)
            store(panel, (t, j), (load(panel, (t, j)) - after) * load(inverses, (t, j)))


@entry
def transform(
    reflections: Array, inwards: bool, bands: Array, rows: Array, chosen: Array, alphas: Array, out: Array,
    control: Array,
) -> None:  # fmt: skip
    """out = rows[chosen], divided by T + alphas if there are any, and then rotated if there are `reflections`."""
    size = rows.shape[1]
    panel, inverses = zeros(size, PANEL_WIDTH), aligned(size, PANEL_WIDTH)
    for first in range(0, len(chosen), PANEL_WIDTH):
        if stopped(control):
            return
        count = smaller(PANEL_WIDTH, len(chosen) - first)
        for t in range(size):
            for lane in range(count):
                panel[t, lane] = item(rows, (item(chosen, first + lane), t))
        if len(alphas):
            _divide(bands, alphas[first : first + count], panel, inverses)
        if len(reflections):
            _rotate(reflections, size, inwards, panel)
        for lane in range(count):
            own = out[first + lane]
            for t in range(size):
                own[t] = item(panel, (t, lane))


@inline
def _add_square(U: Array, i: int, t: int, multiple: Any, inverse: Any, state: Any) -> Any:
    value = item(U, (smaller(i, len(U) - 1), t)) - multiple * state[0]
    return value, state[1] + value * value * inverse


@entry
def quadratic_forms(bands: Array, U: Array, alphas: Array, out: Array) -> None:
    """out[i, a] = U[i] (T + alphas[a])^-1 U[i]'. `out` is padded both ways."""
    size, nothing = bands.shape[1], (splat(0.0), splat(0.0))
    steps = aligned(size, 2 * LANES)
    for j in range(0, len(alphas), LANES):
        inverse = splat(0.0)
        for t in range(size):
            multiple, inverse = _eliminate(bands, t, load_up_to(alphas, j, len(alphas) - j), inverse)
            store(steps, (t, 0), multiple)
            store(steps, (t, LANES), inverse)
        for i in range(0, len(U), 4):
            a = b = c = d = nothing
            for t in range(size):
                step = load(steps, (t, 0)), load(steps, (t, LANES))
                a, b = _add_square(U, i, t, *step, a), _add_square(U, i + 1, t, *step, b)
                c, d = _add_square(U, i + 2, t, *step, c), _add_square(U, i + 3, t, *step, d)
            for k, total in enumerate((a[1], b[1], c[1], d[1])):
                store(out, (i + k, j), total)
