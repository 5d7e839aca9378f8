"""Comparisons with constants as plain AND/OR logic, which maps to fewer LUTs than carry chains."""

import re
from bisect import bisect_left, bisect_right
from itertools import groupby

import numpy as np
from amaranth.hdl import Cat, Const, Module, Signal, Value

from axcgen.data.word import Column
from axcgen.forests.circuit.wires import named
from axcgen.forests.design import NO_SET, Forest

_ALWAYS, _NEVER = Const(1, 1), Const(0, 1)


def add_comparators(m: Module, forest: Forest, codes: dict[int, Value]) -> list[Value]:
    """One bit for each of the forest's comparators, high where a row goes right."""
    outcomes: list[Value] = [_NEVER] * len(forest.feature)
    for feature, code in codes.items():
        column = forest.word.columns[feature]
        name = f"x{feature}_{re.sub(r'[^A-Za-z0-9]+', '_', column.name)[:24]}".rstrip("_")
        mine = np.flatnonzero(forest.feature == feature)
        at_least = _Thresholds(m, column, code, name, needed_cuts(forest, feature)).outcomes
        missing = at_least.get(column.missing_key or -1, _NEVER)
        for comparator in mine.tolist():
            cut, set_row = int(forest.cut[comparator]), int(forest.set_row[comparator])
            if set_row == NO_SET:
                outcome, title = at_least[cut], f"{name}_ge_{cut:x}"
            else:
                title = f"{name}_in_set_{set_row}"
                outcome = named(m, title, _in_set(code, forest.sets[set_row]) | missing)
            if forest.missing_left[comparator]:
                outcome = named(m, f"{title}_and_present", outcome & ~missing)
            outcomes[comparator] = outcome
    return outcomes


def needed_cuts(forest: Forest, feature: int) -> list[int]:
    """The keys that a feature is compared with, that of a missing value included."""
    mine = forest.feature == feature
    cuts = set(forest.cut[mine & (forest.set_row == NO_SET)].tolist())
    missing_key = forest.word.columns[feature].missing_key
    if missing_key is not None and (mine & (forest.missing_left | (forest.set_row != NO_SET))).any():
        cuts.add(missing_key)
    return sorted(cuts)


def at_least(bits: Value, constant: int) -> Value:
    """`bits >= constant`, unsigned: from the constant's lowest 1 up, an AND for each 1, an OR for each 0."""
    if not 0 < constant < 1 << len(bits):
        return _ALWAYS if constant <= 0 else _NEVER
    low = (constant & -constant).bit_length() - 1
    below: list[Value] = []
    for digit, run in groupby(constant >> at & 1 for at in range(low, len(bits))):
        high = low + len(list(run))
        operands = Cat(*below, bits[low:high])
        below, low = [operands if len(operands) == 1 else operands.all() if digit else operands.any()], high
    return below[0]


def _in_set(code: Value, goes_right: np.ndarray) -> Value:
    members = np.flatnonzero(~goes_right).tolist()
    return ~code.matches(*members) if members else _ALWAYS


class _Thresholds:
    """`key >= cut` for many cuts on one column. Cuts that start with the same bits share their logic."""

    def __init__(self, m: Module, column: Column, code: Value, name: str, cuts: list[int]) -> None:
        self._m, self._name = m, name
        self.outcomes: dict[int, Value] = {0: _ALWAYS, 1 << column.bits: _NEVER}
        cuts = [cut for cut in cuts if cut not in self.outcomes]
        keys = {"key": (code if column.number == "unsigned" else Cat(code[:-1], ~code[-1]), cuts)}
        if column.number == "float":
            # Among negative floats, a larger magnitude is a lower key.
            first_positive = bisect_left(cuts, 1 << column.bits - 1)
            keys = {
                "key": (keys["key"][0], cuts[first_positive:]),
                "negative_key": (~code, cuts[:first_positive]),
            }
        for title, (key, its_cuts) in keys.items():
            if its_cuts:
                self._key = Signal(column.bits, name=f"{name}_{title}")
                m.d.comb += self._key.eq(key)
                self._place(its_cuts, 0, column.bits)

    def _place(self, cuts: list[int], low: int, width: int) -> None:
        """Builds `cuts`, which lie inside an aligned interval whose two ends are built."""
        cuts = cuts[bisect_right(cuts, low) : bisect_left(cuts, low + (1 << width))]
        if len(cuts) <= 1:
            for cut in cuts:
                self._build(cut, low, width)
            return
        inner_width = (cuts[0] ^ cuts[-1] - 1).bit_length()
        if inner_width < width:
            inner_low = cuts[0] >> inner_width << inner_width
            self._build(inner_low, low, width)
            self._build(inner_low + (1 << inner_width), low, width)
            self._place(cuts, inner_low, inner_width)
        else:
            middle = low + (1 << width - 1)
            self._build(middle, low, width)
            self._place(cuts, low, width - 1)
            self._place(cuts, middle, width - 1)

    def _build(self, cut: int, low: int, width: int) -> None:
        if cut in self.outcomes:
            return
        from_low, past_high = self.outcomes[low], self.outcomes[low + (1 << width)]
        outcome = at_least(self._key[:width], cut - low)
        if from_low is not _ALWAYS:
            outcome &= from_low
        if past_high is not _NEVER:
            outcome |= past_high
        self.outcomes[cut] = named(self._m, f"{self._name}_ge_{cut:x}", outcome)
