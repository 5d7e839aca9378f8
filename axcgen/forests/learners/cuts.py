"""The comparators that a learner may choose from: in each gap of the data, the cheapest to build."""

import heapq
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from axcgen.data.word import Column, InputWord
from axcgen.forests.design import LEAF, NO_SET, Forest

BINS = 256


@dataclass(frozen=True)
class Cuts:
    """Features x `BINS`. Entry b of a feature's first `counts` is the lowest key of its bin b."""

    keys: np.ndarray
    bits: np.ndarray  # how many a comparator reads, less those whose logic others share
    counts: np.ndarray

    @classmethod
    def of(cls, word: InputWord, keys: np.ndarray, most_bins: int = BINS) -> "Cuts":
        shape = (len(word.columns), BINS)
        cuts = cls(np.zeros(shape, np.uint64), np.zeros(shape), np.ones(len(word.columns), np.int64))
        for at, column in enumerate(word.columns):
            chosen = _cheap_cuts(np.sort(keys[:, at]).tolist(), most_bins - 1)
            cuts.counts[at] += len(chosen)
            cuts.keys[at, 1 : len(chosen) + 1] = chosen
            cuts.bits[at, 1 : len(chosen) + 1] = [_own_bits(column, cut, chosen) for cut in chosen]
        return cuts

    @property
    def in_use(self) -> np.ndarray:
        return np.arange(BINS) < self.counts[:, None]

    def bins(self, keys: np.ndarray) -> np.ndarray:
        bins = np.empty(keys.shape, np.uint8)
        for at, count in enumerate(self.counts):
            bins[:, at] = np.searchsorted(self.keys[at, 1:count], keys[:, at].astype(np.uint64), "right")
        return bins

    def forest(
        self,
        template: Forest,
        test: np.ndarray,
        link: np.ndarray,
        roots: Sequence[int],
        votes: np.ndarray,
        bias: np.ndarray,
        slope: float | None = None,
    ) -> Forest:
        """A split's `test` is `feature * BINS + bin`. With a `slope`, scores times it are logits."""
        comparators, places = np.unique(test[test != LEAF], return_inverse=True)
        renumbered = np.full(len(test), LEAF, np.int32)
        renumbered[test != LEAF] = places
        return replace(
            template,
            feature=(comparators // BINS).astype(np.int32),
            cut=self.keys.ravel()[comparators],
            missing_left=np.zeros(len(comparators), bool),
            set_row=np.full(len(comparators), NO_SET, np.int32),
            sets=template.sets[:0],
            test=renumbered,
            link=link.astype(np.int32),
            roots=np.array(roots, np.int32),
            votes=votes,
            bias=bias,
            unit=slope or 1.0,
            boosted=slope is not None,
            earliest_vote_wins=False,
            origin="distilled",
        )


def _cheap_cuts(keys: list[int], most: int) -> list[int]:
    """Splits the fullest bin at its roundest key, again and again."""
    cuts: list[int] = []
    bins = [(-len(keys), 0, len(keys))]
    while bins and len(cuts) < most:
        _, start, stop = heapq.heappop(bins)
        if keys[start] != keys[stop - 1]:
            low_bits = (keys[start] ^ keys[stop - 1]).bit_length() - 1
            cuts.append(keys[stop - 1] >> low_bits << low_bits)
            middle = bisect_left(keys, cuts[-1], start, stop)
            heapq.heappush(bins, (start - middle, start, middle))
            heapq.heappush(bins, (middle - stop, middle, stop))
    return sorted(cuts)


def _own_bits(column: Column, cut: int, all_cuts: list[int]) -> float:
    bits = column.bits - (cut & -cut).bit_length() + 1
    if column.bits <= 8:
        return bits
    # The leading bits that all of a wide column's cuts have in common, or a float's exponent.
    shared = max(column.bits - (all_cuts[0] - 1 ^ all_cuts[-1]).bit_length(), 6 * (column.number == "float"))
    return max(bits - 0.8 * shared, min(bits, 2))
