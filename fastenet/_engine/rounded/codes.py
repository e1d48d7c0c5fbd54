"""The pass that rounds a dense X, and the codes that it leaves."""

import functools
from collections.abc import Iterator

import numpy as np

from fastenet._engine.base.routes import CODE_RATE, READ_RATE
from fastenet._engine.base.sample import aligned_array, blank_gram, spans_with_moments
from fastenet._inputs.data import Data
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.machine.control import ROWS_READ
from fastenet._kernels.machine.vectors import Array, padded_size
from fastenet._kernels.rounded.code_products import BLOCK_QUADS
from fastenet._kernels.rounded.rounding import round_blocks
from fastenet._runtime.job import Job

_NO_MATRIX = np.empty((0, 0))


def _split_blocks(blocks: int, room: int) -> list[Array]:
    """Parts of at most `room` blocks. The first is spread evenly."""
    if room in (0, blocks):
        return [np.arange(blocks)]
    first = np.arange(room) * blocks // room
    rest = np.delete(np.arange(blocks), first)
    return [first, *(rest[start : start + room] for start in range(0, len(rest), room))]


class Codes:
    """There is `room` for one *part* of the blocks at a time. With no room, there are only the `products` of all."""

    def __init__(self, data: Data, shifts: Array, room: int, job: Job) -> None:
        self.data, self.shifts, self.job = data, shifts, job
        self.blocks = -(-data.rows // BLOCK_ROWS)
        shape = min(room, self.blocks), padded_size(data.features)
        self._codes, self._steps = aligned_array((*shape, BLOCK_QUADS), np.empty), np.zeros(shape)
        first, *self._unread = _split_blocks(self.blocks, shape[0])
        self._parts = [first]  # those read, of which the first is held
        self._sums: dict[int, Array] = {}  # by the first block of each
        self._round(first)

    @property
    def share(self) -> float:
        """Of the rows, that have been read."""
        return sum(map(len, self._parts)) / self.blocks

    def sums(self) -> Array:
        return functools.reduce(np.add, self._sums.values())

    def each_part(self) -> Iterator[tuple[Array, Array]]:
        """The codes and steps of those read. Any but the first has to be rounded again."""
        held = len(self._parts[0])
        yield self._codes[:held], self._steps[:held]
        yield from map(self._round, self._parts[1:])
        self._parts.reverse()

    def each_unread_part(self) -> Iterator[tuple[Array, Array]]:
        while self._unread:
            self._parts.insert(0, self._unread.pop())
            yield self._round(self._parts[0])

    def _round(self, blocks: Array) -> tuple[Array, Array]:
        data, job, p = self.data, self.job, self.data.features
        source = data.by_rows, data.dense_targets, data.weights, self.shifts
        job.stage(ROWS_READ, data.rows)

        def round_span(span: tuple[int, int]) -> tuple[Array, Array]:
            some, products = slice(*span), _NO_MATRIX if len(self._codes) else blank_gram(p)
            outputs = self._codes[some], self._steps[some], products
            return round_blocks(*source, blocks[some], *outputs, job.control), products

        if len(self._codes):
            spans = job.ranges(len(blocks), 2 * len(blocks) * BLOCK_ROWS * p / READ_RATE)
        else:
            spans = spans_with_moments(data, len(blocks), data.X.size * (2 / READ_RATE + p / CODE_RATE), job, 4)
        (sums, self.products), *others = job.map(round_span, spans)
        for more_sums, products in others:
            sums += more_sums
            self.products += products
        self._sums[blocks[0]] = sums
        return self._codes[: len(blocks)], self._steps[: len(blocks)]
