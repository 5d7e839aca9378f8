from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from axcgen.options import ExploreOptions
from axcgen.search.estimators import RankedEstimator
from axcgen.search.ranking import impurity, rank_samples
from axcgen.search.task import Rows


def test_impurity_runs_from_certain_to_uniform():
    np.testing.assert_allclose(impurity(np.array([[1, 0, 0], [0.5, 0.5, 0], [1 / 3] * 3])), [0, 0.75, 1])


def test_wrong_rows_rise_and_right_rows_fall_in_impurity():
    best = np.array([0.9, 0.6, 0.8, 0.7, 1.0])
    order = rank_samples(np.stack([best, 1 - best], 1), np.array([True, False, False, True, True]))
    assert order.tolist() == [2, 1, 3, 0, 4]


def algorithm_2(hits_in_m, hits_in_c, allowed, alpha, beta, gamma):
    """The paper's listing, with the allowance that its text describes. Gives the misses and rows seen."""
    miss = a = b = seen = 0
    for hit in hits_in_m:
        miss, b, seen = miss - hit, 0 if hit else b + 1, seen + 1
        if b >= beta:
            break
    for hit in hits_in_c:
        miss, a, seen = miss + (not hit), a + 1 if hit else a // gamma, seen + 1
        if miss > allowed or a >= alpha:
            break
    return miss, seen


@settings(max_examples=150)
@given(
    st.integers(0, 999), st.sampled_from([1, 16]), st.sampled_from([0.01, 0.5]), st.sampled_from([1, 2, 7])
)
def test_ranked_estimate_follows_the_paper(seed, step, beta, gamma):
    rng = np.random.default_rng(seed)
    labels, best = np.zeros(400, np.int64), rng.uniform(0.5, 1, 400)
    exact = (rng.random(400) < rng.choice([0, 0.2])).astype(np.int64)
    design = exact ^ (rng.random(400) < rng.choice([0.01, 0.1, 0.5]) * (1 - best))
    scored = []

    def scorer(codes):
        def answers(its_answers, start, stop):
            assert start % step == 0
            scored.extend(range(start, stop))
            return its_answers[codes[start:stop]]

        return SimpleNamespace(step=step, answers=answers)

    likelihoods = np.stack([best, 1 - best], 1)
    task = SimpleNamespace(
        exact=exact,
        best_answers=None,
        search=Rows(np.arange(400), labels),
        scorer=scorer,
        likelihoods=likelihoods,
    )
    estimator = RankedEstimator(task, ExploreOptions(rank_beta=beta, rank_gamma=gamma))
    hits = (design == 0)[rank_samples(likelihoods, exact == 0)].tolist()
    misses, seen = algorithm_2(hits[: exact.sum()], hits[exact.sum() :], 20, 28, beta * 400, gamma)

    scored.clear()
    trial = estimator.estimate(design)
    assert trial.rows == len(scored) >= seen
    if step == 1:
        assert (trial.loss, trial.rows) == (misses / 4, seen)
    assert estimator.confirm(trial).loss == (design.sum() - exact.sum()) / 4
    assert sorted(scored) == list(range(400))
