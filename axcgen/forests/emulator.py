"""The emulator for any forest: it walks each row down each tree."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.forests.design import LEAF, NO_INPUT, NO_SET, Forest
from axcgen.options import core_count

_CHUNK = 8192  # rows handed to a thread at a time
_BATCH = 256  # rows that descend a tree together, so that their loads overlap


class Steps(NamedTuple):
    """One entry a node. A row goes right if its key, less `cut`, is under `span`."""

    feature: np.ndarray
    cut: np.ndarray
    span: np.ndarray
    set_row: np.ndarray
    missing_left: np.ndarray
    link: np.ndarray
    is_split: np.ndarray
    sets: np.ndarray


def forest_scores(forest: Forest, keys: np.ndarray, jobs: int | None = None) -> np.ndarray:
    if forest.tables is None:
        steps = node_steps(forest)
    else:
        # The signals that the trees test stand in for features.
        tested = np.unique(forest.test[forest.test != LEAF])
        steps = _signal_steps(forest, tested)
    scores = np.empty((len(keys), len(forest.classes)), np.int64)

    def score_chunk(start: int) -> None:
        chunk = np.ascontiguousarray(keys[start : start + _CHUNK], np.uint64)
        if forest.tables is not None:
            chunk = np.ascontiguousarray(signals(forest, chunk)[tested].T, np.uint64)
        out = scores[start : start + _CHUNK]
        _add_votes(chunk, steps, forest.roots, forest.votes, forest.bias, forest.earliest_vote_wins, out)

    if len(keys) <= _CHUNK:
        score_chunk(0)
    else:
        with ThreadPoolExecutor(core_count(jobs)) as pool:
            list(pool.map(score_chunk, range(0, len(keys), _CHUNK)))
    return scores


def likelihoods(forest: Forest, scores: np.ndarray) -> np.ndarray:
    """The class probabilities that `scores` stand for."""
    if forest.earliest_vote_wins:
        scores = scores // (len(forest.roots) + 1)
    weights = scores * forest.unit
    if forest.boosted:
        weights = np.exp(weights - weights.max(axis=1, keepdims=True))
    weights = np.maximum(weights, 1e-300)
    return weights / weights.sum(axis=1, keepdims=True)


def signals(forest: Forest, keys: np.ndarray) -> np.ndarray:
    """Signals x rows, each 0 or 1, for a forest with tables."""
    tables, comparators = forest.tables, len(forest.cut)
    assert tables is not None
    first = comparators + len(tables.bit_place)
    values = np.empty((first + len(tables.contents), len(keys)), np.uint8)
    for feature in np.unique(tables.bit_feature):
        codes, mine = forest.word.columns[feature].codes_of(keys[:, feature]), tables.bit_feature == feature
        values[comparators:first][mine] = codes >> tables.bit_place[mine, None].astype(np.uint64) & np.uint64(
            1
        )
    _fill_signals(keys, _steps(forest, np.arange(comparators)), tables.inputs, tables.contents, values)
    return values


def node_steps(forest: Forest) -> Steps:
    return _steps(forest, forest.test)


def _signal_steps(forest: Forest, tested: np.ndarray) -> Steps:
    ones, plain = np.ones(len(forest.test), np.uint64), _steps(forest, np.full(len(forest.test), LEAF))
    feature = np.searchsorted(tested, forest.test).astype(np.uint32)
    return plain._replace(
        feature=feature, cut=ones, span=ones, is_split=forest.test != LEAF, sets=forest.sets[:0]
    )


def _steps(forest: Forest, test: np.ndarray) -> Steps:
    top = np.iinfo(np.uint64).max
    missing = np.array([column.missing_key or top for column in forest.word.columns], np.uint64)
    end = np.where(forest.missing_left, missing[forest.feature], np.uint64(top))
    span = end - np.minimum(forest.cut, end)
    # A set's comparator keeps its column's missing key in `cut`.
    cut = np.where(forest.set_row == NO_SET, forest.cut, missing[forest.feature])

    def by_node(by_comparator: np.ndarray) -> np.ndarray:
        return np.append(by_comparator, np.zeros(1, by_comparator.dtype))[test]

    return Steps(
        by_node(forest.feature).view(np.uint32),
        by_node(cut),
        by_node(span),
        by_node(forest.set_row),
        by_node(forest.missing_left),
        forest.link.view(np.uint32),
        test != LEAF,
        forest.sets,
    )


@njit(cache=True, nogil=True, inline="always")
def goes_right(steps: Steps, node: int, key: np.uint64) -> bool:
    if len(steps.sets) and steps.set_row[node] != NO_SET:
        if key >= steps.cut[node]:
            return not steps.missing_left[node]
        return key >= np.uint64(steps.sets.shape[1]) or steps.sets[steps.set_row[node], key]
    return key - steps.cut[node] < steps.span[node]


@njit(cache=True, nogil=True)
def _fill_signals(
    keys: np.ndarray, comparators: Steps, inputs: np.ndarray, contents: np.ndarray, values: np.ndarray
) -> None:
    for at, feature in enumerate(comparators.feature):
        for row in range(len(keys)):
            values[at, row] = goes_right(comparators, at, keys[row, feature])
    entry = np.empty(len(keys), np.uint8)
    for table, content in enumerate(contents):
        for row in range(len(keys)):
            entry[row] = 0
        for place, signal in enumerate(inputs[table]):
            for row in range(len(keys) * (signal != NO_INPUT)):
                entry[row] |= values[signal, row] << place
        output = values[len(values) - len(contents) + table]
        for row in range(len(keys)):
            output[row] = content >> np.uint64(entry[row]) & np.uint64(1)


@njit(cache=True, nogil=True)
def _add_votes(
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
