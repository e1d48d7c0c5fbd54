import inspect
import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastenet

from .data import named, regression, run_python
from .judge import Judge

pytestmark = pytest.mark.filterwarnings("ignore::fastenet.GridEdgeWarning")
NAMES = ["ElasticNet", "Lasso", "ElasticNetCV", "LassoCV"]


@parametrize_with_checks([getattr(fastenet, name)() for name in NAMES])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_is_accepted(name):
    assert set(inspect.signature(getattr(linear_model, name)).parameters) <= set(getattr(fastenet, name)().get_params())


@pytest.mark.parametrize(
    ("name", "parameters", "targets"),
    [
        ("ElasticNet", {"alpha": 0.1}, None),
        ("ElasticNet", {"alpha": 0.1, "selection": "random", "precompute": True}, 1),
        ("Lasso", {"alpha": 0.1, "fit_intercept": False, "positive": True}, 3),
        ("Lasso", {"alpha": 0.1}, 3),
        ("LassoCV", {}, None),
        ("ElasticNetCV", {"l1_ratio": [0.5]}, None),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "cv": 3}, None),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "alphas": [0.1, 1, 0.5]}, None),
    ],
)
def test_attributes_match(name, parameters, targets):
    X, y = regression(80, 6, targets=targets)
    ours, theirs = (
        getattr(module, name)(tol=1e-12, max_iter=10**6, **parameters).fit(
            named(X), y, sample_weight=1 + np.arange(80) % 3
        )
        for module in (fastenet, linear_model)
    )
    fitted = {key for key in vars(theirs) if key.endswith("_")}
    assert fitted == {key for key in vars(ours) if key.endswith("_")}
    for key in fitted:
        if (key, targets) != ("intercept_", 1):  # whose shape depends on the version of scikit-learn
            assert np.shape(getattr(ours, key)) == np.shape(getattr(theirs, key)), key
        if key not in ("n_iter_", "feature_names_in_"):
            assert_allclose(getattr(ours, key), getattr(theirs, key), rtol=1e-5, atol=1e-5, err_msg=key)
    assert_allclose(ours.predict(named(X)), theirs.predict(named(X)), atol=1e-4)


def test_scikit_learns_tol_is_no_less_accurate():
    X, y = regression(100, 60, correlation=0.9)
    ours, theirs = (module.ElasticNet(0.05, tol=1e-4, max_iter=1000).fit(X, y) for module in (fastenet, linear_model))
    objective = Judge(X, y, 0.05).objective
    assert objective(ours.coef_) <= objective(theirs.coef_)
    assert 0 < ours.dual_gap_ < 1e-6 * objective(ours.coef_)


def test_path_and_warm_start(problem):
    for ours, theirs in zip(
        fastenet.Lasso.path(*problem, alphas=[0.1, 1], tol=1e-12),
        linear_model.lasso_path(*problem, alphas=[0.1, 1], tol=1e-12),
        strict=True,
    ):
        assert_allclose(ours, theirs, atol=1e-6)
    model = fastenet.Lasso(0.1, warm_start=True)
    assert model.fit(*problem).n_iter_ > model.fit(*problem).n_iter_


def test_meta_estimators(problem):
    X, y = named(problem[0]), problem[1]
    pipeline = make_pipeline(StandardScaler(), fastenet.ElasticNet())
    search = GridSearchCV(pipeline, {"elasticnet__alpha": [0.01, 10]}).fit(X, y)
    assert search.best_params_ == {"elasticnet__alpha": 0.01}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    for name in ("Lasso", "ElasticNet"):
        settings = {"alpha": 0.3} | ({"l1_ratio": 1.0} if name == "ElasticNet" else {})
        ours, theirs = (
            SelectFromModel(clone(getattr(m, name)(**settings))).fit(X, y) for m in (fastenet, linear_model)
        )
        assert_array_equal(ours.get_support(), theirs.get_support())


def test_metadata_routing(problem):
    groups, weights = np.arange(120) % 5, 1.0 + np.arange(120) % 3
    expected = fastenet.fit_cv(*problem, cv=GroupKFold(3), groups=groups, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=True):
        model = fastenet.ElasticNetCV(cv=GroupKFold(3)).set_fit_request(sample_weight=True)
        make_pipeline(model).fit(*problem, groups=groups, sample_weight=weights)
    assert_allclose(model.mse_path_, expected.mse)


def test_reordered_columns_are_refused_as_in_scikit_learn(problem):
    X = named(problem[0])
    with pytest.raises(ValueError, match="same order"):
        fastenet.Lasso().fit(X, problem[1]).predict(X.iloc[:, ::-1])


def test_extras_load_lazily():
    code = """
        import sys, fastenet
        fastenet.fit([[1.0], [2.0]], [1, 2], 0.1)
        print([name for name in ("sklearn", "pandas", "matplotlib", "dask") if name in sys.modules])
        sys.modules["sklearn"] = None
        try:
            fastenet.Lasso
        except ImportError as error:
            print(error)
    """
    loaded, message = run_python(code).splitlines()
    assert loaded == "[]"
    assert "pip install scikit-learn" in message
