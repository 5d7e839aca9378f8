"""Fits a sum of one-bit tables, each a LUT over a few shared comparators, to a teacher's probabilities.

A table gives one class a point. The loss is the cross-entropy of a softmax over the points, and since a
table only adds 0 or 1, what its firing does to each row's loss is known exactly. That gives the best
contents for any choice of inputs, and the best comparator to put in place of one of them.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.forests.compiling import inner_fastmath

# Rows that a table could move by less than this, of their weight, are not looked at to choose its inputs.
_NEGLIGIBLE = 0.004


class Binned(NamedTuple):
    """Comparator `first[f] + b` is true where feature f is in bin b or higher."""

    bins: np.ndarray  # features x rows
    wanted: np.ndarray  # classes x rows: the teacher's probabilities
    weights: np.ndarray  # by row; they add up to 1
    first: np.ndarray  # features + 1
    feature_of: np.ndarray  # by comparator
    luts: np.ndarray  # by comparator
    # Each row's bins, as comparators, but for each feature's `usual` one, which spares a sparse table's rows.
    unusual: np.ndarray
    unusual_start: np.ndarray
    usual: np.ndarray


class Tables(NamedTuple):
    label: np.ndarray  # by table: the class that it gives its point to
    inputs: np.ndarray  # tables x inputs: comparators
    contents: np.ndarray  # tables x 2 ** inputs


@njit(cache=True, nogil=True)
def cells_of(lessons: Binned, inputs: np.ndarray, cells: np.ndarray) -> None:
    """Fills `cells` with the entry of a table that each row reads."""
    for row in range(len(cells)):
        cells[row] = 0
    for place, comparator in enumerate(inputs):
        feature = lessons.feature_of[comparator]
        bins, cut, bit = (
            lessons.bins[feature],
            np.uint8(comparator - lessons.first[feature]),
            np.uint8(1 << place),
        )
        for row in range(len(cells)):
            cells[row] |= bit if bins[row] >= cut else np.uint8(0)


@njit(cache=True, nogil=True, fastmath=True)
def refit(
    lessons: Binned,
    tables: Tables,
    odds: np.ndarray,
    slope: float,
    price: float,
    heat: float,
    work: float,
    seed: int,
) -> float:
    """Refits the tables in turn, at least once each, for about `work`. `price` is the loss worth a LUT.

    `odds`, classes x rows, is exp(`slope` x points), and is kept so. Returns the work done.
    """
    np.random.seed(seed)
    rows, width = len(lessons.weights), tables.inputs.shape[1]
    weights, unusual, unusual_start = lessons.weights, lessons.unusual, lessons.unusual_start
    uses = np.zeros(len(lessons.luts), np.int32)
    for comparator in tables.inputs.ravel():
        uses[comparator] += 1
    cells, change = np.empty(rows, np.uint8), np.empty(rows, np.float32)
    total_odds, moved = np.empty(rows, np.float32), np.empty(rows, np.uint32)
    histogram = np.zeros((len(lessons.luts), 1 << width - 1), np.float32)
    sums, count_of_tables = np.empty(1 << width), len(tables.label)
    factor = np.float32(np.exp(slope))
    done, turn = 0.0, 0
    while done < work or turn % count_of_tables:
        table = turn % count_of_tables
        if table == 0:
            for row in range(rows):
                total_odds[row] = 0
            for label in range(len(odds)):
                for row in range(rows):
                    total_odds[row] += odds[label, row]
        inputs, contents = tables.inputs[table], tables.contents[table]
        own, wanted = odds[tables.label[table]], lessons.wanted[tables.label[table]]
        cells_of(lessons, inputs, cells)
        _scale(own, total_odds, cells, contents, np.float32(1) / factor)
        for row in range(rows):
            grown = np.float32(1) + own[row] / total_odds[row] * (factor - np.float32(1))
            change[row] = weights[row] * (_log(grown) - np.float32(slope) * wanted[row])
        count = 0
        for row in range(rows):
            moved[count] = row
            count += abs(change[row]) > _NEGLIGIBLE * weights[row]

        is_new = not contents.any()
        for swap in range(width if is_new else 2):
            place = swap if is_new else (turn // count_of_tables * 2 + seed + swap) % width
            uses[inputs[place]] -= 1
            low = (1 << place) - 1
            for cell in range(len(sums)):
                sums[cell] = 0
            for row in moved[:count]:
                cell, amount = np.uint64(cells[row] & low | cells[row] >> 1 & ~low), change[row]
                sums[cell] += amount
                for at in range(unusual_start[row], unusual_start[row + np.uint32(1)]):
                    histogram[unusual[at], cell] += amount
            cooled = heat * max(1 - done / max(work, 1.0), 0.0)
            inputs[place] = _best_input(lessons, histogram, sums, uses, price, cooled)
            uses[inputs[place]] += 1
            cells_of(lessons, inputs, cells)
            done += count * (4 + len(unusual) / rows) + histogram.size + 2 * rows

        for cell in range(len(sums)):
            sums[cell] = 0
        for row in range(rows):
            sums[cells[row]] += change[row]
        for cell in range(len(sums)):
            contents[cell] = sums[cell] < 0
        _scale(own, total_odds, cells, contents, factor)
        done, turn = done + 8 * rows, turn + 1
    return done


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _log(x: np.float32) -> np.float32:
    """For x from 1 to 60 or so; unlike the library's logarithm, it vectorises."""
    root = np.sqrt(np.sqrt(x))
    t = (root - np.float32(1)) / (root + np.float32(1))
    square = t * t
    return t * (
        np.float32(8) + square * (np.float32(8 / 3) + square * (np.float32(8 / 5) + square * np.float32(1.3)))
    )


@inner_fastmath
def _scale(
    own: np.ndarray, total: np.ndarray, cells: np.ndarray, contents: np.ndarray, factor: np.float32
) -> None:
    """Multiplies a class's odds by `factor` in the rows where a table fires."""
    fires = np.uint64(0)
    for cell in range(len(contents)):
        fires |= np.uint64(contents[cell]) << np.uint64(cell)
    for row in range(len(own)):
        scaled = own[row] * (factor if fires >> np.uint64(cells[row]) & np.uint64(1) else np.float32(1))
        total[row] = max(total[row] + (scaled - own[row]), scaled)
        own[row] = scaled


@inner_fastmath
def _best_input(
    lessons: Binned, histogram: np.ndarray, sums: np.ndarray, uses: np.ndarray, price: float, heat: float
) -> int:
    """The comparator that best halves each cell of the other inputs. Empties `histogram`."""
    cells = histogram.shape[1]
    below, whole = np.empty(cells, np.float32), np.empty(cells, np.float32)
    for cell in range(cells):
        whole[cell] = sums[cell]
    best, least = 0, np.inf
    for feature in range(len(lessons.usual)):
        first, end = lessons.first[feature], lessons.first[feature + 1]
        for cell in range(cells):
            below[cell] = whole[cell]
        for comparator in range(np.uint64(first), np.uint64(end)):
            for cell in range(cells):
                below[cell] -= histogram[comparator, cell]
        for cell in range(cells):
            histogram[lessons.usual[feature], cell], below[cell] = below[cell], 0
        luck = heat * np.log(1 - np.random.random())
        for comparator in range(np.uint64(first), np.uint64(end)):
            loss = np.float32(0)
            for cell in range(cells):
                loss += min(below[cell], np.float32(0)) + min(whole[cell] - below[cell], np.float32(0))
                below[cell] += histogram[comparator, cell]
                histogram[comparator, cell] = 0
            merit = loss + luck + price * lessons.luts[comparator] * (uses[comparator] == 0)
            if merit < least:
                best, least = np.int64(comparator), merit
    return best
