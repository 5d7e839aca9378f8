"""The comparators that a learner may choose from: in each gap of the data, the cheapest to build."""

import heapq
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from axcgen.data.word import Column, InputWord
from axcgen.forests.learners.annealing import BINS


@dataclass(frozen=True)
class Cuts:
    """Features x `BINS`. Entry b of a feature's first `counts` is the lowest key of its bin b."""

    keys: np.ndarray
    luts: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, word: InputWord, keys: np.ndarray, lut_inputs: int) -> "Cuts":
        shape = (len(word.columns), BINS)
        cuts = cls(np.zeros(shape, np.uint64), np.zeros(shape), np.ones(len(word.columns), np.int64))
        for at, column in enumerate(word.columns):
            chosen = _cheap_cuts(np.sort(keys[:, at]).tolist())
            cuts.counts[at] += len(chosen)
            cuts.keys[at, 1 : len(chosen) + 1] = chosen
            cuts.luts[at, 1 : len(chosen) + 1] = [_luts(column, cut, chosen, lut_inputs) for cut in chosen]
        return cuts

    def bins(self, keys: np.ndarray) -> np.ndarray:
        bins = np.empty(keys.shape, np.uint8)
        for at, count in enumerate(self.counts):
            bins[:, at] = np.searchsorted(self.keys[at, 1:count], keys[:, at].astype(np.uint64), "right")
        return bins


def _cheap_cuts(keys: list[int]) -> list[int]:
    """Splits the fullest bin at its roundest key, again and again, as far as the bins last."""
    cuts: list[int] = []
    bins = [(-len(keys), 0, len(keys))]
    while bins and len(cuts) < BINS - 1:
        _, start, stop = heapq.heappop(bins)
        if keys[start] != keys[stop - 1]:
            low_bits = (keys[start] ^ keys[stop - 1]).bit_length() - 1
            cuts.append(keys[stop - 1] >> low_bits << low_bits)
            middle = bisect_left(keys, cuts[-1], start, stop)
            heapq.heappush(bins, (start - middle, start, middle))
            heapq.heappush(bins, (middle - stop, middle, stop))
    return sorted(cuts)


def _luts(column: Column, cut: int, neighbours: list[int], lut_inputs: int) -> float:
    """A comparator of a few bits melts into the LUT that reads it; a wide one shares its leading bits."""
    low = (cut & -cut).bit_length() - 1
    common = column.bits - (neighbours[0] - 1 ^ neighbours[-1]).bit_length()
    bits = (
        column.bits
        - low
        - (common if column.bits > 8 else 0) * 0.8
        - 5 * (column.number == "float" and common < 4)
    )
    return (
        max(bits - 1, 0) / (lut_inputs - 1)
        if bits <= 3
        else max(1.0, (bits - 1) / (lut_inputs - 1)) + 0.02 * bits
    )
