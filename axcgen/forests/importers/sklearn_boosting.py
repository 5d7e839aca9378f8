"""scikit-learn's GradientBoostingClassifier and HistGradientBoostingClassifier."""

from typing import Any

import numpy as np

from axcgen.errors import InputError
from axcgen.forests.assembly import Tree, assemble
from axcgen.forests.design import Forest
from axcgen.forests.importers.boosting import bias_of, codes_in, set_of, votes_for
from axcgen.forests.importers.sklearn_forests import fitted_classes, tree_of, word_of


def convert(estimator: Any) -> Forest:
    return _of_histograms(estimator) if hasattr(estimator, "max_bins") else _of_regression_trees(estimator)


def _of_regression_trees(estimator: Any) -> Forest:
    classes = fitted_classes(estimator)
    outputs = estimator.estimators_.shape[1]
    # The exponential loss models half the logit.
    gain = 2 if estimator.loss == "exponential" else 1
    trees = [
        tree_of(
            member, votes_for(output, outputs, gain * estimator.learning_rate * member.tree_.value[:, 0, 0])
        )
        for stage in estimator.estimators_
        for output, member in enumerate(stage)
    ]
    bias = _prior_logits(estimator.init_, len(classes))
    word = word_of(estimator, 32)
    return assemble(word, classes, trees, boosted=True, bias=bias, second_wins_ties=outputs == 1)


def _prior_logits(initial: Any, classes: int) -> np.ndarray:
    if initial == "zero":
        return np.zeros(classes)
    if type(initial).__name__ != "DummyClassifier" or initial.strategy != "prior":
        raise InputError(f"boosting that starts from a {type(initial).__name__} (init=...) can't be imported")
    least = np.finfo(np.float64).eps
    logs = np.log(np.clip(initial.class_prior_, least, 1 - least))
    return logs - (logs[0] if classes == 2 else logs.mean())


def _of_histograms(estimator: Any) -> Forest:
    classes = fitted_classes(estimator)
    categories, position = {}, np.arange(estimator.n_features_in_)
    if estimator.is_categorical_ is not None:
        # The trees number the categorical features first.
        position = np.argsort(~estimator.is_categorical_, kind="stable")
        known = estimator._preprocessor.named_transformers_["encoder"].categories_
        categories = {
            int(at): [value for value in values.tolist() if value == value and value is not None]
            for at, values in zip(position, known, strict=False)
        }
    word = word_of(estimator, 64, categories)

    trees = []
    for stage in estimator._predictors:
        for output, predictor in enumerate(stage):
            nodes = predictor.nodes
            feature, missing_left = position[nodes["feature_idx"]], nodes["missing_go_to_left"] > 0
            left_sets = {}
            for node in np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"]).tolist():
                bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
                left_sets[node] = set_of(codes_in(bitset), word, feature[node])
                left_sets[node][-1] = missing_left[node]
            tree = Tree(
                left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
                right=nodes["right"].astype(np.int64),
                feature=feature,
                threshold=nodes["num_threshold"],
                missing_left=missing_left,
                value=votes_for(output, len(stage), nodes["value"]),
                left_sets=left_sets,
            )
            trees.append(tree)
    return assemble(word, classes, trees, boosted=True, bias=bias_of(estimator._baseline_prediction.ravel()))
