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

_CONFIRMED_SHARE, _FEWEST_CONFIRMATIONS, _MOST_CONFIRMATIONS = 1 / 100, 12, 48
_WAVE = 4  # confirmations between two corrections of the expected losses
_FINISHING_SHARE = 0.4  # of a budget, at most
# Most of the front lies around the loss that `--point` allows by default, up to this many times its cost.
_USUAL_LOSS, _DEARER_THAN_USUAL = 1.0, 1.7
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
            [candidate.trial.figures(candidate.trial.loss) for candidate in candidates.values()],
        )
        archive.front = archive.front_among(np.concatenate([archive.front, new]))
        return firsts, new

    def _calibrate(self) -> None:
        super()._calibrate()
        self.archive.front = self.archive.front_among(np.arange(len(self.archive)))

    def _confirm_front(self) -> None:
        archive = self.archive
        # Every prefix of this sequence is spread evenly, so the clock may cut it anywhere.
        quantiles = np.roll(qmc.Halton(1, scramble=False).random(self._confirmations)[:, 0], -1)
        done, started, slowness = 0, time.time(), 1.0
        while done < len(quantiles):
            count = _WAVE
            if self.deadline is not None:
                left = (self.deadline - self._measuring_seconds() - time.time()) / slowness
                while count and self._confirming_seconds(done + count) - self._spent(done) > left:
                    count -= 1
                count = count if done else max(count, 2)
            chosen = self._most_promising(quantiles[done : done + count])
            if not len(chosen):
                break
            genes = archive.entries["genes"][chosen].astype(np.int64)
            trials = self._scoring.confirm(genes, [Trial(None) for _ in chosen])
            archive.update(
                chosen, list(map(Trial.figures, trials, archive.entries["estimated_loss"][chosen]))
            )
            done += len(chosen)
            slowness = max((time.time() - started) / self._spent(done), 1.0)
        archive.front = archive.front_among(archive.trusted())

    def _most_promising(self, quantiles: np.ndarray) -> np.ndarray:
        """For each quantile of the costs worth reporting, the best unconfirmed design within it."""
        everything = np.arange(len(self.archive))
        entries, confirmed = self.archive.entries[everything], self.archive.is_confirmed(everything)
        expected, cost = _expected_losses(entries, confirmed), np.log(np.maximum(entries["cost"], 1e-9))
        most, dearest = self.options.max_loss, cost[expected.argmin()]
        cheapest, cheap, usual = (
            cost[expected <= min(loss, 0.9 * most)].min(initial=dearest)
            for loss in (most, 1.6 * _USUAL_LOSS, _USUAL_LOSS)
        )
        knots = np.minimum([cheapest, cheap, usual + np.log(_DEARER_THAN_USUAL), dearest], dearest)
        is_open = ~confirmed & (entries["cost"] <= self.task.max_cost)
        chosen = []
        for limit in np.interp(quantiles, [0, 0.1, 0.72, 0.875], knots):
            if is_open.any():
                within = np.flatnonzero(is_open & (cost <= max(limit, cost[is_open].min())))
                chosen.append(within[entries["steering"][within].argmin()])
                is_open[chosen[-1]] = False
        return np.array(chosen, np.int64)

    @property
    def _confirmations(self) -> int:
        """A less accurate model's losses are noisier, so more of its designs turn out to be dominated."""
        share = _CONFIRMED_SHARE + (1 - self.estimator.exact_accuracy / 100) / 3
        fewest = _FEWEST_CONFIRMATIONS * (1 if self.deadline is None else 2)
        return int(np.clip(share * len(self.archive), fewest, _MOST_CONFIRMATIONS))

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
        """With the held-out rows after it. The more designs, the more of them are dominated."""
        points = min(designs, 3 * np.sqrt(designs), MOST_POINTS) + 1
        rows = points * (len(self.task.heldout) + _EVIDENCE_ROWS)
        return self._spent(designs) + rows * self._seconds_a_row / core_count(self.options.jobs)

    def _finishing_seconds(self) -> float:
        assert self.options.budget is not None
        wanted = self._confirming_seconds(self._confirmations)
        return max(min(wanted, _FINISHING_SHARE * self.options.budget), self._confirming_seconds(2))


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
