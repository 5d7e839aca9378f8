"""A front's figures in words, for the terminal, the page and a notebook alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from axcgen.run import Run

_COST_TITLES = {"luts": "LUTs", "area": "area um2", "power": "power mW", "energy": "energy"}
# Shown where any point has them.
_FURTHER_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "agreement": ("agrees %", "{:.1f}".format),
    "worst_recall_loss": ("worst class", "{:.1f}".format),
    "logic_depth": ("logic depth", str),
    "placed_luts": ("placed LUTs", "{:,}".format),
    "fmax_mhz": ("Fmax MHz", "{:.0f}".format),
    "fits_board": ("fits board", lambda fits: "yes" if fits else "no"),
    "board_accuracy": ("board %", "{:.2f}".format),
    "trees": ("trees", "{:,}".format),
    "leaves": ("leaves", "{:,}".format),
    "tables": ("tables", "{:,}".format),
    "origin": ("origin", str),
    "summary": ("design", str),
}
TEXT_COLUMNS = ("point", "origin", "design")
_EXPLANATIONS = {
    "agrees %": "'agrees' is the share of answers that equal the exact design's.",
    "worst class": "'worst class' is the largest loss of recall in any class.",
    "logic depth": "'logic depth' estimates the LUTs on the longest path, without pipeline registers.",
}


def number(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 999.5 or isinstance(value, int) else f"{value:#.3g}".rstrip(".")


def cost_title(run: Run) -> str:
    if run.summary["objective"] == "area" and "liberty" not in run.defaults:
        return "area NANDs"
    return _COST_TITLES[run.summary["objective"]]


def cost_text(point: dict[str, Any]) -> str:
    return ("~" if point["cost_source"] == "estimate" else "") + number(point["cost"])


def accuracy_title(run: Run) -> str:
    if run.summary["kind"] == "kernel":
        return "outputs within alpha"
    return "balanced accuracy" if run.summary.get("metric") == "balanced" else "accuracy"


def front_columns(run: Run) -> dict[str, list[str]]:
    """Each column's title, and its cell for each point."""
    front, default, exact_cost = run.front, run.figures("loss:1"), run.figures("exact")["cost"]
    columns = {
        "point": [point["id"] + " *" * (point is default) for point in front],
        cost_title(run): list(map(cost_text, front)),
        "of exact": [f"{point['cost'] / exact_cost:.1%}" if exact_cost else "" for point in front],
        "held-out %": [f"{point['heldout_accuracy']:.2f}" for point in front],
        "held-out loss": [
            "" if point["exact"] else f"{point['heldout_loss']:.2f} +/- {point['heldout_margin']:.2f}"
            for point in front
        ],
        "search loss": ["" if point["exact"] else f"{point['loss']:.2f}" for point in front],
    }
    for name, (title, show) in _FURTHER_COLUMNS.items():
        if any(point.get(name) is not None for point in front):
            columns[title] = ["" if point.get(name) is None else show(point[name]) for point in front]
    return columns


def table_notes(run: Run, titles: list[str]) -> list[str]:
    """How to read the columns with these titles."""
    notes = ["* is loss:1. Losses are in percentage points, +/- a 95% interval."]
    if any(point["cost_source"] == "estimate" for point in run.front):
        notes[0] += " ~ marks an estimate."
    if run.summary["kind"] == "kernel":
        notes.append("Accuracy is the share of outputs within alpha of the exact ones.")
    if run.summary.get("metric") == "balanced":
        notes.append("Accuracy is balanced: the mean of the classes' recalls.")
    if any(point.get("board_simulated") for point in run.front):
        notes.append("The board was a simulated one.")
    return notes + [_EXPLANATIONS[title] for title in titles if title in _EXPLANATIONS]


def search_notes(run: Run) -> list[str]:
    search = run.summary["search"]
    # The exact design has no margin, so the point before it stands in.
    margin = run.figures("loss:1")["heldout_margin"] or run.front[-2:][0]["heldout_margin"]
    notes = [
        f"{search['candidates']:,} designs were scored in {search['seconds']:.1f} s, each on "
        f"{search['rows_per_candidate']:,.0f} of {search['rows']:,} rows on average.",
        f"{search['heldout_rows']:,} other rows were held out.",
    ]
    if margin > 1:
        notes[-1] += f" Those are too few to tell a 1-point loss from noise: +/- {margin:.1f}."
    if "cost_rank_correlation" in search:
        notes.append(
            f"The cost model's rank correlation with {search['yosys_runs']} Yosys results "
            f"is {search['cost_rank_correlation']:.3f}."
        )
    facts = run.summary.get("facts", {})
    return notes + [f"{name.replace('_', ' ')}: {number(value)}" for name, value in facts.items()]
