"""Pareto fronts of two figures that are both better when lower."""

import numpy as np

MOST_POINTS = 24
_MOST_CONSIDERED = 1200
# The front's slope at a cost is taken from this far on either side, in its logarithm.
_SLOPE_REACH = 0.4
_GAP_WEIGHT = 3.0
_LOSS_A_TRAINING_ERROR, _TRUST_IN_TRAINING = 0.8, 0.8


def non_dominated(cost: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """The indices of the front, cheapest first. Of equal points, the first is kept."""
    order = np.lexsort((loss, cost))
    losses = loss[order]
    improves = np.ones(len(order), bool)
    improves[1:] = losses[1:] < np.minimum.accumulate(losses)[:-1]
    return order[improves]


def coverage(a: np.ndarray, b: np.ndarray) -> float:
    """C(A, B): the share of B's points, rows of (cost, loss), that a point of A equals or dominates."""
    return float((a[:, None] <= b[None]).all(axis=2).any(axis=0).mean())


def steadied(steering: np.ndarray, training_errors: np.ndarray) -> np.ndarray:
    """Where a design has a training error, that mostly replaces its steering, at the same mean level.

    On few rows a small design can look as good as a large one, which would then be left off the front.
    """
    learned = ~np.isnan(training_errors)
    if not learned.any():
        return steering
    expected = _LOSS_A_TRAINING_ERROR * training_errors
    expected += np.median((steering - expected)[learned])
    return np.where(learned, steering + _TRUST_IN_TRAINING * (expected - steering), steering)


def choose_points(cost: np.ndarray, steering: np.ndarray, loss: np.ndarray, exact_cost: float) -> np.ndarray:
    """At most `MOST_POINTS` indices, cheapest first, along which `loss` falls.

    Of all such chains this one dominates the largest area in `steering`, on scales that stretch low costs
    and low losses, less a charge for each gap where the front is steep. So a cheap point that was merely
    lucky can't push the better ones off the front, and the points are closest where the choice matters.
    """
    cheaper = np.flatnonzero(cost < exact_cost)
    if not len(cheaper):
        return cheaper
    front = cheaper[non_dominated(cost[cheaper], steering[cheaper])]
    behind = steering[cheaper] - steering[front][np.searchsorted(cost[front], cost[cheaper], "right") - 1]
    near = cheaper[np.argsort(behind, kind="stable")[:_MOST_CONSIDERED]]
    near = near[np.argsort(cost[near], kind="stable")]

    across = np.log(np.append(cost[near], exact_cost) + 1e-3 * cost[near].max() + 1e-12)
    level = np.log(steering[near] - steering[near].min() + 1)
    height = level.max() + 0.1 - level
    best_so_far = np.maximum.accumulate(height)
    below, above = (
        np.interp(across[:-1] + side, across[:-1], best_so_far) for side in (-_SLOPE_REACH, _SLOPE_REACH)
    )
    gaps = np.maximum(across - across[:-1, None], 0)
    charges = _GAP_WEIGHT * (above - below)[:, None] * np.minimum(gaps, _SLOPE_REACH) * gaps
    gains = gaps * height[:, None] - charges
    follows = (cost[near] > cost[near, None]) & (loss[near] < loss[near, None])
    step, alone = np.where(follows, gains[:, :-1], -np.inf), gains[:, -1]
    area, successors = alone, []
    for _ in range(MOST_POINTS - 1):
        onward = step + area
        best = onward.max(axis=1)
        successors.append(np.where(best > alone, onward.argmax(axis=1), -1))
        area = np.maximum(best, alone)
    # The stretch below the cheapest point is a gap too.
    chain = [int((area - charges[0, :-1]).argmax())]
    for successor in reversed(successors):
        if successor[chain[-1]] < 0:
            break
        chain.append(int(successor[chain[-1]]))
    return near[chain]
