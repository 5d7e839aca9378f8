"""`axcgen demo`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from axcgen.cli.front import print_front
from axcgen.cli.printing import JsonOption, print_json, suggest_next
from axcgen.errors import ToolError


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="RUN", help="The run folder.")] = Path(
        "axcgen-demo"
    ),
    as_json: JsonOption = False,
) -> None:
    """Run the whole flow on scikit-learn's digits: search, Verilog, LUTs, simulation, report."""
    from sklearn.datasets import load_digits

    from axcgen.exploration import explore
    from axcgen.sim.runner import find_simulator

    logging.getLogger("axcgen").info("The data is scikit-learn's: 1,797 handwritten digits of 8 x 8 pixels.")
    X, y = load_digits(return_X_y=True)
    run = explore(X, y, trees=4, depth=6, generations=12, output=output)
    point = run.point("loss:1")
    point.verilog(output / "rtl")
    report = point.synth()
    simulator = find_simulator()
    check = point.simulate(X[:500], simulator=simulator or "amaranth")
    page = run.report()
    if as_json:
        print_json({"front": run.summary, "synth": report, "simulate": check, "report": str(page)})
    else:
        print_front(run)
        print(f"\nPoint {point.figures['id']} is in {output / 'rtl'}; Yosys counts {report['luts']:,} LUTs.")
        if simulator is None:
            print("No Verilog simulator is installed, so the circuit was checked in Amaranth's simulator.")
        print(f"Simulation ({check['simulator']}): {check['rows']} rows, {check['mismatches']} mismatches.")
        print(f"Open {page} in a browser to see the front.")
        suggest_next("explore", "YOUR_TABLE.csv", "-o", "run")
    if check["mismatches"]:
        raise ToolError("the circuit and the emulator disagree")
