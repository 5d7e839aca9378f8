"""The stream that every circuit speaks, and a pipeline that stalls as one."""

from amaranth.hdl import Module, ResetSignal, Signal, Value
from amaranth.lib import data, stream


def beat_stream(bits: int) -> stream.Signature:
    """One side of AXI4-Stream: `payload.data` is tdata and `payload.last` is tlast."""
    return stream.Signature(data.StructLayout({"data": bits, "last": 1}))


def whole_bytes(bits: int) -> int:
    return max(8, -(-bits // 8) * 8)


def lockstep(m: Module, i: stream.Interface, o: stream.Interface, latency: int) -> Signal:
    """Drives the handshake and `last` of a datapath that takes a beat a cycle and `latency` cycles.

    Returns the signal that must enable each of the datapath's registers.
    """
    advance = Signal()
    valid: Value = i.valid
    last: Value = i.payload.last
    for stage in range(latency):
        next_valid = Signal(name=f"valid_{stage}")
        next_last = Signal(name=f"last_{stage}", reset_less=True)
        with m.If(advance):
            m.d.sync += [next_valid.eq(valid), next_last.eq(last)]
        valid, last = next_valid, next_last
    m.d.comb += [
        advance.eq(o.ready | ~valid),
        i.ready.eq(advance & ~ResetSignal()),
        o.valid.eq(valid & ~ResetSignal()),
        o.payload.last.eq(last),
    ]
    return advance
