"""The fit gradient as H theta - c, with theta = (w, b), H = [X 1]'[X 1] / n and c = [X 1]'y / n."""

from typing import NamedTuple

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.moments import HEADER, MEAN, SQUARES, WEIGHT, shape_of
from fastenet._kernels.machine.access import item, load, store
from fastenet._kernels.machine.simd import LANES, lane_sum, smaller, splat
from fastenet._kernels.machine.vectors import LINE, Array, copy_row, padded, zeros

from .update import FIT_GRADIENT, WEIGHTS, Rule


class HalfMatrix(NamedTuple):
    """The rows of L, with H = L + L', and then -c. Half as much to read."""

    matrix: Array
    features: int


@entry
def quadratic_form(moments: Array, half: bool) -> tuple[Array, float]:
    """The rows of H, or of L, and then -c. Also the mean of y^2."""
    p, n = shape_of(moments)[0], moments[WEIGHT, HEADER]
    matrix = zeros(padded(p + 1) + 1, padded(p + 1))
    for a in range(p + 1):
        mean = moments[a, MEAN] if a < p else 1.0
        matrix[-1, a] = -((moments[p, a] / n if a < p else 0.0) + mean * moments[p, MEAN])
        for j in range(a + 1):
            value = (moments[a, j] / n if a < p else 0.0) + mean * (moments[j, MEAN] if j < p else 1.0)
            matrix[a, j] = value / 2 if half and j == a else value
            if not half:
                matrix[j, a] = value
    return matrix, moments[p, SQUARES] / n + moments[p, MEAN] * moments[p, MEAN]


@inline
def whole_gradient(H: Array, features: int, state: Array) -> None:
    """For an H that stays in cache, where latency is the cost."""
    for j in range(0, H.shape[1], LANES):
        first = load(H, (len(H) - 1, j))
        second = third = fourth = splat(0.0)
        for a in range(0, features + 1, 4):
            first += item(state, (WEIGHTS, a)) * load(H, (a, j))
            second += item(state, (WEIGHTS, a + 1)) * load(H, (a + 1, j))
            third += item(state, (WEIGHTS, a + 2)) * load(H, (a + 2, j))
            fourth += item(state, (WEIGHTS, a + 3)) * load(H, (a + 3, j))
        store(state, (FIT_GRADIENT, j), (first + second) + (third + fourth))


def half_pass(route: HalfMatrix, state: Array, rule: Rule, sums: Array, shard: int, shards: int) -> None:
    """One shard's share of L theta + L' theta - c. Bands of rows are dealt in turn, to even out the work."""
    L = route.matrix
    for j in range(0, L.shape[1], LANES):
        store(sums, (shard, j), load(L, (len(L) - 1, j)) if shard == 0 else splat(0.0))
    for band in range(shard * 4 * LINE, route.features + 1, shards * 4 * LINE):
        for a in range(band, smaller(band + 4 * LINE, route.features + 1), 4):
            w0, w1 = item(state, (WEIGHTS, a)), item(state, (WEIGHTS, a + 1))
            w2, w3 = item(state, (WEIGHTS, a + 2)), item(state, (WEIGHTS, a + 3))
            g0 = g1 = g2 = g3 = splat(0.0)
            for j in range(0, a + 4, LANES):
                w = load(state, (WEIGHTS, j))
                x0, x1, x2, x3 = load(L, (a, j)), load(L, (a + 1, j)), load(L, (a + 2, j)), load(L, (a + 3, j))
                g0, g1, g2, g3 = g0 + x0 * w, g1 + x1 * w, g2 + x2 * w, g3 + x3 * w
                store(sums, (shard, j), load(sums, (shard, j)) + w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3)
            for i, total in enumerate((g0, g1, g2, g3)):
                sums[shard, a + i] += lane_sum(total)


def collect_half(route: HalfMatrix, state: Array, rule: Rule, sums: Array) -> None:
    copy_row(sums, 0, 1.0, state, FIT_GRADIENT, state.shape[1])
