"""The network accelerator: its proof against the emulator, its speed, and what approximation saves.

`speed` starts with empty caches. It and `proof` need Verilator on PATH. `proof` and `savings` take minutes.
"""

import argparse
import os
import resource
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from axcgen.sim.runner import simulate

import axcgen
from axcgen.eda.synthesis import Flow, synthesize_design
from axcgen.eda.verilog import generate
from axcgen.models import load_model
from axcgen.multipliers.catalog import find_multiplier
from axcgen.networks.circuit.plan import Plan
from axcgen.options import CircuitOptions, ModelOptions

# For each model, the images of the proof and how many. No data comes with kws, which gets random codes.
CASES = {"lenet5": ("mnist_test.npz", 100), "resnet8": ("cifar10_test.npz", 10), "kws": (None, 10)}
MIXED = ("mul8s_1KVA", "mul8s_1L2J", "mul8s_1KXF", "bw_1_2_5", "mul8s_1L2L")


def load(arguments, model):
    network = load_model(arguments.data / "tflite" / f"{model}.tflite", ModelOptions())
    images, count = CASES[model]
    if images is None:
        return network, np.random.default_rng(0).integers(-128, 128, (count, *network.input.shape), np.int8)
    return network, (np.load(arguments.data / "images" / images)["x"][:count] ^ 128).view(np.int8)


def mixed(network):
    """Another multiplier in each layer, every second one with its operands swapped."""
    choices = zip(network.convolutions, cycle(MIXED), cycle((False, True)))
    return network.with_layers(
        replace(layer, multiplier=find_multiplier(name), swapped=swapped) for layer, name, swapped in choices
    )


def timed(arguments, function, *values, **named):
    clock = (lambda: sum(os.times()[:4])) if arguments.cpu_time else time.perf_counter
    start = clock()
    return function(*values, **named), clock() - start


def row(*cells):
    print("|", " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in cells), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def speed(arguments):
    header(
        "Model", "Verilog, s", "LUT report, s", "Again, s", "Largest process, MiB", "Simulation, s an image"
    )
    for model in arguments.models or ["resnet8"]:
        network, codes = load(arguments, model)
        options = CircuitOptions(macs=arguments.macs)
        rtl, writing = timed(arguments, generate, network, options)
        reports = [timed(arguments, synthesize_design, network, options, Flow(), codes)[1] for _ in range(2)]
        peak = max(
            resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )
        simulate(rtl, network, codes[:1], "verilator")  # compiles
        simulating = timed(arguments, simulate, rtl, network, codes[:4], "verilator")[1] / 4
        row(model, *(f"{value:.2f}" for value in (writing, *reports)), peak >> 10, f"{simulating:.2f}")


def proof(arguments):
    """Every layer is compared under stalls; a shorter run without them gives the cycles."""
    header(
        *("Model", "Point", "Images", "Mismatches", "Multipliers", "Busy"),
        *("Cycles per image, predicted", "simulated", "Latency, predicted", "simulated"),
    )
    for model in arguments.models or CASES:
        exact, codes = load(arguments, model)
        for point, network in {"exact": exact, "mixed": mixed(exact)}.items():
            rtl = generate(network, CircuitOptions(macs=arguments.macs, scores=True))
            stalled = simulate(rtl, network, codes, "verilator")
            free = simulate(rtl, network, codes[:4], "verilator", stalls=False)
            plan, period = rtl.manifest, free["cycles_per_sample"]
            busy = sum(layer.macs for layer in network.convolutions) / period / plan["multipliers"]
            row(
                *(model, point, len(codes), stalled["mismatches"] + free["mismatches"], plan["multipliers"]),
                *(f"{busy:.0%}", plan["cycles_per_sample"], round(period), plan["latency"], free["latency"]),
            )


def savings(arguments):
    """The first run's exact design, in logic and in DSP blocks, then each run's `loss:1`."""
    runs = {path.name: axcgen.open_run(path) for path in arguments.runs}
    exact = next(iter(runs.values())).point("exact")
    designs = [("exact", exact, False), ("exact, `--dsp`", exact, True)]
    designs += [(name, run.point("loss:1"), False) for name, run in runs.items()]
    header(
        *("Design", "Held-out loss", "Multiplier energy", "LUTs", "Flip-flops", "Block RAMs", "DSPs"),
        *("Memory bits", "Area", "Power, mW"),
    )
    for name, point, dsp in designs:
        fpga = point.synth("lut6", macs=arguments.macs, dsp=dsp)
        asic = None if dsp else point.synth("asic", macs=arguments.macs)
        plan = Plan(point.design, CircuitOptions(macs=arguments.macs, dsp=dsp))
        energy = point.design.multiplier_energy() / exact.design.multiplier_energy()
        row(
            *(name, f"{point.figures['heldout_loss']:.2f}", f"{energy:.2f}"),
            *(fpga[key] for key in ("luts", "flip_flops", "brams", "dsps")),
            plan.constant_bits + plan.buffer_bits,
            *([round(asic["area"]), f"{asic['power_mw']:.1f}"] if asic else ["", ""]),
        )


def main():
    parts = {part.__name__: part for part in (speed, proof, savings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="speed")
    parser.add_argument("runs", nargs="*", type=Path, help="for savings: runs of one model")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--models", nargs="+", choices=CASES)
    parser.add_argument("--macs", type=int)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy with other work")
    arguments = parser.parse_args()
    if (arguments.part == "savings") != bool(arguments.runs):
        parser.error("savings, and no other part, takes runs")
    with tempfile.TemporaryDirectory() as cache:
        if arguments.part == "speed":
            os.environ["AXCGEN_CACHE"] = cache
        parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
