import re

import numpy as np
import pytest

from axcgen.eda.asic.liberty import evaluate, parse
from axcgen.eda.asic.library import load_library
from axcgen.eda.asic.timing import look_up
from axcgen.eda.measure import yosys_measure
from axcgen.errors import InputError
from axcgen.options import ExploreOptions
from tests.toy import CODES, toy_point

A, B, C = 0b10101010, 0b11001100, 0b11110000
AREAS_ONLY = """library (plain) {
  cell (BUF) { area : 6; pin (A) { direction : input; } pin (Y) { direction : output; function : "A"; } }
  cell (NOT) { area : 3; pin (A) { direction : input; } pin (Y) { direction : output; function : "A'"; } }
  cell (NAND) { area : 4; pin (A) { direction : input; } pin (B) { direction : input; }
    pin (Y) { direction : output; function : "(A*B)'"; } }
  cell (DFF) { area : 18; ff (IQ, IQN) { clocked_on : C; next_state : D; } pin (C) { direction : input; }
    pin (D) { direction : input; } pin (Q) { direction : output; function : "IQ"; } }
}"""


@pytest.mark.parametrize(
    ("function", "truth"),
    [
        ("A B + C", A & B | C),
        ("A|B&!C", A | B & ~C),
        ("(A*B)' C'", ~(A & B) & ~C),
        ("A ^ B C", (A ^ B) & C),
        ("(!((A B)+(!A C)))", ~(A & B | ~A & C)),
        ("1", -1),
    ],
)
def test_functions(function, truth):
    assert evaluate(function, {"A": A, "B": B, "C": C}) == truth


def test_comments_continuations_and_missing_semicolons():
    library = parse('/* { */ library ("l") { // }\n area : 2\n t (x) { values ("1, 2", \\\n "3, \\\n4") } }')
    assert (library.names, library.number("area")) == (["l"], 2)
    assert library.all("t")[0].numbers("values") == [1, 2, 3, 4]


def test_other_units_and_axis_order_give_the_same_cell(tmp_path):
    head = 'time_unit : "1ps"; capacitive_load_unit (1, ff); lu_table_template (t) { variable_1 : '
    head += "total_output_net_capacitance; variable_2 : input_net_transition; "
    head += 'index_1 ("1, 3"); index_2 ("10, 20"); }'
    table = '(t) { values ("100, 110", "200, 210"); }'
    arc = f'timing () {{ related_pin : "A"; cell_rise {table} rise_transition {table} }}'
    text = AREAS_ONLY.replace("(plain) {", "(plain) {" + head).replace('"A\'";', '"A\'";' + arc)
    (tmp_path / "cells.lib").write_text(text)
    library = load_library(tmp_path / "cells.lib")
    delay = library.cells["NOT"].outputs[0].arcs[0][3]
    delays = look_up(library.tables, delay, np.array([0.01, 0.015, 0.04]), np.array([0.003, 0.002, 0.001]))
    assert delays == pytest.approx([0.2, 0.155, 0.13])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "no library group"),
        (lambda text: text[: text.index("pin (B)")], r"ends inside cell \(NAND2\)"),
        (lambda text: text + "}", "stray '}'"),
        (lambda text: text.replace("area : 0.5", "area : small"), "in cell INV.*small"),
        (lambda text: text.replace('"0, 0.1"', '"0, 0.1, 0.2"'), "don't match its indices"),
        (lambda text: text.replace('"1ns"', '"1 week"'), "time_unit"),
        (lambda text: re.sub(r"ff \(.*", "", text), "no D flip-flop"),
        (lambda text: text.replace('"!A"', '"A"'), "no inverter"),
        (lambda text: text.replace("cell (INV)", 'cell ("INV; stat")'), "names a cell"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, damage, message):
    (tmp_path / "cells.lib").write_text(damage(load_library(None).text))
    with pytest.raises(InputError, match=f"cells.lib is not a usable Liberty file: .*{message}"):
        load_library(tmp_path / "cells.lib")


def test_a_library_of_areas_gives_only_area(tmp_path):
    (tmp_path / "cells.lib").write_text(AREAS_ONLY)
    report = toy_point().synth(liberty=tmp_path / "cells.lib")
    areas = {"BUF": 6, "NOT": 3, "NAND": 4, "DFF": 18}
    assert report["area"] == sum(areas[cell] * count for cell, count in report["cells"].items())
    assert report["delay_ns"] is report["power_mw"] is None
    with pytest.raises(InputError, match="only areas"):
        yosys_measure(ExploreOptions(liberty=tmp_path / "cells.lib"), "power", CODES)
