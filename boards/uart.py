"""A UART: eight data bits, no parity, one stop bit, `divisor` clock cycles a bit."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out


class Receiver(wiring.Component):
    """Offers each byte for one cycle. A byte without its stop bit is dropped."""

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"rx": In(1, init=1), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        line = Signal(init=1)
        m.submodules.synchronizer = FFSynchronizer(self.rx, line, init=1)
        wait = Signal(range(self._divisor))
        bits_left = Signal(range(11))

        m.d.sync += self.o.valid.eq(0)
        with m.If(bits_left == 0):
            m.d.sync += [bits_left.eq(Mux(line, 0, 10)), wait.eq((self._divisor - 1) // 2 - 1)]
        with m.Elif(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Else():
            m.d.sync += [bits_left.eq(bits_left - 1), wait.eq(self._divisor - 1)]
            with m.If((bits_left == 10) & line):  # a glitch, not a start bit
                m.d.sync += bits_left.eq(0)
            with m.If(bits_left == 1):
                m.d.sync += self.o.valid.eq(line)
            with m.Else():
                m.d.sync += self.o.payload.eq(Cat(self.o.payload[1:], line))
        return m


class Transmitter(wiring.Component):
    """Sends bytes with no gap between them, if each is on offer by the end of the one before."""

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"i": In(stream.Signature(8)), "tx": Out(1, init=1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        wait = Signal(range(self._divisor))
        bits_left = Signal(range(10))
        bits = Signal(8)

        m.d.comb += self.i.ready.eq((wait == 0) & (bits_left == 0))
        with m.If(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Elif(bits_left != 0):
            m.d.sync += Cat(self.tx, bits).eq(Cat(bits, 1))
            m.d.sync += [bits_left.eq(bits_left - 1), wait.eq(self._divisor - 1)]
        with m.Elif(self.i.valid):
            m.d.sync += Cat(self.tx, bits).eq(Cat(0, self.i.payload))
            m.d.sync += [bits_left.eq(9), wait.eq(self._divisor - 1)]
        return m
