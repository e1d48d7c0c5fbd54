"""A dense X rounded to 16 bits: exact statistics, and nearly exact products at a quarter of the cost."""

from typing import Any

import numpy as np

from .._inputs.data import Data
from .._kernels.blocks import BLOCK_ROWS
from .._kernels.code_products import FAINTEST, add_coded_products, coded_gram_times
from .._kernels.gradient import exact_gradient
from .._kernels.moments import HEADER, MEAN, MEAN_REST, SQUARES, WEIGHT
from .._kernels.products import FAR_OFF
from .._kernels.rounding import CODED_TOTALS, PRODUCTS, SQUARED_ERRORS, TOTALS
from .._kernels.surrogate import TERM_ROWS, finish_gram
from .._kernels.vectors import LINE, Array, padded_size
from .._runtime.job import Job
from .codes import Codes, blank_gram
from .routes import CODE_RATE, READ_RATE
from .sample import blank_summary, centred

_UNSEEN = 1e-6  # of a column's norm: ample for what float64 adds to its rounding


class Rounded:
    """With `room` for codes, X'X is formed for the features that are admitted. With none, it is formed whole at once.

    With too little, it stands for a share of the rows until `complete` is called.
    """

    def __init__(self, data: Data, intercept: bool, shifts: Array, room: int, job: Job) -> None:
        self.data, self.intercept, self.job, p = data, intercept, job, data.features
        self.summary, self._terms = blank_summary(p, 1, width=-HEADER), np.zeros((TERM_ROWS, padded_size(p)))
        self._raw_rows: list[tuple[int, Array]] = []  # of X'X before it was centred, by the first of them
        self.means, self.codes = shifts, Codes(data, shifts, room, job)
        self._describe()
        if not self.is_sound:  # start again from the means
            del self.codes  # so that two sets of codes are never held
            self.codes = Codes(data, self.means, room, job)
            self._describe()
        self.features, self.gram = np.empty(0, np.int64), self.codes.products
        if self.is_sound and room == 0:
            self._finish(np.arange(p), 0)

    def _describe(self) -> None:
        """Take in the sums so far. They are not sound if a value is bad, or a shift too far from its mean."""
        p, sums = self.data.features, self.codes.sums()
        sums[:, p] = sums[:, -1]
        totals, shifted_squares, *_ = sums[:, : p + 1]
        self.weight = self.summary[WEIGHT, HEADER] = sums[PRODUCTS, -1]
        means, rests, squares = centred(self.codes.shifts[: p + 1], totals, shifted_squares, self.weight)
        self.means[: p + 1], self._coded_totals = means, sums[CODED_TOTALS, :-LINE]
        self.summary[:-1, MEAN], self.summary[:-1, MEAN_REST], self.summary[:-1, SQUARES] = means, rests, squares
        unseen = _UNSEEN**2 * shifted_squares[:p] + self.codes.blocks * FAINTEST
        self.errors = 1.001 * np.sqrt(sums[SQUARED_ERRORS, :p] + unseen)  # scaling to the exact norm adds a little
        self._null = (sums[PRODUCTS] - sums[TOTALS] * (totals[p] / self.weight))[:-LINE], squares[p]
        self.is_sound = bool((shifted_squares - squares <= FAR_OFF * squares).all())

    def complete(self) -> None:
        """Take in the rest of the rows."""
        for old, products in self._raw_rows:
            self.gram[old : old + len(products), : products.shape[1]] = products
        for part in self.codes.each_unread_part():
            self._multiply(*part, self.features, 0)
        self._describe()
        self._finish(self.features, 0)

    def admit(self, newcomers: Array, afresh: bool = False) -> None:
        """Add features to X'X, or start it `afresh` with them."""
        old = 0 if afresh else len(self.features)
        features, count = np.concatenate([self.features[:old], newcomers]), old + len(newcomers)
        if count + 2 * LINE > len(self.gram):
            earlier, size = self.gram, min(max(2 * count, 512), self.data.features) + LINE
            self.gram = blank_gram(size, np.empty)
            if old:
                self.gram[:old, :old], self.gram[:old, HEADER:] = earlier[:old, :old], earlier[:old, HEADER:]
        self.gram[old : count + LINE, : count + 2 * LINE] = 0.0
        for part in self.codes.each_part():
            self._multiply(*part, features, old)
        if self.codes.share < 1:
            self._raw_rows = [*(self._raw_rows if old else []), (old, self.gram[old:count, :count].copy())]
        self._finish(features, old)

    def _multiply(self, codes: Array, steps: Array, features: Array, old: int) -> None:
        count, job = len(features), self.job
        stride = LINE * job.threads_for(len(codes) * BLOCK_ROWS * (count * count - old * old) / CODE_RATE)
        job.map(
            lambda row: add_coded_products(codes, steps, features, row, stride, self.gram, job.control),
            range(old, min(old + stride, count), LINE),
        )

    def _finish(self, features: Array, old: int) -> None:
        facts = self.summary, self._coded_totals, self.intercept
        finish_gram(self.gram, self._terms, features, old, *facts)
        self.features = features

    def _codes_times(self, codes: Array, steps: Array, features: Array, change: Array) -> Any:
        job, arguments = self.job, (codes, codes.view(np.int16), steps, features, change)
        spans = job.ranges(len(codes), codes.size / READ_RATE)
        return sum(job.map(lambda span: coded_gram_times(*arguments, *span, job.control), spans))

    def gram_times(self, change: Array) -> Array:
        """Nearly X'X[:, features] change, from the codes. It is padded to whole registers."""
        used = change.nonzero()[0]
        features, change = self.features[used], change[used]
        product: Any = sum(self._codes_times(*part, features, change) for part in self.codes.each_part())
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
            arguments = data.by_rows, data.dense_targets, data.weights, self.means, spread
            sums: Any = sum(job.map(lambda span: exact_gradient(*arguments, *span, job.control), spans))
            sums[:p] -= self.summary[:p, MEAN_REST] * sums[-2]
            gradient, squares = sums[:-LINE], sums[-1] - sums[-2] ** 2 / self.weight
        if self.intercept:
            return gradient, squares
        offset = self.means[p] - self.means[self.features] @ coef
        return gradient + self.weight * offset * self.means[:-LINE], squares + self.weight * offset**2
