"""The layers of a network. Each `apply` is the plain NumPy definition that every faster form must equal.

A tensor is H x W x C int8 codes; `apply` takes and returns a batch of them, N x H x W x C.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from axcgen.multipliers.design import EXACT, Multiplier
from axcgen.networks.requantisation import Requantisation
from axcgen.storage import stored

Shape = tuple[int, int, int]
CODES = np.arange(-128, 128)


@stored("network.window")
@dataclass(frozen=True, kw_only=True)
class Window:
    """A sliding window. Each pair is (rows, columns)."""

    size: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    before: tuple[int, int] = (0, 0)  # padding above and to the left
    after: tuple[int, int] = (0, 0)

    def positions(self, height: int, width: int) -> tuple[int, int]:
        """The output's rows and columns."""
        rows, columns = (
            (length + before + after - (size - 1) * dilation - 1) // stride + 1
            for length, before, after, size, dilation, stride in zip(
                (height, width), self.before, self.after, self.size, self.dilation, self.stride, strict=True
            )
        )
        return rows, columns

    def taps(self, tensors: np.ndarray, padding: int) -> Iterator[np.ndarray]:
        """For each place in the window, in row order, what it sees at every output position."""
        rows, columns = self.positions(*tensors.shape[1:3])
        widths = [(0, 0), *zip(self.before, self.after, strict=True), (0, 0)]
        padded = np.pad(tensors, widths, constant_values=padding)
        for row, column in np.ndindex(self.size):
            top, left = row * self.dilation[0], column * self.dilation[1]
            yield padded[:, top :: self.stride[0], left :: self.stride[1]][:, :rows, :columns]


@dataclass(frozen=True, kw_only=True, eq=False)
class Layer:
    name: str  # unique in its network; letters, digits and _
    # Tensor 0 is the network's input, and layer i writes tensor i + 1.
    inputs: tuple[int, ...]
    shape: Shape  # of the output

    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@stored("network.convolution")
@dataclass(frozen=True, kw_only=True, eq=False)
class Convolution(Layer):
    """Every layer that multiplies. A dense layer's window is its whole input; a depthwise one has
    a group for each input channel.

    The accumulator is `bias + sum(M(x, w)) - input_zero_point * sum(w)`, and padding feeds the zero
    point. It fits in 32 bits. Output channel o reads group `o // (outputs / groups)`.
    """

    window: Window
    weights: np.ndarray  # int8, outputs x window rows x window columns x input channels of one group
    bias: np.ndarray  # int32, one for each output channel
    groups: int = 1
    input_zero_point: int
    requantisation: Requantisation
    multiplier: Multiplier = EXACT
    swapped: bool = False  # whether the weight is the multiplier's operand A

    @property
    def macs(self) -> int:
        return self.shape[0] * self.shape[1] * self.weights.size

    @property
    def products(self) -> np.ndarray:
        """The multiplier as this layer wires it, indexed [x + 128, w + 128]."""
        return self.multiplier.table.T if self.swapped else self.multiplier.table

    @property
    def masks(self) -> tuple[tuple[int, int], ...] | None:
        """Pairs (mask of x, mask of w) whose exact products sum to `products`, if there are any."""
        pairs = self.multiplier.masked_products
        return tuple((b, a) for a, b in pairs) if pairs is not None and self.swapped else pairs

    @property
    def constant(self) -> np.ndarray:
        """What each channel's accumulator holds before any product is added."""
        return self.bias - self.input_zero_point * self.weights.sum((1, 2, 3), np.int64)

    def accumulate(self, tensors: np.ndarray) -> np.ndarray:
        outputs, *_, depth = self.weights.shape
        weights = self.weights.reshape(self.groups, outputs // self.groups, -1, depth).astype(np.int16) + 128
        sums = np.zeros((len(tensors), *self.shape[:2], *weights.shape[:2]), np.int64)
        for at, tap in enumerate(self.window.taps(tensors, self.input_zero_point)):
            codes = tap.reshape(*tap.shape[:3], self.groups, 1, depth).astype(np.int16) + 128
            sums += self.products[codes, weights[:, :, at]].sum(-1, np.int64)
        return sums.reshape(len(tensors), *self.shape) + self.constant

    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        return self.requantisation.apply(self.accumulate(*tensors))


@stored("network.add")
@dataclass(frozen=True, kw_only=True, eq=False)
class Add(Layer):
    """Requantises `terms[0, a + 128] + terms[1, b + 128]`, for two tensors of one shape.

    This holds ONNX's QLinearAdd too: its two float32 terms are exact in fixed point.
    """

    terms: np.ndarray  # int64, 2 x 256
    requantisation: Requantisation  # one ratio

    @property
    def line(self) -> tuple[np.ndarray, float]:
        """The two slopes and the intercept that give the output's code, but for rounding and clamps."""
        levels = self.terms * self.requantisation.ratio[0]
        slopes = (levels[:, -1] - levels[:, 0]) / 255
        return slopes, levels.mean(1).sum() + slopes.sum() / 2 + self.requantisation.zero_point

    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        first, second = (tensor.astype(np.int16) + 128 for tensor in tensors)
        return self.requantisation.apply(self.terms[0, first] + self.terms[1, second])


@stored("network.lookup")
@dataclass(frozen=True, kw_only=True, eq=False)
class Lookup(Layer):
    """Any function of one code: a change of scale, an activation on its own, adding a constant."""

    table: np.ndarray  # int8, [channel, x + 128]; a single row serves all channels

    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        return self.table[np.arange(len(self.table)), tensors[0].astype(np.int16) + 128]


@dataclass(frozen=True, kw_only=True, eq=False)
class Pool(Layer):
    """Works on the raw codes inside the image, and clamps the result."""

    window: Window
    low: int = -128
    high: int = 127


@stored("network.max_pool")
@dataclass(frozen=True, kw_only=True, eq=False)
class MaxPool(Pool):
    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        return np.clip(np.max(list(self.window.taps(tensors[0], -128)), 0), self.low, self.high)


@stored("network.average_pool")
@dataclass(frozen=True, kw_only=True, eq=False)
class AveragePool(Pool):
    """The sum over the number of positions inside the image, rounded half away from zero."""

    def counts(self, height: int, width: int) -> np.ndarray:
        """That number at each output position, for an input of this size: H x W x 1."""
        return np.sum(list(self.window.taps(np.ones((1, height, width, 1), np.int8), 0)), (0, 1))

    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        sums = np.sum(list(self.window.taps(tensors[0], 0)), 0)
        return self.divide(sums, self.counts(*tensors[0].shape[1:3]))

    def divide(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.clip(self.quotients(sums, counts), self.low, self.high).astype(np.int8)

    @staticmethod
    def quotients(sums: Any, counts: Any) -> Any:
        """Plain operators only, so that PyTorch's tensors can pass too."""
        return (2 * sums + counts - 1 + (sums >= 0)) // (2 * counts)


@stored("network.mean")
@dataclass(frozen=True, kw_only=True, eq=False)
class Mean(Layer):
    """Requantises the window's `sum(x - input_zero_point)`; the ratio includes the division."""

    window: Window
    input_zero_point: int
    requantisation: Requantisation  # one ratio

    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        taps = list(self.window.taps(tensors[0], self.input_zero_point))
        return self.requantisation.apply(np.sum(taps, 0) - len(taps) * self.input_zero_point)


@stored("network.pad")
@dataclass(frozen=True, kw_only=True, eq=False)
class Pad(Layer):
    before: Shape  # rows, columns and channels
    after: Shape
    value: int

    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        widths = [(0, 0), *zip(self.before, self.after, strict=True)]
        return np.pad(tensors[0], widths, constant_values=self.value)


@stored("network.concatenate")
@dataclass(frozen=True, kw_only=True, eq=False)
class Concatenate(Layer):
    axis: int  # 0 joins rows, 1 columns and 2 channels

    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        return np.concatenate(tensors, self.axis + 1)


@stored("network.reshape")
@dataclass(frozen=True, kw_only=True, eq=False)
class Reshape(Layer):
    """The same codes in the same row-major order. A dense layer needs none before it."""

    def apply(self, *tensors: np.ndarray) -> np.ndarray:
        return tensors[0].reshape(-1, *self.shape)
