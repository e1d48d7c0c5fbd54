"""A dense X rounded to 16 bits: exact statistics, and nearly exact products at a quarter of the cost."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._inputs.data import Data
from .._kernels.blocks import BLOCK_ROWS
from .._kernels.control import ROWS_READ
from .._kernels.gradient import exact_gradient
from .._kernels.moments import HEADER, MEAN, MEAN_REST, SQUARES, WEIGHT
from .._kernels.products import FAR_OFF
from .._kernels.rounded import add_coded_products, coded_gram_times
from .._kernels.rounding import BLOCK_QUADS, CODED_TOTALS, FAINTEST, PRODUCTS, SQUARED_ERRORS, TOTALS, round_blocks
from .._kernels.surrogate import TERM_ROWS, finish_gram
from .._kernels.vectors import LINE, Array, padded_size
from .._runtime.job import Job
from .routes import CODE_RATE, READ_RATE
from .sample import aligned_array, blank_summary, centred, spans_with_moments

_NO_MATRIX = np.empty((0, 0))
_UNSEEN = 1e-6  # of a column's norm: ample for what float64 adds to its rounding


def _blank_gram(features: int, allocate: Any = np.zeros) -> Array:
    return aligned_array((padded_size(features) + LINE, padded_size(features + 3 * LINE) | LINE), allocate)


def _split_blocks(blocks: int, room: int) -> list[Array]:
    """Parts of at most `room` blocks. The first is spread evenly."""
    if room in (0, blocks):
        return [np.arange(blocks)]
    first = np.arange(room) * blocks // room
    rest = np.delete(np.arange(blocks), first)
    return [first, *(rest[start : start + room] for start in range(0, len(rest), room))]


class Rounded:
    """There is `room` for the codes of so many blocks, and X'X is formed for the features that are admitted.

    With too little room, it stands for a share of the rows until `complete` is called. With none, X'X is formed
    whole at once.
    """

    def __init__(self, data: Data, intercept: bool, shifts: Array, room: int, job: Job) -> None:
        self.data, self.intercept, self.job = data, intercept, job
        p, self._blocks = data.features, -(-data.rows // BLOCK_ROWS)
        room = min(room, self._blocks)
        self._source = data.by_rows, data.dense_targets, data.weights
        first, *self._later = _split_blocks(self._blocks, room)
        self._parts, self.share = [first], len(first) / self._blocks  # the first part is the one whose codes are held
        self._codes = aligned_array((room, padded_size(p), BLOCK_QUADS), np.empty)
        self._steps, self._terms = np.zeros((room, padded_size(p))), np.zeros((TERM_ROWS, padded_size(p)))
        self.summary = blank_summary(p, 1, width=-HEADER)
        self.features, self.gram = np.empty(0, np.int64), _NO_MATRIX
        self.means = shifts  # at first
        self._sums: dict[int, Array] = {}  # of each part, by its first block
        self._raw_rows: list[tuple[int, Array]] = []  # of X'X before it was centred, by the first of them
        for _ in range(2):  # the second time, from the means
            self._shifts = self.means.copy()
            self._round(first)
            if self._describe():
                break
        if self.is_sound and room == 0:
            self._finish(np.arange(p), 0)

    def _round(self, blocks: Array) -> tuple[Array, Array]:
        """Returns their codes and steps."""
        data, job, p = self.data, self.job, self.data.features
        job.stage(ROWS_READ, data.rows)

        def round_span(span: tuple[int, int]) -> tuple[Array, Array]:
            some, products = slice(*span), _NO_MATRIX if len(self._codes) else _blank_gram(p)
            outputs = self._codes[some], self._steps[some], products
            return round_blocks(*self._source, self._shifts, blocks[some], *outputs, job.control), products

        if len(self._codes):
            spans = job.ranges(len(blocks), 2 * len(blocks) * BLOCK_ROWS * p / READ_RATE)
        else:
            spans = spans_with_moments(data, len(blocks), data.X.size * (2 / READ_RATE + p / CODE_RATE), job, 4)
        (sums, gram), *others = job.map(round_span, spans)
        for more_sums, products in others:
            sums += more_sums
            gram += products
        self._sums[blocks[0]], self.gram = sums, gram if len(gram) else self.gram
        return self._codes[: len(blocks)], self._steps[: len(blocks)]

    def _describe(self) -> bool:
        """Take in the sums so far. They are not sound if a value is bad, or a shift too far from its mean."""
        p, sums = self.data.features, functools.reduce(np.add, self._sums.values())
        sums[:, p] = sums[:, -1]
        totals, shifted_squares, *_ = sums[:, : p + 1]
        self.weight = self.summary[WEIGHT, HEADER] = sums[PRODUCTS, -1]
        means, rests, squares = centred(self._shifts[: p + 1], totals, shifted_squares, self.weight)
        self.means[: p + 1], self._coded_totals = means, sums[CODED_TOTALS, :-LINE]
        self.summary[:-1, MEAN], self.summary[:-1, MEAN_REST], self.summary[:-1, SQUARES] = means, rests, squares
        unseen = _UNSEEN**2 * shifted_squares[:p] + self._blocks * FAINTEST
        self.errors = 1.001 * np.sqrt(sums[SQUARED_ERRORS, :p] + unseen)  # scaling to the exact norm adds a little
        self._null = (sums[PRODUCTS] - sums[TOTALS] * (totals[p] / self.weight))[:-LINE], squares[p]
        self.is_sound = bool((shifted_squares - squares <= FAR_OFF * squares).all())
        return self.is_sound

    def _each_part(self) -> Iterator[tuple[Array, Array]]:
        """Its codes and steps. Any but the first has to be rounded again, over the one before."""
        held = len(self._parts[0])
        yield self._codes[:held], self._steps[:held]
        yield from map(self._round, self._parts[1:])
        self._parts.reverse()

    def complete(self) -> None:
        """Take in the rest of the rows."""
        for old, products in self._raw_rows:
            self.gram[old : old + len(products), : products.shape[1]] = products
        while self._later:
            self._parts.insert(0, self._later.pop())
            self._multiply(*self._round(self._parts[0]), self.features, 0)
        self._describe()
        self._finish(self.features, 0)

    def admit(self, newcomers: Array, afresh: bool = False) -> None:
        """Add features to X'X, or start it `afresh` with them."""
        old = 0 if afresh else len(self.features)
        features, count = np.concatenate([self.features[:old], newcomers]), old + len(newcomers)
        if count + 2 * LINE > len(self.gram):
            earlier, size = self.gram, min(max(2 * count, 512), self.data.features) + LINE
            self.gram = _blank_gram(size, np.empty)
            if old:
                self.gram[:old, :old], self.gram[:old, HEADER:] = earlier[:old, :old], earlier[:old, HEADER:]
        self.gram[old : count + LINE, : count + 2 * LINE] = 0.0
        for part in self._each_part():
            self._multiply(*part, features, old)
        if self._later:
            self._raw_rows = [*self._raw_rows * (old > 0), (old, self.gram[old:count, :count].copy())]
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
        spans = job.ranges(len(codes), codes.size / READ_RATE / 2)
        return sum(job.map(lambda span: coded_gram_times(*arguments, *span, job.control), spans))

    def gram_times(self, change: Array) -> Array:
        """Nearly X'X[:, features] change, from the codes. It is padded to whole registers."""
        used = change.nonzero()[0]
        features, change = self.features[used], change[used]
        product: Any = sum(self._codes_times(*part, features, change) for part in self._each_part())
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
