"""Chooses each column's type in the input word, and moves a forest's cuts to it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from axcgen.data.samples import Samples
from axcgen.data.word import Column, InputWord
from axcgen.errors import InputError
from axcgen.forests.assembly import distinct_rows
from axcgen.forests.design import LEAF, NO_SET, Forest
from axcgen.options import ModelOptions

_TYPES = "u8, s8, u16, s16, u32, s32, float32, float64 or fixed:BITS with 1 to 32 bits"


def fit_input_word(
    forest: Forest, samples: Sequence[Samples], options: ModelOptions, heldout: Samples | None = None
) -> Forest:
    """Ranges come from `samples`. Of `heldout`, only its fractions and gaps count: they must be encodable."""
    if options.scale is not None or options.offset is not None:
        raise InputError("--scale and --offset apply to networks, not to tree ensembles")
    parts = [*samples, *([heldout] if heldout is not None else [])]
    for part in parts:
        forest.word.encode(part.take(slice(1)))  # refuses a wrong width, and text in a number column
    columns = []
    for at, column in enumerate(forest.word.columns):
        if column.number == "float":
            values = [part.values.reshape(len(part), -1)[:, at] for part in parts]
            if options.input is None:
                cuts = forest.cut[forest.feature == at]
                column = _narrowest(column, values, len(samples), column.values_of(cuts - np.uint64(1)))
            else:
                column = _as_asked(column, values, len(samples), options.input)
        columns.append(column)
    return move_cuts(forest, replace(forest.word, columns=tuple(columns)))


def move_cuts(
    forest: Forest, word: InputWord, transform: Callable[[int, np.ndarray], np.ndarray] | None = None
) -> Forest:
    """The forest that answers on `word` as `forest` does on the same values.

    `transform(column, values)`, which must never decrease, is applied to the values first.
    """
    cut, missing_left = forest.cut.copy(), forest.missing_left.copy()
    for at, (old, new) in enumerate(zip(forest.word.columns, word.columns, strict=True)):
        mine = np.flatnonzero((forest.feature == at) & (forest.set_row == NO_SET))
        if old.categories is not None or not len(mine):
            continue
        lowest, highest = new.key_range
        low, high = np.full(len(mine), lowest, np.uint64), np.full(len(mine), highest + 1, np.uint64)
        if old == new and transform is None:
            low = high = cut[mine]
        while (low < high).any():
            middle = np.minimum(low + (high - low) // np.uint64(2), np.uint64(highest))
            values = new.values_of(middle)
            right = old.keys_of(values if transform is None else transform(at, values)) >= cut[mine]
            low, high = np.where(right, low, middle + np.uint64(1)), np.where(right, middle, high)
        # Of the cuts between the highest value and "missing", this one takes the fewest bits to compare.
        cut[mine] = np.where(low > highest, np.uint64(new.missing_key or highest + 1), low)
        missing_left[mine] &= new.missing_key is not None
    places, (feature, set_row, cut, missing_left) = distinct_rows(
        forest.feature, forest.set_row, cut, missing_left
    )
    test = np.append(places, np.int32(LEAF))[forest.test]
    return replace(
        forest, word=word, feature=feature, set_row=set_row, cut=cut, missing_left=missing_left, test=test
    )


def _narrowest(column: Column, values: list[np.ndarray], ranged: int, thresholds: np.ndarray) -> Column:
    if not all(
        part.dtype.kind != "f" or (np.isfinite(part) & (part == np.rint(part))).all() for part in values
    ):
        return column
    # A value on each side of every threshold must fit, or saturating would change a branch.
    below = np.floor(thresholds[np.isfinite(thresholds)])
    needed = [part for part in (*values[:ranged], below, below + 1) if len(part)]
    low, high = min(float(part.min()) for part in needed), max(float(part.max()) for part in needed)
    for bits in (8, 16, 32):
        if low >= 0 and high < 1 << bits:
            return Column(name=column.name, number="unsigned", bits=bits)
        if -(1 << bits - 1) <= low and high < 1 << bits - 1:
            return Column(name=column.name, number="signed", bits=bits)
    return column


def _as_asked(column: Column, values: list[np.ndarray], ranged: int, asked: str) -> Column:
    match = re.fullmatch(r"(u|s)(8|16|32)|(float)(32|64)|(fixed):([1-9]|[12]\d|3[012])", asked.lower())
    if not match:
        raise InputError(f"--input must be {_TYPES}, not {asked!r}")
    family, digits = (group for group in match.groups() if group)
    bits = int(digits)
    if family == "float":
        return replace(column, bits=bits)
    gaps = any(np.isnan(part).any() for part in values)
    number = "signed" if family == "s" else "unsigned"
    integer = Column(name=column.name, number=number, bits=bits, reserves_missing=gaps, rounds=True)
    finite = np.concatenate([part[np.isfinite(part)] for part in values[:ranged]]).astype(np.float64)
    if family != "fixed" or not len(finite):
        return integer
    step = (finite.max() - finite.min()) / max(integer.key_range[1], 1)
    return replace(integer, scale=float(step) or 1.0, offset=float(finite.min()))
