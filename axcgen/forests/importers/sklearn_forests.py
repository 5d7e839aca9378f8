"""scikit-learn's decision trees, random forests and extra trees."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from axcgen.data.samples import Label
from axcgen.data.word import InputWord
from axcgen.errors import InputError
from axcgen.forests.assembly import Tree, assemble
from axcgen.forests.design import Forest
from axcgen.forests.importers.columns import float_word


def convert(estimator: Any) -> Forest:
    classes = fitted_classes(estimator)
    trees = []
    for member in getattr(estimator, "estimators_", [estimator]):
        weights = member.tree_.value[:, 0, :]
        totals = weights.sum(axis=1, keepdims=True)
        trees.append(tree_of(member, weights / np.where(totals == 0, 1, totals)))
    return assemble(word_of(estimator, 32), classes, trees)


def fitted_classes(estimator: Any) -> list[Label]:
    name = type(estimator).__name__
    if not hasattr(estimator, "classes_"):
        raise InputError(f"the {name} is not fitted; call its fit method first")
    if getattr(estimator, "n_outputs_", 1) != 1:
        raise InputError(f"the {name} predicts {estimator.n_outputs_} label columns; axcgen takes one")
    return np.asarray(estimator.classes_).tolist()


def word_of(estimator: Any, bits: int, categories: Mapping[int, Sequence[object]] | None = None) -> InputWord:
    return float_word(
        estimator.n_features_in_, getattr(estimator, "feature_names_in_", None), bits, categories
    )


def tree_of(member: Any, value: np.ndarray) -> Tree:
    nodes = member.tree_
    return Tree(
        left=nodes.children_left,
        right=nodes.children_right,
        feature=nodes.feature,
        threshold=nodes.threshold,
        missing_left=nodes.missing_go_to_left.astype(bool),
        value=value,
    )
