"""A table as its reader found it, and how its cells become numbers and categories."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from axcgen.data.samples import MISSING
from axcgen.errors import InputError

_TRUTH = {"false": 0.0, "true": 1.0}


@dataclass(frozen=True, kw_only=True)
class Table:
    names: tuple[str, ...] | None
    width: int
    # Reads the columns at some positions. Those in the second argument keep their spelling, and
    # the texts in the third are not taken for missing values.
    read: Callable[[Sequence[int], Collection[int], Collection[str]], list[pl.Series]]
    decimal_comma: bool = False
    # Positions of the columns that the source itself declares to be categories.
    categorical: frozenset[int] = frozenset()

    @classmethod
    def of_columns(cls, names: Sequence[str] | None, columns: Sequence[pl.Series], **fields: Any) -> "Table":
        return cls(
            names=None if names is None else tuple(names),
            width=len(columns),
            read=lambda positions, *_: [columns[at] for at in positions],
            **fields,
        )

    def title(self, position: int) -> str:
        return f"column {self.names[position]!r}" if self.names else f"column {position + 1}"


def table_of_frame(frame: Any) -> Table:
    """Takes a Polars or pandas frame, or a two-dimensional array of anything."""
    if isinstance(frame, pl.DataFrame):
        names, columns = frame.columns, frame.get_columns()
        declared = [column.dtype in (pl.Categorical, pl.Enum) for column in columns]
    elif isinstance(frame, np.ndarray):
        names, columns, declared = None, [_series_of(column) for column in frame.T], []
    else:
        # As in scikit-learn, only strings count as names.
        names = list(frame.columns) if all(isinstance(name, str) for name in frame.columns) else None
        columns = [_series_of(column.to_numpy()) for _, column in frame.items()]
        declared = [dtype.name == "category" for dtype in frame.dtypes]
    return Table.of_columns(names, columns, categorical=frozenset(np.flatnonzero(declared).tolist()))


def numbers_of(column: pl.Series, title: str, *, decimal_comma: bool, required: bool) -> np.ndarray | None:
    """The column's values, or None if it is mostly text and numbers are not `required`."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return (column if column.dtype == pl.Float32 else column.cast(pl.Float64)).to_numpy()
    text = _text_of(column, title)
    plain = text
    if decimal_comma and not text.str.contains(".", literal=True).any():
        plain = text.str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    unread = numbers.is_null() & text.is_not_null()
    if not unread.any():
        return numbers.to_numpy()
    if text.str.to_lowercase().drop_nulls().is_in(list(_TRUTH)).all():
        return text.str.to_lowercase().replace_strict(_TRUTH, return_dtype=pl.Float64).to_numpy()
    # Amounts such as "1,234" or "12 %" would make useless categories.
    dressed = text.str.contains(r"^[-+−($€£]*\s?\d[\d,.'\s]*[%$€£)]?$") & ~text.str.contains(r"^\d+$")  # noqa: RUF001
    if not required and 2 * (unread & ~dressed).sum() > text.count():
        return None
    row = unread.arg_true()[0]
    hint = "; write plain numbers, with one kind of decimal mark and no grouping" if dressed[row] else ""
    raise InputError(f"{title} must hold numbers, but row {row + 1} has the text {text[row][:40]!r}{hint}")


def categories_of(
    column: pl.Series, title: str, literal: Collection[str] = ()
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each cell's index among the sorted spellings, or NaN, and those spellings."""
    text = _text_of(column, title, literal)
    spellings = text.drop_nulls().unique().sort()
    return text.cast(pl.Enum(spellings)).to_physical().cast(pl.Float64).to_numpy(), tuple(spellings)


def _text_of(column: pl.Series, title: str, literal: Collection[str] = ()) -> pl.Series:
    if column.dtype.is_nested() or column.dtype.is_temporal() or column.dtype in (pl.Binary, pl.Object):
        raise InputError(f"{title} holds {column.dtype.base_type()} values; it needs numbers or text")
    text = column.cast(pl.String).str.strip_chars()
    return text.set(
        text.is_in([marker for marker in MISSING if marker not in literal]).fill_null(False), None
    )


def _series_of(values: np.ndarray) -> pl.Series:
    if values.dtype.kind in "biufmM":
        return pl.Series(np.ascontiguousarray(values))
    return pl.Series([None if value is None else str(value) for value in values.tolist()], dtype=pl.String)
