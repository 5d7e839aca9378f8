"""`axcgen analyze`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axcgen.cli.printing import JsonOption, print_json, print_table
from axcgen.errors import InputError

if TYPE_CHECKING:
    from axcgen.kernels.analysis import Analysis, OutputError
    from axcgen.kernels.declaration import Trace

_CLASS_NAMES = ("precise", "acceptable", "unacceptable")


def analyze(
    file: Annotated[Path, typer.Argument(metavar="FILE.py", help="A Python file with a @kernel; it is run.")],
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="K", help="Low bits to drop from every input, or NAME=K for one. Repeatable."),
    ] = None,
    alpha: Annotated[
        list[float] | None, typer.Option(metavar="A", help="The largest acceptable error. Repeatable.")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="best|paper|simulate", help="How to get the figures.")
    ] = "best",
    given: Annotated[
        list[str] | None, typer.Option(metavar="NODE=P|A|U", help="Evidence about a node. Repeatable.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Input samples, in place of uniform ones.")] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Try each drop and alpha that is not given.")
    ] = False,
    plot: Annotated[Path | None, typer.Option(help="Plot the classes to this .svg, .png or .pdf.")] = None,
    export: Annotated[
        Path | None, typer.Option(help="Write the paper's network as .bif, .bifxml, .xdsl or .net.")
    ] = None,
    draw: Annotated[Path | None, typer.Option(help="Draw the network to this .svg, .png or .pdf.")] = None,
    nodes: Annotated[bool, typer.Option("--nodes", help="Only list the nodes and their ranges.")] = False,
    samples: Annotated[int | None, typer.Option(help="How many samples to draw, where any are.")] = None,
    seed: Annotated[int, typer.Option(help="Fixes those samples.")] = 0,
    json: JsonOption = False,
) -> None:
    """Error classes of a kernel's outputs when its inputs lose their low bits."""
    from axcgen.kernels import analysis, loading
    from axcgen.kernels.analysis import pictures

    pictures.check_format("plot", plot, pictures.PICTURE_FORMATS)
    pictures.check_format("draw", draw, pictures.PICTURE_FORMATS)
    pictures.check_format("export", export, pictures.NETWORK_FORMATS)
    several = sweep or len(alpha or ()) > 1
    if not (nodes or sweep or (drop and alpha)):
        raise InputError("give --drop and --alpha, or --sweep to try a range of each")
    if export and several:
        raise InputError(
            "--export needs one --drop and one --alpha, since the network's tables depend on them"
        )
    kernel = loading.read(file)
    if nodes:
        return _print_nodes(kernel.trace, json)
    drops = [drop] if drop else None
    analyses = analysis.sweep(
        kernel, drops, alpha or None, method=method, given=given or (), data=data, samples=samples, seed=seed
    )
    if draw:
        pictures.draw_network(analyses[0].question, draw)
    if export:
        pictures.export_network(analyses[0].question, export)
    if plot:
        pictures.plot_sweep(analyses, plot)
    if several:
        _print_sweep(analyses, json)
    elif json:
        print_json(analyses[0].json())
    else:
        _print_outputs(analyses[0])


def _print_nodes(trace: "Trace", json: bool) -> None:
    names = trace.node_names
    rows = [
        (name, [names[at] for at in node.operands], node.low, node.high)
        for name, node in zip(names, trace.graph.nodes, strict=True)
    ]
    header = ("name", "operands", "low", "high")
    if json:
        print_json({"nodes": [dict(zip(header, row, strict=True)) for row in rows]})
    else:
        print_table(header, [(name, " ".join(operands), *limits) for name, operands, *limits in rows], (0, 1))


def _print_outputs(analysis: "Analysis") -> None:
    counts = Counter(analysis.places)
    rows = [
        (
            each.name + (f" and {counts[place] - 1:,} alike" if counts[place] > 1 else ""),
            *(f"{getattr(each, name):.6f}" for name in _CLASS_NAMES),
            "-" if each.mean_error is None else f"{each.mean_error:.6g}",
            each.worst_error if each.exact else f"<= {each.worst_error}",
            _certainty(each),
        )
        for place, each in enumerate(analysis.distinct)
    ]
    print_table(("output", *_CLASS_NAMES, "mean error", "worst error", "probabilities"), rows, (0, 6))


def _print_sweep(analyses: list["Analysis"], json: bool) -> None:
    """The classes are means over the outputs."""
    loosest = [max(each.distinct, key=lambda output: output.margin or 0) for each in analyses]
    if json:
        points = [
            {"drop": each.drop, "alpha": each.alpha, "basis": output.basis, "margin": output.margin}
            | dict(zip(_CLASS_NAMES, each.mean_classes, strict=True))
            for each, output in zip(analyses, loosest, strict=True)
        ]
        return print_json({"method": analyses[0].method, "sweep": points})
    rows = [
        (each.drop, each.alpha, *(f"{share:.6f}" for share in each.mean_classes), _certainty(output))
        for each, output in zip(analyses, loosest, strict=True)
    ]
    print_table(("drop", "alpha", *_CLASS_NAMES, "probabilities"), rows, (0, 5))


def _certainty(output: "OutputError") -> str:
    from axcgen.kernels.analysis.question import CONFIDENCE

    if output.samples is None:
        return "exact" if output.exact else "the paper's estimate"
    source = "rows of the data" if output.basis == "data" else "samples"
    return f"+-{output.margin:.4f} at {CONFIDENCE:.1%} confidence, from {output.samples:,} {source}"
