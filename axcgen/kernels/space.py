"""The genes of a kernel: how many bits each group of like inputs and operators drops."""

import bisect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from axcgen import storage
from axcgen.kernels.approximations import Approximator
from axcgen.kernels.design import KernelDesign
from axcgen.kernels.graph import Op
from axcgen.kernels.products import PARTS_OF_A_COLUMN

_PARTS = PARTS_OF_A_COLUMN
_NEVER = -1000
# The first population drops about equally harmful bits everywhere. These say by how many bits the inputs
# and the operators' results drop more than the products' columns do.
_INPUT_OFFSETS = (_NEVER, -1, 0)
_RESULT_OFFSETS = (_NEVER, -1, 1)


@dataclass(frozen=True)
class Group:
    """Nodes of one kind whose errors reach the outputs equally magnified. They share a gene."""

    label: str
    role: str  # "input", "result", or a product's "columns"
    gain_bits: int
    members: list[int]
    most_bits: int

    @property
    def steps(self) -> int:
        """A gene counts in parts of a bit: that share of the members drops one bit more."""
        return _PARTS if self.role == "columns" else min(_PARTS, len(self.members))


class KernelSpace:
    """The last gene says whether constants cancel the bias. The paper's method only drops bits."""

    def __init__(
        self, approximator: Approximator, paper: bool, within_reach: Callable[[KernelDesign], bool]
    ) -> None:
        self._approximator, self._within_reach = approximator, within_reach
        self._groups = [each for each in _groups(approximator) if not (paper and each.role == "columns")]
        self.upper = np.array([*(each.most_bits * each.steps for each in self._groups), not paper], np.int64)

    def design(self, genes: np.ndarray) -> KernelDesign:
        if not genes[:-1].any():
            return self._approximator.exact
        drops: dict[int, int] = {}
        cuts: dict[int, int] = {}
        for group, gene in zip(self._groups, genes.tolist(), strict=False):
            if group.role == "columns":
                cuts |= dict.fromkeys(group.members, gene)
            else:
                drops |= {
                    at: (gene + turn % group.steps) // group.steps for turn, at in enumerate(group.members)
                }
        return self._approximator.design(drops, cuts, unbiased=bool(genes[-1]), summary=self._summary(genes))

    def identity(self, design: KernelDesign) -> str:
        return storage.digest((design.graph.rows, design.graph.outputs))

    def uniform(self, bits: int) -> np.ndarray:
        """The genes that drop the same bits from every input, and nothing else."""
        genes = [bits * each.steps * (each.role == "input") for each in self._groups]
        return np.minimum([*genes, 0], self.upper)

    def first_population(self, size: int, rng: np.random.Generator) -> np.ndarray:
        widest = max((each.most_bits for each in self._groups if each.role == "input"), default=0)
        rows = [self.uniform(bits) for bits in range(self._first_beyond(range(widest + 1), self.uniform) + 1)]
        has_columns = any(each.role == "columns" for each in self._groups)
        for offsets in itertools.product(_INPUT_OFFSETS if has_columns else [0], _RESULT_OFFSETS):
            rows += self._ladder(*offsets)
        seeds = np.unique(rows, axis=0)
        neighbours = seeds[rng.integers(len(seeds), size=max(size - len(seeds), 0))]
        return np.concatenate(
            [seeds, (neighbours + rng.integers(-1, 2, neighbours.shape)).clip(0, self.upper)]
        )

    def _ladder(self, input_offset: int, result_offset: int) -> list[np.ndarray]:
        """The last few designs within the search's reach, as the harm allowed to each node grows."""
        offsets = {"input": input_offset, "result": result_offset, "columns": 0}

        def genes_at(level: int) -> np.ndarray:
            genes = [
                (level + _PARTS * (offsets[each.role] - each.gain_bits)) * each.steps // _PARTS
                for each in self._groups
            ]
            return np.clip([*genes, 1], 0, self.upper)

        lowest = min((each.gain_bits for each in self._groups), default=0) - 1
        highest = max((each.gain_bits + each.most_bits for each in self._groups), default=0)
        levels = range(_PARTS * lowest, _PARTS * highest + 1)
        beyond = self._first_beyond(levels, genes_at)
        return [genes_at(level) for level in levels[max(beyond - _PARTS, 0) : beyond]]

    def _first_beyond(self, settings: range, genes_of: Callable[[int], np.ndarray]) -> int:
        return bisect.bisect(
            settings, False, key=lambda each: not self._within_reach(self.design(genes_of(each)))
        )

    def _summary(self, genes: np.ndarray) -> str:
        """Such as "a 2, b 1.5, mul columns 6 to 7.25, unbiased"."""
        dropped: dict[str, list[float]] = {}
        for group, gene in zip(self._groups, genes.tolist(), strict=False):
            dropped.setdefault(group.label, []).append(round(gene / group.steps, 2))
        words = [
            f"{label} {min(bits):g}" + (f" to {max(bits):g}" if min(bits) < max(bits) else "")
            for label, bits in dropped.items()
            if any(bits)
        ]
        return "drops " + ", ".join(words) + "; unbiased" * int(genes[-1])


def _groups(approximator: Approximator) -> list[Group]:
    trace = approximator.trace
    members: dict[tuple[str, str, int], list[int]] = {}
    for at, (node, gain) in enumerate(zip(trace.graph.nodes, _gains(approximator), strict=True)):
        if node.op == Op.CONSTANT or gain == 0:
            continue
        gain_bits, name = round(math.log2(gain)), Op(node.op).name.lower()
        if node.op == Op.INPUT:
            members.setdefault((trace.signature.input_parameters[at].name, "input", gain_bits), []).append(at)
        elif at in approximator.ends or node.op not in (Op.ADD, Op.SUB, Op.SHL, Op.MUL):
            members.setdefault((name, "result", gain_bits), []).append(at)
        if node.op == Op.MUL:
            members.setdefault(("mul columns", "columns", gain_bits), []).append(at)
    return [
        Group(*key, nodes, max(trace.graph.nodes[at].bits for at in nodes)) for key, nodes in members.items()
    ]


def _gains(approximator: Approximator) -> list[float]:
    """By how much, typically, a small error in each node changes the output that it changes most."""
    graph, values = approximator.trace.graph, approximator.typical_values

    def typical(samples: np.ndarray) -> float:
        return float(np.sqrt(np.mean(np.square(samples, dtype=np.float64)))) or 2.0**-8

    gains = [0.0] * len(graph.nodes)
    for at in graph.outputs.tolist():
        gains[at] = 1.0
    for at, node in reversed(list(enumerate(graph.nodes))):
        slopes = [1.0, 1.0]
        match node.op:
            case Op.MUL:
                slopes = [typical(values[node.right]), typical(values[node.left])]
            case Op.DIV:
                slopes = [typical(1 / values[node.right]), typical(values[at] / values[node.right])]
            case Op.SHL | Op.SHR:
                slopes = [2.0 ** (node.value if node.op == Op.SHL else -node.value)]
            case Op.TABLE:
                entries = graph.tables[node.value].entries
                slopes = [float(np.abs(np.diff(entries.astype(np.float64))).mean())]
        for operand, slope in zip(node.operands, slopes, strict=False):
            gains[operand] = max(gains[operand], min(gains[at] * slope, 2.0**64))
    return gains
