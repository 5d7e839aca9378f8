"""Turns a learned forest into a netlist of LUTs, and back into a forest with tables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from axcgen.forests.design import LEAF, NO_INPUT, NO_SET, Forest, Tables
from axcgen.forests.learners.netlists.leaves import OFFERED_BITS, Leaves, find_leaf
from axcgen.forests.learners.netlists.wiring import (
    CONTENTS,
    IS_LEAF,
    MOST_INPUTS,
    SIZE,
    dissolve,
    empty_survey,
    live,
    take_survey,
)


class _Logic(NamedTuple):
    """A function of some slots that has no slot of its own yet."""

    inputs: tuple[int, ...]
    entries: tuple[int, ...]


_FALSE, _TRUE = _Logic((), (0,)), _Logic((), (1,))


def as_netlist(forest: Forest, leaves: Leaves, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The wiring, and the slots that spell the class. `forest` is one that a learner made."""
    builder = _Builder(width)
    signals = _signals(builder, forest, leaves)
    bits = (len(forest.classes) - 1).bit_length()
    if forest.tables is not None:
        answer = signals[-bits:]
    elif len(forest.roots) == 1 and not forest.boosted:
        winners = (forest.votes + forest.bias).argmax(axis=1)
        answer = [_tree(builder, forest, signals, 0, winners >> bit & 1) for bit in range(bits)]
    else:
        answer = _vote(builder, forest, signals, bits)
    outputs = np.array([builder.add_lut(logic) for logic in answer])
    wiring = np.array(builder.lines, np.uint64).view(np.int64)
    survey = empty_survey(len(wiring), len(leaves.every_bit))
    take_survey(wiring, outputs, leaves, survey)
    for slot in live(survey).tolist():
        if dissolve(wiring, outputs, survey, slot, width):
            take_survey(wiring, outputs, leaves, survey)
    kept = np.append(0, live(survey))
    slot_of = np.zeros(len(wiring), np.int64)
    slot_of[kept] = np.arange(len(kept))
    wiring[:, :SIZE] = slot_of[wiring[:, :SIZE]]
    return wiring[kept], slot_of[outputs]


def as_forest(template: Forest, leaves: Leaves, wiring: np.ndarray, outputs: np.ndarray) -> Forest:
    """The last tables spell the class, and one small tree reads them."""
    survey = empty_survey(len(wiring), len(leaves.every_bit))
    take_survey(wiring, outputs, leaves, survey)
    slots = live(survey)
    slots = slots[np.argsort(survey.level[slots], kind="stable")]
    sources, luts = slots[wiring[slots, SIZE] == IS_LEAF], slots[wiring[slots, SIZE] != IS_LEAF]
    sources = sources[np.lexsort((wiring[sources, CONTENTS], leaves.luts[wiring[sources, CONTENTS]] == 0))]
    signal_of = np.full(len(wiring), NO_INPUT, np.int32)
    signal_of[np.append(sources, luts)] = np.arange(len(slots))
    used = wiring[sources, CONTENTS]
    comparators, bits = used[leaves.luts[used] > 0], used[leaves.luts[used] == 0]
    tables = Tables(
        bit_feature=leaves.feature[bits].astype(np.int32),
        bit_place=leaves.key[bits].astype(np.int32),
        inputs=signal_of[wiring[luts, :SIZE]],
        contents=wiring[luts, CONTENTS].astype(np.uint64),
    )
    classes = len(template.classes)
    test, link = _decoder(signal_of[outputs].tolist(), classes)
    return replace(
        template,
        feature=leaves.feature[comparators].astype(np.int32),
        cut=leaves.key[comparators],
        missing_left=np.zeros(len(comparators), bool),
        set_row=np.full(len(comparators), NO_SET, np.int32),
        tables=tables,
        test=test,
        link=link,
        roots=np.zeros(1, np.int32),
        votes=np.eye(classes, dtype=np.int64),
        bias=np.zeros(classes, np.int64),
        unit=1.0,
        boosted=False,
    )


def _decoder(bits: list[int], classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A tree that reads a class's bits from the highest down, but for any that would pass the last class."""
    test: list[int] = []
    link: list[int] = []

    def add(place: int, index: int) -> None:
        while place >= 0 and index | 1 << place >= classes:
            place -= 1
        node = len(test)
        test.append(bits[place] if place >= 0 else LEAF)
        link.append(index)
        if place >= 0:
            add(place - 1, index)
            link[node] = len(test)
            add(place - 1, index | 1 << place)

    add(len(bits) - 1, 0)
    return np.array(test, np.int32), np.array(link, np.int32)


class _Builder:
    """Merges logic for as long as it fits one LUT. Equal LUTs, and opposite ones, share a slot."""

    def __init__(self, width: int) -> None:
        self.width, self.lines = width, [[0] * (CONTENTS + 1)]
        self._slots: dict[_Logic | int, int] = {}

    def leaf(self, leaf: int) -> _Logic:
        if leaf not in self._slots:
            self._slots[leaf] = len(self.lines)
            self.lines.append([0] * MOST_INPUTS + [IS_LEAF % 2**64, leaf])
        return _Logic((self._slots[leaf],), (0, 1))

    def add_lut(self, logic: _Logic) -> int:
        contents = sum(value << entry for entry, value in enumerate(logic.entries))
        self.lines.append(
            [*logic.inputs, *[0] * (MOST_INPUTS - len(logic.inputs)), len(logic.inputs), contents]
        )
        return len(self.lines) - 1

    def settle(self, logic: _Logic) -> _Logic:
        if len(logic.inputs) <= 1:
            return logic
        first = logic.entries[0]
        normal = _Logic(logic.inputs, tuple(value ^ first for value in logic.entries))
        if normal not in self._slots:
            self._slots[normal] = self.add_lut(normal)
        return _Logic((self._slots[normal],), (first, 1 - first))

    def apply(self, function: Callable[..., np.ndarray], *operands: _Logic) -> _Logic:
        """`function` takes and returns arrays of 0 and 1."""
        parts = list(operands)
        while len(inputs := sorted({slot for part in parts for slot in part.inputs})) > self.width:
            widest = max(range(len(parts)), key=lambda at: len(parts[at].inputs))
            parts[widest] = self.settle(parts[widest])
        columns = [
            np.array(part.entries)[_entries_read(tuple(map(inputs.index, part.inputs)), len(inputs))]
            for part in parts
        ]
        table = np.asarray(function(*columns), np.int64).reshape((2,) * len(inputs)).T
        for axis in reversed(range(len(inputs))):
            if np.array_equal(table.take(0, axis), table.take(1, axis)):
                table = np.asarray(table.take(0, axis))
                del inputs[axis]
        return _Logic(tuple(inputs), tuple(np.ravel(table.T).tolist()))

    def choose(self, selector: _Logic, high: _Logic, low: _Logic) -> _Logic:
        return low if high == low else self.apply(np.where, selector, high, low)


@cache
def _entries_read(places: tuple[int, ...], size: int) -> np.ndarray:
    """For each entry of a table with `size` inputs, that of a table with those at `places`."""
    entries = np.arange(1 << size)
    return sum(((entries >> place & 1) << at for at, place in enumerate(places)), 0 * entries)


def _signals(builder: _Builder, forest: Forest, leaves: Leaves) -> list[_Logic]:
    def leaf(feature: int, key: int, is_bit: bool) -> _Logic:
        return builder.leaf(find_leaf(leaves, feature, key, is_bit))

    def comparator(feature: int, cut: int) -> _Logic:
        column = forest.word.columns[feature]
        if column.bits > OFFERED_BITS:
            return leaf(feature, cut, False)
        # As LUTs over the bits, a narrow comparator can be refilled like any other logic.
        outcome = _TRUE
        for place in range((cut & -cut).bit_length() - 1, column.bits):
            bit = leaf(feature, place, True)
            if column.number == "signed" and place == column.bits - 1:
                bit = builder.apply(np.logical_not, bit)
            outcome = builder.apply(np.bitwise_and if cut >> place & 1 else np.bitwise_or, bit, outcome)
        return builder.settle(outcome)

    signals = [comparator(*pair) for pair in zip(forest.feature.tolist(), forest.cut.tolist(), strict=True)]
    if (tables := forest.tables) is None:
        return signals
    signals += [leaf(*pair, True) for pair in zip(tables.bit_feature, tables.bit_place.tolist(), strict=True)]
    for inputs, contents in zip(tables.inputs.tolist(), tables.contents.tolist(), strict=True):
        entries = np.array([contents >> entry & 1 for entry in range(64)])
        operands = [signals[signal] for signal in inputs if signal != NO_INPUT]
        signals.append(
            builder.settle(builder.apply(lambda *bits, its=entries: its[_number(bits)], *operands))
        )
    # The decoder's first leaves are reached with each bit low in turn, from the highest.
    depth = (len(forest.classes) - 1).bit_length()
    return signals + [signals[signal] for signal in forest.test[:depth][::-1]]


def _number(bits: Sequence[np.ndarray], places: Sequence[int] | None = None) -> np.ndarray:
    return np.asarray(sum(bit << place for bit, place in zip(bits, places or range(len(bits)), strict=True)))


def _tree(builder: _Builder, forest: Forest, signals: list[_Logic], root: int, bit_of: np.ndarray) -> _Logic:
    """`bit_of` is by row of votes."""
    if forest.test[root] == LEAF:
        return _TRUE if bit_of[forest.link[root]] else _FALSE
    high, low = (_tree(builder, forest, signals, child, bit_of) for child in (forest.link[root], root + 1))
    return builder.choose(signals[forest.test[root]], high, low)


def _vote(builder: _Builder, forest: Forest, signals: list[_Logic], bits: int) -> list[_Logic]:
    """Each tree gives at most one point; of two classes, only to the second."""
    points = [
        [
            builder.settle(_tree(builder, forest, signals, root, votes))
            for root, end in zip(forest.roots, [*forest.roots[1:], len(forest.test)], strict=True)
            if votes[forest.link[root:end][forest.test[root:end] == LEAF]].any()
        ]
        for votes in forest.votes.T
    ]
    if len(points) == 2:
        needed = int(np.clip(forest.bias[0] - forest.bias[1] + 1, 0, len(points[1]) + 1))
        top = (len(points[1]) + 1).bit_length()
        # With this added, the sum's top bit is the decision.
        return [_add(builder, points[1], (1 << top) - needed, top + 1)[top]]
    offsets = (forest.bias - forest.bias.min()).tolist()
    width = max(len(own) + offset for own, offset in zip(points, offsets, strict=True)).bit_length()
    rivals = [
        ([_TRUE if label >> bit & 1 else _FALSE for bit in range(bits)], _add(builder, own, offset, width))
        for label, (own, offset) in enumerate(zip(points, offsets, strict=True))
    ]
    while len(rivals) > 1:
        winners = [_duel(builder, *pair) for pair in zip(rivals[::2], rivals[1::2], strict=False)]
        rivals = winners + rivals[2 * len(winners) :]
    return rivals[0][0]


_Rival = tuple[list[_Logic], list[_Logic]]  # the bits of a class, and of its score


def _is_higher(a: np.ndarray, b: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Whether b's number is above a's, from their top bits and the answer for the bits below."""
    return np.where(a == b, below, b)


def _duel(builder: _Builder, first: _Rival, second: _Rival) -> _Rival:
    second_wins = _FALSE
    for a, b in zip(first[1], second[1], strict=True):
        second_wins = builder.apply(_is_higher, builder.settle(a), builder.settle(b), second_wins)
    second_wins = builder.settle(second_wins)
    label, score = (
        [builder.choose(second_wins, b, a) for a, b in zip(*pair, strict=True)]
        for pair in zip(first, second, strict=True)
    )
    return label, score


def _add(builder: _Builder, points: list[_Logic], offset: int, width: int) -> list[_Logic]:
    """The low `width` bits of the sum, by counters that each take as many bits as a LUT has inputs."""
    columns: list[list[_Logic]] = [list(points), *([] for _ in range(width))]
    for low in range(width):
        while len(columns[low]) > 1 or (columns[low] and offset >> low & 1):
            taken: list[tuple[_Logic, int]] = []
            for place in range(min(2, width - low)):
                # Bits of the next column ride along for as long as the count keeps to three bits.
                while columns[low + place] and len(taken) < builder.width:
                    if sum(1 << its for _, its in taken) + (1 << place) + (offset >> low & 1) > 7:
                        break
                    taken.append((columns[low + place].pop(0), place))
            extra, places = offset >> low & 1, [place for _, place in taken]
            offset &= ~(1 << low)
            for bit in range(min((sum(1 << place for place in places) + extra).bit_length(), width - low)):
                count = builder.apply(
                    lambda *bits, bit=bit, places=places, extra=extra: (
                        _number(bits, places) + extra >> bit & 1
                    ),
                    *(logic for logic, _ in taken),
                )
                columns[low + bit].append(builder.settle(count))
    return [
        column[0] if column else _TRUE if offset >> low & 1 else _FALSE
        for low, column in enumerate(columns[:width])
    ]
