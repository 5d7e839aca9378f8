"""The serial bridge: requests in, beats to a circuit, its answers back out."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out
from axcgen.boards.framing import ReplyEncoder, RequestDecoder
from axcgen.boards.protocol import Identity, Layout

from axcgen.eda.streams import beat_stream


class Bridge(wiring.Component):
    """Speaks `protocol` on the byte streams `i` and `o`.

    Rows go to the circuit as they arrive, so an image needs no buffer of its own; the trailer says
    afterwards whether they were intact. If not, `flush` resets the circuit, which may hold half a sample.

    A sample's last beat waits until the answer before it has been sent. So an answer is always welcome,
    and synthesis can drop the circuit's stall logic.

    `cycles` counts those in which a beat is on offer or a whole sample awaits its answer.
    """

    def __init__(self, layout: Layout, identity: Identity) -> None:
        self._layout = layout
        self._identity = identity
        super().__init__(
            {
                "i": In(stream.Signature(8)),
                "o": Out(stream.Signature(8)),
                "beat": Out(beat_stream(8 * layout.input_bytes)),
                "answer": In(stream.Signature(8 * layout.answer_bytes, always_ready=True)),
                "flush": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        layout, beat = self._layout, self.beat
        m.submodules.decoder = decoder = RequestDecoder()
        m.submodules.encoder = encoder = ReplyEncoder(layout.answer_bytes, self._identity)
        m.submodules.crc = crc = CRC32_ISO_HDLC(8).create()
        wiring.connect(m, wiring.flipped(self.i), decoder.i)
        wiring.connect(m, encoder.o, wiring.flipped(self.o))
        token, status = decoder.o, encoder.status.payload

        # Each byte is used a cycle after it is taken, which keeps the wide enables off the critical path.
        is_byte = token.valid & ~token.payload.end
        is_end = token.valid & token.payload.end
        matched = Signal()
        m.d.sync += [crc.data.eq(token.payload.data), crc.valid.eq(is_byte & token.ready)]
        m.d.sync += matched.eq(crc.match_detected)

        slot = Signal(len(layout.read_bytes), init=1)  # one-hot
        store = Signal()
        with m.If(store):
            m.d.sync += slot.eq(slot.rotate_left(1))
        kept = []
        for position, selected in zip(layout.read_bytes, slot, strict=True):
            kept.append(Signal(8, name=f"byte_{position}", reset_less=True))
            with m.If(store & selected):
                m.d.sync += kept[-1].eq(crc.data)
            m.d.comb += beat.payload.data.word_select(position, 8).eq(kept[-1])

        awaited = Signal()
        working = Signal()
        m.d.sync += working.eq(beat.valid | awaited)
        with m.If(working):
            m.d.sync += status.cycles.eq(status.cycles + 1)
        with m.If(beat.valid & beat.payload.last):
            m.d.sync += awaited.eq(1)
        with m.If(~encoder.answer.valid):
            m.d.sync += encoder.answer.payload.eq(self.answer.payload)
        with m.If(self.answer.valid):
            m.d.sync += [encoder.answer.valid.eq(1), awaited.eq(0)]
        with m.Elif(encoder.answer.ready):
            m.d.sync += encoder.answer.valid.eq(0)
        all_answered = ~awaited & ~encoder.answer.valid

        rows_left = Signal(8)
        beats_sent = Signal(range(layout.beats))
        complete = Signal()
        m.d.sync += [store.eq(0), crc.start.eq(0), self.flush.eq(0)]
        m.d.sync += beat.payload.last.eq(beats_sent == layout.beats - 1)

        def on_byte(following: str | None, *statements: object) -> None:
            m.d.comb += token.ready.eq(1)
            with m.If(is_byte):
                m.d.sync += statements
                if following:
                    m.next = following
            with m.If(is_end):
                m.next = "drain"

        with m.FSM():
            with m.State("idle"):
                m.d.sync += [slot.eq(1), beats_sent.eq(0), complete.eq(0), status.cycles.eq(0)]
                m.d.comb += token.ready.eq(1)
                with m.If(is_byte):
                    m.d.sync += status.sequence[:8].eq(token.payload.data)
                    m.next = "sequence"
            with m.State("sequence"):
                on_byte("count", status.sequence[8:].eq(token.payload.data))
            with m.State("count"):
                on_byte("next beat", rows_left.eq(token.payload.data))
            with m.State("next beat"):
                with m.If(rows_left == 0):
                    m.d.sync += complete.eq(1)
                    m.next = "checksum"
                with m.Else():
                    m.next = "fill"
            with m.State("fill"):
                on_byte(None, store.eq(1))
                with m.If(is_byte & slot[-1]):
                    m.next = "hold"
            with m.State("hold"), m.If(~beat.payload.last | all_answered):
                m.d.sync += beat.valid.eq(1)
                m.next = "offer"
            with m.State("offer"), m.If(beat.ready):
                m.d.sync += beat.valid.eq(0)
                m.next = "count beat"
            with m.State("count beat"):
                m.d.sync += beats_sent.eq(beats_sent + 1)
                with m.If(beat.payload.last):
                    m.d.sync += [beats_sent.eq(0), rows_left.eq(rows_left - 1)]
                m.next = "next beat"
            with m.State("checksum"):
                on_byte(None)
            with m.State("drain"), m.If(all_answered):
                m.d.sync += [status.intact.eq(Cat(complete & matched)), encoder.status.valid.eq(1)]
                m.next = "trailer"
            with m.State("trailer"):
                m.d.sync += [self.flush.eq(~status.intact[0]), crc.start.eq(1)]
                with m.If(encoder.status.ready):
                    m.d.sync += encoder.status.valid.eq(0)
                    m.next = "idle"
        return m
