"""Picks the reader for a table file, and reads spreadsheets, Parquet and ARFF."""

import csv
import io
import logging
import re
from pathlib import Path

import polars as pl

from axcgen.data.delimited import read_delimited
from axcgen.data.layout import LOOKAHEAD_ROWS, find_layout
from axcgen.data.table import Table, table_of_frame
from axcgen.data.unpacking import MAX_UNPACKED_BYTES, check_archive, content_of
from axcgen.errors import InputError

MAX_CELLS = 500_000_000
_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(\S.*)""", re.IGNORECASE)


def read_table(path: Path, source: Path | bytes) -> Table:
    magic = content_of(source, 4)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if magic == b"PAR1":
        return _read_parquet(source)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        if magic == b"PK\3\4":
            check_archive(path, MAX_UNPACKED_BYTES)
        return _read_sheet(content_of(source))
    if suffix == ".arff":
        return _read_arff(content_of(source).decode("utf-8-sig"))
    if suffix in (".parquet", ".zip", ".json") or magic == b"PK\3\4":
        raise InputError("it is not CSV, a spreadsheet, Parquet, ARFF, .npz or IDX, or it is damaged")
    return read_delimited(source)


def _read_parquet(source: Path | bytes) -> Table:
    try:
        scan = pl.scan_parquet(source, glob=False)
        cells = scan.select(pl.len()).collect().item() * len(scan.collect_schema())
        if cells > MAX_CELLS:
            raise InputError(f"the table has {cells:,} cells; the limit is {MAX_CELLS:,}")
        return table_of_frame(scan.collect())
    except pl.exceptions.PanicException:
        raise InputError("the Parquet file is damaged") from None


def _read_sheet(content: bytes) -> Table:
    import fastexcel

    book = fastexcel.read_excel(content)
    heads = {name: book.load_sheet(name, header_row=None, n_rows=1) for name in book.sheet_names}
    name = max(heads, key=lambda name: heads[name].width * heads[name].total_height)
    if len(heads) > 1:
        logging.getLogger("axcgen").info(f"The table is taken from the largest sheet, {name!r}.")
    # As text, numbers lose digits. As numbers, text is lost. Each cell is taken from the one that has it.
    text, numbers = (
        book.load_sheet(name, header_row=None, dtypes=dtype).to_polars() for dtype in ("string", "float")
    )
    layout = find_layout([[(cell or "").strip() for cell in row] for row in text.head(LOOKAHEAD_ROWS).rows()])
    kept = text.select(pl.any_horizontal(pl.all().is_not_null())).to_series()[layout.first_row :]
    columns = []
    for at in layout.columns:
        spelled, exact = text[layout.first_row :, at], numbers[layout.first_row :, at]
        is_fraction = (exact != exact.round()).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(is_fraction, spelled).filter(kept))
    return Table.of_columns(layout.names, columns)


def _read_arff(text: str) -> Table:
    """SciPy's reader is not used: it refuses strings, and labels outside ASCII."""
    header, *body = re.split(r"(?im)^\s*@data\s*$", text, maxsplit=1)
    attributes = [found.groups() for line in header.splitlines() if (found := _ATTRIBUTE.match(line.strip()))]
    if not body or not attributes:
        raise InputError("an ARFF file needs @attribute lines and then @data")
    lines = [line for line in map(str.strip, io.StringIO(body[0])) if line and not line.startswith("%")]
    if any(line.startswith("{") for line in lines):
        raise InputError("sparse ARFF is not supported; save it in the dense form")
    quote = "'" if "'" in body[0] and '"' not in body[0] else '"'
    rows = list(csv.reader(lines, quotechar=quote, escapechar="\\", skipinitialspace=True))
    for at, row in enumerate(rows):
        if len(row) != len(attributes):
            raise InputError(f"row {at + 1} has {len(row)} cells, but there are {len(attributes)} attributes")
    names = [name.strip("'\"") for name, _ in attributes]
    columns = [pl.Series([row[at] for row in rows], dtype=pl.String) for at in range(len(names))]
    nominal = frozenset(at for at, (_, kind) in enumerate(attributes) if kind.startswith("{"))
    return Table.of_columns(names, columns, categorical=nominal)
