"""What a release has stored must open in every later one. `python -m tests.test_stored` adds a new format's sample."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastenet
from fastenet._inputs.stored import FORMAT

from .data import named, regression

FOLDER = Path(__file__).with_name("stored")
pytestmark = pytest.mark.filterwarnings("ignore::fastenet.GridEdgeWarning")


def one_of_each(X, y):
    wide = np.hstack([X, np.zeros((len(X), 2**15))])
    X, groups = named(X), np.arange(len(y)) % 2
    return {
        "fit": fastenet.fit(X, y, 0.1),
        "path": fastenet.fit_path(X, y, 3),
        "cv": fastenet.fit_cv(X, y, 3, [0.5, 1.0]),
        "batch": fastenet.fit_batch([X, X[:20]], [y, y[:20]], 0.1),
        "groups": fastenet.fit_groups(X, y, groups, 0.1),
        "rolling": fastenet.fit_rolling(X, y, 28, 0.1),
        "resamples": fastenet.fit_resamples(X, y, 0.1, n_resamples=3, random_state=0),
        "compact": fastenet.fit_resamples(wide, y, 0.1, n_resamples=32, random_state=0),
        "moments": fastenet.Moments.from_data(X, y),
        **{name: getattr(fastenet, name)().fit(X, y) for name in ("ElasticNet", "Lasso", "ElasticNetCV", "LassoCV")},
    }


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_sample_opens_whole(version):
    X, y, stored = pickle.loads((FOLDER / f"format-{version}.pickle").read_bytes())
    for name, fresh in one_of_each(X, y).items():
        old = stored[name]
        assert (type(old), vars(old).keys()) == (type(fresh), vars(pickle.loads(pickle.dumps(fresh))).keys())
        if name == "moments":
            old, fresh = fastenet.fit(old + fresh, alpha=0.1), fastenet.fit(fresh, alpha=0.1)
        arguments = {"batch": ([X, X],), "groups": (X, np.zeros(30, int)), "compact": (np.ones((1, 2**15 + 4)),)}
        given = arguments.get(name, (named(X),))
        assert_allclose(old.predict(*given), fresh.predict(*given), atol=1e-2)
        assert repr(old)[:8] == repr(fresh)[:8]
    assert stored["cv"].oof_predictions.shape == (30,)


def test_only_public_names_are_stored():
    stream = pickle.dumps(one_of_each(*regression(30, 4)))
    words = {word for _, word, _ in pickletools.genops(stream) if isinstance(word, str)}
    assert {word for word in words if word.startswith(("fastenet", "scipy", "numba", "pandas"))} == {"fastenet"}


def test_a_newer_format_is_refused(problem):
    state = fastenet.fit(*problem, 0.1).__getstate__() | {"format": FORMAT + 1}
    with pytest.raises(ValueError, match="newer"):
        fastenet.FitResult().__setstate__(state)


if __name__ == "__main__":
    X, y = regression(30, 4)
    with open(FOLDER / f"format-{FORMAT}.pickle", "xb") as file:
        pickle.dump((X, y, one_of_each(X, y)), file, 5)
