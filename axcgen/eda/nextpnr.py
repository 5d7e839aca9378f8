"""From Verilog to a bitstream for iCE40 and ECP5: Yosys, then YoWASP's nextpnr and packer.

Each step works in one folder, on the files that the step before left there.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from axcgen.eda import fpga
from axcgen.eda.process import run_tool
from axcgen.eda.yosys import run_yosys
from axcgen.errors import require_extra


@dataclass(frozen=True, kw_only=True)
class Family:
    synthesis: str
    constraints: str  # the pin file's suffix, and nextpnr's option for it
    configuration: str  # nextpnr's option for its output
    packer: tuple[str, ...]
    bitstream: str  # suffix
    # nextpnr's names for the sites that it counts. An iCE40 logic cell holds a LUT and a flip-flop.
    sites: dict[str, str]


FAMILIES = {
    "ice40": Family(
        synthesis="synth_ice40 -dsp",
        constraints="pcf",
        configuration="asc",
        packer=("icepack",),
        bitstream="bin",
        sites={"luts": "ICESTORM_LC", "brams": "ICESTORM_RAM", "dsps": "ICESTORM_DSP"},
    ),
    "ecp5": Family(
        synthesis="synth_ecp5 -nowidelut",
        constraints="lpf",
        configuration="textcfg",
        packer=("ecppack", "--compress"),
        bitstream="bit",
        sites={"luts": "TRELLIS_COMB", "flip_flops": "TRELLIS_FF", "brams": "DP16KD", "dsps": "MULT18X18D"},
    ),
}


@dataclass(frozen=True, kw_only=True)
class Placement:
    used: dict[str, int]
    fmax_mhz: float
    log: Path


def synthesize_netlist(
    target: str, top: str, text: str, folder: Path, *, verilog: bool = False, timeout: float | None = None
) -> dict[str, int]:
    """Returns the cells' figures. With `verilog`, the netlist is also left in netlist.v."""
    (folder / "design.v").write_text(text, encoding="utf-8")
    script = [
        "read_verilog design.v",
        f"{FAMILIES[target].synthesis} -top {top} -run :check",
        "blackbox =A:whitebox",
        "tee -q -o stat.json stat -json",
        "write_json netlist.json",
    ]
    # Simulators are much slower on the bits of a wide wire than on single wires.
    run_yosys(
        script + ["splitnets", "opt_clean -purge", "write_verilog -noattr netlist.v"] * verilog,
        folder,
        timeout=timeout,
    )
    cells = json.loads((folder / "stat.json").read_bytes())["modules"][f"\\{top}"]["num_cells_by_type"]
    return fpga.figures(target, cells)


def packed_size(target: str, device: Sequence[str], constraints: str, folder: Path) -> dict[str, int]:
    """The sites that the netlist needs, whether or not the device has them."""
    report, _ = _nextpnr(target, [*device, "--pack-only"], constraints, folder)
    return _used(target, report)


def place_and_route(
    target: str,
    device: Sequence[str],
    constraints: str,
    mhz: float,
    folder: Path,
    *,
    seed: int = 1,
    timeout: float | None = None,
) -> Placement:
    """Missing `mhz` is no error here; compare it with the result's `fmax_mhz`."""
    options = [*device, "--freq", f"{mhz:g}", "--timing-allow-fail", "--seed", str(seed)]
    options += [f"--{FAMILIES[target].configuration}", "routed.txt"]
    report, log = _nextpnr(target, options, constraints, folder, timeout)
    fmax_mhz = min(clock["achieved"] for clock in report["fmax"].values())
    return Placement(used=_used(target, report), fmax_mhz=fmax_mhz, log=log)


def pack(target: str, folder: Path) -> bytes:
    _yowasp(target, [*FAMILIES[target].packer, "routed.txt", "bitstream"], folder)
    return (folder / "bitstream").read_bytes()


def _nextpnr(
    target: str, options: Sequence[str], constraints: str, folder: Path, timeout: float | None = None
) -> tuple[dict, Path]:
    kind = FAMILIES[target].constraints
    (folder / f"pins.{kind}").write_text(constraints)
    files = ["--json", "netlist.json", f"--{kind}", f"pins.{kind}", "--report", "report.json"]
    log = _yowasp(target, [f"nextpnr-{target}", *options, *files], folder, timeout)
    return json.loads((folder / "report.json").read_bytes()), log


def _used(target: str, report: dict) -> dict[str, int]:
    counts = report["utilization"]
    return {figure: counts[site]["used"] for figure, site in FAMILIES[target].sites.items() if site in counts}


def _yowasp(target: str, command: Sequence[str], folder: Path, timeout: float | None = None) -> Path:
    package, (tool, *arguments) = f"yowasp_nextpnr_{target}", command
    require_extra("boards", package)
    program = f"import sys, {package}; sys.exit({package}.run_{tool.replace('-', '_')}(sys.argv[1:]))"
    return run_tool(tool, [sys.executable, "-P", "-c", program, *arguments], folder, timeout=timeout)
