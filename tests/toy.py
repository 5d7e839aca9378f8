"""A small design of known cost, for testing the tools apart from any real family."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from amaranth.hdl import Cat, Instance, Module, Signal, signed
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from axcgen.data.samples import Features
from axcgen.design import Circuit
from axcgen.eda.streams import beat_stream, lockstep
from axcgen.point import Point
from axcgen.storage import stored

TABLE = np.random.default_rng(0).integers(-(2**15), 2**15, 512)


class Product(wiring.Component):
    a: In(signed(8))
    b: In(signed(8))
    y: Out(signed(16))

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.y.eq(self.a * self.b)
        return m


class Scores(wiring.Component):
    """Latency 1, unless bare."""

    x: In(16)
    advance: In(1)
    y: Out(32)

    def __init__(self, toy, options):
        self.toy, self.options = toy, options
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        a, b = self.x[:8].as_signed(), self.x[8:].as_signed()
        first, second = Signal(signed(16), reset_less=True), Signal(signed(16), reset_less=True)
        m.d.comb += self.y.eq(Cat(first, second))
        if self.options.bare:
            m.d.comb += [first.eq(a + self.toy.bias), second.eq(a ^ b)]
        elif self.toy.heavy:
            product = Signal(16)
            m.submodules.product = Instance(f"{self.options.name}_product", i_a=a, i_b=b, o_y=product)
            m.submodules.table = table = memory.Memory(shape=signed(16), depth=512, init=TABLE.tolist())
            port = table.read_port()
            m.d.comb += [port.addr.eq(self.x), port.en.eq(self.advance), second.eq(port.data)]
            with m.If(self.advance):
                m.d.sync += first.eq(product)
        else:
            with m.If(self.advance):
                m.d.sync += [first.eq(a + self.toy.bias), second.eq(a ^ b)]
        return m


class Vote(wiring.Component):
    pair: In(32)
    second_wins: Out(1)

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.second_wins.eq(self.pair[16:].as_signed() > self.pair[:16].as_signed())
        return m


class Core(wiring.Component):
    def __init__(self, toy, options, bits):
        self.toy, self.options = toy, options
        streams = {"i": In(beat_stream(16)), "o": Out(beat_stream(bits))}
        super().__init__({"x": In(16), "y": Out(bits)} if options.bare else streams)

    def elaborate(self, platform):
        m = Module()
        m.submodules.scores = scores = Scores(self.toy, self.options)
        m.submodules.vote = vote = Vote()
        x, y = (self.x, self.y) if self.options.bare else (self.i.payload.data, self.o.payload.data)
        if not self.options.bare:
            m.d.comb += scores.advance.eq(lockstep(m, self.i, self.o, 1))
        m.d.comb += [scores.x.eq(x), vote.pair.eq(scores.y), y.eq(vote.second_wins | scores.y << 8)]
        return m


@stored("data.toy")
@dataclass(frozen=True)
class Toy:
    """Two classes, scored a + bias and a ^ b; or, if `heavy`, a * b and an entry of a 512-word table."""

    kind: ClassVar[str] = "toy"
    features: ClassVar[Features] = Features(2)
    classes: tuple = ("no", "yes")
    bias: int = 3
    heavy: bool = False

    def encode(self, samples):
        return samples.values.astype(np.int8)

    def beats(self, codes):
        return np.ascontiguousarray(codes).view(np.uint8)

    def scores(self, codes, jobs=None):
        a, b = codes.astype(np.int64).T
        return np.stack([a * b, TABLE[a & 255 | (b & 1) << 8]] if self.heavy else [a + self.bias, a ^ b], 1)

    def probe_beats(self, codes, options):
        return [self.scores(codes).astype("<i2", order="C").view(np.uint8)]

    def circuit(self, options):
        bits = 40 if options.scores else 8
        manifest = {"input_bits": 16, "output_bits": bits, "beats_per_sample": 1, "latency": 1 - options.bare}
        manifest["classes"] = list(self.classes)
        if options.scores:
            manifest["scores"] = {"lsb": 8, "bits": 16}
        if self.heavy:
            signals = {"valid": "o__valid", "ready": "o__ready", "data": "scores.y"}
            manifest["probes"] = [
                {"name": "scores", "bits": 32, "unread_bits": 0, "shape": [2, 2], **signals}
            ]
        blocks = {f"{options.name}_product": Product()} if self.heavy else {}
        return Circuit(core=Core(self, options, bits), manifest=manifest, blocks=blocks)


CODES = np.random.default_rng(1).integers(-128, 128, (200, 2)).astype(np.int8)


def toy_point(**fields):
    return Point(Toy(**fields), {"id": 0}, CODES, {})
