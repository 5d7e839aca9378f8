"""What every layer's datapath is made of: registers, tables and loop counters that stall as one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import memory, stream

CODE = signed(8)
CODE_STREAM = stream.Signature(CODE)
# An adder tree gets a register after each sum of this many terms.
_TERMS_A_CYCLE = 4


def shape_of(*values: Any) -> Shape:
    """The narrowest shape that holds all these integers or arrays of them."""
    low = min(int(np.min(value)) for value in values)
    high = max(int(np.max(value)) for value in values)
    shape = Shape.cast(range(low, high + 1))
    return Shape(max(shape.width, 1), shape.signed)


def balanced_sum(terms: Sequence[Value]) -> Value:
    half = len(terms) // 2
    return balanced_sum(terms[:half]) + balanced_sum(terms[half:]) if half else terms[0]


def tree_latency(terms: int) -> int:
    """Of `Pipeline.total`."""
    return 0 if terms == 1 else 1 + tree_latency(-(-terms // _TERMS_A_CYCLE))


class Pipeline:
    """Adds logic to `m`. Every register moves only in the cycles when `advance` is high."""

    def __init__(self, m: Module, advance: Value):
        self.m = m
        self.advance = advance

    def wire(self, name: str, value: Value, shape: Shape | None = None) -> Signal:
        wire = Signal(shape or value.shape(), name=name)
        self.m.d.comb += wire.eq(value)
        return wire

    def update(self, register: Signal, value: Value | int, when: Value | None = None) -> Signal:
        with self.m.If(self.advance if when is None else self.advance & when):
            self.m.d.sync += register.eq(value)
        return register

    def register(
        self, name: str, value: Value, shape: Shape | None = None, when: Value | None = None
    ) -> Signal:
        """`value` a cycle later. Data needs no reset."""
        return self.update(Signal(shape or value.shape(), name=name, reset_less=True), value, when)

    def delay(self, name: str, flag: Value, cycles: int) -> Value:
        """A control bit, that many cycles later. Reset clears the ones on their way."""
        if cycles == 0:
            return flag
        line = Signal(cycles, name=name)
        return self.update(line, Cat(flag, line[:-1]))[-1]

    def total(self, terms: Sequence[Value], widest: int) -> Value:
        """The sum of signed terms modulo `2 ** widest`, `tree_latency` cycles later."""
        while len(terms) > 1:
            sums = [balanced_sum(terms[at:][:_TERMS_A_CYCLE]) for at in range(0, len(terms), _TERMS_A_CYCLE)]
            terms = [self.register("sum", value, signed(min(len(value), widest))) for value in sums]
        return terms[0]

    def read(self, name: str, words: Sequence[int], shape: Shape, address: Value) -> Value:
        """`words[address]` a cycle later, from a memory that can become block RAM."""
        if len(set(words)) == 1:
            return Const(words[0], shape)
        self.m.submodules[name] = table = memory.Memory(shape=shape, depth=len(words), init=words)
        port = table.read_port()
        self.m.d.comb += [port.addr.eq(address), port.en.eq(self.advance)]
        return port.data

    def read_column(self, name: str, column: np.ndarray, address: Value) -> Value:
        return self.read(name, column.tolist(), shape_of(column), address)

    def choose(self, name: str, values: Iterable[int], index: Value) -> Value:
        """`values[index]` in the same cycle, for a list that mostly repeats one value."""
        values = [int(value) for value in values]
        usual, *others = (value for value, _ in Counter(values).most_common())
        chosen = Const(usual, shape_of(values))
        if not others:
            return chosen
        chosen = self.wire(name, chosen)
        with self.m.Switch(index):
            for other in others:
                with self.m.Case(*(at for at, value in enumerate(values) if value == other)):
                    self.m.d.comb += chosen.eq(other)
        return chosen


class Loops:
    """The counters of nested loops, given outermost first. They take one turn for each `step`."""

    def __init__(self, pipe: Pipeline, step: Value, **counts: int):
        self._pipe, self._step, self._counts = pipe, step, counts
        self.index: dict[str, Value] = {}
        # Whether that loop and all those inside it are in their last turn.
        self.ends: dict[str, Value] = {}
        inner_end: Value = Const(1)
        for name, count in reversed(counts.items()):
            self.index[name] = Const(0, 1)
            if count > 1:
                self.index[name] = index = Signal(range(count), name=name)
                pipe.update(index, Mux(index == count - 1, 0, index + 1), step & inner_end)
                inner_end = pipe.wire(f"{name}_ends", inner_end & (index == count - 1))
            self.ends[name] = inner_end

    def linear(self, name: str, shape: Shape, start: int = 0, drift: int = 0, **strides: int) -> Signal:
        """`start + sum(index * stride)`, plus `drift` for each run of the outermost loop so far.

        It wraps around in `shape`, and takes one adder.
        """
        jumps = []
        travelled = 0
        for loop, count in reversed(self._counts.items()):
            if count > 1:
                jumps.append((loop, strides.get(loop, 0) - travelled))
                travelled += strides.get(loop, 0) * (count - 1)
        change: Value = Const(drift - travelled, shape)
        for loop, jump in reversed(jumps):
            change = Mux(self.ends[loop], change, Const(jump, shape))
        value = Signal(shape, name=name, init=Const(start, shape).value)
        return self._pipe.update(value, value + change, self._step)
