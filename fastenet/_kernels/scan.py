"""Passes over all of X for a working set: X'R for LANES residuals at once, and which features it calls for."""

from typing import Any

from .compiler import by_type, entry, inline
from .control import stopped
from .simd import if_greater, item, lane_max, larger, load, smaller, splat, store
from .storage import Dense, Sparse
from .vectors import LINE, Array, add_tile, zero_tile


@inline
def _term(total: Any, value: float, shift: Any, linear: Any, quadratic: Any, squares: bool) -> Any:
    centred = splat(value) - shift
    return total + centred * (linear + centred * quadratic if squares else linear)


@inline
def _scan_flat(
    flat: Array, X: Dense, shifts: Array, R: Array, Q: Array, squares: bool,
    products: Array, start: int, stop: int, control: Array,
) -> None:  # fmt: skip
    band = 16 if X.column_step == 1 else 512  # rows whose streams the prefetcher follows, or that L1 holds
    for first in range(0, X.rows, band):
        if stopped(control):
            return
        for j in range(start, stop, LINE):
            j1, j2, j3 = smaller(j + 1, stop - 1), smaller(j + 2, stop - 1), smaller(j + 3, stop - 1)
            j4, j5 = smaller(j + 4, stop - 1), smaller(j + 5, stop - 1)
            j6, j7 = smaller(j + 6, stop - 1), smaller(j + 7, stop - 1)
            s0, s1, s2, s3 = item(shifts, j), item(shifts, j1), item(shifts, j2), item(shifts, j3)
            s4, s5, s6, s7 = item(shifts, j4), item(shifts, j5), item(shifts, j6), item(shifts, j7)
            tile, step = zero_tile(), X.column_step
            for i in range(first, smaller(first + band, X.rows)):
                at, r = i * X.row_step, load(R, (i, 0))
                q = load(Q, (i, 0)) if squares else r
                tile = (
                    _term(tile[0], item(flat, at + j * step), s0, r, q, squares),
                    _term(tile[1], item(flat, at + j1 * step), s1, r, q, squares),
                    _term(tile[2], item(flat, at + j2 * step), s2, r, q, squares),
                    _term(tile[3], item(flat, at + j3 * step), s3, r, q, squares),
                    _term(tile[4], item(flat, at + j4 * step), s4, r, q, squares),
                    _term(tile[5], item(flat, at + j5 * step), s5, r, q, squares),
                    _term(tile[6], item(flat, at + j6 * step), s6, r, q, squares),
                    _term(tile[7], item(flat, at + j7 * step), s7, r, q, squares),
                )
            add_tile(tile, 1.0, products, j, stop - j, 0)


def _scan_dense(
    X: Dense, shifts: Array, R: Array, Q: Array, products: Array, start: int, stop: int, control: Array
) -> None:
    for j in range(start, stop):
        store(products, (j, 0), 0.0)
    # Each constant gives its own loop.
    if len(X.double) and len(Q):
        _scan_flat(X.double, X, shifts, R, Q, True, products, start, stop, control)
    elif len(X.double):
        _scan_flat(X.double, X, shifts, R, Q, False, products, start, stop, control)
    elif len(Q):
        _scan_flat(X.single, X, shifts, R, Q, True, products, start, stop, control)
    else:
        _scan_flat(X.single, X, shifts, R, Q, False, products, start, stop, control)


def _scan_sparse(
    X: Sparse, shifts: Array, R: Array, Q: Array, products: Array, start: int, stop: int, control: Array
) -> None:
    for j in range(start, stop):
        total = splat(0.0)
        for e in range(item(X.starts, j), item(X.starts, j + 1)):
            i = item(X.indices, e)
            total = _term(total, item(X.values, e), 0.0, load(R, (i, 0)), load(Q if len(Q) else R, (i, 0)), len(Q) > 0)
        store(products, (j, 0), total)


_scan = by_type("scan", {Dense: _scan_dense, Sparse: _scan_sparse})


@entry
def scan(X: Any, shifts: Array, R: Array, Q: Array, products: Array, start: int, stop: int, control: Array) -> None:
    """products[j] = sum over i of d R[i] + d^2 Q[i], with d = X[i, j] - shifts[j], for j in start..stop.

    Q may be empty. Sparse X is by columns, and is not shifted.
    """
    _scan(X, shifts, R, Q, products, start, stop, control)


@entry
def screen(products: Array, gates: Array, inverse_alphas: Array, urges: Array, start: int, stop: int) -> Array:
    """Count, for each lane, the features whose correlation beats their penalty, and so should be in.

    A feature's urge is its correlation over its penalty. gates[0] and gates[1] hold 1 / (l1 per alpha) for
    moving up and down, or 0 where it may not, and gates[2] is 0 for a feature that is in already.
    urges[j] is set to the largest over the lanes.
    """
    counts, scale = splat(0.0), load(inverse_alphas, 0)
    for j in range(start, stop):
        correlation = load(products, (j, 0))
        urge = larger(correlation * item(gates, (0, j)), correlation * -item(gates, (1, j))) * scale
        counts += if_greater(urge, 1.0, item(gates, (2, j)), 0.0)
        urges[j] = lane_max(urge)
    result = inverse_alphas.copy()
    store(result, 0, counts)
    return result
