"""Between compressed rows and compressed columns. SciPy's conversion has one thread, and waits for each write."""

from functools import reduce
from itertools import accumulate

import numpy as np

from fastenet._kernels.data.compressed import count_indices, move_entries
from fastenet._kernels.data.storage import Sparse
from fastenet._runtime.job import Job

_SECONDS_PER_ENTRY = 3e-9


def to_columns(X: Sparse, job: Job) -> Sparse:
    most = len(X.values) // max(8 * X.columns, 1) + 1  # spans: each has a count for every column, and must repay it
    spans = job.share(1 + (job.threads - 1) // most).ranges(X.rows, len(X.values) * _SECONDS_PER_ENTRY)
    counts = np.zeros((len(spans), X.columns), np.int64)
    job.map(lambda i: count_indices(X, *spans[i], counts[i]), range(len(spans)))
    starts = np.zeros(X.columns + 1, np.int64)
    np.cumsum(reduce(np.add, counts), out=starts[1:])
    places = list(accumulate(counts[:-1], initial=starts[:-1].copy()))
    values, rows = np.empty(len(X.values)), np.empty(len(X.values), np.uint32)
    job.map(lambda i: move_entries(X, *spans[i], places[i], values, rows), range(len(spans)))
    for array in (values, rows, starts):
        array.setflags(write=False)
    return Sparse(values, rows, starts, X.rows, X.columns)


def to_rows(X: Sparse, job: Job) -> Sparse:
    return to_columns(X._replace(rows=X.columns, columns=X.rows), job)._replace(rows=X.rows, columns=X.columns)
