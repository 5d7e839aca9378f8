"""The model of Traiola, Savino and Di Carlo: a Bayesian network over the classes P, A and U."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyagrum

from axcgen.kernels.analysis.question import CLASSES, Figures, Question, impossible_evidence
from axcgen.kernels.graph import Node, Op
from axcgen.kernels.reference import compute

# A class with more possible errors than this is represented by an even spread of them.
_ERRORS_PER_CLASS = 64
_CASES_PER_COLUMN = 4096
# Exact inference grows exponentially with the number of loops that reused values close.
_EXACT_LOOPS = 24
_SAMPLING_ROUNDS = 20_000


@dataclass(frozen=True, eq=False)
class Profile:
    """An operator at one depth: its table, the errors that it can give in each class, and its range."""

    table: np.ndarray  # the operands' classes x the result's
    errors: tuple[np.ndarray, ...]
    low: int
    high: int


class Characteriser:
    """Makes each table once. As in the paper, the errors within a class count as equally likely."""

    def __init__(self, question: Question, alpha: int) -> None:
        self._question, self._alpha = question, alpha
        self._cache: dict[object, Profile] = {}
        self._profiles: dict[int, Profile] = {}

    def profiles(self, cone: Sequence[int]) -> dict[int, Profile]:
        for at in cone:
            node = self._question.trace.graph.nodes[at]
            operands = [self._profiles[each] for each in dict.fromkeys(node.operands)]
            detail = self._question.drops[at] if node.op == Op.INPUT else node.value
            key = (node.op, detail, node.low, node.high, *operands)
            if key not in self._cache:
                self._cache[key] = self._operator(node, operands) if operands else self._source(node, detail)
            self._profiles[at] = self._cache[key]
        return self._profiles

    def _source(self, node: Node, dropped: int) -> Profile:
        step = 1 << dropped if node.op == Op.INPUT else 1
        edges = [0, 1, min(self._alpha + 1, step), step]
        errors = tuple(
            np.linspace(start, stop - 1, min(stop - start, _ERRORS_PER_CLASS)).round().astype(np.int64)
            for start, stop in itertools.pairwise(edges)
        )
        return Profile(np.diff(edges) / step, errors, node.low, node.high)

    def _operator(self, node: Node, operands: list[Profile]) -> Profile:
        rng = np.random.default_rng(0)
        table = np.zeros((3,) * (len(operands) + 1))
        found = [np.zeros(0, np.int64)]
        for classes in itertools.product(range(3), repeat=len(operands)):
            choices = [operand.errors[each] for operand, each in zip(operands, classes, strict=True)]
            if not all(map(len, choices)):
                # A column that can't occur passes on its worst class, as the paper's tables do.
                table[(*classes, max(classes))] = 1
                continue
            errors = self._errors(node, operands, [grid.ravel() for grid in np.meshgrid(*choices)], rng)
            table[classes] = np.bincount(self._classes(errors), minlength=3) / len(errors)
            found.append(errors)
        possible = np.unique(np.concatenate(found))
        by_class = (possible[self._classes(possible) == each] for each in range(3))
        return Profile(table, tuple(map(_spread, by_class)), node.low, node.high)

    def _errors(
        self, node: Node, operands: list[Profile], errors: list[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """The result's error for each combination of the operands', on uniform values where they matter."""
        if node.op in (Op.ADD, Op.SUB, Op.SHL):
            return compute(node, (), errors[0], errors[-1])
        exact, rough = [], []
        for operand, error in zip(operands, errors, strict=True):
            error = np.tile(error, max(1, _CASES_PER_COLUMN // len(error)))
            least = np.clip(operand.low + error, operand.low, operand.high)
            exact.append(
                rng.integers(least, np.clip(operand.high + error, least, operand.high), endpoint=True)
            )
            rough.append(np.clip(exact[-1] - error, operand.low, operand.high))
        tables = self._question.trace.graph.tables
        return compute(node, tables, exact[0], exact[-1]) - compute(node, tables, rough[0], rough[-1])

    def _classes(self, errors: np.ndarray) -> np.ndarray:
        return (errors != 0).astype(np.int64) + (np.abs(errors) > self._alpha)


def _spread(errors: np.ndarray) -> np.ndarray:
    count = min(len(errors), _ERRORS_PER_CLASS)
    return errors[(2 * np.arange(count) + 1) * len(errors) // (2 * count)] if count else errors


def build_network(question: Question, characteriser: Characteriser, cone: Sequence[int], named: bool) -> Any:
    """The paper's Algorithm 1. A variable's id is its node's number; constants are folded into the tables."""
    nodes = question.trace.graph.nodes
    profiles = characteriser.profiles(cone)
    network = pyagrum.BayesNet("kernel")
    names: set[str] = set()
    for at in cone:
        # Most of the file formats take only identifiers.
        name = re.sub(r"\W+", "_", question.trace.node_names[at], flags=re.ASCII).strip("_") if named else ""
        name = name if name.isidentifier() and name not in names else f"node{at}_{name}"
        names.add(name)
        if (
            nodes[at].op == Op.CONSTANT
            and at not in question.evidence
            and at not in question.trace.graph.outputs
        ):
            continue
        network.add(pyagrum.LabelizedVariable(name, name, list(CLASSES)), at)
        operands = list(dict.fromkeys(nodes[at].operands))
        varying = [nodes[each].op != Op.CONSTANT for each in operands]
        # The parent added last becomes the table's first axis.
        for parent in reversed(list(itertools.compress(operands, varying))):
            network.addArc(parent, at)
        table = profiles[at].table[tuple(slice(None) if each else 0 for each in varying)]
        network.cpt(at).fillWith(table.ravel().tolist())
    return network


def whole_network(question: Question) -> Any:
    cone = range(len(question.trace.graph.nodes))
    return build_network(question, Characteriser(question, question.alphas[0]), cone, named=True)


def paper_figures(question: Question, roots: Sequence[int]) -> list[list[Figures]]:
    """For each alpha, each root's figures. The precise share depends on alpha in this model."""
    cone = question.trace.graph.cone([*roots, *question.evidence])
    figures = []
    for alpha in question.alphas:
        network = build_network(question, Characteriser(question, alpha), cone, named=False)
        posteriors = _infer(question, network, roots)
        figures.append([Figures(shares=np.cumsum(each[:2]), basis="model") for each in posteriors])
    return figures


def _infer(question: Question, network: Any, roots: Sequence[int]) -> list[np.ndarray]:
    graph = question.trace.graph

    def loops(root: int) -> int:
        cone = [at for at in graph.cone([root, *question.evidence]) if network.exists(at)]
        return sum(len(network.parents(at)) for at in cone) - len(cone) + 1

    def posteriors(engine: Any, targets: Sequence[int]) -> list[np.ndarray]:
        for at, state in question.evidence.items():
            engine.addEvidence(at, state)
        for at in targets:
            engine.addTarget(at)
        engine.makeInference()
        return [np.array(engine.posterior(at).tolist()) for at in targets]

    try:
        if all(loops(root) <= _EXACT_LOOPS for root in roots):
            if question.evidence:
                check = pyagrum.LazyPropagation(network)
                check.setEvidence(question.evidence)
                if check.evidenceProbability() == 0:
                    raise impossible_evidence()
            return [posteriors(pyagrum.VariableElimination(network), [root])[0] for root in roots]
        pyagrum.initRandom(question.seed + 1)
        sampler = pyagrum.WeightedSampling(network)
        sampler.setEpsilon(0)
        sampler.setMinEpsilonRate(0)
        sampler.setMaxIter(_SAMPLING_ROUNDS)
        return posteriors(sampler, roots)
    except pyagrum.GumException:
        raise impossible_evidence() from None
