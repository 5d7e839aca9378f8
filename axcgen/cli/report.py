"""`axcgen report` and `axcgen compare`."""

from pathlib import Path
from typing import Annotated

import typer

from axcgen.cli.printing import JsonOption, print_json, print_table, suggest_next


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: RUN/report.html]")
    ] = None,
    plots: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write each plot as SVG.")] = None,
) -> None:
    """Write a run's front, points and plots as one HTML page that works offline."""
    from axcgen.run import open_run

    print(open_run(run).report(output, plots=plots))


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN RUN...", help="Two or more run folders.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Overlay the fronts: .html or .svg.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare fronts by coverage and hypervolume, and overlay them."""
    from axcgen.report import comparison

    compared = comparison.compare(runs)
    if output is not None:
        compared.save(output)
    if as_json:
        return print_json(compared.summary)
    print_table(*compared.table(), left=(0, 1))
    print("", *comparison.NOTES, sep="\n")
    if output is None:
        suggest_next("compare", *runs, "-o", "fronts.html")
