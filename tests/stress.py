"""Seeded random problems across entry points, routes, input forms, options, conditioning and scale.

NUMBA_BOUNDSCHECK=1 python -m tests.stress FIRST_SEED LAST_SEED
"""

import contextlib
import sys
import traceback
import warnings
from unittest import mock

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import check_cv

import fastenet
from fastenet._engine.working_set.sketch import Sketch

from .judge import Judge, assert_optimal

FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "frame": pd.DataFrame,
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}
LARGE_SEEDS = 10**6  # from here on, supports can outgrow the Cholesky factor


def _sketch_if_possible(sample, alphas, job):
    return Sketch(sample.data, job) if sample.data.is_dense and sample.data.X.itemsize == 8 else None


def _rounding(seconds, keeps):
    return {f"{module}.rounded_seconds": lambda *_: (seconds, keeps) for module in ("single", "rounded.plan")}


_KEEP_CODES = {**_rounding(0.0, True), "single.WEAK_HOLD": 0, "rounded.plan.WEAK_HOLD": 0}
_PATIENT = {"iterated.proximal.iterations_instead": lambda *_, **__: 999}
_FORMULA = "many.ridge_folds.repays_held_out_formula"
_BY_HAT = {"many.fold_sources.repays_fold_hat": lambda *_: True}
# Each way's route, and the limits of the engine to lift for it.
ROUTES = {
    "chosen": (None, {}),
    "moments": (
        "moments",
        {"ridge.tall._LEAST_WORK": 0, "ridge.tall._USUAL_WORK": 999, "ridge.tall._NEARLY_ONE": 0, **_BY_HAT},
    ),
    "held out": (
        None,
        {_FORMULA: lambda *_: True, "many.ridge_folds.repays_subsystem": lambda data, *_: data.targets > 1},
    ),
    "columns": ("columns", {}),
    "working set": ("working set", {"ridge.columns._SHARED_SYSTEM": 50, "ridge.columns._BAND": 9, **_BY_HAT}),
    "streamed": (
        "working set",
        {
            "working_set.dense_set._usual_size": lambda *_: 2,
            "working_set.dense_set._PIECE": 24,
            "working_set.search.has_outgrown": lambda *_: False,
        },
    ),
    "outgrown": (
        "working set",
        {"working_set.dense_set._usual_size": lambda *_: 2, "working_set.search.has_outgrown": lambda *_: True},
    ),
    "sparse products": ("working set", {"working_set.sparse_set._SET_UP": -1.0}),
    "sketched": ("working set", {"working_set.search.sketch_for": _sketch_if_possible}),
    "bundled": (
        "moments",
        {"direct.bundles._FEWEST_FEATURES": 0, "direct.bundles._FEWEST_SELECTED": 1},
    ),
    "strip": (
        "moments",
        {
            "direct.strip._suits_a_strip": lambda data, l1_ratio, rival: data.rows >= 12,
            "direct.strip._pilot_rows": lambda data: np.arange(0, data.rows, 2),
            "direct.strip.strip_seconds": lambda *_: 0.0,
        },
    ),
    "rounded whole": ("moments", {**_rounding(0.0, False), "base.glance._MOSTLY_ZEROS": 0}),
    "rounded in parts": ("working set", {**_KEEP_CODES, "rounded.plan._room_for_codes": lambda *_: 1}),
    "rounded": ("working set", {**_KEEP_CODES, "rounded.refinement._SMALL_SET": 9}),
    "crowded codes": (
        "working set",
        {
            **_KEEP_CODES,
            **_PATIENT,
            "single.iterations_instead": lambda *_: 999,
            "single._SMALL": 0,
            "rounded.refinement.iterations_instead": lambda *_: 999,
        },
    ),
    "crowded set": ("working set", {**_PATIENT, "working_set.search.Search._is_crowded": lambda _: True}),
    "iterated": (
        "moments",
        {
            **_PATIENT,
            "single.iterations_instead": lambda *_: 999,
            "single.iterations_for": lambda *_: 999,
            "base.glance._MOSTLY_ZEROS": 0,
            "single.WEAK_HOLD": np.inf,
            "single._SMALL": 0,
            "base.routes.iterations_for": lambda *_: 999,
            "solvers.iterations_for": lambda *_: 999,
        },
    ),
}


@contextlib.contextmanager
def forced(way):
    """Send small problems down a route that only large ones would take."""
    route, lifted = ROUTES[way]

    def costs(rows, columns, alphas=1, targets=1, nonzeros=None, folds=0):
        return {"working set" if route == "columns" and nonzeros is not None else route: 1e-3}

    with contextlib.ExitStack() as stack:
        if route:
            stack.enter_context(mock.patch("fastenet._api.fit._TINY", 0))
            always = {"base.routes.route_costs": costs, "base.gates._FEWEST_CANDIDATES": 3}
            lifted = {**always, **_rounding(np.inf, False), _FORMULA: lambda *_: False, **lifted}
        for name, value in lifted.items():
            stack.enter_context(mock.patch(f"fastenet._engine.{name}", value))
        yield


def random_matrix(rng, n, p):
    X = rng.normal(size=(n, p))
    kind = rng.integers(8)
    if kind == 1:
        X += rng.choice([1, 5, 100]) * rng.normal(size=(n, 1))
    elif kind == 2:
        X = np.cumsum(X, axis=1)
    elif kind == 3:
        X = rng.normal(size=(n, 3)) @ rng.normal(size=(3, p)) + rng.choice([0, 1e-4, 1e-2]) * X
    elif kind == 4:
        X = X[:, rng.integers(p, size=p)]
    elif kind == 5:
        X = np.eye(p)[rng.integers(p, size=n)]
    elif kind == 6:
        X *= rng.random((n, p)) < rng.choice([0.03, 0.1, 0.5])
    if rng.random() < 0.25:
        X[:, rng.integers(p)] = rng.choice([0, 1, 0.1])
    if rng.random() < 0.25:
        X[:, rng.integers(p)] += rng.choice([3, 1e3, 1e6])
    if rng.random() < 0.25:
        X *= 10 ** rng.uniform(-6, 6, size=p)
    return X * rng.choice([1, 1, 1, 1e-8, 1e8])


def random_options(rng, n, p, unit):
    options = {"fit_intercept": rng.random() < 0.8, "standardize": rng.random() < 0.3}
    if rng.random() < 0.35:
        options["sample_weight"] = rng.choice([rng.integers(1, 4, n), rng.lognormal(size=n) ** 2]) * 1.0
        options["sample_weight"][1::3] *= rng.integers(2)
    if rng.random() < 0.3:
        options["penalty_factor"] = rng.choice([0, 0.1, 1, 1, 1, 5, np.inf], size=p)
    if rng.random() < 0.15:
        options["positive"] = True
    elif rng.random() < 0.2:
        lower = rng.choice([-np.inf, -1, -0.1, 0, 0 if "penalty_factor" in options else 0.05], size=p)
        options["bounds"] = lower * unit, rng.choice([0.05, 0.3, np.inf], size=p) * unit
    return options


def random_folds(rng, weights):
    """A count, or up to 20 pairs that may overlap, repeat rows or leave some out. Each side has some weight."""
    n, heavy = len(weights), rng.permutation(np.flatnonzero(weights))
    if rng.random() < 0.4:
        return min(rng.choice([3, 20]), n // 2)
    tests = [np.append(heavy[0], rng.choice(heavy[2:], rng.choice([0, n // 4]))) for _ in range(rng.choice([1, 6, 20]))]
    if rng.random() < 0.5:
        return [(np.delete(np.arange(n), test), test) for test in tests]
    return [(np.append(heavy[1], rng.choice(n, n)), test) for test in tests]


def check_error(mse, X, y, train, test, alpha, l1_ratio, options):
    """A ridge term holds any two good models so close that their errors must agree."""
    weights = options.get("sample_weight", np.ones(len(y)))
    options = {**options, "sample_weight": weights[train]}
    model, judge = (call(X[train], y[train], alpha, l1_ratio, **options) for call in (fastenet.fit, Judge))
    movable = (judge.norms > 0) & (judge.lower < judge.upper)
    if np.all(judge.l2[movable] > 0):
        centred = X[test] - (judge.share @ judge.X if judge.fit_intercept else 0)
        reach = np.average(centred**2, 0, weights[test])[movable] @ (1 / judge.l2[movable])
        excess = 1e-6 * model.objective + 1e-11 * (np.linalg.norm(judge.b) + judge.norms @ np.abs(model.coef)) ** 2
        error = np.sqrt(np.average((model.predict(X[test]) - y[test]) ** 2, 0, weights[test]))
        rounding = 1e-6 * error + 1e-13 * np.max(np.abs(y) + np.abs(X) @ np.abs(model.coef))
        assert abs(np.sqrt(mse) - error) <= np.sqrt(8 * excess * reach) + rounding, "error of a fold"


def run_case(seed):
    rng = np.random.default_rng(seed)
    n, p = int(rng.choice([1, 2, 5, 12, 30, 80, 300])), int(rng.choice([1, 2, 3, 8, 17, 40, 150]))
    if seed >= LARGE_SEEDS:
        n, p = int(rng.choice([30, 200, 1500])), int(rng.choice([450, 1300]))
    form, route = rng.choice(list(FORMS)), rng.choice(list(ROUTES))
    form = rng.choice(["csr", "csc"]) if route == "sparse products" else form
    n *= 5 if route == "rounded in parts" else 1  # for several blocks
    X = random_matrix(rng, n, p)
    X = X.astype(np.float32).astype(float) if form == "float32" else X
    scale = rng.choice([1, 1, 1e-8, 1e8])
    unit = scale / np.maximum(X.std(axis=0), 1e-6 * np.abs(X).max(axis=0) + 1e-12)
    Y = (X - X.mean(axis=0)) @ (unit * rng.normal(size=(2, p)) * (rng.random((2, p)) < 0.4)).T
    Y += scale * (rng.choice([0, 0.01, 1, 1]) * rng.normal(size=(n, 2)) + rng.choice([0, 3, 1e4]))
    y, given = Y[:, 0], FORMS[form](X)
    options, l1_ratio = random_options(rng, n, p, unit), rng.choice([0, 0.1, 0.5, 0.99, 1, 1])
    route = (
        ["iterated", "moments", "held out", "working set", route, route][seed // 2 % 6] if l1_ratio == 0 else route
    )  # ridge has solvers there
    weights = options.get("sample_weight", np.ones(n))
    top = fastenet.fit_path(X, y, 1, l1_ratio, **options).alphas[0]
    alpha = top * rng.choice([0, 1e-6, 1e-3, 0.03, 0.3, 1])

    def on_rows(result, index, row_weights, own_alpha=alpha):
        assert_optimal(result, X, y, own_alpha, l1_ratio, index, **{**options, "sample_weight": row_weights})

    entry = rng.choice(["fit", "warm", "targets", "path", "cv", "targets cv", "groups", "rolling", "resamples"])
    entry = rng.choice(["cv", "targets cv"]) if route == "held out" else entry
    if route.startswith(("strip", "rounded", "crowded")):  # these are for one alpha
        entry = entry if entry not in ("path", "cv", "targets cv") else "fit"
    with forced(route):
        if entry in ("fit", "warm") or n < 12:
            start = rng.normal(size=p) * unit * rng.choice([1, 100]) if entry == "warm" else None
            on_rows(fastenet.fit(given, y, alpha, l1_ratio, coef_init=start, **options), (), weights)
        elif entry == "targets":
            second = rng.choice([alpha, top / 10])
            result = fastenet.fit(given, Y, [alpha, second], l1_ratio, **options)
            assert_optimal(result, X, Y[:, 1], second, l1_ratio, 1, **options)
        elif entry == "path":
            result = fastenet.fit_path(given, y, 20, l1_ratio, **options)
            for a in (0, 7, 9 + seed % 10, 19):
                on_rows(result, a, weights, result.alphas[a])
            Judge(X, y, 1.0, l1_ratio, **options).check_top(result.alphas[0], result.coef[0])
            sizes = np.abs(X) @ np.abs(result.coef.T) + np.abs(result.intercept)
            assert np.all(np.abs(result.predict(given) - X @ result.coef.T - result.intercept) <= 1e-12 * sizes)
        elif entry in ("cv", "targets cv"):
            cv, (targets, last) = random_folds(rng, weights), (y, ()) if entry == "cv" else (Y[:, ::-1], 1)
            with mock.patch("fastenet._api.cv.is_path_large", return_value=seed % 7 < 2):
                result = fastenet.fit_cv(given, targets, 8, l1_ratio, cv=cv, **options)
            on_rows(result.path, (*np.atleast_1d(last), 4), weights, result.alphas[last][4])
            on_rows(result, last, weights, np.asarray(result.alpha)[last])
            assert np.isfinite(result.mse).all()
            train, test = list(check_cv(cv).split(X))[-1]
            check_error(result.mse[last][5, -1], X, y, train, test, result.alphas[last][5], l1_ratio, options)
        elif entry == "groups":
            groups = np.arange(n) // 3 % 3
            result = fastenet.fit_groups(given, y, groups, "cv" if seed % 2 else alpha, l1_ratio, alphas=5, **options)
            on_rows(result, 2, weights * (groups == 2), result.alpha[2])
        elif entry == "rolling":
            window, halflife = rng.choice([n // 2, None]), rng.choice([None, n / 4])
            result = fastenet.fit_rolling(given, y, window, alpha, l1_ratio, n // 12, 3, halflife, **options)
            i, rows = rng.integers(len(result.ends)), np.arange(n)
            inside = (result.starts[i] <= rows) & (rows < result.ends[i])
            on_rows(result, i, weights * inside * 2.0 ** (rows / (halflife or np.inf)))
        else:
            method = rng.choice(["bootstrap", "subsample"])
            result = fastenet.fit_resamples(given, y, alpha, l1_ratio, 3, method, seed, **options)
            on_rows(result, 2, weights * result.row_counts(2))


def main(first, last):
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", fastenet.GridEdgeWarning)
    failures = 0
    for seed in range(first, last):
        try:
            run_case(seed)
        except Exception as error:
            failures += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            case = next(traceback.walk_tb(error.__traceback__.tb_next))[0].f_locals
            facts = [case.get(name) for name in ("n", "p", "form", "route", "entry", "l1_ratio", "alpha", "top")]
            print(seed, *facts, type(error).__name__, str(error)[:110], place.name, place.lineno, flush=True)
    print(f"{last - first - failures} passed, {failures} failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2])))
