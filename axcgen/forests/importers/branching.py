"""Turns a graph of tests, in which paths may join, into a binary tree.

Multi-way nodes, compound predicates and rules for missing values are easy to state as such a graph.
Unfolding it copies each subtree that several paths reach, and leaves out the tests that a path has
already decided.
"""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from axcgen.errors import InputError
from axcgen.forests.assembly import Tree

# Where the model gives no answer, any will do: those inputs join a neighbouring branch.
NO_ANSWER = 0
# How many nodes unfolding may make, over all trees, beyond four for each in the model.
MAX_COPIED_NODES = 300_000

# What a path knows of a number: it is above the first and at most the second, or maybe missing.
Span = tuple[float, float, bool]
_ANY_NUMBER: Span = (-math.inf, math.inf, True)
# What it knows of a category: a bit for each code that it may have, and one above those for "missing".
Mask = int


class TooManyCopies(InputError):
    """Unfolding has passed its limit."""


def mask_of(members: np.ndarray) -> Mask:
    return int.from_bytes(np.packbits(members, bitorder="little").tobytes(), "little")


class Branches:
    """Steps are numbered, and are added after those that they lead to."""

    def __init__(self, takes_missing: bool = True) -> None:
        self._takes_missing = takes_missing
        # A test is (feature, threshold or mask, yes, no, if missing). A leaf is (None, its outcome).
        self._steps: list[tuple[Any, ...]] = [(None, None)]
        self._leaves: dict[Hashable, int] = {}
        self._node_starts: set[int] = set()
        self._codes: dict[int, int] = {}
        self._allowance = MAX_COPIED_NODES
        self.skips_inputs = False

    def leaf(self, outcome: Hashable) -> int:
        self._allowance += 4
        if outcome not in self._leaves:
            self._leaves[outcome] = len(self._steps)
            self._steps.append((None, outcome))
        return self._leaves[outcome]

    def at_most(self, feature: int, threshold: float, yes: int, no: int, missing: int) -> int:
        self._steps.append((feature, threshold, yes, no, missing))
        return len(self._steps) - 1

    def among(self, feature: int, members: Mask, codes: int, yes: int, no: int) -> int:
        self._codes[feature] = codes
        self._steps.append((feature, members, yes, no, None))
        return len(self._steps) - 1

    def begin_node(self, step: int) -> int:
        """Keeps the tests from `step` on apart from those before it, so that the tree keeps its shape."""
        self._allowance += 4
        self._node_starts.add(step)
        return step

    def unfold(self, root: int) -> tuple[Tree, list[Any]]:
        """A tree without values, and each node's outcome: None for a split, or for no answer."""
        feature, threshold, missing_left, right, outcomes = [], [], [], [], []  # type: ignore[var-annotated]
        left_sets, steps = {}, self._steps
        # The ways that one feature may yet send a row, what the path knows, and whose right child this is.
        pending: list[tuple[int, list[tuple[int, Any]], dict[int, Any], int]] = [(-1, [(root, None)], {}, -1)]
        while pending:
            tested, ways, known, parent = pending.pop()
            if parent >= 0:
                right[parent] = len(right)
            while len(ways) == 1 and steps[ways[0][0]][0] is not None:
                step, known = ways[0][0], {**known, tested: ways[0][1]}
                tested = steps[step][0]
                part = self._part_categories if tested in self._codes else self._part_numbers
                ways = part(step, tested, known.get(tested))
                self._allowance -= 1
            if self._allowance < 0:
                raise TooManyCopies(
                    f"as binary trees, the model would grow by more than {MAX_COPIED_NODES:,} nodes; "
                    "it needs simpler predicates, or in LightGBM, training without zero_as_missing"
                )
            node, cut, goes_left = len(right), 0.0, False
            right.append(-1)
            outcomes.append(steps[ways[0][0]][1] if len(ways) == 1 else None)
            if len(ways) > 1:
                # A way that only a missing number takes is last, and is split off first.
                half = (
                    len(ways) - 1
                    if tested not in self._codes and ways[-1][1][0] == math.inf
                    else len(ways) // 2
                )
                if tested in self._codes:
                    members, codes = sum(mask for _, mask in ways[:half]), self._codes[tested]
                    bits = np.frombuffer(members.to_bytes(codes // 8 + 1, "little"), np.uint8)
                    left_sets[node] = np.unpackbits(bits, count=codes, bitorder="little").astype(bool)
                    goes_left = bool(members >> codes)
                else:
                    cut = math.inf if ways[half][1][0] == math.inf else ways[half - 1][1][1]
                    goes_left = any(span[2] for _, span in ways[:half])
                pending += (tested, ways[half:], known, node), (tested, ways[:half], known, -1)
            feature.append(tested)
            threshold.append(cut)
            missing_left.append(goes_left)
        children = np.array(right)
        tree = Tree(
            left=np.where(children < 0, -1, np.arange(1, len(right) + 1)),
            right=children,
            feature=np.array(feature),
            threshold=np.array(threshold),
            missing_left=np.array(missing_left),
            value=np.empty((len(right), 0)),
            left_sets=left_sets,
        )
        return tree, outcomes

    def _part_numbers(self, first: int, feature: int, span: Span | None) -> list[tuple[int, Span]]:
        """The steps that the tests of one feature lead to, each with its span, from low to high."""
        low, high, may_be_missing = span or (-math.inf, math.inf, self._takes_missing)
        steps, starts = self._steps, self._node_starts
        ways: list[tuple[int, Span]] = []
        pending = [(first, low, high)] if low < high else []
        while pending:
            step, above, up_to = pending.pop()
            test = steps[step]
            if test[0] == feature and (step == first or step not in starts):
                if test[1] < up_to:
                    pending.append((test[3], max(above, test[1]), up_to))
                if test[1] > above:
                    pending.append((test[2], above, min(up_to, test[1])))
            elif step == NO_ANSWER:
                self.skips_inputs = True
            elif ways and ways[-1][0] == step:
                ways[-1] = step, (ways[-1][1][0], up_to, False)
            else:
                ways.append((step, (above, up_to, False)))
        if may_be_missing:
            step = steps[first][4]
            while steps[step][0] == feature and step not in starts:
                step = steps[step][4]
            for at, (other, (above, up_to, _)) in enumerate(ways):
                if other == step:
                    ways[at] = step, (above, up_to, True)
                    return ways
            if step == NO_ANSWER:
                self.skips_inputs = True
            else:
                ways.append((step, (math.inf, math.inf, True)))
        return ways or [(NO_ANSWER, _ANY_NUMBER)]

    def _part_categories(self, first: int, feature: int, mask: Mask | None) -> list[tuple[int, Mask]]:
        ways: dict[int, Mask] = {}
        pending = [(first, mask or (1 << self._codes[feature] + self._takes_missing) - 1)]
        while pending:
            step, mask = pending.pop()
            test = self._steps[step]
            if test[0] == feature and (step == first or step not in self._node_starts):
                pending += [way for way in ((test[3], mask & ~test[1]), (test[2], mask & test[1])) if way[1]]
            elif step == NO_ANSWER:
                self.skips_inputs = True
            else:
                ways[step] = ways.get(step, 0) | mask
        return list(ways.items()) or [(NO_ANSWER, 0)]
