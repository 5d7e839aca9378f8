"""Makes samples of a table."""

import logging
import operator
import re
from collections.abc import Sequence
from functools import reduce

import numpy as np
import polars as pl

from axcgen.data.labels import labels_of_text
from axcgen.data.matching import pick_columns
from axcgen.data.samples import Features, Label, Samples, meaning_of
from axcgen.data.table import Table, categories_of, numbers_of
from axcgen.errors import InputError

_INDEX_NAME = re.compile(r"|unnamed: 0|__index_level_0__|index|id|row ?id|row|#", re.IGNORECASE)

log = logging.getLogger("axcgen")


def samples_of_table(
    table: Table, features: Features | None, label: str | None, *, has_label: bool | None
) -> Samples:
    """`has_label` is None if the table may or may not have a label column."""
    indexes = _index_columns(table, features, has_label)
    usable = [at for at in range(table.width) if at not in indexes]
    positions, label_at = pick_columns(table.names, usable, features, label, has_label=has_label)
    textual = table.categorical if features is None else {positions[at] for at in features.categorical}
    label_positions = [] if label_at is None else [label_at]
    literal = features.literal if features else frozenset()
    columns = table.read(positions + label_positions, {*textual, *label_positions}, literal)

    columns = _without_empty_rows(columns, labelled=label_at is not None)

    narrow = all(column.dtype == pl.Float32 for column in columns[: len(positions)])
    values = np.empty((len(columns[0]), len(positions)), np.float32 if narrow else np.float64, order="F")
    categories = {}
    for at, position in enumerate(positions):
        column, title = columns.pop(0), table.title(position)
        numbers = None
        if position not in textual:
            numbers = numbers_of(column, title, decimal_comma=table.decimal_comma, required=bool(features))
        if numbers is None:
            numbers, categories[at] = categories_of(column, title, literal)
            _note_lookalikes(categories[at] if features is None else (), title)
        values[:, at] = numbers

    labels = None
    classes: tuple[Label, ...] = ()
    if label_at is not None:
        indices, spellings = categories_of(columns[0], table.title(label_at))
        if not np.isnan(indices).any():
            labels, classes = labels_of_text(indices, spellings)
            _note_lookalikes(spellings if has_label and features is None else (), table.title(label_at))
        elif has_label:
            raise InputError(f"row {np.isnan(indices).argmax() + 1} has no label in {table.title(label_at)}")
    names = table.names and tuple(table.names[at] for at in positions)
    return Samples(values=values, names=names, categories=categories, labels=labels, classes=classes)


def _without_empty_rows(columns: list[pl.Series], labelled: bool) -> list[pl.Series]:
    """Spreadsheets leave empty rows. Between unlabelled rows, one is a sample that lacks every value."""
    if not all(column.has_nulls() for column in columns):
        return columns
    filled = reduce(operator.or_, (column.is_not_null() for column in columns))
    if not labelled:
        filled = filled.reverse().cum_max().reverse()
    if not filled.all():
        log.info(f"Empty rows are left out: {len(filled) - int(filled.sum())}.")
    return [column.filter(filled) for column in columns]


def _note_lookalikes(spellings: Sequence[str], title: str) -> None:
    seen: dict[str | float, str] = {}
    for spelling in spellings:
        if (first := seen.setdefault(meaning_of(spelling.rstrip(".")), spelling)) != spelling:
            log.warning(f"In {title}, {first!r} and {spelling!r} count as different values.")
            return


def _index_columns(table: Table, features: Features | None, has_label: bool | None) -> list[int]:
    """Row numbers, as pandas, R and KNIME save them, would give a sorted file's classes away."""
    if table.names is None or (features and features.names and table.names[0] in features.names):
        return []
    if features and not features.names and table.width <= features.count + bool(has_label):
        return []
    found = []
    for at, name in enumerate(table.names):
        if _INDEX_NAME.fullmatch(name) and (at == 0 or name.startswith("__")):
            if name[:1].isalpha() and not table.read([at], [at], ())[0].is_unique().all():
                continue
            log.info(f"Column {at + 1} ({name!r}) is an index, and is left out.")
            found.append(at)
    return found
