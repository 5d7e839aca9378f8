"""The accelerator's two ends: pixels to codes, and logits to the answer."""

from amaranth.hdl import Cat, Const, Module, Mux, ResetSignal, Signal
from amaranth.lib import fifo, stream, wiring
from amaranth.lib.wiring import In, Out

from axcgen.eda.streams import beat_stream, whole_bytes
from axcgen.networks.circuit.pipeline import CODE, CODE_STREAM, Loops, Pipeline
from axcgen.networks.circuit.stage import buffer_output
from axcgen.networks.layers import Shape

UNPACK_LATENCY = 2
ARGMAX_LATENCY = 1


def index_bits(classes: int) -> int:
    return whole_bytes((classes - 1).bit_length())


class Unpack(wiring.Component):
    """Gives a pixel's codes one a cycle, and on `last` the tlast of each sample's last beat.

    At most `in_flight` samples can be whole in the accelerator and still unanswered.
    """

    def __init__(self, shape: Shape, in_flight: int, unread: int):
        self._shape, self._in_flight, self._unread = shape, in_flight, unread
        super().__init__(
            {"i": In(beat_stream(8 * shape[2])), "o": Out(CODE_STREAM), "last": Out(stream.Signature(1))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        height, width, channels = self._shape
        m.submodules.lasts = lasts = fifo.SyncFIFO(width=1, depth=self._in_flight)
        wiring.connect(m, lasts.r_stream, wiring.flipped(self.last))

        pipe = Pipeline(m, Signal(name="advance"))
        taken = self.i.valid & self.i.ready
        pixel, full = Signal(8 * channels, reset_less=True), Signal()
        free = ~full | Loops(pipe, full, channel=channels).ends["channel"]
        pipe.update(pixel, Mux(free, self.i.payload.data, pixel >> 8))
        pipe.update(full, taken | ~free)
        m.d.comb += [
            self.i.ready.eq(pipe.advance & free & lasts.w_rdy & ~ResetSignal()),
            lasts.w_en.eq(taken & Loops(pipe, taken, beat=height * width).ends["beat"]),
            lasts.w_data.eq(self.i.payload.last),
        ]
        buffer_output(m, pipe.advance, full, pixel[:8].as_signed(), self.o, self._unread)
        return m


class Argmax(wiring.Component):
    """Answers with the index of the first greatest logit; with `scores`, all the logits lie above it."""

    def __init__(self, classes: int, scores: bool):
        self._classes, self._scores = classes, scores
        self.bits = index_bits(classes) + 8 * classes * scores
        super().__init__(
            {"i": In(CODE_STREAM), "last": In(stream.Signature(1)), "o": Out(beat_stream(self.bits))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pipe = Pipeline(m, self.i.valid & self.i.ready)
        loops = Loops(pipe, Const(1), logit=self._classes)
        best = Signal(CODE, reset_less=True)
        better = (loops.index["logit"] == 0) | (self.i.payload > best)
        pipe.update(best, self.i.payload, better)
        answer = Signal(index_bits(self._classes))
        pipe.update(answer, loops.index["logit"], better)
        scores = Signal(8 * self._classes * self._scores)
        pipe.update(scores, Cat(scores[8:], self.i.payload))

        answered = Signal()
        m.d.sync += answered.eq(answered & ~self.o.ready | pipe.advance & loops.ends["logit"])
        # The last logit depends on a sample's last beat, so its tlast is always there by now.
        m.d.comb += [
            self.i.ready.eq(~answered | self.o.ready),
            self.last.ready.eq(answered & self.o.ready),
            self.o.valid.eq(answered & ~ResetSignal()),
            self.o.payload.data.eq(Cat(answer, scores)),
            self.o.payload.last.eq(self.last.payload),
        ]
        return m
