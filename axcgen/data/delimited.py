"""CSV and its relatives. The first lines tell the dialect; Polars reads the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from axcgen.data.layout import LOOKAHEAD_ROWS, find_layout, is_number
from axcgen.data.samples import MISSING
from axcgen.data.table import Table
from axcgen.data.unpacking import content_of
from axcgen.errors import InputError

_SEPARATORS = "\t;,| "
_HEAD_BYTES = 8 << 20
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_delimited(source: Path | bytes) -> Table:
    start = content_of(source, _HEAD_BYTES)
    if b"\r" in start and b"\n" not in start:
        return read_delimited(content_of(source).replace(b"\r", b"\n"))
    head = start[: start.rfind(b"\n") + 1 if len(start) == _HEAD_BYTES else None].decode("utf-8-sig")
    if "\0" in head:
        raise InputError("it is not UTF-8 text, nor another kind of data file that axcgen reads")
    if not head and len(start) == _HEAD_BYTES:
        raise InputError(f"its first line is longer than the limit of {_HEAD_BYTES >> 20} MiB")
    lines = list(islice(io.StringIO(head), LOOKAHEAD_ROWS))
    separator = max(_SEPARATORS, key=lambda separator: _fit(lines[-20:], separator))
    if separator == " " and re.search(r"(?m)^ |  | \r?$", "".join(lines[1:])):
        return read_delimited(re.sub(rb"(?m)^ +| (?= |\r?$)", b"", content_of(source)))
    if separator != " " and any(f'{separator} "' in line for line in lines):
        # Polars takes a quotation mark for one only at the very start of a cell.
        source = re.sub(re.escape(separator).encode() + b' +"', separator.encode() + b'"', content_of(source))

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
    fewest = layout.columns[-1] + 1
    fields = max(fewest, len(body[0]))

    def parse(columns: list[int], numeric: Collection[int], markers: Collection[str]) -> pl.DataFrame:
        schema = {str(at): pl.Float64 if at in numeric else pl.String for at in range(fields)}
        frame = pl.read_csv(
            source,
            glob=False,
            has_header=False,
            separator=separator,
            skip_lines=skipped,
            schema=schema,
            null_values=sorted(markers) or None,
            decimal_comma=decimal_comma and separator != ",",
        )
        if frame[:, -1].has_nulls():
            frame = _without_blank_lines(frame, content_of(source), separator, skipped, fewest)
        return frame[:, columns]

    def read(positions: Sequence[int], textual: Collection[int], literal: Collection[str]) -> list[pl.Series]:
        columns = [layout.columns[at] for at in positions]
        numeric = layout.numeric - {layout.columns[at] for at in textual}
        markers = set(MISSING).difference(literal)
        # Each marker slows Polars down, so only those seen so far are tried first.
        for tried in (markers.intersection(cell for row in body for cell in row), markers):
            with suppress(pl.exceptions.PolarsError):
                return parse(columns, numeric, tried).get_columns()
        try:
            # Reading every cell as text is slower still, but lets the faulty one be named.
            return parse(columns, (), markers).get_columns()
        except pl.exceptions.PolarsError:
            _check_widths(_all_rows(content_of(source), separator, skipped), fewest, fields)
            raise

    return Table(names=layout.names, width=len(layout.columns), read=read, decimal_comma=decimal_comma)


def _check_widths(rows: Iterable[tuple[int, list[str]]], fewest: int, most: int) -> list[int]:
    """Polars fills a short row with missing values, and doesn't say which row is too long.

    Takes rows with their line numbers, and returns the places among them of the blank lines.
    """
    blank = []
    for at, (line, row) in enumerate(rows):
        if len(row) < max(fewest, 2) and not any(map(str.strip, row)):
            blank.append(at)
        elif not fewest <= len(row) <= most:
            raise InputError(f"line {line} has {len(row)} cells, but the table has {most}")
    return blank


def _all_rows(content: bytes, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="\n")
    reader = csv.reader(islice(lines, skipped, None), delimiter=separator)
    return ((skipped + reader.line_num, row) for row in reader)


def _without_blank_lines(
    frame: pl.DataFrame, content: bytes, separator: str, skipped: int, fewest: int
) -> pl.DataFrame:
    """Only a row that ends in a missing value can be blank or short."""
    suspects = frame[:, -1].is_null().arg_true().to_numpy()
    # Lines are found a block at a time, to keep the memory small.
    text = np.frombuffer(content, np.uint8)
    breaks = [
        at + np.flatnonzero(text[at : at + _HEAD_BYTES] == 10) for at in range(0, len(text), _HEAD_BYTES)
    ]
    starts = (
        np.concatenate([[-1], *breaks, [] if text[-1] == 10 else [len(text)]]).astype(np.int64)[skipped:] + 1
    )
    if len(starts) - 1 == len(frame):
        lines = (content[starts[row] : starts[row + 1]].decode() for row in suspects)
        rows = zip((skipped + 1 + suspects).tolist(), csv.reader(lines, delimiter=separator), strict=True)
        blank = suspects[_check_widths(rows, fewest, frame.width)]
    else:  # Some cell spans lines.
        blank = np.array(_check_widths(_all_rows(content, separator, skipped), fewest, frame.width))
    return frame.filter(~np.isin(np.arange(len(frame)), blank)) if len(blank) else frame


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """The right separator gives rows of one width, and the most numbers."""
    rows = [row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if row]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    numbers = sum(is_number(cell.strip()) for row in rows if len(row) == width for cell in row)
    return numbers, count * (width > 1)
