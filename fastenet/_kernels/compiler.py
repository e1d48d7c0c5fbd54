"""The compile policy, in one place.

Numba optimises each function, and makes machine code for it, together with all that it calls, so a helper
five calls deep is compiled six times. Here only an `entry` is: the rest stay as LLVM IR until it links them.
"""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba import types
from numba.core import codegen, compiler, config, cpu, registry
from numba.core.typing import templates
from numba.extending import lower_builtin

from .cache import KernelCache

FASTMATH = {"contract"}  # fused multiply-add only: NaN, infinity and the order of sums keep their meaning

Function = Callable[..., Any]


class _SelfContained(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # An array is passed as seven words or more. LLVM drops the unused ones only if it knows every caller.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and "fastenet" in function.name:
                function.linkage = Linkage.internal
        passes, builder = self._codegen._module_pass_manager()  # without the cheap pass that Numba runs first
        passes.run(self._final_module, builder)


class _EntryCompiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        library = _SelfContained(target.codegen(), "fastenet")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)

    def compile_extra(self, function: Function) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()  # Numba makes so many objects that collecting them takes an eighth of its time
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def entry(function: Function) -> Function:
    """A kernel that Python calls. It releases the GIL and is cached on disk."""
    # Flags that are left out would be inherited from whichever kernel called it first.
    flags = {"fastmath": FASTMATH, "error_model": "numpy", "_nrt": True, "forceinline": False}
    dispatcher = numba.njit(function, nogil=True, no_cfunc_wrapper=True, pipeline_class=_EntryCompiler, **flags)
    dispatcher._cache = KernelCache(function.__name__)
    return dispatcher


class _Unoptimised(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _translate(function: Function, arguments: tuple[Any, ...], allocates: bool, inlined: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.nrt = allocates  # without reference counts, passing arrays costs no atomic operations
    flags.forceinline = inlined
    flags.fastmath = cpu.FastMathOptions(FASTMATH)
    flags.error_model = "numpy"
    flags.boundscheck = bool(config.BOUNDSCHECK)
    typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = _Unoptimised(target.codegen(), function.__name__)
    return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library=library)


def _register(name: str, choose: Function, allocates: bool = False, inlined: bool = False) -> Function:
    def stub(*arguments: Any) -> Any:
        raise TypeError(f"{name} can only be called from a kernel")

    @cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        return _translate(choose(*arguments), arguments, allocates, inlined)

    class Template(templates.AbstractTemplate):
        key = stub

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return translated(tuple(map(types.unliteral, arguments))).signature

    @lower_builtin(stub, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = translated(tuple(signature.args))
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, callee.signature, values)

    stub.__name__ = stub.__qualname__ = name
    templates.infer_global(stub, types.Function(Template))
    return stub


def kernel(function: Function) -> Function:
    """A function that only kernels call. It neither allocates nor returns arrays."""
    return _register(function.__name__, lambda *_: function)


def inline(function: Function) -> Function:
    """A `kernel` that is small or hot enough to merge into its callers."""
    return _register(function.__name__, lambda *_: function, inlined=True)


def allocator(function: Function) -> Function:
    """A `kernel` that may allocate and return arrays."""
    return _register(function.__name__, lambda *_: function, allocates=True)


def by_type(name: str, variants: dict[type, Function]) -> Function:
    """An `inline` kernel whose body the compiler picks by the named tuple in its first argument."""
    return _register(name, lambda first, *_: variants[first.instance_class], inlined=True)


def chosen_by(choose: Function) -> Function:
    """An `allocator` whose body `choose` picks from the Numba types of the arguments."""
    return _register(choose.__name__, choose, allocates=True)


def without_dispatch(kernel: Any) -> Function:
    """An `entry` whose caller vouches that every call has the argument types of the first.

    Numba takes two microseconds to find the types of a few named tuples, which is as long as a tiny fit.
    """
    compiled = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = kernel.compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return call
