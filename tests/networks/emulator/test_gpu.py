"""Runs the GPU path on every device that PyTorch has here, which is the CPU at least."""

from dataclasses import replace

import numpy as np
import pytest

from axcgen.errors import InputError
from axcgen.networks.requantisation import FLOAT32_EVEN, Requantisation
from tests.networks.cases import with_random_multipliers
from tests.networks.tflite_graphs import imported, random_codes, random_graph


@pytest.fixture(scope="module")
def emulators(torch):
    from axcgen.networks.emulator.gpu import TorchEmulator

    torch.set_num_threads(1)
    return [TorchEmulator(device) for device in ["cpu"] + ["cuda"] * torch.cuda.is_available()]


def with_onnx_rounding(network):
    return network.with_layers(
        replace(layer, requantisation=Requantisation.of(FLOAT32_EVEN, rule.ratio, rule.zero_point))
        for layer in network.convolutions
        for rule in [layer.requantisation]
    )


@pytest.mark.parametrize("seed", range(16))
def test_random_graphs_equal_the_reference(emulators, tmp_path, seed):
    exact = imported(random_graph(seed), tmp_path)
    codes = random_codes(exact, 4)
    for network in (exact, with_onnx_rounding(with_random_multipliers(exact, seed))):
        for emulator in emulators:
            np.testing.assert_array_equal(
                emulator.logits(network, codes), network.tensors(codes)[-1][:, 0, 0]
            )


def test_several_batches_equal_the_cpu_path(emulators, lenet):
    network, codes = lenet.with_multiplier("mul8s_1KV8"), random_codes(lenet, 250)
    for emulator in emulators:
        np.testing.assert_array_equal(emulator.logits(network, codes), network.scores(codes))


def test_cuda_is_refused_without_a_gpu(torch, lenet, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="finds no GPU"):
        lenet.scores(random_codes(lenet, 2), device="cuda")
