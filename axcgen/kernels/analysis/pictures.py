"""The sweep's plot, and the Bayesian network as a drawing or as a file for other tools."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from axcgen.errors import InputError
from axcgen.files import write_atomically
from axcgen.kernels.analysis.question import Question
from axcgen.kernels.graph import Op

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from axcgen.kernels.analysis import Analysis

PICTURE_FORMATS = (".svg", ".png", ".pdf")
NETWORK_FORMATS = (".bif", ".bifxml", ".xdsl", ".net")
MAX_DRAWN_NODES = 400
_CLASS_COLOURS = {"precise": "#1b7837", "acceptable": "#a6dba0", "unacceptable": "#762a83"}


def check_format(option: str, path: Path | None, formats: Sequence[str]) -> None:
    if path is not None and path.suffix.lower() not in formats:
        raise InputError(f"--{option} takes a file that ends in {', '.join(formats)}, not {str(path)!r}")


def export_network(question: Question, path: Path) -> None:
    import pyagrum

    from axcgen.kernels.analysis.bayesian import whole_network

    with TemporaryDirectory() as folder:
        written = Path(folder, "network" + path.suffix.lower())
        pyagrum.saveBN(whole_network(question), str(written))
        write_atomically(path, written.read_bytes())


def draw_network(question: Question, path: Path) -> None:
    """Inputs are yellow and outputs orange, as in the paper."""
    from matplotlib.figure import Figure

    graph = question.trace.graph
    shown = [at for at, node in enumerate(graph.nodes) if node.op != Op.CONSTANT]
    if len(shown) > MAX_DRAWN_NODES:
        raise InputError(f"--draw takes up to {MAX_DRAWN_NODES} nodes, not {len(shown):,}; use --export")
    depths: dict[int, int] = {}
    for at in shown:
        depths[at] = 1 + max((depths.get(each, -1) for each in graph.nodes[at].operands), default=-1)
    sizes, placed = Counter(depths.values()), Counter[int]()
    figure = Figure((1.8 * len(sizes), 0.45 * max(sizes.values()) + 0.5))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, len(sizes) - 0.5), ylim=(1, 0))
    axes.set_axis_off()
    places = {}
    for at, depth in depths.items():
        places[at] = depth, (placed[depth] + 0.5) / sizes[depth]
        placed[depth] += 1
        colour = "gold" if depth == 0 else "orange" if at in graph.outputs else "white"
        box = {"boxstyle": "round", "facecolor": colour}
        name = question.trace.node_names[at]
        axes.text(*places[at], name, ha="center", va="center", bbox=box, parse_math=False)
        for parent in set(graph.nodes[at].operands) & depths.keys():
            arrow = {"arrowstyle": "->", "color": "grey", "shrinkB": 22}
            axes.annotate("", places[at], places[parent], arrowprops=arrow, zorder=0)
    _save(figure, path)


def plot_sweep(analyses: Sequence["Analysis"], path: Path) -> None:
    """A panel for each drop, with a stacked bar for each alpha: the mean over the outputs."""
    from matplotlib.figure import Figure

    drops = list(dict.fromkeys(each.drop for each in analyses))
    figure = Figure((1 + max(2.2, 0.25 * len(analyses) / len(drops)) * len(drops), 3.6), layout="constrained")
    panels = figure.subplots(1, len(drops), sharey=True, squeeze=False)[0]
    for axes, drop in zip(panels, drops, strict=True):
        shown = [each for each in analyses if each.drop == drop]
        shares = np.array([each.mean_classes for each in shown]).T
        bottoms = shares.cumsum(0) - shares
        for (name, colour), heights, bottom in zip(_CLASS_COLOURS.items(), shares, bottoms, strict=True):
            axes.bar([str(each.alpha) for each in shown], heights, bottom=bottom, color=colour, label=name)
        axes.set(title=f"drop {drop}", xlabel="alpha", ylim=(0, 1))
        axes.tick_params("x", rotation=90)
    panels[0].set_ylabel("probability, mean over outputs")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    _save(figure, path)


def _save(figure: "Figure", path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower())
    write_atomically(path, picture.getvalue())
