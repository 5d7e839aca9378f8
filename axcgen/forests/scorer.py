"""Scores many forests on one list of rows, 512 rows to an instruction.

The rows are stored as bit planes, so that a comparator costs one instruction for each bit that it
reads, just as in the circuit, and a split costs two.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from axcgen.data.word import InputWord
from axcgen.forests.design import LEAF, Forest
from axcgen.forests.vectors import LANES, add_where, filled, highest, load, store

BLOCK = 64 * LANES
# A larger tree has so few of a block's rows in each leaf that walking them is quicker.
_MOST_NODES_A_TREE = 6000


class ForestScorer:
    step = 64

    def __init__(self, word: InputWord, keys: np.ndarray) -> None:
        self._keys = keys
        self._first_plane = np.array(word.lsbs, np.int64)
        self._bits = np.array([column.bits for column in word.columns], np.int64)
        self._missing = np.array([column.missing_key or 0 for column in word.columns], np.uint64)
        blocks = -(-len(keys) // BLOCK)
        self._planes = np.zeros((blocks, word.bits, LANES), np.uint64)
        padded = np.zeros(blocks * BLOCK, keys.dtype)
        for at, column in enumerate(word.columns):
            padded[: len(keys)] = keys[:, at]
            for bit in range(column.bits):
                plane = np.packbits(padded & keys.dtype.type(1 << bit) != 0, bitorder="little")
                self._planes[:, word.lsbs[at] + bit] = plane.view(np.uint64).reshape(blocks, LANES)

    def answers(self, forest: Forest, start: int, stop: int) -> np.ndarray:
        answers = np.empty(stop - start, np.int32)
        plain = not (len(forest.sets) or forest.earliest_vote_wins)
        if plain and _score(
            self._planes,
            self._first_plane,
            self._bits,
            self._missing,
            forest.feature,
            forest.cut,
            forest.missing_left,
            forest.test,
            forest.link,
            forest.roots,
            forest.votes,
            forest.bias,
            start,
            answers,
        ):
            return answers
        return forest.scores(self._keys[start:stop], jobs=1).argmax(axis=1)


@njit(cache=True, nogil=True)
def _score(
    planes: np.ndarray,
    first_plane: np.ndarray,
    bits: np.ndarray,
    missing: np.ndarray,
    feature: np.ndarray,
    cut: np.ndarray,
    missing_left: np.ndarray,
    test: np.ndarray,
    link: np.ndarray,
    roots: np.ndarray,
    votes: np.ndarray,
    bias: np.ndarray,
    start: int,
    answers: np.ndarray,
) -> bool:
    """Fills `answers` for the rows from `start` on. False if the forest is too large for this method."""
    trees, classes = len(roots), len(bias)
    groups = -(-classes // LANES)
    # A score's low bits hold its class, counted down, so that one maximum also settles ties.
    tags = 1
    while tags < groups * LANES:
        tags *= 2
    table = np.zeros((len(votes) + 1, groups * LANES), np.int32)
    largest = 0
    for row in range(len(votes)):
        for label in range(classes):
            table[row, label] = votes[row, label] * tags
            largest = max(largest, abs(votes[row, label]))
    for label in range(groups * LANES):
        table[len(votes), label] = bias[label] * tags + tags - 1 - label if label < classes else -(2**31)
        largest = max(largest, abs(bias[min(label, classes - 1)]) // trees + 1)

    # Splits and leaves in lists of their own, so that the loops over them don't branch.
    splits = np.empty((len(test), 3), np.int32)
    leaves = np.empty(len(test), np.int32)
    vote_rows = np.empty(len(test), np.int32)
    first_leaf = np.zeros(trees + 1, np.int32)
    split_count = leaf_count = most_nodes = 0
    for tree in range(trees):
        root, end = roots[tree], roots[tree + 1] if tree + 1 < trees else len(test)
        most_nodes = max(most_nodes, end - root)
        for node in range(root, end):
            splits[split_count, 0], splits[split_count, 1] = node - root, link[node] - root
            splits[split_count, 2] = test[node]
            leaves[leaf_count], vote_rows[leaf_count] = node - root, link[node] * groups
            split_count += test[node] != LEAF
            leaf_count += test[node] == LEAF
        first_leaf[tree + 1] = leaf_count
    if most_nodes > _MOST_NODES_A_TREE or largest >= 2**30 // (tags * trees):
        return False

    outcomes = np.empty((len(feature), LANES), np.uint64)
    reach = np.empty((most_nodes, LANES), np.uint64)
    digits = np.empty((16, LANES), np.uint64)
    reached = np.empty((trees, BLOCK), np.uint16)
    ones, zeros = filled(~np.uint64(0)), filled(np.uint64(0))
    stop = start + len(answers)
    for block in range(start // BLOCK, -(-stop // BLOCK)):
        base = block * planes.shape[1]
        for comparator in range(len(feature)):
            column = feature[comparator]
            right = _at_least(planes, base + first_plane[column], bits[column], cut[comparator])
            if missing_left[comparator]:
                absent = _at_least(planes, base + first_plane[column], bits[column], missing[column])
                right = right & (absent ^ ones)
            store(outcomes, comparator, right)

        for tree in range(trees):
            low, high = first_leaf[tree], first_leaf[tree + 1]
            store(reach, 0, ones)
            for split in range(np.uint64(low - tree), np.uint64(high - tree - 1)):
                node = splits[split, 0]
                here = load(reach, node)
                right = here & load(outcomes, splits[split, 2])
                store(reach, splits[split, 1], right)
                store(reach, node + 1, here ^ right)
            # The Gray code of a leaf's number changes in one digit from each leaf to the next.
            width = 0
            while 1 << width < high - low:
                store(digits, width, zeros)
                width += 1
            from_here_on = zeros
            for leaf in range(high - low - 1, 0, -1):
                from_here_on = from_here_on | load(reach, leaves[np.uint64(low + leaf)])
                digit = trailing_zeros(leaf)
                store(digits, digit, load(digits, digit) ^ from_here_on)
            for row in range(BLOCK):
                reached[tree, row] = 0
            for word in range(LANES):
                binary = np.uint64(0)
                for digit in range(width - 1, -1, -1):
                    binary ^= digits[np.uint64(digit), word]
                    add_where(reached, tree * LANES + word, binary, 1 << digit)

        for row in range(max(start - block * BLOCK, 0), min(stop - block * BLOCK, BLOCK)):
            best = np.int32(-(2**31))
            for group in range(groups):
                total = load(table, len(votes) * groups + group)
                for tree in range(trees):
                    leaf_at = np.uint64(first_leaf[tree] + reached[tree, np.uint64(row)])
                    total = total + load(table, vote_rows[leaf_at] + group)
                best = max(best, highest(total))
            answers[np.uint64(block * BLOCK + row - start)] = tags - 1 - (best & tags - 1)
    return True


@njit(cache=True, nogil=True, inline="always")
def _at_least(planes: np.ndarray, first: int, bits: int, cut: np.uint64) -> object:
    result = filled(~np.uint64(0))
    if cut >> np.uint64(bits - 1) > 1:
        return filled(np.uint64(0))
    for bit in range(np.int64(trailing_zeros(cut)), bits):
        # A 1 in the cut asks for an AND and a 0 for an OR: both are a majority of three.
        zero_in_cut = filled((cut >> np.uint64(bit) & np.uint64(1)) - np.uint64(1))
        plane = load(planes, first + bit)
        result = (result & plane) | (zero_in_cut & (result | plane))
    return result
