"""Collects an importer's layers into a network, and checks what the emulator and the circuit rely on."""

from collections import Counter
from math import prod
from typing import Any

import numpy as np

from axcgen.data.samples import Label
from axcgen.errors import InputError
from axcgen.networks.design import Network
from axcgen.networks.inputs import Input
from axcgen.networks.layers import Convolution, Layer, Reshape, Shape, Window

MAX_TENSOR_VALUES = 1 << 24
MAX_NETWORK_VALUES = 1 << 28
# Up to 2 ** 15 for each product keeps any 8 x 8 multiplier's sum within 32 bits.
MAX_PRODUCTS_PER_OUTPUT = 1 << 15


class Assembly:
    """Its methods take and return tensor indices. Tensor 0 is the input."""

    def __init__(self, source: Input) -> None:
        _check_size(source.shape)
        self._input = source
        self._layers: list[Layer] = []
        self._counts: Counter[str] = Counter()
        self.shapes: list[Shape] = [source.shape]

    def add(
        self, layer_type: type[Layer], stem: str, inputs: tuple[int, ...], shape: Shape, **fields: Any
    ) -> int:
        """Appends a layer, named `stem` and a number."""
        _check_size(shape)
        self._counts[stem] += 1
        layer = layer_type(name=f"{stem}{self._counts[stem]}", inputs=inputs, shape=shape, **fields)
        if isinstance(layer, Convolution):
            _check_convolution(layer, self.shapes[inputs[0]])
        self._layers.append(layer)
        self.shapes.append(shape)
        return len(self._layers)

    def add_windowed(
        self, layer_type: type[Layer], stem: str, tensor: int, window: Window, **fields: Any
    ) -> int:
        """Appends a convolution, a pool or a mean, whose shape follows from its window."""
        height, width, channels = self.shapes[tensor]
        if min(*window.size, *window.stride, *window.dilation) < 1 or min(*window.before, *window.after) < 0:
            raise InputError("its window has a size, stride or dilation below 1, or negative padding")
        rows, columns = np.add((height, width), window.before) + window.after
        _check_size((int(rows), int(columns), channels))
        outputs = len(fields["weights"]) if "weights" in fields else channels
        shape = (*window.positions(height, width), outputs)
        return self.add(layer_type, stem, (tensor,), shape, window=window, **fields)

    def add_dense(self, tensor: int, weights: np.ndarray, **fields: Any) -> int:
        """`weights` is outputs x inputs, the inputs in the tensor's row-major order."""
        shape = self.shapes[tensor]
        weights = weights.reshape(len(weights), *shape)
        return self.add_windowed(
            Convolution, "dense", tensor, Window(size=shape[:2]), weights=weights, **fields
        )

    def reshaped(self, tensor: int, shape: Shape) -> int:
        if prod(shape) != prod(self.shapes[tensor]):
            raise InputError(f"it can't give {prod(self.shapes[tensor])} values the shape {shape}")
        return tensor if shape == self.shapes[tensor] else self.add(Reshape, "reshape", (tensor,), shape)

    def finish(self, logits: int, logit_step: float, classes: tuple[Label, ...] | None = None) -> Network:
        """`logits` is the tensor added last."""
        count = prod(self.shapes[logits])
        if count < 2:
            raise InputError("the model has a single output; axcgen takes classifiers only")
        if not any(isinstance(layer, Convolution) for layer in self._layers):
            raise InputError("the model has no convolution or dense layer")
        if sum(map(prod, self.shapes)) > MAX_NETWORK_VALUES:
            raise InputError(f"the model's tensors hold more than the limit of {MAX_NETWORK_VALUES:,} values")
        self.reshaped(logits, (1, 1, count))
        classes = tuple(range(count)) if classes is None else classes
        return Network(input=self._input, layers=tuple(self._layers), classes=classes, logit_step=logit_step)


def _check_size(shape: Shape) -> None:
    if min(shape) < 1 or prod(shape) > MAX_TENSOR_VALUES:
        raise InputError(f"a tensor has the shape {shape}; it may hold 1 to {MAX_TENSOR_VALUES:,} values")


def _check_convolution(layer: Convolution, source: Shape) -> None:
    outputs, *_, depth = layer.weights.shape
    if layer.groups < 1 or depth * layer.groups != source[2] or outputs % layer.groups:
        raise InputError(f"its weights of shape {layer.weights.shape} don't fit {source[2]} input channels")
    if layer.bias.shape != (outputs,) or layer.requantisation.ratio.shape != (outputs,):
        raise InputError(f"its biases or scales don't fit its {outputs} output channels")
    products = layer.weights[0].size
    if products > MAX_PRODUCTS_PER_OUTPUT:
        raise InputError(f"it sums {products:,} products an output; the limit is {MAX_PRODUCTS_PER_OUTPUT:,}")
    magnitudes = np.abs(layer.weights, dtype=np.int16).sum((1, 2, 3), np.int64)
    if (np.abs(layer.constant) + 128 * magnitudes).max() >= 1 << 31:
        raise InputError("its bias is so large that the sum can overflow 32 bits")
