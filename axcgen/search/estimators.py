"""A design's loss on the search rows: on all of them, or by Algorithm 2 of Barbareschi and Barone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from axcgen.options import ExploreOptions
from axcgen.search.metrics import row_weights
from axcgen.search.ranking import rank_samples
from axcgen.search.task import Task


@dataclass(slots=True)
class Trial:
    """A design on its way through the rows. Figures are in percentage points of all the rows."""

    design: Any
    # Rows that are not scored yet hold the exact design's answers.
    answers: np.ndarray | None = None
    # The rows before `scored_to` are scored, but for those of `skipped`.
    scored_to: int = 0
    skipped: range = range(0)
    loss: float = 0.0
    disagreement: float = 0.0
    # How far past the allowed loss it is; 0 if it is within it.
    excess: float = 0.0

    @property
    def rows(self) -> int:
        return self.scored_to - len(self.skipped)

    def figures(self, estimated_loss: float) -> tuple[float, ...]:
        """In the order of the archive's `FIGURES`."""
        return estimated_loss, self.loss, self.disagreement, self.excess, self.rows


class Estimator:
    """Scores on all rows."""

    def __init__(self, task: Task, options: ExploreOptions, order: np.ndarray | slice = slice(None)) -> None:
        self._scorer = task.scorer(task.search.codes[order])
        self._labels = np.ascontiguousarray(task.search.labels[order])
        self.rows = len(self._labels)
        self._exact_answers = self._scorer.answers(task.exact, 0, self.rows).astype(self._labels.dtype)
        self._weights = row_weights(self._labels, options.metric)
        self._exact_hits = self._count(self._exact_answers == self._labels)
        self.exact_accuracy = 100 * self._exact_hits / self._labels.size
        self._max_loss = options.max_loss
        self._to_agree_with = self._exact_answers if task.best_answers is None else task.best_answers[order]

    def estimate(self, design: Any, rival: float = np.inf) -> Trial:
        """`rival` is the steering that the design must beat to join the front."""
        return self.confirm(Trial(design))

    def confirm(self, trial: Trial) -> Trial:
        """Scores the rows that are left, which makes the trial's figures exact."""
        if trial.answers is None:
            trial.answers, trial.scored_to = self._scorer.answers(trial.design, 0, self.rows), self.rows
        for rows in (trial.skipped, range(trial.scored_to, self.rows)):
            if rows:
                trial.answers[rows.start : rows.stop] = self._scorer.answers(
                    trial.design, rows.start, rows.stop
                )
        trial.scored_to, trial.skipped = self.rows, range(0)
        self._judge(trial, trial.answers)
        trial.excess = max(trial.loss - self._max_loss, 0.0)
        return trial

    def _judge(self, trial: Trial, answers: np.ndarray) -> None:
        trial.loss = 100 * (self._exact_hits - self._count(answers == self._labels)) / self._labels.size
        trial.disagreement = 100 * self._count(answers != self._to_agree_with) / self._labels.size

    def _count(self, chosen: np.ndarray) -> float:
        return int(np.count_nonzero(chosen)) if self._weights is None else float(self._weights[chosen].sum())


class RankedEstimator(Estimator):
    """Stops once the ranked rows have stopped flipping, or the loss is past what is allowed.

    The paper's listing adds the exact design's own errors to the misses allowed but not to the misses
    counted. This follows its text, in which the allowance is the loss alone.
    """

    def __init__(self, task: Task, options: ExploreOptions) -> None:
        assert task.likelihoods is not None
        rows = len(task.search)
        correct = task.scorer(task.search.codes).answers(task.exact, 0, rows) == task.search.labels
        super().__init__(task, options, rank_samples(task.likelihoods, correct))
        self._limits = (
            rows - int(correct.sum()),
            int(options.max_loss * rows / 100),
            max(round(options.rank_alpha * rows), 1),
            max(round(options.rank_beta * rows), 1),
            float(options.rank_gamma),
        )

    def estimate(self, design: Any, rival: float = np.inf) -> Trial:
        step, answers = self._scorer.step, self._exact_answers.copy()
        trial = Trial(design, answers)
        state = np.zeros(3, np.int64)
        while wanted := advance(answers, self._labels, trial.scored_to, state, *self._limits):
            start, stop = int(state[0]) // step * step, min(-(-wanted // step) * step, self.rows)
            if start > trial.scored_to:
                trial.skipped = range(trial.scored_to, start)
            start = max(start, trial.scored_to)
            answers[start:stop] = self._scorer.answers(design, start, stop)
            trial.scored_to = stop
        if trial.rows == self.rows:
            return self.confirm(trial)
        seen, misses = int(state[0]), int(state[1])
        self._judge(trial, answers)
        if self._weights is None:
            trial.loss = 100 * misses / self.rows
        if trial.loss > self._max_loss:
            # The sooner the allowance ran out, the worse the design is likely to be.
            trial.excess = trial.loss * self.rows / seen - self._max_loss
        return trial


@njit(cache=True)
def advance(
    answers: np.ndarray,
    labels: np.ndarray,
    scored_to: int,
    state: np.ndarray,
    misclassified: int,
    allowed: int,
    alpha: int,
    beta: int,
    gamma: float,
) -> int:
    """Runs Algorithm 2 over the rows scored so far. `state` is the next row, the misses and the streak.

    Returns 0 if it has stopped, or else the least number of rows that it needs before it can.
    """
    row, misses, streak = state[0], state[1], state[2]
    stopped = False
    while row < scored_to and not stopped:
        hit = answers[row] == labels[row]
        row += 1
        if row <= misclassified:
            misses -= hit
            streak = 0 if hit else streak + 1
            if streak >= beta or row == misclassified:
                row, streak = misclassified, 0
        else:
            misses += not hit
            streak = streak + 1 if hit else int(streak / gamma)
            stopped = misses > allowed or streak >= alpha
    state[0], state[1], state[2] = row, misses, streak
    if stopped or row == len(labels):
        return 0
    if row < misclassified and row + beta - streak < misclassified:
        return row + beta - streak
    return max(row, misclassified) + min(
        alpha - (streak if row >= misclassified else 0), allowed + 1 - misses
    )


def choose_estimator(task: Task, options: ExploreOptions) -> Estimator:
    if task.reference is not None:
        from axcgen.search.divergence import DivergenceEstimator, RacingEstimator

        return (RacingEstimator if options.estimator == "ranked" else DivergenceEstimator)(task, options)
    ranked = options.estimator == "ranked" and task.likelihoods is not None
    return RankedEstimator(task, options) if ranked else Estimator(task, options)
