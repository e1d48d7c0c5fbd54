import os
import time
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from fastenet import fit, fit_cv, fit_path

from .data import named, regression

pytestmark = pytest.mark.filterwarnings("ignore::fastenet.GridEdgeWarning")


@pytest.fixture(scope="module")
def client():
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # A cluster leaves OMP_NUM_THREADS=1 in the environment, which would give later tests' children one thread.
    with mock.patch.dict(os.environ), LocalCluster(**local) as cluster, Client(cluster) as client:
        yield client


def test_arrays(client):
    X, y = regression(1000, 8, targets=2)
    weights = np.random.default_rng(0).random(1000)
    lazy = da.from_array(X, (70, 5)), da.from_array(y, 300)
    path, expected = fit_path(*lazy, 10, sample_weight=weights), fit_path(X, y, 10, sample_weight=weights)
    assert_allclose(path.coef, expected.coef, atol=1e-6)
    assert_allclose(path.predict(lazy[0]).compute(), expected.predict(X), atol=1e-5)


@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(3), GroupKFold(3)])
@pytest.mark.parametrize("as_frame", [False, True])
def test_cv_has_the_folds_of_the_whole_array(client, cv, as_frame):
    X, y = regression(500, 5)
    table = named(X).assign(y=y, group=np.arange(500) % 7, row=np.arange(500))
    frame, columns = dd.from_pandas(table, npartitions=7), list(named(X))
    table, frame = (rows[(rows.row < 60) | (rows.row > 160)] for rows in (table, frame))  # empties a partition
    lazy = [frame[columns], frame.y, frame.group]
    lazy = lazy if as_frame else [part.to_dask_array(lengths=True) for part in lazy]
    grouped = isinstance(cv, GroupKFold)
    result = fit_cv(*lazy[:2], 8, cv=cv, groups=lazy[2] if grouped else None, tol=1e-12)
    expected = fit_cv(table[columns], table.y, 8, cv=cv, groups=table.group if grouped else None, tol=1e-12)
    assert_allclose(result.mse, expected.mse, rtol=1e-6)
    assert_allclose(result.oof_predictions, expected.oof_predictions, atol=1e-5)
    assert result.feature_names == (columns if as_frame else None)


def load(seed, folder, fatal=None):
    marker = Path(folder, f"{seed}-{time.monotonic_ns()}")
    is_first_try = not list(marker.parent.glob(f"{seed}-*"))
    marker.touch()
    if seed == fatal and is_first_try:
        os._exit(1)
    X, y = regression(50, 4, seed)
    return named(X).assign(y=y)


def lazy_table(folder, fatal=None):
    meta = named(np.empty((0, 4))).assign(y=0.0)
    return dd.from_map(load, range(12), args=(str(folder), fatal), meta=meta, enforce_metadata=False)


@pytest.mark.parametrize("call", [lambda X, y: fit(X, y, 0.1), fit_cv])
def test_each_partition_is_computed_once(client, tmp_path, call):
    table = lazy_table(tmp_path)
    call(table.drop(columns="y"), table.y)
    assert len(list(tmp_path.iterdir())) == 12


def test_a_worker_lost_mid_run(client, tmp_path):
    table = lazy_table(tmp_path, fatal=7)
    result = fit(table.drop(columns="y"), table.y, 0.1)
    X, y = (np.concatenate(parts) for parts in zip(*(regression(50, 4, seed) for seed in range(12)), strict=True))
    assert len(list(tmp_path.glob("7-*"))) == 2
    assert_allclose(result.coef, fit(X, y, 0.1).coef, atol=1e-8)


def test_workers_do_not_oversubscribe(client):
    def threads():
        from fastenet._runtime.job import Job

        return Job().threads

    assert client.submit(threads).result() == 1


def test_refusals():
    never = da.from_delayed(dask.delayed(pytest.fail)("computed"), (10, 50_000), float)
    with pytest.raises(ValueError, match=r"limit .* is 10,000"):
        fit(never, np.ones(10), 0.1)
    X, y = regression(40, 3)
    X[25, 1] = np.nan
    with (
        dask.config.set(scheduler="threads"),
        pytest.raises(ValueError, match=r"Partition 2: X has NaN.* row 5, column 1"),
    ):
        fit(da.from_array(X, 10), y, 0.1)
