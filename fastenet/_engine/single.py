"""Shortcuts for one alpha. Each gives way to the general route if the data prove not to suit it."""

from typing import NamedTuple

import numpy as np

from fastenet._inputs.data import Data
from fastenet._inputs.options import for_target
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.penalty import Options
from fastenet._runtime.job import Job

from .base.glance import FEW_SIGNALS, WEAK_HOLD, Glance, expected_set, glance_at
from .base.models import Models
from .base.routes import (
    ITERATED,
    MOMENTS,
    MOST_UNPENALISED,
    STRIP,
    USUAL_ITERATIONS,
    can_iterate,
    costs_for,
    iterations_for,
    iterations_instead,
    rounded_seconds,
    unpenalised_features,
)
from .direct.strip import solve_on_strip
from .iterated.passes import Passes
from .iterated.proximal import iterate
from .rounded.plan import may_keep_all_codes, plan_rounding
from .rounded.products import Rounded
from .rounded.refinement import refine

_SMALL = 2e5  # values of X, for which Python takes most of an iteration
_STRONG_RIDGE = 0.5  # of a typical variance
_APART = 6  # times the usual iterations, that a target must save to be rounded on its own
_TALL, _TO_ROUNDING = 1.5, 2  # rows for each column, and times the usual iterations, for tall least squares
_WIDE = 1.25  # columns for each row, for wide least squares
_MARGIN = 0.7  # of the time that targets take together, which they must beat one by one

type _Found = tuple[Models, Array, str] | None  # a model, a summary of the data, and the route taken


class _Target(NamedTuple):
    """One of some `targets`, which has `usual` seconds as its share of the general `route`."""

    data: Data
    targets: int
    route: str
    usual: float
    penalty: tuple[float, float, Options]  # alpha, l1_ratio and the options
    start: Array | None
    job: Job

    @property
    def all_blocks(self) -> int:
        return -(-self.data.rows // BLOCK_ROWS)

    def rounded(self, seen: Glance, room: int) -> Rounded:
        return Rounded(self.data, self.penalty[2].intercept, seen.shifts, room, self.job)

    def iterate_on(self, passes: Passes) -> _Found:
        found = iterate(passes, *self.penalty, self.start, self.targets)
        return (found, passes.summary, ITERATED) if found else None


def _surely_selected(data: Data, seen: Glance, l1_ratio: float, start: Array | None, coded: bool) -> float:
    """Under a weak ridge term, correlated features stand for each other, and only a working set shows how far."""
    if l1_ratio == 0 or seen.hold < WEAK_HOLD:
        return data.features
    if start is not None:
        return int(np.count_nonzero(start))
    return expected_set(data, seen.hold, 1.0) if seen.ridge > _STRONG_RIDGE and coded else 0


def _solve_dense(target: _Target) -> _Found:
    data, targets, route, usual, penalty, start, job = target
    (alpha, l1_ratio, options), (n, p), coded = penalty, data.X.shape, may_keep_all_codes(data)
    unpenalised = len(unpenalised_features(options))

    def repays(selected: float, times: float = 1) -> bool:
        return iterations_instead(data, coded, selected, l1_ratio, targets) > times * USUAL_ITERATIONS

    may_iterate = can_iterate(alpha, options) and n * p > _SMALL and repays(p)
    may_round = unpenalised <= MOST_UNPENALISED and rounded_seconds(n, p, FEW_SIGNALS)[0] < usual
    seconds, room, rounded, must_iterate, has_failed = usual, None, None, False, False
    if may_round or may_iterate:
        seen = glance_at(data, *penalty)
        seconds, room = plan_rounding(data, route, usual, seen, l1_ratio) if may_round else (usual, None)
        may_iterate &= n <= p or not seen.is_mostly_zeros
        if may_iterate and repays(_surely_selected(data, seen, l1_ratio, start, coded)):
            rounded = target.rounded(seen, target.all_blocks) if coded else None
            if found := target.iterate_on(rounded or Passes.over(data, options.intercept, job)):
                return found
            may_iterate, has_failed = False, True
        elif may_iterate and coded and (room is not None or targets > 1):
            must_iterate = room is None  # or else the targets had better share X'X
            room = (
                target.all_blocks if repays(expected_set(data, seen.hold, 1.0), _APART if must_iterate else 1) else room
            )
    if (room is not None or route == MOMENTS) and (strip := solve_on_strip(data, seconds, *penalty, start, job)):
        return *strip, STRIP
    if room is not None:
        rounded = rounded or target.rounded(seen, room)
        refined = refine(rounded, *penalty, start, may_iterate and room > 0, has_failed)
        if refined and (refined[1] == ITERATED or not must_iterate):
            return refined[0], rounded.summary, refined[1]
    return None


def _solve_unpenalised(target: _Target) -> _Found:
    """Least squares. On wide data, codes would lead it away from the least norm, as would a start."""
    data, options, job = target.data, target.penalty[2], target.job
    is_tall = data.rows > _TALL * data.features and not (data.is_dense and len(options.bounds))  # few are selected
    is_wide = data.features > _WIDE * data.rows and len(options.bounds) == 0 and options.factors.all()
    coded = is_tall and data.is_dense and may_keep_all_codes(data)
    allowed = iterations_instead(data, coded, data.features, 0.0, target.targets, False)
    if not data.is_dense and is_tall:
        allowed = min(allowed, iterations_for(data, target.route, target.usual))
    if not ((is_tall or is_wide) and allowed > USUAL_ITERATIONS * (_TO_ROUNDING if is_tall else 1)):
        return None
    options = options._replace(factors=np.where(options.factors == 0, 1.0, options.factors))
    plain = target._replace(penalty=(0.0, 0.0, options), start=target.start if is_tall else None)
    if coded:
        return plain.iterate_on(plain.rounded(glance_at(data, *plain.penalty), plain.all_blocks))
    return plain.iterate_on(Passes.over(data, options.intercept, job))


def _solve_sparse(target: _Target) -> _Found:
    """For ridge. With an l1 term, it takes a working set to find out how many features are selected."""
    data, (alpha, _, options) = target.data, target.penalty
    if can_iterate(alpha, options) and iterations_for(data, target.route, target.usual) > USUAL_ITERATIONS:
        return target.iterate_on(Passes.over(data, options.intercept, target.job))
    return None


@np.errstate(all="ignore")  # the other routes report bad values
def solve_single(
    data: Data, route: str, alphas: Array, l1_ratio: float, options: Options, start: Array | None, job: Job
) -> _Found:
    """For each target in turn. None if `route` is the better way."""
    if alphas.shape[-1] > 1 or (l1_ratio * alphas.max() > 0 and not data.is_dense):
        return None
    share = 1.0 if data.targets == 1 else _MARGIN / data.targets
    usual, models = share * costs_for(data, data.rows)[route], []
    for t, alpha in enumerate(alphas[:, 0].tolist()):
        first = None if start is None else np.broadcast_to(start, (data.targets, data.features))[t]
        penalty = alpha, l1_ratio, for_target(options, t)
        solve = _solve_unpenalised if alpha == 0 else _solve_dense if data.is_dense else _solve_sparse
        if not (found := solve(_Target(data.with_target(t), data.targets, route, usual, penalty, first, job))):
            return None
        model, summary, taken = found
        models.append(model)
    return Models.join(models), summary, taken
