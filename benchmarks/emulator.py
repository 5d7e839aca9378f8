"""The network emulator on whole models, for each vector path, beside a compiled loop with one table
look-up a product and LiteRT's exact XNNPACK kernels. The loop is timed on its products alone.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numba import njit

from axcgen.data.samples import Samples
from axcgen.models import load_model
from axcgen.multipliers.catalog import find_multiplier
from axcgen.multipliers.design import EXACT, Multiplier
from axcgen.networks.emulator.cpu import apply_layer, batch_size
from axcgen.networks.emulator.target import TARGET, available
from axcgen.options import ModelOptions

DATA = Path(__file__).parents[2] / "shared" / "data"
IMAGES = {(28, 28, 1): "mnist_test.npz", (32, 32, 3): "cifar10_train_5k.npz"}
MODELS = ["lenet5", "resnet8", "resnet8_barone", "resnet_large", "kws", "vww"]
# Compiling for a processor that has nothing wider keeps a path from borrowing registers.
PROCESSORS = {"avx2": "haswell", "portable": "generic"}
# With its lowest output stuck at 1, the exact multiplier is no sum of masked products.
TABLE = Multiplier(
    name="table", source=replace(EXACT.netlist, outputs=np.append(1, EXACT.netlist.outputs[1:]))
)


@njit
def look_up(windows, weights, table, sums):
    for row in range(windows.shape[0]):
        for output in range(weights.shape[0]):
            codes, factors, total = (
                windows[row, output * windows.shape[1] // len(weights)],
                weights[output],
                0,
            )
            for at in range(len(factors)):
                total += table[codes[at], factors[at]]
            sums[row, output] = total


def seconds(function, repeats):
    function()
    best = np.inf
    for _ in range(repeats):
        started = clock()
        function()
        best = min(best, clock() - started)
    return best


def loop_seconds(network, codes, repeats):
    tensors, total = [codes], 0.0
    for layer in network.layers:
        tensors.append(apply_layer(layer, *(tensors[index] for index in layer.inputs)))
    table = TABLE.table.astype(np.int16)
    for layer in network.convolutions:
        taps = np.stack(list(layer.window.taps(tensors[layer.inputs[0]], layer.input_zero_point)), 3)
        grouped = taps.reshape(-1, taps.shape[3], layer.groups, layer.weights.shape[3]).transpose(0, 2, 1, 3)
        windows = np.ascontiguousarray(grouped).reshape(len(grouped), layer.groups, -1).view(np.uint8) ^ 128
        weights = layer.weights.reshape(len(layer.weights), -1).view(np.uint8) ^ 128
        arguments = (windows, weights, table, np.empty((len(windows), len(weights)), np.int32))
        total += seconds(lambda arguments=arguments: look_up(*arguments), repeats)
    return total / len(codes)


def xnnpack_seconds(path, repeats):
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    return seconds(lambda: [interpreter.invoke() for _ in range(200)], repeats) / 200


def codes_for(network, count):
    if network.input.shape not in IMAGES:
        return np.random.default_rng(0).integers(-128, 128, (count, *network.input.shape), np.int8)
    pixels = np.load(DATA / "images" / IMAGES[network.input.shape])["x"]
    source = replace(network.input, scale=(network.input.step,))
    return source.encode(Samples(values=np.resize(pixels, (count, *pixels.shape[1:]))))


def measure(name, repeats):
    path = DATA / "tflite" / f"{name}.tflite"
    network = load_model(path, ModelOptions())
    macs, pair = sum(layer.macs for layer in network.convolutions), 2 * batch_size(network)
    codes = codes_for(network, pair * max(2, int(4e9 / macs / pair)))
    loop = loop_seconds(network, codes[: max(1, int(5e7 / macs))], repeats)
    cells = [TARGET.name, name, f"{macs / loop / 1e9:.1f}"]

    def cell(each):
        return f"{macs / each / 1e9:.0f} ({loop / each:.0f}x)"

    gains = []
    for multiplier in (find_multiplier("mul8s_1L2L"), find_multiplier("mul8s_1KVA"), TABLE):
        design = network.with_layers(replace(layer, multiplier=multiplier) for layer in network.convolutions)
        one, two = (seconds(lambda d=design, j=jobs: d.scores(codes, j), repeats) for jobs in (1, 2))
        cells.append(cell(one / len(codes)))
        gains.append(f"{one / two:.2f}")
    # XNNPACK picks its own instructions, so it is a peer of the best path alone.
    cells += [
        cell(xnnpack_seconds(path, repeats)) if "NUMBA_CPU_NAME" not in os.environ else "",
        ", ".join(gains),
    ]
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["lenet5", "resnet8", "kws", "vww"])
    parser.add_argument("--paths", nargs="+", default=[target.name for target in available()[:2]])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; voids the last column")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    if options.child:
        for model in options.models:
            measure(model, options.repeats)
    else:
        print("GMAC/s on one core, and times the loop's speed.")
        print("Targets with vnni: 60x, 15x and 8x; half of each with avx2; 1.7 for two cores.\n")
        print("| Path | Model | Loop | 1L2L | 1KVA | Any table | XNNPACK, exact | Two cores over one |")
        print("|---|---|---|---|---|---|---|---|", flush=True)
        for path in options.paths:
            older = (
                {} if path == TARGET.name else {"NUMBA_CPU_NAME": PROCESSORS[path], "NUMBA_CPU_FEATURES": ""}
            )
            subprocess.run([sys.executable, *sys.argv, "--child"], env=os.environ | older, check=True)
