"""Imports 8x8 multipliers from Verilog. Yosys turns each into gates, which give its truth table."""

import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from axcgen.eda.cache import cached, key_of
from axcgen.eda.process import scratch_folder
from axcgen.eda.yosys import run_yosys, yosys_version
from axcgen.errors import InputError, ToolError, ToolTimeout
from axcgen.multipliers.design import CODES, Multiplier
from axcgen.multipliers.netlist import FIRST_A, FIRST_GATE, Gate, Netlist
from axcgen.options import core_count

MOST_FILE_BYTES = 4 << 20
MOST_GATES = 50_000
_SECONDS_A_FILE = 120
_PORTS = {"A": ("input", 8), "B": ("input", 8), "O": ("output", 16)}
# Nothing here restructures logic, so a gate netlist keeps its gates.
_SCRIPT = (
    "read_verilog -sv multiplier.v",
    "hierarchy -check",
    "proc -norom",
    "flatten",
    "memory",
    "techmap",
    "opt_expr",
    "opt_merge",
    "opt_clean",
    "write_json multiplier.json",
)
_GATES = {f"$_{gate.name}_": gate for gate in Gate}
_OUTPUT_RANGE = re.compile(rb"\boutput\s+(?:\w+\s+)*\[\s*(\d+)\s*:\s*0\s*\]\s*O\b")
_PUBLISHED = (rb"//\s*PDK45_PWR = (\d+\.?\d*) mW", rb"//\s*PDK45_AREA = (\d+\.?\d*) um2")


@dataclass(frozen=True)
class Imported:
    multiplier: Multiplier
    published: tuple[float, float] | None  # mW and um2, from the header of an EvoApproxLib file


class _Unfit(Exception):
    """Why a file holds no multiplier."""


def import_file(path: Path) -> Imported:
    """The multiplier is named after its module."""
    if path.stat().st_size > MOST_FILE_BYTES:
        raise InputError(f"{path}: a multiplier's file may have at most {MOST_FILE_BYTES >> 20} MiB")
    text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        modules = cached(key_of(text, _SCRIPT, yosys_version()), lambda: _flattened(text))
        name = _top(modules, path.stem)
        netlist = _netlist(modules[name])
    except _Unfit as cause:
        raise InputError(f"{path}: {cause}") from None
    readings = [Multiplier(name=name, source=netlist, unsigned=unsigned) for unsigned in (False, True)]
    multiplier = min(readings, key=lambda reading: np.abs(reading.table - np.outer(CODES, CODES)).sum())
    power, area = (re.search(pattern, text) for pattern in _PUBLISHED)
    return Imported(multiplier, (float(power[1]), float(area[1])) if power and area else None)


def import_folder(folder: Path) -> list[Imported]:
    """Every 8x8 multiplier at any depth, each netlist once. Each file left out is accounted for."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".v", ".sv") and path.is_file())
    candidates: dict[str, Path] = {}
    other_widths = 0
    for path in paths:
        with path.open("rb") as file:
            text = file.read(MOST_FILE_BYTES)
        tops = _OUTPUT_RANGE.findall(text)
        if tops and b"15" not in tops:
            other_widths += 1
        else:
            # A library repeats a circuit in several folders, under different opening comments.
            candidates.setdefault(key_of(re.sub(rb"(?s)\A/\*.*?\*/", b"", text)), path)

    with ThreadPoolExecutor(core_count(None)) as pool:
        results = list(pool.map(_import_or_refusal, candidates.values()))
    found: dict[str, Imported] = {}
    refusals = [result for result in results if isinstance(result, str)]
    for path, result in zip(candidates.values(), results, strict=True):
        if isinstance(result, Imported):
            multiplier = result.multiplier
            if found.setdefault(multiplier.name, result).multiplier != multiplier:
                name = path.relative_to(folder).with_suffix("").as_posix()
                renamed = Multiplier(name=name, source=multiplier.source, unsigned=multiplier.unsigned)
                found[name] = Imported(renamed, result.published)
    if not found:
        cause = f"; {refusals[0]}" if refusals else ""
        raise InputError(f"{folder} has no Verilog file of an 8x8 multiplier with ports A, B and O{cause}")
    messages = logging.getLogger("axcgen")
    if other_widths:
        messages.info(f"Left out {other_widths} files whose output O is not 16 bits wide")
    for refusal in refusals[:5]:
        messages.info(f"Left out {refusal}")
    if len(refusals) > 5:
        messages.info(f"Left out {len(refusals) - 5} more files; give one alone to see why")
    return list(found.values())


def _import_or_refusal(path: Path) -> Imported | str:
    try:
        return import_file(path)
    except InputError as refusal:
        return str(refusal)


def _flattened(text: bytes) -> dict[str, Any]:
    """Each module's ports and cells, as in Yosys's JSON."""
    with scratch_folder() as folder:
        (folder / "multiplier.v").write_bytes(text)
        try:
            run_yosys(_SCRIPT, folder, timeout=_SECONDS_A_FILE)
        except ToolTimeout:
            raise _Unfit(f"Yosys could not turn it into gates in {_SECONDS_A_FILE} s") from None
        except ToolError:
            log = (folder / "yosys.log").read_text(errors="replace")
            if error := re.search(r"(?:multiplier\.v:(\d+): )?ERROR: (.*)", log):
                line = f"line {error[1]}: " if error[1] else ""
                raise _Unfit(f"Yosys can't read it: {line}{error[2][:200]}") from None
            raise
        modules = json.loads((folder / "multiplier.json").read_bytes())["modules"]
    return {
        name: {
            "ports": module["ports"],
            "uses": sorted({cell["attributes"].get("module", "") for cell in module["cells"].values()}),
            "cells": [
                [cell["type"], cell["connections"]]
                for cell in module["cells"].values()
                if cell["type"] != "$scopeinfo"
            ],
        }
        for name, module in modules.items()
        if not name.startswith("$")
    }


def _top(modules: dict[str, Any], stem: str) -> str:
    def ports(name: str) -> dict[str, tuple[str, int]]:
        return {port: (it["direction"], len(it["bits"])) for port, it in modules[name]["ports"].items()}

    used = {name.removeprefix("\\") for module in modules.values() for name in module["uses"]}
    tops = [name for name in modules if name not in used]
    if not tops:
        raise _Unfit("it holds no Verilog module")
    fitting = [name for name in tops if ports(name) == _PORTS]
    if not fitting:
        name = max(tops, key=lambda name: len(modules[name]["cells"]))
        _refuse_state(modules[name])
        has = ", ".join(f"{way} {port}[{bits - 1}:0]" for port, (way, bits) in ports(name).items()) or "none"
        raise _Unfit(
            f"a multiplier's ports are inputs A[7:0] and B[7:0] and output O[15:0]; {name} has {has}"
        )
    if len(fitting) > 1 and stem not in fitting:
        raise _Unfit(f"it holds several multipliers ({', '.join(fitting[:4])}); give each a file of its own")
    return stem if stem in fitting else fitting[0]


def _refuse_state(module: dict[str, Any]) -> None:
    if any(re.search("DFF|LATCH|_SR_|mem", kind) for kind, _ in module["cells"]):
        raise _Unfit("it has state (a flip-flop, latch or memory), but a multiplier must be combinational")


def _netlist(module: dict[str, Any]) -> Netlist:
    _refuse_state(module)
    if len(module["cells"]) > MOST_GATES:
        raise _Unfit(f"it has {len(module['cells']):,} gates, and the limit is {MOST_GATES:,}")
    ports = module["ports"]
    nets = {"0": 0, "1": 1} | {
        bit: FIRST_A + at for at, bit in enumerate(ports["A"]["bits"] + ports["B"]["bits"])
    }
    if len(nets) != FIRST_GATE or {"0", "1"} & set(ports["A"]["bits"] + ports["B"]["bits"]):
        raise _Unfit("a net has two drivers")
    drivers = {}
    for kind, pins in module["cells"]:
        if kind not in _GATES and kind != "$_XNOR_":
            raise _Unfit(f"it has a cell of type {kind}, which is not plain logic")
        if pins["Y"][0] in drivers or pins["Y"][0] in nets:
            raise _Unfit("a net has two drivers")
        drivers[pins["Y"][0]] = kind, [pins.get(pin, ["0"])[0] for pin in "ABS"]
    graph = {bit: sources for bit, (_, sources) in drivers.items()} | {"O": ports["O"]["bits"]}
    try:
        order = [bit for bit in TopologicalSorter(graph).static_order() if bit not in nets and bit != "O"]
    except CycleError:
        raise _Unfit("it has state (a combinational loop), but a multiplier must be combinational") from None
    gates: list[tuple[int, int, int, int]] = []
    for bit in order:
        if bit not in drivers:
            raise _Unfit("part of its output is undriven or undefined (x or z)")
        kind, (first, second, third) = drivers[bit]
        gates.append((_GATES.get(kind, Gate.XOR), nets[first], nets[second], nets[third]))
        if kind == "$_XNOR_":
            gates.append((Gate.NOT, FIRST_GATE + len(gates) - 1, 0, 0))
        nets[bit] = FIRST_GATE + len(gates) - 1
    return Netlist.of(gates, [nets[bit] for bit in ports["O"]["bits"]])
