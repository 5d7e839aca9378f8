"""A netlist's structure: a table with a line for each slot, which holds a LUT, a leaf or nothing live.

A LUT's line has its inputs, padded with slot 0, which is always false; their number; and its contents.
A leaf's line has `IS_LEAF` for that number, and the leaf in place of the contents.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.forests.compiling import inner
from axcgen.forests.learners.netlists.leaves import Leaves

MOST_INPUTS = 6
SIZE, CONTENTS = MOST_INPUTS, MOST_INPUTS + 1
IS_LEAF = -1


class Survey(NamedTuple):
    """What follows from the wiring. A slot is live if it has readers; an output counts as one."""

    order: np.ndarray  # the number of live slots, then those slots, each after its inputs
    readers: np.ndarray
    level: np.ndarray
    covered: np.ndarray  # by feature: the bits that live leaves read


@njit(cache=True, nogil=True)
def empty_survey(slots: int, features: int) -> Survey:
    return Survey(
        np.zeros(slots + 1, np.int64),
        np.zeros(slots, np.int64),
        np.zeros(slots, np.int64),
        np.zeros(features, np.uint64),
    )


@njit(cache=True, nogil=True)
def take_survey(wiring: np.ndarray, outputs: np.ndarray, leaves: Leaves, survey: Survey) -> None:
    order, readers, level, covered = survey
    for slot in range(len(readers)):
        readers[slot] = 0
    for feature in range(len(covered)):
        covered[feature] = 0
    path, count = np.empty((len(readers), 2), np.int64), 0
    for output in outputs:
        readers[output] += 1
        path[0, 0], path[0, 1], depth = output, 0, np.int64(readers[output] == 1)
        while depth:
            slot, place = path[depth - 1, 0], path[depth - 1, 1]
            if place < wiring[slot, SIZE]:
                source, path[depth - 1, 1] = wiring[slot, place], place + 1
                readers[source] += 1
                if readers[source] == 1:
                    path[depth, 0], path[depth, 1], depth = source, 0, depth + 1
                continue
            depth, count, level[slot] = depth - 1, count + 1, 0
            order[count] = slot
            for place in range(wiring[slot, SIZE]):
                level[slot] = max(level[slot], level[wiring[slot, place]] + 1)
            if wiring[slot, SIZE] == IS_LEAF:
                covered[leaves.feature[wiring[slot, CONTENTS]]] |= leaves.reads[wiring[slot, CONTENTS]]
    order[0] = count


@njit(cache=True, nogil=True, inline="always")
def live(survey: Survey) -> np.ndarray:
    return survey.order[1 : 1 + survey.order[0]]


@njit(cache=True, nogil=True, inline="always")
def own_luts(wiring: np.ndarray, leaves: Leaves, slot: int) -> float:
    return leaves.luts[wiring[slot, CONTENTS]] if wiring[slot, SIZE] == IS_LEAF else 1.0


@njit(cache=True, nogil=True, inline="always")
def skips_a_high_bit(read: np.uint64, every_bit: np.uint64) -> bool:
    """A design may ignore a feature's low bits, but never only its high ones."""
    return read != 0 and read | (read - np.uint64(1)) != every_bit


@inner
def set_lut(wiring: np.ndarray, slot: int, inputs: np.ndarray, size: int, contents: int) -> None:
    """Leaves out the inputs that `contents` doesn't depend on."""
    for place in range(size):
        wiring[slot, place] = inputs[place]
    for place in range(size - 1, -1, -1):
        halved, depends = 0, False
        for entry in range(1 << size - 1):
            low = entry & (1 << place) - 1 | entry >> place << place + 1
            halved |= (contents >> low & 1) << entry
            depends |= (contents >> low ^ contents >> (low | 1 << place)) & 1 != 0
        if not depends:
            contents, size = halved, size - 1
            for later in range(place, size):
                wiring[slot, later] = wiring[slot, later + 1]
    for place in range(size, MOST_INPUTS):
        wiring[slot, place] = 0
    wiring[slot, SIZE], wiring[slot, CONTENTS] = size, contents


@njit(cache=True, nogil=True)
def dissolve(wiring: np.ndarray, outputs: np.ndarray, survey: Survey, slot: int, width: int) -> bool:
    """Moves a LUT's logic into its readers, if they all have room. No signal changes."""
    if wiring[slot, SIZE] == IS_LEAF or not survey.readers[slot]:
        return False
    for output in outputs:
        if output == slot:
            return False
    own, union, places = (
        wiring[slot],
        np.empty(2 * MOST_INPUTS, np.int64),
        np.empty((2, MOST_INPUTS), np.int64),
    )
    for for_real in range(2):
        for reader in live(survey):
            line, reads_it = wiring[reader], False
            for place in range(MOST_INPUTS):
                reads_it |= line[place] == slot
            if not reads_it:
                continue
            size = 0
            for side in range(2):
                source = line if side else own
                for place in range(source[SIZE]):
                    at = 0
                    while at < size and union[at] != source[place]:
                        at += 1
                    union[at], places[side, place] = source[place], at
                    size += at == size and source[place] != slot
            if size > width:
                return False
            contents = 0
            for entry in range((1 << size) * for_real):
                inner = outer = 0
                for place in range(own[SIZE]):
                    inner |= (entry >> places[0, place] & 1) << place
                for place in range(line[SIZE]):
                    bit = own[CONTENTS] >> inner if line[place] == slot else entry >> places[1, place]
                    outer |= (bit & 1) << place
                contents |= (line[CONTENTS] >> outer & 1) << entry
            if for_real:
                set_lut(wiring, reader, union, size, contents)
    return True
