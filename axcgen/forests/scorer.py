"""Scores many forests on one list of rows, 512 rows to an instruction.

A *mask* has a bit for each row of a block, and the rows' keys are stored as one mask a bit. Comparators
and splits are then the same single step, which bisects a range: the rows at or past its middle are those
past its end, and those at or past its start for which one more bit is set. For a comparator the range
is of keys, and for a split it is of leaves.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from axcgen.data.word import InputWord
from axcgen.forests.compiling import inner
from axcgen.forests.design import LEAF, Forest
from axcgen.forests.vectors import LANES, add_where, aligned, filled, higher, highest, load, store

BLOCK = 64 * LANES
# A larger tree has so few of a block's rows in each leaf that walking them is quicker.
_MOST_LEAVES_A_TREE = 6000
# The masks that come before the comparators': no row, every row, and one of scratch for each bit of a key.
_NO_ROW, _EVERY_ROW, _SCRATCH, _FIRST_OUTCOME = 0, 1, 2, 66


class ForestScorer:
    step = 64

    def __init__(self, word: InputWord, keys: np.ndarray) -> None:
        self._keys = keys
        self._first_plane = np.array(word.lsbs, np.int64)
        self._bits = np.array([column.bits for column in word.columns], np.int64)
        self._missing = np.array([column.missing_key or 0 for column in word.columns], np.uint64)
        blocks = -(-len(keys) // BLOCK)
        self._planes = aligned(np.zeros(blocks * word.bits * LANES + 64, np.uint64), 64).reshape(
            blocks, -1, LANES
        )
        padded = np.zeros(blocks * BLOCK, keys.dtype)
        for at, column in enumerate(word.columns):
            padded[: len(keys)] = keys[:, at]
            for bit in range(column.bits):
                plane = np.packbits(padded & keys.dtype.type(1 << bit) != 0, bitorder="little")
                self._planes[:, word.lsbs[at] + bit] = plane.view(np.uint64).reshape(blocks, LANES)

    def answers(self, forest: Forest, start: int, stop: int) -> np.ndarray:
        answers = np.empty(stop - start, np.int32)
        plain = not (len(forest.sets) or forest.earliest_vote_wins or forest.tables)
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
    tags = 1 << 64 - leading_zeros(groups * LANES - 1)
    splits, vote_rows, first_leaf = _split_steps(test, link, roots)
    most_leaves = largest = 0
    for tree in range(trees):
        most_leaves = max(most_leaves, first_leaf[tree + 1] - first_leaf[tree])
    table = aligned(np.zeros((len(votes) + 1) * groups * LANES + 64, np.int32), 64)
    for row in range(len(votes)):
        for label in range(classes):
            table[np.uint64(row * groups * LANES + label)] = votes[row, label] * tags
            largest = max(largest, abs(votes[row, label]))
    for label in range(groups * LANES):
        tagged_bias = bias[label] * tags + tags - 1 - label if label < classes else -(2**31)
        table[len(votes) * groups * LANES + label] = tagged_bias
        largest = max(largest, abs(bias[min(label, classes - 1)]) // trees + 1)
    if most_leaves > _MOST_LEAVES_A_TREE or largest >= 2**30 // (tags * trees):
        return False

    comparisons = _comparator_steps(first_plane, bits, feature, cut)
    masks = aligned(np.empty((_FIRST_OUTCOME + len(cut)) * LANES + 64, np.uint64), 64)
    from_leaf = aligned(np.empty((most_leaves + 1) * LANES + 64, np.uint64), 64)
    digits = aligned(np.empty(16 * LANES + 64, np.uint64), 64)
    reached = aligned(np.empty(BLOCK + 64, np.uint16), 64)
    totals = aligned(np.empty(groups * BLOCK * LANES + 64, np.int32), 64)
    ones, zeros = filled(~np.uint64(0)), filled(np.uint64(0))
    store(masks, _NO_ROW, zeros)
    store(masks, _EVERY_ROW, ones)
    store(from_leaf, 0, ones)
    any_missing_left = missing_left.any()
    stop = start + len(answers)
    for block in range(start // BLOCK, -(-stop // BLOCK)):
        key_bits = planes[block]
        _bisect(comparisons, masks, key_bits)
        for comparator in range(len(cut) * any_missing_left):
            if missing_left[comparator]:
                column, absent = feature[comparator], ones
                for bit in range(np.int64(trailing_zeros(missing[column])), bits[column]):
                    absent = absent & load(key_bits, first_plane[column] + bit)
                outcome = _FIRST_OUTCOME + comparator
                store(masks, outcome, load(masks, outcome) & (absent ^ ones))

        first_row, end_row = (
            np.uint64(max(start - block * BLOCK, 0)),
            np.uint64(min(stop - block * BLOCK, BLOCK)),
        )
        for tree in range(trees):
            low, high = first_leaf[tree], first_leaf[tree + 1]
            store(from_leaf, high - low, zeros)
            _bisect(splits[low - tree : high - tree - 1], from_leaf, masks)
            # Digit d of a leaf's number flips at each multiple of 2 ** d.
            width = 64 - leading_zeros(np.int64(high - low - 1))
            digit_mask = zeros
            for digit in range(width - 1, -1, -1):
                for leaf in range(1 << digit, high - low, 2 << digit):
                    digit_mask = digit_mask ^ load(from_leaf, leaf)
                store(digits, digit, digit_mask)
            for row in range(np.uint64(BLOCK)):
                reached[row] = 0
            for digit in range(width):
                for word in range(LANES):
                    add_where(reached, word, digits[np.uint64(digit * LANES + word)], 1 << digit)

            its_rows = vote_rows[low:high]
            for group in range(groups):
                if tree:
                    for row in range(first_row, end_row):
                        at = group * BLOCK + np.int64(row)
                        store(
                            totals,
                            at,
                            load(totals, at) + load(table, its_rows[reached[row]] * groups + group),
                        )
                else:
                    start_with = load(table, len(votes) * groups + group)
                    for row in range(first_row, end_row):
                        at = group * BLOCK + np.int64(row)
                        store(totals, at, start_with + load(table, its_rows[reached[row]] * groups + group))

        for row in range(np.int64(first_row), np.int64(end_row)):
            best = load(totals, row)
            for group in range(1, groups):
                best = higher(best, load(totals, group * BLOCK + row))
            answers[np.uint64(block * BLOCK + row - start)] = ~highest(best) & tags - 1
    return True


@njit(cache=True, nogil=True, inline="always")
def _bisect(steps: np.ndarray, masks: np.ndarray, deciders: np.ndarray) -> None:
    """A step is the places in `masks` of a range's middle, start and end, and of its bit in `deciders`."""
    for step in range(np.uint64(len(steps))):
        inside = load(masks, steps[step, 1]) & load(deciders, steps[step, 3])
        store(masks, steps[step, 0], inside | load(masks, steps[step, 2]))


@inner
def _comparator_steps(
    first_plane: np.ndarray, bits: np.ndarray, feature: np.ndarray, cut: np.ndarray
) -> np.ndarray:
    """A cut takes up from the first bit in which it differs from the one before it."""
    most = len(cut)
    for comparator in range(len(cut)):
        most += max(bits[feature[comparator]] - np.int64(trailing_zeros(cut[comparator])), 0)
    steps, count = np.empty((most, 4), np.int32), 0
    # The start and the end of the range that each bit bisects, known from `known` up.
    starts, ends, known = np.empty(64, np.int32), np.empty(64, np.int32), 0
    for comparator in range(len(cut)):
        column, key = feature[comparator], cut[comparator]
        top, lowest = bits[column] - 1, np.int64(trailing_zeros(key))
        if comparator and feature[comparator - 1] == column:
            known = min(max(known, 63 - np.int64(leading_zeros(key ^ cut[comparator - 1]))), top)
        else:
            starts[top], ends[top], known = _EVERY_ROW, _NO_ROW, top
        if key == 0 or key >> np.uint64(top) > 1:
            steps[count, 0], steps[count, 1] = _FIRST_OUTCOME + comparator, _NO_ROW
            steps[count, 2], steps[count, 3] = _NO_ROW if key else _EVERY_ROW, 0
            count, known = count + 1, top
            continue
        for bit in range(known if known > lowest else lowest, lowest - 1, -1):
            middle = _SCRATCH + bit if bit > lowest else _FIRST_OUTCOME + comparator
            steps[count, 0], steps[count, 1], steps[count, 2] = middle, starts[bit], ends[bit]
            steps[count, 3] = first_plane[column] + bit
            count += 1
            if bit > lowest:
                upper_half = key >> np.uint64(bit) & np.uint64(1)
                starts[bit - 1] = middle if upper_half else starts[bit]
                ends[bit - 1] = ends[bit] if upper_half else middle
        known = lowest
    return steps[:count]


@inner
def _split_steps(
    test: np.ndarray, link: np.ndarray, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A step for each split, each leaf's row of votes, and each tree's first leaf."""
    steps, vote_rows = np.empty((len(test), 4), np.int32), np.empty(len(test), np.int32)
    first_leaf = np.zeros(len(roots) + 1, np.int32)
    ends = np.empty(len(test) + 1, np.int32)  # by node: the number of the leaf after its last
    leaves = np.uint64(0)
    for tree, root in enumerate(roots):
        stop = roots[tree + 1] if tree + 1 < len(roots) else len(test)
        ends[root] = (stop - root + 1) // 2
        for node in range(np.uint64(root), np.uint64(stop)):
            # Both lists are written for every node and kept for one, so that nothing branches.
            is_leaf, start = test[node] == LEAF, np.int64(leaves) - first_leaf[tree]
            middle, step = start + (link[node] - np.int64(node)) // 2, node - leaves
            steps[step, 0], steps[step, 1], steps[step, 2] = middle, start, ends[node]
            steps[step, 3], vote_rows[leaves] = _FIRST_OUTCOME + test[node], link[node]
            ends[np.uint64(len(test) if is_leaf else link[node])] = ends[node]
            ends[np.uint64(len(test)) if is_leaf else node + np.uint64(1)] = middle
            leaves += np.uint64(is_leaf)
        first_leaf[tree + 1] = leaves
    return steps, vote_rows, first_leaf
