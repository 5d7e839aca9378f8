from dataclasses import replace

import numpy as np
import pytest

from axcgen.multipliers.catalog import family_member
from axcgen.multipliers.design import EXACT
from axcgen.networks.fitting import convolution
from axcgen.networks.fitting.network import Fitter
from axcgen.networks.fitting.offsets import with_class_offsets
from axcgen.networks.fitting.operands import Wiring
from axcgen.options import ModelOptions
from tests.networks.cases import TABLE, ZERO, digits, with_one
from tests.networks.tflite_graphs import imported, random_codes, random_graph, resnet

FOUR_BITS = family_member(4, 4)


@pytest.fixture(scope="module")
def images(shared, lenet):
    """Codes and labels."""
    samples = digits(shared, 3000)
    return lenet.for_samples(samples, ModelOptions(scale="1/255")).encode(samples), samples.labels


def fitted(network, codes, multiplier, swapped=False):
    wirings = {layer.name: Wiring(multiplier, swapped) for layer in network.convolutions}
    return Fitter(network, codes, 0.25).fit(wirings)


def logit_error(design, exact, codes):
    return np.sqrt(np.mean((design.scores(codes, 1) - exact.scores(codes, 1)) ** 2.0))


@pytest.mark.parametrize(
    ("multiplier", "swapped"),
    [(FOUR_BITS, False), (family_member(2, 4, 9), False), (family_member(6, 0), True), (TABLE, True)],
)
def test_a_fit_keeps_the_answers(lenet, images, multiplier, swapped):
    design, unseen = fitted(lenet, images[0][:400], multiplier, swapped), images[0][1000:]
    assert {(layer.multiplier, layer.swapped) for layer in design.convolutions} == {(multiplier, swapped)}
    assert np.mean(design.scores(unseen, 1).argmax(1) == lenet.scores(unseen, 1).argmax(1)) > 0.99


@pytest.mark.parametrize("count", [1, 2, 16, 40])
@pytest.mark.parametrize("multiplier", [FOUR_BITS, family_member(1, 1), family_member(0, 0, 4)])
def test_few_images_are_better_than_no_fit(lenet, images, count, multiplier):
    design, unseen = fitted(lenet, images[0][:count], multiplier), images[0][1000:1500]
    assert logit_error(design, lenet, unseen) < logit_error(with_one(lenet, multiplier), lenet, unseen)


@pytest.mark.parametrize("count", [1, 64])
@pytest.mark.parametrize("blank", [False, True])
def test_images_that_are_all_alike_make_a_singular_fit_that_still_works(lenet, images, count, blank):
    codes = images[0][:1].repeat(count, 0)
    design = fitted(lenet, np.full_like(codes, -128) if blank else codes, family_member(2, 2))
    unseen = images[0][1000:1500]
    assert np.mean(design.scores(unseen, 1).argmax(1) == images[1][1000:1500]) > 0.95


def test_a_layer_too_wide_for_least_squares_is_rounded_and_its_bias_corrected(lenet, images, monkeypatch):
    monkeypatch.setattr(convolution, "_MOST_WEIGHTS", 100)
    design, unseen = fitted(lenet, images[0][:400], FOUR_BITS), images[0][1000:]
    assert np.mean(design.scores(unseen, 1).argmax(1) == lenet.scores(unseen, 1).argmax(1)) > 0.99


def test_dead_and_constant_channels_survive(lenet, images):
    layer = lenet.convolutions[1]
    weights, bias = layer.weights.copy(), layer.bias.copy()
    weights[:3], bias[:3] = 0, [0, -9000, 9000]
    damaged = lenet.with_layers([replace(layer, weights=weights, bias=bias)])
    design, unseen = fitted(damaged, images[0][:400], FOUR_BITS), images[0][1000:1500]
    assert logit_error(design, damaged, unseen) < 3


def test_a_multiplier_that_gives_zero_leaves_each_logits_mean(lenet, images):
    codes = images[0][:200]
    np.testing.assert_allclose(
        fitted(lenet, codes, ZERO).scores(codes[:1])[0], lenet.scores(codes).mean(0), atol=1
    )


@pytest.mark.parametrize("graph", [*map(random_graph, range(30)), resnet((1, 1, 1))], ids=range(31))
def test_new_scales_keep_the_function_of_any_graph(tmp_path, graph):
    network = imported(graph, tmp_path)
    codes = random_codes(network, 300)
    spread = network.scores(codes[200:], 1).std(0).mean()
    assert logit_error(fitted(network, codes[:200], EXACT), network, codes[200:]) < 1 + 0.15 * spread


def test_stretching_evens_out_the_channels(lenet, images):
    codes = images[0][:300]
    spreads = []
    for network in (lenet, fitted(lenet, codes, EXACT)):
        tensor = network.tensors(codes[:40])[1]
        reach = np.ptp(tensor.astype(int), (0, 1, 2))
        spreads.append(reach.max() / reach[reach > 0].min())
    assert spreads[1] < spreads[0] ** 0.75


def test_class_offsets_undo_a_bias_but_neither_luck_nor_an_uneven_mix(lenet, images):
    codes, labels = images
    last = lenet.convolutions[-1]
    nudge = np.eye(10)[3] * 6 / lenet.logit_step / last.requantisation.ratio
    biased = lenet.with_layers([replace(last, bias=(last.bias + nudge).astype(np.int32))])

    def errors(network):
        return np.sum(network.scores(codes[1500:], 1).argmax(1) != labels[1500:])

    corrected = with_class_offsets(biased, biased.scores(codes[:1500], 1), labels[:1500])
    assert errors(corrected) < errors(biased) - (errors(biased) - errors(lenet)) / 3

    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2 / lenet.logit_step, (6000, 10))
    drawn = (logits * lenet.logit_step + rng.gumbel(size=logits.shape)).argmax(1)
    assert with_class_offsets(lenet, logits, drawn) is lenet
    uneven = (drawn == 0) | (rng.random(6000) < 0.1)
    assert with_class_offsets(lenet, logits[uneven], drawn[uneven]) is lenet
