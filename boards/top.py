"""The whole FPGA: clock, reset, UART, receive buffer, bridge and circuit."""

from amaranth.hdl import ClockDomain, Instance, Module, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out
from axcgen.boards.bridge import Bridge
from axcgen.boards.clocks import drive_clock
from axcgen.boards.description import Board
from axcgen.boards.protocol import Identity, Layout
from axcgen.boards.uart import Receiver, Transmitter

from axcgen.errors import InputError

# An iCE40's block RAM can't be read in the first microseconds after configuration.
_RESET_CYCLES = 256


class BoardTop(wiring.Component):
    """Places the Verilog module `core`, which has the ports that `axcgen verilog` gives it."""

    def __init__(
        self, *, core: str, layout: Layout, identity: Identity, board: Board, mhz: float, baud: int
    ) -> None:
        self._core, self._layout, self._identity = core, layout, identity
        self._board, self._mhz, self._baud = board, mhz, baud
        self._divisor = bit_cycles(mhz, baud)
        super().__init__({"osc": In(1), "uart_rx": In(1, init=1), "uart_tx": Out(1, init=1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain(local=True)
        m.domains.startup = startup = ClockDomain(local=True, reset_less=True)
        locked = Signal()
        steady = drive_clock(m, self._board, self.osc, sync.clk, self._mhz)
        m.submodules.lock = FFSynchronizer(steady, locked, o_domain="startup")
        age = Signal(range(_RESET_CYCLES + 1))
        resetting = Signal(init=1)
        with m.If(~locked):
            m.d.startup += age.eq(0)
        with m.Elif(~age[-1]):
            m.d.startup += age.eq(age + 1)
        m.d.startup += resetting.eq(~age[-1])
        m.d.comb += [startup.clk.eq(sync.clk), sync.rst.eq(resetting)]

        m.submodules.receiver = receiver = Receiver(self._divisor)
        m.submodules.transmitter = transmitter = Transmitter(self._divisor)
        # One more than the window, since this queue's last entry is its output register.
        m.submodules.buffer = buffer = SyncFIFOBuffered(width=8, depth=self._layout.window(self._baud) + 1)
        m.submodules.bridge = bridge = Bridge(self._layout, self._identity)
        m.d.comb += [receiver.rx.eq(self.uart_rx), self.uart_tx.eq(transmitter.tx)]
        m.d.comb += [buffer.w_data.eq(receiver.o.payload), buffer.w_en.eq(receiver.o.valid)]
        wiring.connect(m, buffer.r_stream, bridge.i)
        wiring.connect(m, bridge.o, transmitter.i)

        core_reset = Signal(init=1)
        m.d.startup += core_reset.eq(ResetSignal() | bridge.flush)
        m.submodules.core = Instance(
            self._core,
            i_clk=sync.clk,
            i_rst=core_reset,
            i_s_axis_tdata=bridge.beat.payload.data,
            i_s_axis_tlast=bridge.beat.payload.last,
            i_s_axis_tvalid=bridge.beat.valid,
            o_s_axis_tready=bridge.beat.ready,
            o_m_axis_tdata=bridge.answer.payload,
            o_m_axis_tlast=Signal(name="unused_last"),
            o_m_axis_tvalid=bridge.answer.valid,
            i_m_axis_tready=bridge.answer.ready,
        )
        return m


def bit_cycles(mhz: float, baud: int) -> int:
    """Refuses a baud rate that the clock can't divide down to within 2%."""
    exact = mhz * 1e6 / baud
    if exact < 6 or abs(round(exact) / exact - 1) > 0.02:
        nearest = round(mhz * 1e6 / max(round(exact), 6))
        raise InputError(f"a {mhz:g} MHz clock can't make {baud} baud; the nearest --baud is {nearest}")
    return round(exact)
