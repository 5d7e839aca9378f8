"""The random forest that `explore` trains when it is given no model."""

from dataclasses import replace

import numpy as np

from axcgen.data.samples import Samples
from axcgen.data.word import Column, InputWord
from axcgen.errors import InputError
from axcgen.forests.design import Forest
from axcgen.forests.importers.sklearn_forests import convert
from axcgen.forests.input_types import move_cuts
from axcgen.options import ExploreOptions, core_count

DEFAULT_TREES = 10
MOST_CLASSES = 1000


def train_forest(samples: Samples, options: ExploreOptions) -> Forest:
    """A text column is split on its categories' codes."""
    from sklearn.ensemble import RandomForestClassifier

    assert samples.labels is not None
    classes = len(samples.classes)
    if classes > MOST_CLASSES or classes > max(len(samples) / 2, 20):
        raise InputError(f"the labels have {classes:,} different values, too many for classes; see --label")
    largest = np.finfo(np.float32).max
    with np.errstate(over="ignore"):
        values = samples.values.reshape(len(samples), -1).astype(np.float32)
    estimator = RandomForestClassifier(
        options.trees or DEFAULT_TREES,
        max_depth=options.depth,
        random_state=options.seed,
        n_jobs=core_count(options.jobs),
    ).fit(values.clip(-largest, largest, out=values), samples.labels)
    if len(estimator.classes_) < 2:
        raise InputError("the rows to train on have a single class; they need two or more")
    forest = convert(estimator)

    # A class with no row to train on still needs its place.
    votes = np.zeros((len(forest.votes), classes), np.int64)
    votes[:, estimator.classes_] = forest.votes
    forest = replace(forest, classes=samples.classes, votes=votes, bias=np.zeros(classes, np.int64))
    columns = []
    for at, column in enumerate(forest.word.columns):
        name = column.name if samples.names is None else samples.names[at]
        texts = samples.categories.get(at)
        columns.append(replace(column, name=name) if texts is None else Column.of_categories(name, texts))
    return move_cuts(forest, InputWord(tuple(columns), named=samples.names is not None))
