"""Every slot's value on every row, a bit a row, kept up to date one block of rows at a time."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from axcgen.forests.compiling import inner
from axcgen.forests.learners.netlists.leaves import Leaves
from axcgen.forests.learners.netlists.wiring import CONTENTS, IS_LEAF, SIZE, Survey, live
from axcgen.forests.vectors import LANES, any_set, count_ones, filled, load, store, where_at_least

BLOCK = 64 * LANES


class Exam(NamedTuple):
    """Whole blocks of rows, which all count alike. Similar rows are neighbours, so few blocks change."""

    by_row: np.ndarray  # rows x the leaves' columns
    by_column: np.ndarray
    label_bits: np.ndarray  # outputs x words


class Values(NamedTuple):
    words: np.ndarray  # slots x words
    changed: np.ndarray  # slots x a bit a block
    # What was overwritten since `propagate` began: a block of `words` for each of `undo_places`.
    undo_words: np.ndarray
    undo_places: np.ndarray
    scratch: np.ndarray  # 16 blocks


@njit(cache=True, nogil=True, inline="always")
def _choose(selector: Any, high: Any, low: Any) -> Any:
    return low ^ (low ^ high) & selector


@njit(cache=True, nogil=True, inline="always")
def _quarter(scratch: np.ndarray, contents: int, c: Any, d: Any) -> Any:
    low = _choose(c, load(scratch, contents >> 4 & 15), load(scratch, contents & 15))
    return _choose(d, _choose(c, load(scratch, contents >> 12 & 15), load(scratch, contents >> 8 & 15)), low)


@inner
def look_up(words: np.ndarray, blocks: int, block: int, line: np.ndarray, scratch: np.ndarray) -> Any:
    """A LUT's output on one block. `scratch` gets all 16 functions of its first two inputs."""
    a, b = load(words, line[0] * blocks + block), load(words, line[1] * blocks + block)
    for function in range(16):
        low = _choose(a, filled(-(function >> 1 & 1)), filled(-(function & 1)))
        store(
            scratch,
            function,
            _choose(b, _choose(a, filled(-(function >> 3)), filled(-(function >> 2 & 1))), low),
        )
    c, d = load(words, line[2] * blocks + block), load(words, line[3] * blocks + block)
    contents = line[CONTENTS]
    result = _quarter(scratch, contents, c, d)
    if line[SIZE] > 4:
        e, f = load(words, line[4] * blocks + block), load(words, line[5] * blocks + block)
        high = _choose(e, _quarter(scratch, contents >> 48, c, d), _quarter(scratch, contents >> 32, c, d))
        result = _choose(f, high, _choose(e, _quarter(scratch, contents >> 16, c, d), result))
    return result


@inner
def propagate(
    wiring: np.ndarray,
    survey: Survey,
    leaves: Leaves,
    exam: Exam,
    values: Values,
    stale: np.ndarray,
    flip: int,
) -> tuple[int, int]:
    """Computes the `stale` slots afresh, or inverts the slot `flip`, and passes the change on.

    Returns the blocks that were overwritten, and those that were computed.
    """
    words, changed, undo_words, undo_places, scratch = values
    blocks, overwritten, computed = words.shape[1] // LANES, 0, 0
    for slot in live(survey):
        line = wiring[slot]
        if line[SIZE] == IS_LEAF and stale[slot]:
            leaf = line[CONTENTS]
            column = exam.by_column[leaves.column[leaf]]
            for word in range(words.shape[1]):
                words[slot, word] = where_at_least(column, word, leaves.mask[leaf], leaves.lowest[leaf])
        for group in range(changed.shape[1]):
            waiting = np.uint64(0)
            if (stale[slot] or slot == flip) and line[SIZE] != IS_LEAF:
                waiting = ~waiting >> np.uint64(max(64 * (group + 1) - blocks, 0))
            for place in range(line[SIZE]):
                waiting |= changed[line[place], group]
            differing = np.uint64(0)
            while waiting:
                bit = np.uint64(trailing_zeros(waiting))
                block, waiting = 64 * group + np.int64(bit), waiting & (waiting - np.uint64(1))
                old = load(words, slot * blocks + block)
                new = old ^ filled(-1) if slot == flip else look_up(words, blocks, block, line, scratch)
                differs = any_set(old ^ new)
                store(undo_words, overwritten, old)
                store(words, slot * blocks + block, new)
                undo_places[overwritten] = slot * blocks + block
                overwritten, computed = overwritten + differs, computed + 1
                differing |= np.uint64(differs) << bit
            changed[slot, group] = differing
    return overwritten, computed


@njit(cache=True, nogil=True, inline="always")
def _wrong_in(word: int, outputs: np.ndarray, words: np.ndarray, label_bits: np.ndarray) -> np.uint64:
    wrong = np.uint64(0)
    for place in range(len(outputs)):
        wrong |= words[np.uint64(outputs[place]), word] ^ label_bits[place, word]
    return wrong


@inner
def wrong_rows(outputs: np.ndarray, exam: Exam, values: Values) -> int:
    total = 0
    for word in range(values.words.shape[1]):
        total += count_ones(_wrong_in(word, outputs, values.words, exam.label_bits))
    return total


@inner
def rows_that_care(
    slot: int,
    outputs: np.ndarray,
    exam: Exam,
    values: Values,
    overwritten: int,
    rows: np.ndarray,
    wants: np.ndarray,
) -> tuple[int, int]:
    """With `slot` just inverted, lists the rows that are right for one value of it, and undoes that.

    Returns the number of those rows, and how many of them are wrong as the slot really is.
    """
    words, flipped_right = values.words, np.empty(values.words.shape[1], np.uint64)
    count = wrong = 0
    for restored in range(2):
        for at in range(overwritten * restored):
            store(words, values.undo_places[at], load(values.undo_words, at))
        for block in range(words.shape[1] // LANES):
            touched = np.uint64(0)
            for output in outputs:
                touched |= values.changed[output, block >> 6] >> np.uint64(block & 63) & np.uint64(1)
            for word in range(np.uint64(block * LANES), np.uint64((block + np.int64(touched)) * LANES)):
                right = ~_wrong_in(word, outputs, words, exam.label_bits)
                if not restored:
                    flipped_right[word] = right
                    continue
                cares, wanted = right ^ flipped_right[word], words[slot, word] ^ flipped_right[word]
                wrong += count_ones(cares & flipped_right[word])
                while cares:
                    bit = np.uint64(trailing_zeros(cares))
                    rows[np.uint64(count)] = word * np.uint64(64) + bit
                    wants[np.uint64(count)] = wanted >> bit & np.uint64(1)
                    count, cares = count + 1, cares & (cares - np.uint64(1))
    return count, wrong
