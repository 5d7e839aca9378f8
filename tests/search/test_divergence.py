from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

from axcgen.options import ExploreOptions
from axcgen.search.divergence import DivergenceEstimator, RacingEstimator, calibrated_temperature
from axcgen.search.estimators import Trial
from axcgen.search.task import Rows

ROWS = 4000
RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 5, (ROWS, 10))
LABELS = (LOGITS + RNG.gumbel(size=LOGITS.shape)).argmax(1)


def task(rows=ROWS):
    """A design is its own table of logits."""

    def scorer(codes):
        def logits(design, start, stop):
            return design[codes[start:stop]]

        return SimpleNamespace(logits=logits, answers=lambda *call: logits(*call).argmax(1))

    search = Rows(np.arange(rows), LABELS[:rows])
    return SimpleNamespace(
        exact=LOGITS, best_answers=None, reference=LOGITS[:rows], search=search, scorer=scorer
    )


def noisy(size):
    return LOGITS + np.random.default_rng(1).normal(0, size, LOGITS.shape)


@pytest.mark.parametrize(("factor", "expected"), [(0.5, 1), (1, 1), (4, 4)])
def test_the_temperature_undoes_overconfidence(factor, expected):
    assert calibrated_temperature(LOGITS * factor, LABELS) == pytest.approx(expected, rel=0.06)


def test_figures_on_all_rows_equal_scipys():
    design, softening = noisy(1), 3 * calibrated_temperature(LOGITS, LABELS)
    trial = DivergenceEstimator(task(), ExploreOptions()).estimate(design)
    divergence = entropy(softmax(LOGITS / softening, 1), softmax(design / softening, 1), axis=1).mean()
    assert trial.disagreement == pytest.approx(100 * np.sqrt(divergence / 2))
    hits = [np.mean(logits.argmax(1) == LABELS) for logits in (LOGITS, design)]
    assert (trial.loss, trial.rows) == (pytest.approx(100 * (hits[0] - hits[1])), ROWS)


def test_the_sample_is_unbiased_and_confirming_completes_it():
    design = noisy(1)
    estimators = [RacingEstimator(task(), ExploreOptions(seed=seed, max_loss=100)) for seed in range(20)]
    true = estimators[0].confirm(Trial(design))
    trials = [estimator.estimate(design) for estimator in estimators]
    ratios = np.array([trial.disagreement for trial in trials]) / true.disagreement
    assert {trial.rows for trial in trials} == {256}
    assert abs(ratios.mean() - 1) < 0.015 and ratios.std() < 0.04
    assert np.mean([trial.loss for trial in trials]) == pytest.approx(true.loss, abs=0.6)
    confirmed = estimators[3].confirm(trials[3])
    assert (confirmed.loss, confirmed.disagreement) == pytest.approx((true.loss, true.disagreement))


def test_a_design_that_is_clearly_dominated_or_hopeless_gets_few_rows():
    estimator = RacingEstimator(task(), ExploreOptions())
    rival = estimator.estimate(noisy(1)).disagreement
    assert estimator.estimate(noisy(1.4), rival).rows == 32
    assert estimator.estimate(noisy(0.7), rival).rows == 256
    hopeless = estimator.estimate(noisy(20))
    assert hopeless.rows == 32 and hopeless.excess > 0


@pytest.mark.parametrize("rows", [5, 32, 33, 200])
def test_few_rows_are_all_scored(rows):
    assert RacingEstimator(task(rows), ExploreOptions(max_loss=100)).estimate(noisy(0.5)).rows == rows
