"""Turns a column of labels into sorted classes and each row's index among them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from axcgen.data.samples import Label
from axcgen.errors import InputError

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def labels_of_array(y: Any) -> tuple[np.ndarray, tuple[Label, ...]]:
    """Numbers and truth values keep their type, so that predictions compare equal to `y`."""
    array = np.asarray(y)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"the labels must be one column, with one class a row, but have shape {array.shape}")
    if array.dtype.kind in "Of":
        for row, label in enumerate(array.tolist()):
            if label is None or str(label) in ("nan", "<NA>"):
                raise InputError(f"row {row + 1} has no label")
        array = np.array(array.tolist())
    classes, labels = np.unique(
        array if array.dtype.kind in "biuf" else array.astype(str), return_inverse=True
    )
    return labels.astype(np.int32), tuple(classes.tolist())


def labels_of_text(indices: np.ndarray, spellings: Sequence[str]) -> tuple[np.ndarray, tuple[Label, ...]]:
    """`indices` point into the sorted `spellings`. Labels that all read as integers become integers."""
    if not all(map(_INTEGER.fullmatch, spellings)):
        return indices.astype(np.int32), tuple(spellings)
    classes, places = np.unique([int(spelling) for spelling in spellings], return_inverse=True)
    return places.astype(np.int32)[indices.astype(np.int32)], tuple(classes.tolist())
