"""A network as plain data: int8 layers in the order that they run, each with its own multiplier."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from axcgen.data.samples import Features, Label, Samples
from axcgen.networks.inputs import Input
from axcgen.networks.layers import Convolution, Layer, Shape
from axcgen.networks.scaling import check_range
from axcgen.options import CircuitOptions, ModelOptions
from axcgen.storage import stored

if TYPE_CHECKING:
    from axcgen.design import Circuit


@stored("network.network")
@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """Tensor 0 is the input and layer i writes tensor i + 1. Every layer leads to the last tensor,
    which is 1 x 1 x classes: the logits, whose first maximum is the answer.
    """

    kind: ClassVar[str] = "network"

    input: Input
    layers: tuple[Layer, ...]
    classes: tuple[Label, ...]
    # The real value of one step of a logit; it turns logits into likelihoods.
    logit_step: float = 1.0

    @property
    def features(self) -> Features:
        return self.input.features

    @property
    def shapes(self) -> list[Shape]:
        """Of every tensor."""
        return [self.input.shape, *(layer.shape for layer in self.layers)]

    @cached_property
    def last_readers(self) -> dict[int, int]:
        """For each tensor but the last, the last layer that reads it."""
        return {index: at for at, layer in enumerate(self.layers) for index in layer.inputs}

    @property
    def convolutions(self) -> list[Convolution]:
        """The layers that multiply."""
        return [layer for layer in self.layers if isinstance(layer, Convolution)]

    def with_layers(self, changed: Iterable[Layer]) -> Network:
        """Each of `changed` takes the place of the layer with its name."""
        by_name = {layer.name: layer for layer in changed}
        return replace(self, layers=tuple(by_name.get(layer.name, layer) for layer in self.layers))

    def with_multiplier(self, name_or_path: str | Path) -> Network:
        """That multiplier in every layer that multiplies, with the weights untouched."""
        from axcgen.multipliers.catalog import find_multiplier

        multiplier = find_multiplier(name_or_path)
        return self.with_layers(replace(c, multiplier=multiplier, swapped=False) for c in self.convolutions)

    def for_samples(self, samples: Samples, options: ModelOptions) -> Network:
        source = self.input.with_options(options)
        check_range(source, samples)
        return replace(self, input=source)

    def encode(self, samples: Samples) -> np.ndarray:
        return self.input.encode(samples)

    def tensors(self, codes: np.ndarray) -> list[np.ndarray]:
        """Every tensor, N x H x W x C, from the NumPy reference. It is slow: give it a few samples."""
        tensors = [codes]
        for layer in self.layers:
            tensors.append(layer.apply(*(tensors[index] for index in layer.inputs)))
        return tensors

    def scores(self, codes: np.ndarray, jobs: int | None = None, device: str = "cpu") -> np.ndarray:
        from axcgen.networks.emulator import logits

        return logits(self, codes, jobs, device)

    def likelihoods(self, scores: np.ndarray) -> np.ndarray:
        """The class probabilities that `scores` stand for."""
        from scipy.special import softmax

        return softmax(scores * self.logit_step, 1)

    def layer_outputs(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        """By name, what each layer writes."""
        from axcgen.networks.emulator.cpu import apply_layer

        tensors = [codes]
        for layer in self.layers:
            tensors.append(apply_layer(layer, *(tensors[index] for index in layer.inputs)))
        return {layer.name: tensor for layer, tensor in zip(self.layers, tensors[1:], strict=True)}

    def beats(self, codes: np.ndarray) -> np.ndarray:
        return codes.reshape(-1, self.input.shape[2]).view(np.uint8)

    def circuit(self, options: CircuitOptions) -> Circuit:
        from axcgen.networks.circuit import network_circuit

        return network_circuit(self, options)

    def plan(self, options: CircuitOptions) -> str:
        """The accelerator's speed and size, known before it is generated."""
        from axcgen.networks.circuit.plan import Plan

        return str(Plan(self, options))

    def multiplier_energy(self) -> float:
        """Each layer's MACs times its multiplier's estimated power, summed."""
        from axcgen.multipliers.catalog import estimated

        powers = estimated(tuple(layer.multiplier for layer in self.convolutions)).power
        return float(powers @ [layer.macs for layer in self.convolutions])

    def probe_beats(self, codes: np.ndarray, options: CircuitOptions) -> list[np.ndarray]:
        """What each layer's output stream carries in the accelerator: one code a beat."""
        samples = [self.tensors(sample[None])[1:] for sample in codes]
        return [np.concatenate(tensors).reshape(-1, 1) for tensors in zip(*samples, strict=True)]

    def describe(self) -> dict[str, Any]:
        layers = [
            {"name": c.name, "macs": c.macs, "multiplier": c.multiplier.name, "swapped": c.swapped}
            for c in self.convolutions
        ]
        return {"layers": layers, "summary": _summary(self.convolutions)}


def _summary(convolutions: list[Convolution]) -> str:
    """Such as "1KV6 1L2J*3 2_3_0'": ' marks swapped operands, and *3 three layers in a row."""
    names = [
        c.multiplier.name.removeprefix("mul8s_").removeprefix("bw_") + "'" * c.swapped for c in convolutions
    ]
    runs = [(name, len(list(run))) for name, run in groupby(names)]
    return " ".join(name if count == 1 else f"{name}*{count}" for name, count in runs)
