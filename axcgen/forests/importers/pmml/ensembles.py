"""Combines a PMML file's trees as its segmentations say."""

import gc
import logging
import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from axcgen.data.samples import Label
from axcgen.data.word import InputWord
from axcgen.errors import InputError
from axcgen.forests.assembly import PROBABILITY_STEPS, Tree, assemble
from axcgen.forests.design import Forest
from axcgen.forests.importers.boosting import class_count
from axcgen.forests.importers.branching import Branches, TooManyCopies
from axcgen.forests.importers.derived import Derived, fold
from axcgen.forests.importers.pmml import sums
from axcgen.forests.importers.pmml.document import (
    attribute,
    child,
    children,
    choice,
    number,
    parse,
    unsupported,
)
from axcgen.forests.importers.pmml.fields import Field, Scope, inline_mapping, input_fields
from axcgen.forests.importers.pmml.sums import Sum
from axcgen.forests.importers.pmml.trees import Lowering
from axcgen.options import ModelOptions

_PARTS = {"TreeModel": "Node", "MiningModel": "Segmentation", "RegressionModel": "RegressionTable"}
# A leaf's shares of the classes, which are numbered.
Shares = tuple[tuple[int, float], ...]


def read(path: Path, options: ModelOptions) -> Forest:
    # A large file makes millions of objects and no cycles, which the collector would walk again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _forest(parse(path))
    finally:
        if collecting:
            gc.enable()


def _forest(root: Element) -> Forest:
    parts = children(root, ("DataDictionary", "TransformationDictionary", "TreeModel", "MiningModel"))
    models = [part for part in parts if part.tag in _PARTS]
    if len(models) != 1:
        raise InputError(f"the PMML file holds {len(models)} models; it must hold one")
    if models[0].get("functionName") != "classification":
        kind = models[0].get("functionName")
        raise InputError(f"the PMML model is for {kind}, like a regressor; axcgen takes classifiers only")
    try:
        return _Import(root, models[0], Branches()).forest()
    except TooManyCopies:
        # Surrogate splits multiply a tree's size at every level, but only missing values reach them.
        forest = _Import(root, models[0], Branches(takes_missing=False)).forest()
    logging.getLogger("axcgen").info("The model's rules for missing values are too large, and are left out.")
    return replace(forest, word=replace(forest.word, takes_missing=False))


class _Import:
    def __init__(self, root: Element, model: Element, branches: Branches) -> None:
        self._model = _checked(model)
        self._word, self._scope = input_fields(root, model)
        self._lowering = Lowering(branches)
        self._trees: list[tuple[Tree, list[Any]]] = []
        self._outputs: dict[str, Sum | Element] = {}

        roles = {entry.get("name"): entry.get("usageType") for entry in child(model, "MiningSchema")}
        targets = [name for name, role in roles.items() if role in ("target", "predicted")]
        if len(targets) > 1:
            raise InputError(f"the model predicts {len(targets)} label columns; axcgen takes one")
        self._word = replace(self._word, label=targets[0] if targets else None)
        declared = [
            field for field in root.iterfind("DataDictionary/DataField") if field.get("name") in targets
        ]
        self._label = Field(declared[0].get("dataType", "string") if declared else "string", Derived(0))
        self._classes: dict[Label, int] = {}
        self._by_spelling: dict[str, int] = {}
        for value in declared[0].iterfind("Value") if declared else ():
            if value.get("property", "valid") == "valid":
                self._class(attribute(value, "value"))

    def forest(self) -> Forest:
        model, scope = self._model, self._scope
        while (
            model.tag == "MiningModel"
            and child(model, "Segmentation").get("multipleModelMethod") == "modelChain"
        ):
            *earlier, (model, _) = _segments(model)
            for member, _ in earlier:
                sums.add_outputs(member, self._sum(member, scope.enter(member)), self._outputs)
            scope = scope.enter(model)
        if model.tag == "RegressionModel":
            return self._boosted(model)
        return self._single(model, scope) if model.tag == "TreeModel" else self._voting(model, scope)

    def _single(self, model: Element, scope: Scope) -> Forest:
        self._trees.append(self._lowering.tree(model, scope, self._shares_led_by_score, abstains=False))
        return self._assembled(self._averaged([1.0]))

    def _voting(self, model: Element, scope: Scope) -> Forest:
        segmentation = child(model, "Segmentation")
        methods = ("majorityVote", "weightedMajorityVote", "average", "weightedAverage")
        method = choice(segmentation, "multipleModelMethod", *methods)
        treatment = choice(
            segmentation, "missingPredictionTreatment", "continue", "returnMissing", "skipSegment"
        )
        votes = method.endswith("Vote")
        abstains = treatment == "skipSegment" or (votes and treatment == "continue")
        weights = []
        for member, segment in _segments(model):
            if member.tag != "TreeModel" or member.get("functionName") != "classification":
                raise unsupported(f"{method} of a {member.get('functionName')} {member.tag}")
            outcome: Callable[[Element], Hashable] = self._vote if votes else self._shares
            weights.append(number(segment.get("weight", "1")) if method.startswith("weighted") else 1.0)
            if (variable := segment.find("VariableWeight")) is not None and method.startswith("weighted"):
                outcome, weights[-1] = _weighted(outcome, member, attribute(variable, "field")), 1.0
            self._trees.append(self._lowering.tree(member, scope.enter(member), outcome, abstains))
        return self._assembled(self._averaged(weights), earliest_vote_wins=votes)

    def _boosted(self, model: Element) -> Forest:
        tables = model.findall("RegressionTable")
        labels = [self._class(attribute(table, "targetCategory")) for table in tables]
        logits = [sums.regression(table, self._outputs) for table in tables]
        link = choice(model, "normalizationMethod", "none", "softmax", "logit")
        if sorted(labels) != list(range(len(self._classes))):
            raise InputError("the PMML's RegressionTables don't cover each class once")
        if len(tables) == 2 and link != "softmax":
            # The second table only names the class that gets the rest of the probability.
            if logits[0].wrapped != ("sigmoid" if link == "none" else ""):
                raise unsupported(f'normalizationMethod="{link}" of such an output')
            logits = [replace(logits[0], wrapped=""), Sum()]
        elif link != "softmax" or any(logit.wrapped for logit in logits):
            raise unsupported(f'normalizationMethod="{link}" of {len(tables)} such outputs')
        by_class = [logits[labels.index(label)] for label in range(class_count(len(labels)))]
        trees = [
            replace(
                tree,
                value=np.outer([leaf or 0.0 for leaf in leaves], [s.weights.get(at, 0) for s in by_class]),
            )
            for at, (tree, leaves) in enumerate(self._trees)
        ]
        bias = np.array([logit.constant for logit in by_class])
        return self._assembled(trees, boosted=True, bias=bias, second_wins_ties=labels == [1, 0])

    def _sum(self, model: Element, scope: Scope, abstains: bool = False) -> Sum:
        if model.get("functionName") != "regression":
            raise unsupported(f"modelChain with a {model.get('functionName')} model before its last")
        if model.tag == "TreeModel":
            self._trees.append(self._lowering.tree(model, scope, _score, abstains))
            return sums.rescaled(Sum(0.0, {len(self._trees) - 1: 1.0}), model)
        if model.tag == "RegressionModel":
            choice(model, "normalizationMethod", "none")
            return sums.rescaled(sums.regression(child(model, "RegressionTable"), self._outputs), model)
        segmentation = child(model, "Segmentation")
        methods = ("sum", "weightedSum", "average", "weightedAverage", "modelChain")
        method = choice(segmentation, "multipleModelMethod", *methods)
        # A skipped tree would change an average's divisor.
        treatments = ["continue", "returnMissing"] + ["skipSegment"] * method.endswith("um")
        skips = choice(segmentation, "missingPredictionTreatment", *treatments) == "skipSegment"
        terms = []
        for member, segment in _segments(model):
            if segment.find("VariableWeight") is not None:
                raise unsupported("element VariableWeight in a sum")
            weight = number(segment.get("weight", "1")) if method.startswith("weighted") else 1.0
            terms.append((self._sum(member, scope.enter(member), skips), weight))
            sums.add_outputs(member, terms[-1][0], self._outputs)
        value = terms[-1][0] if method == "modelChain" else sums.total(terms)
        if method.endswith("verage"):
            value = value.times(1 / sum(weight for _, weight in terms))
        return sums.rescaled(value, model)

    def _averaged(self, weights: list[float]) -> list[Tree]:
        values = []
        for (_, outcomes), weight in zip(self._trees[-len(weights) :], weights, strict=True):
            rows = {shares: row for row, shares in enumerate(dict.fromkeys(outcomes))}
            distinct = np.zeros((len(rows), class_count(len(self._classes))))
            for shares, row in rows.items():
                for label, share in shares or ():
                    distinct[row, label] = share * weight
            values.append(distinct[[rows[shares] for shares in outcomes]])
        heaviest = max(value.max() for value in values)
        if not heaviest < math.inf or min(value.min() for value in values) < 0:
            raise InputError("the PMML's votes and weights must be finite and not negative")
        # Scaling by a power of two keeps tied sums of whole weights tied.
        scale = 2.0 ** math.ceil(math.log2(heaviest or 1))
        members = zip(self._trees[-len(weights) :], values, strict=True)
        return [replace(tree, value=value / scale) for (tree, _), value in members]

    def _assembled(self, trees: list[Tree], **combination: Any) -> Forest:
        features = list(self._lowering.features) or [Derived(0)]
        inputs = self._word.columns
        forest = assemble(
            InputWord(tuple(inputs[derived.column] for derived in features)),
            list(self._classes),
            trees,
            **combination,
        )
        # A column that is always rounded to float32 first may as well enter as one.
        narrow = {derived.column for derived in features if derived.steps[:1] == (("float32", 0.0),)}
        wide = {derived.column for derived in features if derived.steps[:1] != (("float32", 0.0),)}
        columns = [
            replace(column, bits=32) if column.number == "float" and narrow and at not in wide else column
            for at, column in enumerate(inputs)
        ]
        if self._lowering.branches.skips_inputs:
            logging.getLogger("axcgen").info(
                "Where the PMML has no answer, as for some missing values, the circuit still gives a class."
            )
        return fold(forest, features, replace(self._word, columns=tuple(columns)))

    def _class(self, text: str) -> int:
        if text not in self._by_spelling:
            value: Label = text if self._label.type == "boolean" else self._label.parse(text)
            value = int(value) if self._label.type == "integer" else value
            self._by_spelling[text] = self._classes.setdefault(value, len(self._classes))
        return self._by_spelling[text]

    def _vote(self, node: Element) -> Shares | None:
        if "score" in node.attrib:
            return ((self._class(node.attrib["score"]), 1.0),)
        shares = self._shares(node)
        return shares and ((max(shares, key=lambda entry: entry[1])[0], 1.0),)

    def _shares(self, node: Element) -> Shares | None:
        entries = node.findall("ScoreDistribution")
        if not entries:
            return self._vote(node) if "score" in node.attrib else None
        stated = "probability" in entries[0].attrib
        counts = [number(entry.get("probability" if stated else "recordCount")) for entry in entries]
        whole = 1.0 if stated else sum(counts) or 1.0
        return tuple(
            (self._class(attribute(e, "value")), n / whole) for e, n in zip(entries, counts, strict=True)
        )

    def _shares_led_by_score(self, node: Element) -> Shares | None:
        """A lone tree answers with its leaf's score, even against the leaf's own distribution."""
        vote, shares = self._vote(node), dict(self._shares(node) or ())
        if vote is None:
            return None
        winner, margin = vote[0][0], 1 / PROBABILITY_STEPS
        best = shares.pop(winner, 0.0)
        if best < max([*shares.values(), 2 * margin]):
            return vote
        return ((winner, best), *((label, min(share, best - margin)) for label, share in shares.items()))


def _checked(model: Element) -> Element:
    children(model, ("MiningSchema", "Output", "Targets", "LocalTransformations", _PARTS[model.tag]))
    choice(model, "isScorable", "true", "1")
    return model


def _segments(model: Element) -> list[tuple[Element, Element]]:
    """Each segment's model, and the segment."""
    segmentation = child(model, "Segmentation")
    attribute(segmentation, "multipleModelMethod")
    found = []
    for segment in children(segmentation, ("Segment",)):
        members = [
            part for part in children(segment, ("True", "VariableWeight", *_PARTS)) if part.tag in _PARTS
        ]
        if len(members) != 1:
            raise InputError(f"a PMML Segment holds {len(members)} models; it must hold one")
        found.append((_checked(members[0]), segment))
    if not found:
        raise InputError("the model has no trees")
    return found


def _score(node: Element) -> float | None:
    return number(node.attrib["score"]) if "score" in node.attrib else None


def _weighted(outcome: Callable[[Element], Any], tree: Element, name: str) -> Callable[[Element], Hashable]:
    """A tree's weight may be looked up by the leaf that it reaches."""
    outputs = {output.get("name"): output for output in tree.iterfind("Output/OutputField")}
    table = outputs[name].find("MapValues") if name in outputs else None
    key = None if table is None else outputs.get(child(table, "FieldColumnPair").get("field"))
    if table is None or key is None or key.get("feature") != "entityId":
        raise unsupported("VariableWeight that is not a table of node ids")
    weights, default = inline_mapping(table), table.get("defaultValue")

    def weighted(node: Element) -> Hashable:
        shares = outcome(node)
        return shares and tuple(
            (at, share * number(weights.get(node.get("id", ""), default))) for at, share in shares
        )

    return weighted
