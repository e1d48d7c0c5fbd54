"""The results of `fit_batch`, `fit_groups`, `fit_rolling` and `fit_resamples`."""

import math
from typing import Any

import numpy as np

from fastenet._engine.base.models import dense
from fastenet._engine.base.prediction import predict_chosen, refuse_if_bad
from fastenet._inputs.data import UNWEIGHTED, require_same_index
from fastenet._inputs.labels import read_groups, read_new_rows
from fastenet._inputs.numbers import read_numbers
from fastenet._inputs.options import list_some
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.many.row_sets import draw_weights

from . import display, plots
from .base import Result


class _OneModelForEachRow(Result):
    alpha: Any
    at_grid_edge: Any  # with alpha="cv", else None

    def _predict_chosen(self, X: Any, coef: Any, choices: Array, names: Any) -> Array:
        out = predict_chosen(X, coef, np.reshape(self.intercept, (self._shape[0], -1)), choices)
        if not np.isfinite(out).all():
            refuse_if_bad(X, names)
        return out.reshape(len(out), *self._shape[1:])


class BatchResult(_OneModelForEachRow):
    """A model for each problem. If their columns differ, `feature_names` has an entry for each."""

    __module__ = "fastenet"

    n_features: Array  # of each problem
    shared_columns: bool  # whether all have the same ones

    @property
    def coef(self) -> Any:
        coef = super().coef
        if self.n_features.min() == self.n_features.max():
            return coef
        return [row[..., :count] for row, count in zip(coef, self.n_features, strict=True)]

    def _features(self) -> list[Any]:
        return super()._features() if self.shared_columns else [f"x{j}" for j in range(self._coef.shape[1])]

    def predict(self, Xs: Any) -> Any:
        """Each problem's rows by its own model: an array for a 3-D array, and a list for a list."""
        count = len(self.n_features)
        if len(Xs) != count:
            raise ValueError(f"predict needs one X for each of the {count} problems, but was given {len(Xs)}.")
        if not isinstance(Xs, list | tuple):
            values = read_numbers(Xs, "Xs")[0]
            if values.ndim != 3 or np.any(self.n_features != values.shape[2]):
                raise ValueError(f"Xs has shape {values.shape}, not (problems, rows, the columns that were fitted).")
            choices = np.repeat(np.arange(count), values.shape[1])
            flat = np.ascontiguousarray(values).reshape(len(choices), values.shape[2])
            out = self._predict_chosen(flat, self._coef, choices, self.feature_names if self.shared_columns else None)
            return out.reshape(*values.shape[:2], *self._shape[1:])
        targets, predictions = math.prod(self._shape[1:]), []
        for i, rows in enumerate(Xs):
            names = self.feature_names if self.shared_columns or not self.feature_names else self.feature_names[i]
            rows, order = read_new_rows(rows, self.n_features[i], names, f"Xs[{i}]")
            coef = self._coef[i * targets : (i + 1) * targets][:, slice(rows.shape[1]) if order is None else order]
            out = rows @ dense(coef).T + self.intercept[i]
            if not np.isfinite(out).all():
                refuse_if_bad(rows, names if order is None else None, f"Xs[{i}]")
            predictions.append(out.reshape(len(out), *self._shape[1:]))
        return predictions

    def to_frame(self) -> Any:
        """A row for each model and a column for each feature, NaN where a problem lacks that feature."""
        if self.shared_columns:
            return super().to_frame()
        pd = display.require("pandas", "pandas")
        names, plain = self.feature_names or [None] * len(self.n_features), self._features()
        pairs = zip(self.coef, names, strict=True)
        frames = [pd.DataFrame(np.atleast_2d(coef), columns=own or plain[: coef.shape[-1]]) for coef, own in pairs]
        return pd.concat(frames).set_axis(self._index())


class GroupResult(_OneModelForEachRow):
    """A model for each label in `groups`."""

    __module__ = "fastenet"

    groups: Array

    def _labels(self, axis: str) -> Any:
        return self.groups if axis == "group" else super()._labels(axis)

    def predict(self, X: Any, groups: Any) -> Array:  # type: ignore[override]
        """Each row by the model of its group."""
        require_same_index(X, groups, "groups")
        X, coef, names = self._new_rows(X)
        labels, codes = read_groups(groups, X.shape[0])
        known = self.groups
        if labels.dtype.kind == known.dtype.kind == "M":  # in one unit
            common = np.result_type(labels, known)
            labels, known = labels.astype(common), known.astype(common)
        position = dict(zip(known.tolist(), range(len(known)), strict=True))
        models = np.array([position.get(label, -1) for label in labels.tolist()], np.int64)
        if np.any(models < 0):
            raise ValueError(f"groups has labels that no model was fitted for: {list_some(labels[models < 0])}.")
        return self._predict_chosen(X, coef, models[codes], names)


class RollingResult(Result):
    """A model for each window, which is the rows starts[i] to ends[i] - 1."""

    __module__ = "fastenet"

    alpha: Any
    starts: Array
    ends: Array
    forecast: Array  # each row by the latest model that has not seen it
    feature_variances: Array

    def _labels(self, axis: str) -> Any:
        return self.ends if axis == "end" else super()._labels(axis)

    def plot(self, ax: Any = None, *, target: Any = None) -> Any:
        """Draw the coefficients against the end of the window. Returns the axes."""
        return plots.plot_rolling(self, ax, target)


class ResampleResult(Result):
    """A model for each resample, or a path for each if `alphas` were given."""

    __module__ = "fastenet"

    alpha: Any  # None if `alphas` were given
    alphas: Array | None
    method: str
    seeds: Array
    eligible: Array  # the rows that could be drawn, as packed bits
    n_rows: int

    @property
    def selection_frequency(self) -> Array:
        """The share of resamples in which each coefficient is not zero."""
        count, features = len(self.seeds), self._coef.shape[1]
        if type(self._coef) is np.ndarray:
            return (self.coef != 0).mean(axis=0)
        entries, each = self._coef.tocoo(), self._coef.shape[0] // count
        uses = np.bincount(entries.row.astype(np.int64) % each * features + entries.col, minlength=each * features)
        return uses.reshape(*self._shape[1:], features) / count

    def row_counts(self, resample: int) -> Array:
        """How often each row was drawn into one resample."""
        counts, rows = np.zeros(self.n_rows), np.flatnonzero(np.unpackbits(self.eligible))
        draw_weights(self.seeds[resample], self.method == "bootstrap", rows, UNWEIGHTED, counts)
        return counts.astype(np.int64)

    def _labels(self, axis: str) -> Any:
        return self.alphas if axis == "alpha" else super()._labels(axis)

    def plot(self, ax: Any = None, *, target: Any = None) -> Any:
        """Draw the selection frequencies, against alpha if there are several. Returns the axes."""
        return plots.plot_resamples(self, ax, target)
