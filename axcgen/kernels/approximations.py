"""Rewrites a traced kernel with bits dropped at its inputs and operators."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from axcgen.kernels.builder import Builder
from axcgen.kernels.declaration import Trace
from axcgen.kernels.design import KernelDesign
from axcgen.kernels.graph import NO_OPERAND, Node, Op, type_range
from axcgen.kernels.products import cut_product
from axcgen.kernels.reference import compute, evaluate

_SUMS = (Op.ADD, Op.SUB, Op.SHL)


class Approximator:
    """`codes` are typical inputs. On them, the mean of an error is measured in order to cancel it."""

    def __init__(self, trace: Trace, codes: np.ndarray | None = None) -> None:
        self.trace = trace
        self._codes = codes

    @cached_property
    def exact(self) -> KernelDesign:
        return self.design({}, {}, unbiased=False, summary="exact")

    @cached_property
    def typical_values(self) -> list[Any]:
        assert self._codes is not None
        graph = self.trace.graph
        return evaluate(graph, np.ascontiguousarray(self._codes.T), range(len(graph.nodes)))

    @cached_property
    def ends(self) -> frozenset[int]:
        """The nodes whose value is needed whole: it is an output, or not merely added to others."""
        graph = self.trace.graph
        read = {at for node in graph.nodes if node.op not in _SUMS for at in node.operands}
        return frozenset(read | self._outputs)

    @cached_property
    def _outputs(self) -> frozenset[int]:
        return frozenset(self.trace.graph.outputs.tolist())

    def design(
        self, drops: Mapping[int, int], cuts: Mapping[int, int], *, unbiased: bool, summary: str
    ) -> KernelDesign:
        """`drops` are low bits of nodes' results and `cuts` low columns of products, both by node."""
        graph = self.trace.graph
        builder = Builder(graph.tables)
        for node in graph.nodes[: graph.input_count]:
            builder.input(node.low, node.high)
        values: list[Any] = self.typical_values[: graph.input_count] if unbiased else []

        def mean_error(at: int, copy: int) -> float:
            for node in builder.nodes[len(values) : copy + 1]:
                operands = (values[each] if each >= 0 else None for each in (node.left, node.right))
                values.append(compute(node, graph.tables, *operands))
            return float(np.mean(self.typical_values[at] - values[copy]))

        copies = {NO_OPERAND: NO_OPERAND}
        for at, node in enumerate(graph.nodes):
            copy = at if node.op == Op.INPUT else self._copy(builder, node, copies, cuts.get(at, 0))
            bits = drops.get(at, 0)
            zeros = builder.nodes[copy].zeros
            if unbiased and at in self.ends and node.op in (*_SUMS, Op.MUL) and zeros < node.bits:
                # A sum takes a constant almost for nothing. An output's cleared bits hold the rest of it.
                spare = (1 << max(bits, zeros)) - 1 if at in self._outputs else 0
                bias = round((mean_error(at, builder.drop(copy, bits)) - spare / 2) / (1 << zeros)) << zeros
                copy = builder.add(copy, builder.constant(bias))
            copies[at] = builder.drop(copy, bits) if bits < node.bits else builder.constant(0)
        outputs = []
        for at in graph.outputs.tolist():
            # Every design of a kernel answers in the same word.
            node, copy = graph.nodes[at], copies[at]
            low, high = type_range(node.bits, node.low < 0)
            step = 1 << min(builder.nodes[copy].zeros, node.bits - 1)
            copy = builder.clamp(copy, low, high + 1 - step)
            if unbiased:
                copy = builder.add(copy, builder.constant(min(max(round(mean_error(at, copy)), 0), step - 1)))
            outputs.append(copy)
        types = [(graph.nodes[at].bits, graph.nodes[at].low < 0) for at in graph.outputs.tolist()]
        return KernelDesign(
            signature=self.trace.signature,
            graph=builder.finish(outputs),
            output_types=np.array(types, np.int64),
            summary=summary,
        )

    def _copy(self, builder: Builder, node: Node, copies: dict[int, int], cut: int) -> int:
        left, right = copies[node.left], copies[node.right]
        if node.op == Op.MUL:
            return cut_product(builder, left, right, cut)
        if node.op == Op.DIV:
            # The circuit divides by positive numbers, and no error may take the divisor to zero.
            if self.trace.graph.nodes[node.right].high < 0:
                left, right = (builder.sub(builder.constant(0), each) for each in (left, right))
            right = builder.max(right, builder.constant(1))
        return builder.copy(node, left, right)
