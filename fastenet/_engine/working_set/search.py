"""One target's path on a working set: solve on the few features that matter, and check the rest in one pass."""

from typing import Any

import numpy as np

from fastenet._engine.base.gates import NEAR_MISS, most_eager
from fastenet._engine.base.models import Models, nonzero_part
from fastenet._engine.base.routes import MOST_UNPENALISED, can_iterate, has_outgrown
from fastenet._engine.base.survey import Survey
from fastenet._engine.iterated.passes import Passes, dot
from fastenet._engine.iterated.proximal import iterate
from fastenet._inputs.options import for_target
from fastenet._kernels.data.storage import Dense
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.passes.scan import BATCH
from fastenet._kernels.solver.models import ALPHA, EXTRAS, GAP, ITERATIONS, STATUS
from fastenet._kernels.solver.path import OVERWHELMING
from fastenet._kernels.solver.penalty import Options, penalty_terms
from fastenet._kernels.solver.solve import ITERATION_LIMIT
from fastenet._runtime.job import Job

from .outside import Outside
from .sketch import sketch_for
from .subproblem import Subproblem

# Sparse columns cost little to bring in and much to solve on.
_SPARSE_NEAR_MISS, _SPARSE_HASTE = 0.8, 5
_UNSETTLED, _FEW_NEWCOMERS = 0.05, 30  # a share of the set, and a count, of newcomers that would unsettle a close solve
_CROWD, _FEW_SELECTED = 0.5, 400  # a share of X's entries, and a count of features
_LONGEST_FALL = 1 / 3  # of alpha, over which the strong rule can choose a set
_FIRST = np.zeros(1, np.int64)


class OutgrownError(Exception):
    """The working set is so much of X that moments are the better route."""


class Search:
    def __init__(
        self, survey: Survey, target: int, alphas: Array, l1_ratio: float, options: Options, may_outgrow: bool, job: Job
    ) -> None:
        self.survey, self.target, self.options, self.job = survey, target, options, job
        self.set = Subproblem(survey, target, l1_ratio, options, len(alphas) > BATCH)
        self.alphas, self.l1_ratio, self.may_outgrow = alphas, l1_ratio, may_outgrow
        self.haste = 1  # a multiple of the usual number of candidates
        self.near_miss = NEAR_MISS if survey.data.is_dense else _SPARSE_NEAR_MISS
        terms = penalty_terms(survey.summary, target, l1_ratio, options)
        self.movable = terms[2] < terms[3]
        self.movable_count = np.count_nonzero(self.movable)
        self.outside = Outside(survey, terms, len(alphas) > BATCH, job)
        self.forced = self.outside.forced
        self.urges = self.outside.urges
        self.rows = np.zeros((0, EXTRAS))  # the last finished models, and then those being worked on

    def path(self, relative: bool, start: Array | None) -> Models:
        if len(self.alphas) == 1 and not (relative or self.survey.data.is_dense):
            self.haste = _SPARSE_HASTE
        alphas = self.alphas * self._begin(self.alphas[0], relative, start)
        if sketch := sketch_for(self.survey.sample, len(alphas), self.job):
            self.outside.use_sketch(sketch)
        spent, newcomers = 0.0, len(self.set.features) // 10  # at a guess
        may_approach = not relative and (self.movable & ~self.forced).any()
        may_iterate = len(alphas) == 1 and can_iterate(alphas[0], self.options)
        # Grow the set by rough solves until a close one is likely to be the last.
        while may_approach and spent < self.options.max_iter and self._is_too_soon(newcomers):
            newcomers = self._solve_roughly(alphas[0], spent)
            spent += self.rows[0, ITERATIONS]
            if may_iterate and self._is_crowded():
                if found := self._iterate(alphas[0]):
                    return found
                may_iterate = False
            self._renew(alphas[0], alphas[0], True)
        return Models.from_nonzero_parts(self._rounds(alphas, spent), len(self.urges))

    def _begin(self, alpha: float, relative: bool, start: Array | None) -> float:
        """Choose the first set, from the start or the null model. Returns the top of an automatic grid."""
        self._admit(self.forced if start is None else self.forced | (start != 0), False)
        self.rows = self._blank([OVERWHELMING])
        states = None if self.target == 0 else (self.set.target_state, _FIRST)
        if len(self.set.features):
            if start is not None and not relative:
                self.rows[0, :-EXTRAS] = start[self.set.features]
            if self._is_whole() and not relative:
                return 1.0
            if start is None or relative:
                self.set.solve(self.rows, 0, 0, False, self.job)
            states = self.set.fresh_states(self.rows, self.job)
        self.outside.check(states, np.array([1.0 if relative else alpha]))
        threshold = self._threshold(alpha, self.alphas[: BATCH - 1][-1])
        wanted = self._candidates(threshold * (self.urges.max() if relative else 1.0))
        # The solver is quicker if unpenalised features are under half of the set. And the set is never empty.
        wanted[most_eager(self.urges, ~self.forced, min(int(self.forced.sum()), MOST_UNPENALISED) + 1)] = True
        self._admit(wanted, False)
        if not relative:
            return 1.0
        top = self._blank([1.0])
        self.set.solve(top, 0, 0, True, self.job)
        return top[0, ALPHA]

    def _solve_roughly(self, alpha: float, spent: float) -> int:
        """On the way to `alpha`. Returns the number of violators there."""
        self.rows[0, ALPHA] = alpha * self.outside.descend()
        self.set.solve(self.rows, 0, 1, False, self.job, rough=True, carried=1, spent=spent)
        return self.outside.check(self.set.states(self.rows, _FIRST, self.job), np.array([alpha]))[0]

    def _is_crowded(self) -> bool:
        """Whether the model is likely to have so much of X that passes over it all cost less than sweeps."""
        data, X = self.survey.data, self.survey.columns
        likely, chances, _ = self.outside.likely(self.set.features, self.rows[0, :-EXTRAS])
        if isinstance(X, Dense):
            # On wide data, nearly every feature is a violator until the set has more of them than there are rows.
            in_use = np.count_nonzero(self.rows[0, :-EXTRAS])
            return bool(in_use > max(data.features / 16, 3 * data.rows) and chances.sum() > _CROWD * data.features)
        lengths = X.starts[likely + 1] - X.starts[likely]
        return bool(chances.sum() > _FEW_SELECTED and dot(chances, lengths) > _CROWD * len(X.values))

    def _iterate(self, alpha: float) -> Models | None:
        survey, options, start = self.survey, for_target(self.options, self.target), np.zeros(len(self.urges))
        data = survey.data.with_target(self.target).with_weights(survey.sample.weight_of_each_row())
        start[self.set.features] = self.rows[0, :-EXTRAS]
        return iterate(Passes.over(data, options.intercept, self.job), alpha, self.l1_ratio, options, start)

    def _is_whole(self) -> bool:
        return bool(np.count_nonzero(self.movable[self.set.features]) == self.movable_count)

    def _is_too_soon(self, newcomers: int) -> bool:
        unsettles = self.haste > 1 and newcomers > max(_UNSETTLED * len(self.set.features), _FEW_NEWCOMERS)
        return unsettles or self.outside.has_violators() or self.outside.is_far()

    def _rounds(self, alphas: Array, approach: float) -> list[tuple[Array, ...]]:
        """Each round solves a few alphas and checks them together. Returns the `nonzero_part` that each finishes."""
        self.rows[0, ALPHA] = alphas[0]
        finished, done, reach = [], 0, BATCH
        # Rows that are finished, rows solved before, and alphas to begin.
        history, carried, fresh = 0, int(approach > 0), BATCH - 1
        # For each row being worked on: its iterations so far, and whether its violators are all in the set.
        spent, covered = np.array([approach]), np.zeros(1, bool)
        while done < len(alphas):
            is_whole = self._is_whole()
            begun, warm = done + len(spent), len(self.rows)
            upcoming = alphas[begun : begun + (4 * BATCH if is_whole else fresh)]
            self.rows = np.vstack([self.rows, self._blank(upcoming)])
            spent = np.append(spent, np.zeros(len(upcoming)))
            self.set.solve(self.rows, history, warm, False, self.job, carried=carried, spent=spent.min())

            working = self.rows[history:]
            covered = np.append(covered, np.zeros(len(upcoming), bool)) & (working[:, ITERATIONS] == 0) | is_whole
            spent += working[:, ITERATIONS]
            working[:, ITERATIONS] = spent
            doubtful = np.flatnonzero(~covered)[:reach]
            if len(doubtful):
                states = self.set.states(self.rows, history + doubtful, self.job)
                violators = self.outside.check(states, working[doubtful, ALPHA])
                doubtful = doubtful[: len(violators)]
                covered[doubtful] = violators == 0
                reach = self._reach(alphas[begun + len(upcoming) - 1 :])
                exhausted = doubtful[~covered[doubtful] & (spent[doubtful] >= self.options.max_iter)]
                working[exhausted, GAP], working[exhausted, STATUS], covered[exhausted] = 1.0, ITERATION_LIMIT, True

            passed = len(covered) if covered.all() else int(np.argmin(covered))
            finished.append(nonzero_part(working[:passed], self.set.features))
            done += passed
            self.job.control[MODELS_FITTED] += passed
            self.rows, history = self.rows[max(history + passed - 2, 0) :], min(history + passed, 2)
            carried, fresh = len(self.rows), max(reach - int((~covered).sum()), 0)

            if len(doubtful) and done < len(alphas):
                # A row that was not just checked may owe part of its gap to any feature in the set.
                may_evict = np.sum(doubtful >= passed) == len(covered) - passed
                self._renew(working[doubtful[-1], ALPHA], alphas[: begun + len(upcoming) + fresh][-1], may_evict)
                covered[doubtful] |= not self.outside.has_violators()
            spent, covered = spent[passed:], covered[passed:]
        return finished

    def _reach(self, alphas: Array) -> int:
        """How many of the alphas after the first to check in the next pass. More of them need a larger set."""
        is_fine = alphas[: self.outside.reach][-1] > _LONGEST_FALL * alphas[0]
        return self.outside.reach if is_fine and self.set.is_light else BATCH

    def _threshold(self, checked_alpha: float, next_alpha: float) -> float:
        """The strong rule: at a smaller alpha, a correlation is likely to be no larger than now."""
        return min(next_alpha / checked_alpha, self.near_miss) if checked_alpha > 0 else 1.0

    def _renew(self, checked_alpha: float, next_alpha: float, may_evict: bool) -> None:
        wanted = self._candidates(self._threshold(checked_alpha, next_alpha))
        if (
            self.outside.has_violators() and not self.outside.members[wanted].any()
        ):  # eager insiders must not keep violators out
            self.urges[self.set.features] = 0.0
            wanted, may_evict = self._candidates(1.0), False
        self._admit(wanted, may_evict)

    def _candidates(self, threshold: float) -> Array:
        """A mask of the features in use, and the most eager of those whose urge is over `threshold`."""
        wanted = self.forced.copy()
        in_use = self.set.features[self.rows[:, :-EXTRAS].any(axis=0)]
        wanted[in_use] = True
        room = self.outside.room(len(in_use)) * self.haste
        spare = self.set.usual_size - int(np.count_nonzero(wanted))
        if spare > room // 4 and len(self.survey.rows) < len(wanted):
            room = min(room, spare)  # take fewer rather than cross the usual size
        wanted[most_eager(self.urges, (self.urges > threshold) & ~wanted, room)] = True
        return wanted

    def _admit(self, wanted: Array, may_evict: bool) -> None:
        """Bring in the features of a mask, in place of ones that it leaves out if `may_evict`."""
        newcomers = np.flatnonzero(wanted)
        newcomers = newcomers[self.outside.members[newcomers] > 0]
        if len(newcomers) == 0:
            return
        inside = self.set.features
        vacant = np.flatnonzero(~wanted[inside] & (self.urges[inside] < 1) & (may_evict and self.survey.data.is_dense))
        vacant = vacant[np.argsort(self.urges[inside[vacant]])[: len(newcomers)]]
        size = len(inside) + len(newcomers) - len(vacant)
        if (
            self.may_outgrow
            and size > self.set.usual_size
            and has_outgrown(len(self.survey.rows), len(wanted), len(inside), size)
        ):
            raise OutgrownError
        self.outside.members[inside[vacant]], self.outside.members[newcomers] = 1.0, 0.0
        self.set.admit(newcomers, vacant, self.job)
        blank = np.zeros((len(self.rows), len(self.set.features) - len(inside)))
        self.rows = np.hstack([self.rows[:, :-EXTRAS], blank, self.rows[:, -EXTRAS:]])

    def _blank(self, alphas: Any) -> Array:
        rows = np.zeros((len(alphas), len(self.set.features) + EXTRAS))
        rows[:, ALPHA] = alphas
        return rows
