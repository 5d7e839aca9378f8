"""Running rows on a board, real or simulated, and comparing its answers with the emulator's."""

import logging
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from axcgen.boards.choices import Choices
from axcgen.boards.description import load_board
from axcgen.boards.link import Link, LinkError, open_link
from axcgen.boards.protocol import DEFAULT_BAUD, Identity, Layout, check_baud
from axcgen.boards.system import System, check_streams
from axcgen.boards.top import bit_cycles
from axcgen.sim.runner import require_simulator
from axcgen.sim.testbench import expected_answers

from axcgen.design import Design
from axcgen.eda.rtl import Rtl
from axcgen.eda.verilog import generate
from axcgen.errors import InputError
from axcgen.options import CircuitOptions

SIMULATED_PORT = "sim"
# It has no PLL and the fewest cycles to a bit. A simulated board holds a circuit of any size.
_SIMULATED_BOARD = "icebreaker"
# A simulator that dies closes its port, so there is no hurry to give up on one.
_SIMULATED_PATIENCE_SECONDS = 600.0
# The host isn't told the board's clock, so it waits as for a slow one.
_SLOWEST_CLOCK_HZ = 3e6
_PROGRESS_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Connection:
    """`board`, `simulator` and `netlist` say what the port "sim" simulates."""

    port: str
    baud: int = DEFAULT_BAUD
    board: str | None = None
    simulator: str | None = None
    netlist: bool = False

    def __post_init__(self) -> None:
        check_baud(self.baud)
        for option in ("simulator", "netlist"):
            if getattr(self, option) and self.port != SIMULATED_PORT:
                raise InputError(f"--{option} applies to --port sim, not to {self.port}")


@dataclass(frozen=True, kw_only=True)
class Measurement:
    # The JSON of `axcgen board`. "problem" describes the first mismatch, or why rows are missing.
    figures: dict[str, Any]
    # Each row's class index, or -1 if it has no answer. Empty for a kernel.
    predictions: np.ndarray = field(repr=False)


def measure(
    design: Design,
    codes: np.ndarray,
    labels: np.ndarray | None,
    options: CircuitOptions,
    connection: Connection,
) -> Measurement:
    """`labels` are indices into the design's classes. If the link fails midway, the rows so far count."""
    check_streams(options)
    board = load_board(connection.board or _SIMULATED_BOARD)
    if connection.port != SIMULATED_PORT:
        with open_link(connection.port, connection.baud) as link:
            rtl = _circuit_on_board(design, options, link.greet(), connection.port)
            return run_rows(link, rtl, design, codes, labels)

    from axcgen.sim.board import simulated_board

    mhz = board.clock_for(design.kind)
    bit_cycles(mhz, connection.baud)
    require_simulator(connection.simulator)
    if connection.board is not None:
        options = Choices(design, options, board.target, mhz, connection.baud).first()
    rtl = generate(design, options)
    system = System(rtl=rtl, board=board, mhz=mhz, baud=connection.baud)
    with (
        simulated_board(
            system, len(codes), simulator=connection.simulator, netlist=connection.netlist
        ) as fpga,
        open_link(fpga.port, connection.baud, _SIMULATED_PATIENCE_SECONDS) as link,
    ):
        _require_match(rtl, link.greet(), connection.port)
        measurement = run_rows(link, rtl, design, codes, labels)
    measurement.figures["simulator"] = fpga.simulator
    return measurement


def run_rows(
    link: Link, rtl: Rtl, design: Design, codes: np.ndarray, labels: np.ndarray | None
) -> Measurement:
    layout = Layout.of(rtl.manifest)
    expected = expected_answers(rtl.manifest, design.scores(codes))
    rows = layout.rows(design.beats(codes))
    answers, answered = np.zeros_like(expected), np.zeros(len(rows), bool)
    problems = []
    row_seconds = (rtl.manifest["latency"] + rtl.cycles_per_sample) / _SLOWEST_CLOCK_HZ
    started = reported = ended = time.perf_counter()
    try:
        for first, block in link.exchange(layout, rows, row_seconds):
            answers[first : first + len(block)], answered[first : first + len(block)] = block, True
            ended = time.perf_counter()
            if ended > reported + _PROGRESS_SECONDS:
                reported = ended
                logging.getLogger("axcgen").info(f"{answered.sum():,} of {len(rows):,} rows")
    except (LinkError, KeyboardInterrupt) as error:
        problems.append(
            f"stopped after {answered.sum():,} of {len(rows):,} rows: {str(error) or 'interrupted'}"
        )

    count = int(answered.sum())
    wrong = np.flatnonzero(answered & (answers != expected).any(axis=1))
    for row in wrong[:1]:
        got, wanted = (words[row, ::-1].tobytes().hex() for words in (answers, expected))
        problems.append(f"row {row + 1}: the board answers 0x{got}, the emulator 0x{wanted}")
    predictions = np.where(answered, _class_indices(answers, len(design.classes)), -1)
    figures: dict[str, Any] = {"rows": count, "mismatches": len(wrong)}
    if labels is not None and design.classes and count:
        figures["accuracy"] = 100 * int((predictions == labels).sum()) / count
    figures |= {
        "rows_per_second": count / (ended - started) if count else 0.0,
        "cycles": link.cycles,
        "bytes_per_row": layout.row_bytes,
        "retries": link.retries,
        "fingerprint": rtl.fingerprint,
    }
    if problems:
        figures["problem"] = "; ".join(problems)
    return Measurement(figures=figures, predictions=predictions if design.classes else predictions[:0])


def _class_indices(answers: np.ndarray, classes: int) -> np.ndarray:
    bits = max(classes - 1, 1).bit_length()
    return np.unpackbits(answers, 1, bits, "little") @ (1 << np.arange(bits))


def _circuit_on_board(design: Design, options: CircuitOptions, found: Identity, port: str) -> Rtl:
    """`bitstream` chose some options itself, so the board says which."""
    try:
        rtl = generate(design, found.complete(options))
    except InputError:  # they are those of another kind of design, unless the user's own are at fault
        rtl = generate(design, options)
    _require_match(rtl, found, port)
    return rtl


def _require_match(rtl: Rtl, found: Identity, port: str) -> None:
    if found.fingerprint != rtl.fingerprint:
        raise InputError(
            f"wrong bitstream: the board on {port} holds circuit {found.fingerprint}, not {rtl.fingerprint}; "
            "give the run, --point and circuit options that it was built with, or program it again"
        )
