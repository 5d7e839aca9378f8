"""Takes a netlist from one size to another, and keeps the best that it passes at each size."""

from typing import NamedTuple

import numpy as np

from axcgen.forests.design import Forest
from axcgen.forests.learners.cuts import Cuts
from axcgen.forests.learners.effort import WORK_A_SECOND, Allowance
from axcgen.forests.learners.netlists.input_choice import MOST_NEW_LEAVES, SAMPLE_BLOCKS, Sample
from axcgen.forests.learners.netlists.leaves import find_leaf, leaf_columns, leaves_of
from axcgen.forests.learners.netlists.mapping import as_forest, as_netlist
from axcgen.forests.learners.netlists.rewiring import Netlist, Terms, anneal
from axcgen.forests.learners.netlists.simulation import BLOCK, Exam, Values
from axcgen.forests.vectors import LANES, aligned
from axcgen.search.task import Rows

# A LUT's price, times the number of LUTs, as a share of the rows: where a descent starts, and its limits.
FIRST_PRICE, _LOWEST_PRICE, _HIGHEST_PRICE = 0.025, 0.004, 3.0
# The price follows the size's excess over its goal, in logarithms: so much at once, up to a limit, and
# so much for good in each round. Steering that swings more does harm.
_PUSH, _LARGEST_PUSH, _DRIFT, _LARGEST_DRIFT = 3.0, 0.6, 0.4, 0.08
_LONGEST_ROUND, _FEWEST_ROUNDS = 0.05, 25
_HEAT = 0.04  # in LUTs
_MOST_LEVELS = 16  # of six-input LUTs
_SPACING = 1.02  # of the sizes that are kept


class Stage(NamedTuple):
    forest: Forest
    luts: float
    error: float  # the share of the exam's rows
    price: float


class Descent:
    """Threads may share it."""

    def __init__(self, template: Forest, cuts: Cuts, rows: Rows, width: int) -> None:
        self._template, self._width, self._leaves = template, width, leaves_of(template.word, cuts, width)
        blocks = -(-len(rows) // BLOCK)
        whole = np.arange(blocks * BLOCK) * len(rows) // (blocks * BLOCK)
        by_row = leaf_columns(template.word, cuts, self._leaves, rows.codes[whole])
        planes = [rows.labels[whole] >> bit & 1 for bit in range((len(template.classes) - 1).bit_length())]
        label_bits = np.packbits(np.array(planes, bool), axis=1, bitorder="little").view(np.uint64)
        self._exam = Exam(by_row, np.ascontiguousarray(by_row.T), label_bits)

    def stage_of(self, forest: Forest, price: float = FIRST_PRICE) -> Stage:
        """`forest`, which a learner made, as tables. Its error is not known yet."""
        mapped = as_forest(self._template, self._leaves, *as_netlist(forest, self._leaves, self._width))
        assert mapped.tables is not None
        luts = float(len(mapped.tables.contents))
        for feature, cut in zip(mapped.feature, mapped.cut, strict=True):
            luts += self._leaves.luts[find_leaf(self._leaves, feature, cut, is_bit=False)]
        return Stage(mapped, luts, 1.0, price)

    def move(
        self, start: Stage, goal: float | None, allowance: Allowance, seed: int
    ) -> tuple[Stage, list[Stage]]:
        """Steers the price so that the size goes evenly to `goal`, if there is one.

        Returns the best at the size that it ends on, and the best of all that were passed.
        """
        wiring, outputs = as_netlist(start.forest, self._leaves, self._width)
        slots = int(1.3 * (len(wiring) + max((goal or 2 * start.luts) - start.luts, 0) * 2)) + 96
        netlist = Netlist(np.pad(wiring, ((0, slots + MOST_NEW_LEAVES - len(wiring)), (0, 0))), outputs)
        values, sample = self._workspace(slots)
        rows, rng = len(self._exam.by_row), np.random.default_rng(seed)
        work = min(_LONGEST_ROUND, allowance.seconds / _FEWEST_ROUNDS) * WORK_A_SECOND
        price, push, luts = start.price, 1.0, start.luts
        if goal is not None and goal < luts:
            price = max(price, FIRST_PRICE)
        best: dict[float, tuple[int, np.ndarray, float]] = {}
        while True:
            each = price * push * rows / luts
            terms = Terms(each, _HEAT * each, self._width, _MOST_LEVELS * 6 // self._width)
            luts, wrong, done = anneal(
                netlist,
                self._leaves,
                self._exam,
                values,
                sample,
                terms,
                not best,
                work if best else 0.0,
                int(rng.integers(2**31)),
            )
            allowance.spend(done)
            if wrong < best.get(luts, (rows + 1,))[0]:
                best[luts] = wrong, netlist.wiring.copy(), price
            if allowance.used >= 1:
                break
            if goal is None:
                continue
            excess = np.log(luts / start.luts) - allowance.used * np.log(goal / start.luts)
            push = float(np.exp(np.clip(_PUSH * excess, -_LARGEST_PUSH, _LARGEST_PUSH)))
            price *= np.exp(np.clip(_DRIFT * excess, -_LARGEST_DRIFT, _LARGEST_DRIFT))
            price = float(np.clip(price, _LOWEST_PRICE, _HIGHEST_PRICE))

        def stage(luts: float, wrong: int, wiring: np.ndarray, price: float) -> Stage:
            return Stage(as_forest(self._template, self._leaves, wiring, outputs), luts, wrong / rows, price)

        sizes = list(best)
        kept = _worth_keeping([(size, best[size][0]) for size in sizes])
        # The size swings about its goal, and a swing can do harm that the next doesn't undo.
        limit = luts if goal is None else max(round(goal), min(sizes))
        end = min((size for size in sizes if size <= limit), key=lambda size: (best[size][0], size))
        return stage(end, *best[end])._replace(price=price), [
            stage(sizes[at], *best[sizes[at]]) for at in kept
        ]

    def _workspace(self, slots: int) -> tuple[Values, Sample]:
        blocks = len(self._exam.by_row) // BLOCK
        values = Values(
            words=_words(slots, blocks),
            changed=np.zeros((slots, -(-blocks // 64)), np.uint64),
            undo_words=_words(slots * blocks + 1, 1),
            undo_places=np.empty(slots * blocks + 1, np.int64),
            scratch=_words(16, 1),
        )
        sample = Sample(
            rows=np.zeros(SAMPLE_BLOCKS * BLOCK, np.uint32),
            columns=np.zeros((len(self._exam.by_column), SAMPLE_BLOCKS * BLOCK), np.uint8),
            words=_words(slots + MOST_NEW_LEAVES, SAMPLE_BLOCKS),
            scratch=_words(16, 1),
        )
        return values, sample


def best_of(stages: list[Stage]) -> list[Stage]:
    """Of stages from one exam, a spaced choice of those that no other beats. Smallest first."""
    return [stages[at] for at in _worth_keeping([(stage.luts, stage.error) for stage in stages])]


def _worth_keeping(sizes_and_errors: list[tuple[float, float]]) -> list[int]:
    kept: list[int] = []
    last_size, least_error = 0.0, np.inf
    for at, (size, error) in sorted(enumerate(sizes_and_errors), key=lambda entry: entry[1]):
        if error < least_error and size >= last_size * _SPACING:
            kept.append(at)
            last_size, least_error = size, error
    return kept


def _words(lines: int, blocks: int) -> np.ndarray:
    return aligned(np.zeros(lines * blocks * LANES + 64, np.uint64), 64).reshape(lines, -1)
