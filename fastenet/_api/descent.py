"""Fixed-step subgradient descent."""

from typing import Any

from fastenet._engine.descent import descend
from fastenet._inputs.data import Data
from fastenet._inputs.numbers import read_count, read_positive, read_real
from fastenet._inputs.options import read_running
from fastenet._kernels.descent.update import Rule
from fastenet._kernels.machine.vectors import Array


def elastic_net_gradient_descent(
    X: Any,
    y: Any,
    alpha1: float = 0.1,
    alpha2: float = 0.1,
    learning_rate: float = 0.01,
    max_iter: int = 1000,
    tol: float = 1e-4,
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> tuple[Array, float]:
    """Start from w = 0 and b = 0, repeat this at most `max_iter` times, and return (w, b):

        e  = X w + b - y
        gw = X'e / n + alpha1 * sign(w) + 2 * alpha2 * w
        gb = mean(e)
        w -= learning_rate * gw;  b -= learning_rate * gb
        stop if sum(|gw|) < tol

    A run that diverges raises `DivergenceError`, which gives the largest stable `learning_rate`.
    For exact zeros and a proven accuracy, use `fit`.
    """
    n_jobs, progress = read_running(n_jobs, progress)
    data = Data(X, y, n_jobs=n_jobs)
    if data.targets != 1:
        raise ValueError(f"y has {data.targets} columns, but gradient descent fits one target. fit takes several.")
    rule = Rule(
        read_real(alpha1, "alpha1"),
        read_real(alpha2, "alpha2"),
        read_positive(learning_rate, "learning_rate"),
        read_count(max_iter, "max_iter", 0),
        read_real(tol, "tol"),
    )
    return descend(data, rule, n_jobs, progress)


def hybrid_gradient_descent(
    X: Any,
    y: Any,
    alpha: float = 0.1,
    l1_ratio: float = 0.5,
    learning_rate: float = 0.01,
    epochs: int = 1000,
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> dict[str, Any]:
    """`elastic_net_gradient_descent` with alpha1 = alpha * l1_ratio and alpha2 = alpha * (1 - l1_ratio) / 2.

    It runs every epoch, and returns {"weights": w, "bias": b}.
    """
    alpha, l1_ratio = read_real(alpha, "alpha"), read_real(l1_ratio, "l1_ratio", 0.0, 1.0)
    weights, bias = elastic_net_gradient_descent(
        X,
        y,
        alpha * l1_ratio,
        alpha * (1 - l1_ratio) / 2,
        learning_rate,
        read_count(epochs, "epochs", 0),
        0.0,
        n_jobs=n_jobs,
        progress=progress,
    )
    return {"weights": weights, "bias": bias}
