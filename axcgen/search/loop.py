"""The generations of a search: propose, estimate, confirm, select, and now and then recalibrate."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import xxhash

from axcgen.options import ExploreOptions
from axcgen.search.archive import Archive
from axcgen.search.costs import CostModel
from axcgen.search.evolution import MUTATION, Evolution
from axcgen.search.fronts import MOST_POINTS
from axcgen.search.journal import Journal
from axcgen.search.scoring import Scoring
from axcgen.search.task import Task

_CALIBRATION_GENERATIONS = (2, 16, 64)
_CALIBRATION_DESIGNS = 4
_CALIBRATION_SECONDS = 5.0  # the most that one of them may be expected to take
_CALIBRATION_SHARE = 0.06  # of a budget, for each round
# With a budget and no --generations, a search that hasn't settled may go on for this many times the usual.
_GENERATIONS_WITHIN_BUDGET = 10


class Search:
    def __init__(
        self, task: Task, options: ExploreOptions, scoring: Scoring, journal: Journal, deadline: float | None
    ) -> None:
        """`deadline`, on `time.time`'s clock, is when the whole command must be done."""
        self.task, self.options, self.deadline = task, options, deadline
        self.estimator = scoring.estimator
        self.costs = CostModel(task.pricing, journal, scoring.spread)
        self.archive = Archive(
            len(task.space.upper),
            self.costs.weights,
            self.estimator.rows,
            task.disagreement_weight,
            task.max_cost,
        )
        self.generations = 0
        self.seconds = 0.0
        self._journal, self._scoring = journal, scoring
        self._tried: set[bytes] = set()

        size, upper = options.population or task.population, np.asarray(task.space.upper, np.int64)
        first = np.asarray(task.space.first_population(size, np.random.default_rng(options.seed)), np.int64)
        # The paper mutates a tenth of the genes, which in a long genome undoes what was found.
        mutation = MUTATION if options.method == "paper" else min(MUTATION, 2 / max(len(upper), 1))
        may_settle = options.generations is None or options.method == "paper"
        self._evolution = Evolution(upper, first, size, options.seed, mutation, may_settle)
        # A journal from another version of the space would describe other designs.
        self._probes = probes = [task.space.design(genes) for genes in (first[0], first[-1])]
        self._history = xxhash.xxh3_64(" ".join(map(task.space.identity, probes)).encode())
        task.pricing.terms(probes[0])
        self.estimator.estimate(probes[-1])

    def run(self, report: Callable[[float], None]) -> None:
        options, started = self.options, time.time()
        most = options.generations or self.task.generations * (
            _GENERATIONS_WITHIN_BUDGET if options.budget else 1
        )
        while self.generations < most and not self._evolution.has_settled:
            replayed = self._step()
            if self.generations in _CALIBRATION_GENERATIONS and self.generations < most:
                self._calibrate()
            done = self.generations / most
            if self.deadline is not None and not replayed:
                done = max(done, (time.time() - started) / max(self._last_start() - started, 1e-9))
            report(done)
            if done >= 1:
                break

    def design(self, index: int) -> Any:
        return self.task.space.design(self.archive.entries["genes"][index].astype(np.int64))

    def _step(self) -> bool:
        """One generation. True if it was replayed from the journal."""
        started, archive = time.perf_counter(), self.archive
        proposed = self._evolution.propose()
        self._history.update(proposed.tobytes() + self.costs.weights.tobytes())
        key = f"generation {self._history.hexdigest()}"
        places = []
        for place, its_genes in enumerate(proposed):
            if (name := its_genes.tobytes()) not in self._tried:
                self._tried.add(name)
                places.append(place)
        genes = proposed[places]

        earlier = self._journal.recall(key)
        if earlier is None:
            firsts, new = self._score(genes)
        else:
            firsts = earlier["firsts"]
            new = archive.add(
                list(firsts), genes[list(firsts.values())], earlier["terms"], earlier["figures"]
            )
            archive.front = archive.front_among(np.concatenate([archive.front, new]))
        self._evolution.select(np.array(places, np.int64)[list(firsts.values())], new, self._fitness)
        self.generations += 1
        if earlier is None:
            seconds = time.perf_counter() - started
            learned = {
                "terms": archive.entries["terms"][new].tolist(),
                "figures": archive.figures(new).tolist(),
            }
            self._journal.record(key, {"firsts": firsts, "seconds": seconds, **learned})
        self.seconds += time.perf_counter() - started if earlier is None else earlier["seconds"]
        return earlier is not None

    def _score(self, genes: np.ndarray) -> tuple[dict[str, int], np.ndarray]:
        """For each new design: by identity, the first row of `genes` that makes it; and its archive index."""
        archive = self.archive
        candidates = self._scoring.estimate(genes, archive.index_of)
        firsts = {identity: candidate.row for identity, candidate in candidates.items()}
        genes = genes[list(firsts.values())]
        trials = [candidate.trial for candidate in candidates.values()]
        estimates = [trial.loss for trial in trials]

        def figures(at: int) -> tuple[float, ...]:
            return trials[at].figures(estimates[at])

        start, terms = len(archive), [candidate.terms for candidate in candidates.values()]
        new = archive.add(list(firsts), genes, terms, list(map(figures, range(len(trials)))))
        # The search finds designs that fool the estimate, so none joins the front on an estimate alone.
        while True:
            front = archive.front_among(np.concatenate([archive.front, new]))
            doubtful = front[~archive.is_confirmed(front)]
            if not len(doubtful):
                archive.front = front
                return firsts, new
            places = (doubtful - start).tolist()
            confirmed = self._scoring.confirm(genes[places], [trials[at] for at in places])
            for at, trial in zip(places, confirmed, strict=True):
                trials[at] = trial
            archive.update(doubtful, list(map(figures, places)))

    def _fitness(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cost, steering = self.archive.entries["cost"][indices], self.archive.entries["steering"][indices]
        if self.options.method != "paper":
            cost = np.log(np.maximum(cost, 1e-9))  # spreads the population evenly over decades
        return np.stack([cost, steering], axis=1), self.archive.violation(indices)

    def _calibrate(self) -> None:
        if not self.costs.can_measure:
            return
        archive, budget = self.archive, self.options.budget
        allowance = None if budget is None else _CALIBRATION_SHARE * budget
        limit = min(_CALIBRATION_SECONDS, (allowance or np.inf) / 2)
        quick = archive.front[self.costs.typical_seconds(archive.entries["cost"][archive.front]) <= limit]
        if len(quick):
            spread = quick[np.linspace(0, len(quick) - 1, _CALIBRATION_DESIGNS).round().astype(int)]
            designs = {archive.identities[index]: self.design(index) for index in spread}
            self.costs.measure(designs, None if allowance is None else time.time() + allowance)
            archive.reprice(self.costs.weights)
            self._evolution.reassess(self._fitness)

    def _last_start(self) -> float:
        """The latest time at which another generation still leaves enough to finish the front."""
        assert self.deadline is not None
        return self.deadline - self._finishing_seconds() - self._measuring_seconds() - self.task.refit_seconds

    def _finishing_seconds(self) -> float:
        entries, points = self.archive.entries, min(len(self.archive.front), MOST_POINTS) + 1
        seconds_a_row = self.seconds / max(entries["rows"][: len(self.archive)].sum(), 1)
        seconds_a_design = self.seconds / max(len(self.archive), 1)
        return self.seconds / self.generations + points * (
            seconds_a_design + len(self.task.heldout) * seconds_a_row
        )

    def _measuring_seconds(self) -> float:
        assert self.options.budget is not None
        costs, front = self.costs, self.archive.front
        if not (costs.can_measure and len(front)):
            return 0.0
        points = min(len(front), MOST_POINTS) + 1
        seconds = costs.seconds_here(self.archive.entries["cost"][front]).mean() * points / self._scoring.jobs
        seconds = 1.2 * seconds + costs.seconds_here(costs.estimate(self.task.exact))
        return min(seconds, 0.5 * self.options.budget)
