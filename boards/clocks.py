"""Making the circuit's clock from the board's oscillator."""

import math
from itertools import product

from amaranth.hdl import Const, Instance, Module, Signal, Value
from axcgen.boards.description import Board

from axcgen.errors import InputError


def pll_dividers(board: Board, mhz: float) -> tuple[int, ...]:
    """Empty if the oscillator itself will do. Refuses a clock that the board can't make."""
    source = board.oscillator_mhz
    if mhz == source:
        return ()
    if board.target == "ice40":
        raise InputError(f"{board.name} runs at its oscillator's {source:g} MHz, not {mhz:g}")
    if board.target == "ecp5":
        # The output divider only sets the VCO, which is best near 600 MHz.
        output = round(600 / mhz)
        for reference, feedback in product(range(1, int(source / 3.125) + 1), range(1, 81)):
            if math.isclose(source * feedback / reference, mhz) and output <= 128:
                return reference, feedback, output
    else:
        for multiplier, divider in product(range(2, 65), range(1, 129)):
            if 800 <= source * multiplier <= 1600 and math.isclose(source * multiplier / divider, mhz):
                return multiplier, divider
    raise InputError(f"the PLL can't make {mhz:g} MHz from {source:g} MHz; try a multiple of 10")


def drive_clock(m: Module, board: Board, oscillator: Value, clock: Value, mhz: float) -> Value:
    """Returns the signal that says that `clock` is steady."""
    dividers = pll_dividers(board, mhz)
    if not dividers:
        m.d.comb += clock.eq(oscillator)
        return Const(1)
    locked = Signal()
    if board.target == "ecp5":
        _ecp5_pll(m, oscillator, clock, locked, dividers)
    else:
        _xc7_pll(m, oscillator, board.oscillator_mhz, clock, locked, dividers)
    return locked


def _ecp5_pll(m: Module, source: Value, clock: Value, locked: Signal, dividers: tuple[int, ...]) -> None:
    reference, feedback, output = dividers
    tied_low = ("RST", "STDBY", "PHASESEL0", "PHASESEL1", "PLLWAKESYNC", "ENCLKOP")
    tied_high = ("PHASEDIR", "PHASESTEP", "PHASELOADREG")
    m.submodules.pll = Instance(
        "EHXPLLL",
        *(("i", port, Const(port in tied_high, 1)) for port in tied_low + tied_high),
        # The loop filter's settings, as the device's tools choose them.
        a_ICP_CURRENT="12",
        a_LPF_RESISTOR="8",
        a_MFG_ENABLE_FILTEROPAMP="1",
        a_MFG_GMCREF_SEL="2",
        p_CLKI_DIV=reference,
        p_CLKFB_DIV=feedback,
        p_CLKOP_DIV=output,
        p_CLKOP_CPHASE=output // 2 - 1,
        p_CLKOP_ENABLE="ENABLED",
        p_FEEDBK_PATH="CLKOP",
        i_CLKI=source,
        i_CLKFB=clock,
        o_CLKOP=clock,
        o_LOCK=locked,
    )


def _xc7_pll(
    m: Module, source: Value, source_mhz: float, clock: Value, locked: Signal, dividers: tuple[int, ...]
) -> None:
    multiplier, divider = dividers
    feedback, unbuffered = Signal(), Signal()
    m.submodules.pll = Instance(
        "PLLE2_BASE",
        p_CLKIN1_PERIOD=1000 / source_mhz,
        p_CLKFBOUT_MULT=multiplier,
        p_CLKOUT0_DIVIDE=divider,
        i_CLKIN1=source,
        i_CLKFBIN=feedback,
        i_RST=Const(0),
        i_PWRDWN=Const(0),
        o_CLKFBOUT=feedback,
        o_CLKOUT0=unbuffered,
        o_LOCKED=locked,
    )
    m.submodules.clock_buffer = Instance("BUFG", i_I=unbuffered, o_O=clock)
