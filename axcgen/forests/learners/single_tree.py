"""One tree, annealed for a price of a LUT. It needs no sums and no argmax."""

from collections.abc import Callable

import numpy as np

from axcgen.forests.design import Forest
from axcgen.forests.learners import annealing
from axcgen.forests.learners.annealing import COMPARATOR, ERROR, LABEL, NONE, SIZE, STOP, Problem
from axcgen.forests.learners.cuts import Cuts
from axcgen.forests.learners.lessons import Lessons

_PRICES = 7
_HIGHEST_PRICE = 5e-4  # of a LUT, as a share of all the rows' weight
_WEIGHT_STEPS = 8
# More work than this for each value of the rows finds nothing more.
_MOST_WORK_A_VALUE = 30_000
# Annealing the netlist wins back about this many points.
_SLACK = 1.0


def learn_tree(
    template: Forest,
    lessons: Lessons,
    cuts: Cuts,
    lut_inputs: int,
    loss_of: Callable[[Forest], float],
    work: float,
    seed: int,
) -> tuple[Forest, ...]:
    """The smallest that is nearly as good as any. Each price's tree starts from the one before it."""
    problem = _problem_of(lessons, cuts, lut_inputs)
    work, total = min(work, _MOST_WORK_A_VALUE * problem.bins.size), int(problem.weights.sum())
    tree = np.zeros((annealing.MOST_NODES, 6), np.int32)
    tree[0, [COMPARATOR, SIZE, STOP, ERROR]] = NONE, 1, len(problem.bins), total
    order = np.arange(len(problem.bins), dtype=np.uint32)
    lowest = max(1 / len(problem.bins), 1e-5)
    forests = []
    for step, price in enumerate(np.geomspace(lowest, max(_HIGHEST_PRICE, 4 * lowest), _PRICES).tolist()):
        annealing.anneal(problem, tree, order, price * total, max(work / _PRICES, 1.0), seed + step)
        forests.append(_as_forest(template, cuts, tree[: tree[0, SIZE]]))
    losses = np.array([loss_of(forest) for forest in forests])
    return (forests[np.flatnonzero(losses <= max(losses.min() + _SLACK, _SLACK))[-1]],)


def _problem_of(lessons: Lessons, cuts: Cuts, lut_inputs: int) -> Problem:
    margins = np.rint(lessons.margins() * _WEIGHT_STEPS).astype(np.int32)
    counts, classes = margins > 0, lessons.wanted.shape[1]
    # A comparator of two or three bits melts into the LUT that reads it.
    luts = np.maximum(cuts.bits - 1, 0) / (lut_inputs - 1)
    luts = np.where(cuts.bits > 3, np.maximum(luts, 1) + 0.02 * cuts.bits, luts)
    split_luts = float(0.6 + 0.85 * min(np.log2(classes), 5)) / (lut_inputs - 1)
    labels = lessons.wanted[counts].argmax(axis=1).astype(np.int32)
    bins = cuts.bins(lessons.keys[counts])
    return Problem(bins, labels, margins[counts], classes, cuts.counts, luts.ravel(), split_luts)


def _as_forest(template: Forest, cuts: Cuts, tree: np.ndarray) -> Forest:
    splits, link = np.flatnonzero(tree[:, COMPARATOR] != NONE), tree[:, LABEL].copy()
    link[splits] = splits + 1 + tree[splits + 1, SIZE]
    votes = np.eye(len(template.classes), dtype=np.int64)
    return cuts.forest(template, tree[:, COMPARATOR], link, [0], votes, np.zeros(len(votes), np.int64))
