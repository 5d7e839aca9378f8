"""A sum of one-bit tables for each class, doubled until it is accurate enough."""

from collections.abc import Callable

import numpy as np

from axcgen.forests.design import LEAF, Forest
from axcgen.forests.learners.cuts import Cuts
from axcgen.forests.learners.lessons import Lessons
from axcgen.forests.learners.table_fitting import Binned, Tables, cells_of, refit

_MOST_BINS = 48
_FIRST_TABLES = 4
# The shares of the work for each size.
_SHARES = (0.1, 0.2, 0.3, 0.4, 0.4, 0.4)
_MOST_TABLES, _KEPT = 1000, 3
# Annealing the netlist wins back about this many points.
_SLACK = 0.8
_WORTH_DOUBLING = 0.4  # points
# The loss above the teacher's falls about as this power of the LUTs, which sets what a LUT is worth.
_ELASTICITY = 0.6
_HEAT = 0.3
_ROWS_TO_CALIBRATE = 12_000
_MOST_WORK_A_VALUE = 60_000


def learn_table_sums(
    template: Forest,
    lessons: Lessons,
    cuts: Cuts,
    lut_inputs: int,
    loss_of: Callable[[Forest], float],
    work: float,
    seed: int,
) -> tuple[Forest, ...]:
    """The last sizes: annealing grows a small sum more readily than it shrinks a large one's counters."""
    # These are among `cuts`, which were chosen in the same order.
    cuts = Cuts.of(template.word, lessons.keys[: lessons.real], _MOST_BINS)
    binned = _binned(lessons, cuts, lut_inputs)
    work = min(work, _MOST_WORK_A_VALUE * binned.bins.size)
    # Of two classes, only the second needs points.
    labels = np.arange(len(template.classes))[len(template.classes) == 2 :]
    student = _Student(binned, np.repeat(labels, max(_FIRST_TABLES // len(labels), 1)), lut_inputs, seed)
    forests, losses = [], [np.inf]
    for share in _SHARES:
        student.fit(work * share)
        forests.append(student.as_forest(template, cuts))
        losses.append(loss_of(forests[-1]))
        # One size past good enough, for those who allow less loss, and since the judging rows may be lucky.
        if len(forests) >= _KEPT and (losses[-2] <= _SLACK or losses[-1] > losses[-2] - _WORTH_DOUBLING):
            break
        if student.work > work or 2 * len(student) > _MOST_TABLES:
            break
        student.double()
    return tuple(forests[-_KEPT:])


def _binned(lessons: Lessons, cuts: Cuts, lut_inputs: int) -> Binned:
    bins = cuts.bins(lessons.keys)
    first = np.concatenate([[0], np.cumsum(cuts.counts)])
    usual = np.array([np.bincount(column).argmax() for column in bins.T])
    is_unusual = bins != usual
    return Binned(
        bins=np.ascontiguousarray(bins.T),
        wanted=np.ascontiguousarray(lessons.wanted.T, np.float32),
        weights=(lessons.weights / lessons.weights.sum()).astype(np.float32),
        first=first,
        feature_of=np.repeat(np.arange(len(usual)), cuts.counts),
        luts=np.ceil(np.maximum(cuts.bits[cuts.in_use] - 1, 0) / (lut_inputs - 1)),
        unusual=(bins + first[:-1].astype(np.uint32))[is_unusual],
        unusual_start=np.concatenate([[0], np.cumsum(is_unusual.sum(axis=1))]).astype(np.uint64),
        usual=first[:-1] + usual,
    )


class _Student:
    """The tables being fitted, with an offset for each class and the slope of the softmax."""

    def __init__(self, lessons: Binned, labels: np.ndarray, width: int, seed: int) -> None:
        self._lessons, self._rng = lessons, np.random.default_rng(seed)
        self.tables = Tables(
            labels, np.zeros((len(labels), width), np.int64), np.zeros((len(labels), 1 << width), bool)
        )
        self.work = 0.0
        classes = len(lessons.wanted)
        self._offsets, self._slope = -(np.bincount(labels, minlength=classes) // 2), 1.0
        # Ties go to the lowest class.
        self._handicaps = (np.arange(classes) / classes).astype(np.float32)
        self._sample = slice(None, None, -(-len(lessons.weights) // _ROWS_TO_CALIBRATE))

    def __len__(self) -> int:
        return len(self.tables.label)

    def double(self) -> None:
        """Each table gets a twin and counts half, so the answers stay. New tables would find no way in."""
        self.tables = Tables(*(np.concatenate([array, array]) for array in self.tables))
        self._offsets, self._slope = 2 * self._offsets, self._slope / 2

    def fit(self, work: float) -> None:
        rounds = (_HEAT, _HEAT / 2, 0.0) if work else (0.0,)
        for heat in rounds:
            points = self._points()
            excess = self._calibrate(points[:, self._sample]) if self.tables.contents.any() else 0.2
            luts = 2 * len(self) + self._lessons.luts[np.unique(self.tables.inputs)].sum() + 4
            price = _ELASTICITY * excess / luts
            logits = self._logits(points, self._offsets, self._slope)
            odds = np.exp(np.maximum(logits - logits.max(axis=0), np.float32(-40)))
            seed = int(self._rng.integers(2**31))
            done = refit(
                self._lessons, self.tables, odds, self._slope, price, heat * price, work / len(rounds), seed
            )
            self.work += (
                done + points.size * 4 + 2 * len(self) * points.shape[1] + 200 * points[:, self._sample].size
            )

    def _points(self) -> np.ndarray:
        points = np.zeros(self._lessons.wanted.shape, np.int16)
        cells = np.empty(len(self._lessons.weights), np.uint8)
        for label, inputs, contents in zip(*self.tables, strict=True):
            cells_of(self._lessons, inputs, cells)
            points[label] += contents.take(cells)
        return points

    def _logits(self, points: np.ndarray, offsets: np.ndarray, slope: float) -> np.ndarray:
        return np.float32(slope) * (points + (offsets.astype(np.float32) - self._handicaps)[:, None])

    def _calibrate(self, points: np.ndarray) -> float:
        """Nudges the offsets and the slope. Returns the loss above the teacher's own."""
        wanted, weights = self._lessons.wanted[:, self._sample], self._lessons.weights[self._sample]

        def loss(offsets: np.ndarray, slope: float) -> float:
            logits = self._logits(points, offsets, slope)
            logits -= logits.max(axis=0)
            return float(
                ((np.log(np.exp(logits).sum(axis=0)) - (wanted * logits).sum(axis=0)) * weights).sum()
            )

        best = loss(self._offsets, self._slope)
        steps = [(step, 1.0) for row in np.eye(len(points), dtype=np.int64) for step in (row, -row)]
        for step, stretch in [*steps, *((0 * self._offsets, stretch) for stretch in (1.25, 0.8, 1.08, 0.93))]:
            trial = (self._offsets + step, min(self._slope * stretch, 4.0))
            if (its_loss := loss(*trial)) < best:
                best, (self._offsets, self._slope) = its_loss, trial
        entropy = -float(((wanted * np.log(np.maximum(wanted, 1e-9))).sum(axis=0) * weights).sum())
        return max(best - entropy, 1e-6) / float(weights.sum())

    def as_forest(self, template: Forest, cuts: Cuts) -> Forest:
        """Each table is a tree that asks its inputs in turn, as far as they matter."""
        tests: list[int] = []
        links: list[int] = []

        def add_node(label: int, inputs: list[int], contents: np.ndarray) -> None:
            low, high = np.split(contents, 2) if inputs else (contents, contents)
            if not inputs:
                tests.append(LEAF)
                links.append(label + 1 if contents[0] else 0)
            elif (
                self._lessons.first[self._lessons.feature_of[inputs[-1]]] == inputs[-1] or (low == high).all()
            ):
                add_node(label, inputs[:-1], high)
            else:
                node = len(tests)
                tests.append(inputs[-1])
                links.append(0)
                add_node(label, inputs[:-1], low)
                links[node] = len(tests)
                add_node(label, inputs[:-1], high)

        roots = []
        for label, inputs, contents in zip(*self.tables, strict=True):
            roots.append(len(tests))
            add_node(int(label), inputs.tolist(), contents)
        test = np.array(tests)
        test = np.where(test == LEAF, LEAF, np.flatnonzero(cuts.in_use)[test])
        votes = np.eye(len(self._offsets) + 1, len(self._offsets), -1, np.int64)
        return cuts.forest(template, test, np.array(links), roots, votes, self._offsets.copy(), self._slope)
