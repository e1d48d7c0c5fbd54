"""A dense X rounded to 16 bits: exact statistics, and nearly exact products at a quarter of the cost."""

from typing import Any

import numpy as np

from .._inputs.data import Data
from .._kernels.blocks import BLOCK_ROWS
from .._kernels.control import ROWS_READ
from .._kernels.gradient import exact_gradient
from .._kernels.moments import HEADER, MEAN, MEAN_REST, SQUARES
from .._kernels.products import FAR_OFF
from .._kernels.rounded import add_coded_products, coded_gram_times
from .._kernels.rounding import BLOCK_QUADS, CODE_ERROR, CODED_TOTALS, FAINTEST, PRODUCTS, TOTALS, round_blocks
from .._kernels.surrogate import TERM_ROWS, finish_gram
from .._kernels.vectors import LINE, Array, padded_size
from .._runtime.job import Job
from .routes import CODE_RATE, READ_RATE
from .sample import aligned_array, blank_summary, centred, spans_with_moments

_NO_CODES, _NO_MATRIX = np.empty((0, 0, 0)), np.empty((0, 0))


def _blank_gram(features: int, allocate: Any = np.zeros) -> Array:
    return aligned_array((padded_size(features) + LINE, padded_size(features + 3 * LINE) | LINE), allocate)


class Rounded:
    """If the codes are kept, X'X is formed for the features that are admitted. Otherwise it is formed whole at once."""

    def __init__(self, data: Data, intercept: bool, shifts: Array, keeps: bool, job: Job) -> None:
        self.data, self.intercept, self.job = data, intercept, job
        p, self._blocks = data.features, -(-data.rows // BLOCK_ROWS)
        self._source = data.by_rows, data.dense_targets, data.weights
        self.weight = data.weights.sum() if len(data.weights) else float(data.rows)
        self._codes, self._steps = _NO_CODES, _NO_MATRIX
        if keeps:
            self._codes = aligned_array((self._blocks, padded_size(p), BLOCK_QUADS), np.empty)
            self._steps = np.zeros((self._blocks, padded_size(p)))
        self.summary = blank_summary(p, 1, self.weight, -HEADER)
        self._terms = np.zeros((TERM_ROWS, padded_size(p)))
        self.features, self.gram = np.empty(0, np.int64), _NO_MATRIX
        self.means = shifts  # at first
        self.is_sound = self._round() or self._round()  # the second time, from the means
        if self.is_sound and not keeps:
            self._finish(np.arange(p), 0)

    def _round(self) -> bool:
        """False if a value is bad, or a shift too far from its mean."""
        data, job, p = self.data, self.job, self.data.features
        job.stage(ROWS_READ, data.rows)

        def round_span(span: tuple[int, int]) -> tuple[Array, Array]:
            products = _NO_MATRIX if len(self._codes) else _blank_gram(p)
            outputs = self._codes, self._steps, products
            return round_blocks(*self._source, self.means, *outputs, *span, job.control), products

        if len(self._codes):
            spans = job.ranges(self._blocks, 2 * data.X.size / READ_RATE)
        else:
            spans = spans_with_moments(data, self._blocks, data.X.size * (2 / READ_RATE + p / CODE_RATE), job, 4)
        (sums, self.gram), *others = job.map(round_span, spans)
        for more_sums, products in others:
            sums += more_sums
            self.gram += products
        totals, shifted_squares, _, _ = sums[:, : p + 1]
        means, rests, squares = centred(self.means[: p + 1], totals, shifted_squares, self.weight)
        self.means[: p + 1], self._coded_totals = means, sums[CODED_TOTALS, :-LINE]
        self.summary[:-1, MEAN], self.summary[:-1, MEAN_REST], self.summary[:-1, SQUARES] = means, rests, squares
        self.errors = CODE_ERROR * np.sqrt(shifted_squares[:p] + 4 * self._blocks * FAINTEST)
        self._null = (sums[PRODUCTS] - sums[TOTALS] * (totals[p] / self.weight))[:-LINE], squares[p]
        return bool((shifted_squares - squares <= FAR_OFF * squares).all())

    def admit(self, newcomers: Array, afresh: bool = False) -> None:
        """Add features to X'X, or start it `afresh` with them."""
        old, job = 0 if afresh else len(self.features), self.job
        features, count = np.concatenate([self.features[:old], newcomers]), old + len(newcomers)
        if count + 2 * LINE > len(self.gram):
            earlier, self.gram = (
                self.gram,
                _blank_gram(min(max(2 * count, 512), self.data.features) + LINE, np.empty),
            )
            if old:
                self.gram[:old, :old], self.gram[:old, HEADER:] = earlier[:old, :old], earlier[:old, HEADER:]
        self.gram[old : count + LINE, : count + 2 * LINE] = 0.0
        seconds = self.data.rows * len(newcomers) * (count + old) / CODE_RATE
        stride = LINE * job.threads_for(seconds)
        arguments = self._codes, self._steps, features
        job.map(
            lambda row: add_coded_products(*arguments, row, stride, self.gram, job.control),
            range(old, min(old + stride, count), LINE),
        )
        self._finish(features, old)

    def _finish(self, features: Array, old: int) -> None:
        facts = self.summary, self._coded_totals, self.intercept
        finish_gram(self.gram, self._terms, features, old, *facts)
        self.features = features

    def gram_times(self, change: Array) -> Array:
        """Nearly X'X[:, features] change, from the codes. It is padded to whole registers."""
        used, job = change.nonzero()[0], self.job
        features, change = self.features[used], change[used]
        arguments = self._codes, self._codes.view(np.int16), self._steps, features, change
        spans = job.ranges(self._blocks, self._codes.size / READ_RATE / 2)
        product: Any = sum(job.map(lambda span: coded_gram_times(*arguments, *span, job.control), spans))
        product -= self._coded_totals * (self._coded_totals[features] @ change / self.weight)
        if not self.intercept:
            product += self.means[:-LINE] * (self.means[features] @ change * self.weight)
        return product

    def exact(self, coef: Array) -> tuple[Array, float]:
        """X'r, padded, and r'r for a model of the admitted features. They come from X itself."""
        data, job, p = self.data, self.job, self.data.features
        gradient, squares = self._null
        if coef.any():
            spread = np.zeros(len(self.means))
            spread[self.features] = coef
            spans = job.ranges(data.rows, data.X.size / READ_RATE)
            sums: Any = sum(
                job.map(lambda span: exact_gradient(*self._source, self.means, spread, *span, job.control), spans)
            )
            sums[:p] -= self.summary[:p, MEAN_REST] * sums[-2]
            gradient, squares = sums[:-LINE], sums[-1] - sums[-2] ** 2 / self.weight
        if self.intercept:
            return gradient, squares
        offset = self.means[p] - self.means[self.features] @ coef
        return gradient + self.weight * offset * self.means[:-LINE], squares + self.weight * offset**2
