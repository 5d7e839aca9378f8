"""pymoo's NSGA-II over integer genes, with its running-metric stop."""

from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from pymoo.termination.ftol import MultiObjectiveSpaceTermination
from pymoo.termination.robust import RobustTermination

CROSSOVER = 0.8
MUTATION = 0.1
# The search has settled once the running metric stays under this for so many checks in a row.
_TOLERANCE, _CHECKS, _GENERATIONS_A_CHECK = 0.0025, 6, 5


class Evolution:
    """Call `propose`, then `select` with what was proposed and its figures, once a generation."""

    def __init__(self, upper: np.ndarray, first: np.ndarray, size: int, seed: int, mutation: float) -> None:
        self._upper, self._first, self._size, self._mutation = upper, first, size, mutation
        self._rng = np.random.default_rng(seed)
        self._problem = Problem(n_var=len(upper), n_obj=2, xl=0, xu=upper, vtype=int)
        self._survival = RankAndCrowding()
        self._algorithm = NSGA2(pop_size=size, survival=self._survival, eliminate_duplicates=False)
        self._algorithm.setup(self._problem, termination=NoTermination(), seed=seed)
        self._running_metric = RobustTermination(MultiObjectiveSpaceTermination(_TOLERANCE), _CHECKS)
        self._generation = 0
        self._genes = first[:0]
        self._standing = np.zeros(0, np.int64)
        # What the caller named each member of the population by.
        self.members = np.zeros(0, np.int64)

    def propose(self) -> np.ndarray:
        """Binary tournaments, uniform crossover and mutation, for all the offspring at once."""
        if not len(self._genes):
            return self._first
        rng, shape = self._rng, (self._size, len(self._upper))
        a, b = rng.integers(len(self._genes), size=(2, 2, self._size))
        mothers, fathers = self._genes[np.where(self._standing[a] <= self._standing[b], a, b)]
        crosses = rng.random((self._size, 1)) < CROSSOVER
        children = np.where(crosses & (rng.random(shape) < 0.5), fathers, mothers)

        mutates = rng.random(shape) < self._mutation
        copies = np.flatnonzero((children == mothers).all(axis=1) | (children == fathers).all(axis=1))
        mutates[copies, rng.integers(shape[1], size=len(copies))] = True
        child, gene = np.nonzero(mutates)
        upper, old = self._upper[gene], children[child, gene]
        # Mostly a small step, now and then one across the whole range.
        steps = np.rint((upper + 1.0) ** (rng.random(len(gene)) ** 2)).astype(np.int64)
        upward = (rng.random(len(gene)) < 0.5) & (old < upper) | (old == 0)
        children[child, gene] = np.clip(np.where(upward, old + steps, old - steps), 0, upper)
        return children

    def select(
        self, members: np.ndarray, genes: np.ndarray, objectives: np.ndarray, violation: np.ndarray
    ) -> None:
        """Keeps the best of `members`: the population, as it is priced now, and its offspring."""
        feasible = np.flatnonzero(violation <= 0)
        chosen = np.zeros(0, np.int64)
        if len(feasible):
            pool = Population.new(X=feasible, F=objectives[feasible])
            survivors = self._survival.do(self._problem, pool, n_survive=self._size, random_state=self._rng)
            rank, crowding = np.array([(one.data["rank"], one.data["crowding"]) for one in survivors]).T
            chosen = np.array([one.X for one in survivors])[np.lexsort((-crowding, rank))]
            self._note_progress(survivors[rank == 0])
        others = np.flatnonzero(violation > 0)
        chosen = np.concatenate([chosen, others[np.argsort(violation[others], kind="stable")]])[: self._size]
        self.members, self._genes, self._standing = members[chosen], genes[chosen], np.arange(len(chosen))

    @property
    def has_settled(self) -> bool:
        return bool(self._running_metric.has_terminated())

    def _note_progress(self, optimum: Any) -> None:
        self._generation += 1
        if self._generation % _GENERATIONS_A_CHECK == 0:
            self._algorithm.opt, self._algorithm.n_iter = optimum, self._generation
            self._running_metric.update(self._algorithm)
