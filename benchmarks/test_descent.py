"""Fixed-step descent against the NumPy reference."""

from functools import lru_cache, partial
from importlib import import_module

import numpy as np
import pytest

from benchmarks import datasets, judge
from benchmarks.peers import OURS
from benchmarks.workloads import Problem

MODULES = {"numpy": "fastenet.reference", OURS: "fastenet"}
# The target at 1,000 steps; at 10 steps it is to be no slower.
SHAPES = {(100, 10): 150, (1000, 50): 80, (100_000, 100): 80, (1_000_000, 100): 80}
SHAPES |= {(2000, 2000): 1.8, (400, 40_000): 1.8}
CASES = {
    f"descent-{n}x{p}-{order}-{steps}steps": (n, p, order, steps, target if steps == 1000 else 1)
    for (n, p), target in SHAPES.items()
    for order in "CF"
    for steps in (1000, 10)
}
reached = {}


@lru_cache(maxsize=1)
def problem_for(n, p, order, seed):
    X, y = datasets.dense(np.random.default_rng(seed), n, p)
    # The same penalty as the default alpha1 = alpha2 = 0.1.
    return Problem(np.asarray(X, order=order), y, np.array([0.3]), 1 / 3)


@pytest.mark.parametrize(("case", "contender"), [(case, contender) for case in CASES for contender in MODULES])
def test_descent(case, contender, row, pytestconfig):
    n, p, order, steps, target = CASES[case]
    recorder = row(case, contender, target)
    problem = problem_for(n, p, order, pytestconfig.option.seed)
    descend = import_module(MODULES[contender]).elastic_net_gradient_descent

    def check(answer):
        # Objectives, not weights: sign() amplifies the last bit of a weight that is nearly zero.
        value = judge.objective(problem, *answer)[0]
        assert value == pytest.approx(reached.setdefault(case, value), rel=1e-4)

    run = partial(descend, problem.X, problem.y, tol=0)
    slow = contender != OURS and n * p * steps > 1e9
    recorder.time(partial(run, max_iter=steps), slow, check, sample=partial(run, max_iter=10))
