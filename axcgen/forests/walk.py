"""The emulator's compiled path, for many rows: batches of them descend each tree together."""

import numpy as np
from numba import njit

from axcgen.forests.design import NO_SET
from axcgen.forests.emulator import Steps

_BATCH = 256  # so that the rows' loads overlap


@njit(cache=True, nogil=True, inline="always")
def goes_right(steps: Steps, node: int, key: np.uint64) -> bool:
    if len(steps.sets) and steps.set_row[node] != NO_SET:
        if key >= steps.cut[node]:
            return not steps.missing_left[node]
        return bool(key >= np.uint64(steps.sets.shape[1]) or steps.sets[steps.set_row[node], key])
    return key - steps.cut[node] < steps.span[node]


@njit(cache=True, nogil=True)
def add_votes(
    keys: np.ndarray,
    steps: Steps,
    roots: np.ndarray,
    votes: np.ndarray,
    bias: np.ndarray,
    earliest_vote_wins: bool,
    scores: np.ndarray,
) -> None:
    feature, link, is_split = steps.feature, steps.link, steps.is_split
    cut, span, has_sets = steps.cut, steps.span, len(steps.sets) > 0
    at = np.empty(_BATCH, np.uint32)
    descending = np.empty(_BATCH, np.uint32)
    earliness = np.zeros(scores.shape, np.int32)
    for row in range(len(keys)):
        for label in range(len(bias)):
            scores[row, label] = bias[label]
    for tree, root in enumerate(roots):
        for start in range(0, len(keys), _BATCH):
            batch = keys[start : start + _BATCH]
            for row in range(len(batch)):
                at[row], descending[row] = root, row
            left_to_go = len(batch) if is_split[root] else 0
            while left_to_go:
                kept = np.uint32(0)
                for place in range(left_to_go):
                    mover = descending[np.uint32(place)]
                    node = at[mover]
                    key = batch[mover, feature[node]]
                    right = goes_right(steps, node, key) if has_sets else key - cut[node] < span[node]
                    # Arithmetic, not a branch: the processor can't guess the way.
                    node = np.uint32(node + 1 + (link[node] - node - 1) * right)
                    at[mover], descending[kept] = node, mover
                    kept = np.uint32(kept + is_split[node])
                left_to_go = kept
            for row in range(len(batch)):
                leaf, out = link[at[row]], np.uint64(start + row)
                for label in range(len(bias)):
                    scores[out, np.uint64(label)] += votes[leaf, np.uint64(label)]
                if earliest_vote_wins:
                    for label in range(len(bias)):
                        if votes[leaf, label] > 0 and earliness[out, label] == 0:
                            earliness[out, label] = len(roots) - tree
    if earliest_vote_wins:
        for row in range(len(keys)):
            for label in range(len(bias)):
                scores[row, label] = scores[row, label] * (len(roots) + 1) + earliness[row, label]
