"""An independent judge in NumPy: it tries to beat a model, by coordinate steps and by least squares on its face."""

import numpy as np
from scipy import sparse


class Judge:
    def __init__(
        self, X, y, alpha, l1_ratio=0.5, sample_weight=None, fit_intercept=True, standardize=False,
        penalty_factor=None, bounds=None, positive=False,
    ):  # fmt: skip
        X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
        n, p = X.shape
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        kept = weights > 0
        self.share = weights[kept].astype(np.longdouble) / weights.sum()
        self.X, self.y = X[kept].astype(np.longdouble), np.asarray(y, dtype=np.longdouble)[kept]
        both = np.column_stack([self.X, self.y])
        centred = both - both[0] - self.share @ (both - both[0])
        variance = (self.share @ centred[:, :p] ** 2).astype(float) if standardize else np.ones(p)
        scaled = ((centred if fit_intercept else both) * np.sqrt(self.share)[:, None]).astype(float)
        self.A, self.b, self.fit_intercept = scaled[:, :p], scaled[:, p], fit_intercept

        factor = np.ones(p) if penalty_factor is None else np.asarray(penalty_factor, dtype=float)
        lower, upper = bounds or (None, None)
        excluded = np.isinf(factor)
        self.lower = np.where(excluded, 0, np.maximum(-np.inf if lower is None else lower, 0 if positive else -np.inf))
        self.upper = np.where(excluded, 0, np.inf if upper is None else upper)
        factor = np.where(excluded, 0, factor)
        self.l1 = alpha * l1_ratio * factor * np.sqrt(variance)
        self.l2 = alpha * (1 - l1_ratio) * factor * variance
        self.norms = np.linalg.norm(self.A, axis=0)
        self.variances, self.l1_ratio = (self.share @ centred[:, :p] ** 2).astype(float), l1_ratio

    def objective(self, coef):
        """At the best intercept."""
        residual = self.b - self.A @ coef
        return residual @ residual / 2 + self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2

    def _coordinate_steps(self, coef):
        curvature = np.where(self.norms > 0, self.norms**2 + self.l2, np.inf)
        for _ in range(5):
            pull = self.A.T @ (self.b - self.A @ coef) + self.norms**2 * coef
            best = np.clip(np.sign(pull) * np.maximum(np.abs(pull) - self.l1, 0) / curvature, self.lower, self.upper)
            j = np.argmax(np.abs(best - coef) * np.sqrt(self.norms**2 + self.l2))
            coef = np.where(np.arange(len(coef)) == j, best, coef)
        return coef

    def _face_step(self, coef):
        face = (self.lower < coef) & (coef < self.upper) & ((coef != 0) | (self.l1 == 0)) & (self.norms > 0)
        if not face.any() or face.sum() > 400:
            return coef
        units = np.sqrt(self.norms**2 + self.l2)[face]
        _, values, Vt = np.linalg.svd(np.vstack([self.A[:, face], np.diag(np.sqrt(self.l2[face]))]) / units, False)
        descent = (self.A.T @ (self.b - self.A @ coef) - self.l2 * coef - self.l1 * np.sign(coef))[face] / units
        step = np.zeros(len(coef))
        step[face] = Vt.T @ (Vt @ descent / np.maximum(values, 1e-6) ** 2) / units
        trials = (np.clip(coef + step / 8**i, self.lower, self.upper) for i in range(12))
        return min([coef, *trials], key=self.objective)

    def best_objective(self, coef):
        best = self.objective(coef)
        for _ in range(2):
            coef = self._face_step(self._coordinate_steps(coef))
            best = min(best, self.objective(coef))
        return best

    def check(self, coef, intercept, gap, converged, reported=None, tol=1e-6):
        assert converged
        assert np.all((self.lower <= coef) & (coef <= self.upper))
        constant = self.norms == 0
        assert np.array_equal(coef[constant], np.clip(0, self.lower, self.upper)[constant])
        objective, size = self.objective(coef), np.linalg.norm(self.b) + self.norms @ np.abs(coef)
        raw_size = np.max(np.abs(self.y) + np.abs(self.X) @ np.abs(coef))
        excess = objective - self.best_objective(coef)
        assert excess <= gap * objective + 1e-14 * size * np.sqrt(objective) + (1e-15 * raw_size) ** 2, (
            "gap is no bound"
        )
        assert gap <= tol or gap * objective <= 1e-11 * size**2, "converged above the rounding floor"
        best_intercept = self.share @ (self.y - self.X @ coef) if self.fit_intercept else 0.0
        assert abs(intercept - best_intercept) <= 1e-12 * raw_size
        if reported is not None:
            assert abs(reported - objective) <= tol * objective + 1e-11 * size**2 + (1e-15 * raw_size) ** 2, "objective"

    def check_top(self, top, coef):
        """An automatic grid's first alpha and model, for a judge at alpha = 1."""
        movable = (self.norms > 0) & (self.lower < self.upper)
        if self.l1_ratio == 0:
            ratios = self.variances[movable & (self.l2 > 0)] / self.l2[movable & (self.l2 > 0)]
            expected = ratios.mean() * max(10, len(ratios) / 30) if ratios.any() else 1
            assert abs(top / expected - 1) < 1e-6, "top of a ridge grid"
            return
        held = movable & (self.l1 > 0)
        assert np.array_equal(coef[held], np.clip(0, self.lower, self.upper)[held])
        pulls = self.A.T @ (self.b - self.A @ coef)
        size = np.linalg.norm(self.b) + self.norms @ np.abs(coef)
        enters = held & (np.abs(pulls) > 1e-6 * size * self.norms) & np.where(pulls > 0, self.upper > 0, self.lower < 0)
        if enters.any() and not coef[held].any():
            least = np.max(np.abs(pulls[enters]) / self.l1[enters])
            assert 0.999 < top / least < (2.001 if (movable & ~held).any() else 1.001), "top of the grid"


def assert_optimal(result, X, y, alpha, l1_ratio=0.5, index=(), tol=1e-6, **options):
    fields = (
        np.asarray(getattr(result, name))[index] for name in ("coef", "intercept", "gap", "converged", "objective")
    )
    Judge(X, y, alpha, l1_ratio, **options).check(*fields, tol)
