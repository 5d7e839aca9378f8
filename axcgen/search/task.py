"""What every family of circuits gives to the search."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from axcgen.design import Design
from axcgen.search.journal import Journal


class Space(Protocol):
    """Turns integer genes into designs. Gene i runs from 0 to `upper[i]`; near values should act alike.

    Threads call `design` at once, and the same genes always give the same design.
    """

    @property
    def upper(self) -> np.ndarray: ...

    def first_population(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """`size` or more rows of genes, spread from nearly exact to very cheap."""

    def design(self, genes: np.ndarray) -> Any: ...

    def identity(self, design: Any) -> str:
        """A quick digest, equal for equal designs of this space."""


class Scorer(Protocol):
    """Runs many designs on one fixed list of samples. Threads call it at once."""

    # The fewest samples worth one call. `start` is always a multiple of it.
    @property
    def step(self) -> int: ...

    def answers(self, design: Any, start: int, stop: int) -> np.ndarray:
        """For samples `start` to `stop`, what is compared with their `Rows.labels`."""


@dataclass(frozen=True)
class Rows:
    """Encoded samples with the right answers: a class index each, or for a kernel one True per output."""

    codes: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, kw_only=True)
class Pricing:
    """A design's cost is about `terms(design) @ weights`.

    Where there is a `measure`, its results correct the weights during the search and replace the
    estimate on the front. It runs in another process, so it must pickle; its second argument is a
    time limit in seconds, or None.
    """

    objective: str
    terms: Callable[[Any], np.ndarray]
    weights: np.ndarray
    source: str = "estimate"  # of an unmeasured cost
    measure: Callable[[Any, float | None], float] | None = None
    # How long `measure` takes on a typical core, for each unit of cost. It decides what is too large.
    seconds_per_cost: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Task:
    """A family's `task.prepare(model, data, train, test, options)` returns this.

    The same inputs and options give the same task: a resumed run depends on it.
    """

    exact: Design
    space: Space
    pricing: Pricing
    search: Rows
    heldout: Rows
    scorer: Callable[[np.ndarray], Scorer]
    # The exact design's class probabilities for each search row. Without them, rows are not ranked.
    likelihoods: np.ndarray | None
    population: int
    generations: int
    # The search steers by a mix: this much of the share of answers that differ from the exact
    # design's, which luck moves less, and the rest of the loss.
    disagreement_weight: float = 0.0
    # The logits to stay near, for each search row. With them, designs are judged by their divergence,
    # and the scorer must have `logits(design, start, stop)` too.
    reference: np.ndarray | None = None
    # For each search row, a better model's answer, to agree with in place of the exact design's.
    best_answers: np.ndarray | None = None
    # Designs that cost more are infeasible, as on a device that they must fit.
    max_cost: float = float("inf")
    # The long part of the preparation, which gives new values for fields of this task. It keeps what it
    # learns in the journal, and heeds the whole command's deadline if there is one.
    learn: Callable[[Journal, float | None], dict[str, Any]] | None = None
    # By identity, the error in percent of designs that were learned on the same very many rows, which luck
    # hardly moves. They are scored on all search rows at once, and ranked among themselves mostly by this.
    training_errors: dict[str, float] = field(default_factory=dict)
    # Trains the front's designs further, on the search rows too; those that it leaves alone are the same
    # objects. A budget sets `refit_seconds` aside for it.
    refit: Callable[[list[Any]], list[Any]] | None = None
    refit_seconds: float = 0.0
    # JSON facts for the run's record, such as what quantising cost.
    facts: dict[str, Any] = field(default_factory=dict)
