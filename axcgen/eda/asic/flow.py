"""Maps a circuit to a cell library with Yosys, and works out its area, delay and power."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from axcgen.eda.asic.library import Library, load_library
from axcgen.eda.asic.netlist import Netlist, read_netlist
from axcgen.eda.deadline import Deadline
from axcgen.eda.process import scratch_folder
from axcgen.eda.rtl import Rtl
from axcgen.eda.synthesis import REST, Flow
from axcgen.eda.yosys import run_yosys

CLOCK_MHZ = 100.0
# A memory of more words is a macro, reported in bits; a shallower one becomes gates and flip-flops.
_WORDS_IN_GATES = 32
# Power comes from as many samples as about this many gate evaluations allow, and from one at least.
_GATE_BUDGET = 2_000_000_000


def asic_figures(
    rtl: Rtl, flow: Flow, beats: np.ndarray | None, split: bool, deadline: Deadline
) -> dict[str, Any]:
    """Power is left out without `beats`. Delay and power are None if the library has only areas."""
    library = load_library(flow.liberty)
    with scratch_folder() as folder:
        netlist = map_to_cells(rtl, library, folder, split=split, deadline=deadline, system=flow.system_yosys)
    names = [*(rtl.parts if split else ()), REST]
    columns = {name: np.zeros(len(names), int) for name in ("flip_flops", "gates", "memory_bits")}
    columns["area"] = np.zeros(len(names))
    for used in netlist.instances:
        counts = np.bincount(used.parts, minlength=len(names))
        columns["flip_flops" if used.cell.clocked else "gates"] += counts
        columns["area"] += counts * used.cell.area
    for memory in netlist.memories:
        columns["memory_bits"][memory.part] += memory.content.size

    result: dict[str, Any] = {"delay_ns": None, "power_mw": None}
    if library.timed:
        # Only here is Numba loaded.
        from axcgen.eda.asic.power import KINDS, power_by_part
        from axcgen.eda.asic.schedule import schedule
        from axcgen.eda.asic.switching import simulate_gates
        from axcgen.eda.asic.timing import analyse_timing

        order = schedule(netlist)
        timing = analyse_timing(netlist, order)
        result["delay_ns"] = _rounded(timing.delay)
        if beats is not None and len(beats):
            length, period = rtl.manifest["beats_per_sample"], rtl.cycles_per_sample
            samples = min(len(beats) // length, max(1, _GATE_BUDGET // (netlist.net_count * period)))
            patience = 4 * (rtl.manifest["latency"] + samples * period) + 1000
            toggles, _ = simulate_gates(
                netlist, order, beats[: samples * length], samples, patience, deadline
            )
            clock_mhz = flow.clock_mhz or CLOCK_MHZ
            # In a steady stream, each sample's toggles fall within one period.
            power = power_by_part(netlist, timing.slews, toggles / (samples * period), clock_mhz, len(names))
            columns["power_mw"] = power.sum(1)
            result |= {
                "power_by_kind_mw": dict(zip(KINDS, map(_rounded, power.sum(0)), strict=True)),
                "energy_per_sample_nj": _rounded(power.sum() * period / clock_mhz),
                "clock_mhz": clock_mhz,
                "power_samples": samples,
            }
    result |= {name: _rounded(column.sum()) for name, column in columns.items()}
    result["library"] = library.name if flow.liberty else "generic"
    result["cells"] = dict(sorted((used.cell.name, len(used.parts)) for used in netlist.instances))
    if split:
        result["parts"] = [
            {"name": name, **{figure: _rounded(column[at]) for figure, column in columns.items()}}
            for at, name in enumerate(names)
        ]
    return result


def map_to_cells(
    rtl: Rtl,
    library: Library,
    folder: Path,
    *,
    split: bool = False,
    deadline: Deadline | None = None,
    system: bool = False,
    then: Sequence[str] = (),
) -> Netlist:
    """With `split`, parts and repeated blocks are mapped each alone. `then` holds further Yosys commands."""
    apart = [*rtl.parts.values(), *(set(rtl.manifest.get("blocks", ())) & set(rtl.modules))] if split else []
    unusable = "".join(f" -dont_use {name}" for name in library.unusable)
    mapping = "strash;dch;amap,-m" + (";topo;buffer,-p,-N,12" if library.timed else "")
    script = [
        "read_liberty -lib -ignore_miss_func -ignore_miss_dir cells.lib",
        "read_verilog design.v",
        f"hierarchy -check -top {rtl.name}",
        "setattr -unset keep_hierarchy",  # those boundaries are for LUTs
        *(f"setattr -mod -set keep_hierarchy 1 {module}" for module in sorted(apart)),
        "proc -norom -noopt",
        "flatten -noscopeinfo",
        "opt_expr",
        "opt_clean -purge",
        "wreduce",
        "memory_collect",
        f"memory_map t:$mem_v2 r:SIZE<={_WORDS_IN_GATES} %i",
        "techmap",
        "opt -fast -purge",
        "setattr -unset init",
        "dfflegalize -cell $_DFF_P_ x",
        f"dfflibmap -liberty cells.lib{unusable}",
        f"abc -liberty cells.lib{unusable} -script +{mapping}",
        "opt_clean -purge",
        "rename -enumerate",
        "setattr -mod -unset keep_hierarchy",
        "flatten -noscopeinfo",
        "opt_clean -purge",
        "write_blif -cname -param -conn -noalias -impltf netlist.blif",
        *then,
    ]
    (folder / "design.v").write_text(rtl.text, encoding="utf-8")
    (folder / "cells.lib").write_text(library.text, encoding="utf-8")
    run_yosys(script, folder, timeout=deadline.left() if deadline else None, system=system)
    numbers = {module: at for at, module in enumerate(rtl.parts.values())} if split else {}
    parts = {name: numbers[module] for name, module in rtl.instances(rtl.name).items() if module in numbers}
    with (folder / "netlist.blif").open(encoding="utf-8") as lines:
        return read_netlist(lines, library, parts)


def _rounded(value: Any) -> float:
    return int(value) if isinstance(value, np.integer) else float(f"{value:.7g}")
