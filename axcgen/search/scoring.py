"""Where a search's work is done: here, candidates in threads and measurements in processes."""

import time
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from axcgen.options import ExploreOptions, core_count
from axcgen.search.estimators import Trial, choose_estimator
from axcgen.search.task import Task
from axcgen.search.workers import Workers

# From a design's cost terms to the steering that it must beat. It must pickle.
Rivals = Callable[[np.ndarray], float] | None
_FEWEST_DESIGNS = 2


class Candidate(NamedTuple):
    row: int  # the first row of genes that makes it
    terms: np.ndarray
    trial: Trial


class Scoring:
    def __init__(self, task: Task, options: ExploreOptions) -> None:
        self.jobs = core_count(options.jobs)
        self.estimator = choose_estimator(task, options)
        self._task, self._workers = task, Workers(self.jobs)

    def estimate(
        self, genes: np.ndarray, known: Container[str], rivals: Rivals = None, until: float | None = None
    ) -> dict[str, Candidate]:
        """By identity, the designs that rows of `genes` make and that aren't `known`, in the rows' order.

        Once `time.time` passes `until`, the rows not yet begun are left out, but for the first few.
        """
        space = self._task.space
        # Threads share this, so that a design made twice in one generation is still scored once.
        made: dict[str, Any] = {}

        def make_and_estimate(its_genes: np.ndarray) -> str:
            if until is not None and len(made) >= _FEWEST_DESIGNS and time.time() > until:
                return ""
            design = space.design(its_genes)
            identity = space.identity(design)
            if identity not in known and made.setdefault(identity, design) is design:
                terms = self._task.pricing.terms(design)
                if identity in self._task.training_errors:
                    made[identity] = terms, self.estimator.confirm(Trial(design))
                else:
                    made[identity] = (
                        terms,
                        self.estimator.estimate(design, rivals(terms) if rivals else np.inf),
                    )
            return identity

        candidates: dict[str, Candidate] = {}
        for row, identity in enumerate(self._workers.map(make_and_estimate, list(genes))):
            if identity in made and identity not in candidates:
                candidates[identity] = Candidate(row, *made[identity])
        return candidates

    def confirm(self, genes: np.ndarray, trials: list[Trial]) -> list[Trial]:
        """The trials of the designs that `genes` make, taken through all the rows.

        A trial that holds no design has it made again.
        """

        def confirm(at: int) -> Trial:
            made = trials[at].design is not None
            return self.estimator.confirm(trials[at] if made else Trial(self._task.space.design(genes[at])))

        return self._workers.map(confirm, range(len(trials)))

    def spread(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        """Long jobs, started in the order of `calls`. Results come as they are ready."""
        parallel = Parallel(self.jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        return parallel(delayed(function)(*arguments) for arguments in calls)

    def close(self) -> None:
        self._workers.close()
