"""Builds a graph node by node, working out ranges and sharing what is computed twice."""

# Bound here, because tracing stands in for the builtins of these names.
from builtins import max, min  # noqa: UP029
from collections.abc import Sequence

from axcgen.kernels.graph import NO_OPERAND, Graph, Node, Op, Table

_ADD, _SUB, _MUL, _DIV, _CONSTANT = map(int, (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.CONSTANT))


def product_range(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    corners = a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]
    return min(corners), max(corners)


class Builder:
    """Each method returns a node's number. A range is exact unless both operands depend on one input."""

    def __init__(self, tables: Sequence[Table] = ()) -> None:
        self.nodes: list[Node] = []
        self.tables = list(tables)
        self._known: dict[tuple[int, int, int, int], int] = {}

    def input(self, low: int, high: int) -> int:
        at = len(self.nodes)
        self.nodes.append(Node(0, NO_OPERAND, NO_OPERAND, at, low, high, 0))
        return at

    def constant(self, value: int) -> int:
        zeros = (value & -value).bit_length() - 1 if value else 63
        return self._place(Node(_CONSTANT, NO_OPERAND, NO_OPERAND, value, value, value, zeros))

    def add(self, left: int, right: int) -> int:
        a, b = self.nodes[left], self.nodes[right]
        if a.low == a.high == 0 or b.low == b.high == 0:
            return right if a.low == a.high == 0 else left
        return self._new(_ADD, left, right, 0, a.low + b.low, a.high + b.high, min(a.zeros, b.zeros))

    def sub(self, left: int, right: int) -> int:
        a, b = self.nodes[left], self.nodes[right]
        if left == right or b.low == b.high == 0:
            return self.constant(0) if left == right else left
        return self._new(_SUB, left, right, 0, a.low - b.high, a.high - b.low, min(a.zeros, b.zeros))

    def mul(self, left: int, right: int) -> int:
        if self.nodes[left].op == _CONSTANT:
            left, right = right, left
        a, b = self.nodes[left], self.nodes[right]
        if b.low == b.high == 1:
            return left
        low, high = product_range((a.low, a.high), (b.low, b.high))
        return self._new(_MUL, left, right, 0, max(low, 0) if left == right else low, high, a.zeros + b.zeros)

    def div(self, left: int, right: int) -> int:
        a, b = self.nodes[left], self.nodes[right]
        if b.low <= 0 <= b.high:
            raise ZeroDivisionError(f"its range is {b.low} to {b.high}")
        if b.low == b.high == 1 << b.zeros:
            return self.shr(left, b.zeros)
        corners = a.low // b.low, a.low // b.high, a.high // b.low, a.high // b.high
        return self._new(_DIV, left, right, 0, min(corners), max(corners), 0)

    def shl(self, left: int, bits: int) -> int:
        a = self.nodes[left]
        if bits == 0:
            return left
        if a.op == Op.SHL:
            return self.shl(a.left, a.value + bits)
        return self._new(Op.SHL, left, NO_OPERAND, bits, a.low << bits, a.high << bits, a.zeros + bits)

    def shr(self, left: int, bits: int) -> int:
        a, bits = self.nodes[left], min(bits, 63)
        if bits == 0:
            return left
        if a.op == Op.SHL:
            return self.shl(a.left, a.value - bits) if a.value >= bits else self.shr(a.left, bits - a.value)
        return self._new(
            Op.SHR, left, NO_OPERAND, bits, a.low >> bits, a.high >> bits, max(a.zeros - bits, 0)
        )

    def drop(self, left: int, bits: int) -> int:
        """Clears the low bits, which rounds down."""
        return left if bits <= self.nodes[left].zeros else self.shl(self.shr(left, bits), bits)

    def abs(self, left: int) -> int:
        a = self.nodes[left]
        if a.low >= 0:
            return left
        return self._new(Op.ABS, left, NO_OPERAND, 0, max(0, -a.high), max(-a.low, a.high), a.zeros)

    def min(self, left: int, right: int) -> int:
        a, b = self.nodes[left], self.nodes[right]
        if left == right or a.high <= b.low or b.high <= a.low:
            return left if a.high <= b.low else right
        return self._new(
            Op.MIN, left, right, 0, min(a.low, b.low), min(a.high, b.high), min(a.zeros, b.zeros)
        )

    def max(self, left: int, right: int) -> int:
        a, b = self.nodes[left], self.nodes[right]
        if left == right or a.high <= b.low or b.high <= a.low:
            return right if a.high <= b.low else left
        return self._new(
            Op.MAX, left, right, 0, max(a.low, b.low), max(a.high, b.high), min(a.zeros, b.zeros)
        )

    def clamp(self, left: int, low: int, high: int) -> int:
        return self.min(self.max(left, self.constant(low)), self.constant(high))

    def table(self, left: int, number: int) -> int:
        """An operand beyond the table takes its nearest end."""
        table = self.tables[number]
        left = self.clamp(left, table.first, table.first + len(table.entries) - 1)
        a = self.nodes[left]
        reached = table.entries[a.low - table.first : a.high - table.first + 1 : 1 << a.zeros]
        return self._new(Op.TABLE, left, NO_OPERAND, number, int(reached.min()), int(reached.max()), 0)

    def row(self, left: int, bit: int, right: int) -> int:
        a, b = self.nodes[left], self.nodes[right]
        if a.op == _CONSTANT:
            return right if a.value >> bit & 1 else self.constant(0)
        return self._new(Op.ROW, left, right, bit, min(b.low, 0), max(b.high, 0), b.zeros)

    def narrow(self, at: int, low: int, high: int) -> int:
        """Records that a node's values are known to be within a tighter range."""
        node = self.nodes[at]
        if node.op > _CONSTANT:
            step = 1 << node.zeros
            low, high = max(node.low, -(-low // step) * step), min(node.high, high // step * step)
            if low == high:
                return self.constant(low)
            self.nodes[at] = node._replace(low=low, high=high)
        return at

    def copy(self, node: Node, left: int, right: int) -> int:
        """`node`'s operation on other operands."""
        match node.op:
            case Op.CONSTANT:
                return self.constant(node.value)
            case Op.SHL | Op.SHR | Op.TABLE:
                return getattr(self, Op(node.op).name.lower())(left, node.value)
            case Op.ABS:
                return self.abs(left)
            case Op.ROW:
                return self.row(left, node.value, right)
        return getattr(self, Op(node.op).name.lower())(left, right)

    def finish(self, outputs: Sequence[int]) -> Graph:
        """Keeps the inputs and what the outputs need."""
        nodes = self.nodes
        needed = [node.op == 0 for node in nodes] + [False]
        for at in outputs:
            needed[at] = True
        for at in reversed(range(len(nodes))):
            if needed[at]:
                needed[nodes[at].left] = needed[nodes[at].right] = True
        if all(needed[:-1]):
            return Graph.of(nodes, self.tables, outputs)
        kept: list[Node] = []
        moved = {NO_OPERAND: NO_OPERAND}
        for at, node in enumerate(nodes):
            if needed[at]:
                moved[at] = len(kept)
                kept.append(Node(node.op, moved[node.left], moved[node.right], *node[3:]))
        return Graph.of(kept, self.tables, [moved[at] for at in outputs])

    def _new(self, op: int, left: int, right: int, value: int, low: int, high: int, zeros: int) -> int:
        return (
            self.constant(low) if low == high else self._place(Node(op, left, right, value, low, high, zeros))
        )

    def _place(self, node: Node) -> int:
        at = self._known.setdefault(node[:4], len(self.nodes))
        if at == len(self.nodes):
            self.nodes.append(node)
        return at
