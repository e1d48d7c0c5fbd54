"""Fit the diabetes data (Efron, Hastie, Johnstone and Tibshirani, 2004) by descent and exactly, and time both."""

import timeit

from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet

import fastenet

data = load_diabetes()
X, y = data.data / data.data.std(axis=0), data.target
weights, bias = fastenet.elastic_net_gradient_descent(X, y, alpha1=0.5, alpha2=0.05)
exact = fastenet.fit(X, y, alpha=0.6, l1_ratio=5 / 6)  # the same objective

print(f"{'':10}{'descent':>10}{'exact':>10}")
for row in zip([*data.feature_names, "intercept"], [*weights, bias], [*exact.coef, exact.intercept], strict=True):
    print("{:10}{:10.4f}{:10.4f}".format(*row))


def report(name, ours, other_name, other):
    fast, slow = (min(timeit.repeat(call, number=1, repeat=20)) for call in (ours, other))
    print(f"{name}: {fast * 1e6:.0f} microseconds, a speed-up of {slow / fast:.0f}x over {other_name}")


report(
    "descent",
    lambda: fastenet.elastic_net_gradient_descent(X, y, 0.5, 0.05),
    "NumPy",
    lambda: fastenet.reference.elastic_net_gradient_descent(X, y, 0.5, 0.05),
)
report("fit", lambda: fastenet.fit(X, y, 0.6, 5 / 6), "scikit-learn", lambda: ElasticNet(0.6, l1_ratio=5 / 6).fit(X, y))
