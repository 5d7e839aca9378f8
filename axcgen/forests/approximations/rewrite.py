"""Makes one candidate: rounds cuts, prunes, narrows votes, and removes all that this leaves unused."""

from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.forests.design import LEAF, NO_SET

LEFT_OUT = -1  # a tree's pruning level


class Source(NamedTuple):
    """A forest's arrays, with what each level of each approximation does to them."""

    feature: np.ndarray
    cut: np.ndarray
    missing_left: np.ndarray
    set_row: np.ndarray
    test: np.ndarray
    link: np.ndarray
    roots: np.ndarray
    # By column. Keys from `missing_key` up are missing values; it is 0 where none are to be handled.
    lowest_key: np.ndarray
    highest_key: np.ndarray
    missing_key: np.ndarray
    dropped_bits: np.ndarray  # comparators x precision levels
    rounds_up: bool  # as clearing the low bits of both sides does; otherwise to the nearest
    pruned_from: np.ndarray  # by node: the pruning level from which it is a leaf


@njit(cache=True, nogil=True, inline="always")
def rounded(cut: np.uint64, bits: int, up: bool) -> np.uint64:
    """`cut` as a multiple of 2 ** `bits`, which is under 64."""
    low = (np.uint64(1) << np.uint64(bits)) - np.uint64(1)
    moved = (cut + (low if up else low >> np.uint64(1))) & ~low
    return ~np.uint64(0) if moved < cut & ~low else moved


@njit(cache=True, nogil=True)
def rewrite(
    source: Source, precision: np.ndarray, pruning: np.ndarray, vote_row: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, ...]:
    """`precision` is a level for each column, `pruning` for each tree; a node votes `votes[vote_row[node]]`.

    Returns the new forest's feature, cut, missing_left, set_row, test, link, roots and votes.
    """
    old_test, old_link, old_feature, pruned_from = (
        source.test,
        source.link,
        source.feature,
        source.pruned_from,
    )
    lowest_key, highest_key, missing_key = source.lowest_key, source.highest_key, source.missing_key
    old_cut, dropped_bits, set_row, missing_left = (
        source.cut,
        source.dropped_bits,
        source.set_row,
        source.missing_left,
    )
    size = 0
    for tree, root in enumerate(source.roots):
        end = source.roots[tree + 1] if tree + 1 < len(pruning) else len(old_test)
        size += (end - root) * (pruning[tree] != LEFT_OUT)
    test, link, roots = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(len(pruning), np.int32)
    cut = np.empty(len(old_cut), np.uint64)

    # What a row can still hold in each column on its way to the node at hand: keys from low to high.
    low, high = lowest_key.copy(), highest_key.copy()
    # The splits above that node: old node, new node, whether its right side is under way; and a saved bound.
    path, saved = np.empty((size // 2 + 1, 3), np.int32), np.empty(size // 2 + 1, np.uint64)
    nodes = trees = 0
    for tree, root in enumerate(source.roots):
        if pruning[tree] == LEFT_OUT:
            continue
        roots[trees] = nodes
        trees += 1
        node, depth = np.int64(root), 0
        while True:
            while pruning[tree] < pruned_from[node]:
                comparator = old_test[node]
                column = old_feature[comparator]
                bound = old_cut[comparator]
                if set_row[comparator] == NO_SET:
                    bound = rounded(bound, dropped_bits[comparator, precision[column]], source.rounds_up)
                    all_right, all_left = bound <= low[column], bound > high[column]
                    # A split that only a missing value could take the other way must stay for it.
                    if all_right and not (missing_key[column] and missing_left[comparator]):
                        node = old_link[node]
                        continue
                    if all_left and not (missing_key[column] and not missing_left[comparator]):
                        node += 1
                        continue
                    if bound > highest_key[column]:
                        bound = missing_key[column]
                cut[comparator], test[nodes] = bound, comparator
                path[depth, 0], path[depth, 1], path[depth, 2], saved[depth] = (
                    node,
                    nodes,
                    False,
                    high[column],
                )
                if set_row[comparator] == NO_SET and bound:
                    high[column] = min(high[column], bound - np.uint64(1))
                node, nodes, depth = node + 1, nodes + 1, depth + 1
            test[nodes], link[nodes] = LEAF, vote_row[node]
            nodes += 1
            while depth and path[depth - 1, 2]:
                depth -= 1
                split = path[depth, 1]
                low[old_feature[test[split]]] = saved[depth]
                if nodes == split + 3 and link[split + 1] == link[split + 2]:
                    test[split], link[split], nodes = LEAF, link[split + 1], split + 1
            if not depth:
                break
            split = path[depth - 1, 1]
            comparator = test[split]
            column = old_feature[comparator]
            high[column], saved[depth - 1], path[depth - 1, 2] = saved[depth - 1], low[column], True
            if set_row[comparator] == NO_SET:
                low[column] = max(low[column], cut[comparator])
            node, link[split] = old_link[path[depth - 1, 0]], nodes

    # Number the vote rows that are used, and mark the comparators that are.
    new_row, rows = np.full(len(votes), -1, np.int32), 0
    used_rows = np.empty(nodes, np.int32)
    place = np.zeros(len(cut), np.int32)
    for node in range(nodes):
        if test[node] != LEAF:
            place[test[node]] = True
        else:
            if new_row[link[node]] < 0:
                new_row[link[node]], used_rows[rows] = rows, link[node]
                rows += 1
            link[node] = new_row[link[node]]
    new_votes = np.empty((rows, votes.shape[1]), np.int64)
    for row in range(rows):
        for label in range(votes.shape[1]):
            new_votes[row, label] = votes[used_rows[row], label]

    # The comparators were in order, and rounding moves few past others: an insertion sort is quick.
    order, used = np.empty(nodes, np.int32), 0
    for comparator in range(len(cut)):
        if place[comparator]:
            at, column = used, old_feature[comparator]
            while at and old_feature[order[at - 1]] == column and cut[order[at - 1]] > cut[comparator]:
                order[at] = order[at - 1]
                at -= 1
            order[at] = comparator
            used += 1
    feature, new_cut = np.empty(used, np.int32), np.empty(used, np.uint64)
    new_left, new_set = np.empty(used, np.bool_), np.empty(used, np.int32)
    count = 0
    for comparator in order[:used]:
        column = old_feature[comparator]
        left = missing_left[comparator] and missing_key[column] != 0
        place[comparator] = count
        twin = count - 1
        while twin >= 0 and feature[twin] == column and new_cut[twin] == cut[comparator]:
            if new_left[twin] == left and new_set[twin] == set_row[comparator]:
                place[comparator] = twin
            twin -= 1
        if place[comparator] == count:
            feature[count], new_cut[count] = column, cut[comparator]
            new_left[count], new_set[count] = left, set_row[comparator]
            count += 1
    for node in range(nodes):
        if test[node] != LEAF:
            test[node] = place[test[node]]
    comparators = feature[:count], new_cut[:count], new_left[:count], new_set[:count]
    return comparators + (test[:nodes], link[:nodes], roots[:trees], new_votes)  # noqa: RUF005 (Numba has no *)
