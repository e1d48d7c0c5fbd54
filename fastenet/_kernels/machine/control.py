"""Integers that threads share, and the array of them through which Python stops a kernel and follows it."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fastenet._kernels.compiler import entry, inline

from .access import address_of
from .simd import root
from .vectors import Array

STOP, ROWS_READ, MODELS_FITTED, STEPS_TAKEN = range(4)
CONTROL_SIZE = 16  # two cache lines, so that threads share none
_SPINS = 100_000  # about half a millisecond


@intrinsic
def shared_item(_: Any, array: Any, index: Any) -> Any:
    """array[index], read anew each time."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, signature, values), "acquire", 8)

    return types.int64(array, index), emit


def _atomic(operation: str) -> Any:
    @intrinsic
    def apply(_: Any, array: Any, index: Any, operand: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.atomic_rmw(operation, address_of(context, builder, signature, values), values[2], "acq_rel")

        return types.int64(array, index, types.int64), emit

    return apply


# Both change array[index] in one step, and return what it was.
shared_add, shared_max = _atomic("add"), _atomic("max")


@inline
def stopped(control: Array) -> bool:
    return shared_item(control, STOP) != 0


@entry
def signal_and_spin(signal: Array, watched: Array, seen: int) -> float:
    """Raise `signal` once the GIL is free, and wait a short while for watched[0] to differ from `seen`."""
    shared_add(signal, 0, 1)
    delay = 2.0  # a chain of roots is a pause on any CPU, which leaves the core's other thread almost all of it
    for _ in range(_SPINS):
        if shared_item(watched, 0) != seen:
            break
        delay = root(delay + 1.0)
    return delay
