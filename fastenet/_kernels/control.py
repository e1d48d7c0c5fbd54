"""Integers that threads share, and the array of them through which Python stops a kernel and follows it."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from .access import address_of
from .compiler import inline
from .vectors import Array

STOP, ROWS_READ, MODELS_FITTED, STEPS_TAKEN = range(4)
CONTROL_SIZE = 16  # two cache lines, so that threads share none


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
