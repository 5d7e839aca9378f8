"""`axcgen front`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from axcgen.cli.printing import JsonOption, print_json, print_table, suggest_next

if TYPE_CHECKING:
    from axcgen.run import Run

_COST_TITLES = {"luts": "LUTs", "area": "area", "power": "power mW", "energy": "energy"}
# Shown where any point has them.
_FURTHER_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "agreement": ("agrees %", "{:.1f}".format),
    "worst_recall_loss": ("worst class", "{:.1f}".format),
    "placed_luts": ("placed", str),
    "fmax_mhz": ("MHz", "{:.0f}".format),
    "board_accuracy": ("board %", "{:.2f}".format),
    "origin": ("origin", str),
    "summary": ("design", str),
}


def front(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")], as_json: JsonOption = False
) -> None:
    """List a run's front, cheapest first."""
    from axcgen.run import open_run

    show_front(open_run(run), run, as_json)


def show_front(run: Run, folder: Path, as_json: bool) -> None:
    if as_json:
        print_json(run.summary)
    else:
        print_front(run)
        suggest_next("verilog", folder, "--point", "loss:1", "-o", "rtl")


def print_front(run: Run) -> None:
    summary, search, default = run.summary, run.summary["search"], run.figures("loss:1")
    further = {name: column for name, column in _FURTHER_COLUMNS.items() if any(name in p for p in run.front)}
    header = [
        "point",
        _COST_TITLES[summary["objective"]],
        "of exact",
        "held-out %",
        "held-out loss",
        "search loss",
    ]
    header += [title for title, _ in further.values()]
    exact_cost = run.figures("exact")["cost"]
    rows = [
        [
            point["id"] + (" *" if point is default else ""),
            ("~" if point["cost_source"] == "estimate" else "") + _number(point["cost"]),
            f"{point['cost'] / exact_cost:.1%}" if exact_cost else "",
            f"{point['heldout_accuracy']:.2f}",
            "" if point["exact"] else f"{point['heldout_loss']:.2f} +/- {point['heldout_margin']:.2f}",
            "" if point["exact"] else f"{point['loss']:.2f}",
            *(show(point[name]) if name in point else "" for name, (_, show) in further.items()),
        ]
        for point in run.front
    ]
    print_table(
        header, rows, left=[at for at, title in enumerate(header) if title in ("point", "origin", "design")]
    )

    estimates = " ~ marks an estimate." if any(p["cost_source"] == "estimate" for p in run.front) else ""
    print(f"\n* is loss:1.{estimates} Losses are in percentage points, +/- a 95% interval.")
    if "worst_recall_loss" in further:
        print("'agrees' is with the exact design; 'worst class' is the largest loss of recall in any class.")
    print(
        f"{search['candidates']:,} designs were scored in {search['seconds']:.1f} s, each on "
        f"{search['rows_per_candidate']:,.0f} of {search['rows']:,} rows. "
        f"{search['heldout_rows']:,} other rows were held out."
    )
    if default.get("heldout_margin", 0) > 1:
        print(f"Those are too few to tell a 1-point loss from noise: +/- {default['heldout_margin']:.1f}.")
    if "cost_rank_correlation" in search:
        print(
            f"The cost model's rank correlation with {search['yosys_runs']} Yosys results "
            f"is {search['cost_rank_correlation']:.3f}."
        )
    for name, value in summary.get("facts", {}).items():
        print(f"{name.replace('_', ' ')}: {_number(value) if isinstance(value, float) else value}")


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 or isinstance(value, int) else f"{value:#.3g}".rstrip(".")
