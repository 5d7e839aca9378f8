"""Adds many bits of many weights with counters that fit six-input LUTs, and one final adder."""

from collections.abc import Sequence
from typing import TypeAlias

from amaranth.hdl import Cat, Const, Module, Signal, Value

# A bit that is known to be 0 or 1 stays a Python integer, so that it costs nothing.
Bit: TypeAlias = Value | int

# How many bits a counter takes from its own column, and from the next.
_FULL_ADDER, _SIX, _FIVE_AND_ONE = (3, 0), (6, 0), (5, 1)


def word_of(bits: Sequence[Bit]) -> Value:
    return Cat(Const(bit, 1) if isinstance(bit, int) else bit for bit in bits)


def wire(m: Module, value: Value, name: str) -> Signal:
    """Amaranth would copy an expression into each place that reads it."""
    signal = Signal(value.shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


class BitHeap:
    """A sum modulo 2^width."""

    def __init__(self, m: Module, width: int) -> None:
        self._m = m
        self._constant = 0
        self._columns: list[list[Bit]] = [[] for _ in range(width)]
        # One LUT holds a full adder's output together with the AND gates of its three inputs.
        self._gated: list[list[Bit]] = [[] for _ in range(width)]

    def add(self, bits: Sequence[Bit], signed: bool, shift: int, sign: int, gate: Bit = 1) -> None:
        """Adds `sign * gate * bits << shift`."""
        if isinstance(gate, int) and not gate:
            return
        terms = []
        for at, bit in enumerate(bits[: max(len(self._columns) - shift, 0)]):
            weight = (-sign if signed and at == len(bits) - 1 else sign) << shift + at
            if isinstance(bit, int) and (isinstance(gate, int) or not bit):
                self._constant += bit * weight
            else:
                # -b is (not b) - 1.
                self._constant += min(weight, 0)
                terms.append((bit, shift + at, weight < 0))
        if not terms:
            return
        row = word_of([bit for bit, _, _ in terms])
        if not isinstance(gate, int):
            row &= gate.replicate(len(terms))
        if inverted := sum(negative << at for at, (_, _, negative) in enumerate(terms)):
            row ^= inverted
        row = wire(self._m, row, "row")
        for at, (_, column, _) in enumerate(terms):
            (self._columns if isinstance(gate, int) else self._gated)[column].append(row[at])

    def total(self) -> list[Bit]:
        counted = self._count(self._gated, [_FULL_ADDER])
        columns = [plain + gated for plain, gated in zip(self._columns, counted, strict=True)]
        for at, column in enumerate(columns):
            column += [1] * (self._constant >> at & 1)
        while max(map(len, columns)) > 2:
            columns = self._count(columns, [_SIX, _FIVE_AND_ONE] if _has_five(columns) else [_FULL_ADDER])
        first, second = ([column[at] if at < len(column) else 0 for column in columns] for at in (0, 1))
        start = next((at for at, column in enumerate(columns) if len(column) > 1), None)
        if start is None:
            return first
        total = wire(self._m, (word_of(first[start:]) + word_of(second[start:]))[: len(first) - start], "sum")
        return [*first[:start], *total]

    def _count(self, columns: list[list[Bit]], kinds: Sequence[tuple[int, int]]) -> list[list[Bit]]:
        """One layer of counters. All those of a kind are one vector operation, which elaborates quickly."""
        waiting = [*map(list, columns), []]
        result: list[list[Bit]] = [[] for _ in range(len(columns) + 2)]
        for kind in kinds:
            places, taken = [], []
            for at, column in enumerate(waiting[:-1]):
                while len(column) >= kind[0]:
                    above = [waiting[at + 1].pop(0) if waiting[at + 1] else 0 for _ in range(kind[1])]
                    places.append(at)
                    taken.append(column[: kind[0]] + above)
                    del column[: kind[0]]
            if places:
                inputs = [wire(self._m, word_of(bits), "counted") for bits in zip(*taken, strict=True)]
                for weight, output in enumerate(self._counter(kind, inputs)):
                    for at, bit in zip(places, output, strict=True):
                        result[at + weight].append(bit)
        return [waiting[at] + result[at] for at in range(len(columns))]

    def _counter(self, kind: tuple[int, int], inputs: Sequence[Value]) -> Sequence[Value]:
        ones, twos = self._full_adder(*inputs[:3])
        if kind == _FULL_ADDER:
            return ones, twos
        if kind == _FIVE_AND_ONE:
            ones, more_twos = self._full_adder(ones, *inputs[3:5])
            return ones, *self._full_adder(twos, more_twos, inputs[5])
        more_ones, more_twos = self._full_adder(*inputs[3:])
        return wire(self._m, ones ^ more_ones, "ones"), *self._full_adder(twos, more_twos, ones & more_ones)

    def _full_adder(self, a: Value, b: Value, c: Value) -> tuple[Value, Value]:
        return wire(self._m, a ^ b ^ c, "ones"), wire(self._m, a & b | (a | b) & c, "twos")


def _has_five(columns: list[list[Bit]]) -> bool:
    return max(map(len, columns)) >= 5
