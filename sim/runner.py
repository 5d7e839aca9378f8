"""Runs written Verilog under cocotb and compares it with the emulator."""

import json
import logging
import re
import shutil
import subprocess
from functools import cache
from typing import Any

import numpy as np
from axcgen.sim.probes import compare_probes
from axcgen.sim.testbench import FAULTS, testbench_text, write_vectors

from axcgen.design import Design
from axcgen.eda.process import failure, scratch_folder
from axcgen.eda.rtl import Rtl
from axcgen.errors import InputError
from axcgen.options import check_choice

_PROGRAMS = {"icarus": ("iverilog", "vvp"), "verilator": ("verilator", "make")}
_OLDEST_VERILATOR = 5.036
_INSTALL = {
    "icarus": "Icarus Verilog (apt install iverilog, or brew install icarus-verilog)",
    "verilator": f"Verilator {_OLDEST_VERILATOR} or later (conda install -c conda-forge verilator)",
}


def find_simulator() -> str | None:
    """The name of an installed Verilog simulator."""
    return next(iter(_installed()), None)


def require_simulator(simulator: str | None) -> None:
    check_choice("simulator", simulator, (*_PROGRAMS, "amaranth"))
    if simulator is None and not _installed():
        raise InputError(f"there is no Verilog simulator on PATH; install {' or '.join(_INSTALL.values())}")
    if simulator in _PROGRAMS and simulator not in _installed():
        raise InputError(f"--simulator {simulator} needs {_INSTALL[simulator]} on PATH")


def simulate(
    rtl: Rtl, design: Design, codes: np.ndarray, simulator: str | None = None, *, stalls: bool = True
) -> dict[str, Any]:
    """The JSON of `axcgen simulate`. A sample with no answer, or with a wrong layer, is a mismatch too."""
    from axcgen.sim.simulators import run_cocotb

    require_simulator(simulator)
    rows = len(codes)
    cycles = rows * rtl.cycles_per_sample + 2 * rtl.manifest["latency"]
    simulator = simulator or quickest(rtl.text.count("\n"), cycles)
    logging.getLogger("axcgen").info(f"Simulating {rows:,} samples in {simulator.capitalize()}")
    probes = rtl.manifest.get("probes", ()) if hasattr(design, "probe_beats") else ()
    room = rows if simulator == "icarus" else _room_for(rtl, rows)
    sources = {"design.v": rtl.text, "bench.v": testbench_text(rtl, room, cocotb=True, probes=probes)}
    plusargs = [f"+samples={rows}", f"+stalls={int(stalls)}"]
    with scratch_folder() as folder:
        write_vectors(folder, rtl, design, codes)
        top = f"{rtl.name}_tb"
        log = run_cocotb(
            simulator,
            sources,
            top,
            "axcgen.sim.answers",
            folder,
            plusargs,
            optimize=bool(probes) or cycles > 200_000,
        )
        if not (folder / "outcome.json").exists():
            raise failure("cocotb", log)
        outcome = json.loads((folder / "outcome.json").read_bytes())
        expected = (folder / "expected.hex").read_text().split()
        wrong, layer_problem = compare_probes(folder, rtl, design, codes) if probes else (set(), None)

    times, problems = outcome["times"], [layer_problem] if layer_problem else []
    wrong |= {sample for sample, _ in outcome["wrong"]}
    for sample, bits in outcome["wrong"][:1]:
        got = f"0x{int(bits, 2):0{len(expected[sample])}x}" if set(bits) <= set("01") else "undefined bits"
        problems.append(f"sample {sample + 1}: the circuit answers {got}, the emulator 0x{expected[sample]}")
    if outcome["fault"]:
        stopped_at = min(len(times), rows - 1)
        wrong |= set(range(stopped_at, rows))
        problems.append(f"sample {stopped_at + 1}: {FAULTS[outcome['fault'] - 1]}")

    result = {"simulator": simulator, "rows": rows, "mismatches": len(wrong), "cycles": max(times, default=0)}
    if times and not stalls:
        result["latency"] = times[0] - 1
        if len(times) > 1:
            result["cycles_per_sample"] = (times[-1] - times[0]) / (len(times) - 1)
    if probes:
        result["layers_compared"] = len(probes)
    if problems:
        result["problem"] = "; ".join(problems)
    return result | {"fingerprint": rtl.fingerprint}


def _installed() -> list[str]:
    found = [name for name, programs in _PROGRAMS.items() if all(map(shutil.which, programs))]
    return [name for name in found if name != "verilator" or _suits_cocotb(shutil.which(name))]


@cache
def _suits_cocotb(verilator: str) -> bool:
    """Distributions ship builds that are too old, and those must not be picked over Icarus."""
    banner = subprocess.run([verilator, "--version"], capture_output=True, text=True).stdout
    version = re.search(r"\d+\.\d+", banner)
    return version is not None and float(version[0]) >= _OLDEST_VERILATOR


def quickest(lines: int, cycles: int) -> str:
    """Icarus starts at once; Verilator compiles first and then runs about a hundred times as fast."""
    seconds = {"icarus": 2e-7 * lines * cycles, "verilator": 15 + 3e-4 * lines}
    chosen = min(_installed(), key=seconds.__getitem__)
    if seconds[chosen] > 10 * seconds["verilator"]:
        logging.getLogger("axcgen").warning(
            f"Icarus is slow on this circuit; install {_INSTALL['verilator']}"
        )
    return chosen


def _room_for(rtl: Rtl, rows: int) -> int:
    """A generous size for the testbench's input memory, so that one Verilator build serves many runs."""
    sample_bits = rtl.manifest["input_bits"] * rtl.manifest["beats_per_sample"]
    return max(1 << (rows - 1).bit_length(), min(2**25 // max(sample_bits, 1), 2**17))
