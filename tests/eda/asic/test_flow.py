import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from axcgen.sim.testbench import expected_answers

from axcgen.eda.asic.flow import map_to_cells
from axcgen.eda.asic.library import load_library
from axcgen.eda.asic.schedule import schedule
from axcgen.eda.asic.switching import simulate_gates
from axcgen.eda.deadline import Deadline
from axcgen.eda.rtl import Rtl
from axcgen.eda.synthesis import synthesize
from tests.toy import CODES, toy_point

# Each answer is the beat of 40 cycles before: a memory that is written as well as read.
DELAY_LINE = """
module line(input clk, input rst, input [7:0] s_axis_tdata, input s_axis_tvalid, output s_axis_tready,
            input m_axis_tready, output [7:0] m_axis_tdata, output m_axis_tvalid);
  reg [7:0] words [39:0];
  reg [5:0] at;
  assign {s_axis_tready, m_axis_tvalid, m_axis_tdata} = {1'b1, s_axis_tvalid, words[at]};
  always @(posedge clk) begin
    if (s_axis_tvalid) words[at] <= s_axis_tdata;
    at <= rst || at == 39 ? 0 : at + s_axis_tvalid;
  end
endmodule
"""


def answers_of_gates(rtl, beats, folder, library=None, **options):
    netlist = map_to_cells(rtl, load_library(library), folder, **options)
    return netlist, simulate_gates(
        netlist, schedule(netlist), beats, len(beats), 1000, Deadline(None)
    ).answers


@pytest.mark.parametrize(
    ("heavy", "bare", "split"), [(False, True, False), (True, False, False), (True, False, True)]
)
def test_the_mapped_gates_give_the_emulators_answers(tmp_path, heavy, bare, split):
    point = toy_point(heavy=heavy)
    rtl = point.rtl(scores=True, bare=bare)
    then = ["tee -o area.txt stat -liberty cells.lib"]
    netlist, answers = answers_of_gates(rtl, point.design.beats(CODES), tmp_path, split=split, then=then)
    assert np.array_equal(answers, expected_answers(rtl.manifest, point.design.scores(CODES)))
    area = float(re.search(r"Chip area.*: ([\d.]+)", (tmp_path / "area.txt").read_text())[1])
    assert sum(used.cell.area * len(used.parts) for used in netlist.instances) == area


def test_a_written_memory_is_simulated(tmp_path):
    beats = CODES[:, :1].astype(np.uint8)
    netlist, answers = answers_of_gates(Rtl("line", DELAY_LINE, {}), beats, tmp_path)
    assert [memory.content.shape for memory in netlist.memories] == [(40, 8)]
    assert np.array_equal(answers[40:], beats[:-40])


def test_six_input_gates_are_simulated(tmp_path):
    generic = load_library(None).text
    timing = re.search(r"timing \(\) \{.*?\n      \}", generic, re.S)[0]
    arcs = "".join(timing.replace('"A"', f'"{pin}"').replace("negative", "positive") for pin in "ABCDEF")
    pins = "".join(f"pin ({pin}) {{ direction : input; }}" for pin in "ABCDEF")
    output = f'pin (Y) {{ direction : output; function : "A B + C D + E F"; {arcs} }}'
    cell = f"cell (AO222) {{ area : 1; {pins} {output} }}"
    (tmp_path / "wide.lib").write_text(generic.rstrip()[:-1] + cell + "}")
    text = "module w(input [7:0] x, output [7:0] y); assign y = &x[1:0] | &x[3:2] | &x[5:4]; endmodule"
    beats = np.arange(64, dtype=np.uint8)[:, None]
    netlist, answers = answers_of_gates(Rtl("w", text, {}), beats, tmp_path, tmp_path / "wide.lib")
    assert [used.cell.name for used in netlist.instances] == ["AO222"]
    assert np.array_equal(answers, (beats & beats >> 1 & 0b10101) > 0)


def test_an_inverter_worked_by_hand():
    text = "module n(input [7:0] x, output [7:0] y); assign y = {7'b0, !x[0]}; endmodule"
    rtl = Rtl("n", text, {"beats_per_sample": 1, "latency": 0})
    report = synthesize(rtl, "asic", beats=np.array([[0], [0], [1], [1]] * 25, np.uint8))
    assert (report["cells"], report["area"], report["delay_ns"]) == ({"INV": 1}, 0.5, 0.005)
    # 49 toggles of 0.5 fJ in 100 cycles of 10 ns, and 2 nW of leakage.
    assert report["power_mw"] == pytest.approx(49 * 0.5e-15 / 1e-6 * 1e3 + 2e-6)


def test_power_follows_the_rows_and_the_clock():
    point = toy_point(heavy=True)
    busy, fast = point.synth("asic"), point.synth("asic", clock_mhz=200)
    still = replace(point, stimulus=CODES[:1].repeat(200, 0)).synth("asic")
    assert (busy["library"], busy["memory_bits"], busy["area"]) == ("generic", 512 * 16, still["area"])
    assert still["power_by_kind_mw"]["switching"] < busy["power_by_kind_mw"]["switching"] / 20
    leakage = busy["power_by_kind_mw"]["leakage"]
    assert fast["power_mw"] - leakage == pytest.approx(2 * (busy["power_mw"] - leakage), rel=1e-5)


def test_figures_agree_with_opensta():
    from benchmarks.opensta import OSU, compare

    if not (shutil.which("sta") and OSU.exists()):
        pytest.skip("needs Debian's opensta and qflow-tech-osu018")
    figures = {name: ours / theirs for name, ours, theirs in compare(toy_point().rtl(), OSU, 0.2)}
    for name in ("area (Yosys)", "delay, ns", "switching power, mW", "leakage, mW"):
        assert figures[name] == pytest.approx(1, abs=0.02)
