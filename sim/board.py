"""A simulated board: the bitstream's own top-level Verilog, under cocotb, behind a pseudo-terminal."""

import json
import logging
import math
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from axcgen.boards.protocol import BITS_PER_BYTE
from axcgen.boards.system import System
from axcgen.hdl_templates import render
from axcgen.sim.runner import quickest, require_simulator
from axcgen.sim.simulators import run_cocotb

from axcgen.eda.nextpnr import synthesize_netlist
from axcgen.eda.process import failure, scratch_folder
from axcgen.errors import InputError

# Verilator passes no value of more than 256 bytes to cocotb.
_BLOCK_BYTES = 64
_RING_BYTES = 2 * _BLOCK_BYTES
_STARTUP_CYCLES = 1000


@dataclass
class SimulatedBoard:
    port: str
    simulator: str
    # Once the board has stopped: the bytes each way, and the seconds of board time from the first
    # request with rows to the last reply.
    traffic: dict[str, float] = field(default_factory=dict)


@contextmanager
def simulated_board(
    system: System,
    rows: int,
    *,
    simulator: str | None = None,
    netlist: bool = False,
    adapter_latency: float = 0.0,
) -> Iterator[SimulatedBoard]:
    """`rows` only helps to pick a simulator. `adapter_latency` delays replies, in seconds of board time."""
    require_simulator(simulator)
    if simulator == "amaranth":
        raise InputError("--port sim runs Verilog, so --simulator must be icarus or verilator")
    text = _netlist(system) if netlist else system.text
    bit_ps = math.ceil(1e12 / system.baud)
    cycle_ps = 1e6 / system.mhz
    row_cycles = system.layout.row_bytes * BITS_PER_BYTE * bit_ps / cycle_ps
    # Most of a circuit is at rest while a row trickles in, which costs Icarus little.
    busy_cycles = rows * (row_cycles / 10 + system.rtl.cycles_per_sample)
    simulator = simulator or quickest(text.count("\n"), int(busy_cycles))
    bench = f"{system.top}_tb"
    harness = render(
        "simulated_board.v.j2",
        name=bench,
        top=system.top,
        target=system.board.target,
        oscillator_mhz=system.board.oscillator_mhz,
        bit_ps=bit_ps,
        block_bytes=_BLOCK_BYTES,
        ring_bytes=_RING_BYTES,
    )
    settings = {
        "byte_ps": BITS_PER_BYTE * bit_ps + 1,  # so that a block is out before the next starts
        "startup_ps": round(_STARTUP_CYCLES * cycle_ps),
        "longest_silence_ps": (system.rtl.manifest["latency"] + system.rtl.cycles_per_sample) * 2 * cycle_ps,
        "adapter_latency_ps": round(adapter_latency * 1e12),
    }
    logging.getLogger("axcgen").info(f"Simulating {system.board.name} in {simulator.capitalize()}")
    with scratch_folder() as folder:
        (folder / "settings.json").write_text(json.dumps(settings))
        log: Future[Path] = Future()

        def run() -> None:
            try:
                sources = {"bench.v": harness, "design.v": text}
                log.set_result(run_cocotb(simulator, sources, bench, "axcgen.sim.serial_port", folder))
            except Exception as error:
                log.set_exception(error)

        # A daemon, so that Ctrl-C need not wait for a compiler.
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        while not (folder / "port.txt").exists():
            thread.join(0.05)
            if log.done():
                raise failure("cocotb", log.result())
        board = SimulatedBoard((folder / "port.txt").read_text(), simulator)
        try:
            yield board
        finally:
            (folder / "stop").touch()
            ended = log.result()
            # If the simulator died, that is the cause of whatever the host saw.
            if not (folder / "traffic.json").exists():
                raise failure("cocotb", ended)
        board.traffic = json.loads((folder / "traffic.json").read_bytes())


def _netlist(system: System) -> str:
    """The cells that go to nextpnr, with Yosys's models of them."""
    if system.board.target != "ice40":
        raise InputError(
            f"--netlist needs an iCE40 board; Yosys has no model of {system.board.name}'s block RAM"
        )
    with scratch_folder() as folder:
        synthesize_netlist("ice40", system.top, system.text, folder, verilog=True)
        netlist = (folder / "netlist.v").read_text()
    package = find_spec("pyosys")
    assert package and package.origin
    models = (Path(package.origin).parent / "share" / "ice40" / "cells_sim.v").read_text()
    return f"{netlist}\n`define NO_ICE40_DEFAULT_ASSIGNMENTS\n{models}"
