"""The emulator for any forest, in NumPy. Many rows go to the compiled walk, which gives the same scores."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from axcgen.forests.design import LEAF, NO_INPUT, NO_SET, Forest
from axcgen.options import core_count

_CHUNK = 8192  # rows handed to a thread at a time
# With fewer rows times trees, NumPy is done before Numba has loaded.
_WORTH_LOADING_NUMBA = 150_000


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
    scores = np.empty((len(keys), len(forest.classes)), np.int64)
    is_large = len(keys) * len(forest.roots) >= _WORTH_LOADING_NUMBA
    compiled = forest.tables is None and (is_large or "axcgen.forests.walk" in sys.modules)
    if compiled:
        from axcgen.forests.walk import add_votes

        steps = node_steps(forest)

    def score_chunk(start: int) -> None:
        chunk, out = keys[start : start + _CHUNK], scores[start : start + _CHUNK]
        if compiled:
            chunk = np.ascontiguousarray(chunk, np.uint64)
            add_votes(chunk, steps, forest.roots, forest.votes, forest.bias, forest.earliest_vote_wins, out)
        else:
            out[:] = plain_scores(forest, chunk)

    if len(keys) <= _CHUNK:
        score_chunk(0)
    else:
        with ThreadPoolExecutor(core_count(jobs)) as pool:
            list(pool.map(score_chunk, range(0, len(keys), _CHUNK)))
    return scores


def plain_scores(forest: Forest, keys: np.ndarray) -> np.ndarray:
    """All rows go down all trees, a level at a time."""
    comparators, trees = _steps(forest, np.arange(len(forest.cut))), len(forest.roots)
    signals = None if forest.tables is None else _signals(forest, comparators, keys)
    nodes = np.tile(forest.roots, len(keys))
    moving = np.flatnonzero(forest.test[nodes] != LEAF)
    while len(moving):
        here, rows = nodes[moving], moving // trees
        tests = forest.test[here]
        right = _go_right(comparators, tests, keys, rows) if signals is None else signals[tests, rows]
        nodes[moving] = np.where(right, forest.link[here], here + 1)
        moving = moving[forest.test[nodes[moving]] != LEAF]
    scores = np.tile(forest.bias, (len(keys), 1))
    earliness = np.zeros_like(scores)
    for tree, leaves in reversed(list(enumerate(forest.link[nodes].reshape(-1, trees).T))):
        scores += forest.votes[leaves]
        if forest.earliest_vote_wins:
            earliness[forest.votes[leaves] > 0] = trees - tree
    return scores * (trees + 1) + earliness if forest.earliest_vote_wins else scores


def _go_right(comparators: Steps, tests: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    key, cut = keys[rows, comparators.feature[tests]].astype(np.uint64), comparators.cut[tests]
    right = key - cut < comparators.span[tests]
    if len(comparators.sets):
        sets, set_row = (
            np.pad(comparators.sets, ((0, 0), (0, 1)), constant_values=True),
            comparators.set_row[tests],
        )
        in_set = sets[set_row, np.minimum(key, sets.shape[1] - 1)]
        right = np.where(
            set_row == NO_SET, right, np.where(key >= cut, ~comparators.missing_left[tests], in_set)
        )
    return right


def _signals(forest: Forest, comparators: Steps, keys: np.ndarray) -> np.ndarray:
    """Signals x rows, each 0 or 1."""
    tables, count = forest.tables, len(forest.cut)
    assert tables is not None
    first = count + len(tables.bit_place)
    values = np.empty((first + len(tables.contents), len(keys)), np.uint8)
    values[:count] = _go_right(comparators, np.arange(count)[:, None], keys, np.arange(len(keys)))
    for feature in np.unique(tables.bit_feature):
        codes, mine = forest.word.columns[feature].codes_of(keys[:, feature]), tables.bit_feature == feature
        values[count:first][mine] = codes >> tables.bit_place[mine, None].astype(np.uint64) & np.uint64(1)
    entries = np.unpackbits(tables.contents.astype("<u8").view(np.uint8), bitorder="little").reshape(-1, 64)
    for table, inputs in enumerate(tables.inputs.tolist()):
        entry = np.zeros(len(keys), np.uint8)
        for signal in reversed(inputs):
            if signal != NO_INPUT:
                entry += entry + values[signal]
        values[first + table] = entries[table].take(entry)
    return values


def node_steps(forest: Forest) -> Steps:
    return _steps(forest, forest.test)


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
