import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from axcgen.sim.runner import simulate

from axcgen.eda.synthesis import synthesize
from axcgen.eda.verilog import generate
from axcgen.models import load_model
from axcgen.multipliers.catalog import find_multiplier
from axcgen.networks.circuit.streaming import AddStage
from axcgen.networks.requantisation import DOUBLE_ROUNDING, FLOAT32_EVEN, Requantisation
from axcgen.options import CircuitOptions, ModelOptions
from tests.conftest import skip_unless
from tests.multipliers.netlists import NETLISTS, imported_multiplier
from tests.networks.circuit.graphs import OPERATORS, small_network
from tests.networks.tflite_graphs import Graph, imported, litert_logits, random_codes


def on_icarus(network, *, stalls=True, emulated=None, rows=4, **options):
    skip_unless(shutil.which("iverilog"), "needs Icarus Verilog")
    rtl = generate(network, CircuitOptions(scores=True, **options))
    return rtl, simulate(rtl, emulated or network, random_codes(network, rows), "icarus", stalls=stalls)


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_operator_equals_the_emulator_under_stalls(operator, tmp_path):
    seed = OPERATORS.index(operator)
    network = small_network(seed, tmp_path, [operator])
    _, result = on_icarus(network, macs=(6, 14, 40)[seed % 3])
    assert result["mismatches"] == 0, result["problem"]
    assert result["layers_compared"] == len(network.layers)


@pytest.mark.parametrize("seed", range(100, 104))
def test_random_graphs_match_and_take_the_predicted_cycles(seed, tmp_path):
    rtl, result = on_icarus(small_network(seed, tmp_path), stalls=False, macs=(8, 16, 60)[seed % 3])
    assert result["mismatches"] == 0, result["problem"]
    assert result["latency"] == pytest.approx(rtl.manifest["latency"], rel=0.05)
    assert result["cycles_per_sample"] == pytest.approx(rtl.manifest["cycles_per_sample"], rel=0.05)


@pytest.mark.parametrize("operators", [["max", "pad", "join"], ["add", "unary", "average"]])
def test_bits_that_no_multiplier_reads_are_not_carried(operators, tmp_path):
    network = small_network(5, tmp_path, [*operators, "conv"], [find_multiplier("bw_3_3_0")])
    rtl, result = on_icarus(network, macs=12, rows=2)
    assert result["mismatches"] == 0, result["problem"]
    unread = [probe["unread_bits"] for probe in rtl.manifest["probes"]]
    assert unread[-1] == 0 and unread.count(3) >= 2


@pytest.mark.parametrize("name", NETLISTS)
def test_an_imported_multiplier_works_in_dense_and_depthwise_arrays(name, tmp_path):
    network = small_network(22, tmp_path, ["depthwise"], [imported_multiplier(name, tmp_path)])
    _, result = on_icarus(network, macs=10, rows=3)
    assert result["mismatches"] == 0, result["problem"]


def test_an_imported_multiplier_keeps_its_gates_and_is_written_once(tmp_path):
    multiplier = imported_multiplier("plain", tmp_path)
    rtl = generate(small_network(0, tmp_path, ["conv"], [multiplier]), CircuitOptions(name="mine", macs=12))
    (block,) = rtl.manifest["blocks"]
    assert all(module.startswith("mine") for module in rtl.modules)
    assert rtl.text.count(f"  {block} ") == rtl.manifest["multipliers"] > 6
    # Its table is the exact one, which the family would write with adders.
    assert "+" not in rtl.modules[block]
    gates = len(re.findall("[&|^~]", rtl.modules[block]))
    assert gates == pytest.approx(len(multiplier.netlist.kinds), abs=2)


def test_no_accumulator_overflows_at_the_extremes(tmp_path):
    graph = Graph((1, 1, 64), scale=0.001, zero_point=127)
    weights = np.repeat([[-127], [127], [-127], [1]], 64, 1)
    bias = [-2_072_000, 2_072_000, 2**30, -(2**30)]
    content = graph.content(graph.dense(graph.input, 4, weights=weights, bias=bias))
    network = imported(content, tmp_path)
    codes = random_codes(network, 4)
    assert np.array_equal(network.scores(codes), litert_logits(content, codes))
    assert abs(int(network.scores(codes)[0, 0])) < 127
    _, result = on_icarus(network, macs=8)
    assert result["mismatches"] == 0, result["problem"]


@pytest.mark.parametrize(
    ("factors", "rule", "circuit"),
    [
        # Sums of 40 bits lose their low bits in a float32, and many of them then fall on a tie.
        ([(1 << 32) + 1, (1 << 31) - 3], Requantisation.of(FLOAT32_EVEN, 2.0**-32, 4), "searched"),
        ([301, 150], Requantisation.of(DOUBLE_ROUNDING, 2.0**-8, -90, -90), "partial"),
    ],
)
def test_an_add_rounds_as_the_emulator_does(factors, rule, circuit, tmp_path):
    graph = Graph((6, 6, 2))
    network = imported(graph.content(graph.add(graph.input, graph.conv(graph.input, 2, (1, 1)))), tmp_path)
    add = replace(network.layers[1], terms=np.outer(factors, np.arange(-128, 128)), requantisation=rule)
    rtl, result = on_icarus(network.with_layers([add]), macs=2)
    assert result["mismatches"] == 0, result["problem"]
    assert circuit in rtl.modules[rtl.parts[add.name]]


def test_a_mismatch_names_the_first_layer_and_position(tmp_path):
    network = small_network(3, tmp_path, ["conv", "conv"])
    layer = network.convolutions[1]
    changed = network.with_layers([replace(layer, bias=layer.bias + 3000)])
    _, result = on_icarus(network, emulated=changed, macs=8)
    codes = random_codes(network, 4)
    at = network.layers.index(layer) + 1
    sample, *position = np.argwhere(network.tensors(codes)[at] != changed.tensors(codes)[at])[0].tolist()
    assert f"layer {layer.name} differs first in sample {sample + 1}, at {position}" in result["problem"]


def test_a_skip_connection_would_deadlock_without_its_fifo(tmp_path, monkeypatch):
    graph = Graph((5, 4, 2))
    network = imported(graph.content(graph.add(graph.input, graph.conv(graph.input, 2, (5, 3)))), tmp_path)
    assert on_icarus(network, macs=4)[1]["mismatches"] == 0
    monkeypatch.setattr(AddStage, "buffer_sizes", lambda *_: [4, 4])
    assert on_icarus(network, macs=4)[1]["mismatches"] == 4


def test_dsp_blocks_take_the_exact_products_and_shorter_operands_save_logic(tmp_path):
    graph = Graph((4, 4, 2))
    exact = imported(graph.content(graph.conv(graph.input, 2)), tmp_path)
    cheap = exact.with_layers([replace(exact.layers[0], multiplier=find_multiplier("mul8s_1L2N"))])
    in_dsps, result = on_icarus(exact, macs=6, dsp=True)
    assert result["mismatches"] == 0, result["problem"]
    rival = synthesize(in_dsps)
    full, reduced = (synthesize(generate(network, CircuitOptions(macs=6))) for network in (exact, cheap))
    assert (rival["dsps"], full["dsps"]) == (6, 0)
    assert rival["luts"] < full["luts"] > reduced["luts"]
    assert reduced["flip_flops"] < full["flip_flops"]
    layers = [layer.name for layer in exact.layers]
    assert [part["name"] for part in full["parts"]] == ["unpack", *layers, "argmax", "other"]


def test_lenet_on_verilator(shared):
    skip_unless(shutil.which("verilator"), "needs Verilator")
    network = load_model(shared / "tflite" / "lenet5.tflite", ModelOptions()).with_multiplier("mul8s_1KVA")
    codes = (np.load(shared / "images" / "mnist_test.npz")["x"][:5] ^ 128).view(np.int8)
    rtl = generate(network, CircuitOptions(macs=8))
    result = simulate(rtl, network, codes, "verilator")
    assert result["mismatches"] == 0, result["problem"]
    predicted = rtl.manifest["latency"] + 4 * rtl.manifest["cycles_per_sample"]
    assert simulate(rtl, network, codes, "verilator", stalls=False)["cycles"] == pytest.approx(
        predicted, rel=0.05
    )
