"""Turns Amaranth into self-contained Verilog-2005, the same bytes each time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from amaranth.back import rtlil
from amaranth.hdl import ClockDomain, Fragment, Signal
from amaranth.hdl._ir import PortDirection

from axcgen import storage
from axcgen.design import Circuit, Design
from axcgen.eda.process import scratch_folder
from axcgen.eda.readable import tidy
from axcgen.eda.rtl import Rtl
from axcgen.eda.yosys import run_yosys
from axcgen.errors import InputError
from axcgen.hdl_templates import FOLDER
from axcgen.options import CircuitOptions

# Processes become continuous assignments: Icarus never runs an `always @*` whose inputs don't change.
_SCRIPT = (
    "read_rtlil design.il",
    "proc -norom -noopt",
    "memory_collect",
    "opt_expr -keepdc",
    "opt_clean",
    "opt_dff -keepdc",
    "opt_clean",
    "attrmap -remove full_case -remove parallel_case -remove unused_bits -remove src",
    "write_verilog design.v",
)
_NOTES = re.compile(r"^ *attribute \\(generator|top|src|amaranth\.|enum_).*\n", re.M)
_PORT_NUMBER = re.compile(r"( (?:input|output|inout) )(\d+) ")
_AWKWARD_NAME = re.compile(r'\\(\w*[^\w\s"\\][^\s"\\]*)', re.A)
# Verilator's remarks on style, which generated expressions can't avoid and which stop it by default.
_LINT = ("WIDTH", "UNOPTFLAT", "UNSIGNED", "CMPCONST", "CASEOVERLAP", "CASEINCOMPLETE", "PINMISSING")


def generate(design: Design, options: CircuitOptions, *, timeout: float | None = None) -> Rtl:
    """The design's circuit behind its AXI4-Stream ports, or under `--bare` behind `x` and `y`."""
    if options.name in (FOLDER / "keywords.txt").read_text().split():
        raise InputError(f"--name can't be {options.name!r}, which is a keyword of Verilog or SystemVerilog")
    circuit = design.circuit(options)
    top, ports = (circuit.core, None) if options.bare else _with_axi_ports(circuit)
    text = to_verilog(top, options.name, circuit.blocks, ports=ports, kept=circuit.kept, timeout=timeout)
    chosen = {
        key: value for key, value in asdict(options).items() if value is not getattr(CircuitOptions, key)
    }
    chosen.pop("name", None)
    manifest = {"top": options.name, **circuit.manifest, "options": chosen, "design": storage.digest(design)}
    if circuit.blocks:
        manifest["blocks"] = sorted(circuit.blocks)
    return Rtl(options.name, text, manifest)


def to_verilog(
    top: Any,
    name: str,
    blocks: Mapping[str, Any] | None = None,
    *,
    ports: Any = None,
    kept: Sequence[str] = (),
    timeout: float | None = None,
) -> str:
    """Verilog for a component, or for any elaboratable with Amaranth's `ports`, and for its `blocks`.

    Submodule `a.b` becomes the module `NAME_a_b`. Field `data` of signal `s` becomes the wire `s_data`.
    """
    netlists = [rtlil.convert(top, name, ports=ports, emit_src=False)]
    for path in kept:
        cell = f"  cell \\{name}.{path} "
        netlists[0] = netlists[0].replace(cell, f'  attribute \\keep_hierarchy "yes"\n{cell}')
    netlists += [rtlil.convert(block, module, emit_src=False) for module, block in (blocks or {}).items()]
    netlist = _with_plain_names(_NOTES.sub("", "\n".join(netlists)))
    # Yosys counts ports from 1, and would put Amaranth's port 0 last.
    netlist = _PORT_NUMBER.sub(lambda found: f"{found[1]}{int(found[2]) + 1} ", netlist)
    with scratch_folder() as folder:
        (folder / "design.il").write_text(netlist, encoding="utf-8")
        run_yosys(_SCRIPT, folder, timeout=timeout)
        _banner, modules = (folder / "design.v").read_text().split("\n", 1)
    lint_off = "".join(f"/* verilator lint_off {rule} */\n" for rule in _LINT)
    return (
        f"// {name}: Verilog-2005 written by axcgen.\n"
        f"/* verilator lint_save */\n{lint_off}{tidy(modules)}/* verilator lint_restore */\n"
    )


def _with_axi_ports(circuit: Circuit) -> tuple[Fragment, dict[str, tuple[Signal, PortDirection]]]:
    """The ports go on the core itself, so that its submodules are those of the top module."""
    core: Any = circuit.core
    top = Fragment.get(core, None)
    if "sync" not in top.domains:
        top.add_domains(ClockDomain("sync"))
    inward, outward = PortDirection.Input, PortDirection.Output
    ports = {"clk": (top.domains["sync"].clk, inward), "rst": (top.domains["sync"].rst, inward)}
    for side, stream, forward, back in (("s", core.i, inward, outward), ("m", core.o, outward, inward)):
        members = {
            "data": stream.payload.data,
            "valid": stream.valid,
            "ready": stream.ready,
            "last": stream.payload.last,
        }
        for member, inner in members.items():
            port = Signal(len(inner), name=f"{side}_axis_t{member}")
            direction = back if member == "ready" else forward
            top.add_statements("comb", inner.eq(port) if direction is inward else port.eq(inner))
            ports[port.name] = (port, direction)
    return top, ports


def _with_plain_names(netlist: str) -> str:
    """Respells RTLIL names that Verilog would have to escape, keeping them distinct."""
    taken = set(re.findall(r'\\(\w+)[\s"]', netlist))
    plain = {}
    for name in dict.fromkeys(_AWKWARD_NAME.findall(netlist)):
        # Amaranth numbers a submodule that shares a signal's name; its module needs no number.
        spelling = re.sub(r"\W", "_", re.sub(r"\$\d+", "", name) if "." in name else name, flags=re.A)
        while spelling in taken:
            spelling += "_"
        taken.add(spelling)
        plain[name] = "\\" + spelling
    return _AWKWARD_NAME.sub(lambda found: plain[found[1]], netlist)
