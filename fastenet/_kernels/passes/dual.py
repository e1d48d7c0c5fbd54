"""Wide ridge at one alpha. BLAS would leave its threads spinning against ours."""

from typing import Any

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.lines import line_pass
from fastenet._kernels.data.moments import mirror
from fastenet._kernels.machine.simd import splat
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.factor import eliminate, solve_factored
from fastenet._kernels.solver.workspace import SPARE


@entry
def factorise(K: Array, size: int, alpha: float, table: Array, control: Array) -> bool:
    """Make the lower triangle of K into the factor of K + alpha I. False if a pivot fails."""
    mirror(K, 0, size)
    for i in range(size):
        K[i, i] += alpha
    return eliminate(K, table, 0, size, control)


@entry
def divide(K: Array, size: int, table: Array) -> None:
    """Divide table[SPARE] by the matrix that was factorised."""
    solve_factored(K, table, SPARE, size)


@inline
def _keep(dots: Array, line: int, dot: float) -> float:
    dots[line] = dot
    return dot


@inline
def _no_shift(dots: Array, j: int) -> Any:
    return splat(0.0)


_add_lines = line_pass(_keep, _no_shift)


@entry
def add_fitted(block: Array, multipliers: Array, coef: Array, fitted: Array) -> None:
    """coef = block @ multipliers, and fitted += coef @ block."""
    _add_lines(coef, block.reshape(-1), block.shape[1], multipliers, fitted, 0, len(block))
