"""Results go to standard output; progress and messages to standard error."""

import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> None:
    """Columns align right but for those in `left`. Cells are never cut or wrapped, so they can be piped."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.ljust(widths[at]) if at in left else cell.rjust(widths[at]) for at, cell in enumerate(row)
        )
        print("  ".join(padded).rstrip())


def suggest_next(*words: object) -> None:
    sys.stdout.flush()
    print("Next:", shlex.join(["axcgen", *map(str, words)]), file=sys.stderr)
