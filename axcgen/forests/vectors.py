"""Short vectors for Numba, as LLVM's own: it picks AVX-512, AVX2 or NEON for them when it compiles.

A vector has `LANES` elements. `&`, `|`, `^` and `+` work on them.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8


class Vector(types.Type):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"Vector({bits})")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(ir.IntType(self.bits), LANES)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


@njit(cache=True, nogil=True, inline="always")
def aligned(array: np.ndarray, spare: int) -> np.ndarray:
    """All but `spare` elements of `array`, starting on a cache line: a vector across two costs double."""
    skipped = -np.int64(array.ctypes.data) % 64 // array.itemsize
    return array[skipped : skipped + len(array) - spare]


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: ir.Type) -> Any:
    """That of row `arguments[1]` of the contiguous array `arguments[0]`, seen as rows of `pointee`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(array.data, pointee.as_pointer()), [row])


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    first = builder.insert_element(empty, scalar, ir.Constant(ir.IntType(32), 0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), lanes), None))


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Elements `row * LANES` and up of the flattened array."""
    vector = Vector(array.dtype.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, vector.llvm), align=1)

    return vector(array, row), generate


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector.llvm), align=1)

    return types.void(array, row, vector), generate


@intrinsic
def filled(_: Any, scalar: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _splat(builder, arguments[0], LANES)

    return Vector(scalar.bitwidth)(scalar), generate


@intrinsic
def higher(_: Any, a: Any, b: Any) -> Any:
    """The larger of each two elements, as signed numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.icmp_signed(">", *arguments), *arguments)

    return a(a, b), generate


@intrinsic
def highest(_: Any, vector: Any) -> Any:
    """The largest element, as a signed number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(vector.llvm.element, [vector.llvm])
        name = f"llvm.vector.reduce.smax.v{LANES}i{vector.bits}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return types.Integer.from_bitwidth(vector.bits)(vector), generate


@intrinsic
def add_where(_: Any, array: Any, row: Any, bits: Any, amount: Any) -> Any:
    """Adds `amount` to element `64 * row + i` of the flattened array for each set bit i of 64 `bits`."""
    elements = ir.VectorType(ir.IntType(array.dtype.bitwidth), 64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, elements)
        old = builder.load(address, align=1)
        step = _splat(builder, context.cast(builder, arguments[3], amount, array.dtype), 64)
        chosen = builder.bitcast(arguments[2], ir.VectorType(ir.IntType(1), 64))
        builder.store(builder.select(chosen, builder.add(old, step), old), address, align=1)

    return types.void(array, row, bits, amount), generate


@intrinsic
def where_at_least(_: Any, array: Any, row: Any, mask: Any, lowest: Any) -> Any:
    """Bit i tells whether byte `64 * row + i` of the flattened array, under `mask`, is at least `lowest`."""
    elements = ir.VectorType(ir.IntType(8), 64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, signature, arguments, elements), align=1)
        masked = builder.and_(values, _splat(builder, arguments[2], 64))
        chosen = builder.icmp_unsigned(">=", masked, _splat(builder, arguments[3], 64))
        return builder.bitcast(chosen, ir.IntType(64))

    return types.uint64(array, row, types.uint8, types.uint8), generate


@intrinsic
def any_set(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = builder.icmp_unsigned("!=", arguments[0], ir.Constant(vector.llvm, None))
        return builder.icmp_unsigned("!=", builder.bitcast(lanes, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(vector), generate


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, b), lambda context, builder, signature, values: getattr(builder, instruction)(*values)

    @overload(operation)
    def for_vectors(a: Any, b: Any) -> Any:
        if isinstance(a, Vector) and a == b:

            def implementation(a: Any, b: Any) -> Any:
                return apply(a, b)

            return implementation
        return None


for _operation, _instruction in [
    (operator.and_, "and_"),
    (operator.or_, "or_"),
    (operator.xor, "xor"),
    (operator.add, "add"),
]:
    _define(_operation, _instruction)
