"""One target's path on a design: in bundles of alphas while sweeps are quick, and else an alpha at a time."""

from typing import Any

import numpy as np

from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.simd import LANES
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.bundle import solve_bundle
from fastenet._kernels.solver.designs import Gram, SparseColumns
from fastenet._kernels.solver.models import ALPHA, EXTRAS
from fastenet._kernels.solver.path import solve_targets
from fastenet._kernels.solver.penalty import Options
from fastenet._runtime.job import Job

FEWEST_ALPHAS = 3
_FEWEST_FEATURES = 400  # of a Gram design. A smaller one stays in cache, where Newton steps are as quick.
_FEWEST_SELECTED = 150


def suits_bundles(design: Any, features: int) -> bool:
    return isinstance(design, SparseColumns) or (isinstance(design, Gram) and features >= _FEWEST_FEATURES)


def _patience(design: Any, model: Array) -> int:
    """The sweeps that cost as much as Newton steps would for a bundle after `model`, or 0 if it is too soon for one."""
    selected = int(np.count_nonzero(model[:-EXTRAS]))
    if isinstance(design, SparseColumns) and selected:
        return 160 + selected // 4 + (selected // 75) ** 2
    return 56 + selected // 12 if selected >= _FEWEST_SELECTED else 0


def _solve_bundles(
    problem: tuple[Any, ...], rows: Array, first: int, warm: int, patience: int, kept: Array, job: Job
) -> tuple[int, bool]:
    """Solve the next one, or two side by side. Returns the row to go on from, and whether all were quick enough."""
    is_pair = job.threads > 1 and warm == first and len(rows) - first >= LANES + FEWEST_ALPHAS

    def solve_one(start: int) -> bool:
        own = slice(start + LANES)
        return solve_bundle(*problem, rows[own], start, warm, patience, kept[own], job.control)

    outcomes = job.map(solve_one, [first, first + LANES] if is_pair else [first])
    solved = min(LANES * [*outcomes, False].index(False), len(rows) - first)
    job.control[MODELS_FITTED] += solved
    return first + solved, all(outcomes)


def solve_in_bundles(
    design: Any, target: int, l1_ratio: float, options: Options,
    rows: Array, first: int, warm: int, relative: bool, kept: Array, saved: Array, job: Job,
) -> None:  # fmt: skip
    """As the kernel `solve_path`."""
    problem = design, target, l1_ratio, options
    if relative:
        solve_targets(*problem, rows[None, :1], 0, 0, True, kept[:1], saved, job.control)
        rows[1:, ALPHA] *= rows[0, ALPHA]
        first = 1
    is_quick = suits_bundles(design, rows.shape[1] - EXTRAS)
    while first < len(rows):
        warm, may_bundle = max(warm, first), is_quick and len(rows) - first >= FEWEST_ALPHAS
        patience = _patience(design, rows[warm - 1]) if may_bundle and warm else 0
        if patience and first:  # the first row may be the top of a grid, where a sweep could spoil an exact 0
            first, is_quick = _solve_bundles(problem, rows, first, warm, patience, kept, job)
            continue
        stop = first + (1 if patience else LANES) if may_bundle else len(rows)
        solve_targets(*problem, rows[None, :stop], first, warm, False, kept[:stop], saved, job.control)
        first = stop
