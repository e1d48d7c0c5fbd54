"""A dense X rounded to 16 bits: exact statistics, and nearly exact products at a quarter of the cost."""

from functools import reduce

import numpy as np

from fastenet._engine.base.routes import CODE_RATE, READ_RATE
from fastenet._engine.base.sample import blank_gram, blank_summary
from fastenet._engine.iterated.passes import Passes
from fastenet._inputs.data import Data
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.data.moments import HEADER
from fastenet._kernels.machine.vectors import LINE, Array
from fastenet._kernels.rounded.code_products import add_coded_products, coded_gram_times
from fastenet._kernels.rounded.surrogate import FACT_ROWS, MEANS, NULL, centre_product, describe_codes, finish_gram
from fastenet._runtime.job import Job

from .codes import Codes


class Rounded(Passes):
    """With `room` for codes, X'X is formed for the features that are admitted. With none, it is formed whole at once.

    With too little, it stands for a share of the rows until `complete` is called.
    """

    is_coded = True

    def __init__(self, data: Data, intercept: bool, shifts: Array, room: int, job: Job) -> None:
        super().__init__(data, intercept, job)
        p = data.features
        self.summary, self.facts = blank_summary(p, 1, width=-HEADER), np.zeros((FACT_ROWS, len(shifts)))
        self._raw_rows: list[tuple[int, Array]] = []  # of X'X before it was centred, by the first of them
        self.means, self.null = self.facts[MEANS], self.facts[NULL, :-LINE]
        self.codes = Codes(data, shifts, room, job)
        self._describe()
        if not self.is_sound:  # start again from the means
            del self.codes  # so that two sets of codes are never held
            self.codes = Codes(data, self.means.copy(), room, job)
            self._describe()
        self.features, self.gram = np.empty(0, np.int64), self.codes.products
        if self.is_sound and room == 0:
            self._finish(np.arange(p), 0)

    def _describe(self) -> None:
        """Take in the sums so far. They are not sound if a value is bad, or a shift too far from its mean."""
        codes, outputs = self.codes, (self.summary, self.facts)
        self.is_sound = describe_codes(codes.sums(), codes.shifts, codes.blocks, self.intercept, *outputs)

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
        stride = LINE * job.threads_for(len(codes) * BLOCK_ROWS * count * (count - old + 2 * LINE) / CODE_RATE)
        job.map(
            lambda row: add_coded_products(codes, steps, features, row, stride, self.gram, job.control),
            range(old, min(old + stride, count), LINE),
        )

    def _finish(self, features: Array, old: int) -> None:
        finish_gram(self.gram, self.facts, features, old, self.summary, self.intercept)
        self.features = features

    def _codes_times(self, codes: Array, steps: Array, change: Array) -> Array:
        job, arguments = self.job, (codes, codes.view(np.int16), steps, change)
        spans = job.ranges(len(codes), codes.size / READ_RATE)
        return reduce(np.add, job.map(lambda span: coded_gram_times(*arguments, *span, job.control), spans))

    def gram_times(self, change: Array) -> Array:
        """Nearly X'X change, from the codes. It is padded to whole registers."""
        product = reduce(np.add, [self._codes_times(*part, change) for part in self.codes.each_part()])
        centre_product(product, self.facts, change, self.weight, self.intercept)
        return product
