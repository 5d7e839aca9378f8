"""Building a design for a board: a bitstream by the open tools, or a project for Vivado."""

import json
import logging
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from axcgen.boards.choices import Choices
from axcgen.boards.clocks import pll_dividers
from axcgen.boards.description import RESOURCES, Board
from axcgen.boards.protocol import DEFAULT_BAUD, check_baud
from axcgen.boards.refusal import BRIDGE_LUTS, TooLarge, check_memory
from axcgen.boards.system import System, check_streams
from axcgen.boards.top import bit_cycles
from axcgen.hdl_templates import render

from axcgen.design import Design
from axcgen.eda import nextpnr
from axcgen.eda.deadline import Deadline
from axcgen.eda.process import keep_log, run_tool, scratch_folder
from axcgen.eda.synthesis import synthesize
from axcgen.eda.verilog import generate
from axcgen.errors import InputError, ToolError
from axcgen.files import write_atomically
from axcgen.options import CircuitOptions, check_range

# Another seed moves Fmax by several percent, so a near miss is placed again.
_SEEDS = 3
_NEAR_MISS = 0.92
_MOST_BRAM_EXCESS = 1.3
_messages = logging.getLogger("axcgen")


class MissedTiming(ToolError):
    def __init__(self, system: System, figures: dict[str, Any], log: Path) -> None:
        self.figures = figures
        slower = "a cheaper --point" if system.board.target == "ice40" else "a lower --clock"
        super().__init__(
            f"missed timing: the design reaches {figures['fmax_mhz']:.1f} MHz on {system.board.name}, "
            f"not {system.mhz:g}; try {slower}; the critical path is in {log}"
        )


@dataclass(frozen=True, kw_only=True)
class Build:
    board: Board
    stem: str
    figures: dict[str, Any]  # the JSON of `axcgen bitstream`
    files: dict[str, bytes | str]  # by suffix

    def write(self, folder: Path) -> list[Path]:
        files = self.files | {"json": json.dumps(self.figures, indent=2) + "\n"}
        paths = [folder / f"{self.stem}.{suffix}" for suffix in files]
        for path, content in zip(paths, files.values(), strict=True):
            write_atomically(path, content)
        return paths

    def program(self, folder: Path) -> None:
        """Runs the board's programmer on the files that `write` left in `folder`."""
        tool, *arguments = (word.replace("{name}", self.stem) for word in self.board.programmer)
        _messages.info(f"Programming: {shlex.join([tool, *arguments])}")
        run_tool(Path(tool).name, [require_programmer(self.board), *arguments], folder).unlink()


def require_programmer(board: Board) -> Path:
    found = shutil.which(board.programmer[0])
    if found is None:
        raise InputError(f"programming {board.name} needs {board.programmer[0]} on PATH")
    return Path(found).absolute()


def build(
    design: Design,
    board: Board,
    given: CircuitOptions,
    *,
    mhz: float | None = None,
    baud: int = DEFAULT_BAUD,
    timeout: float | None = None,
) -> Build:
    """Raises `TooLarge` before placing what can't fit, and `MissedTiming` if no choice is fast enough."""
    check_range("clock", mhz, 3.125, 400)
    check_baud(baud)
    check_streams(given)
    mhz = mhz or board.clock_for(design.kind)
    pll_dividers(board, mhz)
    bit_cycles(mhz, baud)
    deadline = Deadline(timeout)
    choices = Choices(design, given, board.target, mhz, baud)
    options, tried = choices.first(), []
    check_memory(board, choices.manifest(options).get("memory_bits", 0))
    while True:
        tried.append(options)
        system = System(rtl=generate(design, options), board=board, mhz=mhz, baud=baud)
        try:
            if board.target not in nextpnr.FAMILIES:
                return _vivado_project(system, deadline)
            return _bitstream(system, choices, deadline)
        except TooLarge as error:
            excess = max(error.used[key] / max(board.capacity[key], 1) for key in RESOURCES)
            following = choices.smaller(options, excess)
            # Neither fewer multipliers nor fewer registers make the weights any smaller.
            hopeless = error.used["brams"] > _MOST_BRAM_EXCESS * board.capacity["brams"]
            if hopeless or following is None or following in tried:
                raise
            _messages.info(f"It needs {board.shortage(error.used)}")
        except MissedTiming as error:
            following = choices.faster(options, error.figures["fmax_mhz"])
            if following is None or following in tried:
                raise
        options = following


def _bitstream(system: System, choices: Choices, deadline: Deadline) -> Build:
    board, family = system.board, nextpnr.FAMILIES[system.board.target]
    constraints = system.constraints(family.constraints)
    with scratch_folder() as folder:
        _announce(system)
        cells = nextpnr.synthesize_netlist(
            board.target, system.top, system.text, folder, timeout=deadline.left()
        )
        used = {key: cells[key] for key in RESOURCES}
        # Flip-flops and carries that share a site with no LUT take one of their own.
        at_most = used["luts"] + used["flip_flops"] + 2 * cells["carries"]
        if not board.shortage(used) and at_most > board.capacity["luts"]:
            used |= nextpnr.packed_size(board.target, board.device, constraints, folder)
        if board.shortage(used):
            raise TooLarge(board, used)

        for seed in range(1, _SEEDS + 1):
            _messages.info(f"Placing and routing {used['luts']:,} LUTs for {system.mhz:g} MHz")
            placed = nextpnr.place_and_route(
                board.target,
                board.device,
                constraints,
                system.mhz,
                folder,
                seed=seed,
                timeout=deadline.left(),
            )
            figures = _figures(system, used | placed.used) | {
                "fmax_mhz": round(placed.fmax_mhz, 2),
                "seed": seed,
            }
            if placed.fmax_mhz >= system.mhz:
                files: dict[str, bytes | str] = {
                    family.bitstream: nextpnr.pack(board.target, folder),
                    "v": system.text,
                    family.constraints: constraints,
                    "log": placed.log.read_bytes(),
                }
                return Build(board=board, stem=system.top, figures=figures, files=files)
            _messages.info(f"It reaches {placed.fmax_mhz:.1f} MHz")
            if placed.fmax_mhz < _NEAR_MISS * system.mhz or choices.faster(
                system.rtl.options, placed.fmax_mhz
            ):
                break
        raise MissedTiming(system, figures, keep_log(placed.log))


def _vivado_project(system: System, deadline: Deadline) -> Build:
    """Only Vivado can place it, so its size is Yosys's count for the circuit, and it has no Fmax."""
    text = system.text
    _announce(system)
    cells = synthesize(system.rtl, "xc7", timeout=deadline.left())
    used = {key: cells[key] for key in RESOURCES}
    used["luts"] += BRIDGE_LUTS
    used["flip_flops"] += BRIDGE_LUTS // 2 + 8 * len(system.layout.read_bytes)
    used["brams"] += -(-system.layout.window(system.baud) // 2048)
    if system.board.shortage(used):
        raise TooLarge(system.board, used)
    files: dict[str, bytes | str] = {
        "tcl": render("vivado.tcl.j2", name=system.top, board=system.board),
        "v": text,
        "xdc": system.constraints("xdc"),
    }
    return Build(board=system.board, stem=system.top, figures=_figures(system, used, "estimate"), files=files)


def _picked(system: System) -> dict[str, int]:
    options = {"pipeline": system.rtl.options.pipeline, "macs": system.rtl.options.macs}
    return {name: value for name, value in options.items() if value is not None}


def _announce(system: System) -> None:
    picked = "".join(f" with --{name} {value}" for name, value in _picked(system).items())
    _messages.info(f"Synthesising for {system.board.name}{picked}")


def _figures(system: System, used: dict[str, int], source: str = "nextpnr") -> dict[str, Any]:
    return {
        "board": system.board.name,
        **used,
        "size_source": source,
        "capacity": system.board.capacity,
        "clock_mhz": system.mhz,
        "baud": system.baud,
        **_picked(system),
        "bytes_per_row": system.layout.row_bytes,
        "fingerprint": system.rtl.fingerprint,
    }
