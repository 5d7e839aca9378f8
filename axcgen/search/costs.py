"""A cost model that measurements correct, and the taking of those measurements."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.optimize import nnls

from axcgen.errors import ToolError, ToolTimeout
from axcgen.search.journal import Journal
from axcgen.search.task import Pricing

_START_UP_SECONDS = 0.6  # of any measurement
# One measurement counts for this many times as much as the pull of a weight towards its prior.
_TRUST_IN_MEASUREMENTS = 8.0


class CostModel:
    def __init__(self, pricing: Pricing, journal: Journal, spread: Callable[..., Iterator[Any]]) -> None:
        """`spread` is `Scoring.spread`."""
        self.weights = np.asarray(pricing.weights, np.float64)
        self.measured: dict[str, float] = {}
        self.seconds = 0.0
        self._pricing, self._journal, self._spread = pricing, journal, spread
        self._terms: list[np.ndarray] = []
        # Each measured design's estimate from before it was measured.
        self._predicted: list[float] = []
        # How much larger costs turned out than the first weights had them, which may be in other units.
        self._scale = 1.0
        self._seconds_expected = self._seconds_taken = 1.0

    @property
    def can_measure(self) -> bool:
        return self._pricing.measure is not None

    def estimate(self, design: Any) -> float:
        return float((self._pricing.terms(design) * self.weights).sum())

    def typical_seconds(self, cost: Any) -> Any:
        """What a measurement takes on a typical core. No clock is consulted."""
        return _START_UP_SECONDS + cost / self._scale * self._pricing.seconds_per_cost

    def seconds_here(self, cost: Any) -> Any:
        return self.typical_seconds(cost) * self._seconds_taken / self._seconds_expected

    def measure(
        self,
        designs: dict[str, Any],
        deadline: float | None,
        report: Callable[[float], None] = lambda _: None,
    ) -> None:
        """Measures what `deadline`, on `time.time`'s clock, allows of `designs`, then refits the weights."""
        started = time.perf_counter()
        estimates = {
            name: self.estimate(design) for name, design in designs.items() if name not in self.measured
        }
        results = {name: self._journal.recall(f"cost of {name}") for name in estimates}
        # Against a deadline the quickest go first; without one the slowest, so that the cores end together.
        pending = sorted((name for name in results if results[name] is None), key=estimates.__getitem__)
        calls = [
            (self._pricing.measure, name, designs[name], self.seconds_here(estimates[name]), deadline)
            for name in (pending if deadline is not None else pending[::-1])
        ]
        if calls:
            for done, (name, outcome, seconds) in enumerate(self._spread(_measure, calls), 1):
                report(done / len(calls))
                if isinstance(outcome, float):
                    results[name] = outcome
                    self._journal.record(f"cost of {name}", outcome)
                    self._seconds_taken += seconds
                    self._seconds_expected += self.typical_seconds(estimates[name])
                elif outcome is not None:
                    logging.getLogger("axcgen").warning("A design keeps its estimated cost: %s", outcome)
        for name, cost in results.items():
            if cost is not None:
                self.measured[name] = cost
                self._terms.append(np.asarray(self._pricing.terms(designs[name]), np.float64))
                self._predicted.append(estimates[name])
        if self.measured:
            self.weights = refit(self._pricing.weights, np.array(self._terms), list(self.measured.values()))
            total = np.sum(self._terms, axis=0)
            self._scale = max((total * self.weights).sum(), 1e-12) / max(
                (total * self._pricing.weights).sum(), 1e-12
            )
        self.seconds += time.perf_counter() - started

    def rank_correlation(self) -> float | None:
        """Spearman's, between the measurements and the estimates that were made before each."""
        from scipy.stats import spearmanr

        measured = list(self.measured.values())
        if len(measured) < 3 or len(set(measured)) == 1 or len(set(self._predicted)) == 1:
            return None
        return float(spearmanr(self._predicted, measured).statistic)


def refit(prior: np.ndarray, terms: np.ndarray, costs: Sequence[float]) -> np.ndarray:
    """The weights, none negative, with the least relative error that stay near a multiple of `prior`."""
    scale = np.maximum(costs, 0.02 * np.median(costs) + 1e-12)
    shares = terms * prior / scale[:, None]
    wanted = np.asarray(costs) / scale
    overall = max(wanted.sum(), 1e-9) / max(shares.sum(), 1e-9)
    system = np.vstack([shares * _TRUST_IN_MEASUREMENTS * overall, np.eye(len(prior))])
    factors, _ = nnls(system, np.append(wanted * _TRUST_IN_MEASUREMENTS, np.ones(len(prior))))
    # Rounded, so that the last bits of a linear algebra library don't steer the search.
    return prior * np.round(np.maximum(factors, 0.05), 4) * np.float32(overall)


def _measure(
    measure: Callable[[Any, float | None], float],
    name: str,
    design: Any,
    expected: float,
    deadline: float | None,
) -> tuple[str, float | str | None, float]:
    """The cost, or why the tool failed, or None for lack of time."""
    started = time.time()
    outcome: float | str | None = None
    if deadline is None or started + expected < deadline:
        try:
            outcome = float(measure(design, None if deadline is None else deadline - started))
        except ToolTimeout:
            pass
        except ToolError as error:
            outcome = str(error)
    return name, outcome, time.time() - started
