"""Judges a design by how far its class likelihoods are from a reference's, on all rows or on few.

Whether an answer flips is mostly luck, and takes thousands of rows to count. Every row has a
divergence, so some dozens tell a design's worth.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from axcgen.options import ExploreOptions
from axcgen.search.estimators import Estimator, Trial
from axcgen.search.ranking import impurity
from axcgen.search.task import Task

# Softer likelihoods let the runners-up and the confident rows tell something too.
_SOFTENING = 3.0
# A design is sampled on this many rows, then on twice as many, and so on.
_FEWEST_ROWS, _MOST_ROWS = 32, 256
# It is dropped once it is this many standard errors worse than its rival.
_CLEARLY = 0.5
# Even the most confident row is drawn with this share of the mean chance.
_LEAST_CHANCE = 0.3


def calibrated_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """What to divide `logits` by, 1 or more, so that their likelihoods are no surer than `labels` allow."""

    def surprise(power: float) -> float:
        return -log_softmax(logits / 2**power, 1)[np.arange(len(labels)), labels].mean()

    return 2 ** round(float(minimize_scalar(surprise, bounds=(0, 8), method="bounded").x), 2)


class DivergenceEstimator(Estimator):
    """Scores on all rows. A trial's disagreement is Pinsker's bound for its mean divergence."""

    def __init__(self, task: Task, options: ExploreOptions) -> None:
        assert task.reference is not None
        self._temperature = calibrated_temperature(task.reference, task.search.labels)
        logits = task.reference / self._temperature
        chances = impurity(softmax(logits / _SOFTENING, 1))
        chances += _LEAST_CHANCE * chances.mean() + 1e-12
        # Priority sampling (Duffield, Lund and Thorup): every prefix of this order is a weighted sample.
        priorities = chances / (1 - np.random.default_rng(options.seed).random(len(chances)))
        order = np.argsort(-priorities, kind="stable")
        super().__init__(task, options, order)
        self._chances, self._priorities = chances[order], priorities[order]
        self._shares, self._softened = softmax(logits[order], 1), log_softmax(logits[order] / _SOFTENING, 1)
        self._reference = Trial(None)
        self._judge(self._reference, self._shares.argmax(1))

    def confirm(self, trial: Trial) -> Trial:
        logits = self._extend(trial, self.rows)
        self._judge(trial, logits.argmax(1))
        trial.disagreement = _bound(float(self._divergences(logits).mean()))
        trial.excess = max(trial.loss - self._max_loss, 0.0)
        return trial

    def _extend(self, trial: Trial, rows: int) -> np.ndarray:
        """The logits of the first `rows`, which the trial keeps as its answers."""
        parts = [] if trial.answers is None else [trial.answers]
        if trial.scored_to < rows:
            scorer: Any = self._scorer
            parts.append(scorer.logits(trial.design, trial.scored_to, rows))
        trial.answers, trial.scored_to = np.concatenate(parts), rows
        return trial.answers

    def _divergences(self, logits: np.ndarray) -> np.ndarray:
        wanted = self._softened[: len(logits)]
        found = log_softmax(logits.astype(np.float64) / (self._temperature * _SOFTENING), 1)
        return (np.exp(wanted) * (wanted - found)).sum(1)


class RacingEstimator(DivergenceEstimator):
    """Samples confident rows thinly, and stops on a design once it is clearly dominated."""

    def estimate(self, design: Any, rival: float = np.inf) -> Trial:
        trial, rows = Trial(design), _FEWEST_ROWS
        while rows < self.rows:
            logits = self._extend(trial, rows)
            inclusion = np.minimum(self._chances[:rows] / self._priorities[rows], 1)
            # The chances' own total is known, which takes the luck of the draw out of the weights.
            weights = self._chances.mean() / (self._chances[:rows] / inclusion).sum() / inclusion
            terms = weights * self._divergences(logits)
            residuals = terms - terms.sum() * weights * self._chances[:rows] / self._chances.mean()
            error = np.sqrt(((1 - inclusion) * residuals**2).sum())

            shares = self._shares[:rows]
            forgone = shares.max(1) - shares[np.arange(rows), logits.argmax(1)]
            trial.loss = self._reference.loss + 100 * float(weights @ forgone)
            trial.disagreement = _bound(terms.sum())
            trial.excess = max(trial.loss - self._max_loss, 0.0)
            hopeless = trial.excess > self._max_loss / 2 + 100 / rows
            if hopeless or rows >= _MOST_ROWS or _bound(terms.sum() - _CLEARLY * error) > rival:
                return trial
            rows *= 2
        return self.confirm(trial)


def _bound(divergence: float) -> float:
    """In points. Rounded, so that the last bits of a mathematics library don't steer the search."""
    return round(100 * float(np.sqrt(max(divergence, 0) / 2)), 6)
