"""scikit-learn estimators, as adapters over `fit` and `fit_cv`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fastenet._api.cv import fit_cv
from fastenet._api.fit import fit, fit_path
from fastenet._engine.base.prediction import predict_all
from fastenet._inputs.data import read_matrix
from fastenet._inputs.numbers import library_of, read_choice, read_real
from fastenet._inputs.options import DEFAULT_MAX_ITER, DEFAULT_TOL
from fastenet._kernels.machine.vectors import Array

_OPTIONS = ("fit_intercept", "standardize", "penalty_factor", "bounds", "positive", "max_iter", "n_jobs", "progress")


def _tightened(tol: Any) -> float:
    """scikit-learn also waits for its steps to become small, so it ends far nearer the optimum than its tol."""
    return min(read_real(tol, "tol"), DEFAULT_TOL)


def _by_position(X: Any, values: Any) -> Any:
    """scikit-learn pairs rows by position, whatever a pandas index says."""
    if library_of(X) == library_of(values) == "pandas" and hasattr(values, "iloc") and len(values) == len(X):
        return values.set_axis(X.index)
    return values


class _Linear(RegressorMixin, BaseEstimator):
    def _remember(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in parameters.items() if name not in ("self", "__class__")})

    def _fit_with(self, function: Any, X: Any, y: Any, sample_weight: Any, **arguments: Any) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        read_choice(self.selection, "selection", ("cyclic", "random"))
        if type(X) is not np.ndarray:
            y, sample_weight = _by_position(X, y), _by_position(X, sample_weight)
        options = {name: getattr(self, name) for name in _OPTIONS}
        result = function(
            X, y, l1_ratio=self.l1_ratio, sample_weight=sample_weight, tol=_tightened(self.tol), **options, **arguments
        )
        coef, names = result.coef, result.feature_names
        gaps, iterations = result.gap * result.objective, np.maximum(result.n_iter, 1).tolist()
        if coef.ndim == 2 and len(coef) == 1:
            coef, gaps, iterations = coef[0], gaps[0], iterations[0]
        self.coef_, self.dual_gap_, self.n_iter_ = np.ascontiguousarray(coef), np.float64(gaps), iterations
        self.intercept_ = np.float64(result.intercept) if self.fit_intercept else 0.0
        self.n_features_in_ = coef.shape[-1]
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        return result

    def predict(self, X: Any) -> Array:
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        values, names = read_matrix(X, for_fitting=False, one_model=self.coef_.ndim == 1)
        features = self.coef_.shape[-1]
        fitted = getattr(self, "feature_names_in_", None)
        if names != (None if fitted is None else fitted.tolist()) or values.shape[1] != features:
            validate_data(self, X if names else values, reset=False, skip_check_array=True)
        if values.shape[1] != features:
            raise ValueError(f"X has {values.shape[1]} features, but coef_ has {features}.")
        coef = np.asarray(self.coef_, dtype=np.float64).reshape(-1, features)
        out = predict_all(values, coef, np.zeros(len(coef)) + self.intercept_, names)
        return out[:, 0] if self.coef_.ndim == 1 else out

    @staticmethod
    def path(
        X: Any, y: Any, *, l1_ratio: float = 0.5, eps: float = 1e-3, alphas: Any = None, n_alphas: int = 100,
        return_n_iter: bool = False, precompute: Any = None, Xy: Any = None, copy_X: Any = None, verbose: Any = None,
        check_input: Any = None, random_state: Any = None, selection: Any = None, tol: float = DEFAULT_TOL,
        **options: Any,
    ) -> tuple[Any, ...]:  # fmt: skip
        """As scikit-learn's `enet_path`, so without an intercept: alphas, coefficients (p, a), and gaps."""
        if np.ndim(y) != 1:
            raise ValueError("path takes one target. fastenet.fit_path fits an independent path for each of several.")
        grid = _descending(alphas, n_alphas)
        path = fit_path(X, _by_position(X, y), grid, l1_ratio, eps, fit_intercept=False, tol=_tightened(tol), **options)
        return (path.alphas, path.coef.T, path.gap * path.objective, path.n_iter.tolist())[: 3 + return_n_iter]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _descending(alphas: Any, count: Any) -> Any:
    return count if alphas is None else np.sort(alphas)[::-1] if np.ndim(alphas) == 1 else alphas


def _lasso_path(X: Any, y: Any, **arguments: Any) -> tuple[Any, ...]:
    """As scikit-learn's `lasso_path`."""
    return _Linear.path(X, y, **{**arguments, "l1_ratio": 1.0})


class ElasticNet(_Linear):
    """scikit-learn's `ElasticNet`, solved by `fastenet.fit`, with that function's options as well.

    `precompute`, `copy_X`, `selection` and `random_state` only pick scikit-learn's algorithm, and have no effect.
    """

    __module__ = "fastenet"
    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012

    def __init__(
        self, alpha: Any = 1.0, *, l1_ratio: float = 0.5, fit_intercept: bool = True, precompute: Any = False,
        max_iter: int = DEFAULT_MAX_ITER, copy_X: bool = True, tol: float = DEFAULT_TOL, warm_start: bool = False,
        positive: bool = False, random_state: Any = None, selection: str = "cyclic",
        standardize: bool = False, penalty_factor: Any = None, bounds: Any = None, n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:  # fmt: skip
        self._remember(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        start = getattr(self, "coef_", None) if self.warm_start else None
        self._fit_with(fit, X, y, sample_weight, alpha=self.alpha, coef_init=start)
        return self

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(np.atleast_2d(self.coef_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Lasso(ElasticNet):
    """`ElasticNet` with l1_ratio = 1."""

    __module__ = "fastenet"
    l1_ratio = 1.0
    path = staticmethod(_lasso_path)

    def __init__(
        self, alpha: Any = 1.0, *, fit_intercept: bool = True, precompute: Any = False,
        max_iter: int = DEFAULT_MAX_ITER, copy_X: bool = True, tol: float = DEFAULT_TOL, warm_start: bool = False,
        positive: bool = False, random_state: Any = None, selection: str = "cyclic",
        standardize: bool = False, penalty_factor: Any = None, bounds: Any = None, n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:  # fmt: skip
        self._remember(locals())


class ElasticNetCV(_Linear):
    """scikit-learn's `ElasticNetCV`, solved by `fastenet.fit_cv`, with that function's options as well.

    `precompute`, `copy_X`, `selection`, `random_state` and `verbose` have no effect.
    """

    __module__ = "fastenet"

    def __init__(
        self, *, l1_ratio: Any = 0.5, eps: float = 1e-3, alphas: Any = 100, n_alphas: int | None = None,
        fit_intercept: bool = True, precompute: Any = "auto", max_iter: int = DEFAULT_MAX_ITER,
        tol: float = DEFAULT_TOL, cv: Any = None, copy_X: bool = True, verbose: Any = 0, rule: str = "min",
        positive: bool = False, random_state: Any = None, selection: str = "cyclic",
        standardize: bool = False, penalty_factor: Any = None, bounds: Any = None, n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:  # fmt: skip
        self._remember(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params`, such as `groups`, go to the splitter."""
        cv = 5 if self.cv is None else self.cv
        if params and get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params).splitter.split
            cv, params = list(check_cv(cv).split(X, y, **routed)), {}
        elif params.keys() - {"groups"}:
            raise ValueError(f"Passing {sorted(params)} to fit needs sklearn.set_config(enable_metadata_routing=True).")
        if y is not None and getattr(y, "ndim", None) != 1:
            y = column_or_1d(y, warn=True)
        alphas = _descending(self.alphas, 100) if self.n_alphas is None or np.ndim(self.alphas) else self.n_alphas
        result = self._fit_with(
            fit_cv, X, y, sample_weight, alphas=alphas, eps=self.eps, cv=cv, rule=self.rule, **params
        )
        grids = result.alphas.reshape(-1, result.alphas.shape[-1])
        self.alphas_ = grids if len(grids) > 1 and np.ndim(alphas) == 0 else grids[0]
        self.alpha_, self.mse_path_ = np.float64(result.alpha), np.squeeze(result.mse)
        if "l1_ratio" in vars(self):
            self.l1_ratio_ = np.float64(result.l1_ratio)
        return self

    def get_metadata_routing(self) -> Any:
        to_split = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=check_cv(self.cv if hasattr(self.cv, "split") else 5), method_mapping=to_split)


class LassoCV(ElasticNetCV):
    """`ElasticNetCV` with l1_ratio = 1."""

    __module__ = "fastenet"
    l1_ratio = 1.0
    path = staticmethod(_lasso_path)

    def __init__(
        self, *, eps: float = 1e-3, alphas: Any = 100, n_alphas: int | None = None,
        fit_intercept: bool = True, precompute: Any = "auto", max_iter: int = DEFAULT_MAX_ITER,
        tol: float = DEFAULT_TOL, cv: Any = None, copy_X: bool = True, verbose: Any = 0, rule: str = "min",
        positive: bool = False, random_state: Any = None, selection: str = "cyclic",
        standardize: bool = False, penalty_factor: Any = None, bounds: Any = None, n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:  # fmt: skip
        self._remember(locals())
