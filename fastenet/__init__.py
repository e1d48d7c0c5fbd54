"""Fast, certified elastic-net regression."""

from typing import TYPE_CHECKING, Any

from . import reference
from ._api.batch import fit_batch, fit_groups
from ._api.cv import fit_cv
from ._api.descent import elastic_net_gradient_descent, hybrid_gradient_descent
from ._api.fit import fit, fit_path
from ._api.resamples import fit_resamples
from ._api.rolling import fit_rolling
from ._engine.base.routes import route_costs
from ._engine.moments import Moments
from ._errors import ConvergenceWarning, DivergenceError, GridEdgeWarning, NotNumericError, TooLargeError
from ._integrations.jit import CompiledFit, CompiledPath
from ._integrations.precompile import precompile
from ._results.many import BatchResult, GroupResult, ResampleResult, RollingResult
from ._results.single import CVResult, FitResult, PathResult

if TYPE_CHECKING:
    from ._integrations.estimators import ElasticNet as ElasticNet
    from ._integrations.estimators import ElasticNetCV as ElasticNetCV
    from ._integrations.estimators import Lasso as Lasso
    from ._integrations.estimators import LassoCV as LassoCV

__version__ = "0.1.0"
# The estimators are left out, so that `import *` works without scikit-learn.
__all__ = [
    "BatchResult",
    "CVResult",
    "CompiledFit",
    "CompiledPath",
    "ConvergenceWarning",
    "DivergenceError",
    "FitResult",
    "GridEdgeWarning",
    "GroupResult",
    "Moments",
    "NotNumericError",
    "PathResult",
    "ResampleResult",
    "RollingResult",
    "TooLargeError",
    "elastic_net_gradient_descent",
    "fit",
    "fit_batch",
    "fit_cv",
    "fit_groups",
    "fit_path",
    "fit_resamples",
    "fit_rolling",
    "hybrid_gradient_descent",
    "precompile",
    "reference",
    "route_costs",
]


def __getattr__(name: str) -> Any:
    if name not in ("ElasticNet", "ElasticNetCV", "Lasso", "LassoCV"):
        raise AttributeError(f"module 'fastenet' has no attribute {name!r}")
    from ._results.display import require

    require("sklearn", "sklearn")
    from ._integrations import estimators

    globals()[name] = estimator = getattr(estimators, name)
    return estimator
