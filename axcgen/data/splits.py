"""Splitting samples into the parts that train, steer and report."""

import numpy as np

from axcgen.data.samples import Samples
from axcgen.errors import InputError

HELDOUT_SHARE = 0.25


def split_off(samples: Samples, share: float, seed: int) -> tuple[Samples, Samples]:
    """The rest, and a random `share` of each class. A class's only row stays with the rest."""
    labels = np.zeros(len(samples), np.int64) if samples.labels is None else samples.labels
    order = np.lexsort((np.random.default_rng(seed).random(len(samples)), labels))
    # Taking every n-th row of the classes laid end to end keeps the total right however small they are.
    taken = np.diff(np.floor(np.arange(len(samples) + 1) * share)) > 0
    taken &= np.bincount(labels)[labels[order]] > 1
    if taken.all() or not taken.any():
        raise InputError(f"the data has too few rows to set some aside: {len(samples)} are left to split")
    return samples.take(np.sort(order[~taken])), samples.take(np.sort(order[taken]))


def hold_out(data: Samples, test: Samples | None, seed: int) -> tuple[Samples, Samples]:
    """The rows that may be fitted and searched on, and the rows that only the report sees."""
    if data.labels is not None and len(np.unique(data.labels)) < 2:
        raise InputError(
            f"the data has a single class, {data.classes[data.labels[0]]!r}; it needs two or more"
        )
    return (data, test) if test is not None else split_off(data, HELDOUT_SHARE, seed)
