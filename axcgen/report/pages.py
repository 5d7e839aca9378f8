"""HTML: a run's page, a comparison's, and their notebook cells. Templates escape all but the plots."""

import shlex
from pathlib import Path
from typing import Any

import jinja2

from axcgen import __version__
from axcgen.errors import InputError
from axcgen.files import write_atomically
from axcgen.report import breakdowns, comparison, plots, wording
from axcgen.run import Run

# Beyond this many classes or outputs, a point shows those that lose most.
_MOST_CLASSES = 30
_MOST_FEATURES = 12

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("axcgen.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"number": wording.number, "cost": wording.cost_text, "quoted": shlex.quote}
_TEMPLATES.globals |= {"version": __version__, "text_columns": (*wording.TEXT_COLUMNS, "run")}


def write_report(run: Run, file: Path, plot_folder: str | Path | None) -> None:
    pictures = plots.all_plots(run)
    write(file, _run_page(run, pictures))
    if plot_folder is not None:
        for name, picture in pictures.items():
            write(Path(plot_folder, f"{name}.svg"), picture)


def _run_page(run: Run, pictures: dict[str, str]) -> str:
    classes = breakdowns.class_rows(run)
    class_count = len(classes["exact"])
    if class_count > _MOST_CLASSES:
        classes = {
            at: sorted(rows, key=lambda row: row.change)[:_MOST_CLASSES] for at, rows in classes.items()
        }
    return _TEMPLATES.get_template("run.html.j2").render(
        _front_table(run),
        run=run,
        name=run.folder.resolve().name if run.folder else "run",
        folder=str(run.folder or "RUN"),
        default=run.figures("loss:1"),
        exact=run.figures("exact"),
        cost_title=wording.cost_title(run),
        accuracy_title=wording.accuracy_title(run),
        search_notes=wording.search_notes(run),
        plots=pictures,
        classes=classes,
        class_count=class_count,
        features=breakdowns.feature_rows(run),
        most_rows=_MOST_FEATURES,
        layers=breakdowns.layer_rows(run),
    )


def run_cell(run: Run) -> str:
    return _TEMPLATES.get_template("cell.html.j2").render(_front_table(run), plot=plots.front(run))


def comparison_page(compared: comparison.Comparison) -> str:
    return _TEMPLATES.get_template("comparison.html.j2").render(_comparison_table(compared))


def comparison_cell(compared: comparison.Comparison) -> str:
    return _TEMPLATES.get_template("cell.html.j2").render(_comparison_table(compared))


def write(file: str | Path, text: str) -> None:
    path = Path(file)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    if path.exists() and path.suffix.lower() not in (".html", ".htm", ".svg"):
        raise InputError(
            f"{path} exists and is no page or plot, so it is kept; give a name that ends in .html"
        )
    try:
        write_atomically(path, text.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}") from None


def _front_table(run: Run) -> dict[str, Any]:
    columns = wording.front_columns(run)
    if "trees" in columns:
        del columns["design"]
    header = list(columns)
    return {
        "header": header,
        "rows": list(zip(*columns.values(), strict=True)),
        "notes": wording.table_notes(run, header),
    }


def _comparison_table(compared: comparison.Comparison) -> dict[str, Any]:
    header, rows = compared.table()
    return {
        "header": header,
        "rows": rows,
        "notes": comparison.NOTES,
        "plot": plots.overlaid_fronts(compared.runs),
    }
