"""Wide ridge at one alpha. BLAS would leave its threads spinning against ours."""

from typing import Any

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.lines import line_pass
from fastenet._kernels.machine.simd import splat
from fastenet._kernels.machine.vectors import Array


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
