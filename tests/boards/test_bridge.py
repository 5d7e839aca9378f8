"""The bridge on its byte streams, in Amaranth's simulator, around a circuit that adds up its bytes."""

import numpy as np
import pytest
from amaranth.hdl import Module, Signal
from amaranth.sim import Simulator
from axcgen.boards.bridge import Bridge
from axcgen.boards.protocol import MAGIC, TRAILER_BYTES, Identity, Layout, decode_reply, encode_request

IDENTITY = Identity(fingerprint="0123456789ab", pipeline=3, macs=70_000, scores=True)
IMAGES = Layout(input_bytes=3, read_bytes=(0, 2), beats=3, answer_bytes=2)
TABLE = Layout(input_bytes=1, read_bytes=(0,), beats=1, answer_bytes=2)


def replies_to(layout, wire, expected):
    """The circuit takes a beat in every fourth cycle, and answers in the cycle after a sample's last."""
    m = Module()
    m.submodules.bridge = bridge = Bridge(layout, IDENTITY)
    total, beats, phase = Signal(16), Signal(8), Signal(2)
    word = bridge.beat.payload.data
    added = total + sum((at + 1) * word.word_select(at, 8) for at in range(layout.input_bytes))
    m.d.comb += bridge.beat.ready.eq(phase == 0)
    m.d.sync += [phase.eq(phase + 1), bridge.answer.valid.eq(0)]
    with m.If(bridge.flush):
        m.d.sync += [total.eq(0), beats.eq(0)]
    with m.Elif(bridge.beat.valid & bridge.beat.ready):
        m.d.sync += [total.eq(added), beats.eq(beats + 1)]
        with m.If(beats == layout.beats - 1):
            m.d.sync += [bridge.answer.payload.eq(added), bridge.answer.valid.eq(1), total.eq(0), beats.eq(0)]
    replies = []

    async def host(ctx):
        ctx.set(bridge.o.ready, 1)
        sent, received = 0, b""
        for _ in range(12 * len(wire) + 100 * expected):
            ctx.set(bridge.i.valid, sent < len(wire))
            ctx.set(bridge.i.payload, wire[min(sent, len(wire) - 1)])
            *_, taken, valid, byte = await ctx.tick().sample(bridge.i.ready, bridge.o.valid, bridge.o.payload)
            sent += taken
            received += bytes([byte] * valid)
            if received[-TRAILER_BYTES:].startswith(MAGIC) and len(received) >= TRAILER_BYTES:
                replies.append(decode_reply(received))
                received = b""
        assert sent >= len(wire) and not received

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(host)
    simulator.run()
    return replies


def sums(layout, rows):
    weights = np.tile(np.array(layout.read_bytes) + 1, layout.beats)
    return (rows @ weights).astype("<u2").tobytes()


@pytest.mark.parametrize(("layout", "fill"), [(IMAGES, "zeros"), (IMAGES, "no zeros"), (TABLE, "mixed")])
def test_a_full_frame_is_answered_whatever_its_bytes(layout, fill):
    low, high = {"zeros": (0, 1), "no zeros": (1, 256), "mixed": (0, 4)}[fill]
    count = 255 if layout is TABLE else 50
    rows = np.random.default_rng(0).integers(low, high, (count, layout.row_bytes), np.uint8)
    wire = encode_request(0x0100, 0, b"") + encode_request(0xFEDC, count, rows.tobytes())
    greeting, reply = replies_to(layout, wire, 2)
    assert (greeting.identity, greeting.sequence) == (IDENTITY, 0x0100)
    assert greeting.intact and greeting.cycles == 0
    assert (reply.sequence, reply.intact, reply.answers) == (0xFEDC, True, sums(layout, rows))
    assert count * (layout.beats + 1) <= reply.cycles <= count * (4 * layout.beats + 1)


@pytest.mark.parametrize("damage", ["lost", "flipped", "zeroed"])
def test_damage_to_any_byte_is_reported_and_spares_the_next_request(damage):
    rows = np.array([[1, 0, 3, 4, 5, 6], [7, 8, 9, 0, 0, 200]], np.uint8)
    request = encode_request(1, 2, rows.tobytes())
    wire = b""
    positions = range(1, len(request) - 1)
    for at in positions:
        middle = {"lost": b"", "flipped": bytes([request[at] ^ 0x10]), "zeroed": b"\0"}[damage]
        wire += request[:at] + middle + request[at + 1 :] + encode_request(100 + at, 2, rows.tobytes())
    intact = [reply for reply in replies_to(IMAGES, wire, 3 * len(positions)) if reply.intact]
    sequences = [reply.sequence for reply in intact]
    assert [sequence for sequence in sequences if sequence != 1] == [100 + at for at in positions]
    assert sequences.count(1) <= 1  # overstating the last COBS run changes nothing
    assert {reply.answers for reply in intact} == {sums(IMAGES, rows)}
