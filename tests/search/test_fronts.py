import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from axcgen.search.costs import refit
from axcgen.search.fronts import MOST_POINTS, choose_points, coverage, non_dominated, steadied
from axcgen.search.heldout import heldout_figures


@given(st.integers(0, 999))
def test_front_is_pymoos(seed):
    points = np.random.default_rng(seed).integers(0, 20, (60, 2)).astype(float)
    theirs = points[NonDominatedSorting().do(points, only_non_dominated_front=True)]
    np.testing.assert_array_equal(points[non_dominated(*points.T)], np.unique(theirs, axis=0))


def test_coverage_counts_equal_and_dominated_points():
    a, b = np.array([[1, 4], [3, 1]]), np.array([[1, 4], [4, 2], [2, 2], [0, 9]])
    assert (coverage(a, b), coverage(b, a)) == (0.5, 0.5)
    assert coverage(a[1:], b) == 0.25


@given(st.integers(0, 999))
def test_chosen_points_improve_and_crowd_where_the_front_is_steep(seed):
    rng = np.random.default_rng(seed)
    cost = rng.uniform(1, 120, 500)
    steering = 30 / cost + rng.random(500) / 50
    loss = steering + rng.normal(0, 0.01, 500)
    chosen = choose_points(cost, steering, loss, 100)
    assert len(chosen) == MOST_POINTS and cost[chosen].max() < 100
    assert (np.diff([-cost[chosen], loss[chosen]]) < 0).all()
    assert (cost[chosen] < 30).sum() > 2 * (cost[chosen] > 60).sum()


def test_lucky_point_does_not_hide_the_dearer_ones():
    cost, steering = np.array([10.0, 11, 30, 90]), np.array([3, 2.9, 1, 0.2])
    assert choose_points(cost, steering, np.array([2, -1, 0.5, 0]), 100).tolist() == [0, 2, 3]


def test_training_errors_keep_dear_points_that_luck_would_hide():
    cost, errors = np.array([10.0, 20, 20.5, 40, 80]), np.array([6, 4, 4, 2.5, 1.5])
    loss = np.array([2, -1, 1.5, 0.6, 0.3])
    assert choose_points(cost, loss, loss, 1000).tolist() == [0, 1]
    assert choose_points(cost, steadied(loss, errors), loss, 1000).tolist() == [0, 2, 3, 4]


def test_measurements_correct_the_weights():
    terms, truth = np.random.default_rng(0).uniform(0, 100, (30, 3)), np.array([30.0, 10, 20])
    np.testing.assert_allclose(refit(np.ones(3), terms, terms @ truth), truth, rtol=0.03)


def test_interval_holds_the_true_loss_19_times_in_20():
    rng, labels, held = np.random.default_rng(0), np.zeros(800, np.int64), 0
    for _ in range(1000):
        draw = rng.random(800)
        figures = heldout_figures((draw < 0.08) * 1, ((draw > 0.03) & (draw < 0.1)) * 1, labels, "accuracy")
        held += abs(figures["heldout_loss"] - 1.0) <= figures["heldout_margin"]
    assert 930 <= held <= 970
