"""What a circuit costs on an FPGA or in a cell library, by Yosys."""

import json
import re
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import numpy as np

from axcgen import storage
from axcgen.design import Design
from axcgen.eda import fpga
from axcgen.eda.cache import cached, key_of, source_digest
from axcgen.eda.deadline import Deadline
from axcgen.eda.process import scratch_folder
from axcgen.eda.rtl import Rtl
from axcgen.eda.yosys import run_yosys, yosys_version
from axcgen.errors import InputError
from axcgen.hdl_templates import FOLDER
from axcgen.options import TARGETS, CircuitOptions, check_choice, check_range, core_count

# The part that holds whatever is outside the core's named submodules.
REST = "other"


@dataclass(frozen=True, kw_only=True)
class Flow:
    """How to synthesise. `parts` asks for a breakdown, and `clock_mhz` is the rate that power is given at."""

    target: str = "lut6"
    liberty: str | Path | None = None
    clock_mhz: float | None = None
    parts: bool = False
    system_yosys: bool = False

    def __post_init__(self) -> None:
        check_choice("target", self.target, TARGETS)
        check_range("clock", self.clock_mhz, 0.001, 100_000)
        for option, value in (("liberty", self.liberty), ("clock", self.clock_mhz)):
            if value is not None and self.target != "asic":
                raise InputError(f"--{option} applies to --target asic, not {self.target}")
        if self.liberty is not None:
            from axcgen.eda.asic.library import load_library

            load_library(self.liberty)

    def key(self, beats: np.ndarray | None) -> str:
        """Covers everything but the circuit that a result depends on."""
        library = self.liberty and Path(self.liberty).read_bytes()
        stimulus = storage.digest(beats) if self.target == "asic" else None
        return key_of(self, library, stimulus, yosys_version(self.system_yosys), source_digest())


def synthesize_design(
    design: Design,
    options: CircuitOptions,
    flow: Flow,
    stimulus: np.ndarray,
    *,
    timeout: float | None = None,
    jobs: int | None = None,
) -> dict[str, Any]:
    """`synthesize` for a design, whose Verilog is generated only if the result is not in the cache."""
    beats = design.beats(stimulus) if flow.target == "asic" else None
    deadline = Deadline(timeout)

    def compute() -> dict[str, Any]:
        from axcgen.eda.verilog import generate

        rtl = generate(design, options, timeout=deadline.left())
        return synthesize(rtl, flow, beats=beats, timeout=deadline.left(), jobs=jobs)

    return cached(key_of(storage.digest(design), options, flow.key(beats)), compute)


def synthesize(
    rtl: Rtl,
    target: str | Flow = "lut6",
    *,
    beats: np.ndarray | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
) -> dict[str, Any]:
    """The JSON of `axcgen synth`. For asic, `beats` are the inputs whose switching gives the power.

    Totals are the flattened design's, unless the manifest has "synthesize_by_part": then each part is
    flattened alone, and the totals are sums.
    """
    flow = Flow(target=target) if isinstance(target, str) else target
    deadline = Deadline(timeout)
    by_part = bool(rtl.manifest.get("synthesize_by_part"))

    def measure(split: bool) -> dict[str, Any]:
        if flow.target != "asic":
            return _fpga_figures(rtl, flow, split, deadline, jobs)
        from axcgen.eda.asic.flow import asic_figures

        key = key_of(rtl.text, rtl.manifest.get("blocks"), split, replace(flow, parts=False).key(beats))
        return cached(key, lambda: asic_figures(rtl, flow, beats, split, deadline))

    result = measure(by_part)
    if flow.parts and not by_part:
        result["parts"] = measure(True)["parts"]
    return {"target": flow.target, **result, "yosys": yosys_version(flow.system_yosys)} | {
        "fingerprint": rtl.fingerprint
    }


def _fpga_figures(rtl: Rtl, flow: Flow, split: bool, deadline: Deadline, jobs: int | None) -> dict[str, Any]:
    def count(top: str, text: str) -> dict[str, int]:
        return _count_cells(text, top, flow, rtl.options.dsp, deadline)

    if not split:
        cells = count(rtl.name, rtl.text)
        return {**fpga.figures(flow.target, cells), "cells": cells}
    boxes = frozenset(rtl.parts.values())
    sources = {part: (module, _text_under(rtl, module)) for part, module in rtl.parts.items()}
    sources[REST] = (rtl.name, _text_under(rtl, rtl.name, boxes) if boxes else rtl.text)
    # Unlike an executor's, this pool's threads don't make Ctrl-C wait for their Yosys.
    with ThreadPool(min(core_count(jobs), 8)) as pool:
        counts = list(pool.imap(lambda source: count(*source), sources.values()))
    total = sum(map(Counter, counts), Counter[str]())
    return {
        **fpga.figures(flow.target, total),
        "cells": {cell: number for cell, number in sorted(total.items()) if cell not in boxes},
        "parts": [
            {"name": part, **fpga.figures(flow.target, cells)}
            for part, cells in zip(sources, counts, strict=True)
        ],
    }


def _text_under(rtl: Rtl, top: str, boxes: frozenset[str] = frozenset()) -> str:
    """A module and all that it uses, with only the ports of those in `boxes`."""
    texts, waiting = {}, [top]
    while waiting:
        module = waiting.pop()
        if module in boxes:
            texts[module] = f"(* blackbox *)\n{rtl.modules[module].partition(';')[0]};\nendmodule\n"
        elif module not in texts:
            texts[module] = rtl.modules[module]
            waiting += rtl.instances(module).values()
    return "\n".join(texts.values())


def _count_cells(text: str, top: str, flow: Flow, dsp: bool, deadline: Deadline) -> dict[str, int]:
    memories = re.search(r"^\s*reg\b[^=;]*\w\s*\[\d+:\d+\];", text, re.M) is not None
    tables = "keep_hierarchy" in text
    script = [
        "read_verilog design.v",
        *fpga.script(flow.target, top, memories=memories, products=" * " in text, tables=tables, dsp=dsp),
        # Boundaries that were kept through mapping would hide their cells from the count.
        *(["setattr -unset keep_hierarchy", "flatten"] if tables else []),
        "tee -q -o stat.json stat -json",
    ]

    def compute() -> dict[str, int]:
        with scratch_folder() as folder:
            (folder / "design.v").write_text(text, encoding="utf-8")
            for rules in (fpga.MEMORY_LIBRARY, fpga.LOOK_UP_RULE):
                shutil.copy(FOLDER / rules, folder)
            run_yosys(script, folder, timeout=deadline.left(), system=flow.system_yosys)
            cells = json.loads((folder / "stat.json").read_bytes())["modules"][f"\\{top}"][
                "num_cells_by_type"
            ]
        return {cell: number for cell, number in cells.items() if cell != "$scopeinfo"}

    library = (FOLDER / fpga.MEMORY_LIBRARY).read_bytes()
    return cached(key_of(text, script, library, yosys_version(flow.system_yosys)), compute)
