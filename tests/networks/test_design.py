from dataclasses import replace

import numpy as np
import pytest

from axcgen import storage
from axcgen.data.samples import Samples
from axcgen.errors import InputError
from axcgen.networks.inputs import Input
from axcgen.options import ModelOptions
from tests.networks.cases import TABLE, with_random_multipliers
from tests.networks.tflite_graphs import Graph, imported, random_codes, random_graph

RGB = Input(shape=(2, 1, 3), step=0.5, zero_point=-3)


@pytest.mark.parametrize("swapped", [False, True])
def test_the_accumulator_is_the_documented_sum(tmp_path, swapped):
    graph = Graph((3, 4, 2))
    network = imported(graph.content(graph.conv(graph.input, 3)), tmp_path)
    layer = replace(network.layers[0], multiplier=TABLE, swapped=swapped)
    codes, zero = random_codes(network, 3)[2], layer.input_zero_point
    expected = np.zeros((3, 4, 3), int) + layer.bias
    for row, column, output, down, right, channel in np.ndindex(3, 4, 3, 3, 3, 2):
        inside = 0 <= row + down - 1 < 3 and 0 <= column + right - 1 < 4
        x = int(codes[row + down - 1, column + right - 1, channel]) if inside else zero
        w = int(layer.weights[output, down, right, channel])
        a, b = (w, x) if swapped else (x, w)
        expected[row, column, output] += TABLE.table[a + 128, b + 128] - zero * w
    np.testing.assert_array_equal(layer.accumulate(codes[None])[0], expected)


@pytest.mark.parametrize("seed", range(10))
def test_a_stored_network_runs_the_same(tmp_path, seed):
    network = with_random_multipliers(imported(random_graph(seed), tmp_path), seed)
    loaded, codes = storage.loads(storage.dumps(network)), random_codes(network, 3)
    assert storage.digest(loaded) == storage.digest(network)
    np.testing.assert_array_equal(loaded.scores(codes), network.scores(codes))


def test_one_multiplier_everywhere_leaves_the_weights(lenet):
    changed = lenet.with_multiplier("mul8s_1L2J")
    assert changed.describe()["summary"] == "1L2J*5"
    assert all(
        new.weights is old.weights for new, old in zip(changed.convolutions, lenet.convolutions, strict=True)
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_scale_and_offset_apply_to_each_channel_and_saturate(dtype):
    source = RGB.with_options(ModelOptions(scale="1/4,1,2", offset=[0, -10, 0]))
    codes = source.encode(Samples(values=np.array([[[[1, 2, 3]], [[200, 0, 200]]]], dtype)))
    assert codes.ravel().tolist() == [-2, -19, 9, 97, -23, 127]


@pytest.mark.parametrize("shape", [(2, 3), (6,), (2, 1, 3)])
def test_samples_may_be_flat_or_lack_axes_of_length_one(shape):
    assert RGB.encode(Samples(values=np.ones((4, *shape)))).shape == (4, 2, 1, 3)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.ones((4, 3, 2, 1)), {}, "takes samples of 2 x 1 x 3 .* are 3 x 2 x 1"),
        (np.full((4, 6), np.nan), {}, "missing values"),
        (np.ones((4, 6)), {"scale": "1/0"}, "--scale must be a number"),
        (np.ones((4, 6)), {"offset": "nan"}, "--offset must be a number"),
        (np.ones((4, 6)), {"scale": 0}, "--scale must not be 0"),
        (np.ones((4, 6)), {"scale": "1,2"}, "lists 2 values, but .* 3 channels"),
        (np.ones((4, 6)), {"input": "u8"}, "--input does not apply"),
    ],
)
def test_bad_samples_and_options_are_refused(values, options, message):
    with pytest.raises(InputError, match=message):
        RGB.with_options(ModelOptions(**options)).encode(Samples(values=values))
