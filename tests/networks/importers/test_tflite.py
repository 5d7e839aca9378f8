import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from axcgen.data.samples import Samples
from axcgen.errors import InputError
from axcgen.options import ModelOptions
from tests.networks.tflite_graphs import Graph, imported, litert_logits, random_codes, random_graph, resnet


def assert_equals_litert(content, folder, count=6):
    network = imported(content, folder)
    codes = random_codes(network, count)
    expected = litert_logits(content, codes)
    np.testing.assert_array_equal(network.tensors(codes[-1:])[-1].ravel(), expected[-1])
    np.testing.assert_array_equal(network.scores(codes), expected)
    return expected


@pytest.mark.parametrize(
    ("name", "macs"),
    [
        ("lenet5", 416_520),
        ("resnet8", 12_501_632),
        ("kws", 2_656_768),
        ("vww", 7_489_664),
        ("anomaly", 264_192),
    ],
)
def test_public_int8_models_equal_litert(shared, tmp_path, name, macs):
    content = (shared / "tflite" / f"{name}.tflite").read_bytes()
    assert_equals_litert(content, tmp_path)
    assert sum(layer["macs"] for layer in imported(content, tmp_path).describe()["layers"]) == macs


@pytest.mark.parametrize(
    ("name", "scale", "as_input"),
    [
        ("resnet8_barone", "1/255", lambda pixels: (pixels / 255).astype(np.float32)),
        ("resnet_large", 1, lambda pixels: (pixels ^ 128).view(np.int8)),
        ("lenet5_b", 1, lambda pixels: pixels),
    ],
)
def test_float_int8_and_uint8_inputs_equal_litert(shared, tmp_path, name, scale, as_input):
    content = (shared / "tflite" / f"{name}.tflite").read_bytes()
    network = imported(content, tmp_path)
    samples = Samples(values=np.random.default_rng(0).integers(0, 256, (3, *network.input.shape), np.uint8))
    network = network.for_samples(samples, ModelOptions(scale=scale))
    expected = litert_logits(content, as_input(samples.values))
    np.testing.assert_array_equal(network.scores(network.encode(samples)), expected)


def test_a_float_input_rounds_ties_as_litert_does(tmp_path):
    graph = Graph((40,), scale=0.5, zero_point=3)
    graph.graph.inputs = [(source := graph.tensor((1, 40), dtype="float32")).index]
    content = graph.content(graph.dense(graph.operator("QUANTIZE", [source], graph.input), 30))
    values = np.arange(-300, 300, dtype=np.float32).reshape(-1, 40) / 4
    network = imported(content, tmp_path)
    np.testing.assert_array_equal(
        network.scores(network.encode(Samples(values=values))), litert_logits(content, values)
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_equal_litert(tmp_path, seed):
    assert_equals_litert(random_graph(seed), tmp_path)


@pytest.mark.parametrize("blocks", [(2, 2, 2), (4, 4, 3)], ids=["ResNet-14", "ResNet-24"])
def test_deep_residual_graphs_equal_litert(tmp_path, blocks):
    assert len(np.unique(assert_equals_litert(resnet(blocks), tmp_path, 3))) > 10


@pytest.mark.parametrize(
    ("shape", "build"),
    [
        (
            (64,),
            lambda g: g.dense(
                g.input, 3, weights=np.full((3, 64), -127), bias=[2_000_000_000, -(2**30), 900_000]
            ),
        ),
        ((9, 9, 4), lambda g: g.conv(g.input, 6, dilation=(2, 2), groups=2)),
        ((5, 5, 3), lambda g: g.conv(g.input, 7, (1, 1))),
        ((1500,), lambda g: g.dense(g.input, 4)),
        ((9, 8, 2), lambda g: g.pool(g.conv(g.input, 3), "MAX", (2, 1), (3, 3))),
        ((9, 8, 2), lambda g: g.pool(g.conv(g.input, 3), "AVERAGE", (2, 3), (3, 4))),
        ((2, 3, 4), lambda g: g.dense(g.input, 5)),
        ((12,), lambda g: g.dense(g.unary(g.dense(g.input, 40), "LOGISTIC"), 5)),
    ],
    ids=[
        "extremes",
        "dilated groups",
        "1x1",
        "1500 inputs",
        "sparse max",
        "sparse mean",
        "flatten",
        "sigmoid",
    ],
)
def test_known_pitfalls_equal_litert(tmp_path, shape, build):
    graph = Graph(shape)
    assert_equals_litert(graph.content(build(graph)), tmp_path)


def test_one_sigmoid_output_is_two_classes(tmp_path):
    graph = Graph((12,), seed=1)
    content = graph.content(graph.unary(graph.dense(graph.input, 1), "LOGISTIC"))
    network = imported(content, tmp_path)
    codes = random_codes(network, 50)
    above_half = litert_logits(content, codes)[:, 0] > 0
    assert 0 < above_half.sum() < 50
    np.testing.assert_array_equal(network.scores(codes).argmax(1), above_half)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda g: g.dense(g.unary(g.conv(g.input, 4), "HARD_SWISH"), 3),
            "operator 1, HARD_SWISH, is not supported",
        ),
        (lambda g: g.conv(g.input, 4, activation=4), "operator 0, CONV_2D: of the fused activations"),
        (lambda g: g.add(x := g.conv(g.input, 4), g.mean(x, (1, 2))), "operator 2, ADD: broadcasting"),
        (lambda g: g.dense(g.input, 1), "single output"),
        (lambda g: g.dense(g.input, 2, bias=[2**31 - 1, 0]), "overflow 32 bits"),
        (
            lambda g: g.pad(g.conv(g.input, 4), [(0, 9000), (0, 9000), (0, 0)]),
            "may hold 1 to 16,777,216 values",
        ),
        (lambda g: g.operator("RELU", [g.input], g.tensor((1, 4, 4, 2), dtype="int16")), "computes in int16"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path, build, message):
    graph = Graph((4, 4, 2))
    with pytest.raises(InputError, match=message):
        imported(graph.content(build(graph)), tmp_path)


@pytest.mark.parametrize("share", [0.0001, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_refused(shared, tmp_path, share):
    content = (shared / "tflite" / "lenet5.tflite").read_bytes()
    with pytest.raises(InputError, match=r"truncated|not a TFLite model"):
        imported(content[: int(share * len(content))], tmp_path)


@given(
    seed=st.integers(0, 5),
    changes=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_a_damaged_file_gives_a_working_network_or_a_refusal(tmp_path_factory, seed, changes):
    content = bytearray(random_graph(seed, 3))
    for place, byte in changes:
        content[int(place * len(content))] = byte
    with contextlib.suppress(InputError):
        network = imported(bytes(content), tmp_path_factory.getbasetemp())
        codes = random_codes(network, 2)
        np.testing.assert_array_equal(network.scores(codes), network.tensors(codes)[-1][:, 0, 0])
