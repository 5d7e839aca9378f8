"""The commands that work on a point's circuit: verilog, synth and simulate."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from axcgen.cli.printing import JsonOption, print_json, print_table, suggest_next
from axcgen.errors import ToolError

if TYPE_CHECKING:
    from axcgen.point import Point
    from axcgen.run import Run

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `explore` wrote.")]
DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help="Samples; they need no labels.")]
PointOption = Annotated[
    str | None, typer.Option("--point", help="An id, exact, or loss:N.  [default: loss:1]")
]
RowsOption = Annotated[int | None, typer.Option("--rows", help="Take only the first N samples.")]
NameOption = Annotated[
    str | None, typer.Option("--name", help="The top module, and the prefix of all others.  [default: axc]")
]
PipelineOption = Annotated[
    int | None, typer.Option("--pipeline", help="Register stages of a forest or a kernel.")
]
MacsOption = Annotated[int | None, typer.Option("--macs", help="Multipliers that a network's layers share.")]
DspOption = Annotated[bool, typer.Option("--dsp", help="Put exact products in DSP blocks.")]
ScoresOption = Annotated[bool, typer.Option("--scores", help="Add the class scores to the answer.")]
BareOption = Annotated[bool, typer.Option("--bare", help="Only the combinational core: input x, output y.")]
RtlOption = Annotated[Path | None, typer.Option("--rtl", help="Work on a folder that `verilog` wrote.")]

_HEADINGS = {
    "luts": "LUTs",
    "flip_flops": "flip-flops",
    "brams": "block RAMs",
    "dsps": "DSPs",
    "carries": "carry cells",
    "memory_bits": "memory bits",
    "area": "area",
    "delay_ns": "delay (ns)",
    "power_mw": "power (mW)",
}


def given(**options: Any) -> dict[str, Any]:
    """The options that the user typed."""
    return {name: value for name, value in options.items() if value is not None and value is not False}


def verilog(
    run: RunArgument,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write to.")],
    point: PointOption = None,
    name: NameOption = None,
    pipeline: PipelineOption = None,
    macs: MacsOption = None,
    dsp: DspOption = False,
    scores: ScoresOption = False,
    bare: BareOption = False,
    vectors: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Add a self-checking testbench for these samples.")
    ] = None,
    rows: RowsOption = None,
    json: JsonOption = False,
) -> None:
    """Write a point's circuit as Verilog, with a JSON manifest of its ports."""
    options = given(name=name, pipeline=pipeline, macs=macs, dsp=dsp, scores=scores, bare=bare)
    _, chosen = _open(run, point, None, name)
    rtl = chosen.verilog(output, vectors=vectors, rows=rows, **options)
    names = [f"{rtl.name}.v", f"{rtl.name}.json"]
    names += [f"{rtl.name}_tb.v", "input.hex", "expected.hex"] if vectors else []
    files = [str(output / file) for file in names]
    if json:
        print_json(rtl.manifest | {"fingerprint": rtl.fingerprint, "files": files})
        return
    sizes = "{input_bits} bits in, {output_bits} bits out, latency {latency}".format_map(rtl.manifest)
    print(f"Point {chosen.id}, fingerprint {rtl.fingerprint}: {sizes}", *files, sep="\n")
    suggest_next("synth", run, "--rtl", output, *(["--name", name] if name else []))


def synth(
    run: RunArgument,
    point: PointOption = None,
    target: Annotated[
        str | None, typer.Option(help="lut6, xc7, ice40, ecp5 or asic.  [default: the run's, or lut6]")
    ] = None,
    liberty: Annotated[
        Path | None, typer.Option(help="The cell library for asic.  [default: a generic one]")
    ] = None,
    clock: Annotated[
        float | None, typer.Option(metavar="MHZ", help="The clock rate for asic power.  [default: 100]")
    ] = None,
    name: NameOption = None,
    pipeline: PipelineOption = None,
    macs: MacsOption = None,
    dsp: DspOption = False,
    scores: ScoresOption = False,
    bare: BareOption = False,
    rtl: RtlOption = None,
    parts: Annotated[bool, typer.Option(help="Break the point's figures down by part.")] = True,
    compare: Annotated[bool, typer.Option(help="Show the exact design beside the point.")] = True,
    system_yosys: Annotated[bool, typer.Option("--system-yosys", help="Use the yosys on PATH.")] = False,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time limit for each design.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Report a point's LUTs, flip-flops, memories and DSPs, or its area, delay and power."""
    from axcgen.eda.comparison import compare_with_exact

    options = given(name=name, pipeline=pipeline, macs=macs, dsp=dsp, scores=scores, bare=bare)
    flow = given(target=target, liberty=liberty, clock_mhz=clock, system_yosys=system_yosys, timeout=timeout)
    opened, chosen = _open(run, point, rtl, name)
    exact = opened.point("exact") if compare else None
    result = compare_with_exact(chosen, exact, flow, options, rtl=rtl, parts=parts)
    if json:
        print_json(result)
    else:
        _print_synthesis(result)


def simulate(
    run: RunArgument,
    data: DataArgument,
    point: PointOption = None,
    rows: RowsOption = None,
    simulator: Annotated[
        str | None, typer.Option(help="icarus, verilator or amaranth.  [default: the quickest installed]")
    ] = None,
    stalls: Annotated[bool, typer.Option(help="Stall both streams at random.")] = True,
    name: NameOption = None,
    pipeline: PipelineOption = None,
    macs: MacsOption = None,
    dsp: DspOption = False,
    scores: ScoresOption = False,
    bare: BareOption = False,
    rtl: RtlOption = None,
    json: JsonOption = False,
) -> None:
    """Run a point's Verilog under cocotb and compare every answer with the emulator's."""
    options = given(name=name, pipeline=pipeline, macs=macs, dsp=dsp, scores=scores, bare=bare)
    _, chosen = _open(run, point, rtl, name)
    result = chosen.simulate(data, rows=rows, simulator=simulator, stalls=stalls, rtl=rtl, **options)
    if json:
        print_json({"point": chosen.id} | result)
    else:
        shown = {key: value for key, value in ({"point": chosen.id} | result).items() if key != "problem"}
        print_table([key.replace("_", " ") for key in shown], [list(shown.values())], left=())
    if result["mismatches"]:
        raise ToolError(f"circuit and emulator disagree: {result['problem']}")


def _open(path: Path, spec: str | None, rtl: Path | None, name: str | None) -> tuple[Run, Point]:
    """A written circuit's manifest says which point it is, unless the user does."""
    from axcgen.eda.rtl import Rtl
    from axcgen.run import open_run

    run = open_run(path)
    if spec is None and rtl is not None:
        spec = Rtl.read(rtl, name).manifest.get("point")
    return run, run.point("loss:1" if spec is None else str(spec))


def _print_synthesis(result: dict[str, Any]) -> None:
    rows = [(f"point {result['point']}", result)]
    rows += [(f"  {part['name']}", part) for part in result.get("parts", ())]
    rivals = {"exact": "exact", "exact_dsp": "exact with --dsp"}
    rows += [(label, result[key]) for key, label in rivals.items() if key in result]
    rare = ("carries", "memory_bits")
    columns = [key for key in _HEADINGS if key in result and (key not in rare or result[key])]
    cells = [[label, *(_figure(figures.get(key)) for key in columns)] for label, figures in rows]
    if saved := result.get("saved_percent"):
        cells.append(["saved", *(f"{saved[key]:.1f}%" if key in saved else "" for key in columns)])
    print_table([result["target"], *(_HEADINGS[key] for key in columns)], cells)
    print(f"Fingerprint {result['fingerprint']}, Yosys {result['yosys']}")
    if "multiplier_energy_saved_percent" in result:
        saved, source = result["multiplier_energy_saved_percent"], result["multiplier_energy_source"]
        print(f"The multipliers alone save {saved:.1f}% of their energy ({source}).")
    if result["target"] == "asic":
        _print_asic_notes(result)


def _print_asic_notes(result: dict[str, Any]) -> None:
    if result["library"] == "generic":
        print("Cells are axcgen's generic library, of no real process; see --liberty. Area is in NAND gates.")
    else:
        print(f"Cells and the unit of area are those of {result['library']}.")
    if result["power_mw"] is None:
        print("The library has no timing tables, and so gives no delay or power.")
        return
    print(
        f"Power is an estimate at {result['clock_mhz']:g} MHz from the switching of "
        f"{result['power_samples']:,} of the run's samples. Wires, glitches and memories are not counted."
    )
    if result["delay_ns"] * result["clock_mhz"] > 1000:
        print(f"The delay allows only {1000 / result['delay_ns']:.3g} MHz; see --clock and --pipeline.")


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:.4g}"
