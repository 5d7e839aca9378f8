"""A tree's logic: from its comparators' bits to the numbers at the leaf that they lead to."""

from collections.abc import Mapping

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Value

from axcgen.forests.circuit.wires import Bounded, named
from axcgen.forests.design import LEAF


def add_tree(
    m: Module,
    name: str,
    test: np.ndarray,
    link: np.ndarray,
    outcomes: Mapping[int, Value],
    leaves: np.ndarray,
) -> list[Bounded]:
    """One result for each column of `leaves`, which holds unsigned numbers, a row a leaf.

    `test` and `link` are this tree's alone, with its root as node 0.
    """
    most = leaves.max(axis=0).tolist()
    planes = [
        (leaves[:, column] >> bit & 1).astype(bool).tobytes()
        for column, highest in enumerate(most)
        for bit in range(highest.bit_length())
    ]
    # Bits that agree at every leaf are one wire.
    distinct = [plane for plane in dict.fromkeys(planes) if any(plane)]
    wires = {bytes(len(leaves)): Const(0, 1)}
    if distinct:
        table = np.frombuffer(b"".join(distinct), bool).reshape(len(distinct), -1).T
        wires |= zip(distinct, _look_up(m, name, test, link, outcomes, table), strict=True)
    bits = (wires[plane] for plane in planes)
    results = []
    for column, highest in enumerate(most):
        value = Cat([next(bits) for _ in range(highest.bit_length())])
        results.append(Bounded(named(m, f"{name}_vote_{column}", value) if highest else Const(0, 1), highest))
    return results


def _look_up(
    m: Module, name: str, test: np.ndarray, link: np.ndarray, outcomes: Mapping[int, Value], table: np.ndarray
) -> list[Value]:
    """The row of `table`, leaves x bits, for the leaf that is reached, by the cheapest of three ways."""
    rows, row_of_leaf, counts = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    code_bits = (len(rows) - 1).bit_length()
    # Rough LUT counts. A multiplexer bit is needed only where the leaves below it differ.
    direct = _differing_bits(test, link, _as_numbers(table)) / 3
    codes = np.argsort(np.argsort(-counts, kind="stable"))
    coded = _differing_bits(test, link, codes[row_of_leaf].tolist()) / 3 + table.shape[1] * max(
        1, len(rows) / 40
    )
    one_hot = len(table) * 1.1 + int(table.sum()) / 6
    if direct <= min(coded, one_hot):
        return list(_select(m, name, test, link, outcomes, _as_numbers(table), table.shape[1]))
    if coded <= one_hot:
        code = _select(m, name, test, link, outcomes, codes[row_of_leaf].tolist(), code_bits)
        reached = [named(m, f"{name}_answer_{at}", code == at) for at in codes.tolist()]
    else:
        reached, rows = _reached_leaves(m, name, test, link, outcomes), table
    return [
        named(m, f"{name}_bit_{at}", Cat([reached[row] for row in np.flatnonzero(plane)]).any())
        for at, plane in enumerate(rows.T)
    ]


def _as_numbers(table: np.ndarray) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(table, 1, "little")]


def _differing_bits(test: np.ndarray, link: np.ndarray, numbers: list[int]) -> int:
    ones, zeros, leaves, total = [0] * len(test), [0] * len(test), reversed(numbers), 0
    for node, right in reversed(list(enumerate(link.tolist()))):
        if test[node] == LEAF:
            ones[node] = next(leaves)
            zeros[node] = ~ones[node]
        else:
            ones[node], zeros[node] = ones[node + 1] | ones[right], zeros[node + 1] | zeros[right]
            total += (ones[node] & zeros[node]).bit_count()
    return total


def _select(
    m: Module,
    name: str,
    test: np.ndarray,
    link: np.ndarray,
    outcomes: Mapping[int, Value],
    numbers: list[int],
    bits: int,
) -> Value:
    """A tree of multiplexers with `numbers` at its leaves."""
    values: dict[int, Value] = {}
    leaves = reversed(numbers)
    for node in reversed(range(len(test))):
        if test[node] == LEAF:
            values[node] = Const(next(leaves), bits)
        else:
            choice = Mux(outcomes[test[node]], values[link[node]], values[node + 1])
            values[node] = named(m, f"{name}_node_{node}", choice)
    return values[0]


def _reached_leaves(
    m: Module, name: str, test: np.ndarray, link: np.ndarray, outcomes: Mapping[int, Value]
) -> list[Value]:
    """A bit for each leaf, high for the one that the row reaches."""
    reached: dict[int, Value] = {0: Const(1, 1)}
    for node in np.flatnonzero(test != LEAF).tolist():
        right = named(m, f"{name}_reaches_{link[node]}", reached[node] & outcomes[test[node]])
        left = named(m, f"{name}_reaches_{node + 1}", reached[node] & ~outcomes[test[node]])
        reached[link[node]], reached[node + 1] = right, left
    return [reached[node] for node in np.flatnonzero(test == LEAF).tolist()]
