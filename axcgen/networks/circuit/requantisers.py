"""Circuits from a sum to its int8 code.

Every rounding rule is a staircase that never falls. Both circuits are derived from where its steps
are, as the emulator's own function gives them, so neither knows any rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from amaranth.hdl import Cat, Const, Mux, Shape, Signal, Value, signed

from axcgen.networks.circuit.pipeline import CODE, Pipeline, balanced_sum, shape_of
from axcgen.networks.requantisation import Staircases

# Each nudge costs a comparator. Past this many, and one for each function, the steps are searched.
_FEW_NUDGES = 32


@dataclass(frozen=True, kw_only=True, eq=False)
class StepSearch:
    """A binary search among the steps, with a comparator for each bit of the code. Any staircase fits."""

    interval: ClassVar[int] = 1  # cycles from one sum to the next, at least

    steps: np.ndarray  # functions x (a power of two, less one)
    low: int
    shape: Shape

    @classmethod
    def of(cls, stairs: Staircases) -> "StepSearch":
        steps = stairs.steps().T
        never = int(stairs.highest.max()) + 1
        spare = (1 << steps.shape[1].bit_length()) - 1 - steps.shape[1]
        padded = np.pad(steps, [(0, 0), (0, spare)], constant_values=never)
        return cls(steps=padded, low=stairs.code_range[0], shape=shape_of(stairs.lowest, never))

    @property
    def latency(self) -> int:
        return self.steps.shape[1].bit_length() + 1

    @property
    def table_bits(self) -> int:
        return self.steps.size * self.shape.width

    def build(self, pipe: Pipeline, valid: Value, total: Value, function: Value) -> Value:
        levels = self.latency - 1
        # The function's index, then the bits of the code found so far.
        path = function if len(self.steps) > 1 else Cat()
        for level in range(levels):
            apart = 1 << levels - level
            middles = self.steps[:, apart // 2 - 1 :: apart].ravel().tolist()
            step = pipe.read(f"steps_{level}", middles, self.shape, path)
            total = pipe.register("searched", total, self.shape)
            path = Cat(total >= step, pipe.register("path", path) if len(path) else Cat())
        return pipe.register("code", path[:levels] + self.low, CODE)


@dataclass(frozen=True, kw_only=True, eq=False)
class SerialScale:
    """`clip((sum * factor + offset) >> shift)`, taking the factor a few bits a cycle.

    Negative sums have an offset of their own, since ties round away from zero. A float32 product
    moves a few steps off any line: the sums there are recognised and nudged.
    """

    factors: np.ndarray
    offsets: np.ndarray  # [sum < 0, function]
    nudges: np.ndarray  # rows of a function, a sum, and the 1 or -1 to add to it first
    shift: int
    code_range: tuple[int, int]
    shape: Shape  # of a sum
    interval: int  # the cycles that one product takes

    @classmethod
    def fit(cls, stairs: Staircases, ratios: np.ndarray, cycles: int) -> "SerialScale | None":
        """The one with the fewest nudges, then the shortest factors, that equals the staircases."""
        line = min(_lines(stairs, ratios), key=lambda line: len(line[-1]), default=None)
        if line is None or len(line[-1]) > _FEW_NUDGES + len(ratios):
            return None
        shift, factors, offsets, nudges = line
        bits = shape_of(factors).width
        digit = -(-bits // min(cycles, bits))
        return cls(
            factors=factors,
            offsets=offsets,
            nudges=nudges,
            shift=shift,
            code_range=stairs.code_range,
            shape=shape_of(stairs.lowest - 1, stairs.highest + 1, -1),
            # Bits are shifted out between the digits, and none of the code's may be.
            interval=-(-bits // digit) if bits <= shift + 1 else 1,
        )

    @property
    def latency(self) -> int:
        return self.interval + 3

    @property
    def table_bits(self) -> int:
        return sum(len(column) * shape_of(column).width for column in (self.factors, *self.offsets))

    def build(self, pipe: Pipeline, valid: Value, total: Value, function: Value) -> Value:
        digit_bits = -(-shape_of(self.factors).width // self.interval)
        factor = pipe.read_column("factors", self.factors, function)
        offset = pipe.read_column("offsets", self.offsets[0], function)
        nudge = pipe.register("nudge", self._nudge(total, function)) if len(self.nudges) else 0
        total = pipe.register("scaled", total, self.shape)
        if (self.offsets[0] != self.offsets[1]).any():
            offset = Mux(total < 0, pipe.read_column("negative_offsets", self.offsets[1], function), offset)

        load = pipe.delay("load", valid, 1)
        total = pipe.register("multiplicand", total + nudge, self.shape, when=load)
        offset = pipe.register("offset", offset)
        digits = Signal(digit_bits * self.interval, reset_less=True)
        pipe.update(digits, Mux(load, factor, digits >> digit_bits))

        partial = Signal(signed(max(len(offset) + 1, len(total) + digit_bits + 1) + 1), reset_less=True)
        so_far = Mux(pipe.delay("first_digit", load, 1), offset, partial.shift_right(digit_bits))
        rows = [Mux(digits[bit], total, Const(0, self.shape)).shift_left(bit) for bit in range(digit_bits)]
        pipe.update(partial, balanced_sum([so_far, *rows]))

        low, high = self.code_range
        code = partial.shift_right(self.shift - digit_bits * (self.interval - 1))
        return pipe.register("code", Mux(code < low, low, Mux(code > high, high, code)), CODE)

    def _nudge(self, total: Value, function: Value) -> Value:
        hits: dict[int, list[Value]] = {1: [], -1: []}
        for index, value, direction in self.nudges.tolist():
            hits[direction].append((function == index) & (total == value))
        return Cat(hits[1]).any() - Cat(hits[-1]).any()


def _lines(
    stairs: Staircases, ratios: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Shifts, with factors, offsets and nudges, that reproduce the staircases, until one has no nudge.

    A line rises with the sum too, so it is enough that it agrees at both ends of every tread.
    """
    low, high = stairs.code_range
    steps = stairs.steps()
    ends = np.stack([stairs.lowest, stairs.highest, 0 * stairs.lowest - 1, 0 * stairs.lowest])
    sums = np.concatenate([steps, steps - 1, ends]).clip(stairs.lowest, stairs.highest)
    codes = stairs.codes_of(sums).astype(np.int64)
    ratios = np.where(codes.min(0) == codes.max(0), 0, ratios)
    sides = np.stack([sums >= 0, sums < 0])
    # Shifts stop where int64 would overflow.
    reach = ((np.abs(sums) + 1) * ratios).max() + np.abs(sums).max() / 2**20 + 512
    unbounded = 1 << 62
    for shift in range(60 - int(np.log2(reach))):
        factors = np.rint(np.ldexp(ratios, shift)).astype(np.int64)
        wanted = (codes << shift) - sums * factors
        least = np.where(sides & (codes > low), wanted, -unbounded).max(1)
        most = np.where(sides & (codes < high), wanted + (1 << shift) - 1, unbounded).min(1)
        # One offset serves both signs where it can.
        shared = np.clip(0, least.max(0), most.min(0))
        offsets = np.where(least <= most, np.clip(shared, least, most), least // 2 + most // 2)
        scaled = sums * factors + np.where(sums < 0, offsets[1], offsets[0])
        directions = np.sign(codes - (scaled >> shift).clip(low, high))
        if np.array_equal((scaled + directions * factors >> shift).clip(low, high), codes):
            wrong = np.nonzero(directions)
            nudges = np.stack([wrong[1], sums[wrong], directions[wrong]], 1)
            yield shift, factors, offsets, np.unique(nudges, axis=0)
            if not len(nudges):
                return
