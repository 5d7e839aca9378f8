"""Reads samples from a file or an object in memory, with the columns that a model wants."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from axcgen.data import arrays
from axcgen.data.labels import labels_of_array, labels_of_text
from axcgen.data.matching import pick_columns
from axcgen.data.samples import Features, Samples, label_positions
from axcgen.data.unpacking import blaming, content_of, unpacked
from axcgen.errors import InputError

MAX_FILE_BYTES = 8 << 30
# With more classes than this, labels that hardly repeat are taken for a mistake.
_FEW_CLASSES = 30


def load_samples(
    source: Any,
    y: Any = None,
    *,
    features: Features | None = None,
    label: str | None = None,
    need_labels: bool = True,
) -> Samples:
    """`source` is a path, an array, a pandas or Polars frame, or `Samples`. `y` holds its labels.

    With `features`, columns come in the model's order: by name if both sides have names, else by position.
    """
    if isinstance(y, str):
        y, label = None, y
    has_label = False if y is not None else need_labels or None
    if not isinstance(source, str | Path):
        return _finished(_of_object(source, features, label, has_label), y, features, need_labels)
    path = Path(source)
    with blaming(path, "data"):
        return _finished(_of_file(path, features, label, has_label), y, features, need_labels)


def _of_file(path: Path, features: Features | None, label: str | None, has_label: bool | None) -> Samples:
    if path.is_dir():
        x, folders = arrays.read_image_folder(path)
        samples = _of_array(x, features)
        if folders is None:
            return samples
        spellings, indices = np.unique(folders, return_inverse=True)
        labels, classes = labels_of_text(indices, spellings.tolist())
        return replace(samples, labels=labels, classes=classes)
    if not path.exists():
        raise InputError("no such data file")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError("the file is empty")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")

    if path.suffix.lower() in (".npz", ".npy"):
        x, y = (arrays.read_npz if path.suffix.lower() == ".npz" else arrays.read_npy)(path)
    elif arrays.is_idx(content_of(source := unpacked(path), 8)):
        x, y = arrays.read_idx(path, content_of(source), bool(has_label))
    else:
        from axcgen.data.table_files import read_table
        from axcgen.data.table_samples import samples_of_table

        return samples_of_table(read_table(path, source), features, label, has_label=has_label)
    return _labelled(_of_object(x, features, None, False), y)


def _of_object(source: Any, features: Features | None, label: str | None, has_label: bool | None) -> Samples:
    if isinstance(source, Samples):
        return source
    if type(source).__name__ == "LazyFrame":
        source = source.collect()
    if not hasattr(source, "columns"):
        try:
            source = source.toarray() if hasattr(source, "toarray") else np.asarray(source)
        except ValueError:
            raise InputError("the samples don't all have the same shape") from None
        if source.ndim < 2:
            raise InputError(f"the samples must have a row each, but have shape {source.shape}")
        if source.dtype.kind in "biuf":
            return _of_array(source, features)
        if source.ndim > 2:
            raise InputError(f"images must hold real numbers, not {source.dtype}")
        has_label = False
    from axcgen.data.table import table_of_frame
    from axcgen.data.table_samples import samples_of_table

    return samples_of_table(table_of_frame(source), features, label, has_label=has_label)


def _of_array(values: np.ndarray, features: Features | None) -> Samples:
    if values.ndim == 3:
        values = values[..., np.newaxis]
    # An image of the wrong shape is left for the model to refuse, which knows the right one.
    if values.ndim == 2:
        pick_columns(None, range(values.shape[1]), features, None, has_label=False)
    return Samples(values=values.view(np.uint8) if values.dtype == bool else values)


def _labelled(samples: Samples, y: Any) -> Samples:
    if y is None:
        return samples
    labels, classes = labels_of_array(y)
    if len(labels) != len(samples):
        raise InputError(f"there are {len(samples)} samples but {len(labels)} labels")
    return replace(samples, labels=labels, classes=classes)


def _finished(samples: Samples, y: Any, features: Features | None, need_labels: bool) -> Samples:
    samples = _labelled(samples, y)
    if not math.prod(samples.values.shape):
        raise InputError("the data has no rows")
    if need_labels and samples.labels is None:
        raise InputError("the data has no labels: give y, a label column, or a folder for each class")
    if need_labels and features is None and len(samples.classes) > max(_FEW_CLASSES, len(samples) // 2):
        raise InputError(
            f"the labels take {len(samples.classes):,} values in {len(samples):,} rows, so they are not "
            "classes; axcgen does no regression, and --label picks another column"
        )
    count = features.numbered_classes if features and need_labels else 0
    if count == len(samples.classes) > 0 and -1 in label_positions(samples.classes, range(count)):
        pairs = ", ".join(f"{at} is {label!r}" for at, label in enumerate(samples.classes[:6]))
        logging.getLogger("axcgen").info(f"The model only numbers its classes; in sorted order, {pairs}.")
        return replace(samples, name_numbered_classes=True)
    return samples
