"""Made-up rows near the real ones, for a teacher to label."""

import numpy as np

from axcgen.search.task import Rows

_PARTNERS_TRIED = 12
_SWAP_SHARE = 0.35
_NOISE = 0.04  # as a share of a column's rows, in the order of their values


def rows_near(rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    """Keys that mix a row with a near one of its class, with noise. Every value is one that occurs."""
    keys = rows.codes
    order = np.argsort(keys, axis=0, kind="stable")
    ranks = np.empty(keys.shape, np.int32)
    np.put_along_axis(ranks, order, np.arange(len(keys), dtype=np.int32)[:, None], axis=0)
    ascending = np.take_along_axis(keys, order, axis=0)
    # Equal values are equally near, whatever order the sort left them in.
    places = np.stack([np.searchsorted(ascending[:, at], keys[:, at]) for at in range(keys.shape[1])], axis=1)
    places = (places * 127 // len(keys)).astype(np.int8)

    by_class = np.argsort(rows.labels, kind="stable")
    sizes = np.bincount(rows.labels)
    anchors = rng.integers(len(keys), size=count)
    first, size = (np.cumsum(sizes) - sizes)[rows.labels[anchors]], sizes[rows.labels[anchors]]
    tried = by_class[first + rng.integers(size, size=(_PARTNERS_TRIED, count))]
    here = places[anchors]
    distances = [np.abs(places[partners] - here).sum(axis=1, dtype=np.int32) for partners in tried]
    partners = tried[np.argmin(distances, axis=0), np.arange(count)]

    mixed = np.where(rng.random(here.shape, np.float32) < _SWAP_SHARE, ranks[partners], ranks[anchors])
    spread = rng.random((count, 1), np.float32) * np.float32(2 * _NOISE * len(keys))
    mixed += (rng.standard_normal(here.shape, np.float32) * spread).astype(np.int32)
    return np.take_along_axis(ascending, mixed.clip(0, len(keys) - 1), axis=0)
