"""LightGBM models: text files, boosters and LGBMClassifier."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from axcgen.data.samples import Label
from axcgen.data.word import InputWord
from axcgen.errors import InputError
from axcgen.forests.assembly import Tree, assemble, preorder
from axcgen.forests.design import Forest
from axcgen.forests.importers.boosting import codes_in, set_of, votes_for, with_classes
from axcgen.forests.importers.branching import Branches, mask_of
from axcgen.forests.importers.columns import float_word
from axcgen.forests.importers.sklearn_forests import fitted_classes
from axcgen.options import ModelOptions

_OBJECTIVES = ("binary", "cross_entropy", "multiclass", "multiclassova")
# LightGBM reads anything from -_ZERO to _ZERO as 0.
_ZERO = float(np.float32(1e-35))
_BELOW_ZERO = float(np.nextafter(-_ZERO, -np.inf))
# The fields of a split's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_TYPE = 1, 2, 12
_NOTHING_IS_MISSING, _ZERO_IS_MISSING = 0, 4


def read(path: Path, options: ModelOptions) -> Forest:
    lines = path.read_text("utf-8-sig").split("\n")
    return _forest("\n".join(line.rstrip(" \t") for line in lines), None)


def convert(estimator: Any) -> Forest:
    if hasattr(estimator, "model_to_string"):
        return _forest(estimator.model_to_string(), None)
    classes = fitted_classes(estimator)
    return _forest(estimator.booster_.model_to_string(), classes)


def _forest(text: str, classes: Sequence[Label] | None) -> Forest:
    if not text.startswith("tree\n"):
        raise InputError("it is not a model that LightGBM's save_model wrote")
    body, end, trailer = text.partition("\nend of trees")
    header, *blocks = map(_entries, re.split(r"\nTree=\d+\n", body))
    if not end or len(header.get("tree_sizes", "").split()) not in (0, len(blocks)):
        raise InputError("the file is cut short, or lacks some of its trees")
    objective, *settings = header.get("objective", "custom").split()
    if objective not in _OBJECTIVES:
        raise InputError(f"the model is a regressor or ranker ({objective}); axcgen takes classifiers only")
    outputs = int(header["num_tree_per_iteration"])
    word, classes = with_classes(_word(header, trailer), outputs, classes)

    gain = float(dict(setting.split(":") for setting in settings).get("sigmoid", 1))
    if "average_output" in header:
        gain *= outputs / max(len(blocks), 1)
    branches = Branches()
    trees = [_tree(block, at % outputs, outputs, gain, word, branches) for at, block in enumerate(blocks)]
    return assemble(word, classes, trees, boosted=True)


def _entries(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _word(header: dict[str, str], trailer: str) -> InputWord:
    names = header["feature_names"].split(" ")
    ranges = header["feature_infos"].split(" ")
    categories: dict[int, Sequence[object]] = {
        at: range(1 + max(map(int, codes.split(":"))))
        for at, codes in enumerate(ranges)
        if codes != "none" and not codes.startswith("[")
    }
    found = re.search(r"(?m)^pandas_categorical:(.*)$", trailer)
    if spellings := found and json.loads(found[1]):
        # A feature that never varied has no codes above, but is listed among the parameters.
        listed = re.search(r"(?m)^\[categorical_feature: ([\d,]+)\]$", trailer)
        positions = sorted(map(int, listed[1].split(",")) if listed else categories)
        if len(positions) != len(spellings):
            raise InputError(
                "the model doesn't say which features its pandas categories belong to; train it with every "
                "categorical feature, and no other, as an unordered pandas category"
            )
        categories = dict(zip(positions, spellings, strict=True))
    unnamed = names == [f"Column_{at}" for at in range(len(names))]
    return float_word(int(header["max_feature_idx"]) + 1, None if unnamed else names, 64, categories)


def _tree(
    block: dict[str, str], output: int, outputs: int, gain: float, word: InputWord, branches: Branches
) -> Tree:
    """The splits come first, then the leaves."""
    if block.get("is_linear", "0") != "0":
        raise InputError("the model has linear trees (linear_tree=True), which can't be imported")
    leaves = np.array(block["leaf_value"].split(), np.float64)
    splits = len(leaves) - 1

    def by_node(key: str, dtype: type) -> np.ndarray:
        values: np.ndarray = np.array(block.get(key, "").split(), dtype)
        if len(values) != splits:
            raise InputError(f"the model is damaged: a tree's {key} doesn't fit its {len(leaves)} leaves")
        return np.concatenate([values, np.zeros(len(leaves), dtype)])

    left, right = (by_node(key, np.int64) for key in ("left_child", "right_child"))
    left, right = (np.where(child < 0, splits + ~child, child) for child in (left, right))
    left[splits:] = -1
    feature, decision = by_node("split_feature", np.int64), by_node("decision_type", np.int64)
    threshold = by_node("threshold", np.float64)
    is_set, missing_type = decision & _CATEGORICAL > 0, decision & _MISSING_TYPE
    zero_left = threshold >= 0
    missing_left = np.where(missing_type == _NOTHING_IS_MISSING, zero_left, decision & _DEFAULT_LEFT > 0)

    left_sets = {}
    bounds, bitsets = (
        np.array(block.get(key, "").split(), np.int64) for key in ("cat_boundaries", "cat_threshold")
    )
    for node in np.flatnonzero(is_set).tolist():
        row = int(threshold[node])
        left_sets[node] = set_of(codes_in(bitsets[bounds[row] : bounds[row + 1]]), word, feature[node])
    tree = Tree(
        left=left,
        right=right,
        feature=feature,
        threshold=np.where(np.abs(threshold) <= _ZERO, np.where(zero_left, _ZERO, _BELOW_ZERO), threshold),
        missing_left=missing_left & ~is_set,
        value=votes_for(output, outputs, np.append(np.zeros(splits), gain * leaves)),
        left_sets=left_sets,
    )
    zero_strays = (missing_type == _ZERO_IS_MISSING) & (missing_left != zero_left) & ~is_set
    return _with_zero_as_missing(tree, zero_strays, branches) if zero_strays.any() else tree


def _with_zero_as_missing(tree: Tree, zero_strays: np.ndarray, branches: Branches) -> Tree:
    """Where zero goes the other way than its neighbours, it takes two more comparisons to single it out."""
    entry: dict[int, int] = {}
    for node in preorder(tree)[::-1].tolist():
        if tree.left[node] < 0:
            entry[node] = branches.leaf(node)
            continue
        feature, left, right = int(tree.feature[node]), entry[tree.left[node]], entry[tree.right[node]]
        default = left if tree.missing_left[node] else right
        if node in tree.left_sets:
            test = branches.among(
                feature, mask_of(tree.left_sets[node]), len(tree.left_sets[node]), left, right
            )
        else:
            test = branches.at_most(feature, float(tree.threshold[node]), left, right, default)
        if zero_strays[node]:
            upper = branches.at_most(feature, _ZERO, default, test, default)
            test = branches.at_most(feature, _BELOW_ZERO, test, upper, default)
        entry[node] = branches.begin_node(test)
    shape, reached = branches.unfold(entry[0])
    return replace(shape, value=tree.value[[node or 0 for node in reached]])
