"""One target's problem on the features of a working set alone."""

import numpy as np

from fastenet._engine.base.gates import options_for
from fastenet._engine.base.sample import aligned_array, blank_summary
from fastenet._engine.base.survey import Survey
from fastenet._engine.direct.bundles import solve_in_bundles
from fastenet._inputs.options import ABSENT
from fastenet._kernels.data.moments import HEADER, SQUARES
from fastenet._kernels.data.storage import Dense
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import LINE, Array, padded_size
from fastenet._kernels.solver.designs import Gram
from fastenet._kernels.solver.penalty import Options
from fastenet._kernels.solver.saved import FACTS, GONE, MEMBERS, SIZE, make_room
from fastenet._runtime.job import Job

from .dense_set import DenseSet
from .sparse_set import SparseSet, lengthened

_MOST_KEPT = 20  # states
_LIGHT, _FEW_COPIES = 0.3, 0.04  # of X's entries. Dense columns without their X'X are the dearest to solve on.


class Subproblem:
    """A feature keeps its slot while it stays, so that only newcomers are read from X."""

    def __init__(self, survey: Survey, target: int, l1_ratio: float, options: Options, is_path: bool) -> None:
        self.survey, self.target, self.options = survey, target, options
        self.features = np.empty(0, np.int64)
        is_dense, n = survey.data.is_dense, len(survey.rows)
        self.target_state = aligned_array((1, padded_size(n + (not is_dense))))
        self.target_state[:, :n] = survey.targets(slice(target, target + 1))
        self._columns = (
            DenseSet(survey, self.target_state) if is_dense else SparseSet(survey, self.target_state, is_path)
        )
        self.usual_size = self._columns.usual_size
        self._l1_ratio, self._kept, self._saved = l1_ratio, ABSENT, ABSENT

    def admit(self, newcomers: Array, vacant: Array, job: Job) -> None:
        """Put features into all of the `vacant` slots, and then into new ones."""
        count = len(self.features) + len(newcomers) - len(vacant)
        slots = np.concatenate([vacant, np.arange(len(self.features), count)])
        self.features = lengthened(self.features, len(self.features), count)
        self.features[slots] = newcomers
        summary = blank_summary(count, 1, self.survey.weight, -HEADER)
        variables = np.append(self.features, self.survey.data.features + self.target)
        summary[:-1, SQUARES:] = self.survey.summary.take(variables, axis=0)[:, SQUARES:]
        self._columns.admit(self.features, slots, summary, job)
        self._saved = make_room(self._columns.design, self._saved)
        if len(vacant):
            members = self._saved[MEMBERS, : int(self._saved[FACTS, SIZE])]
            members[np.isin(members.astype(int), vacant, kind="table")] = GONE

    def solve(
        self, rows: Array, first: int, warm: int, relative: bool, job: Job,
        rough: bool = False, carried: int = 0, spent: float = 0.0,
    ) -> None:  # fmt: skip
        """The first `carried` rows are the last of the call before."""
        options = options_for(self.options, self.target, self.features, rough, spent)
        earlier, self._kept = self._kept, ABSENT
        if not isinstance(self._columns.design, Gram) and len(rows) <= _MOST_KEPT:
            self._kept = aligned_array((len(rows), self.target_state.shape[1] + LINE), np.empty)
            self._kept[:, -1] = np.inf
            if carried and len(earlier):
                self._kept[:carried] = earlier[-carried:]
        del earlier
        control = job.control
        fitted = control[MODELS_FITTED]
        problem = self._columns.design, 0, self._l1_ratio, options
        solve_in_bundles(*problem, rows, first, warm, relative, self._kept, self._saved, job)
        control[MODELS_FITTED] = fitted  # they count once they are checked

    @property
    def is_light(self) -> bool:
        """Whether a few more features would cost less than another pass over X."""
        X = self.survey.columns
        if isinstance(X, Dense):
            return len(self.features) < X.columns * (_LIGHT if isinstance(self._columns.design, Gram) else _FEW_COPIES)
        return (X.starts[self.features + 1] - X.starts[self.features]).sum() < _LIGHT * len(X.values)

    def fresh_states(self, rows: Array, job: Job) -> tuple[Array, Array]:
        """The residuals of some models, as states and the positions to read there."""
        return self._columns.residuals(rows, job), np.arange(len(rows))

    def states(self, rows: Array, chosen: Array, job: Job) -> tuple[Array, Array]:
        """The same for rows[chosen], where `rows` have just been solved."""
        return (self._kept, chosen) if len(self._kept) else self.fresh_states(rows[chosen], job)
