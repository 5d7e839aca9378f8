"""Features that a model derives from its inputs, and how they are folded into its comparators."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from axcgen.data.word import InputWord
from axcgen.errors import InputError
from axcgen.forests.design import NO_SET, Forest
from axcgen.forests.input_types import move_cuts

_OPERATIONS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "float32": lambda values, _: values.astype(np.float32).astype(np.float64),
}


@dataclass(frozen=True)
class Derived:
    """A number computed from one input column. With no steps, the column itself, of whatever type."""

    column: int
    # Operations with a constant, each rounded to float64. None of them ever decreases.
    steps: tuple[tuple[str, float], ...] = ()
    when_missing: float | None = None
    # For a column of categories: the value for each code, for any other category, and for a missing one.
    table: tuple[float, ...] | None = None

    def then(self, operation: str, constant: float = 0.0) -> "Derived":
        if not math.isfinite(constant) or (operation in "*/" and constant <= 0):
            raise InputError(f"a feature is transformed by {operation} {constant}, which can't be imported")
        last = Derived(self.column, ((operation, float(constant)),))
        if self.table is not None:
            return replace(self, table=tuple(last.compute(np.array(self.table)).tolist()))
        stand_in = None if self.when_missing is None else float(last.compute(np.array(self.when_missing)))
        return Derived(self.column, self.steps + last.steps, stand_in)

    def filled(self, value: float) -> "Derived":
        if self.table is not None:
            return replace(self, table=tuple(value if math.isnan(entry) else entry for entry in self.table))
        return self if self.when_missing is not None else replace(self, when_missing=value)

    def compute(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            for operation, constant in self.steps:
                values = _OPERATIONS[operation](values, constant)  # type: ignore[operator]
        return values


def fold(forest: Forest, features: Sequence[Derived], word: InputWord) -> Forest:
    """The forest on `word` that answers as `forest` does on the `features` derived from it."""
    missing_left, set_row = forest.missing_left.copy(), forest.set_row.copy()
    width = 1 + max(len(column.categories or ()) for column in word.columns)
    sets = list(
        np.pad(forest.sets, ((0, 0), (0, max(width - forest.sets.shape[1], 0))), constant_values=True)
    )
    for at, (derived, column) in enumerate(zip(features, forest.word.columns, strict=True)):
        if derived.table is None and derived.when_missing is None:
            continue
        mine = np.flatnonzero(forest.feature == at)
        values = np.array(derived.table or [derived.when_missing], np.float64)
        right = column.keys_of(values) >= forest.cut[mine, None]
        right = np.where(np.isnan(values), ~missing_left[mine, None], right)
        missing_left[mine] = ~right[:, -1]
        if derived.table is not None:
            set_row[mine] = len(sets) + np.arange(len(mine))
            sets += list(np.pad(right[:, :-1], ((0, 0), (0, width + 1 - len(values))), constant_values=True))
    forest = replace(
        forest,
        missing_left=missing_left,
        set_row=set_row,
        cut=np.where(set_row == NO_SET, forest.cut, np.uint64(0)),
        sets=np.array(sets, bool).reshape(len(sets), max(width, forest.sets.shape[1])),
    )
    sources = InputWord(tuple(word.columns[derived.column] for derived in features))
    moved = move_cuts(forest, sources, lambda at, values: features[at].compute(values))
    columns = np.array([derived.column for derived in features], np.int32)
    # Moving to the same word merges the comparators that have become equal.
    return move_cuts(replace(moved, word=word, feature=columns[moved.feature]), word)
