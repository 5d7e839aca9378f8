"""Named wires and pipeline registers."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth.hdl import Const, Module, Signal, Value


class Bounded(NamedTuple):
    """An unsigned value and the most that it can be, from which its width follows."""

    value: Value
    most: int


def named(m: Module, name: str, value: Value, bits: int | None = None) -> Signal:
    signal = Signal(value.shape() if bits is None else bits, name=name)
    m.d.comb += signal.eq(value)
    return signal


class Pipeline:
    """Puts `depth` ranks of registers after those of a datapath's stages that even out their delays."""

    def __init__(self, delays: Sequence[float], depth: int, advance: Signal) -> None:
        self._ranks = _ranks_after(delays, depth)
        self._advance = advance
        self._stage = 0
        self._cycle = 0

    def end_stage(self, m: Module, values: Sequence[Value]) -> list[Value]:
        values = list(values)
        for _ in range(self._ranks[self._stage]):
            self._cycle += 1
            registers: dict[int, Value] = {}
            loads = []
            for at, value in enumerate(values):
                if not isinstance(value, Const) and id(value) not in registers:
                    name = getattr(value, "name", f"value_{at}").split("_at_")[0]
                    register = Signal(value.shape(), name=f"{name}_at_{self._cycle}", reset_less=True)
                    registers[id(value)] = register
                    loads.append(register.eq(value))
            with m.If(self._advance):
                m.d.sync += loads
            values = [registers.get(id(value), value) for value in values]
        self._stage += 1
        return values


def _ranks_after(delays: Sequence[float], depth: int) -> list[int]:
    """The last stage gets the first rank, and any that are left over."""
    ranks = [0] * len(delays)
    if depth:
        spans = [sum(delays[a:b]) for b in range(len(delays) + 1) for a in range(b)]
        ends = next(ends for span in sorted(spans) if len(ends := _ends(delays, max(span, *delays))) < depth)
        spare = [stage for stage in reversed(range(len(delays) - 1)) if stage not in ends]
        for stage in [*ends, *spare][: depth - 1]:
            ranks[stage] = 1
        ranks[-1] = depth - sum(ranks)
    return ranks


def _ends(delays: Sequence[float], longest: float) -> list[int]:
    """The stages that need registers after them for no path to be longer than `longest`."""
    ends, start = [], 0
    for stage in range(1, len(delays)):
        if sum(delays[start : stage + 1]) > longest:
            ends.append(stage - 1)
            start = stage
    return ends
