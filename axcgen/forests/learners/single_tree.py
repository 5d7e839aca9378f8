"""Single trees, from large to tiny, each annealed for its price of a LUT. They need no sums and no argmax."""

from collections.abc import Callable

import numpy as np

from axcgen.forests.cost import LUT_WEIGHTS
from axcgen.forests.design import Forest
from axcgen.forests.learners import annealing
from axcgen.forests.learners.annealing import COMPARATOR, ERROR, LABEL, NONE, SIZE, STOP, Problem
from axcgen.forests.learners.cuts import Cuts

_HIGHEST_PRICE = 0.02  # of a LUT, as a share of all the rows' weight
_SCOUTING_SHARE = 0.12
_SCOUTING_STEP = 2.0
_PRICES = 14
_WEIGHT_STEPS = 8
# More work than this for each value of the rows finds nothing more.
_MOST_WORK_A_VALUE = 30_000


def problem_of(
    cuts: Cuts, keys: np.ndarray, wanted: np.ndarray, weights: np.ndarray, lut_inputs: int
) -> Problem:
    """A row counts for as much as its best class in `wanted` is likelier than its second."""
    best_two = np.sort(wanted, axis=1)[:, -2:]
    margins = np.rint((best_two[:, 1] - best_two[:, 0]) * weights * _WEIGHT_STEPS).astype(np.int32)
    counts = margins > 0
    # A comparator of two or three bits melts into the LUT that reads it.
    luts = np.maximum(cuts.bits - 1, 0) / (lut_inputs - 1)
    luts = np.where(cuts.bits > 3, np.maximum(luts, 1) + 0.02 * cuts.bits, luts)
    classes = wanted.shape[1]
    split_luts = float(LUT_WEIGHTS[3] + LUT_WEIGHTS[4] * min(np.log2(classes), 5)) * 5 / (lut_inputs - 1)
    labels = wanted[counts].argmax(axis=1).astype(np.int32)
    return Problem(
        cuts.bins(keys[counts]), labels, margins[counts], classes, cuts.counts, luts.ravel(), split_luts
    )


def learn_trees(
    template: Forest,
    cuts: Cuts,
    problem: Problem,
    *,
    lowest_price: float,
    loss_of: Callable[[Forest], float],
    max_loss: float,
    work: float,
    seed: int,
) -> list[Forest]:
    """A quick pass over all prices finds those whose `loss_of` is of use; they get the rest of the work."""
    work = min(work, _MOST_WORK_A_VALUE * problem.bins.size)
    steps = max(int(np.log(_HIGHEST_PRICE / lowest_price) / np.log(_SCOUTING_STEP)), 1)
    prices = _HIGHEST_PRICE / _SCOUTING_STEP ** np.arange(steps, -1, -1.0)
    scouts = _follow_prices(template, cuts, problem, prices, work * _SCOUTING_SHARE, seed)
    losses = np.array([loss_of(forest) for forest in scouts])
    # Start from the smallest tree that is about as good as any, or better than the exact design.
    first = np.flatnonzero(losses <= max(losses.min() + 0.15, -0.5))[-1]
    last = np.flatnonzero(losses <= max(max_loss, losses[first]))[-1]
    prices = np.geomspace(prices[first] / _SCOUTING_STEP, prices[last] * _SCOUTING_STEP**0.5, _PRICES)
    return _follow_prices(template, cuts, problem, prices, work * (1 - _SCOUTING_SHARE), seed)


def _follow_prices(
    template: Forest, cuts: Cuts, problem: Problem, prices: np.ndarray, work: float, seed: int
) -> list[Forest]:
    """Each tree starts from the one before it."""
    total = int(problem.weights.sum())
    tree = np.zeros((annealing.MOST_NODES, 6), np.int32)
    tree[0, [COMPARATOR, SIZE, STOP, ERROR]] = NONE, 1, len(problem.bins), total
    order = np.arange(len(problem.bins), dtype=np.uint32)
    shares = np.linspace(2, 1, len(prices))
    forests = []
    for step, (price, share) in enumerate(zip(prices, shares / shares.sum(), strict=True)):
        annealing.anneal(
            problem, tree, order, float(price * total), max(work * share, 1.0), (seed + step) % 2**32
        )
        forests.append(_as_forest(template, cuts, tree[: tree[0, SIZE]]))
    return forests


def _as_forest(template: Forest, cuts: Cuts, tree: np.ndarray) -> Forest:
    splits, link = np.flatnonzero(tree[:, COMPARATOR] != NONE), tree[:, LABEL].copy()
    link[splits] = splits + 1 + tree[splits + 1, SIZE]
    votes = np.eye(len(template.classes), dtype=np.int64)
    return cuts.forest(template, tree[:, COMPARATOR], link, [0], votes, np.zeros(len(votes), np.int64))
