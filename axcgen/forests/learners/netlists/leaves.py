"""The signals that a netlist may start from: the learners' comparators, and bits of the input word."""

from typing import NamedTuple

import numpy as np

from axcgen.data.word import InputWord
from axcgen.forests.learners.cuts import Cuts

OFFERED_BITS = 8  # of each feature


class Leaves(NamedTuple):
    """A feature's leaves start at `first`: its bits, then its comparators.

    Each feature has two columns of bytes: its bin, and its offered bits. A leaf is true where its
    `column`, under its `mask`, is at least its `lowest`.
    """

    first: np.ndarray  # features + 1
    every_bit: np.ndarray  # by feature: the mask of its code
    feature: np.ndarray
    column: np.ndarray
    mask: np.ndarray
    lowest: np.ndarray
    luts: np.ndarray  # 0 for a bit
    reads: np.ndarray  # the mask of the code's bits that it depends on
    key: np.ndarray  # a comparator's cut, or a bit's place


def leaves_of(word: InputWord, cuts: Cuts, lut_inputs: int) -> Leaves:
    first, every_bit, lines = [0], [], []
    for feature, column in enumerate(word.columns):
        keys = cuts.keys[feature, 1 : cuts.counts[feature]].tolist()
        every_bit.append((1 << column.bits) - 1)
        # Of a wide column, the bits are offered that the comparators end on or near.
        usual_end = int(np.median([(key & -key).bit_length() - 1 for key in keys] or [0]))
        low = max(min(usual_end, column.bits - OFFERED_BITS), 0)
        for bit in range(min(OFFERED_BITS, column.bits)):
            lines.append((feature, 2 * feature + 1, 1 << bit, 1 << bit, 0.0, 1 << low + bit, low + bit))
        for its_bin, key in enumerate(keys, 1):
            luts = max(np.ceil((cuts.bits[feature, its_bin] - 1) / (lut_inputs - 1)), 1.0)
            lines.append((feature, 2 * feature, 255, its_bin, luts, every_bit[-1] & -(key & -key), key))
        first.append(len(lines))
    types = (np.int64, np.int64, np.uint8, np.uint8, np.float64, np.uint64, np.uint64)
    fields = (np.array(values, kind) for values, kind in zip(zip(*lines, strict=True), types, strict=True))
    return Leaves(np.array(first), np.array(every_bit, np.uint64), *fields)


def find_leaf(leaves: Leaves, feature: int, key: int, is_bit: bool) -> int:
    own = slice(*leaves.first[feature : feature + 2])
    found = (leaves.key[own] == np.uint64(key)) & ((leaves.luts[own] == 0) == is_bit)
    return int(own.start + np.flatnonzero(found)[0])


def leaf_columns(word: InputWord, cuts: Cuts, leaves: Leaves, keys: np.ndarray) -> np.ndarray:
    """Rows x the two columns of each feature."""
    columns = np.empty((len(keys), 2 * keys.shape[1]), np.uint8)
    columns[:, ::2] = cuts.bins(keys)
    for feature, column in enumerate(word.columns):
        columns[:, 2 * feature + 1] = column.codes_of(keys[:, feature]) >> leaves.key[leaves.first[feature]]
    return columns
