"""The rows that the learners are fitted to: the real ones, and made-up ones that a teacher labels."""

from dataclasses import dataclass

import numpy as np

from axcgen.forests.design import Forest
from axcgen.forests.learners.synthetic import rows_near
from axcgen.forests.learners.teacher import Teacher
from axcgen.options import ExploreOptions
from axcgen.search.metrics import row_weights
from axcgen.search.task import Rows

_MOST_REAL_ROWS = 100_000
_MOST_BYTES = 48 << 20  # of either kind of rows
_MADE_UP_ROWS = (6000, 500_000)
_MADE_UP_A_SECOND, _MADE_UP_FOR_EACH_REAL = 35_000, 150
_REAL_WEIGHT = 3.0  # of a real row, in made-up ones
_SURE_MARGIN = 0.75


@dataclass(frozen=True)
class Lessons:
    """The real rows come first."""

    keys: np.ndarray
    wanted: np.ndarray  # rows x classes: probabilities
    weights: np.ndarray
    real: int

    def first(self, rows: int) -> "Lessons":
        return Lessons(self.keys[:rows], self.wanted[:rows], self.weights[:rows], min(self.real, rows))

    def margins(self) -> np.ndarray:
        """A row counts for as much as its best class is likelier than its second."""
        second, best = np.partition(self.wanted, -2, axis=1)[:, -2:].T
        return (best - second) * self.weights

    def exam(self, rng: np.random.Generator) -> Rows:
        """Rows that all count alike, each repeated as often as it matters, in the order of their classes."""
        weights = np.minimum(self.margins() / _SURE_MARGIN, self.weights)
        weights /= _REAL_WEIGHT if self.real == len(weights) else 1
        rows = np.repeat(np.arange(len(weights)), (weights + rng.random(len(weights))).astype(np.int64))
        labels = self.wanted.argmax(axis=1)
        rows = rows[np.argsort(labels[rows], kind="stable")]
        return Rows(self.keys[rows], labels[rows])


def real_lessons(exact: Forest, rows: Rows, options: ExploreOptions) -> Lessons:
    most = min(_MOST_REAL_ROWS, _most_rows(exact, rows.codes))
    kept = np.sort(np.random.default_rng(options.seed).permutation(len(rows))[:most])
    weights = row_weights(rows.labels[kept], options.metric)
    wanted = np.eye(len(exact.classes), dtype=np.float32)[rows.labels[kept]]
    return Lessons(
        rows.codes[kept],
        wanted,
        _REAL_WEIGHT * (np.ones(len(kept)) if weights is None else weights),
        len(kept),
    )


def with_made_up_rows(
    exact: Forest, real: Lessons, judge: Rows | np.ndarray, seconds: float, options: ExploreOptions
) -> tuple[Lessons, Teacher]:
    """Takes two cores about `seconds`. `judge` is rows to weigh the teacher's members on, or their shares."""
    labels = real.wanted.argmax(axis=1)
    count = int(np.clip(seconds * _MADE_UP_A_SECOND, *_MADE_UP_ROWS))
    count = min(count, _MADE_UP_FOR_EACH_REAL * real.real, _most_rows(exact, real.keys))
    shares = None if isinstance(judge, Rows) else judge
    teacher = Teacher(exact, Rows(real.keys, labels), count, 1.5 * seconds, options, shares)
    if isinstance(judge, Rows):
        teacher.weigh(judge)
    made_up = rows_near(real.keys, real.weights, count, np.random.default_rng(options.seed))
    beliefs = teacher.beliefs(made_up)
    keys, wanted = np.concatenate([real.keys, made_up]), np.concatenate([real.wanted, beliefs])
    return Lessons(keys, wanted, np.append(real.weights, np.ones(count)), real.real), teacher


def _most_rows(exact: Forest, keys: np.ndarray) -> int:
    return max(_MOST_BYTES // max(keys[0].nbytes, len(exact.classes)), 1000)
