"""The results of `fit`, `fit_path` and `fit_cv`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastenet._kernels.machine.vectors import Array

from . import display, plots
from .base import Result


class FitResult(Result):
    """One model, or one for each target."""

    __module__ = "fastenet"

    alpha: Any
    feature_variances: Array  # weighted, over the rows that were fitted

    def to_frame(self) -> Any:
        """For one model, a row for each feature, with `coef` and `coef_times_sd`, which ranks them.

        For several targets, a row for each target and a column for each feature.
        """
        if self.axes:
            return super().to_frame()
        pd = display.require("pandas", "pandas")
        columns = {"coef": self.coef, "coef_times_sd": self.coef * np.sqrt(self.feature_variances)}
        return pd.DataFrame(columns, pd.Index(self._features(), name="feature", tupleize_cols=False), copy=True)


class PathResult(Result):
    """A model for each alpha."""

    __module__ = "fastenet"

    alphas: Array
    feature_variances: Array

    def _labels(self, axis: str) -> Any:
        if axis == "l1_ratio":
            return np.asarray(self.l1_ratio)
        return self.alphas if axis == "alpha" else super()._labels(axis)

    def plot(self, ax: Any = None, *, target: Any = None, l1_ratio: float | None = None) -> Any:
        """Draw the coefficients against alpha, with the most important ones named. Returns the axes."""
        return plots.plot_path(self, ax, target, l1_ratio)


class CVResult(FitResult):
    """The model that cross-validation chose, fitted on all rows, and the evidence for it."""

    __module__ = "fastenet"

    alphas: Array
    l1_ratios: Any  # those that were tried; `l1_ratio` is the chosen one
    mse: Array  # the shape of `alphas`, then folds
    rule: str
    alpha_min: Any
    alpha_1se: Any
    at_grid_edge: Any  # the error is still clearly falling at the smallest alpha
    _make_path: Callable[[], PathResult]
    _oof: Array | None = None
    _second_pass: Callable[[], Array] | None = None
    _is_at_hand: Callable[[], bool] | None = None  # whether the second pass can be made without surprises

    @cached_property
    def path(self) -> PathResult:
        """The models on all rows. If they take more room than the data, they are made on first use, from a copy."""
        self.path = self._make_path()
        vars(self).pop("_make_path", None)
        return self.path

    @property
    def oof_predictions(self) -> Array | None:
        """Each row's prediction by the fold that held it out, at the chosen penalty; NaN if none did.

        They take a second pass over X, made on first use. None if only `Moments` were given.
        """
        if self._second_pass:
            self._oof = self._second_pass()
            self._second_pass = self._is_at_hand = None
        return self._oof

    def plot(self, ax: Any = None, *, target: Any = None) -> Any:
        """Draw the error against alpha, with its band, both choices and the model size. Returns the axes."""
        return plots.plot_cv(self, ax, target)

    def __getstate__(self) -> dict[str, Any]:
        oof = self.oof_predictions if self._is_at_hand and self._is_at_hand() else self._oof
        return {**super().__getstate__(), "path": self.path, "oof_predictions": oof}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._oof = vars(self).pop("oof_predictions")
