"""The choice of the penalty from the errors of the folds."""

from typing import NamedTuple

import numpy as np

from fastenet._kernels.machine.vectors import Array

_CLEARLY_FALLING = 0.05  # d log(error) / d log(alpha); about half of it is still to be gained


class Choice(NamedTuple):
    ratio: Array
    best: Array  # the position of the alpha with the least error
    one_se: Array  # and of the largest within one standard error of that
    still_falling: Array

    def by_rule(self, rule: str) -> Array:
        return self.best if rule == "min" else self.one_se


def choose(alphas: Array, mse: Array) -> Choice:
    """Choose for each problem, from alphas (problem, ratio, alpha) and errors with a last axis for folds.

    Folds that are NaN are left out. Ties go to the strongest penalty.
    """
    problems = np.arange(len(alphas))
    scored = ~np.isnan(mse[:, :1, :1])
    folds = np.maximum(scored.sum(axis=-1), 1)
    mse = mse if scored.all() else np.where(scored, mse, 0.0)
    means = mse.sum(axis=-1) / folds
    ratio = means.min(axis=2).argmin(axis=1)
    alphas, means = alphas[problems, ratio], means[problems, ratio]
    least = means.min(axis=1, keepdims=True)
    best = np.where(means == least, alphas, -1.0).argmax(axis=1)
    deviations = (mse[problems, ratio, best] - least) * scored[:, 0, 0]
    unit = np.where(least > 0, least, 1.0)  # keeps the squares in range
    spread = unit * np.sqrt(((deviations / unit) ** 2).sum(axis=1, keepdims=True) / np.maximum(folds[:, 0] - 1, 1))
    one_se = np.where(means <= least + spread / np.sqrt(folds[:, 0]), alphas, -1.0).argmax(axis=1)

    lowest = alphas.min(axis=1)
    second = np.where(alphas > lowest[:, None], alphas, np.inf).argmin(axis=1)
    with np.errstate(all="ignore"):
        slope = np.log(means[problems, second] / least[:, 0]) / np.log(alphas[problems, second] / lowest)
    return Choice(ratio, best, one_se, (alphas[problems, best] == lowest) & (slope > _CLEARLY_FALLING))
