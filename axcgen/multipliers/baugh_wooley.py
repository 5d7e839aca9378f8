"""The signed 8x8 Baugh-Wooley array, with some of its partial products left out."""

from dataclasses import dataclass
from itertools import pairwise

from axcgen.multipliers.netlist import FIRST_A, FIRST_B, FIRST_GATE, Gate, Netlist
from axcgen.storage import stored


@stored("multiplier.baugh_wooley")
@dataclass(frozen=True)
class BaughWooley:
    """Keeps `A[i] * B[j]` only if `i >= a`, `j >= b` and `i + j >= v`."""

    a: int
    b: int
    v: int

    @property
    def rows(self) -> tuple[int, ...]:
        """For each bit of A, the mask of the bits of B that it meets."""
        return tuple(0xFF & -1 << max(self.b, self.v - i) if i >= self.a else 0 for i in range(8))

    @property
    def inversions(self) -> tuple[int, ...]:
        """For each row, its products of negative weight. They enter inverted, as -p = ~p - 1."""
        return tuple(row & (0x7F if i == 7 else 0x80) for i, row in enumerate(self.rows))

    @property
    def constant(self) -> int:
        """What makes up for the inversions, modulo 2^16."""
        return -sum(inverted << i for i, inverted in enumerate(self.inversions)) & 0xFFFF

    def netlist(self) -> Netlist:
        """The array in two-input gates, its columns summed by full and half adders."""
        gates: list[tuple[int, int, int, int]] = []

        def gate(kind: Gate, p: int, q: int = 0) -> int:
            gates.append((kind, p, q, 0))
            return FIRST_GATE + len(gates) - 1

        columns: list[list[int]] = [[] for _ in range(17)]
        for i, (row, inverted) in enumerate(zip(self.rows, self.inversions, strict=True)):
            for j in range(8):
                if row >> j & 1:
                    product = gate(Gate.AND, FIRST_A + i, FIRST_B + j)
                    columns[i + j].append(gate(Gate.NOT, product) if inverted >> j & 1 else product)
        outputs = []
        for weight, (column, carries) in enumerate(pairwise(columns)):
            if self.constant >> weight & 1:
                # A bit plus one is its inverse, with itself as the carry.
                carries += column[:1]
                column[:1] = [gate(Gate.NOT, column[0]) if column else 1]
            while len(column) > 1:
                p, q = column.pop(0), column.pop(0)
                total, carry = gate(Gate.XOR, p, q), gate(Gate.AND, p, q)
                if column:
                    r = column.pop(0)
                    total, carry = gate(Gate.XOR, total, r), gate(Gate.OR, carry, gate(Gate.AND, total, r))
                column.append(total)
                carries.append(carry)
            outputs.append(column[0] if column else 0)
        return Netlist.of(gates, outputs)
