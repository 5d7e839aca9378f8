"""Makes samples of a table."""

import logging
import re

import numpy as np

from axcgen.data.labels import labels_of_text
from axcgen.data.matching import pick_columns
from axcgen.data.samples import Features, Samples
from axcgen.data.table import Table, categories_of, numbers_of
from axcgen.errors import InputError

_INDEX_NAME = re.compile(r"|unnamed: 0|__index_level_0__|index|id|row ?id|row|#", re.IGNORECASE)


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

    narrow = all(str(column.dtype) == "Float32" for column in columns[: len(positions)])
    values = np.empty((len(columns[0]), len(positions)), np.float32 if narrow else np.float64, order="F")
    categories = {}
    for at, position in enumerate(positions):
        column, title = columns.pop(0), table.title(position)
        numbers = None
        if position not in textual:
            numbers = numbers_of(column, title, decimal_comma=table.decimal_comma, required=bool(features))
        if numbers is None:
            numbers, categories[at] = categories_of(column, title, literal)
        values[:, at] = numbers

    labels, classes = None, ()
    if label_at is not None:
        indices, spellings = categories_of(columns[0], table.title(label_at))
        if not np.isnan(indices).any():
            labels, classes = labels_of_text(indices, spellings)
        elif has_label:
            raise InputError(f"row {np.isnan(indices).argmax() + 1} has no label in {table.title(label_at)}")
    names = table.names and tuple(table.names[at] for at in positions)
    return Samples(values=values, names=names, categories=categories, labels=labels, classes=classes)


def _index_columns(table: Table, features: Features | None, has_label: bool | None) -> list[int]:
    """Row numbers, as pandas, R and KNIME save them, would give a sorted file's classes away."""
    if table.names is None or (features and features.names and table.names[0] in features.names):
        return []
    if features and not features.names and table.width <= features.count + bool(has_label):
        return []
    found = []
    for at, name in enumerate(table.names):
        if _INDEX_NAME.fullmatch(name) and (at == 0 or name.startswith("__")):
            (column,) = table.read([at], [at], ())
            if column.n_unique() == len(column) or not name[:1].isalpha():
                logging.getLogger("axcgen").info(f"Column {at + 1} ({name!r}) is an index, and is left out.")
                found.append(at)
    return found
