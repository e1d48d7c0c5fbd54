"""One model on dense data: found on a rounded X, then corrected and proved by a pass over X itself."""

import contextlib
import math

import numpy as np

from fastenet._engine.base.gates import NEAR_MISS, Gates, most_eager, options_for
from fastenet._engine.base.models import Models
from fastenet._engine.base.routes import CODE_RATE, ITERATED, READ_RATE, ROUNDED, USUAL_ITERATIONS, iterations_instead
from fastenet._engine.iterated.proximal import iterate
from fastenet._inputs.options import ABSENT
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.passes.screen import screen
from fastenet._kernels.rounded.surrogate import NORMS, distance, pose
from fastenet._kernels.solver.designs import Gram
from fastenet._kernels.solver.models import ALPHA, EXTRAS, GAP, ITERATIONS, OBJECTIVE
from fastenet._kernels.solver.path import solve_targets
from fastenet._kernels.solver.penalty import Options, penalty_terms
from fastenet._kernels.solver.saved import DEBT, FACTS, make_room
from fastenet._kernels.solver.solve import CONVERGED
from fastenet._kernels.solver.workspace import ANY_PRICE

from .products import Rounded
from .proof import MOST_TILT, Proof

_CLOSE_MISS = 0.97  # an urge that earns a place in the set even when there are no violators
_SMALL_SET = 1000  # features whose X'X is allowed whatever the rows
_EXACT_PASSES, _RESTARTS = 5, 4
_MOST_ITERATIONS = 700
_SOLVERS_SHARE = 0.1  # of tol. The rest is for the rounding.
_FEW_VIOLATORS = 0.2  # for each feature in use
_DOUBT = 2.2  # standard errors of a correlation that is judged on a share of the rows


class _UnsuitedError(Exception):
    """Rounding hides too much of this problem, or it needs too many features."""


class _CrowdedError(Exception):
    """So many features will be selected that iterating is worth a try."""


class _Refinement:
    """The solver is given a *surrogate*: the exact gradient at the *anchor*, with the curvature of the rounded X."""

    def __init__(self, rounded: Rounded, alpha: float, l1_ratio: float, options: Options) -> None:
        self.rounded, self.alpha, self.l1_ratio = rounded, alpha, l1_ratio
        self.given_options, own_tol = options, max(_SOLVERS_SHARE * options.tol, options.aim)
        self.options = options._replace(tol=own_tol, max_iter=min(options.max_iter, _MOST_ITERATIONS))
        terms, p = penalty_terms(rounded.summary, 0, l1_ratio, options), rounded.data.features
        self.proof, self.gates = Proof(rounded, terms, alpha), Gates(terms)
        if not self.proof.applies:
            raise _UnsuitedError
        self.gates.norms[:], self.gates.members[rounded.features] = rounded.facts[NORMS, :p], 0.0
        self.coef, self.anchor = np.zeros(p), np.zeros(p)  # by slot
        self.gradient, self.squares = rounded.exact(self.coef)
        self.iterations = self.restarts = 0
        self.may_iterate, self._is_hard, self._saved = False, False, ABSENT

    def _begin(self, start: Array | None) -> Array:
        """Search for a set, unless there is one. Returns the last correlations."""
        is_searching, wanted = len(self.rounded.features) == 0, self.gates.forced
        newcomers = (wanted if start is None else wanted | (start != 0)).nonzero()[0]
        self._admit(newcomers[self.gates.members[newcomers] > 0])
        if not self.proof.tilt() <= MOST_TILT:
            raise _UnsuitedError
        if start is not None:
            self.coef[: len(self.rounded.features)] = start[self.rounded.features]
        return self._search() if is_searching else self.gradient

    def _by_feature(self, by_slot: Array) -> Array:
        values = np.zeros(self.rounded.data.features)
        values[self.rounded.features] = by_slot[: len(self.rounded.features)]
        return values

    def guess(self, start: Array | None) -> Array:
        """A rough model from a share of the rows. The features that all the rows may call for are admitted."""
        correlations, share, gates = self._begin(start), self.rounded.codes.share, self.gates
        coef, close = self._by_feature(self.coef), self._eager(_CLOSE_MISS)
        squares = self.squares - coef @ (self.gradient + correlations)[: len(coef)]
        self._check(correlations, _DOUBT * math.sqrt(abs(squares) * (1 / share - 1) / self.rounded.data.rows))
        doubtful, count = np.flatnonzero(gates.urges * gates.members > _CLOSE_MISS), len(self.rounded.features)
        is_cheap = ((count + len(doubtful)) ** 2 - count**2) / 2 / CODE_RATE < len(coef) / READ_RATE
        self._admit(doubtful if is_cheap else close)  # or rather round again
        return coef

    def run(self, start: Array | None, may_iterate: bool, is_hard: bool) -> tuple[Models, str]:
        self.may_iterate, self._is_hard = may_iterate, is_hard
        try:
            self._begin(start)
        except _CrowdedError:
            self.may_iterate, start = False, self._by_feature(self.coef)
            if found := iterate(self.rounded, self.alpha, self.l1_ratio, self.given_options, start):
                return found, ITERATED
            self._search()
        self.may_iterate = False
        return self._correct(), ROUNDED

    def _correct(self) -> Models:
        rounded = self.rounded
        self._solve()
        for _ in range(_EXACT_PASSES):
            self.anchor[:] = self.coef
            self.gradient, self.squares = rounded.exact(self._by_feature(self.coef))
            self._admit(self._eager(NEAR_MISS if self._check(self.gradient) else _CLOSE_MISS))
            extras, change = self._solve(), self._change()
            moved = distance(rounded.gram, change)
            if self._check(self.gradient, (1 + MOST_TILT) * moved):
                self._search()
                self._solve()
                continue
            gap = self.proof.true_gap(extras[GAP], extras[OBJECTIVE], self.coef, change, moved)
            if gap <= max(self.given_options.tol, 1.01 * extras[GAP]):
                extras[GAP], extras[ITERATIONS] = gap, self.iterations
                return Models(self._by_feature(self.coef)[None], extras[None])
        raise _UnsuitedError

    def _change(self) -> Array:
        return (self.coef - self.anchor)[: len(self.rounded.features)]

    def _check(self, correlations: Array, drift: float = 0.0) -> float:
        """Set the urges. Returns how many violators the set leaves out, given that r may have moved by `drift`."""
        return float(screen(correlations[None], self.gates.padded, np.array([[0.0], [drift], [1 / self.alpha]]))[0])

    def _search(self) -> Array:
        """Grow the set by rough solves until the codes show no violator. Returns the last correlations.

        A guess may leave a few, since it goes on to admit all that are in doubt.
        """
        is_guess = self.rounded.codes.share < 1
        while True:
            change = self._change()
            shift = self.rounded.gram_times(self._by_feature(change)) if np.count_nonzero(change) else 0.0
            correlations = self.gradient - shift
            allowed = is_guess * _FEW_VIOLATORS * np.count_nonzero(self.coef)
            if not (self._check(correlations) > allowed or (len(change) and self.gates.is_far())):
                break
            if self.may_iterate and len(change) and self._is_crowded():
                raise _CrowdedError
            self._admit(self._eager(NEAR_MISS))
            self._solve(rough=True)
        if not is_guess:
            self._admit(self._eager(_CLOSE_MISS))
        if len(self.rounded.features) == 0:
            self._admit(self.gates.urges.argmax()[None])
        return correlations

    def _is_crowded(self) -> bool:
        data = self.rounded.data
        _, chances, share = self.gates.likely(self.rounded.features, self.coef[: len(self.rounded.features)])
        # Without a strong ridge term, a model of over half as many features as rows is too ill-conditioned to iterate.
        selected = min(chances.sum(), data.rows / 2 if self.l1_ratio >= 0.5 else np.inf)
        return share**3 * iterations_instead(data, True, selected, self.l1_ratio) > USUAL_ITERATIONS

    def _eager(self, threshold: float) -> Array:
        gates, room = self.gates, self.gates.room(int(np.count_nonzero(self.coef)))
        return most_eager(gates.urges, gates.urges * gates.members > threshold, room)

    def _admit(self, newcomers: Array) -> None:
        rounded, members = self.rounded, self.gates.members
        count, most = len(rounded.features), max(_SMALL_SET, 1.5 * rounded.data.rows)
        if len(newcomers) == 0:
            return
        if len(newcomers) > most:
            raise _UnsuitedError
        if is_full := count + len(newcomers) > most:  # keep only the features in use
            is_used = (self.coef != 0) | (self.anchor != 0)
            slots = np.flatnonzero(is_used[:count] | self.gates.forced[rounded.features])
            self.coef, self.anchor = (np.pad(w[slots], (0, len(w) - len(slots))) for w in (self.coef, self.anchor))
            members[rounded.features], newcomers = 1.0, np.concatenate([rounded.features[slots], newcomers])
            self.restarts, self._saved = self.restarts + 1, ABSENT
            if self.restarts > _RESTARTS or len(slots) > 0.7 * most:
                raise _UnsuitedError
        members[newcomers] = 0.0
        rounded.admit(newcomers, is_full)

    def _solve(self, rough: bool = False) -> Array:
        """Returns the model's extras."""
        rounded, count = self.rounded, len(self.rounded.features)
        at_anchor = self.gradient, self.squares, self.anchor
        pose(rounded.gram, rounded.features, rounded.summary, *at_anchor, self.options.intercept)
        rows = np.empty((1, 1, count + EXTRAS))
        rows[0, 0, :count], rows[0, 0, ALPHA] = self.coef[:count], self.alpha * (self.gates.descend() if rough else 1.0)
        options = options_for(self.options, 0, rounded.features, rough, self.iterations)
        problem, warm = (Gram(rounded.gram), 0, self.l1_ratio, options), min(np.count_nonzero(self.coef), 1)
        self._saved = make_room(problem[0], self._saved)
        if self._is_hard:  # iterating has failed already, so the solver is to buy a factor without trying it
            self._saved[FACTS, DEBT], self._is_hard = ANY_PRICE, False
        if solve_targets(*problem, rows, 0, warm, False, ABSENT, self._saved, rounded.job.control) != CONVERGED:
            raise _UnsuitedError
        self.coef[:count] = rows[0, 0, :count]
        self.iterations += int(rows[0, 0, ITERATIONS])
        return rows[0, 0, count:]


@np.errstate(all="ignore")  # the other routes report bad values
def refine(
    rounded: Rounded,
    alpha: float,
    l1_ratio: float,
    options: Options,
    start: Array | None,
    may_iterate: bool,
    is_hard: bool,
) -> tuple[Models, str] | None:
    """The model and the route that found it, or None if another has to."""
    with contextlib.suppress(_UnsuitedError):
        if rounded.codes.share < 1:
            start, may_iterate = _Refinement(rounded, alpha, l1_ratio, options).guess(start), False
            rounded.complete()
        return _Refinement(rounded, alpha, l1_ratio, options).run(start, may_iterate, is_hard)
    return None
