"""`axcgen front`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axcgen.cli.printing import JsonOption, print_json, print_table, suggest_next
from axcgen.errors import InputError
from axcgen.report import wording

if TYPE_CHECKING:
    from axcgen.run import Run

_WIDTH = 100
_LEAST_DESIGN_WIDTH = 28
# What a table that is too wide does without, first to last.
_SPARE_COLUMNS = (
    "agrees %",
    "search loss",
    "leaves",
    "trees",
    "tables",
    "worst class",
    "of exact",
    "logic depth",
)


def front(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    wide: Annotated[bool, typer.Option("--wide", help="Show every column, in full.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the figures as CSV.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List a run's front, cheapest first."""
    from axcgen.run import open_run

    if as_csv and as_json:
        raise InputError("give --csv or --json, not both")
    if as_csv:
        print(open_run(run).to_csv(), end="")
    else:
        show_front(open_run(run), run, as_json, wide)


def show_front(run: Run, folder: Path, as_json: bool, wide: bool = False) -> None:
    if as_json:
        print_json(run.summary)
    else:
        print_front(run, wide)
        suggest_next("verilog", folder, "--point", "loss:1", "-o", "rtl")


def print_front(run: Run, wide: bool = False) -> None:
    # Each title takes two lines, which keeps the columns narrow.
    columns = {
        title: [*title.rpartition(" ")[::2], *cells] for title, cells in wording.front_columns(run).items()
    }
    if not wide:
        _narrow(columns)
    header, *rows = zip(*columns.values(), strict=True)
    print_table(header, rows, left=[at for at, title in enumerate(columns) if title in wording.TEXT_COLUMNS])
    print("", *wording.table_notes(run, list(columns)), *wording.search_notes(run), sep="\n")


def _narrow(columns: dict[str, list[str]]) -> None:
    def room() -> int:
        return _WIDTH + 2 - sum(max(map(len, cells)) + 2 for cells in columns.values())

    designs = columns.pop("design", [])
    if "trees" in columns:  # which says the same in less space
        designs = []
    needed = min(max(map(len, designs)), _LEAST_DESIGN_WIDTH) + 2 if designs else 0
    for title in _SPARE_COLUMNS:
        if room() < needed:
            columns.pop(title, None)
    if designs:
        width = max(room(), needed) - 2
        columns["design"] = [text if len(text) <= width else text[: width - 3] + "..." for text in designs]
