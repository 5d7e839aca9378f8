"""The bridge's two ends: taking requests out of their COBS encoding, and spelling replies."""

from amaranth.hdl import Array, Cat, Const, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out
from axcgen.boards.protocol import CRC_BYTES, MAGIC, Identity

# A request's byte, or with `end` the mark that follows its last.
TOKEN = data.StructLayout({"data": 8, "end": 1})
STATUS = data.StructLayout({"sequence": 16, "intact": 8, "cycles": 32})


class RequestDecoder(wiring.Component):
    """Undoes COBS. A zero byte ends a request in any state. At most one token every two cycles."""

    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(8)), "o": Out(stream.Signature(TOKEN))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        # Block RAM is slow to deliver, so its byte is registered before anything looks at it.
        byte = Signal(8)
        held = Signal()
        m.d.comb += self.i.ready.eq(~held)
        with m.If(~held):
            m.d.sync += [byte.eq(self.i.payload), held.eq(self.i.valid)]

        run_left = Signal(8)
        zero_due = Signal()
        with m.If(self.o.valid):
            m.d.sync += self.o.valid.eq(~self.o.ready)
        with m.Elif(held):
            m.d.sync += [held.eq(0), self.o.valid.eq(1), self.o.payload.end.eq(byte == 0)]
            with m.If(byte == 0):
                m.d.sync += [run_left.eq(0), zero_due.eq(0)]
            with m.Elif(run_left == 0):
                m.d.sync += [self.o.valid.eq(zero_due), self.o.payload.data.eq(0)]
                m.d.sync += [run_left.eq(byte - 1), zero_due.eq(byte != 255)]
            with m.Else():
                m.d.sync += [self.o.payload.data.eq(byte), run_left.eq(run_left - 1)]
        return m


class ReplyEncoder(wiring.Component):
    """Sends each `answer`, and for each `status` a trailer. Each is taken once its last byte has gone."""

    def __init__(self, answer_bytes: int, identity: Identity) -> None:
        self._answer_bytes = answer_bytes
        self._identity = identity
        super().__init__(
            {
                "answer": In(stream.Signature(8 * answer_bytes)),
                "status": In(stream.Signature(STATUS)),
                "o": Out(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(8).create()
        constants = (Const(byte, 8) for byte in MAGIC + self._identity.pack())
        fields = Cat(self.answer.payload, *constants, self.status.payload, crc.crc)
        spelling = Array(fields[at : at + 8] for at in range(0, len(fields), 8))
        at = Signal(range(len(spelling) + 1))

        m.d.comb += [crc.data.eq(self.o.payload), crc.start.eq(self.status.ready)]
        m.d.sync += [crc.valid.eq(0), self.answer.ready.eq(0), self.status.ready.eq(0)]
        with m.FSM():
            with m.State("idle"):
                m.d.sync += at.eq(0)
                with m.If(self.answer.valid & ~self.answer.ready):
                    m.next = "load"
                with m.Elif(self.status.valid & ~self.status.ready):
                    m.d.sync += at.eq(self._answer_bytes)
                    m.next = "load"
            with m.State("load"):
                m.d.sync += [self.o.payload.eq(spelling[at]), self.o.valid.eq(1), at.eq(at + 1)]
                m.d.sync += crc.valid.eq(at < len(spelling) - CRC_BYTES)
                m.next = "send"
            with m.State("send"), m.If(self.o.ready):
                m.d.sync += self.o.valid.eq(0)
                with m.If(at == self._answer_bytes):
                    m.d.sync += self.answer.ready.eq(1)
                    m.next = "idle"
                with m.Elif(at == len(spelling)):
                    m.d.sync += self.status.ready.eq(1)
                    m.next = "idle"
                with m.Else():
                    m.next = "load"
        return m
