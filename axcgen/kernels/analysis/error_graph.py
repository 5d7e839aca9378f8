"""Rewrites a kernel as one graph whose inputs are independent and uniform and whose outputs are errors."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from axcgen.kernels.analysis.distributions import linear_form
from axcgen.kernels.analysis.question import Question, impossible_evidence
from axcgen.kernels.builder import Builder, product_range
from axcgen.kernels.graph import NO_OPERAND, Graph, Op


def error_graph(question: Question, roots: Sequence[int]) -> tuple[Graph, list[tuple[int, int]]]:
    """The outputs are the errors of `roots`, then those of the evidence, with the magnitudes it allows.

    An input becomes two, its kept and its dropped bits. The kept ones then cancel in any linear error,
    and evidence about an input just narrows the range of the dropped ones.
    """
    graph = question.trace.graph
    cone = graph.cone([*roots, *question.evidence])
    builder = Builder(graph.tables)
    conditions = list(question.evidence)
    parts: dict[int, tuple[int, ...]] = {}
    for at in graph.support(cone):
        node, bits = graph.nodes[at], question.drops[at]
        step = 1 << bits
        least, most = 0, step - 1
        if at in question.evidence:
            conditions.remove(at)
            least, most = question.allowed_errors(at)
            if least > min(most, step - 1):
                raise impossible_evidence()
        parts[at] = (
            builder.input(node.low >> bits, node.high >> bits),
            builder.input(least, min(most, step - 1)),
        )
    exact, rough = {NO_OPERAND: NO_OPERAND}, {NO_OPERAND: NO_OPERAND}
    for at in cone:
        node = graph.nodes[at]
        if node.op != Op.INPUT:
            for copies in (exact, rough):
                copies[at] = builder.copy(node, copies[node.left], copies[node.right])
        else:
            rough[at] = builder.shl(parts[at][0], question.drops[at])
            exact[at] = builder.add(rough[at], parts[at][1])
    errors = [builder.sub(exact[at], rough[at]) for at in [*roots, *conditions]]
    if conditions:
        # With fewer inputs left, the errors can more often be enumerated together.
        errors = [_multiplied_out(builder, at) for at in errors]
    return builder.finish(errors), [question.allowed_errors(at) for at in conditions]


def _multiplied_out(builder: Builder, at: int) -> int:
    terms, constant = linear_form(builder.nodes, {at: 1})
    products = (builder.mul(term, builder.constant(weight)) for term, weight in terms.items())
    return reduce(builder.add, products, builder.constant(constant))


def worst_errors(question: Question, roots: Sequence[int]) -> list[int]:
    """For each root, a magnitude that its error never passes, by interval arithmetic."""
    graph = question.trace.graph
    errors: dict[int, tuple[int, int]] = {NO_OPERAND: (0, 0)}
    for at in graph.cone(roots):
        node = graph.nodes[at]
        if node.op == Op.INPUT:
            errors[at] = 0, (1 << question.drops[at]) - 1
            continue
        a, b = errors[node.left], errors[node.right]
        # An input without its low bits is still an input, so these ranges hold the approximate values too.
        left, right, own = (graph.nodes[each][4:6] for each in (node.left, node.right, at))
        largest = max(-a[0], a[1])
        match node.op:
            case _ if a == b == (0, 0):
                low = high = 0
            case Op.ADD:
                low, high = a[0] + b[0], a[1] + b[1]
            case Op.SUB:
                low, high = a[0] - b[1], a[1] - b[0]
            case Op.MUL:
                # x y - x' y' = (x - x') y + x' (y - y')
                low, high = map(sum, zip(product_range(a, right), product_range(left, b), strict=True))
            case Op.SHL:
                low, high = a[0] << node.value, a[1] << node.value
            case Op.SHR:
                low, high = a[0] >> node.value, -(-a[1] >> node.value)
            case Op.DIV:
                # x / y - x' / y' = (x - x') / y - x' (y - y') / (y y')
                least = min(abs(right[0]), abs(right[1]))
                scaled = largest * least + max(-left[0], left[1]) * max(-b[0], b[1])
                high = -(-scaled // least**2)
                low = 0 if a[0] >= 0 and b == (0, 0) and right[0] > 0 else -high
            case Op.MIN | Op.MAX:
                low, high = min(a[0], b[0]), max(a[1], b[1])
            case Op.ABS:
                low, high = -largest, largest
            case _:
                high = _largest_change(graph.tables[node.value].entries, largest)
                low = -high
        errors[at] = max(low, own[0] - own[1]), min(high, own[1] - own[0])
    return [max(-errors[at][0], errors[at][1]) for at in roots]


def _largest_change(entries: np.ndarray, distance: int) -> int:
    """The most that two entries differ when at most `distance` apart."""
    distance = min(distance, len(entries) - 1)
    highest = lowest = entries
    covered = 0
    while covered < distance:
        step = min(covered + 1, distance - covered)
        highest, lowest = (
            np.maximum(highest[step:], highest[:-step]),
            np.minimum(lowest[step:], lowest[:-step]),
        )
        covered += step
    return int((highest - lowest).max())
