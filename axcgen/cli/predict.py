"""`axcgen predict`."""

from pathlib import Path
from typing import Annotated

import typer

from axcgen.cli.explore import InputOption, JobsOption, LabelOption, OffsetOption, PickleOption, ScaleOption

# A label from a spreadsheet's cell may hold one, which would shift every later row.
_LINE_BREAKS = str.maketrans({"\n": "\\n", "\r": "\\r"})


def predict(
    source: Annotated[Path, typer.Argument(metavar="RUN|MODEL", help="A run folder or a model file.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Rows or images; labels are not needed.")],
    point: Annotated[str | None, typer.Option(help="An id, exact, or loss:N.  [default: loss:1]")] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Print the integer class scores instead.")] = False,
    multiplier: Annotated[
        str | None, typer.Option(metavar="NAME|FILE.v", help="Use it in every layer of a network.")
    ] = None,
    label: LabelOption = None,
    input: InputOption = None,
    scale: ScaleOption = None,
    offset: OffsetOption = None,
    trust_pickle: PickleOption = False,
    jobs: JobsOption = None,
) -> None:
    """Print the emulator's label for each row, one a line."""
    options = dict(locals())
    from axcgen import prediction

    answers = prediction.predict(options.pop("source"), options.pop("data"), **options)
    for start in range(0, len(answers), 1 << 16):
        rows = answers[start : start + (1 << 16)].tolist()
        if answers.ndim > 1:
            print("\n".join(",".join(map(str, row)) for row in rows))
        else:
            lines = {label: str(label).translate(_LINE_BREAKS) for label in set(rows)}
            print("\n".join(map(lines.__getitem__, rows)))
