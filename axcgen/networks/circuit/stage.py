"""One layer of the accelerator: its timing as plain numbers, and the circuit that keeps to them."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from axcgen.networks.circuit.pipeline import CODE, CODE_STREAM, Pipeline
from axcgen.networks.circuit.timing import Timetable
from axcgen.networks.layers import Layer

L = TypeVar("L", bound=Layer, covariant=True)


class Stage(Generic[L]):
    """Takes each input tensor and gives the output as streams of codes in row-major order."""

    layer: L
    cycles: int  # that one sample keeps it busy
    unread: int  # low bits of its output that nothing reads; the stream has zeros there

    def departures(self, arrivals: Sequence[np.ndarray], timetable: Timetable) -> np.ndarray:
        """When `build` gives each code, from the times of the inputs."""
        raise NotImplementedError

    def buffer_sizes(self, arrivals: Sequence[np.ndarray], timetable: Timetable) -> list[int]:
        """The words that each input's buffer must hold so that its source never waits."""
        raise NotImplementedError

    def buffer_bits(self, sizes: Sequence[int]) -> int:
        raise NotImplementedError

    @property
    def constant_bits(self) -> int:
        """Of weights and other tables."""
        return 0

    def build(
        self, pipe: Pipeline, inputs: Sequence[stream.Interface], sizes: Sequence[int]
    ) -> tuple[Value, Value]:
        """Returns whether there is a code in this cycle, and the code. It is taken if `pipe` advances."""
        raise NotImplementedError


class LayerCircuit(wiring.Component):
    """A stage behind an output buffer, so that no `ready` reaches from one layer into the next."""

    def __init__(self, stage: Stage[Layer], sizes: Sequence[int]):
        self._stage, self._sizes = stage, sizes
        super().__init__({"i": In(CODE_STREAM).array(len(sizes)), "o": Out(CODE_STREAM)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        advance = Signal()
        valid, code = self._stage.build(Pipeline(m, advance), self.i, self._sizes)
        buffer_output(m, advance, valid, code, self.o, self._stage.unread)
        return m


def buffer_output(
    m: Module, advance: Signal, valid: Value, code: Value, o: stream.Interface, unread: int
) -> None:
    """Sends codes to `o` a cycle later. `advance` comes from a register, and falls a cycle after a stall."""
    code, spare_full = code.shift_right(unread), Signal()
    offered = Signal(CODE.width - unread, reset_less=True)
    spare = Signal.like(offered)
    m.d.comb += [advance.eq(~spare_full), o.payload.eq(offered.shift_left(unread))]
    with m.If(advance):
        m.d.sync += spare.eq(code)
    with m.If(o.ready | ~o.valid):
        m.d.sync += [
            o.valid.eq(valid | spare_full),
            offered.eq(Mux(spare_full, spare, code)),
            spare_full.eq(0),
        ]
    with m.Elif(valid):
        m.d.sync += spare_full.eq(1)
