"""The exact solver's workloads. `load(name)` gives the data and penalties of one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data, Matrix

FOLDS = 10
TARGET_FOLDS = 5
# Python loops over cross-validated targets take minutes, so they run on every 40th target.
TARGET_STRIDE = 40


@dataclass(frozen=True)
class Problem:
    X: Matrix
    y: np.ndarray
    alphas: np.ndarray
    l1_ratio: float
    # Row indices of each model, where many models share X and y.
    rows: np.ndarray | None = None

    @property
    def alpha(self) -> float:
        return float(self.alphas[0])

    def labels(self) -> np.ndarray:
        """The model that each row belongs to, where `rows` is a partition."""
        return self.rows.ravel().argsort() // self.rows.shape[1]


@dataclass(frozen=True)
class Workload:
    task: str  # the adapter function that runs it
    data: Callable[[np.random.Generator], Data]
    l1_ratio: float
    target: float
    rows: Callable[[np.random.Generator], np.ndarray] | None = None
    peers: tuple[str, ...] | None = None  # by default, every peer that has the task
    note: str = ""
    fraction: float = 1 / 20  # of the top alpha, for a single fit
    eps: float | None = None  # where a path ends, if not at the usual depth


def _dense(n: int, p: int, rho: float) -> Callable[[np.random.Generator], Data]:
    return partial(datasets.dense, n=n, p=p, rho=rho)


def _text(n: int, p: int, rho: float, relevant: int = 200) -> Callable[[np.random.Generator], Data]:
    return partial(datasets.text_like, n=n, p=p, rho=rho, relevant=relevant)


def _one_hot(n: int, p: int, _: float) -> Callable[[np.random.Generator], Data]:
    return partial(datasets.one_hot, n=n, p=p)


def _real(name: str) -> Callable[[np.random.Generator], Data]:
    return lambda _: datasets.real(name)


def _targets(rng: np.random.Generator) -> Data:
    X, _ = datasets.dense(rng, 1000, 100, 0.5)
    return X, datasets.response(rng, X, 10, (2000,))


def _blocks(_: np.random.Generator) -> np.ndarray:
    return np.arange(500_000).reshape(5000, 100)


def _shuffled_blocks(rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(500_000).reshape(5000, 100))


def _windows(_: np.random.Generator) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(np.arange(5000), 250)


def _bootstraps(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2000, size=(200, 2000))


# shape: (generator, n, p, pairs of correlation and l1_ratio)
_SHAPES = {
    "small": (_dense, 1000, 50, [(0, 1), (0.95, 0.5)]),
    "tall": (_dense, 200_000, 100, [(0, 0.5), (0.95, 1)]),
    "square": (_dense, 5000, 2000, [(0, 1), (0.95, 0.1)]),
    "wide": (_dense, 300, 20_000, [(0, 1), (0.95, 0.1)]),
    "sparse": (_text, 20_000, 50_000, [(0, 1), (0.8, 0.5)]),
}
_REAL_RATIOS = {"caravan": 1, "grants": 0.5, "hepatic": 1, "tissue": 0.5, "flights": 0.5}
_SUBSET = f"peer timed on every {TARGET_STRIDE}th target and scaled"
_OWN_ROWS = "fastenet draws its own rows, so its duality gap certifies it in place of the judge"

WORKLOADS = {"fit-tiny-100x10": Workload("fit", _dense(100, 10, 0), 0.5, 15)}
for task in ("fit", "path"):
    for shape, (generator, n, p, settings) in _SHAPES.items():
        for rho, ratio in settings:
            name = f"{task}-{shape}-{n}x{p}-rho{rho}-ratio{ratio}"
            WORKLOADS[name] = Workload(task, generator(n, p, rho), ratio, 3)
    for name, ratio in _REAL_RATIOS.items():
        WORKLOADS[f"{task}-real-{name}-ratio{ratio}"] = Workload(task, _real(name), ratio, 10)
WORKLOADS |= {
    "path-sparse-20000x50000-large-support": Workload("path", _text(20_000, 50_000, 0, 5000), 1, 3),
    "cv-tall-50000x200": Workload("cv", _dense(50_000, 200, 0.5), 0.5, 20),
    "cv-real-hepatic": Workload("cv", _real("hepatic"), 0.5, 10),
    "cv-real-tissue": Workload("cv", _real("tissue"), 0.5, 10),
    "cv-wide-300x20000": Workload("cv", _dense(300, 20_000, 0.5), 0.5, 5),
    "cv-sparse-5000x20000": Workload("cv", _text(5000, 20_000, 0), 0.5, 5),
    "many-batch-5000x100x20": Workload("batch", _dense(500_000, 20, 0.5), 0.5, 100, _blocks),
    "many-groups-5000x100x20": Workload("groups", _dense(500_000, 20, 0.5), 0.5, 100, _shuffled_blocks),
    "many-rolling-5000x30-window250": Workload("rolling", _dense(5000, 30, 0.5), 0.5, 100, _windows),
    "many-targets-2000x1000x100": Workload("targets", _targets, 0.5, 5),
    "many-targets-cv-estimator": Workload("targets_cv", _targets, 0.5, 30, None, ("sklearn-loop",), _SUBSET),
    "many-targets-cv-shared": Workload("targets_cv", _targets, 0.5, 5, None, ("sklearn-gram",), _SUBSET),
    "many-resamples-200x2000x100": Workload("resamples", _dense(2000, 100, 0.5), 0.5, 10, _bootstraps, note=_OWN_ROWS),
}

# Between the shapes above, where routes meet. They were chosen for being fastenet's worst.
_STRONG_PEERS = ("sklearn-gram", "adelie", "adelie-threads", "glmnet", "skglm")
for task, kind, generator, n, p, rho in [
    ("fit", "dense", _dense, 5000, 350, 0),
    ("fit", "dense", _dense, 20_000, 200, 0),
    ("fit", "dense", _dense, 20_000, 500, 0.7),
    ("fit", "dense", _dense, 2000, 1000, 0),
    ("fit", "dense", _dense, 10_000, 1000, 0.7),
    ("fit", "dense", _dense, 1000, 10_000, 0),
    ("fit", "dense", _dense, 30_000, 1200, 0.6),
    ("path", "dense", _dense, 10_000, 1000, 0.7),
    ("fit", "sparse", partial(_text, relevant=2000), 8000, 9000, 0),
    ("path", "sparse", partial(_text, relevant=2000), 8000, 9000, 0),
    ("fit", "sparse", partial(_text, relevant=100), 100_000, 6000, 0),
    ("path", "sparse", partial(_text, relevant=100), 100_000, 6000, 0),
    ("path", "sparse-one-hot", _one_hot, 200_000, 3000, 0),
]:
    WORKLOADS[f"shape-{task}-{kind}-{n}x{p}-rho{rho}"] = Workload(task, generator(n, p, rho), 1, 3, None, _STRONG_PEERS)

# Models that select most of some thousands of features.
for shape, data, ratio, fraction in [
    ("2000x2000", _dense(2000, 2000, 0), 0.001, 0.003),
    ("6000x3000", _dense(6000, 3000, 0.7), 1, 0.003),
    ("1000x5000", _dense(1000, 5000, 0), 0.01, 0.05),
    ("sparse-8000x9000", _text(8000, 9000, 0, 2000), 1, 0.003),
    ("sparse-100000x5000", _text(100_000, 5000, 0.5, 1000), 1, 0.003),
]:
    WORKLOADS[f"form-crowded-{shape}-ratio{ratio}"] = Workload("fit", data, ratio, 3, fraction=fraction)
WORKLOADS["form-ridge-path-sparse-20000x50000"] = Workload(
    "path", _text(20_000, 50_000, 0.5, 2000), 0, 3, peers=("glmnet", "adelie", "adelie-threads")
)
WORKLOADS["form-short-path-6000x1700"] = Workload("path", _dense(6000, 1700, 0.5), 1, 3, None, _STRONG_PEERS, eps=0.05)


@lru_cache(maxsize=1)
def load(name: str, seed: int = 0) -> Problem:
    workload, rng = WORKLOADS[name], np.random.default_rng(seed)
    X, y = workload.data(rng)
    n, p = X.shape
    if workload.l1_ratio == 0:  # around scikit-learn's default of 1 / n
        return Problem(X, y, np.geomspace(100, 0.1, 100) / n, 0)
    alpha_max = np.abs(X.T @ y).max() / (n * workload.l1_ratio)
    if workload.task in ("path", "cv", "targets_cv"):
        fractions = np.geomspace(1, workload.eps or (1e-3 if n > p else 1e-2), 100)
    else:
        fractions = np.array([workload.fraction])
    return Problem(X, y, alpha_max * fractions, workload.l1_ratio, workload.rows and workload.rows(rng))
