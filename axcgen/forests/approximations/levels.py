"""What each level of each approximation does to a forest, judged by the paths of sample rows."""

from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.forests.approximations.rewrite import Source, rounded
from axcgen.forests.assembly import distinct_rows
from axcgen.forests.design import LEAF, NO_SET, Forest
from axcgen.forests.emulator import Steps, node_steps
from axcgen.forests.walk import goes_right

# The share of a tree's answers that one comparator's rounding may change; level 0 rounds nothing.
ROUNDING_TOLERANCES = np.concatenate([[-1.0, 0.0], 4e-5 * 1.6 ** np.arange(16)])
# The share of its answers that a split must put right to stay; level 0 prunes nothing.
PRUNING_PRICES = np.concatenate([[-1.0], 2e-5 * 1.25 ** np.arange(36)])
# The highest vote, widest first; 0 is one vote for the best class.
VOTE_STEPS = (255, 63, 15, 7, 3, 2, 1, 0)
_NEVER = 127
_MOST_PATHS = 400_000  # rows x trees


class Votes(NamedTuple):
    """A forest's votes at one width. A tree adds `kept[tree]` to the bias, or `left_out[tree]`."""

    row: np.ndarray  # by node
    table: np.ndarray
    step: float  # in the original's votes
    kept: np.ndarray
    left_out: np.ndarray


def truncating_source(forest: Forest, has_gaps: np.ndarray) -> Source:
    """Precision level n drops n bits of a feature and of its thresholds."""
    widths = np.array([column.bits for column in forest.word.columns])
    levels = np.arange(min(widths.max(), 63) + 1, dtype=np.uint8)
    dropped = np.tile(levels, (len(forest.cut), 1))
    return _source(forest, has_gaps, dropped, True, np.where(forest.test == LEAF, 0, _NEVER))


def fitted_source(forest: Forest, has_gaps: np.ndarray, keys: np.ndarray) -> tuple[Source, list[Votes]]:
    """The levels of `ROUNDING_TOLERANCES` and `PRUNING_PRICES`, and votes for each of `VOTE_STEPS`."""
    keys = np.ascontiguousarray(keys[:: -(-len(keys) * len(forest.roots) // _MOST_PATHS)], np.uint64)
    tree_of = np.searchsorted(forest.roots, np.arange(len(forest.test)), "right") - 1
    is_leaf = forest.test == LEAF
    mean = np.where(is_leaf[:, None], forest.votes[np.where(is_leaf, forest.link, 0)], 0).astype(np.float64)
    lowest = np.minimum.reduceat(np.where(is_leaf[:, None], mean, np.inf), forest.roots) * forest.boosted
    span = max(float((mean - lowest[tree_of])[is_leaf].max()), 1.0)
    mean = (mean - lowest[tree_of]) / span

    widths = np.array([column.bits for column in forest.word.columns])[forest.feature]
    widths = np.where(forest.set_row == NO_SET, np.minimum(widths, 63), 0)
    visits, harm = _trace_rows(
        keys, node_steps(forest), forest.test, forest.roots, mean, widths, widths.max(initial=0)
    )
    dropped = np.zeros((len(widths), len(ROUNDING_TOLERANCES)), np.uint8)
    for bits in range(1, harm.shape[1]):
        tolerable = harm[:, bits, None] <= ROUNDING_TOLERANCES * len(keys)
        dropped[tolerable & (bits <= widths)[:, None]] = bits
    pruned_from = _summarise(
        forest.test, forest.link, visits / len(keys), mean, forest.boosted, PRUNING_PRICES
    )

    widest_first = []
    for steps in VOTE_STEPS:
        if steps or forest.boosted:
            table = np.rint(mean * max(steps, 1)).astype(np.uint8)
        else:
            table = np.eye(mean.shape[1], dtype=np.uint8)[mean.argmax(axis=1)]
        row, columns = distinct_rows(*table.T)
        left_out = (lowest + mean[forest.roots] * span) * forest.boosted
        widest_first.append(
            Votes(row, np.stack(columns, 1).astype(np.int64), span / max(steps, 1), lowest, left_out)
        )
    return _source(forest, has_gaps, dropped, False, pruned_from), widest_first


def _source(
    forest: Forest, has_gaps: np.ndarray, dropped_bits: np.ndarray, rounds_up: bool, pruned_from: np.ndarray
) -> Source:
    columns = forest.word.columns
    lowest, highest = np.array([column.key_range for column in columns], np.uint64).T.copy()
    missing = np.array([column.missing_key or 0 for column in columns], np.uint64) * has_gaps
    arrays = (
        forest.feature,
        forest.cut,
        forest.missing_left,
        forest.set_row,
        forest.test,
        forest.link,
        forest.roots,
    )
    return Source(*arrays, lowest, highest, missing, dropped_bits, rounds_up, pruned_from.astype(np.int8))


@njit(cache=True, nogil=True)
def _trace_rows(
    keys: np.ndarray,
    steps: Steps,
    test: np.ndarray,
    roots: np.ndarray,
    value: np.ndarray,
    widths: np.ndarray,
    widest: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows at each leaf; and by comparator and bits dropped, how much rounding changes their votes."""
    visits = np.zeros(len(test))
    harm = np.zeros((len(widths), widest + 1), np.float32)
    for root in roots:
        for row in keys:
            leaf, node = _leaf_below(steps, root, row), root
            visits[leaf] += 1
            while node != leaf:
                right, key, cut = leaf >= steps.link[node], row[steps.feature[node]], steps.cut[node]
                other = _leaf_below(steps, node + 1 if right else steps.link[node], row)
                change = 0.0
                for label in range(value.shape[1]):
                    change = max(change, abs(value[leaf, label] - value[other, label]))
                distance = key - cut if key >= cut else cut - key
                for bits in range(widths[test[node]], 0, -1):
                    if change == 0 or distance >> np.uint64(bits):
                        break
                    if (key >= rounded(cut, bits, False)) != (key >= cut):
                        harm[test[node], bits] += change
                node = steps.link[node] if right else node + 1
    return visits, harm


@njit(cache=True, nogil=True, inline="always")
def _leaf_below(steps: Steps, start: int, row: np.ndarray) -> np.int64:
    node = np.int64(start)
    while steps.is_split[node]:
        node = np.int64(steps.link[node]) if goes_right(steps, node, row[steps.feature[node]]) else node + 1
    return node


@njit(cache=True, nogil=True)
def _summarise(
    test: np.ndarray, link: np.ndarray, share: np.ndarray, mean: np.ndarray, boosted: bool, prices: np.ndarray
) -> np.ndarray:
    """Fills in each split's `share` of the rows and `mean` vote. Returns the level that prunes it.

    This is cost-complexity pruning, of the error that a split's subtree puts right.
    """
    error, squares, regret = np.zeros(len(test)), np.zeros(len(test)), np.zeros(len(test))
    for node in range(len(test) - 1, -1, -1):
        if test[node] == LEAF:
            share[node] += 1e-9
            continue
        left, right = node + 1, link[node]
        share[node], squares[node] = share[left] + share[right], squares[left] + squares[right]
        best = best_left = best_right = 0.0
        for label in range(mean.shape[1]):
            a, b = mean[left, label], mean[right, label]
            mean[node, label] = (share[left] * a + share[right] * b) / share[node]
            squares[node] += (a - b) ** 2 * share[left] * share[right] / share[node]
            best, best_left, best_right = max(best, mean[node, label]), max(best_left, a), max(best_right, b)
        regret[node] = regret[left] + regret[right] + share[left] * best_left + share[right] * best_right
        regret[node] -= share[node] * best
        # What counts in an averaged tree is mostly its winner; in a boosted one, the size of its vote.
        error[node] = squares[node] if boosted else regret[node] + 0.15 * squares[node]

    pruned_from = np.zeros(len(test), np.int8)
    least = np.zeros(len(test))
    for level in range(len(prices) - 1, -1, -1):
        for node in range(len(test) - 1, -1, -1):
            if test[node] != LEAF:
                split = prices[level] + least[node + 1] + least[link[node]]
                least[node] = min(split, error[node])
                if split < error[node]:
                    pruned_from[node] = max(pruned_from[node], level + 1)
    return pruned_from
