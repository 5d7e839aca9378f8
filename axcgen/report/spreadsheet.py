"""A front as CSV."""

import csv
import io
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@")


def front_csv(front: list[dict[str, Any]]) -> str:
    """A row for each point, with its JSON fields as columns; a layer's are named LAYER.FIELD."""
    rows = [_flat(point) for point in front]
    names = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _flat(point: dict[str, Any]) -> dict[str, Any]:
    row = {name: value for name, value in point.items() if name != "layers"}
    for layer in point.get("layers", ()):
        row |= {f"{layer['name']}.{name}": value for name, value in layer.items() if name != "name"}
    return row


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    if value is None or isinstance(value, int | float):
        return value
    text = " ".join(str(value).split())
    return "'" + text if text.startswith(_FORMULA_STARTS) else text
