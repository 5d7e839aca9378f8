"""Samples in memory, whatever file or object they came from."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from axcgen.errors import InputError

Label = str | int | float | bool
# The ways in which a table spells a missing value.
MISSING = ("", "?", "NA", "N/A", "NaN", "na", "n/a", "nan", "#N/A", "NULL", "null", "<NA>")


@dataclass(frozen=True)
class Features:
    """What a model reads: `count` values a sample, with `names` if it knows them."""

    count: int
    names: tuple[str, ...] | None = None
    # Positions of the features that are categories, even if spelled as numbers.
    categorical: frozenset[int] = frozenset()
    # The name of the column that the model was trained to predict, if its file says.
    label: str | None = None
    # How many classes it has, if its file only numbers them.
    numbered_classes: int = 0
    # Spellings of a missing value that it knows as categories.
    literal: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Samples:
    """A table, rows x columns with NaN for a missing value, or images, N x H x W x C."""

    values: np.ndarray
    names: tuple[str, ...] | None = None
    # A text column's values are indices into its entry here.
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict)
    # Indices into `classes`, which is sorted and spelled as in the data.
    labels: np.ndarray | None = None
    classes: tuple[Label, ...] = ()
    # Whether `classes` stand, in their order, for a model's classes 0, 1, 2 and so on.
    name_numbered_classes: bool = False

    def __len__(self) -> int:
        return len(self.values)

    @property
    def features(self) -> Features:
        """What a model trained on these samples reads."""
        return Features(self.values[0].size, self.names, frozenset(self.categories))

    def take(self, rows: np.ndarray | slice) -> "Samples":
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, values=self.values[rows], labels=labels)

    def labels_among(self, classes: Sequence[Label]) -> np.ndarray:
        """Each sample's label as an index into a model's `classes`."""
        if self.labels is None:
            raise InputError("the data has no labels; name their column with --label")
        positions = label_positions(self.classes, self.spelling_of(classes))
        unknown = [repr(label) for label, at in zip(self.classes, positions, strict=True) if at < 0]
        if unknown:
            known = [repr(label) for label in classes]
            raise InputError(f"the model doesn't know the label {_some(unknown)}; it has {_some(known)}")
        return np.array(positions, np.int32)[self.labels]

    def spelling_of(self, classes: Sequence[Label]) -> tuple[Label, ...]:
        """A model's `classes`, spelled as in these samples wherever they occur."""
        if self.name_numbered_classes and tuple(classes) == tuple(range(len(self.classes))):
            return self.classes
        positions = label_positions(classes, self.classes)
        return tuple(own if at < 0 else self.classes[at] for own, at in zip(classes, positions, strict=True))


def label_positions(labels: Sequence[Label], among: Sequence[Label]) -> list[int]:
    """Matches by spelling, or else by meaning, so that 1, "1.0" and True are one label. -1 for none."""
    by_spelling = {str(label): at for at, label in enumerate(among)}
    by_meaning = {meaning_of(label): at for at, label in enumerate(among)}
    return [by_spelling.get(str(label), by_meaning.get(meaning_of(label), -1)) for label in labels]


def meaning_of(label: Label) -> str | float:
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


def _some(items: list[str]) -> str:
    return ", ".join(items[:6]) + (", ..." if len(items) > 6 else "")
