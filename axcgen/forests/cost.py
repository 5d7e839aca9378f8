"""The sizes from which a forest's cost is estimated."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from axcgen.forests.design import LEAF, Forest

# In six-input LUTs, for each of: the handshake; a comparator; a bit that only it reads; a split; a split
# for each bit of its tree's answer; a set bit in a wide vote; a bit to add; a bit in the argmax; a bit from
# a tree so small that it is one table; a learned table.
LUT_WEIGHTS = np.array([4.0, 0.55, 0.17, 0.12, 0.17, 0.17, 1.0, 1.3, 1.0, 1.0])
TABLE_INPUTS = 6
# What generating and synthesising takes on a typical core, for each of those LUTs.
SECONDS_A_LUT = 0.0016


def cost_terms(forest: Forest) -> np.ndarray:
    if forest.tables is None:
        return _terms(forest.feature, forest.cut, forest.test, forest.link, forest.roots, forest.votes)
    nothing = np.zeros(0, np.int32)
    terms = _terms(forest.feature, forest.cut, nothing, nothing, nothing, forest.votes)
    terms[9] = len(forest.tables.contents)
    return terms


@njit(cache=True, nogil=True)
def _terms(
    feature: np.ndarray,
    cut: np.ndarray,
    test: np.ndarray,
    link: np.ndarray,
    roots: np.ndarray,
    votes: np.ndarray,
) -> np.ndarray:
    terms = np.zeros(10)
    terms[0], terms[1] = 1, len(cut)
    for at in range(len(cut)):
        # The leading bits that a cut shares with the one before it are compared once.
        before = cut[at - 1] if at and feature[at - 1] == feature[at] else np.uint64(0)
        terms[2] += max(_bit_length(cut[at] ^ before) - np.int64(trailing_zeros(cut[at])), 0)

    # Two classes need only their margin.
    columns = 1 if votes.shape[1] == 2 else votes.shape[1]
    last_tree, last_reader = np.full(len(votes), -1, np.int32), np.full(len(cut), -1, np.int32)
    lowest, highest = np.empty(columns, np.int64), np.empty(columns, np.int64)
    total, widest_term = np.zeros(columns, np.int64), np.zeros(columns, np.int64)
    for tree, root in enumerate(roots):
        end = roots[tree + 1] if tree + 1 < len(roots) else len(test)
        answers = set_bits = inputs = 0
        for node in range(root, end):
            if test[node] != LEAF:
                inputs += last_reader[test[node]] != tree
                last_reader[test[node]] = tree
            elif last_tree[link[node]] != tree:
                last_tree[link[node]] = tree
                for column in range(columns):
                    vote = votes[link[node], column]
                    set_bits += _bit_length(np.uint64(abs(vote))) - min(
                        np.int64(trailing_zeros(vote)), 63
                    ) * (vote != 0)
                    vote -= votes[link[node], 1] * (votes.shape[1] == 2)
                    lowest[column] = min(lowest[column], vote) if answers else vote
                    highest[column] = max(highest[column], vote) if answers else vote
                answers += 1
        splits = (end - root) // 2 * (inputs > TABLE_INPUTS)
        terms[8] += np.ceil(np.log2(answers)) * (1 < inputs <= TABLE_INPUTS)
        terms[3] += splits
        terms[4] += splits * min(np.log2(answers), 5.0)
        if len(roots) > 1:
            terms[5] += set_bits / 2
            for column in range(columns):
                span = 1 if columns == 1 and answers == 2 else highest[column] - lowest[column]
                terms[6] += _bit_length(np.uint64(span))
                widest_term[column] = max(widest_term[column], _bit_length(np.uint64(span)))
                total[column] += span
    for column in range(columns):
        terms[6] -= widest_term[column]
        terms[7] += _bit_length(np.uint64(total[column])) * (1.0 if columns > 1 else 0.2)
    return terms


@njit(cache=True, nogil=True, inline="always")
def _bit_length(value: np.uint64) -> np.int64:
    return 64 - np.int64(leading_zeros(value))
