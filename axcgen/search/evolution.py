"""pymoo's NSGA-II over integer genes, with its running-metric stop."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination
from pymoo.termination.ftol import MultiObjectiveSpaceTermination
from pymoo.termination.robust import RobustTermination

CROSSOVER = 0.8
MUTATION = 0.1
# A search has settled once the running metric stays under this tolerance for so many generations.
_TOLERANCE, _SETTLED_GENERATIONS = 0.0025, 30

# Gives the objectives and the constraint violation of the designs that have these indices.
Fitness = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Evolution:
    """Each generation, call `propose`, then `select` with those of the proposals that are new designs."""

    def __init__(
        self, upper: np.ndarray, first: np.ndarray, size: int, seed: int, mutation: float, may_settle: bool
    ) -> None:
        running_metric = RobustTermination(
            MultiObjectiveSpaceTermination(_TOLERANCE, n_skip=4), _SETTLED_GENERATIONS
        )
        self._algorithm = NSGA2(size, sampling=first, mating=_Mating(mutation), eliminate_duplicates=False)
        self._algorithm.setup(
            Problem(n_var=len(upper), n_obj=2, n_ieq_constr=1, xl=0, xu=upper, vtype=int),
            termination=running_metric if may_settle else NoTermination(),
            seed=seed,
        )
        self._offspring = Population()

    def propose(self) -> np.ndarray:
        self._offspring = self._algorithm.ask()
        return np.array([individual.X for individual in self._offspring], np.int64)

    def select(self, places: np.ndarray, indices: np.ndarray, fitness: Fitness) -> None:
        """The proposals at `places` are the designs with `indices`."""
        _set_fitness(self._offspring[places], indices, fitness)
        self._algorithm.tell(infills=self._offspring[places])

    def reassess(self, fitness: Fitness) -> None:
        """Call this when the cost model has changed."""
        _set_fitness(self._algorithm.pop, self._algorithm.pop.get("index"), fitness)

    @property
    def has_settled(self) -> bool:
        return not self._algorithm.has_next()


def _set_fitness(individuals: Population, indices: np.ndarray, fitness: Fitness) -> None:
    objectives, violation = fitness(indices)
    for individual, index, figures, excess in zip(
        individuals, indices, objectives, violation[:, None], strict=True
    ):
        individual.F, individual.G, individual.CV, individual.data["index"] = figures, excess, excess, index


class _Mating:
    """Binary tournaments, uniform crossover and mutation, for all the offspring at once.

    pymoo's own operators take longer for each child than a forest takes to be made and scored.
    """

    def __init__(self, mutation: float) -> None:
        self._mutation = mutation

    def do(
        self, problem: Problem, pop: Population, size: int, random_state: np.random.Generator, **_: Any
    ) -> Population:
        rng, shape = random_state, (size, problem.n_var)
        merits = [(one.CV[0], one.data.get("rank", 0), -one.data.get("crowding", 0)) for one in pop]
        best_first = np.array([pop[at].X for at in sorted(range(len(pop)), key=merits.__getitem__)], np.int64)
        mothers, fathers = best_first[rng.integers(len(pop), size=(2, 2, size)).min(axis=0)]
        crosses = rng.random((size, 1)) < CROSSOVER
        children = np.where(crosses & (rng.random(shape) < 0.5), fathers, mothers)

        mutates = rng.random(shape) < self._mutation
        copies = np.flatnonzero((children == mothers).all(axis=1) | (children == fathers).all(axis=1))
        mutates[copies, rng.integers(shape[1], size=len(copies))] = True
        child, gene = np.nonzero(mutates)
        upper, old = problem.xu[gene].astype(np.int64), children[child, gene]
        # Mostly a small step, now and then one across the whole range.
        steps = np.rint((upper + 1.0) ** (rng.random(len(gene)) ** 2)).astype(np.int64)
        upward = (rng.random(len(gene)) < 0.5) & (old < upper) | (old == 0)
        children[child, gene] = np.clip(np.where(upward, old + steps, old - steps), 0, upper)
        offspring = Population.empty(size)
        for individual, genes in zip(offspring, children, strict=True):
            individual.X = genes
        return offspring
