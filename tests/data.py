import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd


def regression(n, p, seed=0, correlation=0.5, targets=None):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p)) + np.sqrt(correlation) * rng.normal(size=(n, 1))
    X += rng.normal(size=p)
    shape = () if targets is None else (targets,)
    coef = np.zeros((p, *shape))
    coef[:4] = rng.normal(size=coef[:4].shape) + 1
    return X, X @ coef + 3 + rng.normal(size=(n, *shape))


def named(X):
    return pd.DataFrame(X, columns=[f"c{j}" for j in range(X.shape[1])])


def start_python(code, cwd=None, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd or Path(__file__).parents[1],
        env={name: value for name, value in (os.environ | environment).items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        out, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.strip()


def run_python(code, cwd=None, **environment):
    return output_of(start_python(code, cwd, **environment))


def with_covariates(X, Y, difference=0.0):
    """Puts powers of an age and a full set of indicators first. Two more columns differ by a little of target 0."""
    rng, X = np.random.default_rng(1), X.copy()
    X[:, :3], X[:, 3:6] = rng.uniform(20, 80, (len(X), 1)) ** [1, 2, 3], np.eye(3)[np.arange(len(X)) % 3]
    Y = Y + X[:, :1] / 20 + X[:, 4:5]
    X[:, 7] = X[:, 6] + difference * Y[:, 0]
    return X, Y, 1.0 * (np.arange(X.shape[1]) > 7)
