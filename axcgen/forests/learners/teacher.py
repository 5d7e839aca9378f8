"""What labels the made-up rows: the user's model, joined by stronger ones where they help."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from axcgen.forests.design import Forest
from axcgen.forests.emulator import likelihoods
from axcgen.search.task import Rows

_MOST_TREES = 200
_FEWEST_TREES = 15
# Seconds on a typical core to train one more tree on a value, and to run it on a row.
_TRAINING_SECONDS, _RUNNING_SECONDS = 1.5e-7, 1.2e-7


def teach(
    exact: Forest, real: Rows, search: Rows, keys: np.ndarray, seconds: float, seed: int, jobs: int
) -> np.ndarray:
    """Class probabilities for `keys`, from the mix of teachers that does best on the search rows."""
    from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

    asked = np.concatenate([search.codes, keys])
    opinions = [likelihoods(exact, exact.scores(asked, jobs)).astype(np.float32)]
    classes = len(exact.classes)
    trees = min(
        int(seconds / (real.codes.size * _TRAINING_SECONDS + len(asked) * _RUNNING_SECONDS)), _MOST_TREES
    )
    if trees < _FEWEST_TREES or len(np.unique(real.labels)) < 2:
        return opinions[0][len(search) :]

    # Ranks stand in for values, so that outliers and missing values need no care.
    ascending = np.sort(real.codes, axis=0)

    def ranks(codes: np.ndarray) -> np.ndarray:
        return np.stack(
            [np.searchsorted(*columns) for columns in zip(ascending.T, codes.T, strict=True)], 1
        ).astype("f4")

    known, unknown = ranks(real.codes), ranks(asked)

    def opinion_of(teacher: Any) -> np.ndarray:
        with threadpool_limits(1, "openmp"):
            opinion = np.zeros((len(asked), classes), np.float32)
            opinion[:, np.unique(real.labels)] = teacher.fit(known, real.labels).predict_proba(unknown)
            return opinion

    rounds = max(min(trees * 3 // (1 if classes == 2 else classes), _MOST_TREES), _FEWEST_TREES)
    teachers = [
        ExtraTreesClassifier(trees, random_state=seed),
        HistGradientBoostingClassifier(
            learning_rate=min(14 / rounds, 0.25),
            max_iter=rounds,
            max_features=0.3,
            l2_regularization=1.0,
            early_stopping=False,
            random_state=seed,
        ),
    ]
    with ThreadPoolExecutor(jobs) as pool:
        opinions += pool.map(opinion_of, teachers)

    truth = np.eye(classes, dtype=np.float32)[search.labels]

    def mixed(shares: tuple[int, ...], rows: slice) -> np.ndarray:
        return np.sum(
            [share / sum(shares) * opinion[rows] for share, opinion in zip(shares, opinions, strict=True)], 0
        )

    mixes = [shares for shares in product(range(4), repeat=len(opinions)) if any(shares)]
    best = min(mixes, key=lambda shares: np.square(mixed(shares, slice(len(search))) - truth).sum())
    return mixed(best, slice(len(search), None))
