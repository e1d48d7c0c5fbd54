"""Calling a cached kernel from a user's compiled function by its address.

Numba would copy the whole solver into each such function and optimise it again, for half a minute.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.core import cgutils
from numba.extending import intrinsic

from fastenet._inputs.data import UNWEIGHTED, as_dense
from fastenet._inputs.options import ABSENT
from fastenet._kernels import embedded
from fastenet._kernels.cache import source_digest
from fastenet._kernels.descent.update import Rule
from fastenet._kernels.solver.penalty import Options

_DENSE = as_dense(np.empty((1, 1)))
EXAMPLE_ARGUMENTS = {
    "fit_arrays": (
        _DENSE,
        _DENSE,
        UNWEIGHTED,
        ABSENT,
        True,
        0.0,
        Options(ABSENT, ABSENT, True, True, 0.0, 0.0, 0),
        ABSENT,
    ),
    "descend_arrays": (_DENSE, _DENSE, Rule(0.0, 0.0, 0.0, 0, 0.0)),
}


@cache
def link(name: str) -> Any:
    """Load or compile a kernel, and publish its address. Returns its signature."""
    kernel, types = getattr(embedded, name), tuple(map(numba.typeof, EXAMPLE_ARGUMENTS[name]))
    kernel.compile(types)
    compiled = kernel.overloads[types]
    binding.add_symbol(f"fastenet_{name}", compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
    return compiled.signature


def _version() -> bytes:
    glue = (Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "linking.py"))
    return hashlib.sha256(source_digest() + b"".join(glue)).digest()


class _Relink:
    """Stored in the cache file of a user's function, so that loading it links the kernel first."""

    def __init__(self, name: str, version: bytes) -> None:
        if version != _version():
            raise OSError("compiled against another fastenet")  # which Numba takes as a cache miss
        self.name, self.version = name, version

    def __call__(self) -> None:
        link(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Relink, (self.name, self.version)


def by_address(name: str) -> Any:
    """The kernel as a function of one tuple of arguments."""

    @intrinsic
    def call(_: Any, arguments: Any) -> Any:
        target = link(name)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.active_code_library._reload_init.add(_Relink(name, _version()))
            convention = context.call_conv
            kind = convention.get_function_type(target.return_type, target.args)
            function = cgutils.get_or_insert_function(builder.module, kind, f"fastenet_{name}")
            given = zip(cgutils.unpack_tuple(builder, values[0]), arguments, target.args, strict=True)
            cast = [context.cast(builder, *argument) for argument in given]
            status, result = convention.call_function(builder, function, target.return_type, target.args, cast)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return target.return_type(arguments), emit

    return call
