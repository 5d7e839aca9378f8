"""What labels the made-up rows: the user's model, joined by stronger ones where they help."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from axcgen.forests.design import Forest
from axcgen.forests.learners.ranks import Ranks
from axcgen.options import ExploreOptions, core_count
from axcgen.search.task import Rows

_FEWEST_TREES, _MOST_TREES = 15, 120
_HIDDEN_UNITS = (128, 64)
_MOST_ROWS_SHOWN, _MOST_EPOCHS = 500_000, 200
# Seconds on a typical core: to train one more tree on a value, to run it on a row, and to train the
# perceptron on a row; and for a tree however small.
_TRAINING_SECONDS, _RUNNING_SECONDS, _SHOWING_SECONDS = 6e-8, 1.2e-7, 8e-6
_SECONDS_A_TREE = 0.008
_CHUNK = 16_384
_MEMBERS = 4


class Teacher:
    """A weighted mean of the user's model, extra trees, boosted trees and a perceptron."""

    def __init__(
        self,
        exact: Forest,
        real: Rows,
        questions: int,
        seconds: float,
        options: ExploreOptions,
        shares: np.ndarray | None = None,
    ) -> None:
        """Training and answering `questions` rows take about `seconds`. Until `weigh`, all count alike."""
        self._exact, self._real, self._seed, self._jobs = exact, real, options.seed, core_count(options.jobs)
        # For a balanced metric, a rare class must not be doubted for its rarity.
        counts = np.maximum(np.bincount(real.labels, minlength=len(exact.classes)), 1).astype(np.float32)
        self._priors = counts if options.metric == "balanced" else np.ones_like(counts)
        self._ranks = Ranks(real.codes)
        self._present = np.unique(real.labels)
        a_tree = _SECONDS_A_TREE + real.codes.size * _TRAINING_SECONDS + questions * _RUNNING_SECONDS
        self._trees = min(int(seconds / 3 / a_tree), _MOST_TREES)
        shown = min(seconds / 3 / _SHOWING_SECONDS, _MOST_ROWS_SHOWN)
        self._epochs = min(int(shown / len(real)), _MOST_EPOCHS)
        able = np.array([True, self._trees >= _FEWEST_TREES, self._trees >= _FEWEST_TREES, self._epochs >= 5])
        able[1:] &= len(self._present) > 1
        self.shares = able * (1.0 if shares is None else shares)
        self.shares[0] += not self.shares.any()
        trainers = [lambda: self._own, self._extra_trees, self._boosted_trees, self._perceptron]
        with warnings.catch_warnings(action="ignore"):
            self._members = self._spread(
                lambda at: self.shares[at] and trainers[at](), range(_MEMBERS)[::-1]
            )[::-1]

    def weigh(self, rows: Rows) -> None:
        """Sets the members' shares for the least squared error on rows that none was trained on."""
        opinions = np.array([self._opinion(at, rows.codes[:_CHUNK]) for at in range(_MEMBERS)])
        truth = np.eye(opinions.shape[2], dtype=np.float32)[rows.labels[:_CHUNK]]
        misses = (opinions - truth).reshape(_MEMBERS, -1).astype(np.float64)
        products = misses @ misses.T
        mixes = np.array(
            [mix for mix in product(*(range(4 if share else 1) for share in self.shares)) if any(mix)]
        )
        mixes = mixes / mixes.sum(axis=1, keepdims=True)
        self.shares = mixes[(mixes @ products * mixes).sum(axis=1).round(4).argmin()]

    def beliefs(self, keys: np.ndarray) -> np.ndarray:
        def of_chunk(start: int) -> np.ndarray:
            chunk, shares = keys[start : start + _CHUNK], self.shares / self.shares.sum()
            opinions = [shares[at] * self._opinion(at, chunk) for at in range(_MEMBERS)]
            return np.array(opinions, np.float32).sum(axis=0)

        beliefs = np.concatenate(self._spread(of_chunk, range(0, len(keys), _CHUNK))) / self._priors
        return beliefs / beliefs.sum(axis=1, keepdims=True)

    def _spread(self, function: Callable, items: range) -> list:
        """One thread for each item, since the libraries' own would make results depend on their number."""

        def alone(item: int) -> object:
            with threadpool_limits(1, "openmp"):
                return function(item)

        with threadpool_limits(1, "blas"), ThreadPoolExecutor(self._jobs) as pool:
            return list(pool.map(alone, items))

    def _opinion(self, member: int, keys: np.ndarray) -> np.ndarray:
        opinion = np.zeros((len(keys), len(self._exact.classes)), np.float32)
        if self.shares[member]:
            opinion[:, self._present if member else slice(None)] = self._members[member](keys)
        return opinion

    def _own(self, keys: np.ndarray) -> np.ndarray:
        return self._exact.likelihoods(self._exact.scores(keys, 1))

    def _extra_trees(self) -> Callable[[np.ndarray], np.ndarray]:
        from sklearn.ensemble import ExtraTreesClassifier

        trees = ExtraTreesClassifier(self._trees, random_state=self._seed)
        trees.fit(self._ranks.of(self._real.codes), self._real.labels)
        return lambda keys: trees.predict_proba(self._ranks.of(keys))

    def _boosted_trees(self) -> Callable[[np.ndarray], np.ndarray]:
        from sklearn.ensemble import HistGradientBoostingClassifier

        each_round = 1 if len(self._present) == 2 else len(self._present)
        rounds = int(np.clip(4 * self._trees // each_round, _FEWEST_TREES, 1.5 * _MOST_TREES))
        trees = HistGradientBoostingClassifier(
            learning_rate=min(12 / rounds, 0.25),
            max_iter=rounds,
            max_features=0.3,
            l2_regularization=1.0,
            early_stopping=False,
            random_state=self._seed,
        ).fit(self._ranks.of(self._real.codes), self._real.labels)
        return lambda keys: trees.predict_proba(self._ranks.of(keys))

    def _perceptron(self) -> Callable[[np.ndarray], np.ndarray]:
        from sklearn.neural_network import MLPClassifier

        def values_and_ranks(keys: np.ndarray) -> np.ndarray:
            values = [column.values_of(keys[:, at]) for at, column in enumerate(self._exact.word.columns)]
            return np.hstack([np.nan_to_num(np.array(values).T).clip(-1e30, 1e30), self._ranks.of(keys)])

        known = values_and_ranks(self._real.codes)
        low, high = np.quantile(known, [0.002, 0.998], axis=0)
        known = known.clip(low, high)
        # A column that is nearly constant must not be blown up.
        mean, spread = known.mean(axis=0), 1.4 * np.maximum(known.std(axis=0), (high - low) / 8) + 1e-30

        def inputs(keys: np.ndarray) -> np.ndarray:
            return ((values_and_ranks(keys).clip(low, high) - mean) / spread).astype(np.float32)

        network = MLPClassifier(
            _HIDDEN_UNITS,
            alpha=0.03,
            learning_rate_init=0.003,
            max_iter=self._epochs,
            random_state=self._seed,
        ).fit(inputs(self._real.codes), self._real.labels)
        return lambda keys: network.predict_proba(inputs(keys))
