"""A whole ridge path from one sequence of products with X'X.

With each column over the root of its l2, ridge is (A + alpha I) z = c. The Lanczos process gives a basis V from c,
in which A is tridiagonal whatever the alpha. What a model in its span leaves of c is a known multiple of the next
vector, and the duality gap is its square over 2 alpha.
"""

import math

import numpy as np

from fastenet._engine.base.models import Models, blank_models, mark_solved
from fastenet._engine.base.routes import SMALL_WORKSPACE
from fastenet._engine.base.unpenalised import ridge_terms
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.penalty import NEGLIGIBLE, ROUNDING, Options
from fastenet._runtime.limits import fits_in_memory

from .passes import Passes, dot
from .projected import solve_projected
from .proximal import Patience

_FEW_VECTORS = 200  # of the basis, which may take as much memory as two usual paths
_TINY = 1e-100  # of c or A. The square of a much smaller remainder would underflow, and pass for convergence.
_MARGIN = 0.5  # of the gap allowed. The rest is for rounding.


class _Process:
    """Row k of `pivots` and `weights` has, for each alpha, the D and the D^-1 L^-1 c of LDL' = V'(A + alpha I)V."""

    def __init__(self, passes: Passes, scales: Array, alphas: Array) -> None:
        self.passes, self.scales, self.alphas = passes, scales, alphas
        gradient, self.squares = passes.exact(np.zeros(len(scales)))
        self.c = gradient[: len(scales)] * scales
        self.links = [math.sqrt(dot(self.c, self.c))]  # the norm of c, and then minus the off-diagonal
        self.basis, self.pivots, self.weights = [self.c / self.links[0]], list[Array](), list[Array]()
        self.misses, self.objectives = np.full(len(alphas), self.links[0]), np.full(len(alphas), self.squares / 2)

    def extend(self) -> None:
        last, link = self.basis[-1], self.links[-1]
        rest = self.passes.gram_times(last * self.scales)[: len(last)] * self.scales
        if self.pivots:
            rest += link * self.basis[-2]
        diagonal = dot(rest, last)
        rest -= diagonal * last
        self.links.append(math.sqrt(dot(rest, rest)))
        self.basis.append(rest / -self.links[-1] if self.links[-1] else rest)
        self.pivots.append(diagonal + self.alphas - (link * link / self.pivots[-1] if self.pivots else 0.0))
        self.weights.append(self.misses / self.pivots[-1])
        self.objectives -= self.misses * self.weights[-1] / 2
        self.misses = self.weights[-1] * self.links[-1]

    def coordinates(self) -> Array:
        """Of each alpha's model, in the basis without its last vector."""
        solved = np.array(self.weights)
        for k in reversed(range(len(solved) - 1)):
            solved[k] += self.links[k + 1] / self.pivots[k] * solved[k + 1]
        return solved.T


@np.errstate(all="ignore")  # the other routes report bad values
def ridge_path(passes: Passes, alphas: Array, options: Options, allowed: float) -> Models | None:
    """None if it would take more than the products `allowed`, or rounding is too large. There must be no bounds."""
    return solve_projected(passes, options, lambda own, held: _penalised_path(own, alphas, held, allowed))


def _penalised_path(passes: Passes, alphas: Array, options: Options, allowed: float) -> Models | None:
    data, p, patience = passes.data, passes.data.features, Patience(max(options.aim, ROUNDING))
    # `standardize` leaves a constant column unpenalised, whatever its factor.
    if not (terms := ridge_terms(passes.summary, 0, options)) or len(terms[1]):
        return None
    scales = terms[0]
    norms = passes.norms()
    sizes, process = norms[:p] * scales, _Process(passes, scales, alphas)
    room = max(_FEW_VECTORS, 2 * len(alphas), max(data.values.nbytes / 4, SMALL_WORKSPACE) / 8 / p)
    most = min(options.max_iter, room)
    if not (alphas.min() > NEGLIGIBLE * sizes.max() ** 2 > NEGLIGIBLE * _TINY and _TINY < process.links[0] < np.inf):
        return None
    excess = np.inf
    while not excess <= 1:
        count = len(process.pivots)
        if count >= most or not fits_in_memory(32.0 * count * p):
            return None
        process.extend()
        excess = np.max(np.abs(process.misses**2 / (2 * alphas) / process.objectives)) / (_MARGIN * options.aim)
        if not (excess <= 1 or patience.lasts(count + 1, excess, min(allowed, most))):
            return None

    rows, coordinates = blank_models(alphas.shape, p, alphas), process.coordinates()
    basis, following = np.array(process.basis[:-1]), process.basis[-1]
    along_c, along_following, along_means = (
        np.einsum("ak,k", coordinates, np.einsum("kj,j", basis, vector))
        for vector in (process.c, following, passes.means[:p] * scales)
    )
    # The basis drifts from orthogonal. A V = V T + the last link holds all the same, to within rounding.
    objectives = (process.squares - along_c - process.misses * along_following) / 2
    size = math.sqrt(dot(sizes, sizes))
    reach = norms[p] + size * np.abs(coordinates).sum(axis=1)
    gaps = (np.abs(process.misses) + ROUNDING * size * reach) ** 2 / (2 * alphas) + ROUNDING * norms[p] * reach
    if not np.all(gaps <= options.tol * objectives):
        return None
    basis *= scales
    np.matmul(coordinates, basis, out=rows[:, :p])
    intercepts = options.intercept * (passes.means[p] - along_means)
    mark_solved(rows, intercepts, objectives / passes.weight, gaps / objectives, len(basis))
    return Models.from_rows(rows)
