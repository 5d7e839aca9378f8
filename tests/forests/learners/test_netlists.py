"""Mapping keeps a forest's answers, annealing counts truly, and the circuit is what was learned."""

import re
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from numba import njit

from axcgen import storage
from axcgen.forests.design import LEAF
from axcgen.forests.learners.cuts import Cuts
from axcgen.forests.learners.effort import Allowance
from axcgen.forests.learners.lessons import real_lessons
from axcgen.forests.learners.netlists.descent import Descent
from axcgen.forests.learners.netlists.simulation import look_up
from axcgen.forests.learners.single_tree import learn_tree
from axcgen.forests.learners.table_sums import learn_table_sums
from axcgen.forests.vectors import store, where_at_least
from axcgen.options import ExploreOptions
from axcgen.search.task import Rows
from tests.forests.samples import point_of, random_forest

INPUTS = [None, "fixed:8", "fixed:5", "fixed:12"]


class Case:
    def __init__(self, seed, learn=learn_tree, width=6):
        self.exact, self.samples = random_forest(seed, 1024, input=INPUTS[seed % 4])
        self.rows = Rows(self.exact.encode(self.samples), self.samples.labels)
        template = replace(self.exact, sets=self.exact.sets[:0], earliest_vote_wins=False)
        cuts, lessons = (
            Cuts.of(template.word, self.rows.codes),
            real_lessons(template, self.rows, ExploreOptions()),
        )
        # Nothing is good enough at first, so the learners go to their larger sizes.
        losses = iter(np.linspace(5, 60, 7) if learn is learn_tree else np.linspace(60, 5, 7))
        self.learned = learn(template, lessons, cuts, width, lambda _: next(losses), 2e7, seed)[-1]
        self.descent = Descent(template, cuts, self.rows, width)
        self.start = self.descent.stage_of(self.learned)

    def annealed(self, factor=0.7):
        allowance = Allowance(0.1, False, threading.Event())
        return self.descent.move(self.start, max(self.start.luts * factor, 1), allowance, 0)

    def any_keys(self):
        """Far from the data too."""
        rng = np.random.default_rng(0)
        columns = [
            rng.integers(1 << column.bits, size=3000, dtype=np.uint64) for column in self.exact.word.columns
        ]
        return np.concatenate([self.rows.codes, np.stack(columns, 1).astype(self.rows.codes.dtype)])


@pytest.mark.parametrize("width", [3, 4, 6])
@pytest.mark.parametrize("learn", [learn_tree, learn_table_sums])
@pytest.mark.parametrize("seed", range(6))
def test_mapping_changes_no_answer(seed, learn, width):
    case = Case(seed, learn, width)
    keys, mapped = case.any_keys(), case.start.forest
    assert (mapped.tables.inputs[:, width:] < 0).all()
    for forest in (mapped, case.descent.stage_of(storage.loads(storage.dumps(mapped))).forest):
        np.testing.assert_array_equal(forest.scores(keys).argmax(1), case.learned.scores(keys).argmax(1))


def test_a_signed_byte_is_compared_in_its_own_order():
    case = Case(1)
    signed = tuple(
        replace(column, number="signed") if column.bits == 8 else column for column in case.exact.word.columns
    )
    learned = replace(case.learned, word=replace(case.learned.word, columns=signed))
    descent = Descent(learned, Cuts.of(learned.word, case.rows.codes), case.rows, 6)
    keys = case.any_keys()
    np.testing.assert_array_equal(descent.stage_of(learned).forest.scores(keys), learned.scores(keys))


@pytest.mark.parametrize("factor", [0.6, 1.5])
@pytest.mark.parametrize("seed", range(8))
def test_annealing_counts_errors_truly_and_reads_every_high_bit(seed, factor):
    case = Case(seed, width=[6, 4][seed // 4])
    end, best = case.annealed(factor)
    for stage in [end, *best]:
        forest, tables = stage.forest, stage.forest.tables
        error = (forest.scores(case.rows.codes).argmax(1) != case.rows.labels).mean()
        # A code past the last class counts as wrong while annealing, but the circuit may be lucky with it.
        assert error == stage.error or (error < stage.error and len(forest.classes) != 2)
        assert forest.link[forest.test == LEAF].max() < len(forest.classes)
        for feature, lowest in forest.bits_read().items():
            bits, cuts = forest.word.columns[feature].bits, forest.cut[forest.feature == feature].tolist()
            compared_from = min([(cut & -cut).bit_length() - 1 for cut in cuts], default=bits)
            assert set(tables.bit_place[tables.bit_feature == feature]) >= set(range(lowest, compared_from))


def check_simulation():
    """Random LUTs on random rows. tests/forests/test_scorer.py runs this for other vector units."""
    rng = np.random.default_rng(0)
    columns, words = rng.integers(256, size=(7, 512), dtype=np.uint8), np.zeros((7, 8), np.uint64)
    compare = njit(lambda columns, word: where_at_least(columns, word, np.uint8(0xF0), np.uint8(100)))
    words.flat = [compare(columns, word) for word in range(56)]
    bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    np.testing.assert_array_equal(bits, columns & 0xF0 >= 100)
    line, scratch = np.array([1, 2, 3, 4, 5, 6, 6, rng.integers(2**63)]), np.zeros(128, np.uint64)
    njit(lambda words, line, scratch: store(words, 0, look_up(words, 1, 0, line, scratch)))(
        words, line, scratch
    )
    expected = line[7] >> (bits[1:].T @ (1 << np.arange(6))) & 1
    np.testing.assert_array_equal(np.unpackbits(words[0].view(np.uint8), bitorder="little"), expected)


def test_vector_steps_equal_numpy():
    check_simulation()


def test_annealing_shrinks_a_tree_at_no_loss():
    case = Case(5)
    error = (case.learned.scores(case.rows.codes).argmax(1) != case.rows.labels).mean()
    assert min(stage.luts for stage in case.annealed(0.5)[1] if stage.error <= error) < 0.8 * case.start.luts


@pytest.mark.parametrize("seed", range(5))
def test_tables_match_their_verilog(seed):
    case = Case(seed)
    options = {"pipeline": [0, 1, 3, 7, 30][seed], "scores": seed == 2}
    simulator = "amaranth" if seed == 1 else "icarus"
    result = point_of(case.annealed()[0].forest).simulate(
        case.samples, rows=200, simulator=simulator, **options
    )
    assert (result["rows"], result["mismatches"]) == (200, 0)


def test_synthesis_keeps_the_learned_luts(tmp_path, shared):
    case = Case(5)
    forest = case.descent.stage_of(case.annealed()[0].forest).forest
    point, tables = point_of(forest), len(forest.tables.contents)
    assert tables > 8 and not len(forest.cut)
    point.verilog(tmp_path, bare=True)
    assert re.search(r'\(\* keep_hierarchy = "yes" \*\)', (tmp_path / "axc.v").read_text())
    contest = [sys.executable, shared.parent / "tools/contest_luts.py", "axc", tmp_path / "axc.v"]
    for luts in (point.synth(bare=True)["luts"], int(subprocess.check_output(contest))):
        assert tables - 2 <= luts <= tables + 3
