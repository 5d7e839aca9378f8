"""Making the circuit's clock from the board's oscillator."""

import math
from itertools import product

from amaranth.hdl import Const, Instance, Module, Signal, Value
from axcgen.boards.description import Board

from axcgen.errors import InputError


def drive_clock(m: Module, board: Board, oscillator: Value, clock: Value, mhz: float) -> Value:
    """Returns the signal that says that `clock` is steady."""
    if mhz == board.oscillator_mhz:
        m.d.comb += clock.eq(oscillator)
        return Const(1)
    if board.target == "ice40":
        raise InputError(f"{board.name} runs at its oscillator's {board.oscillator_mhz:g} MHz, not {mhz:g}")
    locked = Signal()
    pll = _ecp5_pll if board.target == "ecp5" else _xc7_pll
    pll(m, oscillator, board.oscillator_mhz, clock, mhz, locked)
    return locked


def ecp5_dividers(source_mhz: float, mhz: float) -> tuple[int, int, int]:
    """Input, feedback and output divider, with the VCO as near the middle of its range as can be."""
    output = round(600 / mhz)
    for reference in range(1, int(source_mhz / 3.125) + 1):
        feedback = round(mhz * reference / source_mhz)
        if math.isclose(source_mhz * feedback / reference, mhz) and feedback <= 80 and 2 <= output <= 128:
            return reference, feedback, output
    raise InputError(
        f"the PLL can't make {mhz:g} MHz from {source_mhz:g} MHz; try a multiple of {source_mhz / 5:g}"
    )


def _ecp5_pll(m: Module, source: Value, source_mhz: float, clock: Value, mhz: float, locked: Signal) -> None:
    reference, feedback, output = ecp5_dividers(source_mhz, mhz)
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


def _xc7_pll(m: Module, source: Value, source_mhz: float, clock: Value, mhz: float, locked: Signal) -> None:
    for multiplier, divider in product(range(2, 65), range(1, 129)):
        if 800 <= source_mhz * multiplier <= 1600 and math.isclose(source_mhz * multiplier / divider, mhz):
            break
    else:
        raise InputError(f"the PLL can't make {mhz:g} MHz from {source_mhz:g} MHz")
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
