"""A kernel as a flat list of integer operations, each with the range of its values."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from axcgen.data.samples import Features, Samples
from axcgen.errors import InputError
from axcgen.storage import stored

NO_OPERAND = -1


class Op(IntEnum):
    """The numbers are part of the run folder's format."""

    INPUT = 0  # input number `value`
    CONSTANT = 1
    ADD = 2
    SUB = 3
    MUL = 4
    DIV = 5  # rounds down, as Python's //
    SHL = 6  # by `value` bits
    SHR = 7
    ABS = 8
    MIN = 9
    MAX = 10
    TABLE = 11  # table number `value`
    ROW = 12  # a partial product: `right` where bit `value` of `left` is set, else 0


class Node(NamedTuple):
    """`left` and `right` are earlier nodes. Every value is within `low` to `high` and ends in `zeros` 0s."""

    op: int
    left: int
    right: int
    value: int
    low: int
    high: int
    zeros: int

    @property
    def operands(self) -> tuple[int, ...]:
        return () if self.left < 0 else (self.left,) if self.right < 0 else (self.left, self.right)

    @property
    def bits(self) -> int:
        return bits_for(self.low, self.high)


def bits_for(low: int, high: int) -> int:
    """The width that holds a range, in two's complement if `low` is negative."""
    return max(high, ~low, 0).bit_length() + 1 if low < 0 else max(1, high.bit_length())


def type_range(bits: int, signed: bool) -> tuple[int, int]:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


@stored("kernel.table")
@dataclass(frozen=True, eq=False)
class Table:
    """`entries[0]` is the result for the operand `first`."""

    first: int
    entries: np.ndarray


@stored("kernel.parameter")
@dataclass(frozen=True, kw_only=True)
class Parameter:
    """An argument of the kernel. Its elements are the graph's inputs, in row order."""

    name: str = ""
    bits: int
    signed: bool
    shape: tuple[int, ...]

    @property
    def low(self) -> int:
        return type_range(self.bits, self.signed)[0]

    @property
    def high(self) -> int:
        return type_range(self.bits, self.signed)[1]


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    indices = [str(at) for at in range(shape[0])] if shape else []
    for size in shape[1:]:
        indices = [f"{head},{at}" for head in indices for at in range(size)]
    return [f"{name}[{index}]" for index in indices] if shape else [name]


@stored("kernel.graph")
@dataclass(frozen=True, kw_only=True, eq=False)
class Graph:
    """The inputs come first, in order, whether or not they are used."""

    rows: np.ndarray  # nodes x the fields of `Node`
    tables: tuple[Table, ...]
    outputs: np.ndarray

    @classmethod
    def of(cls, nodes: list[Node], tables: Sequence[Table], outputs: Sequence[int]) -> "Graph":
        rows = np.fromiter(chain.from_iterable(nodes), np.int64).reshape(-1, len(Node._fields))
        graph = cls(rows=rows, tables=tuple(tables), outputs=np.array(outputs, np.int64))
        vars(graph)["nodes"] = nodes
        return graph

    @cached_property
    def nodes(self) -> list[Node]:
        return list(map(Node._make, self.rows.tolist()))

    @cached_property
    def input_count(self) -> int:
        return int((self.rows[:, 0] == Op.INPUT).sum())

    @property
    def operator_count(self) -> int:
        return int((self.rows[:, 0] > Op.CONSTANT).sum())

    def cone(self, roots: Iterable[int]) -> list[int]:
        """The nodes that `roots` are computed from, themselves included, in order."""
        nodes, seen, waiting = self.nodes, {NO_OPERAND}, list(roots)
        while waiting:
            at = waiting.pop()
            if at not in seen:
                seen.add(at)
                waiting += nodes[at][1:3]
        return sorted(seen)[1:]

    def support(self, roots: Iterable[int]) -> list[int]:
        return [at for at in self.cone(roots) if at < self.input_count]


@stored("kernel.signature")
@dataclass(frozen=True, kw_only=True)
class Signature:
    """What a kernel takes and what its outputs are called."""

    parameters: tuple[Parameter, ...]
    output_names: tuple[str, ...]

    @cached_property
    def input_names(self) -> list[str]:
        return [name for each in self.parameters for name in element_names(each.name, each.shape)]

    @cached_property
    def input_parameters(self) -> list[Parameter]:
        return [each for each in self.parameters for _ in range(int(np.prod(each.shape)))]

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array([(each.low, each.high) for each in self.input_parameters]).T
        return low, high

    @property
    def features(self) -> Features:
        # Array elements have no agreed spelling, so a header can't be required to match theirs.
        named = not any(each.shape for each in self.parameters)
        return Features(len(self.input_names), tuple(self.input_names) if named else None)

    def uniform_codes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(*self.limits, (count, len(self.input_names)), endpoint=True)

    def encode(self, samples: Samples) -> np.ndarray:
        """Samples x inputs as int64. Values out of range saturate."""
        values, names = samples.values.reshape(len(samples), -1), self.input_names
        if values.shape[1] != len(names):
            raise InputError(f"the kernel takes {len(names)} inputs, but the data has {values.shape[1]}")
        for at, texts in samples.categories.items():
            raise InputError(f"column {at + 1} must hold numbers, but has the text {texts[0]!r}")
        if samples.names is not None and sorted(samples.names) == sorted(names):
            column_of = {name: at for at, name in enumerate(samples.names)}
            values = values[:, [column_of[name] for name in names]]
        if values.dtype.kind == "f":
            for row, at in np.argwhere(values != np.rint(values))[:1]:
                raise InputError(f"{names[at]} takes whole numbers, not {values[row, at]} (sample {row + 1})")
        codes = np.clip(values, *self.limits)
        if outside := np.count_nonzero(codes != values):
            logging.getLogger("axcgen").warning(
                f"{outside} values are outside their input's range and saturate"
            )
        return codes.astype(np.int64)
