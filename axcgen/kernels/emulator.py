"""The compiled emulator. It runs each node on a block of samples, in a loop that vectorises.

Nodes share rows of one small array, so that a block's values stay in the cache.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from axcgen.kernels.graph import Graph, Op

BLOCK = 256
# A float64 quotient, rounded down, is exact for operands below 2^53, and unlike an integer one it vectorises.
_FLOAT_DIV = 100
_FLOAT_EXACT_BITS = 52


class Program(NamedTuple):
    steps: np.ndarray  # op, target row, left row, right row, value; an input has its range as left, right
    entries: np.ndarray  # all tables, end to end
    results: np.ndarray  # the rows that end up holding the roots
    row_count: int


def compile_graph(graph: Graph, roots: Sequence[int]) -> Program:
    nodes, cone = graph.nodes, graph.cone(roots)
    last_reader = {operand: at for at in cone for operand in nodes[at][1:3]} | dict.fromkeys(roots, -1)
    table_starts = np.cumsum([0, *(len(table.entries) for table in graph.tables)]).tolist()
    rows: dict[int, int] = {}
    free: list[int] = []
    unused = itertools.count()
    steps = []

    def emit(at: int, op: int, left: int, right: int, value: int) -> None:
        rows[at] = free.pop() if free else next(unused)
        steps.append((op, rows[at], left, right, value))

    def row_of(at: int) -> int:
        # An input or a constant takes a row only when it is first read.
        if at not in rows:
            emit(at, nodes[at].op, nodes[at].low, nodes[at].high, nodes[at].value)
        return rows[at]

    for at in cone:
        op, left, right, value = nodes[at][:4]
        if left < 0:
            continue
        right = left if right < 0 else right
        if op == Op.TABLE:
            value = table_starts[value] - graph.tables[value].first
        elif op == Op.DIV and max(nodes[left].bits, nodes[right].bits) <= _FLOAT_EXACT_BITS:
            op = _FLOAT_DIV
        emit(at, op, row_of(left), row_of(right), value)
        free += [rows[operand] for operand in {left, right} if last_reader[operand] == at]
    results = np.array([row_of(at) for at in roots], np.int64)
    entries = np.concatenate([np.zeros(0, np.int64), *(table.entries for table in graph.tables)])
    return Program(np.array(steps, np.int64), entries, results, max(rows.values()) + 1)


@numba.njit(cache=True, nogil=True)
def run(program: Program, codes: np.ndarray) -> np.ndarray:
    """Samples x roots, for `codes` of samples x inputs."""
    results = np.empty((len(codes), len(program.results)), np.int64)
    rows = np.zeros((program.row_count, BLOCK), np.int64)
    for start in range(0, len(codes), BLOCK):
        block = codes[start : start + BLOCK]
        _run_block(program, rows, block, 0)
        for root, row in enumerate(program.results):
            for i in range(len(block)):
                results[start + i, root] = rows[row, i]
    return results


@numba.njit(cache=True, nogil=True)
def tally(
    program: Program, blocks: int, seed: int, thresholds: np.ndarray, allowed: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """Runs on uniform random inputs. The last roots are conditions, each with a row of `allowed`.

    Of the samples in which every condition's magnitude is in its range, gives their number, and for each
    other root how many magnitudes are at most each threshold, and the sums of magnitudes and of values.
    """
    count = len(program.results) - len(allowed)
    at_most = np.zeros((count, len(thresholds)), np.int64)
    sums = np.zeros((count, 2))
    rows = np.zeros((program.row_count, BLOCK), np.int64)
    no_codes = np.zeros((0, 0), np.int64)
    keep = np.ones(BLOCK, np.int64)
    magnitudes = np.empty(BLOCK, np.int64)
    kept = 0
    for block in range(blocks):
        _run_block(program, rows, no_codes, seed + block * BLOCK * len(program.steps))
        keep[:] = 1
        for condition in range(len(allowed)):
            values = rows[program.results[count + condition]]
            for i in range(BLOCK):
                keep[i] &= (abs(values[i]) >= allowed[condition, 0]) & (
                    abs(values[i]) <= allowed[condition, 1]
                )
        rejected = BLOCK - keep.sum()
        kept += BLOCK - rejected
        for root in range(count):
            values = rows[program.results[root]]
            # In two parts, since a block's sum of 62-bit values would overflow.
            high = low = high_signed = low_signed = 0
            for i in range(BLOCK):
                value = values[i] & -keep[i]
                magnitudes[i] = abs(value)
                high += abs(value) >> 32
                low += abs(value) & 0xFFFF_FFFF
                high_signed += value >> 32
                low_signed += value & 0xFFFF_FFFF
            sums[root, 0] += high * 2.0**32 + low
            sums[root, 1] += high_signed * 2.0**32 + low_signed
            for column, threshold in enumerate(thresholds):
                within = 0
                for i in range(BLOCK):
                    within += magnitudes[i] <= threshold
                at_most[root, column] += within - rejected
    return kept, at_most, sums


@numba.njit(cache=True, nogil=True, inline="always")
def _random_bits(counter: int) -> int:
    """SplitMix64's output at this position, less one bit. With no state to carry, it vectorises."""
    z = np.uint64(counter) * np.uint64(0x9E37_79B9_7F4A_7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58_476D_1CE4_E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D0_49BB_1331_11EB)
    return np.int64((z ^ z >> np.uint64(31)) >> np.uint64(1))  # type: ignore[return-value]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _run_block(program: Program, rows: np.ndarray, codes: np.ndarray, counter: int) -> None:
    """Without `codes`, inputs are drawn from the random stream at `counter`."""
    count = len(codes) if len(codes) else BLOCK
    steps, entries = program.steps, program.entries
    for step in range(len(steps)):
        op, left, right, value = steps[step, 0], steps[step, 2], steps[step, 3], steps[step, 4]
        out = rows[steps[step, 1]]
        if op == Op.CONSTANT:
            for i in range(count):
                out[i] = value
            continue
        if op == Op.INPUT:
            span, first = right - left + 1, counter + step * BLOCK
            if len(codes):
                for i in range(count):
                    out[i] = codes[i, value]
            elif span & span - 1 == 0:
                for i in range(count):
                    out[i] = left + (_random_bits(first + i) & span - 1)
            else:
                for i in range(count):
                    out[i] = left + min(int(_random_bits(first + i) * 2.0**-63 * span), span - 1)
            continue
        a, b = rows[left], rows[right]
        if op == Op.ADD:
            for i in range(count):
                out[i] = a[i] + b[i]
        elif op == Op.SUB:
            for i in range(count):
                out[i] = a[i] - b[i]
        elif op == Op.MUL:
            for i in range(count):
                out[i] = a[i] * b[i]
        elif op == Op.SHL:
            for i in range(count):
                out[i] = a[i] << value
        elif op == Op.SHR:
            for i in range(count):
                out[i] = a[i] >> value
        elif op == Op.ROW:
            for i in range(count):
                out[i] = -(a[i] >> value & 1) & b[i]
        elif op == _FLOAT_DIV:
            for i in range(count):
                out[i] = np.floor(a[i] / b[i])
        elif op == Op.DIV:
            for i in range(count):
                out[i] = a[i] // b[i]
        elif op == Op.ABS:
            for i in range(count):
                out[i] = abs(a[i])
        elif op == Op.MIN:
            for i in range(count):
                out[i] = min(a[i], b[i])
        elif op == Op.MAX:
            for i in range(count):
                out[i] = max(a[i], b[i])
        else:
            for i in range(count):
                out[i] = entries[a[i] + value]
