"""Anneals a netlist for the fewest wrong rows plus a price for each LUT.

A move inverts one LUT to find the rows that care about it, keeps some of its inputs, adds the best others
one by one, and refills it. Logic that loses its last reader goes, and so does a LUT that its readers have
room for. A LUT that keeps its own old output as an input grows the netlist.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.forests.compiling import inner
from axcgen.forests.learners.netlists.input_choice import (
    MOST_NEW_LEAVES,
    Sample,
    add_errors,
    draw_rows,
    simulate_sample,
)
from axcgen.forests.learners.netlists.leaves import OFFERED_BITS, Leaves
from axcgen.forests.learners.netlists.simulation import Exam, Values, propagate, rows_that_care, wrong_rows
from axcgen.forests.learners.netlists.wiring import (
    CONTENTS,
    IS_LEAF,
    MOST_INPUTS,
    SIZE,
    Survey,
    dissolve,
    empty_survey,
    live,
    own_luts,
    set_lut,
    skips_a_high_bit,
    take_survey,
)

_NO_SLOT = np.int64(0)  # as a plain 0, it would make Numba compile a function twice
_FEATURES_TRIED = 4
_ATTEMPTS = 3  # for each LUT that is inverted
_GROWING_SHARE = 0.1  # of the attempts
# In LUTs: the cost of an input, and the most that further readers add to a LUT's. Both are fictions that
# lead towards a netlist in which something can go.
_WIRE, _SHARING = 0.05, 0.3
# How much an input counts that only brings errors together, for each input that can still follow it.
_FORESIGHT = 0.1
_NANOSECONDS_A_STEP = 2.5


class Terms(NamedTuple):
    price: float  # of a LUT, in rows
    heat: float  # in rows
    width: int
    most_levels: int


class Netlist(NamedTuple):
    """The last `MOST_NEW_LEAVES` lines of `wiring` hold leaves on trial."""

    wiring: np.ndarray
    outputs: np.ndarray


class _Cares(NamedTuple):
    rows: np.ndarray
    wants: np.ndarray
    groups: np.ndarray


@njit(cache=True, nogil=True)
def anneal(
    netlist: Netlist,
    leaves: Leaves,
    exam: Exam,
    values: Values,
    sample: Sample,
    terms: Terms,
    is_new: bool,
    work: float,
    seed: int,
) -> tuple[float, int, float]:
    """Improves `netlist` in place for about `work` nanoseconds of a typical core.

    Unless it `is_new`, `values` are its own already. Returns its LUTs, its wrong rows and the work done.
    """
    np.random.seed(seed)
    wiring, outputs = netlist
    slots, features = len(wiring) - MOST_NEW_LEAVES, len(leaves.every_bit)
    survey, trial = empty_survey(slots, features), empty_survey(slots, features)
    take_survey(wiring, outputs, leaves, survey)
    stale, before = np.full(slots, is_new), wiring.copy()
    done = np.zeros(1)
    done[0] += 25 * propagate(wiring, survey, leaves, exam, values, stale, _NO_SLOT)[1]
    rows, wants, groups = (
        np.empty(len(exam.by_row), np.uint32),
        np.empty(len(exam.by_row), np.uint8),
        np.empty(len(exam.by_row), np.uint8),
    )
    inputs, cost = np.empty(MOST_INPUTS, np.int64), _cost(wiring, survey, leaves)
    while done[0] * _NANOSECONDS_A_STEP < work:
        slot = live(survey)[np.random.randint(survey.order[0])]
        if wiring[slot, SIZE] == IS_LEAF:
            continue
        for other in range(slots):
            stale[other] = False
        overwritten, computed = propagate(wiring, survey, leaves, exam, values, stale, slot)
        count, wrong = rows_that_care(slot, outputs, exam, values, overwritten, rows, wants)
        done[0] += 25 * computed + 2 * count + 40 * survey.order[0] + len(rows) / 30
        cares = _Cares(rows[:count], wants[:count], groups[:count])
        usable = _usable_inputs(wiring, survey, slot, terms.most_levels)
        for _ in range(_ATTEMPTS):
            size, contents, errors, estimate = _propose(
                wiring, survey, leaves, exam, values, sample, terms, slot, usable, cares, inputs, done
            )
            allowed = wrong - errors - terms.heat * np.log(1 - np.random.random())
            # With fewer inputs, a LUT may dissolve.
            if terms.price * (estimate - (size < wiring[slot, SIZE])) > allowed:
                continue
            done[0] += 60 * survey.order[0]
            sound = _rewire(netlist, leaves, survey, trial, slot, inputs, size, contents, terms)
            new_cost, differs = _cost(wiring, trial, leaves), False
            accepted = sound and terms.price * (new_cost - cost) <= allowed + 1e-9
            for other in range(slots):
                stale[other] = not survey.readers[other]
                for column in range(wiring.shape[1]):
                    if wiring[other, column] != before[other, column]:
                        stale[other] = differs = True
                        if accepted:
                            before[other, column] = wiring[other, column]
                        else:
                            wiring[other, column] = before[other, column]
            if accepted and differs:
                survey, trial, cost = trial, survey, new_cost
                done[0] += 25 * propagate(wiring, survey, leaves, exam, values, stale, _NO_SLOT)[1]
                break
    luts = 0.0
    for slot in live(survey):
        luts += own_luts(wiring, leaves, slot)
    return luts, wrong_rows(outputs, exam, values), done[0] * _NANOSECONDS_A_STEP


@inner
def _cost(wiring: np.ndarray, survey: Survey, leaves: Leaves) -> float:
    total = 0.0
    for slot in live(survey):
        total += own_luts(wiring, leaves, slot) * (1 + _SHARING * (1 - 1 / survey.readers[slot]))
        total += _WIRE * max(wiring[slot, SIZE], 0)
    return total


@inner
def _usable_inputs(wiring: np.ndarray, survey: Survey, slot: int, most_levels: int) -> np.ndarray:
    """The live slots that don't depend on `slot`, and would not make the netlist too deep."""
    distance, usable, count = np.zeros(len(wiring), np.int64), np.empty(survey.order[0], np.int64), 0
    distance[slot], farthest = 1, np.int64(1)
    for other in live(survey):
        for place in range(wiring[other, SIZE]):
            if distance[wiring[other, place]]:
                distance[other] = max(distance[other], distance[wiring[other, place]] + 1)
        farthest = max(farthest, distance[other])
    for other in live(survey):
        usable[count] = other
        count += not distance[other] and survey.level[other] < max(
            most_levels - farthest + 1, survey.level[slot]
        )
    return usable[:count]


@inner
def _inputs_to_keep(wiring: np.ndarray, slot: int, terms: Terms, inputs: np.ndarray) -> tuple[int, int]:
    """Returns how many of `inputs` it filled, and one that was dropped, or 0."""
    size, move = wiring[slot, SIZE], np.random.random()
    if move < _GROWING_SHARE:
        inputs[0] = slot
        return 1, 0
    for place in range(size):
        at = np.random.randint(place + 1)
        inputs[place] = inputs[at]
        inputs[at] = wiring[slot, place]
    move = np.random.random()
    dropped = min(
        size, 0 if move < 0.08 else 1 if move < 0.7 else 2 if move < 0.9 else 3 if move < 0.95 else 6
    )
    if not dropped:
        return size, 0
    size, gone = size - dropped, inputs[size - 1]
    if np.random.random() < 0.25:
        # In a dropped LUT's place, some of its own inputs.
        start = np.random.randint(MOST_INPUTS)
        for step in range(MOST_INPUTS):
            source = wiring[gone, (start + step) % MOST_INPUTS]
            for place in range(size):
                source *= inputs[place] != source
            if source and size < terms.width:
                inputs[size], size = source, size + 1
    return size, gone


@inner
def _reading_costs(
    wiring: np.ndarray, survey: Survey, leaves: Leaves, slot: int, kept: np.ndarray
) -> tuple[np.ndarray, float]:
    """With only the inputs `kept`: what reading each slot would add to the cost, and the change so far."""
    readers, costs, change = survey.readers.copy(), np.zeros(len(wiring)), 0.0
    if len(kept) and kept[0] == slot:
        change = 1 + _WIRE
    else:
        change = _WIRE * (len(kept) - wiring[slot, SIZE])
        for place in range(wiring[slot, SIZE]):
            readers[wiring[slot, place]] -= 1
        for source in kept:
            readers[source] += 1
    for other in live(survey)[::-1]:
        for place in range(wiring[other, SIZE] * (readers[other] == 0)):
            readers[wiring[other, place]] -= 1
    for other in live(survey):
        luts, now = own_luts(wiring, leaves, other), readers[other]
        change += luts * _SHARING * (1 / survey.readers[other] - 1 / max(now, 1))
        if now:
            costs[other] = _WIRE + luts * _SHARING / (now * (now + 1))
        else:
            costs[other] = _WIRE + luts
            change -= luts + _WIRE * max(wiring[other, SIZE], 0)
            for place in range(wiring[other, SIZE]):
                costs[other] += costs[wiring[other, place]]
    return costs, change


@inner
def _propose(
    wiring: np.ndarray,
    survey: Survey,
    leaves: Leaves,
    exam: Exam,
    values: Values,
    sample: Sample,
    terms: Terms,
    slot: int,
    usable: np.ndarray,
    cares: _Cares,
    inputs: np.ndarray,
    done: np.ndarray,
) -> tuple[int, int, int, float]:
    """Fills `inputs`, with ~leaf for a new leaf. Returns their number, the contents, the errors that
    they leave, and about how much the cost changes."""
    rows, wants, groups = cares
    size, gone = _inputs_to_keep(wiring, slot, terms, inputs)
    costs, change = _reading_costs(wiring, survey, leaves, slot, inputs[:size])
    for at in range(len(rows)):
        groups[at] = wants[at]
    for place in range(size):
        _add_input(wiring, leaves, exam, values, cares, inputs[place], place)
    done[0] += len(rows) * size * 0.6 + 15 * survey.order[0] + 2000
    offered = np.empty(len(usable) + MOST_NEW_LEAVES, np.int64)
    for at in range(len(usable)):
        offered[at] = usable[at]
    best, best_size, best_errors, best_change, best_counts = np.inf, 0, 0, 0.0, np.zeros(2, np.int64)
    while True:
        counts, errors = np.zeros(2 << size, np.int64), 0
        for group in groups:
            counts[group] += 1
        for entry in range(1 << size):
            errors += min(counts[2 * entry], counts[2 * entry + 1])
        its_change = change - (size <= 1)
        if errors + terms.price * its_change < best:
            best, best_size, best_errors = errors + terms.price * its_change, size, errors
            best_change, best_counts = its_change, counts
        if size == terms.width or errors + terms.price * change - best + terms.price * _WIRE > errors:
            return best_size, _contents(best_counts, best_size), best_errors, best_change

        starts = draw_rows(rows, groups, counts, sample)
        slots = offered[: len(usable) + _try_leaves(wiring, survey, leaves, costs, offered[len(usable) :])]
        fetched = simulate_sample(wiring, slots, leaves, exam, sample, starts[-1])
        merits = np.empty(len(slots), np.float32)
        for at, other in enumerate(slots):
            merits[at] = terms.price * costs[other] + 1e9 * (other == gone)
        foresight = _FORESIGHT * (0.1 + min(terms.width - size - 1, 2))
        counted = add_errors(slots, counts, starts, sample, foresight, merits)
        done[0] += (
            2.5 * len(rows) + 0.6 * fetched + len(slots) * (0.7 * counted + 20 + starts[-1] / 40) + 3000
        )
        choice, least = 0, np.inf
        for at in range(len(slots)):
            # Only a candidate near the lead needs its luck drawn.
            if merits[at] < least + 6 * terms.heat + 0.1:
                merit = merits[at] + (terms.heat + 0.01) * np.log(-np.log(1 - np.random.random()) + 1e-9)
                if merit < least:
                    choice, least = slots[at], merit
        on_trial = choice >= len(survey.readers)
        inputs[size] = ~wiring[choice, CONTENTS] if on_trial else choice
        for place in range(size):
            if inputs[place] == inputs[size]:
                return best_size, _contents(best_counts, best_size), best_errors, best_change
        _add_input(wiring, leaves, exam, values, cares, choice, size)
        size, change = size + 1, change + costs[choice]


@inner
def _try_leaves(
    wiring: np.ndarray, survey: Survey, leaves: Leaves, costs: np.ndarray, offered: np.ndarray
) -> int:
    """Puts some leaves of a few features on trial, and lists their slots in `offered`."""
    count, each = 0, MOST_NEW_LEAVES // _FEATURES_TRIED - OFFERED_BITS
    for _ in range(_FEATURES_TRIED):
        feature = np.random.randint(len(leaves.every_bit))
        first, end = leaves.first[feature], leaves.first[feature + 1]
        stride = max(-(-(end - first) // each), 1)
        phase = np.random.randint(stride)
        for leaf in range(first, end):
            read = survey.covered[feature] | leaves.reads[leaf]
            if (
                leaf % stride == phase
                if leaves.luts[leaf]
                else not skips_a_high_bit(read, leaves.every_bit[feature])
            ):
                slot = offered[count] = len(survey.readers) + count
                wiring[slot, SIZE], wiring[slot, CONTENTS] = IS_LEAF, leaf
                costs[slot], count = _WIRE + leaves.luts[leaf], count + 1
    return count


@inner
def _add_input(
    wiring: np.ndarray, leaves: Leaves, exam: Exam, values: Values, cares: _Cares, slot: int, place: int
) -> None:
    rows, groups, bit = cares.rows, cares.groups, np.uint8(2 << place)
    if slot < len(values.words):
        words = values.words[slot].view(np.uint8)
        for at in range(len(rows)):
            groups[at] |= bit * (words[rows[at] >> np.uint32(3)] >> (rows[at] & np.uint32(7)) & 1)
    else:
        leaf = wiring[slot, CONTENTS]
        column, mask, lowest = exam.by_column[leaves.column[leaf]], leaves.mask[leaf], leaves.lowest[leaf]
        for at in range(len(rows)):
            groups[at] |= bit * (column[rows[at]] & mask >= lowest)


@inner
def _contents(counts: np.ndarray, size: int) -> int:
    """Each entry is what most of its rows want. One that they leave open follows its neighbours."""
    leaning, contents = np.empty(1 << size), 0
    for entry in range(len(leaning)):
        low, high = counts[2 * entry], counts[2 * entry + 1]
        leaning[entry] = (high - low) / (high + low + 3)
    for place in range(size):
        for entry in range(len(leaning)):
            if entry >> place & 1:
                low, high = leaning[entry ^ 1 << place], leaning[entry]
                leaning[entry ^ 1 << place], leaning[entry] = low + 0.1 * high, high + 0.1 * low
    for entry in range(len(leaning)):
        contents |= int(counts[2 * entry + 1] - counts[2 * entry] + 0.1 * leaning[entry] > 0) << entry
    return contents


@inner
def _rewire(
    netlist: Netlist,
    leaves: Leaves,
    survey: Survey,
    trial: Survey,
    slot: int,
    inputs: np.ndarray,
    size: int,
    contents: int,
    terms: Terms,
) -> bool:
    """Makes the change and surveys it in `trial`. False if the result breaks a rule."""
    wiring, outputs = netlist
    old, free = wiring[slot].copy(), 0
    for place in range(size):
        if inputs[place] >= 0 and inputs[place] != slot:
            continue
        leaf, found = ~inputs[place], 0
        for other in live(survey):
            if wiring[other, SIZE] == IS_LEAF and wiring[other, CONTENTS] == leaf:
                found = other
        if not found:
            free += 1
            while free < len(survey.readers) and survey.readers[free]:
                free += 1
            if free == len(survey.readers):
                return False
            found = free
            for column in range(len(old)):
                wiring[found, column] = old[column] * (leaf < 0)
            if leaf >= 0:
                wiring[found, SIZE], wiring[found, CONTENTS] = IS_LEAF, leaf
        inputs[place] = found
        for other in range(size):
            if other != place and inputs[other] == found:
                return False
    set_lut(wiring, slot, inputs, size, contents)
    take_survey(wiring, outputs, leaves, trial)
    for at in range(1 + size + old[SIZE]):
        neighbour = slot if at == 0 else inputs[at - 1] if at <= size else old[at - size - 1]
        if dissolve(wiring, outputs, trial, neighbour, terms.width):
            take_survey(wiring, outputs, leaves, trial)
    for feature, read in enumerate(trial.covered):
        if skips_a_high_bit(read, leaves.every_bit[feature]):
            return False
    too_deep = False
    for output in outputs:
        too_deep |= trial.level[output] > max(terms.most_levels, survey.level[output])
    return not too_deep
