"""Cross-checks the area, delay and power of `synth --target asic` against OpenSTA, at equal activity.

Needs Debian's opensta and qflow-tech-osu018, or --liberty. Debian's OpenSTA 2.0.17 charges a cell's
rise energy plus its fall energy for every toggle, where axcgen charges their mean; the last row takes
that out.
"""

import argparse
import re
import subprocess
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestClassifier

from axcgen.data.reading import load_samples
from axcgen.eda.asic.flow import CLOCK_MHZ, map_to_cells
from axcgen.eda.asic.library import load_library
from axcgen.eda.asic.power import KINDS, power_by_part
from axcgen.eda.asic.schedule import schedule
from axcgen.eda.asic.timing import analyse_timing
from axcgen.eda.process import scratch_folder
from axcgen.eda.verilog import generate
from axcgen.models import load_model
from axcgen.options import CircuitOptions, ModelOptions

OSU = Path("/usr/share/qflow/tech/osu018/osu018_stdcells.lib")
SCRIPT = """
read_liberty cells.lib
read_verilog mapped.v
link_design {top}
create_clock -name clk -period {period} clk
set_input_delay 0 -clock clk [get_ports {{rst s_axis_tdata* s_axis_tvalid s_axis_tlast m_axis_tready}}]
set_output_delay 0 -clock clk [all_outputs]
set_power_activity -global -activity {activity}
report_checks -digits 4 -format end
report_power -digits 5
exit
"""


def compare(rtl, liberty, activity):
    """Each figure's name, ours and the other tool's."""
    library, period = load_library(liberty), 1000 / CLOCK_MHZ
    with scratch_folder() as folder:
        then = ["tee -q -o area.txt stat -liberty cells.lib", "splitnets", "opt_clean -purge"]
        netlist = map_to_cells(
            rtl, library, folder, then=[*then, "write_verilog -noattr -simple-lhs mapped.v"]
        )
        (folder / "sta.tcl").write_text(SCRIPT.format(top=rtl.name, period=period, activity=activity))
        report = subprocess.run(
            ["sta", "-no_splash", "sta.tcl"], cwd=folder, capture_output=True, text=True, input=""
        ).stdout
        area = float(re.search(r"Chip area.*: ([\d.]+)", (folder / "area.txt").read_text())[1])
    slack = min(map(float, re.findall(r"(\S+) \((?:MET|VIOLATED)\)", report)))
    internal, switching, leakage, total = (
        1000 * float(w) for w in re.search(r"^Total(.*)", report, re.M)[1].split()[:4]
    )
    timing = analyse_timing(netlist, schedule(netlist))
    power = power_by_part(netlist, timing.slews, np.full(netlist.net_count, activity), CLOCK_MHZ, 1)[0]
    ours = dict(zip(KINDS, power, strict=True))
    return [
        ("area (Yosys)", sum(used.cell.area * len(used.parts) for used in netlist.instances), area),
        ("delay, ns", timing.delay, period - slack),
        ("internal power, mW", ours["internal"], internal),
        ("switching power, mW", ours["switching"], switching),
        ("leakage, mW", ours["leakage"], leakage),
        # OpenSTA leaves a net that an input port drives, such as the clock, to whoever drives it.
        ("total power, mW", power.sum() - ours["clock_pins"], total),
        ("total power, OpenSTA's internal halved", power.sum() - ours["clock_pins"], total - internal / 2),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--liberty", type=Path, default=OSU)
    parser.add_argument("--activity", type=float, default=0.2, help="toggles of every net in a cycle")
    arguments = parser.parse_args()
    print("| Design | Figure | axcgen | OpenSTA | Difference |\n|---|---|--:|--:|--:|")
    for name, load, pipeline in (("Digits", load_digits, 1), ("Breast cancer", load_breast_cancer, 3)):
        x, y = load(return_X_y=True)
        forest = RandomForestClassifier(5, max_depth=6, random_state=0).fit(x, y)
        design = load_model(forest, ModelOptions()).for_samples(load_samples(x, y), ModelOptions())
        rtl = generate(design, CircuitOptions(pipeline=pipeline))
        for figure, ours, theirs in compare(rtl, arguments.liberty, arguments.activity):
            cells = [f"{name}, --pipeline {pipeline}", figure, f"{ours:.6g}", f"{theirs:.6g}"]
            print("|", " | ".join(cells), f"| {ours / theirs - 1:+.1%} |")


if __name__ == "__main__":
    main()
