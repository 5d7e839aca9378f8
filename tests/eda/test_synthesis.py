import json
import pickle
import tempfile
from dataclasses import replace

import pytest

from axcgen.eda import synthesis, verilog
from axcgen.eda.measure import yosys_measure
from axcgen.eda.rtl import Rtl
from axcgen.eda.synthesis import Flow, synthesize
from axcgen.eda.yosys import run_yosys
from axcgen.errors import InputError, ToolTimeout
from axcgen.options import ExploreOptions
from tests.toy import CODES, Toy, toy_point

# Three 4-input functions with a flip-flop each, a 12 x 12 multiplier, and a memory of 2,048 bytes.
KNOWN = """
module known(input clk, input [11:0] a, input [11:0] b,
             output reg [2:0] q, output [23:0] p, output reg [7:0] word);
  reg [7:0] words [2047:0];
  assign p = a * b;
  always @(posedge clk) begin
    q <= {^a[11:8], ^a[7:4], ^a[3:0]};
    word <= words[a[10:0]];
  end
  integer at;
  initial for (at = 0; at < 2048; at = at + 1) words[at] = at * at / 7;
endmodule
"""
KNOWN_RTL = Rtl("known", KNOWN, {"beats_per_sample": 1, "latency": 1, "options": {"dsp": True}})


@pytest.mark.parametrize("target", ["xc7", "ice40", "ecp5"])
def test_the_report_equals_yosys_own_count(target, tmp_path):
    command, lut, flip_flop, bram, dsp = {
        "xc7": ("synth_xilinx -flatten", "LUT", "FD", "RAMB", "DSP48"),
        "ice40": ("synth_ice40 -dsp", "SB_LUT", "SB_DFF", "SB_RAM", "SB_MAC"),
        "ecp5": ("synth_ecp5", "LUT", "TRELLIS_FF", "DP16KD", "MULT18"),
    }[target]
    KNOWN_RTL.write(tmp_path)
    run_yosys(["read_verilog known.v", f"{command} -top known", "tee -o stat.json stat -json"], tmp_path)
    cells = json.loads((tmp_path / "stat.json").read_text())["design"]["num_cells_by_type"]
    counts = [
        sum(n for cell, n in cells.items() if cell.startswith(kind)) for kind in (lut, flip_flop, bram, dsp)
    ]
    report = synthesize(KNOWN_RTL, target)
    assert [report[figure] for figure in ("luts", "flip_flops", "brams", "dsps")] == counts
    assert (report["luts"], report["flip_flops"], report["dsps"]) == (3, 3, 1)


def test_lut6_puts_products_in_dsps_only_under_dsp():
    report = synthesize(KNOWN_RTL)
    assert [report[figure] for figure in ("luts", "flip_flops", "brams", "dsps")] == [3, 3, 1, 1]
    soft = synthesize(replace(KNOWN_RTL, manifest={}))
    assert soft["dsps"] == 0
    assert soft["luts"] > 100


def test_a_written_memory_of_16_kibit_is_one_block_ram():
    text = """module m(input clk, input on, input [10:0] a, b, input [7:0] d, output reg [7:0] q);
      reg [7:0] words [2047:0];
      always @(posedge clk) begin if (on) words[a] <= d; q <= words[b]; end
    endmodule"""
    assert synthesize(Rtl("m", text, {}))["brams"] == 1


def test_an_enable_costs_no_lut():
    text = """module r(input clk, input on, input [7:0] d, output reg [7:0] q);
      always @(posedge clk) if (on) q <= d;
    endmodule"""
    report = synthesize(Rtl("r", text, {}))
    assert (report["luts"], report["flip_flops"]) == (0, 8)


def test_parts_are_reported_only_when_asked_and_leave_the_totals_alone():
    point = toy_point(heavy=True)
    whole, split = point.synth(dsp=True), point.synth(dsp=True, parts=True)
    parts = {part.pop("name"): part for part in split.pop("parts")}
    assert split == whole
    assert list(parts) == ["scores", "vote", "other"]
    assert (parts["scores"]["brams"], parts["scores"]["dsps"], parts["other"]["flip_flops"]) == (1, 1, 2)
    assert parts["vote"]["luts"] > 0 == parts["vote"]["flip_flops"]


@pytest.mark.parametrize(("target", "figure"), [("lut6", "luts"), ("asic", "area")])
def test_part_by_part_totals_are_sums(target, figure):
    rtl = toy_point(heavy=True).rtl()
    report = synthesize(replace(rtl, manifest=rtl.manifest | {"synthesize_by_part": True}), target)
    assert report[figure] == sum(part[figure] for part in report["parts"]) > 0
    assert not any(cell.startswith("axc") for cell in report["cells"])


def test_a_second_report_runs_nothing_but_another_design_does(monkeypatch):
    first = toy_point(bias=5).synth()
    for module in (synthesis, verilog):
        monkeypatch.setattr(module, "run_yosys", None)
    assert toy_point(bias=5).synth() == first
    for point, options in ((toy_point(bias=6), {}), (toy_point(bias=5), {"scores": True})):
        with pytest.raises(TypeError, match="not callable"):
            point.synth(**options)


def test_a_damaged_cache_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setenv("AXCGEN_CACHE", str(tmp_path))
    first = toy_point().synth()
    for entry in tmp_path.rglob("*.json"):
        entry.write_text("{")
    assert toy_point().synth() == first


def test_spaces_in_every_path(tmp_path, monkeypatch):
    from axcgen.eda.asic.library import load_library

    home = tmp_path / "my files; and more"
    home.mkdir()
    monkeypatch.setenv("AXCGEN_CACHE", str(home))
    monkeypatch.setenv("TMPDIR", str(home))
    monkeypatch.setattr(tempfile, "tempdir", None)
    (home / "my cells.lib").write_text(load_library(None).text)
    point = toy_point()
    point.verilog(home / "my rtl")
    assert point.synth(rtl=home / "my rtl")["luts"] > 0
    assert point.synth(rtl=home / "my rtl", liberty=home / "my cells.lib")["area"] > 0


@pytest.mark.parametrize(("objective", "figure"), [("luts", "luts"), ("area", "area"), ("power", "power_mw")])
def test_the_search_measures_what_synth_prints(objective, figure):
    measure = pickle.loads(pickle.dumps(yosys_measure(ExploreOptions(), objective, CODES)))
    point = toy_point()
    assert (
        measure(Toy(), None)
        == synthesize(point.rtl(), "lut6" if objective == "luts" else "asic", beats=Toy().beats(CODES))[
            figure
        ]
    )


def test_a_measure_keeps_its_time_limit():
    with pytest.raises(ToolTimeout):
        yosys_measure(ExploreOptions(), "luts", CODES)(Toy(bias=99), 0.001)


@pytest.mark.parametrize(
    ("objective", "options", "message"),
    [
        ("luts", {"target": "asic"}, "needs an FPGA target"),
        ("area", {"target": "xc7"}, "needs --target asic"),
        ("energy", {}, "must be one of luts, area, power"),
        ("luts", {"liberty": __file__}, "--liberty applies to --target asic"),
        ("area", {"liberty": __file__}, "not a usable Liberty file"),
        ("area", {"liberty": "absent.lib"}, "no Liberty file"),
    ],
)
def test_senseless_objectives_are_refused_at_once(objective, options, message):
    with pytest.raises(InputError, match=message):
        yosys_measure(ExploreOptions(**options), objective, CODES)


def test_an_unknown_target_is_refused():
    with pytest.raises(InputError, match="lut6, xc7, ice40, ecp5, asic, not 'virtex'"):
        Flow(target="virtex")
