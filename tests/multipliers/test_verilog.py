import logging
import shutil
import subprocess

import numpy as np
import pytest

from axcgen.eda.verilog import to_verilog
from axcgen.errors import InputError
from axcgen.multipliers.catalog import find_multiplier, multiplier_set
from axcgen.multipliers.circuit import MultiplierCircuit
from tests.conftest import skip_unless
from tests.multipliers.netlists import NETLISTS, A, B, imported_multiplier, module, write

BENCH = """
module bench;
  reg [7:0] a, b; wire [15:0] o; integer n;
  %s dut(.A(a), .B(b), .O(o));
  initial for (n = 0; n < 65536; n = n + 1) begin {a, b} = n; #1 $display("%%0d", o); end
endmodule
"""
HEADER = "/*** From folder %s ***/\n// PDK45_PWR = 0.25 mW\n// PDK45_AREA = 500.5 um2\n"


def simulated_products(text, top, unsigned, folder):
    """All 65,536 pairs under Icarus, as a network sees them."""
    skip_unless(shutil.which("iverilog"), "needs Icarus Verilog")
    (folder / "bench.v").write_text(text + BENCH % top)
    subprocess.run(["iverilog", "-g2005", "-o", "bench", "bench.v"], cwd=folder, check=True)
    printed = subprocess.run(["vvp", "bench"], cwd=folder, check=True, capture_output=True).stdout
    patterns = np.array(printed.split(), int).reshape(256, 256)
    return patterns - 128 * (A + B + 128) if unsigned else patterns.astype(np.int16)[A & 255, B & 255]


@pytest.mark.parametrize("name", NETLISTS)
def test_the_table_equals_the_verilog_on_all_pairs(name, tmp_path):
    text, products = NETLISTS[name]
    multiplier = imported_multiplier(name, tmp_path)
    assert (multiplier.name, multiplier.unsigned) == (name, name == "offset")
    assert np.array_equal(multiplier.table, products)
    assert np.array_equal(simulated_products(text, name, multiplier.unsigned, tmp_path), products)
    assert multiplier.masked_products == {"plain": ((-1, -1),), "nothing": ()}.get(name)


@pytest.mark.parametrize("name", ["mul8s_1KV6", "mul8s_1KX5", "bw_1_3_8"])
def test_the_generated_verilog_equals_the_table_on_all_pairs(name, tmp_path):
    multiplier = find_multiplier(name)
    text = to_verilog(MultiplierCircuit(multiplier), "generated")
    assert np.array_equal(simulated_products(text, "generated", False, tmp_path), multiplier.table)


def test_a_changed_file_is_read_again(tmp_path):
    path = write("plain", tmp_path)
    assert find_multiplier(path).is_exact
    path.write_bytes(b"\xef\xbb\xbf" + module("plain", "assign O = 0;").replace("\n", "\r\n").encode())
    assert not find_multiplier(path).table.any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (module("m", "reg [15:0] r; always @(posedge A[0]) r <= B; assign O = r;"), "has state"),
        (module("m", "reg [15:0] r; always @* if (A[0]) r = B; assign O = r;"), "has state"),
        (module("m", "wire x = ~(x & A[0]); assign O = x;"), "combinational loop"),
        (module("m", "assign O = A * B;", "input [3:0] A, B, output [7:0] O"), r"m has input A\[3:0\]"),
        (module("m", "assign P = X * Y;", "input [7:0] X, Y, output [15:0] P"), r"output P\[15:0\]"),
        (module("m", "assign O[7:0] = A & B;"), "undriven"),
        (module("m", "assign O = A & B; assign O = A | B;"), "two drivers"),
        (module("m", "assign O = A * ;"), "line 2: syntax error"),
        (module("m", "FAX1 u(.A(A[0]), .YS(O[0]));"), "FAX1"),
        (NETLISTS["plain"][0] + NETLISTS["nothing"][0], "several multipliers"),
        ("", "no Verilog module"),
    ],
)
def test_an_unfit_file_is_refused_with_the_cause(text, cause, tmp_path):
    path = tmp_path / "my design.v"
    path.write_text(text)
    with pytest.raises(InputError, match=f"my design.v: .*{cause}"):
        find_multiplier(path)


def test_a_library_gives_each_multiplier_once_and_one_source_of_costs(tmp_path, caplog):
    caplog.set_level(logging.INFO, "axcgen")
    for folder, names in {"by error": ("plain", "offset"), "by power": ("offset",)}.items():
        (tmp_path / folder).mkdir()
        for name in names:
            (tmp_path / folder / f"{name}.v").write_text(HEADER % folder + NETLISTS[name][0])
    (tmp_path / "adder.v").write_text(
        module("adder", "assign O = A + B;", "input [7:0] A, B, output [8:0] O")
    )
    (tmp_path / "broken.v").write_text("module")
    library = multiplier_set(tmp_path)
    assert [multiplier.name for multiplier in library.multipliers] == ["offset", "plain"]
    assert (library.source, library.power.tolist(), library.area[0]) == ("published", [0.25, 0.25], 500.5)
    assert "broken.v" in caplog.text and "not 16 bits wide" in caplog.text

    (tmp_path / "mine.v").write_text(module("plain", "assign O = 0;"))
    library = multiplier_set(tmp_path)
    assert [multiplier.name for multiplier in library.multipliers] == ["offset", "plain", "mine"]
    assert library.source == "estimate"
    assert library.power[2] == 0 < library.power[0]


def test_a_folder_with_no_multiplier_is_refused(cli, tmp_path):
    assert "no Verilog file of an 8x8 multiplier" in cli("multipliers", tmp_path, status=2).stderr
