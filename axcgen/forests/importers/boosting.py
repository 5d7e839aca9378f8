"""What the importers of boosted trees share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from axcgen.data.samples import Label
from axcgen.data.word import InputWord
from axcgen.errors import InputError

MAX_CLASSES = 4096


def class_count(outputs: int) -> int:
    """A binary model has one output: the second class's lead over the first."""
    if not 1 <= outputs <= MAX_CLASSES:
        raise InputError(f"the model has {outputs:,} classes; it must have 2 to {MAX_CLASSES:,}")
    return max(outputs, 2)


def votes_for(output: int, outputs: int, values: np.ndarray) -> np.ndarray:
    """Votes, nodes x classes, of a tree that adds `values` to one of the model's outputs."""
    if not 0 <= output < outputs:
        raise InputError(f"the model is damaged: a tree feeds output {output} of {outputs}")
    votes = np.zeros((len(values), class_count(outputs)))
    votes[:, output + (outputs == 1)] = values
    return votes


def bias_of(margins: np.ndarray) -> np.ndarray:
    return np.append(0.0, margins) if len(margins) == 1 else margins.astype(np.float64)


def with_classes(
    word: InputWord, outputs: int, classes: Sequence[Label] | None
) -> tuple[InputWord, Sequence[Label]]:
    """XGBoost's and LightGBM's own files number the classes without naming them."""
    count = class_count(outputs)
    if classes is None:
        return replace(word, numbered_classes=count), range(count)
    if len(classes) != count:
        raise InputError(f"the model is damaged: it has {count} classes, but names {len(classes)}")
    return word, classes


def codes_in(bitset: np.ndarray) -> np.ndarray:
    """The places of the set bits in an array of 32-bit words."""
    return np.flatnonzero(np.unpackbits(bitset.astype("<u4").view(np.uint8), bitorder="little"))


def set_of(codes: np.ndarray, word: InputWord, feature: int) -> np.ndarray:
    """An entry for each of the feature's categories and one for any other, true for `codes`."""
    categories = word.columns[feature].categories
    if categories is None:
        raise InputError("the model is damaged: it splits a number feature by categories")
    members = np.zeros(len(categories) + 1, bool)
    members[codes[(codes >= 0) & (codes < len(categories))]] = True
    return members
