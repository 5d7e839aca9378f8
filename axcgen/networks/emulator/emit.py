"""Writes explicit vector code for Numba kernels as Python expressions.

A function under `@emitted` runs once, at compile time. Its Python loops unroll, its operators on
`Value`s become LLVM instructions, and `Code.loop` makes the loops that remain at run time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


def _binary(for_integers: str, for_floats: str = "") -> Callable[[Value, Any], Value]:
    def operator(self: Value, other: Any) -> Value:
        instruction = getattr(self.builder, for_floats if self.is_float else for_integers)
        return self._wrap(instruction(self.ir, self.like(other).ir))

    return operator


class Value:
    """A number or a vector. Integers are signed and wrap. A scalar operand is spread over the lanes."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value
        self.lanes = getattr(value.type, "count", 0)
        self.element = getattr(value.type, "element", value.type)
        self.is_float = self.element in (F32, F64)

    __add__, __sub__, __mul__ = _binary("add", "fadd"), _binary("sub", "fsub"), _binary("mul", "fmul")
    __and__, __or__, __xor__ = _binary("and_"), _binary("or_"), _binary("xor")
    __lshift__, __rshift__, shift_in_zeros = _binary("shl"), _binary("ashr"), _binary("lshr")

    def __lt__(self, other: Any) -> Value:
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self._wrap(compare("<", self.ir, self.like(other).ir))

    def __getitem__(self, lanes: int | slice) -> Value:
        if isinstance(lanes, int):
            return self._wrap(self.builder.extract_element(self.ir, I32(lanes)))
        return self.shuffle(self, range(self.lanes)[lanes])

    def like(self, other: Any) -> Value:
        if not isinstance(other, Value):
            return self._wrap(ir.Constant(self.ir.type, [other] * self.lanes if self.lanes else other))
        return other if other.lanes == self.lanes else other.to(self.element).spread(self.lanes)

    def spread(self, lanes: int) -> Value:
        empty = ir.Constant(ir.VectorType(self.element, 1), None)
        single = self._wrap(self.builder.insert_element(empty, self.ir, I32(0)))
        return single.shuffle(single, [0] * lanes)

    def shuffle(self, other: Value, lanes: Iterable[int]) -> Value:
        """Picks from this vector's lanes followed by the other's."""
        order = list(lanes)
        mask = ir.Constant(ir.VectorType(I32, len(order)), order)
        return self._wrap(self.builder.shuffle_vector(self.ir, other.ir, mask))

    def to(self, element: ir.Type, signed: bool = True) -> Value:
        """Converts each lane. A float is cut toward zero."""
        if element == self.element:
            return self
        if self.is_float:
            name = "fptrunc" if element == F32 else "fptosi"
        elif element in (F32, F64):
            name = "sitofp"
        else:
            name = "trunc" if element.width < self.element.width else "sext" if signed else "zext"
        return self._wrap(getattr(self.builder, name)(self.ir, _shaped(element, self.lanes)))

    def view(self, element: ir.Type, lanes: int = 0) -> Value:
        """The same bits as another type."""
        return self._wrap(self.builder.bitcast(self.ir, _shaped(element, lanes)))

    def choose(self, if_true: Value, if_false: Any) -> Value:
        return self._wrap(self.builder.select(self.ir, if_true.ir, if_true.like(if_false).ir))

    def at_least(self, low: Any) -> Value:
        return (self.like(low) < self).choose(self, low)

    def clip(self, low: Any, high: Any) -> Value:
        raised = self.at_least(low)
        return (raised < high).choose(raised, high)

    def any(self) -> Value:
        bits = self.view(ir.IntType(self.lanes))
        return self._wrap(self.builder.icmp_unsigned("!=", bits.ir, bits.like(0).ir))

    def load(self, element: ir.Type, lanes: int = 0) -> Value:
        """From the address that this is."""
        kind = _shaped(element, lanes)
        return self._wrap(self.builder.load(self.builder.inttoptr(self.ir, kind.as_pointer()), align=1))

    def store(self, value: Value) -> None:
        self.builder.store(value.ir, self.builder.inttoptr(self.ir, value.ir.type.as_pointer()), align=1)

    def _wrap(self, value: ir.Value) -> Value:
        return Value(self.builder, value)


class Variable:
    """A value that a loop changes. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        self._builder = first.builder
        self._slot = cgutils.alloca_once(first.builder, first.ir.type)
        self.set(first)

    def get(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    def set(self, value: Value) -> None:
        self._builder.store(value.ir, self._slot)


class Code:
    def __init__(self, builder: ir.IRBuilder) -> None:
        self._builder = builder

    def constant(self, number: float, element: ir.Type = I64, lanes: int = 0) -> Value:
        return Value(
            self._builder, ir.Constant(_shaped(element, lanes), [number] * lanes if lanes else number)
        )

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        bounds = [self.constant(0).like(bound).ir for bound in (start, stop, step)]
        with cgutils.for_range_slice(self._builder, *bounds) as (index, _):
            yield Value(self._builder, index)
            latch = self._builder.block
        # The code is unrolled as far as pays; LLVM's own unrolling would only slow compiling.
        module = self._builder.module
        identity = module.add_metadata([f"loop {len(module.metadata)}"])
        identity.operands = (identity, module.add_metadata(["llvm.loop.unroll.disable"]))
        latch.terminator.set_metadata("llvm.loop", identity)

    def when(self, condition: Value, likely: bool | None = None) -> Any:
        return self._builder.if_then(condition.ir, likely)

    def case(self, value: Value, number: int) -> Any:
        return self._builder.if_then(self._builder.icmp_signed("==", value.ir, I64(number)))

    def call(self, name: str, element: ir.Type, lanes: int, *arguments: Value) -> Value:
        """One of LLVM's intrinsics."""
        signature = ir.FunctionType(_shaped(element, lanes), [argument.ir.type for argument in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, signature, name)
        return Value(self._builder, self._builder.call(function, [argument.ir for argument in arguments]))


def emitted(write: Callable[..., None]) -> Any:
    """Makes `write(code, *values)` callable from a kernel, with integers and addresses as the values."""

    def typed(typing_context: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
            write(
                Code(builder), *(Value(builder, v).to(I64) for v in cgutils.unpack_tuple(builder, packed[0]))
            )
            return context.get_dummy_value()

        return types.void(types.StarArgTuple.from_types(arguments)), generate

    typed.__name__ = write.__name__
    return intrinsic(typed)


def _shaped(element: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(element, lanes) if lanes else element
