"""The kernels against the NumPy layers. `test_paths` runs this file again for the other instruction sets."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from axcgen.networks.emulator.cpu import apply_layer
from axcgen.networks.layers import CODES, Add, AveragePool, Convolution, Window
from axcgen.networks.requantisation import DOUBLE_ROUNDING, FLOAT32_EVEN, FLOAT64_AWAY, Requantisation
from tests.networks.cases import MULTIPLIERS, ZERO, with_one, with_random_multipliers
from tests.networks.tflite_graphs import imported, random_codes, random_graph

RULES = [DOUBLE_ROUNDING, FLOAT64_AWAY, FLOAT32_EVEN]


def dense(weights, bias, requantisation, **fields):
    return Convolution(
        name="dense",
        inputs=(0,),
        shape=(1, 1, len(weights)),
        window=Window(size=(1, 1)),
        weights=np.array(weights, np.int8)[:, None, None],
        bias=np.array(bias, np.int32),
        input_zero_point=0,
        requantisation=requantisation,
        **fields,
    )


@pytest.mark.parametrize("seed", range(30))
def test_every_layer_of_a_random_graph(tmp_path, seed):
    exact = imported(random_graph(seed), tmp_path)
    # The exact design's tensors stay varied, however bad the multipliers before a layer are.
    tensors = exact.tensors(random_codes(exact, 5))
    for network in (exact, with_random_multipliers(exact, seed), with_random_multipliers(exact, seed + 100)):
        for layer in network.layers:
            inputs = [tensors[index] for index in layer.inputs]
            np.testing.assert_array_equal(apply_layer(layer, *inputs), layer.apply(*inputs), layer.name)
        np.testing.assert_array_equal(network.scores(tensors[0]), network.tensors(tensors[0])[-1][:, 0, 0])


@pytest.mark.parametrize("multiplier", MULTIPLIERS, ids=lambda multiplier: multiplier.name)
@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("depthwise", [False, True])
def test_long_sums_of_extreme_products_are_exact_to_the_last_bit(multiplier, swapped, depthwise):
    weights = np.repeat([[-128], [127], [-127], [-1], [85]], 300, 1)
    for code in (-128, 127, -1, 86):
        table = multiplier.table.T if swapped else multiplier.table
        bias = 7 - 300 * table[code + 128, weights[:, 0] + 128]
        layer = dense(
            weights, bias, Requantisation.of(FLOAT64_AWAY, [1] * 5, 0), multiplier=multiplier, swapped=swapped
        )
        codes = np.full((3, 1, 1, 300), code, np.int8)
        if depthwise:
            layer = replace(
                layer, groups=5, window=Window(size=(20, 15)), weights=layer.weights.reshape(5, 20, 15, 1)
            )
            codes = np.full((3, 20, 15, 5), code, np.int8)
        assert (apply_layer(layer, codes) == 7).all()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("low", [-128, -9])
@pytest.mark.parametrize(
    "ratios",
    [[1 / 4, 1 / 6, 1 / 64, 0.0123, 0.3], [1 / 2, 1, 3.7, 1 / 8, 1000], [2**-24, 1e-7, 3e-9, 2**-31, 1e-12]],
)
def test_each_rounding_on_both_sides_of_its_steps(rule, low, ratios):
    levels = np.array([-300, -100.5, -2.5, -0.5, 0, 0.5, 1.5, 77.5, 300])
    bias = np.clip(levels[:, None] / ratios, -(2**31) + 300, 2**31 - 300).ravel()
    layer = dense(np.ones((len(bias), 1)), bias, Requantisation.of(rule, ratios * len(levels), -9, low, 120))
    codes = CODES.astype(np.int8).reshape(-1, 1, 1, 1)
    np.testing.assert_array_equal(apply_layer(layer, codes), layer.apply(codes))


@given(
    slopes=st.tuples(*[st.sampled_from([1 << 19, 1 << 20]) | st.integers(0, 1 << 23)] * 2),
    rule=st.sampled_from(RULES),
    roughness=st.sampled_from([1, 3, 1 << 22]),
    zero_point=st.integers(-128, 127),
)
def test_an_add_on_all_pairs(slopes, rule, roughness, zero_point):
    terms = np.outer(slopes, CODES + 5) + np.random.default_rng(0).integers(0, roughness, (2, 256))
    requantisation = Requantisation.of(rule, 2**-20, zero_point)
    layer = Add(name="add", inputs=(0, 1), shape=(256, 256, 1), terms=terms, requantisation=requantisation)
    pairs = (np.indices((1, 256, 256, 1))[1:3] - 128).astype(np.int8)
    np.testing.assert_array_equal(apply_layer(layer, *pairs), layer.apply(*pairs))


@pytest.mark.parametrize("count", [2, 6, 49, 2046, 2050])
def test_an_average_on_both_sides_of_its_ties(count):
    sums = (
        (np.array([-127.5, -60.5, -0.5, 0.5, 99.5, 126.5])[:, None] * count + [-1, 0, 1]).astype(int).ravel()
    )
    codes = ((sums + np.arange(count)[:, None]) // count).astype(np.int8).reshape(1, 1, count, -1)
    layer = AveragePool(name="pool", inputs=(0,), shape=(1, 1, len(sums)), window=Window(size=(1, count)))
    np.testing.assert_array_equal(apply_layer(layer, codes), layer.apply(codes))


@pytest.mark.parametrize("multiplier", MULTIPLIERS[:2], ids=lambda multiplier: multiplier.name)
def test_batches_and_threads_change_nothing(lenet, multiplier):
    network, codes = with_one(lenet, multiplier), random_codes(lenet, 7)
    expected = network.tensors(codes)[-1][:, 0, 0]
    np.testing.assert_array_equal(
        network.scores(np.tile(codes, (171, 1, 1, 1)), jobs=3), np.tile(expected, (171, 1))
    )
    assert network.scores(codes[:0]).shape == (0, 10)


def test_a_multiplier_that_gives_zero_changes_the_outputs_after_a_warm_run(lenet):
    codes = random_codes(lenet, 8)
    assert len(np.unique(lenet.scores(codes), axis=0)) == 8
    assert len(np.unique(with_one(lenet, ZERO).scores(codes), axis=0)) == 1


def test_memory_does_not_grow_with_the_samples(lenet):
    codes = random_codes(lenet, 6000)
    lenet.scores(codes[:600], jobs=1)
    tracemalloc.start()
    scores = lenet.scores(codes, jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scores.nbytes + 100_000
