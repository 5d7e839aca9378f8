"""A product as a sum of shifted rows, from which the lowest columns may be left out."""

from functools import lru_cache

import numpy as np

from axcgen.kernels.builder import Builder, product_range
from axcgen.kernels.graph import Op

# A cut is counted in these parts of a column: that share of the rows loses one column more.
PARTS_OF_A_COLUMN = 4
_ENUMERATED_VALUES = 1 << 12


def cut_product(builder: Builder, left: int, right: int, cut: int) -> int:
    if builder.nodes[left].op == Op.CONSTANT:
        left, right = right, left
    a, b = builder.nodes[left], builder.nodes[right]
    if a.op == Op.CONSTANT:
        return builder.mul(left, right)
    if b.op == Op.CONSTANT:
        return _by_constant(builder, left, b.value, cut)
    if cut <= PARTS_OF_A_COLUMN * (a.zeros + b.zeros):
        return builder.mul(left, right)
    rows = [(bit, -1 if a.low < 0 and bit == a.bits - 1 else 1) for bit in range(a.zeros, a.bits)]
    total = builder.constant(0)
    for (bit, sign), lost in zip(rows, _lost_bits(rows, cut), strict=True):
        if lost < b.bits:
            row = builder.shl(builder.row(left, bit, builder.shr(right, lost)), bit + lost)
            total = (builder.add if sign > 0 else builder.sub)(total, row)
    return builder.narrow(total, *_widened(product_range((a.low, a.high), (b.low, b.high)), rows, cut))


def _by_constant(builder: Builder, left: int, constant: int, cut: int) -> int:
    a = builder.nodes[left]
    rows, low, high = _constant_rows(a.low, a.high, a.zeros, a.bits, constant, cut)
    total = builder.constant(0)
    for bit, sign, lost in rows:
        row = builder.shl(builder.shr(left, lost), bit + lost)
        total = (builder.add if sign > 0 else builder.sub)(total, row)
    return builder.narrow(total, low, high)


@lru_cache(maxsize=4096)
def _constant_rows(
    low: int, high: int, zeros: int, bits: int, constant: int, cut: int
) -> tuple[list[tuple[int, int, int]], int, int]:
    """Each row's position, sign and lost bits, and the range of their sum."""
    digits = signed_digits(constant)
    rows = [
        (*digit, lost) for digit, lost in zip(digits, _lost_bits(digits, cut), strict=True) if lost < bits
    ]
    if high - low >> zeros >= _ENUMERATED_VALUES:
        return rows, *_widened(product_range((low, high), (constant, constant)), digits, cut)
    values = np.arange(low, high + 1, 1 << zeros)
    sums = sum((sign * (values >> lost << bit + lost) for bit, sign, lost in rows), 0 * values)
    return rows, int(sums.min()), int(sums.max())


def signed_digits(constant: int) -> list[tuple[int, int]]:
    """The fewest powers of two, each with a sign, that sum to `constant`; the highest first."""
    digits = []
    for bit in range(constant.bit_length() + 1):
        if constant & 1:
            digits.append((bit, 2 - (constant & 3)))
            constant -= digits[-1][1]
        constant >>= 1
    return digits[::-1]


def _lost_bits(rows: list[tuple[int, int]], cut: int) -> list[int]:
    phases = (0, 2, 1, 3)
    return [max((cut + phases[at % 4]) // PARTS_OF_A_COLUMN - bit, 0) for at, (bit, _) in enumerate(rows)]


def _widened(exact: tuple[int, int], rows: list[tuple[int, int]], cut: int) -> tuple[int, int]:
    """A row that is left out whole may be negative, so the error can have either sign."""
    error = sum((1 << lost) - 1 << bit for (bit, _), lost in zip(rows, _lost_bits(rows, cut), strict=True))
    return exact[0] - error, exact[1] + error
