"""The commands that work with an FPGA board: bitstream and board."""

from pathlib import Path
from typing import Annotated, Any

import typer

from axcgen.cli.circuits import (
    DspOption,
    MacsOption,
    NameOption,
    PipelineOption,
    PointOption,
    RowsOption,
    RunArgument,
    ScoresOption,
    given,
)
from axcgen.cli.printing import JsonOption, print_json, print_table, suggest_next
from axcgen.errors import ToolError

BaudOption = Annotated[int | None, typer.Option("--baud", help="The serial link's rate.  [default: 2000000]")]


def bitstream(
    run: RunArgument,
    board: Annotated[
        str, typer.Option(metavar="NAME", help="icebreaker, ulx3s-85f, arty-a7, or a .toml file.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write to.")],
    point: PointOption = None,
    program: Annotated[bool, typer.Option("--program", help="Load it with the board's programmer.")] = False,
    clock: Annotated[
        float | None, typer.Option(metavar="MHZ", help="The circuit's clock.  [default: the board's]")
    ] = None,
    baud: BaudOption = None,
    name: NameOption = None,
    pipeline: PipelineOption = None,
    macs: MacsOption = None,
    dsp: DspOption = False,
    scores: ScoresOption = False,
    json: JsonOption = False,
) -> None:
    """Wrap a point in a serial bridge, then place, route and pack it for a board."""
    from axcgen.run import open_run

    opened = open_run(run)
    options = given(
        name=name, pipeline=pipeline, macs=macs, dsp=dsp, scores=scores, clock_mhz=clock, baud=baud
    )
    front = opened.front if opened.summary["objective"] == "luts" else ()
    result = opened.point(point or "loss:1").bitstream(board, output, program=program, front=front, **options)
    if json:
        print_json(result)
        return
    _print_build(result)
    repeated = given(point=point, name=name, baud=baud)
    if not program:
        repeated |= given(pipeline=result.get("pipeline"), macs=result.get("macs"))
    words = [word for key, value in repeated.items() for word in (f"--{key}", value)]
    words += [f"--{flag}" for flag in given(dsp=dsp, scores=scores)]
    suggest_next("board", run, "DATA", *words, "--port", "DEVICE" if program else "sim")


def board(
    run: RunArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Samples; with labels, accuracy is reported.")],
    port: Annotated[
        str, typer.Option(metavar="DEVICE|sim", help="A serial port, or sim to simulate a board.")
    ],
    point: PointOption = None,
    rows: RowsOption = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write the board's labels, one a line."),
    ] = None,
    baud: BaudOption = None,
    board: Annotated[
        str | None, typer.Option(metavar="NAME", help="The board that sim simulates.  [default: icebreaker]")
    ] = None,
    simulator: Annotated[
        str | None, typer.Option(help="icarus or verilator.  [default: the quickest installed]")
    ] = None,
    netlist: Annotated[bool, typer.Option("--netlist", help="Simulate the synthesised cells.")] = False,
    name: NameOption = None,
    pipeline: PipelineOption = None,
    macs: MacsOption = None,
    dsp: DspOption = False,
    scores: ScoresOption = False,
    json: JsonOption = False,
) -> None:
    """Run rows on a board through its serial port, and compare every answer with the emulator's."""
    from axcgen.run import open_run

    options = given(name=name, pipeline=pipeline, macs=macs, dsp=dsp, scores=scores)
    options |= given(rows=rows, output=output, baud=baud, board=board, simulator=simulator, netlist=netlist)
    result = open_run(run).point(point or "loss:1").board(data, port, **options)
    if json:
        print_json(result)
    else:
        shown = {key: value for key, value in result.items() if key != "problem"}
        cells = [f"{value:.2f}" if isinstance(value, float) else value for value in shown.values()]
        print_table([key.replace("_", " ") for key in shown], [cells], left=())
    if "problem" in result:
        raise ToolError(result["problem"])


def _print_build(result: dict[str, Any]) -> None:
    from axcgen.boards.description import RESOURCES

    capacity = result["capacity"]
    print_table(
        [result["board"], "used" if "fmax_mhz" in result else "estimate", "available", "share"],
        [
            [title, f"{result[key]:,}", f"{capacity[key]:,}", f"{result[key] / max(capacity[key], 1):.0%}"]
            for key, title in RESOURCES.items()
        ],
    )
    timing = f"Fmax {result['fmax_mhz']:.1f} MHz" if "fmax_mhz" in result else "Vivado has yet to place it"
    picked = "".join(f", --{key} {result[key]}" for key in ("pipeline", "macs") if key in result)
    print(f"Point {result['point']}{picked}, fingerprint {result['fingerprint']}")
    print(f"Clock {result['clock_mhz']:g} MHz; {timing}", *result["files"], sep="\n")
