"""Forests to test with: fitted by scikit-learn, or random in every way that the design type allows."""

from dataclasses import replace

import numpy as np

from axcgen.data.reading import load_samples
from axcgen.data.samples import Samples
from axcgen.data.word import Column, InputWord
from axcgen.forests.assembly import Tree, assemble
from axcgen.models import load_model
from axcgen.options import ModelOptions
from axcgen.point import Point


def point_of(design):
    return Point(design, {"id": "exact"}, np.zeros(0))


def exact_point(estimator, X, **options):
    chosen = ModelOptions(**options)
    model = load_model(estimator, chosen)
    return point_of(model.for_samples(load_samples(X, features=model.features, need_labels=False), chosen))


def random_forest(seed, rows=300, *, categories=True, input=None):
    """An exact design and rows for it, with floats of both signs, integers, gaps and a text column."""
    rng = np.random.default_rng(seed)
    values = np.stack(
        [
            rng.normal(0, 10.0 ** rng.integers(-3, 4), rows),
            rng.integers(0, 200, rows),
            rng.integers(-3000, 3000, rows),
            np.where(rng.random(rows) < 0.2, np.nan, rng.normal(1, 1, rows).round(1)),
            np.where(rng.random(rows) < 0.1, np.nan, rng.integers(0, 5, rows)),
        ],
        axis=1,
    )
    names = ("a", "b", "c", "d", "e")
    bits = int(rng.choice([32, 64]))
    columns = [Column(name=name, number="float", bits=bits) for name in names]
    if categories:
        columns[4] = Column.of_categories("e", names[:4])
    classes, style = int(rng.choice([2, 3, 9])), rng.choice(["averaged", "boosted", "voted", "earliest"])

    def tree():
        left, right, open_leaves = [-1], [-1], [0]
        for _ in range(rng.integers(0, 25)):
            node = open_leaves.pop(rng.integers(len(open_leaves)))
            left[node], right[node] = len(left), len(left) + 1
            open_leaves += [len(left), len(left) + 1]
            left += [-1, -1]
            right += [-1, -1]
        feature = rng.integers(0, 5, len(left))
        value = rng.dirichlet(np.full(classes, 0.3), len(left))
        if style == "boosted":
            value = rng.normal(size=value.shape)
        elif style != "averaged":
            value = np.eye(classes)[value.argmax(axis=1)]
        sets = {n: rng.random(5) < 0.5 for n in range(len(left)) if left[n] >= 0 and feature[n] == 4}
        return Tree(
            left=np.array(left),
            right=np.array(right),
            feature=feature,
            threshold=np.nan_to_num(values[rng.integers(rows, size=len(left)), feature], nan=np.inf),
            missing_left=rng.random(len(left)) < 0.5,
            value=value,
            left_sets=sets if categories else {},
        )

    forest = assemble(
        InputWord(tuple(columns)),
        range(classes),
        [tree() for _ in range(rng.integers(1, 6))],
        boosted=bool(style == "boosted"),
        bias=rng.normal(size=classes) if style == "boosted" else None,
        earliest_vote_wins=bool(style == "earliest"),
    )
    samples = Samples(values=values, names=names, categories={4: names} if categories else {})
    forest = forest.for_samples(samples, ModelOptions(input=input))
    labels = forest.scores(forest.encode(samples)).argmax(axis=1)
    return forest, replace(samples, labels=labels, classes=forest.classes)
