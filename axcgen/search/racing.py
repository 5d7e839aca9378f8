"""A search whose candidates race against the front on a sample of the rows.

A design's divergence can't be a lucky count of a few flips, so the search may steer by the sample.
The rows that this saves are spent at the end, on confirming the designs that are worth reporting.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from axcgen.options import ExploreOptions, core_count
from axcgen.search.divergence import RacingEstimator
from axcgen.search.estimators import Trial
from axcgen.search.fronts import MOST_POINTS, non_dominated
from axcgen.search.journal import Journal
from axcgen.search.loop import Search
from axcgen.search.scoring import Scoring
from axcgen.search.task import Task

_CANDIDATES_A_CONFIRMATION, _FEWEST_CONFIRMATIONS, _MOST_CONFIRMATIONS = 64, 12, 40
_WAVE = 4  # confirmations between two corrections of the expected losses
_FINISHING_SHARE = 0.4  # of a budget, at most
_USUAL_LOSS = 1.0  # what `--point` allows by default; most of the front goes up to it
_EVIDENCE_ROWS = 500  # that each point is run on once more, for the report
_TRUST_IN_ESTIMATES = 0.1  # beside a confirmed loss


@dataclass(frozen=True)
class Rivals:
    """The front as a generation starts, cheapest first."""

    weights: np.ndarray
    cost: np.ndarray
    steering: np.ndarray

    def __call__(self, terms: np.ndarray) -> float:
        """The steering that a design of this cost must beat."""
        return float(self.steering[self.cost <= (terms * self.weights).sum()].min(initial=np.inf))


def start_search(
    task: Task, options: ExploreOptions, scoring: Scoring, journal: Journal, deadline: float | None
) -> Search:
    kind = RacingSearch if isinstance(scoring.estimator, RacingEstimator) else Search
    return kind(task, options, scoring, journal, deadline)


class RacingSearch(Search):
    def run(self, report: Callable[[float], None]) -> None:
        self._seconds_a_row = self._time_a_row()
        super().run(report)
        started = time.perf_counter()
        self._confirm_front()
        self.seconds += time.perf_counter() - started

    def _score(self, genes: np.ndarray) -> tuple[dict[str, int], np.ndarray]:
        archive, front = self.archive, self.archive.entries[self.archive.front]
        rivals = Rivals(self.costs.weights, front["cost"], front["steering"])
        until = None if self.deadline is None else self._last_start()
        candidates = self._scoring.estimate(genes, archive.index_of, rivals, until)
        firsts = {identity: candidate.row for identity, candidate in candidates.items()}
        new = archive.add(
            list(firsts),
            genes[list(firsts.values())],
            [candidate.terms for candidate in candidates.values()],
            [_figures(candidate.trial.loss, candidate.trial) for candidate in candidates.values()],
        )
        archive.front = archive.front_among(np.concatenate([archive.front, new]))
        return firsts, new

    def _confirm_front(self) -> None:
        archive = self.archive
        # Every prefix of this sequence is spread evenly, so the clock may cut it anywhere.
        quantiles = np.roll(qmc.Halton(1, scramble=False).random(self._confirmations)[:, 0], -3)
        done = 0
        while done < len(quantiles):
            count = _WAVE
            if self.deadline is not None:
                left = self.deadline - self._measuring_seconds() - time.time()
                while count and self._confirming_seconds(done + count) - self._spent(done) > left:
                    count -= 1
                count = count if done else max(count, 2)
            chosen = self._most_promising(quantiles[done : done + count])
            if not len(chosen):
                break
            genes = archive.entries["genes"][chosen].astype(np.int64)
            trials = self._scoring.confirm(genes, [Trial(None) for _ in chosen])
            archive.update(chosen, list(map(_figures, archive.entries["estimated_loss"][chosen], trials)))
            done += count
        archive.front = archive.front_among(archive.trusted())

    def _most_promising(self, quantiles: np.ndarray) -> np.ndarray:
        """For each quantile of the losses worth reporting, the cheapest unconfirmed design within it."""
        everything = np.arange(len(self.archive))
        entries, confirmed = self.archive.entries[everything], self.archive.is_confirmed(everything)
        expected, most = _expected_losses(entries, confirmed), self.options.max_loss
        usual = min(1.2 * _USUAL_LOSS, most)
        knots = np.maximum([-np.inf, usual - 1.4 * _USUAL_LOSS, usual, 0.9 * most], expected.min())
        is_open = ~confirmed & (entries["cost"] <= self.task.max_cost)
        chosen = []
        for loss in np.interp(quantiles, [0, 0.1, 0.8, 1], np.maximum.accumulate(knots)):
            if is_open.any():
                within = np.flatnonzero(is_open & (expected <= max(loss, expected[is_open].min())))
                chosen.append(within[entries["cost"][within].argmin()])
                is_open[chosen[-1]] = False
        return np.array(chosen, np.int64)

    @property
    def _confirmations(self) -> int:
        earned = len(self.archive) // _CANDIDATES_A_CONFIRMATION
        return min(max(earned, _FEWEST_CONFIRMATIONS), _MOST_CONFIRMATIONS)

    def _time_a_row(self) -> float:
        """On one core, for a design in the middle of the space."""
        if self.deadline is None:
            return 0.0
        design, started = self._probes[0], time.perf_counter()
        rows = self.estimator.estimate(design).rows
        return (time.perf_counter() - started) / rows

    def _spent(self, designs: int) -> float:
        """The time that confirming so many takes. Their fits have mostly left the cache by then."""
        scoring = self.estimator.rows * self._seconds_a_row / min(self._scoring.jobs, _WAVE)
        return designs * (self.seconds / max(len(self.archive), 1) + scoring)

    def _confirming_seconds(self, designs: int) -> float:
        """With the held-out rows after it. About a quarter of the designs turn out to be dominated."""
        points = min(0.75 * designs, MOST_POINTS) + 1
        rows = points * (len(self.task.heldout) + _EVIDENCE_ROWS)
        return self._spent(designs) + rows * self._seconds_a_row / core_count(self.options.jobs)

    def _finishing_seconds(self) -> float:
        assert self.options.budget is not None
        wanted = self._confirming_seconds(self._confirmations)
        return max(min(wanted, _FINISHING_SHARE * self.options.budget), self._confirming_seconds(2))


def _figures(estimate: float, trial: Trial) -> tuple[float, ...]:
    return estimate, trial.loss, trial.disagreement, trial.excess, trial.rows


def _expected_losses(entries: np.ndarray, confirmed: np.ndarray) -> np.ndarray:
    """Loss grows in step with divergence. The line through the front has none of each design's luck."""
    divergence = entries["steering"] ** 2
    weights = np.zeros(len(entries))
    front = non_dominated(entries["cost"], entries["steering"])
    weights[front] = _TRUST_IN_ESTIMATES * min(1, MOST_POINTS / len(front))
    weights[confirmed] = 1
    weights /= (1 + np.maximum(entries["loss"], 0)) ** 2
    spread = divergence - np.average(divergence, weights=weights)
    slope = (weights * spread) @ entries["loss"] / max((weights * spread) @ spread, 1e-12)
    return np.average(entries["loss"], weights=weights) + max(slope, 1e-9) * spread
