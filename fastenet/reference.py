"""The descent iteration in plain NumPy: the definition that the kernels are tested and timed against."""

from typing import Any

import numpy as np

__all__ = ["elastic_net_gradient_descent"]


def elastic_net_gradient_descent(
    X: Any,
    y: Any,
    alpha1: float = 0.1,
    alpha2: float = 0.1,
    learning_rate: float = 0.01,
    max_iter: int = 1000,
    tol: float = 1e-4,
) -> tuple[np.ndarray[Any, Any], float]:
    """As `fastenet.elastic_net_gradient_descent`, but with no checks of the input or for divergence."""
    X = np.asarray(X, dtype=np.float64)
    y = np.asarray(y, dtype=np.float64).ravel()
    n, p = X.shape
    weights, bias = np.zeros(p), 0.0
    for _ in range(max_iter):
        error = X @ weights + bias - y
        gradient = X.T @ error / n + alpha1 * np.sign(weights) + 2 * alpha2 * weights
        weights -= learning_rate * gradient
        bias -= learning_rate * error.mean()
        if np.abs(gradient).sum() < tol:
            break
    return weights, float(bias)
