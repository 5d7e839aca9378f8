"""The input word: how a table's row becomes the bits that a circuit is fed.

A *code* is a column's bit pattern. A *key* is a code rearranged so that keys, as unsigned numbers,
are in the order of the values; the code of a missing value has the highest key that occurs.
"""

import logging
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from axcgen.data.samples import MISSING, Features, Samples, label_positions
from axcgen.errors import InputError
from axcgen.storage import stored

_QUIET_NAN = {32: 0x7FC0_0000, 64: 0x7FF8_0000_0000_0000}


@stored("data.column")
@dataclass(frozen=True, kw_only=True)
class Column:
    """An integer column's code c stands for the value `c * scale + offset`.

    A category's code is its index in `categories`; the next code stands for any other category.
    """

    name: str
    number: str  # "unsigned", "signed" or "float"
    bits: int
    scale: float = 1.0
    offset: float = 0.0
    categories: tuple[str, ...] | None = None
    # Whether an integer column's highest code means "missing". In a float column, NaN always does.
    reserves_missing: bool = False
    # Whether a value between two integer codes is rounded, as the user asked, or refused.
    rounds: bool = False

    @classmethod
    def of_categories(cls, name: str, categories: tuple[str, ...]) -> "Column":
        bits = next(bits for bits in (8, 16, 32) if len(categories) + 2 <= 1 << bits)
        return cls(name=name, number="unsigned", bits=bits, categories=categories, reserves_missing=True)

    @property
    def type(self) -> str:
        return f"float{self.bits}" if self.number == "float" else f"{self.number[0]}{self.bits}"

    @property
    def missing_key(self) -> int | None:
        """Keys from this one up mean "missing"."""
        if self.number == "float":
            return _QUIET_NAN[self.bits] | self._sign
        return (1 << self.bits) - 1 if self.reserves_missing else None

    @property
    def key_range(self) -> tuple[int, int]:
        """The keys of the lowest and the highest value."""
        if self.number == "float":
            low, high = self.keys_of(np.array([-np.inf, np.inf]))
            return int(low), int(high)
        return 0, (1 << self.bits) - 1 - self.reserves_missing

    def keys_of(self, values: np.ndarray) -> np.ndarray:
        """Values out of range saturate."""
        if self.number == "float":
            with np.errstate(over="ignore"):
                codes = np.where(np.isnan(values), np.nan, values).astype(f"f{self.bits // 8}")
            pattern = codes.view(f"u{self.bits // 8}")
            return np.where(np.signbit(codes), ~pattern, pattern | self._sign)
        steps = (values.astype(np.float64) - self.offset) / self.scale
        missing = np.isnan(steps)
        whole = np.rint(steps)
        unfit = missing & (not self.reserves_missing) | (whole != steps) & ~missing & (not self.rounds)
        if unfit.any():
            row = int(unfit.argmax())
            raise InputError(
                f"column {self.name!r} enters the circuit as {self.type}, which can't hold {values[row]} "
                f"(sample {row + 1}); explore with --input float32 to take such values"
            )
        keys = np.clip(whole - self._lowest_integer, *self.key_range)
        return np.where(missing, (1 << self.bits) - 1, keys).astype(np.uint32)

    def values_of(self, keys: np.ndarray) -> np.ndarray:
        if self.number == "float":
            patterns = self.codes_of(keys).astype(f"u{self.bits // 8}")
            with np.errstate(invalid="ignore"):  # the keys past infinity are signalling NaNs
                return patterns.view(f"f{self.bits // 8}").astype(np.float64)
        return (keys.astype(np.float64) + self._lowest_integer) * self.scale + self.offset

    def codes_of(self, keys: np.ndarray) -> np.ndarray:
        keys = keys.astype(np.uint64)
        if self.number == "float":
            return keys ^ np.where(keys >= self._sign, np.uint64(self._sign), np.uint64(2 * self._sign - 1))
        return keys ^ np.uint64(-self._lowest_integer)

    @property
    def _sign(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def _lowest_integer(self) -> int:
        return -self._sign if self.number == "signed" else 0


@stored("data.word")
@dataclass(frozen=True)
class InputWord:
    """The columns side by side, the first in the lowest bits."""

    columns: tuple[Column, ...]
    # False if the columns' names were made up, so that a table is matched by position.
    named: bool = True
    label: str | None = None
    # How many classes the model has, if its file only numbers them.
    numbered_classes: int = 0
    # False if the model's rules for missing values were too large to import.
    takes_missing: bool = True

    @cached_property
    def lsbs(self) -> list[int]:
        return np.cumsum([0] + [column.bits for column in self.columns[:-1]]).tolist()

    @property
    def bits(self) -> int:
        return -(-sum(column.bits for column in self.columns) // 8) * 8

    @property
    def features(self) -> Features:
        names = tuple(column.name for column in self.columns) if self.named else None
        categorical = frozenset(at for at, column in enumerate(self.columns) if column.categories is not None)
        known = {category.strip() for column in self.columns for category in column.categories or ()}
        literal = frozenset(known.intersection(MISSING) - {""})
        return Features(len(self.columns), names, categorical, self.label, self.numbered_classes, literal)

    def encode(self, samples: Samples) -> np.ndarray:
        """Keys, rows x columns, in the narrowest unsigned type that holds every column's."""
        values = samples.values.reshape(len(samples), -1)
        if values.shape[1] != len(self.columns):
            raise InputError(
                f"the model takes {len(self.columns)} features, but the data has {values.shape[1]}"
            )
        if not self.takes_missing and np.isnan(values).any():
            row, at = np.argwhere(np.isnan(values))[0]
            raise InputError(
                f"row {row + 1} lacks {self.columns[at].name!r}, and the model's rules for missing values "
                "are too large to import; export it without surrogate splits"
            )
        widest = max(column.bits for column in self.columns)
        keys = np.empty(values.shape, np.min_scalar_type((1 << widest) - 1), order="F")
        for at, column in enumerate(self.columns):
            keys[:, at] = column.keys_of(_as_numbers(column, values[:, at], samples.categories.get(at)))
        return keys

    def beats(self, keys: np.ndarray) -> np.ndarray:
        bits = np.zeros((len(keys), self.bits), np.uint8)
        for at, (column, lsb) in enumerate(zip(self.columns, self.lsbs, strict=True)):
            code_bytes = column.codes_of(keys[:, at]).astype("<u8").view(np.uint8).reshape(-1, 8)
            bits[:, lsb : lsb + column.bits] = np.unpackbits(code_bytes, 1, column.bits, "little")
        return np.packbits(bits, 1, "little")

    def manifest(self) -> list[dict[str, Any]]:
        entries = []
        for column, lsb in zip(self.columns, self.lsbs, strict=True):
            entry: dict[str, Any] = {
                "name": column.name,
                "lsb": lsb,
                "bits": column.bits,
                "type": column.type,
            }
            entry |= {"scale": column.scale, "offset": column.offset}
            if column.categories is not None:
                entry["categories"] = list(column.categories)
            if column.missing_key is not None:
                entry["missing"] = int(column.codes_of(np.array([column.missing_key], np.uint64))[0])
            entries.append(entry)
        return entries


@cache
def _note_unknown_category(name: str, text: str) -> None:
    """Cached, so that it is said once."""
    logging.getLogger("axcgen").info(
        f"Column {name!r} has categories that the model lacks, such as {text!r}."
    )


def _as_numbers(column: Column, values: np.ndarray, texts: tuple[str, ...] | None) -> np.ndarray:
    """A column's values, with the data's categories renumbered as the word's."""
    if column.categories is None:
        if texts is not None:
            raise InputError(f"column {column.name!r} must hold numbers, but has the text {texts[0]!r}")
        return values
    present = ~np.isnan(values)
    if texts is None:
        numbers, indices = np.unique(values[present], return_inverse=True)
        texts = tuple(str(number) for number in numbers)
    else:
        indices = values[present].astype(np.int64)
    codes = np.array(label_positions(texts, column.categories), np.int64)
    if texts and (codes < 0).all() and "".join(column.categories).isdecimal() and texts[-1][:1].isalpha():
        raise InputError(
            f"the model's categories of {column.name!r} are numbers, but the data has {texts[-1]!r}"
        )
    if (codes < 0).any():
        _note_unknown_category(column.name, texts[codes.argmin()])
    renumbered = np.full(len(values), np.nan)
    renumbered[present] = np.where(codes < 0, len(column.categories), codes)[indices]
    return renumbered
