"""The plots, each as SVG text that is the same from one call to the next."""

import io
import re
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from itertools import cycle
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from axcgen.report.breakdowns import perturbations
from axcgen.report.wording import accuracy_title, cost_title
from axcgen.run import Run

Arguments = ParamSpec("Arguments")

_BLUE, _ORANGE, _INK, _GREY = "#1f66c1", "#d9622b", "#1c2430", "#5b6675"
_SERIES = (_BLUE, _ORANGE, "#1b8a6b", "#8a4fbf", "#b58900", _GREY)
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b6bfcb",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf2",
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _GREY),
}
_LARGE, _SMALL = (7.2, 4.3), (5.4, 2.9)
_BINS = 32


def _svg(
    size: tuple[float, float],
) -> Callable[[Callable[Concatenate[Axes, Arguments], None]], Callable[Arguments, str]]:
    """Turns a function that draws on axes into one that returns the picture."""

    def decorate(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
        @wraps(draw)
        def picture(*arguments: Arguments.args, **named: Arguments.kwargs) -> str:
            text = io.StringIO()
            with matplotlib.rc_context(_STYLE | {"svg.hashsalt": draw.__name__}), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph")  # The viewer's fonts draw the text.
                figure = Figure(size, layout="constrained")
                draw(figure.subplots(), *arguments, **named)
                figure.savefig(
                    text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
                )
            svg = text.getvalue()
            # Matplotlib's numbered ids would clash between the plots of one page.
            return re.sub(r'<g id="[\w.]+_\d+"', "<g", re.sub(r"\s*\n\s*", " ", svg[svg.index("<svg") :]))

        return picture

    return decorate


@_svg(_LARGE)
def front(axes: Axes, run: Run) -> None:
    """The mark of the point at index i has the id mark-i."""
    cost, accuracy = _draw_front(axes, run, _BLUE)
    axes.axhline(accuracy[-1], color=_GREY, linewidth=0.8, linestyle=(0, (4, 4)), zorder=1)
    default = run.figures("loss:1")
    for at, point in enumerate(run.front):
        colour = _INK if point["exact"] else _BLUE
        fill = "white" if point["cost_source"] == "estimate" else colour
        marker = "s" if point["exact"] else "D" if point.get("origin") == "distilled" else "o"
        axes.plot(cost[at], accuracy[at], marker, color=colour, mfc=fill, ms=6.5, gid=f"mark-{at}", zorder=3)
        if point["exact"] or point is default:
            label, place = "exact" if point["exact"] else "loss:1", (cost[at], accuracy[at])
            axes.annotate(label, place, (0, 9), textcoords="offset points", ha="center", color=_INK)
    _label_front(axes, [run])


@_svg(_LARGE)
def overlaid_fronts(axes: Axes, runs: Mapping[str, Run]) -> None:
    lines = []
    for run, colour, marker in zip(runs.values(), cycle(_SERIES), cycle("oD^vP"), strict=False):
        cost, accuracy = _draw_front(axes, run, colour)
        lines += axes.plot(cost[:-1], accuracy[:-1], marker, color=colour, ms=5.5)
        axes.plot(cost[-1], accuracy[-1], "s", color=colour, mec=_INK, ms=7)
    printable = ["".join(each if each.isprintable() else "?" for each in name) for name in runs]
    axes.legend(lines, printable, loc="lower right")
    _label_front(axes, list(runs.values()))


@_svg(_SMALL)
def impurity(axes: Axes, run: Run) -> None:
    impurities, correct = run.evidence["impurity"].clip(0, 1), run.evidence["correct"]
    for name, chosen, colour in (("right", correct, _BLUE), ("wrong", ~correct, _ORANGE)):
        if chosen.any():
            _histogram(axes, impurities[chosen], (0, 1), colour, f"{name} ({chosen.sum():,} rows)")
    axes.legend()
    axes.set(xlabel="Gini impurity of the exact design's probabilities", ylabel="share of the group")


@_svg(_SMALL)
def perturbation(axes: Axes, run: Run) -> None:
    changes = perturbations(run)
    line = {"color": _BLUE, "linewidth": 0.9}
    axes.boxplot(
        list(changes.values()),
        tick_labels=list(changes),
        whis=(5, 95),
        showfliers=False,
        showcaps=False,
        boxprops=line,
        whiskerprops=line,
        medianprops={"color": _ORANGE, "linewidth": 1.5},
    )
    axes.tick_params("x", rotation=90, labelsize=8)
    axes.grid(False, axis="x")
    axes.set(xlabel="point, cheapest first", ylabel="mean change of a probability")


@_svg(_SMALL)
def estimate_error(axes: Axes, run: Run) -> None:
    estimated, true = _confirmed(run)[:, :2].T
    reach = max(float(np.abs(estimated - true).max()), 0.05) * 1.05
    # An odd number of bins has no error in the middle of one.
    _histogram(axes, estimated - true, (-reach, reach), _BLUE, bins=_BINS + 1)
    axes.set(xlabel="estimated loss less true loss, points", ylabel=f"share of {len(true):,} designs")


@_svg(_SMALL)
def rows_scored(axes: Axes, run: Run) -> None:
    rows = run.summary["search"]["rows"]
    _histogram(axes, run.trace[:, 2].clip(0, rows), (0, rows), _BLUE)
    axes.set(xlabel=f"rows scored, of {rows:,}", ylabel=f"share of {len(run.trace):,} designs")
    axes.xaxis.set_major_formatter("{x:,.0f}")


def all_plots(run: Run) -> dict[str, str]:
    """By name, each plot that the run has data for."""
    plots = {"front": front(run)}
    if "impurity" in run.evidence:
        plots["impurity"] = impurity(run)
    if run.summary["kind"] != "kernel":
        if len(run.front) > 1:
            plots["perturbation"] = perturbation(run)
        if len(_confirmed(run)):
            plots["estimate-error"] = estimate_error(run)
        plots["rows-scored"] = rows_scored(run)
    return plots


def _confirmed(run: Run) -> np.ndarray:
    """The trace of the designs whose loss on all rows is known."""
    return run.trace[run.trace[:, 2] == run.summary["search"]["rows"]]


def _draw_front(axes: Axes, run: Run, colour: str) -> tuple[np.ndarray, np.ndarray]:
    fields = ("cost", "heldout_accuracy", "heldout_margin")
    cost, accuracy, margin = np.array([[point[name] for name in fields] for point in run.front]).T
    axes.vlines(cost, accuracy - margin, np.minimum(accuracy + margin, 100), colour, linewidth=4, alpha=0.16)
    axes.plot(cost, accuracy, color=colour, linewidth=1, alpha=0.6)
    return cost, accuracy


def _label_front(axes: Axes, runs: list[Run]) -> None:
    costs = [point["cost"] for run in runs for point in run.front]
    logarithmic = min(costs) > 0 and max(costs) > 8 * min(costs)
    if logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(costs) < 1e3 * min(costs) else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.margins(0.05, 0.08)
    relative = ", relative to exact" if runs[0].summary["objective"] == "energy" else ""
    axes.set_xlabel(cost_title(runs[0]) + relative + " (log scale)" * logarithmic)
    axes.set_ylabel(f"held-out {accuracy_title(runs[0])}, %")


def _histogram(
    axes: Axes, values: np.ndarray, span: tuple[float, float], colour: str, label: str = "", bins: int = _BINS
) -> None:
    counts, edges = np.histogram(values, bins, span)
    axes.stairs(counts / len(values), edges, fill=True, color=colour, alpha=0.65, label=label)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
