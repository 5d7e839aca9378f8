"""The exact distribution of a node, where the graph's inputs are independent and uniform.

A node is a weighted sum of terms. Terms that share no input are independent, so their distributions are
convolved; those that share some are enumerated together, or have a closed form.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from axcgen.kernels.graph import Graph, Node, Op
from axcgen.kernels.reference import evaluate

# Past these, sampling is quicker.
MAX_COMBINATIONS = 1 << 20
MAX_SPAN = 1 << 20
_DIRECT_CONVOLUTION = 1 << 18

Terms = dict[int, int]


class TooLarge(Exception):
    """The exact distribution would take too long."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """`mass[i]` is the probability of `low + i`. The first and the last value do occur."""

    low: int
    mass: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "Distribution":
        low = int(values.min())
        _check_span(int(values.max()) - low)
        mass = np.bincount((values - low).ravel(), weights)
        return cls(low, mass / mass.sum())

    @property
    def values(self) -> np.ndarray:
        return np.arange(self.low, self.low + len(self.mass))

    def scaled(self, factor: int) -> "Distribution":
        _check_span(len(self.mass) * abs(factor))
        return self if factor == 1 else Distribution.of(self.values * factor, self.mass)

    def __add__(self, other: "Distribution") -> "Distribution":
        size = len(self.mass) + len(other.mass) - 1
        _check_span(size)
        if len(self.mass) * len(other.mass) <= _DIRECT_CONVOLUTION:
            return Distribution(self.low + other.low, np.convolve(self.mass, other.mass))
        padded = 1 << (size - 1).bit_length()
        mass = np.fft.irfft(np.fft.rfft(self.mass, padded) * np.fft.rfft(other.mass, padded))
        return Distribution(self.low + other.low, np.maximum(mass[:size], 0))


def distribution(graph: Graph, root: int) -> Distribution:
    return _of_sum(graph, *linear_form(graph.nodes, {root: 1}))


def enumerate_all(graph: Graph, roots: Sequence[int]) -> Sequence[np.ndarray]:
    """The values of `roots` for every combination of the inputs that they depend on."""
    inputs = [graph.nodes[at] for at in graph.support(roots)]
    varying = [node for node in inputs if node.low < node.high]
    if math.prod(node.high - node.low + 1 for node in varying) > MAX_COMBINATIONS:
        raise TooLarge
    axes = np.ix_(*(np.arange(node.low, node.high + 1) for node in varying))
    values: dict[int, object] = {node.value: np.int64(node.low) for node in inputs}
    values |= {node.value: axis for node, axis in zip(varying, axes, strict=True)}
    return np.broadcast_arrays(*evaluate(graph, values, roots))


def _check_span(span: int) -> None:
    if span > MAX_SPAN:
        raise TooLarge


def linear_form(nodes: Sequence[Node], weights: Terms) -> tuple[Terms, int]:
    """Multiplies out a weighted sum of nodes, down to inputs, non-linear nodes and a constant."""
    weights, terms, constant = dict(weights), {}, 0
    # Later nodes first, so that each one's weight is whole before it is passed on.
    waiting = sorted(-at for at in weights)
    while waiting:
        at = -heapq.heappop(waiting)
        node, weight = nodes[at], weights[at]
        shares = []
        if node.op in (Op.ADD, Op.SUB):
            shares = [(node.left, weight), (node.right, weight if node.op == Op.ADD else -weight)]
        elif node.op == Op.SHL:
            shares = [(node.left, weight << node.value)]
        elif node.op == Op.MUL and nodes[node.right].op == Op.CONSTANT:
            shares = [(node.left, weight * nodes[node.right].value)]
        elif node.low == node.high:
            constant += weight * node.low
        elif weight:
            terms[at] = weight
        for operand, share in shares if weight else ():
            if operand not in weights:
                heapq.heappush(waiting, -operand)
            weights[operand] = weights.get(operand, 0) + share
    return terms, constant


def _independent_groups(graph: Graph, terms: Terms) -> list[Terms]:
    groups: dict[int, tuple[Terms, list[int]]] = {}
    group_of_input: dict[int, int] = {}
    for at, weight in terms.items():
        members, inputs = {at: weight}, graph.support([at])
        for other in {group_of_input[each] for each in inputs if each in group_of_input}:
            other_members, other_inputs = groups.pop(other)
            members |= other_members
            inputs = list({*inputs, *other_inputs})
        if len(members) > 64:
            raise TooLarge
        groups[at] = members, inputs
        group_of_input |= dict.fromkeys(inputs, at)
    return [members for members, _ in groups.values()]


def _of_sum(graph: Graph, terms: Terms, constant: int) -> Distribution:
    parts = [Distribution(constant, np.ones(1))]
    for group in _independent_groups(graph, terms):
        parts.append(_of_group(graph, group))
        _check_span(sum(len(part.mass) for part in parts) if len(parts) & len(parts) - 1 == 0 else 0)
    while len(parts) > 1:
        parts = [
            *(a + b for a, b in zip(parts[::2], parts[1::2], strict=False)),
            *parts[len(parts) // 2 * 2 :],
        ]
    return parts[0]


def _of_group(graph: Graph, group: Terms) -> Distribution:
    if len(group) == 2 and sum(group.values()) == 0:
        first, second = sorted(group, key=group.__getitem__, reverse=True)
        if difference := _difference_of_quotients(graph, first, second):
            return difference.scaled(group[first])
    values = enumerate_all(graph, list(group))
    return Distribution.of(np.asarray(sum(map(np.multiply, group.values(), values))))


def _difference_of_quotients(graph: Graph, first: int, second: int) -> Distribution | None:
    """(s + e) // d - s // d equals (s % d + e) // d, a convolution where s and e are independent."""
    a, b = graph.nodes[first], graph.nodes[second]
    if a.op not in (Op.SHR, Op.DIV) or (a.op, a.right, a.value) != (b.op, b.right, b.value):
        return None
    if a.op == Op.DIV and not 0 < graph.nodes[a.right].low == graph.nodes[a.right].high:
        return None
    divisor = 1 << a.value if a.op == Op.SHR else graph.nodes[a.right].value
    base, offset = linear_form(graph.nodes, {b.left: 1})
    change = linear_form(graph.nodes, {a.left: 1, b.left: -1})
    if divisor > MAX_SPAN or set(graph.support(base)) & set(graph.support(change[0])):
        return None
    # Remainders add around a circle. Counting which can occur keeps the worst error exact.
    mass = np.zeros(divisor)
    mass[offset % divisor] = 1
    possible = mass > 0
    for group in _independent_groups(graph, base):
        values = sum(map(np.multiply, group.values(), enumerate_all(graph, list(group))))
        counts = np.bincount(np.ravel(values % divisor), minlength=divisor)
        mass = _circular_convolution(mass, counts / counts.sum())
        possible = _circular_convolution(possible, counts > 0) > 0.5
    total = Distribution.of(np.flatnonzero(possible), np.maximum(mass[possible], 0)) + _of_sum(graph, *change)
    return Distribution.of(total.values // divisor, total.mass)


def _circular_convolution(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.fft.irfft(np.fft.rfft(a) * np.fft.rfft(b), len(a))
