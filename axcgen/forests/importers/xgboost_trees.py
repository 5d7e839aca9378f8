"""XGBoost models, DART included: JSON and UBJSON files, boosters and XGBClassifier."""

import json
import logging
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from axcgen.data.word import InputWord
from axcgen.errors import InputError
from axcgen.forests.assembly import Tree, assemble
from axcgen.forests.design import Forest
from axcgen.forests.importers import ubjson
from axcgen.forests.importers.boosting import bias_of, class_count, set_of, votes_for, with_classes
from axcgen.forests.importers.columns import float_word
from axcgen.forests.importers.sklearn_forests import fitted_classes
from axcgen.options import ModelOptions

_OBJECTIVES = ("binary:logistic", "binary:logitraw", "binary:hinge", "multi:softprob", "multi:softmax")


def read(path: Path, options: ModelOptions) -> Forest:
    content = path.read_bytes()
    document = ubjson.loads(content) if content.startswith(b"{L") else json.loads(content)
    if not isinstance(document, dict) or "learner" not in document:
        raise InputError("it is not a model that XGBoost's save_model wrote; dump_model leaves too much out")
    learner = document["learner"]
    return _forest(learner, stops_early="scikit_learn" in learner.get("attributes", {}))


def convert(estimator: Any) -> Forest:
    if not hasattr(estimator, "get_booster"):
        return _forest(ubjson.loads(bytes(estimator.save_raw("ubj")))["learner"], stops_early=False)
    fitted_classes(estimator)
    if estimator.missing is not None and not np.isnan(estimator.missing):
        raise InputError(f"the model takes {estimator.missing} for a missing value; axcgen takes only NaN")
    learner = ubjson.loads(bytes(estimator.get_booster().save_raw("ubj")))["learner"]
    return _forest(learner, stops_early=True)


def _forest(learner: dict[str, Any], *, stops_early: bool) -> Forest:
    """After early stopping, XGBClassifier predicts with the best round's trees, and a booster with all."""
    parameters, booster = learner["learner_model_param"], learner["gradient_booster"]
    objective = learner["objective"]["name"]
    if objective not in _OBJECTIVES:
        raise InputError(f"the model is a regressor or ranker ({objective}); axcgen takes classifiers only")
    if int(parameters.get("num_target", 1)) > 1:
        raise InputError(f"the model predicts {parameters['num_target']} label columns; axcgen takes one")
    if booster["name"] not in ("gbtree", "dart"):
        raise InputError(f"the model's booster is {booster['name']}, which has no trees")
    model = booster.get("gbtree", booster)["model"]
    outputs = int(parameters["num_class"]) or 1
    word, classes = with_classes(_word(learner, model), outputs, None)

    weights = booster.get("weight_drop", model.get("weight_drop", ()))
    if not len(weights):
        weights = np.ones(len(model["trees"]))
    if not len(model["trees"]) == len(model["tree_info"]) == len(weights):
        raise InputError("the model is damaged: its lists of trees differ in length")
    members = list(zip(model["trees"], model["tree_info"], np.asarray(weights, np.float32), strict=True))
    best = learner.get("attributes", {}).get("best_iteration")
    if best is not None and stops_early:
        per_round = outputs * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
        ends = model.get("iteration_indptr", range(0, len(members) + 1, per_round))
        members = members[: ends[int(best) + 1]]
    if best is not None:
        follows = "XGBClassifier" if stops_early else "Booster"
        logging.getLogger("axcgen").info(
            f"Training stopped early; as in {follows}, {len(members)} trees count."
        )
    trees = [_tree(nodes, int(output), outputs, weight, word) for nodes, output, weight in members]
    bias = bias_of(np.broadcast_to(_base_margins(parameters["base_score"], objective), outputs))
    return assemble(word, classes, trees, boosted=True, bias=bias)


def _base_margins(base_score: str, objective: str) -> np.ndarray:
    base = np.array(base_score.strip("[]").split(","), np.float32)
    if objective == "binary:logistic":
        with np.errstate(all="ignore"):
            return -np.log(1 / base - 1)
    # XGBClassifier compares even a raw margin with one half.
    return base - 0.5 * (objective == "binary:logitraw")


def _word(learner: dict[str, Any], model: dict[str, Any]) -> InputWord:
    encodings = model.get("cats", {}).get("enc", [])
    categories: dict[int, Sequence[object]] = {}
    for at, kind in enumerate(learner.get("feature_types", [])):
        if kind == "c" and encodings and len(encodings[at]["values"]):
            categories[at] = _category_names(encodings[at])
        elif kind == "c":
            categories[at] = range(1 + _highest_code(model["trees"], at))
    count = int(learner["learner_model_param"]["num_feature"])
    return float_word(count, learner.get("feature_names") or None, 32, categories)


def _category_names(encoding: dict[str, Any]) -> Sequence[object]:
    values = np.asarray(encoding["values"])
    if "offsets" not in encoding:
        return values.tolist()
    text = values.astype(np.uint8).tobytes()
    if not text.isascii():
        raise InputError("XGBoost garbles category names outside ASCII as it saves them; rename and retrain")
    return [text[start:end].decode() for start, end in pairwise(encoding["offsets"])]


def _highest_code(trees: list[dict[str, Any]], feature: int) -> int:
    sets = (
        codes
        for nodes in trees
        for node, codes in _right_codes(nodes)
        if nodes["split_indices"][node] == feature
    )
    return max((int(codes.max(initial=0)) for codes in sets), default=0)


def _right_codes(nodes: dict[str, Any]) -> list[tuple[int, np.ndarray]]:
    codes = np.asarray(nodes.get("categories", ()), np.int64)
    spans = (nodes.get(f"categories_{name}", ()) for name in ("nodes", "segments", "sizes"))
    return [(int(node), codes[start : start + size]) for node, start, size in zip(*spans, strict=True)]


def _tree(nodes: dict[str, Any], output: int, outputs: int, weight: np.float32, word: InputWord) -> Tree:
    left, right = np.asarray(nodes["left_children"], np.int64), np.asarray(nodes["right_children"], np.int64)
    feature = np.asarray(nodes["split_indices"], np.int64)
    with np.errstate(over="ignore", invalid="ignore"):
        conditions = np.asarray(nodes["split_conditions"], np.float32)
        # XGBoost goes left below a threshold, not at it.
        threshold, leaves = np.nextafter(conditions, np.float32(-np.inf)), conditions * weight
    if int(nodes["tree_param"].get("size_leaf_vector", 1)) <= 1:
        value = votes_for(output, outputs, leaves)
    elif "leaf_weights" in nodes:
        # A leaf that votes for every class keeps its row's number where a split has its right child.
        vectors = np.asarray(nodes["leaf_weights"], np.float32).reshape(-1, class_count(outputs))
        value = (vectors * weight)[np.where(left < 0, right, 0)].astype(np.float64)
    else:
        raise InputError("trees with multi_strategy='multi_output_tree' need saving by XGBoost 3.2 or later")
    return Tree(
        left=left,
        right=right,
        feature=feature,
        threshold=threshold.astype(np.float64),
        missing_left=np.asarray(nodes["default_left"], np.int64) > 0,
        value=value,
        left_sets={
            node: ~set_of(codes, word, feature[node])
            for node, codes in _right_codes(nodes)
            if left[node] >= 0
        },
    )
