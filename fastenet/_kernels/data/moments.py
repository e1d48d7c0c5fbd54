"""Weighted means and centred cross-products, which are only ever added to, never subtracted from.

The p features and then the k targets are the *variables*. One matrix holds everything, a row per variable:
its cross-products with the features, and at the far end its mean and its centred sum of squares. A
*summary* is the same without the cross-products.
"""

from typing import Any

from fastenet._kernels.compiler import allocator, entry, inline
from fastenet._kernels.machine.access import item, load, store, transpose
from fastenet._kernels.machine.simd import LANES, smaller
from fastenet._kernels.machine.vectors import LINE, Array, clear_row, odd_lines, padded, zeros

# Columns. A mean is MEAN + MEAN_REST, so that the step between two means keeps its digits on a timestamp.
MEAN, SQUARES, MEAN_REST, HEADER = -1, -2, -3, -4
WEIGHT, FEATURES, TARGETS = 0, 1, 2  # rows of the header column


@inline
def shape_of(moments: Array) -> tuple[int, int]:
    return int(moments[FEATURES, HEADER]), int(moments[TARGETS, HEADER])


@inline
def reset(moments: Array, features: int, targets: int) -> None:
    for a in range(len(moments)):
        clear_row(moments, a)
    moments[FEATURES, HEADER] = features
    moments[TARGETS, HEADER] = targets


@allocator
def new_moments(features: int, targets: int) -> Array:
    moments = zeros(padded(features + targets), odd_lines(features + LINE))
    moments[FEATURES, HEADER] = features
    moments[TARGETS, HEADER] = targets
    return moments


@inline
def sum_and_rest(base: Any, offset: Any) -> tuple[Any, Any]:
    total = base + offset
    return total, (base - total) + offset


@inline
def set_mean(moments: Array, variable: int, base: float, offset: float) -> None:
    moments[variable, MEAN], moments[variable, MEAN_REST] = sum_and_rest(base, offset)


@entry
def merge(parts: Array, members: Array, merged: Array) -> None:
    """Write the moments of the union of parts[members] to `merged`."""
    features, targets = shape_of(parts[0])
    reset(merged, features, targets)
    weight, heaviest = 0.0, members[0]
    for m in members:
        weight += parts[m, WEIGHT, HEADER]
        if parts[m, WEIGHT, HEADER] > parts[heaviest, WEIGHT, HEADER]:
            heaviest = m
    merged[WEIGHT, HEADER] = weight
    if weight == 0:
        return
    steps = zeros(len(members), padded(features + targets))
    for a in range(features + targets):
        pivot, rest, total = parts[heaviest, a, MEAN], parts[heaviest, a, MEAN_REST], 0.0
        for i in range(len(members)):
            steps[i, a] = (parts[members[i], a, MEAN] - pivot) + (parts[members[i], a, MEAN_REST] - rest)
            total += parts[members[i], WEIGHT, HEADER] * steps[i, a]
        set_mean(merged, a, pivot, rest + total / weight)
        for i in range(len(members)):
            steps[i, a] -= total / weight
    for a in range(features + targets):
        stop = smaller(a + 1, features)
        for i in range(len(members)):
            part = parts[members[i]]
            pull = part[WEIGHT, HEADER] * steps[i, a]
            merged[a, SQUARES] += part[a, SQUARES] + pull * steps[i, a]
            for j in range(0, stop, LANES):
                store(merged, (a, j), load(merged, (a, j)) + load(part, (a, j)) + pull * load(steps, (i, j)))


@inline
def mirror(moments: Array, start: int, stop: int, upwards: bool) -> None:
    """Copy the rows start..stop of the lower triangle to the upper, or else from it."""
    for first in range(start & -LANES, stop, LANES):
        for j in range(0, first, LANES):
            source, target = (first, j) if upwards else (j, first)
            transpose(moments, source, target, moments, source)
        for a in range(first, smaller(first + LANES, stop)):
            for j in range(first, a):
                moments[a, j] = moments[j, a] = item(moments, (a, j) if upwards else (j, a))


@entry
def complete(moments: Array, intercept: bool) -> None:
    """Fill in the upper triangle and, for a model without an intercept, undo the centring of the products."""
    features, targets = shape_of(moments)
    if not intercept:
        for a in range(features + targets):
            pull = moments[WEIGHT, HEADER] * moments[a, MEAN]
            for j in range(smaller(a + 1, features)):
                moments[a, j] += pull * moments[j, MEAN]
    mirror(moments, 0, features, True)
