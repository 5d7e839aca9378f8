"""Lowers a PMML TreeModel's nodes and predicates to binary splits."""

import math
import operator
from collections.abc import Callable, Hashable
from typing import Any
from xml.etree.ElementTree import Element

from axcgen.errors import InputError
from axcgen.forests.assembly import Tree
from axcgen.forests.importers.branching import NO_ANSWER, Branches
from axcgen.forests.importers.derived import Derived
from axcgen.forests.importers.pmml.document import (
    DESCRIPTIVE,
    array_items,
    attribute,
    child,
    children,
    choice,
    unsupported,
)
from axcgen.forests.importers.pmml.fields import Field, Scope, Value

MAX_DEPTH = 2000
MAX_PREDICATE_DEPTH = 10
_PREDICATES = frozenset(["True", "False", "SimplePredicate", "SimpleSetPredicate", "CompoundPredicate"])
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "equal": operator.eq,
    "notEqual": operator.ne,
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
}


class Lowering:
    """Trees split on `features`, which are numbered as predicates first name them."""

    def __init__(self, branches: Branches) -> None:
        self.branches = branches
        self.features: dict[Derived, int] = {}
        self._numbers: dict[tuple[Scope, str], tuple[Field, int]] = {}

    def tree(
        self, model: Element, scope: Scope, outcome: Callable[[Element], Hashable], abstains: bool
    ) -> tuple[Tree, list[Any]]:
        """`outcome` is None for a node without a score. If the tree `abstains`, the others still answer."""
        strategy = choice(
            model, "missingValueStrategy", "none", "defaultChild", "lastPrediction", "nullPrediction"
        )
        keeps_last = choice(model, "noTrueChildStrategy", "returnNullPrediction", "returnLastPrediction")
        nothing = self.branches.leaf(None) if abstains else NO_ANSWER

        def score(node: Element) -> int:
            result = outcome(node)
            return nothing if result is None else self.branches.leaf(result)

        # Each node's predicate, first step and height. Children come before their parents.
        lowered: dict[Element, tuple[Element, int, int]] = {}
        root = child(model, "Node")
        for node in reversed(list(root.iter("Node"))):
            predicate, branches = _parts(node)
            if not branches:
                lowered[node] = predicate, score(node), 0
                continue
            entries = [lowered.pop(branch) for branch in branches]
            height = 1 + max(entry[2] for entry in entries)
            if height > MAX_DEPTH:
                raise InputError(f"a tree's nodes are nested deeper than the limit of {MAX_DEPTH:,}")
            unknown = None if strategy == "none" else score(node) if strategy == "lastPrediction" else nothing
            if strategy == "defaultChild" and "defaultChild" in node.attrib:
                names = [branch.get("id") for branch in branches]
                if node.attrib["defaultChild"] not in names:
                    raise InputError(
                        f"a PMML Node's defaultChild {node.get('defaultChild')!r} is not its child"
                    )
                unknown = entries[names.index(node.attrib["defaultChild"])][1]
            step = score(node) if keeps_last == "returnLastPrediction" else nothing
            for test, entry, _ in reversed(entries):
                step = self._test(test, scope, entry, step, step if unknown is None else unknown)
            lowered[node] = predicate, self.branches.begin_node(step), height
        predicate, entry, _ = lowered[root]
        return self.branches.unfold(self._test(predicate, scope, entry, nothing, nothing))

    def _test(self, predicate: Element, scope: Scope, yes: int, no: int, unknown: int, depth: int = 0) -> int:
        """The step that leads to `yes`, `no` or `unknown`, as the predicate comes out."""
        tag = predicate.tag
        if tag in ("True", "False"):
            return yes if tag == "True" else no
        if tag == "CompoundPredicate":
            return self._compound(predicate, scope, yes, no, unknown, depth + 1)
        field, feature = self._feature(scope, attribute(predicate, "field"))
        if tag == "SimpleSetPredicate":
            if choice(predicate, "booleanOperator", "isIn", "isNotIn") == "isNotIn":
                yes, no = no, yes
            members = set(map(field.parse, array_items(child(predicate, "Array"))))
            return self._membership(field, feature, members, yes, no, unknown)

        name = attribute(predicate, "operator")
        if name in ("isMissing", "isNotMissing"):
            absent, present = (yes, no) if name == "isMissing" else (no, yes)
            return self._membership(field, feature, set(), present, present, absent)
        if name not in _COMPARISONS or (field.type == "string" and name not in ("equal", "notEqual")):
            raise unsupported(f"operator {name} on the {field.type} field {predicate.get('field')!r}")
        value: Any = field.parse(attribute(predicate, "value"))
        if name in ("equal", "notEqual"):
            return self._membership(
                field, feature, {value}, *((yes, no) if name == "equal" else (no, yes)), unknown
            )
        holds = _COMPARISONS[name]
        if field.table is not None:
            members = {entry for entry in field.table if entry is not None and holds(entry, value)}
            return self._membership(field, feature, members, yes, no, unknown)
        if field.derived.when_missing is not None:
            unknown = yes if holds(field.derived.when_missing, value) else no
        threshold = math.nextafter(value, -math.inf) if name in ("lessThan", "greaterOrEqual") else value
        low, high = (yes, no) if name[0] == "l" else (no, yes)
        return self.branches.at_most(feature, threshold, low, high, unknown)

    def _membership(
        self, field: Field, feature: int, members: set[Value], yes: int, no: int, unknown: int
    ) -> int:
        if field.table is not None:
            codes = len(field.table) - 1
            inside = sum(1 << code for code, value in enumerate(field.table) if value in members)
            absent = sum(1 << code for code, value in enumerate(field.table) if value is None)
            known = self.branches.among(feature, inside, codes, yes, no)
            return self.branches.among(feature, absent, codes, unknown, known)
        if field.derived.when_missing is not None:
            unknown = yes if field.derived.when_missing in members else no
        step = self.branches.at_most(feature, math.inf, no, no, unknown)
        for value in sorted(map(float, members), reverse=True):
            step = self.branches.at_most(feature, value, yes, step, unknown)
            step = self.branches.at_most(feature, math.nextafter(value, -math.inf), no, step, unknown)
        return step

    def _compound(self, predicate: Element, scope: Scope, yes: int, no: int, unknown: int, depth: int) -> int:
        if depth > MAX_PREDICATE_DEPTH:
            raise InputError(f"predicates are nested deeper than the limit of {MAX_PREDICATE_DEPTH}")
        joined = choice(predicate, "booleanOperator", "and", "or", "xor", "surrogate")
        # From the last operand back: where to go on, and where to go on if an earlier operand was
        # unknown (for xor: if an odd number were true).
        plain = {"and": yes, "or": no, "xor": no, "surrogate": unknown}[joined]
        marked = yes if joined == "xor" else unknown
        operands = children(predicate, _PREDICATES)
        for operand in reversed(operands):
            targets = {
                "and": [(plain, no, marked), (marked, no, marked)],
                "or": [(yes, plain, marked), (yes, marked, marked)],
                "xor": [(marked, plain, unknown), (plain, marked, unknown)],
                "surrogate": [(yes, no, plain)],
            }[joined]
            steps = [
                self._test(operand, scope, *way, depth) for way in targets[: 1 + (operand is not operands[0])]
            ]
            plain, marked = steps[0], steps[-1]
        return plain

    def _feature(self, scope: Scope, name: str) -> tuple[Field, int]:
        found = self._numbers.get((scope, name))
        if found is None:
            field = scope[name]
            # The tests themselves send a missing value where its stand-in would go.
            source = Derived(field.derived.column, field.derived.steps)
            found = self._numbers[scope, name] = field, self.features.setdefault(source, len(self.features))
        return found


def _parts(node: Element) -> tuple[Element, list[Element]]:
    predicate, branches = None, []
    for part in node:
        tag = part.tag
        if tag == "Node":
            branches.append(part)
        elif tag in _PREDICATES and predicate is None:
            predicate = part
        elif tag != "ScoreDistribution" and tag not in DESCRIPTIVE:
            raise unsupported(f"element {tag} in Node")
    if predicate is None:
        raise InputError("a PMML Node lacks its predicate")
    return predicate, branches
