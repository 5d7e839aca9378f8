"""The plain emulator: one NumPy call for each node."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from axcgen.kernels.graph import NO_OPERAND, Graph, Node, Op, Table

_UFUNCS: dict[int, np.ufunc] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.floor_divide,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
}


def compute(node: Node, tables: Sequence[Table], left: Any, right: Any) -> Any:
    if node.op in _UFUNCS:
        return _UFUNCS[node.op](left, right)
    match node.op:
        case Op.SHL:
            return left << node.value
        case Op.SHR:
            return left >> node.value
        case Op.ABS:
            return np.abs(left)
        case Op.ROW:
            return (left >> node.value & 1) * right
        case Op.TABLE:
            return tables[node.value].entries.take(left - tables[node.value].first, mode="clip")
    return np.int64(node.value)


def evaluate(graph: Graph, inputs: Mapping[int, Any] | np.ndarray, roots: Sequence[int]) -> list[Any]:
    """The values of `roots`. `inputs[i]` is an int64 array for input i; the arrays broadcast."""
    cone = graph.cone(roots)
    last_reader = {operand: at for at in cone for operand in graph.nodes[at].operands}
    last_reader |= dict.fromkeys(roots, NO_OPERAND)
    values: dict[int, Any] = {NO_OPERAND: None}
    for at in cone:
        node = graph.nodes[at]
        if node.op == Op.INPUT:
            values[at] = inputs[at]
            continue
        values[at] = compute(node, graph.tables, values[node.left], values[node.right])
        for operand in {node.left, node.right}:
            if last_reader.get(operand) == at:
                del values[operand]
    return [values[at] for at in roots]
