"""CSV and its relatives. The first lines tell the dialect; Polars reads the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice

import polars as pl

from axcgen.data.layout import LOOKAHEAD_ROWS, find_layout, is_number
from axcgen.data.samples import MISSING
from axcgen.data.table import Table
from axcgen.errors import InputError

_SEPARATORS = "\t;,| "
_HEAD_BYTES = 1 << 20
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_delimited(content: bytes) -> Table:
    if b"\n" not in content[:_HEAD_BYTES]:
        content = content.replace(b"\r", b"\n")
    head = content[: content.find(b"\n", _HEAD_BYTES) + 1 or None].decode("utf-8-sig")
    lines = list(islice(io.StringIO(head), LOOKAHEAD_ROWS))
    separator = max(_SEPARATORS, key=lambda separator: _fit(lines[-20:], separator))
    if separator == " " and re.search(r"(?m)^ |  | \r?$", head):
        content = re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", content)
        return read_delimited(content)

    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line_after = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        line_after.append(reader.line_num)
    if len(lines) == LOOKAHEAD_ROWS:
        rows.pop()  # A quoted cell may go on past the lines that were read.
    layout = find_layout(rows)
    body = rows[layout.first_row :]
    numbers = [cell for row in body for cell in row if is_number(cell)]
    decimal_comma = not any("." in cell for cell in numbers) and (
        separator == ";" or any("," in cell and not _GROUPED.fullmatch(cell) for cell in numbers)
    )
    skipped = line_after[layout.first_row]
    fields = max(layout.columns[-1] + 1, len(body[0]))

    def parse(columns: list[int], numeric: Collection[int], literal: Collection[str]) -> pl.DataFrame:
        schema = {str(at): pl.Float64 if at in numeric else pl.String for at in range(fields)}
        frame = pl.read_csv(
            content,
            has_header=False,
            separator=separator,
            skip_lines=skipped,
            schema=schema,
            null_values=[marker for marker in MISSING if marker not in literal],
            decimal_comma=decimal_comma and separator != ",",
        )
        if frame[:, -1].has_nulls():
            check_row_widths(content, separator, skipped, layout.columns[-1] + 1, fields)
            frame = without_empty_rows(frame, content, separator, skipped)
        return frame[:, columns]

    def read(positions: Sequence[int], textual: Collection[int], literal: Collection[str]) -> list[pl.Series]:
        columns = [layout.columns[at] for at in positions]
        numeric = layout.numeric - {layout.columns[at] for at in textual}
        try:
            return parse(columns, numeric, literal).get_columns()
        except pl.exceptions.PolarsError:
            # Reading every cell as text is slower, but lets the faulty one be named.
            check_row_widths(content, separator, skipped, layout.columns[-1] + 1, fields)
            return parse(columns, (), literal).get_columns()

    return Table(names=layout.names, width=len(layout.columns), read=read, decimal_comma=decimal_comma)


def check_row_widths(content: bytes, separator: str, skipped: int, fewest: int, most: int) -> None:
    """Polars would fill a short row with missing values, and doesn't say which row is too long."""
    reader = _rows(content, separator, skipped)
    for row in reader:
        if not fewest <= len(row) <= most and any(map(str.strip, row)):
            raise InputError(
                f"line {skipped + reader.line_num} has {len(row)} cells, but the table has {most}"
            )


def without_empty_rows(frame: pl.DataFrame, content: bytes, separator: str, skipped: int) -> pl.DataFrame:
    """A row that says "NA" throughout is a sample, though Polars reads it as it does an empty line."""
    filled = [any(map(str.strip, row)) for row in _rows(content, separator, skipped)]
    if len(filled) != len(frame):
        raise InputError("a quotation mark is not closed, or stands in the middle of a cell")
    return frame.filter(pl.Series(filled, dtype=pl.Boolean))


def _rows(content: bytes, separator: str, skipped: int) -> "csv._reader":  # type: ignore[name-defined]
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="\n")
    return csv.reader(islice(lines, skipped, None), delimiter=separator, skipinitialspace=separator != " ")


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """The right separator gives rows of one width, and the most numbers."""
    rows = [row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if row]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    numbers = sum(is_number(cell.strip()) for row in rows if len(row) == width for cell in row)
    return numbers, count * (width > 1)
