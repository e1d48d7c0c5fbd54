"""The gradient loop, for one thread or for several that share each step."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import allocator, by_type, entry
from fastenet._kernels.machine.control import STEPS_TAKEN, shared_add, shared_item, shared_max, stopped
from fastenet._kernels.machine.vectors import LINE, Array, add_row, padded, zeros

from .data_route import DenseLines, SparseLines, collect_pass, dense_pass, sparse_pass
from .moments_route import HalfMatrix, collect_half, half_pass, quadratic_form, whole_gradient
from .update import FINISHED, IS_WEIGHT, RUNNING, STATE_ROWS, Rule, advance

# What the threads share, a cache line each. A shard's claim holds the number of steps begun on it.
STATUS, _STEP, _SHARDS_DONE, _CLAIMS = range(0, 4 * LINE, LINE)
WHOLE_MATRIX_FEATURES = 128  # up to which X'X stays in cache
_NOTICEABLE = 1e-14  # of mean(y^2): a smaller squared change in the predictions may be rounding


@allocator
def _new_state(features: int) -> Array:
    state = zeros(STATE_ROWS, padded(features + 1))
    for j in range(features):
        state[IS_WEIGHT, j] = 1.0
    return state


@entry
def descend_small(moments: Array, features: int, rule: Rule, control: Array) -> tuple[Array, int]:
    """The whole run, where X'X stays in cache. Returns the state and the status."""
    matrix, mean_square = quadratic_form(moments, False)
    state, status, steps = _new_state(features), RUNNING, 0
    while status < FINISHED and not stopped(control):
        whole_gradient(matrix, features, state)
        status = advance(state, rule, status, steps, _NOTICEABLE * mean_square)
        control[STEPS_TAKEN] = steps = steps + 1
    return state, status


_shard_pass = by_type("shard_pass", {HalfMatrix: half_pass, DenseLines: dense_pass, SparseLines: sparse_pass})
_collect = by_type("collect", {HalfMatrix: collect_half, DenseLines: collect_pass, SparseLines: collect_pass})


@entry
def new_run(features: int, shards: int, length: int) -> tuple[Array, Array, Array]:
    """The state, a row of sums for each shard, and the board."""
    return _new_state(features), zeros(shards, padded(length)), np.zeros(_CLAIMS + shards * LINE, np.int64)


@entry
def descend_large(
    route: Any, state: Array, sums: Array, rule: Rule, mean_square: float, board: Array, home: int, control: Array
) -> None:
    """Work on the run until it ends. Any number of threads may, each with its own `home` shard.

    A thread takes whichever shards nobody has begun, and the last to finish one makes the update. So none
    waits for a thread that has yet to start, and the result does not depend on who did what.
    """
    shards = len(sums)
    while not stopped(control):
        steps = shared_item(board, _STEP)
        if board[STATUS] >= FINISHED:
            return
        for turn in range(shards):
            shard = (home + turn) % shards
            claim = _CLAIMS + shard * LINE
            if shared_item(board, claim) > steps or shared_max(board, claim, steps + 1) > steps:
                continue
            _shard_pass(route, state, rule, sums, shard, shards)
            if shared_add(board, _SHARDS_DONE, 1) + 1 == shards * (steps + 1):
                for other in range(1, shards):
                    add_row(sums, other, 1.0, sums, 0, 0, sums.shape[1])
                _collect(route, state, rule, sums)
                board[STATUS] = advance(state, rule, board[STATUS], steps, _NOTICEABLE * mean_square)
                control[STEPS_TAKEN] += 1
                shared_add(board, _STEP, 1)
        while shared_item(board, _STEP) == steps and not stopped(control):
            pass
