"""Finds the best further input for a LUT, on a sample of the rows that its other inputs can't tell apart.

A row's *group* is twice the LUT's entry that it reads, plus the output that it wants. The whole netlist
is simulated on the sample, in the order of the groups, so that a count is a few population counts.
"""

from typing import NamedTuple

import numpy as np

from axcgen.forests.compiling import inner, inner_fastmath
from axcgen.forests.learners.netlists.leaves import Leaves
from axcgen.forests.learners.netlists.simulation import BLOCK, Exam, look_up
from axcgen.forests.learners.netlists.wiring import CONTENTS, IS_LEAF, SIZE
from axcgen.forests.vectors import count_ones, store, where_at_least

SAMPLE_BLOCKS = 2
MOST_NEW_LEAVES = 256


class Sample(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray  # the leaves' columns x the sample's rows
    words: np.ndarray  # slots, then new leaves x the sample's words
    scratch: np.ndarray


@inner
def draw_rows(rows: np.ndarray, groups: np.ndarray, counts: np.ndarray, sample: Sample) -> np.ndarray:
    """Fills `sample.rows`, thinning the largest groups. Returns the edges between the groups."""
    taken, most = np.empty(len(counts), np.int64), len(sample.rows)
    while True:
        total = 0
        for group in range(len(counts)):
            taken[group] = min(counts[group], most) * (counts[group ^ 1] > 0)
            total += taken[group]
        if total <= len(sample.rows):
            break
        most = most * 7 // 8
    starts, places, due = np.zeros(len(counts) + 1, np.int64), np.empty_like(taken), np.empty_like(taken)
    for group in range(len(counts)):
        places[group], starts[group + 1] = starts[group], starts[group] + taken[group]
        due[group] = np.int64(np.random.random() * counts[group]) if taken[group] else -1
    for at in range(len(rows)):
        group = groups[at]
        due[group] += taken[group]
        if due[group] >= counts[group]:
            sample.rows[np.uint64(places[group])] = rows[at]
            places[group] += 1
            due[group] -= counts[group]
    return starts


@inner
def simulate_sample(
    wiring: np.ndarray, slots: np.ndarray, leaves: Leaves, exam: Exam, sample: Sample, count: int
) -> int:
    """`slots` come after their inputs. Returns the bytes that were fetched."""
    is_needed, needed, columns = np.zeros(len(sample.columns), np.bool_), np.empty(len(slots), np.uint64), 0
    for slot in slots:
        if wiring[slot, SIZE] == IS_LEAF and not is_needed[leaves.column[wiring[slot, CONTENTS]]]:
            needed[columns] = leaves.column[wiring[slot, CONTENTS]]
            is_needed[needed[columns]], columns = True, columns + 1
    by_row, gathered = exam.by_row, sample.columns
    for at in range(np.uint64(count)):
        row = sample.rows[at]
        for place in range(np.uint64(columns)):
            gathered[needed[place], at] = by_row[row, needed[place]]
    words = sample.words
    for slot in slots:
        if wiring[slot, SIZE] == IS_LEAF:
            leaf = wiring[slot, CONTENTS]
            first, mask, lowest = leaves.column[leaf] * words.shape[1], leaves.mask[leaf], leaves.lowest[leaf]
            for word in range(-(-count // 64)):
                words[slot, word] = where_at_least(gathered, first + word, mask, lowest)
        else:
            for block in range(-(-count // BLOCK)):
                output = look_up(words, SAMPLE_BLOCKS, block, wiring[slot], sample.scratch)
                store(words, slot * SAMPLE_BLOCKS + block, output)
    return columns * count


@inner_fastmath
def add_errors(
    slots: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    sample: Sample,
    foresight: float,
    merits: np.ndarray,
) -> int:
    """Adds the errors left with each of `slots` as an input, and `foresight` times the impurity left.

    Returns the number of words counted for each.
    """
    ones, words, counted = np.empty((2, len(slots)), np.int32), sample.words, 0
    for entry in range(len(counts) // 2):
        if starts[2 * entry] == starts[2 * entry + 2]:
            continue
        for want in range(2):
            start, stop, its_ones = starts[2 * entry + want], starts[2 * entry + want + 1], ones[want]
            for at in range(len(slots)):
                its_ones[at] = 0
            for word in range(start >> 6, stop + 63 >> 6):
                mask = ~np.uint64(0) << np.uint64(max(start - 64 * word, 0))
                mask &= ~np.uint64(0) >> np.uint64(max(64 * word + 64 - stop, 0))
                for at in range(len(slots)):
                    its_ones[at] += count_ones(np.uint64(words[np.uint64(slots[at]), np.uint64(word)]) & mask)
                counted += 1
        lows, highs = np.float32(counts[2 * entry]), np.float32(counts[2 * entry + 1])
        low_weight = lows / np.float32(starts[2 * entry + 1] - starts[2 * entry])
        high_weight = highs / np.float32(starts[2 * entry + 2] - starts[2 * entry + 1])
        for at in range(len(slots)):
            low, high = np.float32(ones[0, at]) * low_weight, np.float32(ones[1, at]) * high_weight
            other_low, other_high = abs(lows - low), abs(highs - high)
            impurity = np.sqrt(low * high) + np.sqrt(other_low * other_high)
            merits[at] += min(low, high) + min(other_low, other_high) + np.float32(foresight) * impurity
    return counted
