"""What all results share: models along some leading axes."""

import math
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.sparse import csr_array

from fastenet._engine.base.prediction import predict_all
from fastenet._inputs.labels import read_new_rows
from fastenet._inputs.numbers import Names, library_of
from fastenet._inputs.stored import stamped, unstamped
from fastenet._kernels.machine.vectors import Array
from fastenet._runtime.limits import require_memory
lazy from fastenet._engine.partitions import predict_lazily

from . import display

_LARGE = 2**20  # coefficients


def compacted(coef: Any) -> Any:
    """(models, features) as a CSR array if that is large and mostly zero, else as a dense one."""
    size, is_dense = math.prod(coef.shape), type(coef) is np.ndarray
    if size < _LARGE:
        return coef if is_dense else coef.toarray()
    if is_dense and np.count_nonzero(coef[:: max(1, len(coef) // 101)]) * max(1, len(coef) // 101) < size / 8:
        return csr_array(coef)
    return coef


class Result:
    """Fitted models. `intercept`, `gap`, `n_iter` and `converged` have the leading axes of `coef`."""

    intercept: Any
    objective: Any
    gap: Any  # (objective - optimum) / objective is at most this
    n_iter: Any
    converged: Any
    l1_ratio: Any
    feature_names: Names
    target_names: Names
    axes: tuple[str, ...]  # what the leading axes are
    route: str  # the cost model's choice
    _coef: Any  # (models, features), dense or CSR

    @property
    def coef(self) -> Any:
        if type(self._coef) is not np.ndarray:
            require_memory(8.0 * math.prod(self._coef.shape), "coef, as a dense array,")
            self._coef = self._coef.toarray()
        return self._coef.reshape(*self._shape, -1) if self.axes else self._coef[0]

    @property
    def sparse_coef(self) -> Any:
        """The coefficients as a SciPy CSR array with a row for each model, without making them dense."""
        return csr_array(self._coef)

    @property
    def n_selected(self) -> Any:
        """The number of coefficients that are not zero in each model."""
        dense = type(self._coef) is np.ndarray
        counts = np.count_nonzero(self._coef, axis=1) if dense else np.diff(self._coef.indptr)
        return counts.reshape(self._shape)[()]

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.shape(self.intercept)

    def _new_rows(self, X: Any, one_model: bool = False) -> tuple[Any, Any, Names]:
        """X, and the coefficients and names in the order of its columns."""
        X, order = read_new_rows(X, self._coef.shape[1], self.feature_names, "X", one_model)
        if order is None:
            return X, self._coef, self.feature_names
        return X, self._coef[:, order], [self._features()[j] for j in order]

    def predict(self, X: Any) -> Any:
        """Predictions with the shape (rows, *leading axes). A frame's columns are matched by name."""
        if type(X) is not np.ndarray and library_of(X) == "dask":
            return predict_lazily(self.predict, X, self._shape)
        X, coef, names = self._new_rows(X, self._coef.shape[0] == 1)
        return predict_all(X, coef, np.ravel(self.intercept), names).reshape(X.shape[0], *self._shape)

    def _features(self) -> list[Any]:
        return self.feature_names or [f"x{j}" for j in range(self._coef.shape[1])]

    def _labels(self, axis: str) -> Array | list[Any]:
        """A label for each model along one axis. It broadcasts to the leading shape."""
        size = self._shape[self.axes.index(axis)]
        return self.target_names if axis == "target" and self.target_names else np.arange(size)

    def _index(self) -> Any:
        levels = []
        for position, axis in enumerate(self.axes):
            labels = self._labels(axis)
            labels = np.fromiter(labels, object) if isinstance(labels, list) else labels
            if labels.ndim == 1:
                labels = labels.reshape(-1, *[1] * (len(self.axes) - position - 1))
            levels.append(pd.Index(np.broadcast_to(labels, self._shape).ravel(), name=axis).infer_objects())
        return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)

    def to_frame(self) -> Any:
        """The coefficients as a pandas frame, with a row for each model and a column for each feature."""
        display.require("pandas", "pandas")
        return pd.DataFrame(self.coef.reshape(self._coef.shape), self._index(), self._features(), copy=True)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)

    def __getstate__(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        coef = self._coef
        if type(coef) is not np.ndarray:
            coef = {"values": coef.data, "columns": coef.indices, "starts": coef.indptr, "shape": coef.shape}
        return stamped({**fields, "coef": coef})

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = unstamped(state)
        coef = fields.pop("coef")
        if isinstance(coef, dict):
            coef = csr_array((coef["values"], coef["columns"], coef["starts"]), coef["shape"])
        vars(self).update(fields, _coef=coef)
