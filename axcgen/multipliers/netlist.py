"""A multiplier's gates as plain data, and what follows from them: truth table, area and switching."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import Any

import numpy as np

from axcgen.storage import stored

PAIRS = 1 << 16
# Nets 0 and 1 are the constants. Then come the bits of A, the bits of B, and each gate's output.
FIRST_A, FIRST_B, FIRST_GATE = 2, 10, 18


class Gate(IntEnum):
    NOT = 0
    AND = 1
    OR = 2
    XOR = 3
    MUX = 4  # the second input if the third is 1, else the first


# Transistors in static CMOS, which stand for both a gate's area and the load that it switches.
_TRANSISTORS = np.array([2, 6, 6, 12, 12])


@stored("multiplier.netlist")
@dataclass(frozen=True, kw_only=True, eq=False)
class Netlist:
    kinds: np.ndarray  # a `Gate` each; a gate comes after those that it reads
    inputs: np.ndarray  # gates x 3 nets, the unused ones 0
    outputs: np.ndarray  # the 16 nets of O, lowest bit first

    @classmethod
    def of(cls, gates: Sequence[tuple[int, int, int, int]], outputs: Sequence[int]) -> "Netlist":
        """Each gate is its kind and its three input nets."""
        rows = np.array(gates, np.int32).reshape(-1, 4)
        return cls(kinds=rows[:, 0].astype(np.uint8), inputs=rows[:, 1:], outputs=np.array(outputs, np.int32))

    def nets(self, sources: Sequence[Any], name: Callable[[Any], Any] = lambda value: value) -> list[Any]:
        """Every net's value, given the first 18 as anything with bitwise operators.

        `name` is applied to each gate's result.
        """
        nets = list(sources)
        one = nets[1]
        for kind, (first, second, third) in zip(self.kinds.tolist(), self.inputs.tolist(), strict=True):
            p, q, select = nets[first], nets[second], nets[third]
            match kind:
                case Gate.NOT:
                    value = p ^ one
                case Gate.AND:
                    value = p & q
                case Gate.OR:
                    value = p | q
                case Gate.XOR:
                    value = p ^ q
                case _:
                    value = p & (select ^ one) | q & select
            nets.append(name(value))
        return nets

    def truth_table(self) -> np.ndarray:
        """O's bit pattern, indexed by the bit patterns of A and B."""
        nets = self.nets(_all_pairs())
        packed = b"".join(nets[net].to_bytes(PAIRS // 8, "little") for net in self.outputs)
        bits = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little").reshape(16, 256, 256)
        return (bits.astype(np.uint16) << np.arange(16, dtype=np.uint16)[:, None, None]).sum(0, np.uint16)

    @property
    def transistors(self) -> int:
        return int(_TRANSISTORS[self.kinds].sum())

    @cached_property
    def switching(self) -> float:
        """The load switched by one product of uniformly random operands, glitches left out."""
        ones = np.array([net.bit_count() for net in self.nets(_all_pairs())[FIRST_GATE:]]) / PAIRS
        return float(_TRANSISTORS[self.kinds] @ (2 * ones * (1 - ones)))


@cache
def _all_pairs() -> tuple[int, ...]:
    """The first 18 nets as integers whose bit `256 * A + B` is the net's value for those operands."""
    pair = np.arange(PAIRS)
    columns = [pair < 0, pair >= 0, *(pair >> bit & 1 for bit in [*range(8, 16), *range(8)])]
    return tuple(int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little") for bits in columns)
