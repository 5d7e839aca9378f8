"""The layers that handle one code a cycle and need no window."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import TypeVar

import numpy as np
from amaranth.hdl import Array, Cat, Const, Mux, Signal, Value, signed
from amaranth.lib import fifo, stream

from axcgen.networks.circuit.dead_bits import coarsened
from axcgen.networks.circuit.pipeline import CODE, Loops, Pipeline, shape_of
from axcgen.networks.circuit.requantisers import SerialScale, StepSearch
from axcgen.networks.circuit.stage import Stage
from axcgen.networks.circuit.timing import Timetable
from axcgen.networks.layers import Add, Concatenate, Layer, Lookup, Pad, Reshape, Shape
from axcgen.networks.requantisation import Staircases

L = TypeVar("L", bound=Layer, covariant=True)
_FIFO_LATENCY = 2


class StreamStage(Stage[L]):
    """Takes each code of an input for one code of the output. Inputs that may have to wait get a FIFO."""

    queued = False

    def __init__(self, layer: L, sources: Sequence[Shape], unread: int):
        self.layer, self.sources, self.cycles, self.unread = layer, sources, prod(layer.shape), unread

    @property
    def queued_bits(self) -> int:
        """The high bits of each code that a FIFO keeps."""
        return CODE.width - self.unread

    @property
    def latency(self) -> int:
        return 0

    def places(self) -> list[np.ndarray]:
        """For each input, the output code that takes each of its codes."""
        return [np.arange(self.cycles) for _ in self.sources]

    def datapath(self, pipe: Pipeline, inputs: Sequence[stream.Interface]) -> tuple[Value, Value]:
        """Drives each input's `ready`. Returns whether a code is started, and it `latency` cycles later."""
        raise NotImplementedError

    def departures(self, arrivals: Sequence[np.ndarray], timetable: Timetable) -> np.ndarray:
        return self._starts(arrivals, timetable) + self.latency

    def buffer_sizes(self, arrivals: Sequence[np.ndarray], timetable: Timetable) -> list[int]:
        starts = self._starts(arrivals, timetable)
        return [
            timetable.most_held(times, starts[places]) + 1 if self.queued else 0
            for times, places in zip(arrivals, self.places(), strict=True)
        ]

    def buffer_bits(self, sizes: Sequence[int]) -> int:
        return self.queued_bits * sum(sizes)

    def build(
        self, pipe: Pipeline, inputs: Sequence[stream.Interface], sizes: Sequence[int]
    ) -> tuple[Value, Value]:
        if self.queued:
            inputs = [
                _queue(pipe, f"queue_{at}", i, sizes[at], self.queued_bits) for at, i in enumerate(inputs)
            ]
        valid, code = self.datapath(pipe, inputs)
        return pipe.delay("code_valid", valid, self.latency), code

    def _starts(self, arrivals: Sequence[np.ndarray], timetable: Timetable) -> np.ndarray:
        # Nothing starts before a sample does, not even padding.
        ready = np.full(self.cycles, min(times[0] for times in arrivals))
        for times, places in zip(arrivals, self.places(), strict=True):
            ready[places] = np.maximum(ready[places], times)
        return timetable.starts(ready + _FIFO_LATENCY * self.queued, 1)


class ReshapeStage(StreamStage[Reshape]):
    def datapath(self, pipe: Pipeline, inputs: Sequence[stream.Interface]) -> tuple[Value, Value]:
        return _take_together(pipe, inputs), inputs[0].payload


class LookupStage(StreamStage[Lookup]):
    @property
    def latency(self) -> int:
        return 1

    @property
    def constant_bits(self) -> int:
        return (CODE.width - self.unread) * self.layer.table.size

    def datapath(self, pipe: Pipeline, inputs: Sequence[stream.Interface]) -> tuple[Value, Value]:
        valid = _take_together(pipe, inputs)
        channel = Loops(pipe, valid, channel=len(self.layer.table)).index["channel"]
        address = Cat(inputs[0].payload ^ -128, channel)
        codes = (self.layer.table >> self.unread).ravel().tolist()
        return valid, pipe.read("table", codes, signed(CODE.width - self.unread), address).shift_left(
            self.unread
        )


class AddStage(StreamStage[Add]):
    queued = True

    @property
    def queued_bits(self) -> int:
        return CODE.width

    @cached_property
    def _requantiser(self) -> SerialScale | StepSearch:
        terms, rule = self.layer.terms, self.layer.requantisation
        lowest, highest = terms.min(1).sum(keepdims=True), terms.max(1).sum(keepdims=True)
        stairs = coarsened(Staircases(codes_of=rule.apply, lowest=lowest, highest=highest), self.unread)
        # A ratio that is a power of two needs no multiplier.
        shift = SerialScale.fit(stairs, np.ldexp(rule.ratio, -self.unread), 1)
        return shift if shift and shift.factors.max() <= 1 else StepSearch.of(stairs)

    @property
    def latency(self) -> int:
        return 2 + self._requantiser.latency

    @property
    def constant_bits(self) -> int:
        return self._requantiser.table_bits + sum(256 * shape_of(terms).width for terms in self.layer.terms)

    def datapath(self, pipe: Pipeline, inputs: Sequence[stream.Interface]) -> tuple[Value, Value]:
        valid = _take_together(pipe, inputs)
        first, second = (
            pipe.read_column(f"terms_{at}", self.layer.terms[at], i.payload ^ -128)
            for at, i in enumerate(inputs)
        )
        total = pipe.register("total", first + second, self._requantiser.shape)
        code = self._requantiser.build(pipe, pipe.delay("total_valid", valid, 2), total, Const(0))
        return valid, code.shift_left(self.unread)


class PadStage(StreamStage[Pad]):
    queued = True

    def places(self) -> list[np.ndarray]:
        inside = np.pad(
            np.ones(self.sources[0], bool), list(zip(self.layer.before, self.layer.after, strict=True))
        )
        return [np.flatnonzero(inside)]

    def datapath(self, pipe: Pipeline, inputs: Sequence[stream.Interface]) -> tuple[Value, Value]:
        (i,), axes = inputs, ("row", "column", "channel")
        valid = Signal()
        loops = Loops(pipe, valid, **dict(zip(axes, self.layer.shape, strict=True)))
        inside = Cat(
            (loops.index[axis] >= before) & (loops.index[axis] < before + length)
            for axis, before, length in zip(axes, self.layer.before, self.sources[0], strict=True)
        ).all()
        begun = pipe.update(Signal(name="begun"), ~loops.ends["row"], valid)
        pipe.m.d.comb += [valid.eq(i.valid | begun & ~inside), i.ready.eq(pipe.advance & inside)]
        return valid, Mux(inside, i.payload, self.layer.value)


class ConcatenateStage(StreamStage[Concatenate]):
    queued = True

    @property
    def _turns(self) -> list[int]:
        """How many codes in a row each input gives."""
        return [prod(shape[self.layer.axis :]) for shape in self.sources]

    def places(self) -> list[np.ndarray]:
        rounds = np.arange(self.cycles).reshape(-1, sum(self._turns))
        return [part.ravel() for part in np.split(rounds, np.cumsum(self._turns)[:-1], 1)]

    def datapath(self, pipe: Pipeline, inputs: Sequence[stream.Interface]) -> tuple[Value, Value]:
        turn_ends = Signal()
        source = Loops(pipe, turn_ends, source=len(inputs)).index["source"]
        valid = pipe.wire("source_valid", Value.cast(Array(i.valid for i in inputs)[source]))
        given = Signal(range(max(self._turns)))
        pipe.update(given, Mux(turn_ends, 0, given + 1), valid)
        last = pipe.choose("last_given", (turn - 1 for turn in self._turns), source)
        pipe.m.d.comb += turn_ends.eq(valid & (given == last))
        pipe.m.d.comb += [i.ready.eq(pipe.advance & (source == at)) for at, i in enumerate(inputs)]
        return valid, Value.cast(Array(i.payload for i in inputs)[source])


def _take_together(pipe: Pipeline, inputs: Sequence[stream.Interface]) -> Value:
    valid = Cat(i.valid for i in inputs).all()
    # A lone input's `ready` must not wait for its `valid`: a fork offers a code only when all are ready.
    pipe.m.d.comb += [i.ready.eq(pipe.advance & (valid if len(inputs) > 1 else 1)) for i in inputs]
    return valid


def _queue(pipe: Pipeline, name: str, i: stream.Interface, depth: int, bits: int) -> stream.Interface:
    pipe.m.submodules[name] = queue = fifo.SyncFIFOBuffered(width=bits, depth=depth)
    o = stream.Signature(CODE).create(path=(name,))
    pipe.m.d.comb += [
        queue.w_en.eq(i.valid),
        queue.w_data.eq(i.payload[-bits:]),
        i.ready.eq(queue.w_rdy),
        o.valid.eq(queue.r_rdy),
        o.payload[-bits:].eq(queue.r_data),
        queue.r_en.eq(o.ready),
    ]
    return o
