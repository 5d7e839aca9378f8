"""A kernel's pipelined datapath: a sample a cycle, all inputs in one beat and all outputs in one."""

from collections import Counter
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from axcgen.design import Circuit
from axcgen.eda.streams import beat_stream, lockstep, whole_bytes
from axcgen.errors import InputError
from axcgen.kernels.bit_heap import Bit, BitHeap, wire, word_of
from axcgen.kernels.design import KernelDesign
from axcgen.kernels.graph import Node, Op
from axcgen.options import CircuitOptions

MAX_DEFAULT_LATENCY = 64
_SHIFTS = (Op.SHL, Op.SHR)
_SUMS = (Op.ADD, Op.SUB)


def kernel_circuit(design: KernelDesign, options: CircuitOptions) -> Circuit:
    for option in ("macs", "scores", "bare"):
        if getattr(options, option):
            raise InputError(f"--{option} does not apply to a kernel")
    core = Datapath(design, options.pipeline, options.dsp)
    widths = design.output_types[:, 0].tolist()
    places = zip(
        design.signature.output_names, np.cumsum([0, *widths]).tolist(), design.output_types, strict=False
    )
    manifest = {
        "input_bits": design.word.bits,
        "output_bits": len(core.o.payload.data),
        "beats_per_sample": 1,
        "latency": core.latency,
        "classes": [],
        "features": design.word.manifest(),
        "outputs": [
            {"name": name, "lsb": lsb, "bits": int(bits), "type": f"{'s' if signed else 'u'}{bits}"}
            for name, lsb, (bits, signed) in places
        ],
    }
    return Circuit(core=core, manifest=manifest)


class Datapath(wiring.Component):
    """`o` answers `latency` cycles after `i`. By default a register follows each level of operators.

    Sums, shifts and partial products that only feed another sum merge with it into one operator.
    """

    def __init__(self, design: KernelDesign, latency: int | None, dsp: bool) -> None:
        self._design, self._nodes = design, design.graph.nodes
        self._summed = (*_SUMS, Op.ROW) if dsp else (*_SUMS, Op.ROW, Op.MUL)
        self._merged = self._merged_nodes()
        self._levels = self._count_levels()
        self._depth = max(1, *self._levels)
        self.latency = min(self._depth, MAX_DEFAULT_LATENCY) if latency is None else latency
        output_bits = whole_bytes(int(design.output_types[:, 0].sum()))
        super().__init__({"i": In(beat_stream(design.word.bits)), "o": Out(beat_stream(output_bits))})

    def _merged_nodes(self) -> set[int]:
        readers = Counter(at for node in self._nodes for at in node.operands)
        readers.update(self._design.graph.outputs.tolist())
        merged: set[int] = set()
        for at, node in reversed(list(enumerate(self._nodes))):
            if node.op in _SUMS or (node.op == Op.SHL and at in merged):
                mergeable = (*self._summed, Op.SHL)
                merged |= {
                    each for each in node.operands if readers[each] == 1 and self._nodes[each].op in mergeable
                }
        return merged

    def _count_levels(self) -> list[int]:
        levels: list[int] = []
        for at, node in enumerate(self._nodes):
            is_operator = bool(node.operands) and node.op not in _SHIFTS and at not in self._merged
            levels.append(max((levels[each] for each in node.operands), default=0) + is_operator)
        return levels

    def elaborate(self, platform: Any) -> Module:
        m = self._m = Module()
        self._advance = lockstep(m, self.i, self.o, self.latency)
        # For each operator and input: its first cycle, and its bits in that cycle and each later one.
        self._history: dict[int, tuple[int, list[list[Bit]]]] = {}
        data = self.i.payload.data
        for at, node in enumerate(self._nodes):
            if node.op == Op.INPUT:
                lsb = self._design.word.lsbs[at]
                self._history[at] = 0, [[data[lsb + bit] for bit in range(node.bits)]]
            elif node.operands and node.op not in _SHIFTS and at not in self._merged:
                cycle = (self._levels[at] - 1) * self.latency // self._depth
                bits = self._sum(at, cycle) if node.op in self._summed else self._operator(node, cycle)
                self._history[at] = cycle, [[*[0] * node.zeros, *bits[node.zeros :]]]
        outputs = zip(self._design.graph.outputs.tolist(), self._design.output_types.tolist(), strict=True)
        answer = [
            _resized(self._bits(at, self.latency), self._nodes[at], width) for at, (width, _) in outputs
        ]
        m.d.comb += self.o.payload.data.eq(Cat(map(word_of, answer)))
        return m

    def _bits(self, at: int, cycle: int) -> list[Bit]:
        """A node's bits in a cycle, delayed as needed."""
        node, shifts = self._nodes[at], []
        while node.op in _SHIFTS:
            shifts.append(node)
            at, node = node.left, self._nodes[node.left]
        if node.op == Op.CONSTANT:
            return [node.value >> bit & 1 for bit in range(node.bits)]
        first, history = self._history[at]
        while len(history) <= cycle - first:
            live = [bit for bit in history[-1] if not isinstance(bit, int)]
            register = Signal(len(live), name=f"node{at}_{first + len(history)}", reset_less=True)
            with self._m.If(self._advance):
                self._m.d.sync += register.eq(Cat(live))
            delayed = iter(register)
            history.append([bit if isinstance(bit, int) else next(delayed) for bit in history[-1]])
        bits = history[cycle - first]
        for shift in reversed(shifts):
            if shift.op == Op.SHL:
                bits = _resized([*[0] * shift.value, *bits], node, shift.bits)
            else:
                bits = _resized(bits, node, shift.value + shift.bits)[shift.value :]
            node = shift
        return bits

    def _value(self, at: int, cycle: int) -> Value:
        word = wire(self._m, word_of(self._bits(at, cycle)), "operand")
        return word.as_signed() if self._nodes[at].low < 0 else word

    def _sum(self, root: int, cycle: int) -> list[Bit]:
        heap = BitHeap(self._m, self._nodes[root].bits)
        waiting = [(root, 0, 1)]
        while waiting:
            at, shift, sign = waiting.pop()
            node = self._nodes[at]
            if at != root and at not in self._merged:
                heap.add(self._bits(at, cycle), node.low < 0, shift, sign)
            elif node.op == Op.SHL:
                waiting.append((node.left, shift + node.value, sign))
            elif node.op in _SUMS:
                waiting += [
                    (node.left, shift, sign),
                    (node.right, shift, sign if node.op == Op.ADD else -sign),
                ]
            else:
                left, right = self._nodes[node.left], self._nodes[node.right]
                gates, row = self._bits(node.left, cycle), self._bits(node.right, cycle)
                if node.op == Op.ROW:
                    heap.add(row, right.low < 0, shift, sign, _resized(gates, left, node.value + 1)[-1])
                    continue
                for bit, gate in enumerate(gates):
                    negative = left.low < 0 and bit == len(gates) - 1
                    heap.add(row, right.low < 0, shift + bit, -sign if negative else sign, gate)
        return heap.total()

    def _operator(self, node: Node, cycle: int) -> list[Bit]:
        a, *others = (self._value(at, cycle) for at in node.operands)
        match node.op:
            case Op.MUL:
                result = a * others[0]
            case Op.DIV:
                result = self._quotient(node, a, others[0])
            case Op.ABS:
                result = abs(a)
            case Op.MIN:
                result = Mux(a < others[0], a, others[0])
            case Op.MAX:
                result = Mux(a < others[0], others[0], a)
            case _:
                result = self._looked_up(node, a)
        signal = Signal(node.bits, name=Op(node.op).name.lower() + "_result")
        self._m.d.comb += signal.eq(result)
        return list(signal)

    def _quotient(self, node: Node, dividend: Value, divisor: Value) -> Value:
        """Long division. Below zero, a // d is ~(~a // d)."""
        m, signed = self._m, dividend.shape().signed
        magnitude = (
            wire(m, dividend[:-1] ^ dividend[-1].replicate(len(dividend) - 1), "magnitude")
            if signed
            else dividend
        )
        steps = max(node.high, ~node.low, 0).bit_length()
        remainder, quotient = magnitude[steps:], []
        for at in reversed(range(min(steps, len(magnitude)))):
            partial = wire(m, Cat(magnitude[at], remainder[: len(divisor)]), "partial")
            difference = wire(m, partial - divisor, "difference")
            quotient.append(~difference[-1])
            remainder = wire(m, Mux(difference[-1], partial, difference[: len(partial)]), "remainder")
        result = word_of([*reversed(quotient), 0]).as_signed()
        return Mux(dividend[-1], ~result, result) if signed else result

    def _looked_up(self, node: Node, operand: Value) -> Value:
        table, source = self._design.graph.tables[node.value], self._nodes[node.left]
        address = operand[source.zeros :]
        # A range far from zero needs only its low bits to tell its values apart.
        address = address[: (source.high - source.low >> source.zeros).bit_length()]
        values = np.arange(source.low, source.high + 1, 1 << source.zeros)
        contents = np.zeros(1 << len(address), np.int64)
        contents[(values >> source.zeros) % len(contents)] = table.entries[values - table.first] % (
            1 << node.bits
        )
        rom = memory.Memory(shape=node.bits, depth=len(contents), init=contents.tolist())
        self._m.submodules += rom
        port = rom.read_port(domain="comb")
        self._m.d.comb += port.addr.eq(address)
        return port.data


def _resized(bits: list[Bit], node: Node, width: int) -> list[Bit]:
    return [*bits, *[bits[-1] if node.low < 0 else 0] * (width - len(bits))][:width]
