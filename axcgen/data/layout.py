"""Finds the table among the first rows of a text file or a sheet: below a title, with or without a header."""

import logging
import re
from collections import Counter
from dataclasses import dataclass

from axcgen.data.matching import LABEL_NAMES
from axcgen.data.samples import MISSING
from axcgen.errors import InputError

LOOKAHEAD_ROWS = 200
MAX_COLUMNS = 100_000
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True, kw_only=True)
class Layout:
    first_row: int
    # The cells of a row that belong to the table, and those of them that seem to hold numbers.
    columns: list[int]
    numeric: frozenset[int]
    names: tuple[str, ...] | None


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_layout(rows: list[list[str]]) -> Layout:
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError("the table is empty")
    width = Counter(len(rows[at]) for at in reversed(filled)).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise InputError(f"the table has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    top = next((at for at in filled if not _is_title(rows[at], width)), filled[0])
    if top != filled[0]:
        logging.getLogger("axcgen").info(f"The table starts in line {top + 1}; the text above is left out.")
    first, below = rows[top], [rows[at] for at in filled if at > top and len(rows[at]) >= width]
    cells = [[row[at] for row in below if row[at] not in MISSING] for at in range(width)]
    numeric = frozenset(at for at in range(width) if 2 * sum(map(is_number, cells[at])) > len(cells[at]))
    if len(first) == width - 1 and not any(map(is_number, first)) and cells[-1]:
        first = ["", *first]  # R leaves its row names without a heading.
    first = first + [""] * (width - len(first))
    has_header = _is_header(first[:width], cells, numeric)
    if has_header and filled[-1] == top:
        raise InputError("the table has a header, but no rows")
    if has_header and any(first[width:]):
        raise InputError(f"the header has {len(first)} cells, but the rows have {width}")
    # Spreadsheets leave empty margins. Without a header, an empty column between others is a feature.
    used = [at for at in range(width) if first[at] or any(row[at] for row in below)]
    columns = used if has_header else list(range(used[0], used[-1] + 1))
    return Layout(
        first_row=next(at for at in filled if at >= top + has_header),
        columns=columns,
        numeric=numeric,
        names=tuple(first[at].removeprefix("# ") for at in columns) if has_header else None,
    )


def _is_title(row: list[str], width: int) -> bool:
    texts = [cell for cell in row if cell]
    if texts[0].startswith("sep="):
        return True
    if len(row) >= width:
        return width > 2 and len(texts) <= min(2, width - 2) and not is_number(texts[0]) and not row[-1]
    return not is_number(texts[0]) and (len(row) < width - 1 or len(row) == 1)


def _is_header(first: list[str], cells: list[list[str]], numeric: frozenset[int]) -> bool:
    texts = [at for at, cell in enumerate(first) if cell not in MISSING and not is_number(cell)]
    if any(first[at].casefold() in LABEL_NAMES for at in texts):
        return True
    counted = [cell for cell in first if is_number(cell)]
    if len(counted) >= max(3, len(first) - 2) and counted == [str(at) for at in range(len(counted))]:
        return True  # pandas numbers the columns of a bare array.
    if any(first[at] in cells[at] for at in texts):
        return False
    if counted and not numeric.isdisjoint(texts):
        return all(cell.isdecimal() for cell in counted) or len(texts) > 1 or texts == [len(first) - 1]
    return bool(texts) and not counted
