"""`Moments`, the public form of the moments route."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastenet._errors import TooLargeError
from fastenet._inputs.data import FAINT, Data, refuse_faint
from fastenet._inputs.numbers import Names, library_of
from fastenet._inputs.options import list_some, read_running
from fastenet._inputs.stored import stamped, unstamped
from fastenet._kernels.data.moments import HEADER, MEAN, MEAN_REST, SQUARES, TARGETS, WEIGHT
from fastenet._kernels.machine.vectors import Array
from fastenet._runtime.job import Job, progress_bar, wants_progress
from fastenet._runtime.limits import require_memory

from .base.routes import MAX_MOMENT_COLUMNS, moments_bytes
from .base.sample import Sample, blank_moments, check_skipped_rows, is_finite, merged, moments_of, seconds_to_summarize
lazy from .partitions import moments_by_part


def require_few_columns(features: int, targets: int = 1, copies: int = 4) -> None:
    size = moments_bytes(features, targets)
    if features > MAX_MOMENT_COLUMNS:
        raise TooLargeError(
            f"X has {features:,} columns, and the limit for Moments and Dask is {MAX_MOMENT_COLUMNS:,}: each "
            f"matrix of cross-products would take {size / 1e9:,.1f} GB. Pass X as an array or a sparse matrix."
        )
    require_memory(copies * size, f"The moments of {features:,} columns and {targets:,} targets")


def refuse_faint_moments(packed: Array) -> None:
    weight, features, targets = packed[: TARGETS + 1, HEADER].tolist()
    features, summary = int(features), packed[: int(features + targets)]
    if min(summary.item(0, SQUARES), *summary[features:, SQUARES].tolist()) > weight * FAINT**2:
        return
    sizes = np.abs(summary[:, MEAN]) + np.sqrt(np.abs(summary[:, SQUARES]) / weight)
    refuse_faint(sizes[None, :features], "X", None)
    refuse_faint(sizes[None, features:], "y", 0)


class Moments:
    """The weighted means and centred cross-products of some rows: all that a fit needs to know of them.

    `a + b` merges two, without loss of precision. Build them with `from_data` or `from_chunks`.
    """

    __module__ = "fastenet"

    n_rows: int
    features: int
    targets: int
    has_target_axis: bool
    feature_names: Names
    target_names: Names
    _packed: Array

    @classmethod
    def _of(cls, packed: Array, rows: int, shape: Any) -> Moments:
        moments = cls()
        moments._packed, moments.n_rows = packed, rows
        for name in ("features", "targets", "has_target_axis", "feature_names", "target_names"):
            setattr(moments, name, getattr(shape, name))
        return moments

    @classmethod
    def _of_sample(cls, sample: Sample, job: Job) -> Moments:
        data = sample.data
        require_few_columns(data.features, data.targets)
        if data.rows == 0:
            return cls._of(blank_moments(data.features, data.targets, 1)[0], 0, data)
        packed = job.run(lambda: moments_of(sample, job), seconds_to_summarize(data, sample.size))
        if not is_finite(packed):
            data.refuse_values()
        return cls._of(packed, sample.size, data)

    @classmethod
    def from_data(
        cls, X: Any, y: Any, sample_weight: Any = None, *, n_jobs: int | None = None, progress: bool | None = None
    ) -> Moments:
        """X and y may be anything that `fit` takes, Dask collections included."""
        job = Job(*read_running(n_jobs, progress))
        if library_of(X) == "dask":
            return moments_by_part(X, y, sample_weight, None, None)[0][0]
        data = Data(X, y, sample_weight, is_part=True, n_jobs=job.threads)
        check_skipped_rows(data, job)
        return cls._of_sample(Sample(data, data.weights), job)

    @classmethod
    def from_chunks(
        cls, pairs: Iterable[tuple[Any, ...]], *, n_jobs: int | None = None, progress: bool | None = None
    ) -> Moments:
        """Merge an iterable of (X, y) or (X, y, sample_weight), reading it once, a chunk at a time."""
        total, position = None, 0
        with progress_bar(progress, unit="row", unit_scale=True, disable=not wants_progress(progress)) as bar:
            for chunk in pairs:  # enumerate would hold on to each chunk while the next is made
                if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
                    raise TypeError(f"Chunk {position} must be a pair (X, y) or a triple (X, y, sample_weight).")
                try:
                    part = cls.from_data(*chunk, n_jobs=n_jobs, progress=False)
                    total = part if total is None else total + part
                except ValueError as error:
                    raise type(error)(f"Chunk {position}: {error}") from None
                bar.update(part.n_rows)
                position += 1
                del chunk
        if total is None:
            raise ValueError("pairs has no chunks. A generator can be read only once.")
        return total

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        total = Moments._of(merged(stack_of([self, other])), self.n_rows + other.n_rows, self)
        total.feature_names = self.feature_names or other.feature_names
        total.target_names = self.target_names or other.target_names
        return total

    def __radd__(self, other: int) -> Moments:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # the start of sum()

    def _for_solving(self) -> Array:
        if self.weight == 0:
            raise ValueError("These Moments have no rows, or only rows whose sample_weight is 0.")
        refuse_faint_moments(self._packed)
        return stack_of([self])[0]

    def _by_target(self, values: Array) -> Any:
        return values.copy() if self.has_target_axis else values[0].copy()

    @property
    def weight(self) -> float:
        """The sum of the row weights s."""
        return float(self._packed[WEIGHT, HEADER])

    @property
    def x_mean(self) -> Array:
        return self._packed[: self.features, MEAN].copy()

    @property
    def y_mean(self) -> Any:
        return self._by_target(self._packed[self.features :][: self.targets, MEAN])

    @property
    def xx(self) -> Array:
        """sum of s (x - x_mean)(x - x_mean)'"""
        lower = np.tril(self._packed[: self.features, : self.features])
        return lower + np.tril(lower, -1).T

    @property
    def xy(self) -> Array:
        """sum of s (y - y_mean)(x - x_mean), with the target axis first"""
        return self._by_target(self._packed[self.features :][: self.targets, : self.features])

    @property
    def yy(self) -> Any:
        """sum of s (y - y_mean)^2"""
        return self._by_target(self._packed[self.features :][: self.targets, SQUARES])

    def __repr__(self) -> str:
        return f"Moments(n_rows={self.n_rows}, features={self.features}, targets={self.targets})"

    def __getstate__(self) -> dict[str, Any]:
        names = ("n_rows", "weight", "x_mean", "y_mean", "xx", "xy", "yy", "feature_names", "target_names")
        rest = self._packed[: self.features + self.targets, MEAN_REST].copy()
        return stamped({name: getattr(self, name) for name in names} | {"mean_rounding": rest})

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = unstamped(state)
        self.n_rows, self.feature_names, self.target_names = (
            fields[name] for name in ("n_rows", "feature_names", "target_names")
        )
        self.features, self.targets = p, k = len(fields["x_mean"]), np.size(fields["y_mean"])
        self.has_target_axis = np.ndim(fields["y_mean"]) == 1
        self._packed = packed = blank_moments(p, k, 1)[0]
        packed[:p, :p], packed[p : p + k, :p], packed[WEIGHT, HEADER] = fields["xx"], fields["xy"], fields["weight"]
        packed[: p + k, MEAN] = np.append(fields["x_mean"], fields["y_mean"])
        packed[: p + k, MEAN_REST] = fields["mean_rounding"]
        packed[: p + k, SQUARES] = np.append(np.diag(fields["xx"]), fields["yy"])


def _require_alike(first: Moments, other: Moments) -> None:
    for what, count, names in (("columns", "features", "feature_names"), ("targets", "targets", "target_names")):
        sizes, (ours, theirs) = (
            (getattr(first, count), getattr(other, count)),
            (getattr(first, names), getattr(other, names)),
        )
        if ours and theirs and ours != theirs and (what == "columns" or first.has_target_axis):
            differing = [name for name in ours if name not in theirs] + [name for name in theirs if name not in ours]
            cause = f"only one has {list_some(differing)}" if differing else "they come in another order"
            raise ValueError(f"Moments with different {what} cannot be merged: {cause}.")
        if sizes[0] != sizes[1]:
            raise ValueError(f"Moments with {sizes[0]} and {sizes[1]} {what} cannot be merged.")
    if first.has_target_axis != other.has_target_axis:
        raise ValueError("Moments of a 1-D y and of a 2-D y cannot be merged.")


def stack_of(parts: list[Moments]) -> Array:
    named = next((part for part in parts if part.feature_names), parts[0])
    require_few_columns(named.features, named.targets, len(parts) + 1)
    stack = blank_moments(named.features, named.targets, len(parts))
    for part, place in zip(parts, stack, strict=True):
        _require_alike(named, part)
        place[:] = part._packed
    return stack
