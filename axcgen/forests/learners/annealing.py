"""Anneals one decision tree for the least error plus a price for each LUT.

Rows are binned, and a comparator is `feature * BINS + bin`: it sends a row right if its bin is that
one or higher. A comparator is paid for once, however many splits use it. The tree is a table in
preorder, so a subtree is a run of its lines, and its rows are a run of `order`.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.forests.compiling import inner
from axcgen.forests.learners.cuts import BINS

MOST_NODES = 8191
# The table's columns. A leaf's comparator is NONE; SIZE counts a subtree's nodes.
COMPARATOR, SIZE, START, STOP, LABEL, ERROR = range(6)
NONE = -1
_MOST_DEPTH = 40


class Problem(NamedTuple):
    bins: np.ndarray  # rows x features, uint8
    labels: np.ndarray  # int32
    weights: np.ndarray  # int32
    classes: int
    bin_counts: np.ndarray  # by feature
    comparator_luts: np.ndarray  # by comparator
    split_luts: float


@njit(cache=True, nogil=True)
def anneal(
    problem: Problem, tree: np.ndarray, order: np.ndarray, price: float, work: float, seed: int
) -> None:
    """Improves `tree` and `order` in place, for about `work` visits to a value. `price` is in weight."""
    np.random.seed(seed)
    bins, luts = problem.bins, problem.comparator_luts
    uses = np.zeros(len(luts), np.int32)
    _count_uses(tree[: tree[0, SIZE]], uses, 1, luts, problem.split_luts)
    grown, guide = np.empty_like(tree), np.empty_like(tree)
    trial_order = np.empty_like(order)
    histogram = np.zeros((bins.shape[1], BINS, problem.classes + 1), np.int32)
    done = np.zeros(1)
    first = True
    while done[0] < work:
        node = 0 if first else np.random.randint(tree[0, SIZE])
        # Leaves are half of the nodes and the least rewarding, so most give way to a split above them.
        while node and tree[node, COMPARATOR] == NONE and np.random.random() < 0.8:
            node -= 1
        size, start, stop = tree[node, SIZE], tree[node, START], tree[node, STOP]
        old = tree[node : node + size]
        before = old[0, ERROR] + price * _count_uses(old, uses, -1, luts, problem.split_luts)
        for at in range(start, stop):
            trial_order[at] = order[at]

        # A guide is a subtree whose splits are tried again, in place of choosing new ones.
        _copy(old, guide, 0)
        move = 0.0 if first or size == 1 else np.random.random()
        root_guide, fresh_root, noise = 0, False, 0.0 if first else 0.6 * np.random.random()
        if move < 0.05:
            pass
        elif move < 0.3:
            root_guide = NONE
        elif move < 0.5:
            fresh_root = True
        elif move < 0.65:
            root_guide = 1 if np.random.random() < 0.5 else 1 + old[1, SIZE]
        else:
            guide[0, COMPARATOR] = _refit_split(problem, old, order[start:stop], uses, price, done)
        _grow(
            problem,
            grown,
            guide,
            root_guide,
            fresh_root,
            trial_order,
            start,
            stop,
            uses,
            price,
            noise,
            histogram,
            done,
        )

        new = grown[: grown[0, SIZE]]
        after = new[0, ERROR] + price * _count_uses(new, uses, 1, luts, problem.split_luts)
        heat = 0.25 * price * max(1 - 1.25 * done[0] / work, 0.0)
        total, growth = tree[0, SIZE], len(new) - size
        if after <= before - heat * np.log(1 - np.random.random()) + 1e-9 and total + growth <= MOST_NODES:
            gain = old[0, ERROR] - new[0, ERROR]
            for above in range(node):
                if above + tree[above, SIZE] > node:
                    tree[above, SIZE] += growth
                    tree[above, ERROR] -= gain
            _copy(tree[node + size : total], guide, 0)
            _copy(new, tree, node)
            _copy(guide[: total - node - size], tree, node + len(new))
            for at in range(start, stop):
                order[at] = trial_order[at]
        else:
            _count_uses(new, uses, -1, luts, problem.split_luts)
            _count_uses(old, uses, 1, luts, problem.split_luts)
        done[0] += 200 + 4 * total
        first = False


@inner
def _copy(lines: np.ndarray, table: np.ndarray, first: int) -> None:
    for line in range(len(lines)):
        for column in range(6):
            table[np.uint64(first + line), column] = lines[line, column]


@inner
def _count_uses(nodes: np.ndarray, uses: np.ndarray, step: int, luts: np.ndarray, split_luts: float) -> float:
    """Adds (1) or removes (-1) the nodes' uses of comparators. Returns the LUTs that come or go with them."""
    total = 0.0
    for node in range(len(nodes)):
        comparator = nodes[node, COMPARATOR]
        if comparator != NONE:
            uses[comparator] += step
            total += split_luts + luts[comparator] * (uses[comparator] == max(step, 0))
    return total


@inner
def _grow(
    problem: Problem,
    grown: np.ndarray,
    guide: np.ndarray,
    root_guide: int,
    fresh_root: bool,
    order: np.ndarray,
    first: int,
    last: int,
    uses: np.ndarray,
    price: float,
    noise: float,
    histogram: np.ndarray,
    done: np.ndarray,
) -> None:
    """Grows a subtree for `order[first:last]`, along the guide and greedily past it, then prunes it."""
    bins, labels, weights, luts = problem.bins, problem.labels, problem.weights, problem.comparator_luts
    totals = np.empty(problem.classes, np.int64)
    pending = np.empty((_MOST_DEPTH + 2, 4), np.int64)
    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = first, last, root_guide, 0
    waiting, nodes = 1, 0
    while waiting:
        waiting -= 1
        start, stop, led, depth = (
            pending[waiting, 0],
            pending[waiting, 1],
            pending[waiting, 2],
            pending[waiting, 3],
        )
        for label in range(len(totals)):
            totals[label] = 0
        for row in order[start:stop]:
            totals[np.uint32(labels[row])] += weights[row]
        winner = error = 0
        for label in range(len(totals)):
            winner, error = label if totals[label] > totals[winner] else winner, error + totals[label]
        error -= totals[winner]
        line = grown[nodes]
        line[COMPARATOR], line[START], line[STOP], line[LABEL], line[ERROR] = NONE, start, stop, winner, error
        nodes += 1
        if error <= price * problem.split_luts or depth >= _MOST_DEPTH or nodes + waiting + 2 > MOST_NODES:
            continue
        while True:
            follows = led != NONE and guide[led, COMPARATOR] != NONE and not (fresh_root and depth == 0)
            if follows:
                comparator = np.int64(guide[led, COMPARATOR])
                left_guide, right_guide = led + 1, led + 1 + guide[led + 1, SIZE]
            elif led != NONE and depth and np.random.random() < 0.6:
                break  # a leaf of the guide mostly stays one
            else:
                comparator = _best_split(
                    problem, order[start:stop], totals, uses, price, noise, histogram, done
                )
                left_guide = right_guide = led if fresh_root and depth == 0 else NONE
                if comparator == NONE:
                    break
            middle, feature, cut = np.uint64(start), np.uint64(comparator // BINS), comparator % BINS
            for at in range(np.uint64(start), np.uint64(stop)):
                row = order[at]
                order[at], order[middle] = order[middle], row
                middle += np.uint64(bins[row, feature] < cut)
            done[0] += 6 * (stop - start) + 40
            if np.int64(middle) in (start, stop):
                led = right_guide if np.int64(middle) == start else left_guide
                continue
            line[COMPARATOR] = comparator
            uses[comparator] += 1 << 16  # marks it as this subtree's, apart from the uses outside
            for side in range(2):
                entry = pending[waiting + side]
                entry[0], entry[1] = (start, np.int64(middle)) if side else (np.int64(middle), stop)
                entry[2], entry[3] = left_guide if side else right_guide, depth + 1
            waiting += 2
            break

    # From the leaves up, keep a split only if it pays for itself and for its share of its comparator.
    least, extent = np.empty(nodes), np.ones(nodes, np.int32)
    keeps = np.zeros(nodes, np.bool_)
    for node in range(nodes - 1, -1, -1):
        comparator, least[node], grown[node, SIZE] = grown[node, COMPARATOR], grown[node, ERROR], 1
        if comparator != NONE:
            left, right = node + 1, node + 1 + extent[node + 1]
            extent[node] += extent[left] + extent[right]
            share = 0.0 if uses[comparator] & 0xFFFF else luts[comparator] / (uses[comparator] >> 16)
            split = price * (problem.split_luts + share) + least[left] + least[right]
            if split < least[node]:
                keeps[node], least[node] = True, split
                grown[node, SIZE] += grown[left, SIZE] + grown[right, SIZE]
                grown[node, ERROR] = grown[left, ERROR] + grown[right, ERROR]
    for node in range(nodes):
        if grown[node, COMPARATOR] != NONE:
            uses[grown[node, COMPARATOR]] &= 0xFFFF
    node = kept = 0
    while node < nodes:
        _copy(grown[node : node + 1], grown, kept)
        if not keeps[node]:
            grown[kept, COMPARATOR] = NONE
        node, kept = node + (1 if keeps[node] else extent[node]), kept + 1


@inner
def _best_split(
    problem: Problem,
    rows: np.ndarray,
    totals: np.ndarray,
    uses: np.ndarray,
    price: float,
    noise: float,
    histogram: np.ndarray,
    done: np.ndarray,
) -> int:
    """The comparator with the most Gini gain less its price, each feature's gain shaken by `noise`."""
    bins, labels, weights, luts = problem.bins, problem.labels, problem.weights, problem.comparator_luts
    classes = len(totals)
    for row in rows:
        label, weight = np.uint32(labels[row]), weights[row]
        for feature in range(bins.shape[1]):
            histogram[feature, bins[row, feature], label] += weight
            histogram[feature, bins[row, feature], classes] = 1
    done[0] += 2 * len(rows) * bins.shape[1]
    present = np.empty(classes, np.uint32)
    kinds, total, squares = 0, 0.0, 0.0
    for label in range(classes):
        present[kinds] = label
        kinds, total, squares = (
            kinds + (totals[label] > 0),
            total + totals[label],
            squares + float(totals[label]) ** 2,
        )

    left = np.empty(classes)
    best, best_merit = NONE, -np.inf
    for feature in range(bins.shape[1]):
        boost = np.exp(noise * np.random.standard_normal())
        for label in range(classes):
            left[label] = 0
        left_total, gain, previous = 0.0, 0.0, -1
        for occupied in range(problem.bin_counts[feature]):
            counts = histogram[feature, occupied]
            if not counts[classes]:
                continue
            # All cuts between two occupied bins part the rows alike: prefer the cheap, then the middle.
            if previous >= 0 and gain > best_merit and gain > 0:
                for cut in range(previous + 1, occupied + 1):
                    comparator = feature * BINS + cut
                    merit = gain - price * luts[comparator] * (uses[comparator] == 0)
                    merit -= 1e-6 * abs(2 * cut - previous - occupied - 1)
                    if merit > best_merit:
                        best, best_merit = comparator, merit
            left_squares = right_squares = 0.0
            for label in present[:kinds]:
                left[label] += counts[label]
                left_total += counts[label]
                left_squares, right_squares = (
                    left_squares + left[label] ** 2,
                    right_squares + (totals[label] - left[label]) ** 2,
                )
                counts[label] = 0
            counts[classes], previous = 0, occupied
            gain = boost * (
                left_squares / left_total + right_squares / max(total - left_total, 1.0) - squares / total
            )
            done[0] += 12 + 3 * kinds
        done[0] += problem.bin_counts[feature]
    return best


@inner
def _refit_split(
    problem: Problem, subtree: np.ndarray, rows: np.ndarray, uses: np.ndarray, price: float, done: np.ndarray
) -> np.int64:
    """The best comparator for a subtree's root while its two sides stay as they are."""
    bins, luts = problem.bins, problem.comparator_luts
    gain_of_left = np.zeros((bins.shape[1], BINS), np.int64)
    for row in rows:
        gain = 0
        for side in range(2):
            node = 1 + side * subtree[1, SIZE]
            while subtree[node, COMPARATOR] != NONE:
                comparator = np.uint32(subtree[node, COMPARATOR])
                node += 1 + subtree[node + 1, SIZE] * (bins[row, comparator // BINS] >= comparator % BINS)
            gain += (1 - 2 * side) * problem.weights[row] * (subtree[node, LABEL] == problem.labels[row])
        if gain:
            for feature in range(bins.shape[1]):
                gain_of_left[feature, bins[row, feature]] += gain
    done[0] += len(rows) * (bins.shape[1] + 12 * np.log2(len(subtree)))
    best, best_merit = np.int64(subtree[0, COMPARATOR]), -np.inf
    for feature in range(bins.shape[1]):
        running, nudge = 0, 0.5 * price * np.random.random()
        for cut in range(1, problem.bin_counts[feature]):
            running += gain_of_left[feature, cut - 1]
            comparator = feature * BINS + cut
            merit = running + nudge - price * luts[comparator] * (uses[comparator] == 0)
            if merit > best_merit:
                best, best_merit = comparator, merit
        done[0] += 2 * problem.bin_counts[feature]
    return best
