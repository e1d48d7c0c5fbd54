"""Filling the kernel cache ahead of time."""

import numpy as np
lazy from scipy import sparse

from fastenet._api.batch import fit_batch, fit_groups
from fastenet._api.cv import fit_cv
from fastenet._api.descent import elastic_net_gradient_descent
from fastenet._api.fit import fit, fit_path
from fastenet._api.resamples import fit_resamples
from fastenet._api.rolling import fit_rolling
from fastenet._engine.moments import Moments

from .linking import EXAMPLE_ARGUMENTS, link


def precompile() -> None:
    """Compile every kernel into the disk cache, so that no later call on this kind of CPU has to wait.

    Run it while building an image. It makes one small call down each route.
    """
    rng = np.random.default_rng(0)
    y, groups = rng.normal(size=40), np.arange(40) % 2
    tall, wide, very_wide = (rng.normal(size=(40, columns)) for columns in (4, 1500, 40_000))
    for X in (tall, sparse.csr_array(tall)):
        fit_cv(X, y, alphas=[9.0, 8.0], cv=[(np.arange(30), np.arange(30, 40))]).predict(X)
        fit_cv(X, tall[:, 0], alphas=[0.0], cv=2)  # a perfect fit is scored on its rows
        fit_groups(X, y, groups, "cv", alphas=2, cv=2).predict(X, groups)
        fit_rolling(X, y, 30, 1.0)
    model, many_rows = fit(tall, y, 1.0), np.zeros((20_000, 4), np.int64)
    for X in (many_rows, np.asfortranarray(many_rows), sparse.csc_array(tall)):
        model.predict(X)
    model.predict(sparse.csr_array((tall[0], np.arange(4), np.array([0, 4]))))  # with 64-bit indices
    fit_resamples(tall, y, 1.0, n_resamples=1).row_counts(0)
    fit_batch([wide], [y], "cv", alphas=2, cv=2)
    for X in (wide, very_wide, sparse.csc_array(very_wide)):
        fit(X, y, 0.1, coef_init=np.eye(1, X.shape[1])[0])
    fit(sparse.csr_array(very_wide), y, 0.1, sample_weight=groups + 1)
    fit(sparse.csr_array(very_wide), y, 10.0, 0.0)
    fit_cv(very_wide, y, np.geomspace(1, 0.5, 32), cv=2)
    fit_path(very_wide, y, 1, 0.0)
    fit_cv(wide, y, [9.0, 8.0], 0.0, cv=40)
    fit(very_wide, y, 10.0, 0.0).predict(np.asfortranarray(very_wide))
    square = rng.normal(size=(1000, 1500))
    fit(square, square[:, 0].copy(), 0.1)
    fit_path(square, square[:, 0].copy(), [1.0, 0.9])
    very_tall = rng.normal(size=(100_000, 100))
    fit(very_tall, very_tall[:, 0].copy(), 0.5)
    fit(sparse.hstack([very_tall[:, :4], sparse.csc_array((100_000, 20_000))]), very_tall[:, :4].sum(axis=1), 0.5)
    fit_path(very_tall[:3000].reshape(-1, 400), very_tall[:750, 0].copy(), 24, 0.1)
    fit_path(sparse.csc_array(very_wide), y, 24, eps=0.5)
    Moments.from_data(sparse.csr_array(wide), y)
    for X in (tall, wide, wide.astype(np.float32), sparse.csr_array(wide)):
        elastic_net_gradient_descent(X, y, learning_rate=1e-4, max_iter=2)
    elastic_net_gradient_descent(rng.normal(size=(400, 200)), rng.normal(size=400))
    for name in EXAMPLE_ARGUMENTS:
        link(name)
