"""A SIMD register of float64 values, as a Numba type.

LLVM's loop vectoriser leaves short loops scalar and keeps no tile of sums in registers, so the hot loops say
what they want. Registers work with + - * /, and scalars mix with them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4

INT32 = ir.IntType(32)
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class Register(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float64x{LANES}")


register = Register()


@register_model(Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, DOUBLES)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(order))(order))


def even_and_odd(builder: Any, first: Any, second: Any) -> list[Any]:
    """The even lanes of two registers, and their odd lanes."""
    orders = (ir.VectorType(INT32, LANES)(list(range(odd, 2 * LANES, 2))) for odd in (0, 1))
    return [builder.shuffle_vector(first, second, order) for order in orders]


def broadcast(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, INT32(0)), [0] * lanes)


def _unify(kinds: Any) -> Any:
    if register in kinds:
        return register
    return types.int64 if all(isinstance(kind, types.Integer) for kind in kinds) else types.float64


def promote(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if wanted != register:
        return context.cast(builder, value, kind, wanted)
    if kind == register:
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float64))


def _emitter(operation: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that applies `operation` to its arguments, all brought to the type of its result."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return operation(builder, *(promote(context, builder, *p, signature.return_type) for p in pairs))

    return emit


def _define_operator(instruction: str, *functions: Any) -> None:
    emit = _emitter(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    for function in functions:
        type_callable(function)(lambda _: lambda a, b: register if register in (a, b) else None)
        for kinds in ((Register, Register), (Register, types.Number), (types.Number, Register)):
            lower_builtin(function, *kinds)(emit)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def _if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    compare = builder.icmp_signed if isinstance(a.type, ir.IntType) else builder.fcmp_ordered
    return builder.select(compare(">", a, b), then, otherwise)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return _if_greater(builder, a, b, a, b)


def emit_smaller(builder: Any, a: Any, b: Any) -> Any:
    return _if_greater(builder, b, a, a, b)


# The next five work on registers and on scalars, without a branch.


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _unify((a, b, then, otherwise))(a, b, then, otherwise), _emitter(_if_greater)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return _unify((a, b))(a, b), _emitter(_larger)


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    return _unify((a, b))(a, b), _emitter(emit_smaller)


@intrinsic
def clip(_: Any, value: Any, low: Any, high: Any) -> Any:
    emit = _emitter(lambda builder, v, low, high: emit_smaller(builder, _larger(builder, v, low), high))
    return _unify((value, low, high))(value, low, high), emit


def llvm_call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _elementwise(name: str) -> Callable[..., Any]:
    def call(builder: Any, value: Any) -> Any:
        suffix = f"v{LANES}f64" if value.type == DOUBLES else "f64"
        return llvm_call(builder, f"llvm.{name}.{suffix}", value.type, value)

    return _emitter(call)


@intrinsic
def magnitude(_: Any, value: Any) -> Any:
    return value(value), _elementwise("fabs")


@intrinsic
def root(_: Any, value: Any) -> Any:
    return value(value), _elementwise("sqrt")


@intrinsic
def rounded(_: Any, value: Any) -> Any:
    return value(value), _elementwise("rint")


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return register(value), _emitter(lambda builder, vector: vector)


def _reducer(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, half = values[0], LANES // 2
        while half:
            vector = combine(builder, vector, _shuffle(builder, vector, [i ^ half for i in range(LANES)]))
            half //= 2
        return builder.extract_element(vector, INT32(0))

    return emit


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    return types.float64(register), _reducer(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def lane_sums(_: Any, tile: Any) -> Any:
    """The `lane_sum` of each of a tuple of registers, packed into registers, for a quarter of the shuffles."""
    packed = types.UniTuple(register, len(tile) // LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, values[0])
        while len(vectors) > len(packed):
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [builder.fadd(*even_and_odd(builder, *pair)) for pair in pairs]
        return context.make_tuple(builder, packed, vectors)

    return packed(tile), emit


@intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    return types.float64(register, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def lane_max(_: Any, vector: Any) -> Any:
    return types.float64(register), _reducer(_larger)


def nonzero_lanes(builder: Any, vector: Any) -> Any:
    return builder.fcmp_unordered("!=", vector, DOUBLES(None))


@intrinsic
def any_lane(_: Any, vector: Any) -> Any:
    """1 if some lane is not 0, else 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.bitcast(nonzero_lanes(builder, values[0]), ir.IntType(LANES))
        return builder.zext(builder.icmp_unsigned("!=", lanes, lanes.type(0)), cgutils.intp_t)

    return types.intp(register), emit


def lanes_below(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", ir.VectorType(count.type, LANES)(list(range(LANES))), broadcast(builder, count))


@intrinsic
def first_lanes(_: Any, vector: Any, count: Any) -> Any:
    """`vector`, with zeros from lane `count` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(lanes_below(builder, values[1]), values[0], DOUBLES(None))

    return register(register, types.intp), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)
