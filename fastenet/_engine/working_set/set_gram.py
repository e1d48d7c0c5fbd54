"""Growing the X'X of a working set."""

from collections.abc import Callable

import numpy as np

from fastenet._engine.base.sample import aligned_array, blank_moments
from fastenet._kernels.data.moments import FEATURES, HEADER
from fastenet._kernels.machine.vectors import Array, padded_size
from fastenet._kernels.passes.set_products import SPREAD_COLUMNS, scatter_products
from fastenet._kernels.solver.designs import Gram
from fastenet._runtime.job import Job


def grown_gram(
    earlier: Gram | None, known: Array, newcomers: Array, summary: Array,
    multiply: Callable[..., None], spans: list[tuple[int, int]], job: Job,
) -> Gram:  # fmt: skip
    """`earlier` has the `known` slots. multiply(slots, old, start, stop, products) is as `add_cross_products`."""
    count = len(known) + len(newcomers)
    gram, slots, old = blank_moments(count, 1, 1)[0], np.concatenate([[count], known, newcomers]), len(known) + 1
    if earlier and len(known):
        before, target = known.max() + 1, int(earlier.summary[FEATURES, HEADER])
        gram[:before, :before] = earlier.summary[:before, :before]
        gram[count, :before] = earlier.summary[target, :before]

    def multiply_span(span: tuple[int, int]) -> Array:
        products = aligned_array((len(newcomers), padded_size(count + SPREAD_COLUMNS)))
        multiply(slots, old, *span, products)
        return products

    total, *others = job.map(multiply_span, spans)
    for products in others:
        total += products
    scatter_products(total, slots, old, gram)
    gram[: max(count + 1, 3), HEADER:] = summary[: max(count + 1, 3), HEADER:]
    return Gram(gram)
