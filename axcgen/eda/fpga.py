"""The Yosys script of each FPGA target, and what the cells that it leaves count as."""

import re
from collections.abc import Mapping

FIGURES = ("luts", "flip_flops", "brams", "dsps", "carries")
MEMORY_LIBRARY = "lut6_memories.txt"
LOOK_UP_RULE = "look_ups.v"

# For each figure, cell types as patterns, with how much one such cell counts.
_CELLS: dict[str, dict[str, dict[str, int]]] = {
    "lut6": {
        "luts": {r"\$lut|\$__LUT_RAM_": 1},
        "flip_flops": {r"\$_\w*DFF\w*": 1},
        "brams": {r"\$__BLOCK_RAM_": 1},
        "dsps": {r"\$__DSP_": 1},
    },
    "xc7": {
        "luts": {
            r"LUT\d|SRL\w+|RAM(32|64)X1S": 1,
            r"RAM(32|64)X1D|RAM128X1S": 2,
            r"RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
        },
        "flip_flops": {r"FD[RSCP]E(_1)?": 1},
        "brams": {"RAMB18E1": 1, "RAMB36E1": 2},
        "dsps": {"DSP48E1": 1},
        "carries": {"CARRY4": 1},
    },
    "ice40": {
        "luts": {"SB_LUT4": 1},
        "flip_flops": {r"SB_DFF\w*": 1},
        "brams": {r"SB_RAM40_4K\w*": 1},
        "dsps": {"SB_MAC16": 1},
        "carries": {"SB_CARRY": 1},
    },
    "ecp5": {
        "luts": {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        "flip_flops": {"TRELLIS_FF": 1},
        "brams": {r"P?DPW?16KD": 1},
        "dsps": {"MULT18X18D": 1},
        "carries": {"CCU2C": 1},
    },
}
_DSP_BLOCKS = (
    "techmap -map +/mul2dsp.v -D DSP_A_MAXWIDTH=25 -D DSP_B_MAXWIDTH=18 -D DSP_A_MINWIDTH=2"
    " -D DSP_B_MINWIDTH=2 -D DSP_Y_MINWIDTH=9 -D DSP_NAME=$__DSP_",
    "chtype -set $mul t:$__soft_mul",
)


def script(target: str, top: str, *, memories: bool, products: bool, tables: bool, dsp: bool) -> list[str]:
    """The flags let lut6, which a search runs many times, skip the passes that have nothing to do."""
    if target != "lut6":
        command = {
            "xc7": "synth_xilinx -family xc7 -flatten -noiopad -noclkbuf",
            "ice40": "synth_ice40 -dsp",
            "ecp5": "synth_ecp5",
        }[target]
        # The last steps only name and check the cells, and take as long as the rest.
        return [f"{command} -top {top} -run :check"]
    steps = [f"hierarchy -check -top {top}", "proc -norom -noopt", "flatten -noscopeinfo", "opt_expr"]
    steps += ["opt_clean -purge", "opt_dff"]
    if memories:
        steps += [
            # Merges a word's write enables; with one for each bit, each bit would take a block RAM.
            "opt_reduce",
            "opt_clean",
            "memory -nomap",
            f"memory_libmap -lib {MEMORY_LIBRARY} -logic-cost-rom 0.015625",
        ]
        steps += ["memory_map", "opt -fast -mux_bool"]
    if products:
        steps += ["wreduce", *(_DSP_BLOCKS if dsp else ())]
    if tables:
        steps += ["wreduce t:$shr", f"techmap -map {LOOK_UP_RULE}", "bmuxmap"]
    return [
        *steps,
        "techmap",
        "opt_expr",
        "opt_merge t:$_*DFF*",
        "opt_dff",
        "opt_clean -purge",
        # Giving up early on hard equivalences saves up to a third of the time, for much the same count.
        "abc -lut 6 -script +strash;dch,-C,20;if,-a;mfs2",
        "opt_clean",
    ]


def figures(target: str, cells: Mapping[str, int]) -> dict[str, int]:
    return {
        figure: sum(
            count * weight
            for pattern, weight in _CELLS[target].get(figure, {}).items()
            for cell, count in cells.items()
            if re.fullmatch(pattern, cell)
        )
        for figure in FIGURES
    }
