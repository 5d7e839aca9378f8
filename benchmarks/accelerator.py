"""The network accelerator: its proof against the emulator, its speed, and what approximation saves.

Caches start empty. Verilator must be on PATH for the proof.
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

from axcgen.eda.synthesis import Flow, synthesize_design
from axcgen.eda.verilog import generate
from axcgen.models import load_model
from axcgen.multipliers.catalog import find_multiplier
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


def proof(arguments):
    """The second run has no stalls and reuses the first one's build."""
    header(
        *("Model", "Point", "Images", "Mismatches", "Multipliers", "Busy"),
        *("Cycles per image, predicted", "simulated", "Latency, predicted", "simulated", "s per image"),
    )
    for model in arguments.models:
        exact, codes = load(arguments, model)
        for point, network in {"exact": exact, "mixed": mixed(exact)}.items():
            rtl = generate(network, CircuitOptions(macs=arguments.macs, scores=True))
            stalled = simulate(rtl, network, codes, "verilator")
            free, seconds = timed(arguments, simulate, rtl, network, codes, "verilator", stalls=False)
            plan, period = rtl.manifest, free["cycles_per_sample"]
            busy = sum(layer.macs for layer in network.convolutions) / period / plan["multipliers"]
            row(
                *(model, point, len(codes), stalled["mismatches"] + free["mismatches"], plan["multipliers"]),
                *(f"{busy:.0%}", plan["cycles_per_sample"], round(period), plan["latency"], free["latency"]),
                f"{seconds / len(codes):.2f}",
            )


def speed(arguments):
    header("Model", "Verilog, s", "LUT report, s", "Again, s", "Largest process, MiB")
    for model in arguments.models:
        network, codes = load(arguments, model)
        options = CircuitOptions(macs=arguments.macs)
        seconds = [timed(arguments, generate, network, options)[1]]
        seconds += [timed(arguments, synthesize_design, network, options, Flow(), codes)[1] for _ in range(2)]
        peak = max(
            resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )
        row(model, *(f"{value:.2f}" for value in seconds), peak >> 10)


def savings(arguments):
    header(
        *("Model", "Design", "Multiplier energy", "LUTs", "Flip-flops", "Block RAMs", "DSPs"),
        *("Area", "mW", "Memory bits"),
    )
    for model in arguments.models:
        exact, codes = load(arguments, model)
        cheap = exact.with_multiplier("mul8s_1L2L")
        for name, network, dsp in (("exact", exact, False), ("1L2L", cheap, False), ("--dsp", exact, True)):
            options = CircuitOptions(macs=arguments.macs, dsp=dsp)
            fpga = synthesize_design(network, options, Flow(), codes)
            asic = {} if dsp else synthesize_design(network, options, Flow(target="asic"), codes)
            row(
                *(model, name, f"{network.multiplier_energy() / exact.multiplier_energy():.0%}"),
                *(fpga[key] for key in ("luts", "flip_flops", "brams", "dsps")),
                *(
                    [round(asic["area"]), f"{asic['power_mw']:.2f}", asic["memory_bits"]]
                    if asic
                    else [""] * 3
                ),
            )


def main():
    parts = {part.__name__: part for part in (speed, proof, savings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--parts", nargs="+", choices=parts, default=["speed", "proof"])
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--macs", type=int)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy with other work")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["AXCGEN_CACHE"] = cache
        for part in arguments.parts:
            parts[part](arguments)


if __name__ == "__main__":
    main()
