"""The emulator on a PyTorch device. Only the sums of products are computed there in their own way.

Everything else is tabulated from the layers' NumPy definitions: a window or a rearrangement becomes
a list of indices, a rounding its staircase, and an add its 65,536 results.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import prod
from weakref import WeakKeyDictionary

import numpy as np
import torch

from axcgen.errors import InputError, ToolError
from axcgen.networks.design import Network
from axcgen.networks.layers import (
    CODES,
    Add,
    AveragePool,
    Convolution,
    Layer,
    Lookup,
    MaxPool,
    Mean,
    Pad,
    Shape,
    Window,
)
from axcgen.networks.requantisation import Requantisation, Staircases

# Takes and returns samples x values, int8.
Step = Callable[..., torch.Tensor]

_VALUES_AT_ONCE = {"cuda": 1 << 27, "cpu": 1 << 22}
_CHECKED_SAMPLES = 2


class TorchEmulator:
    def __init__(self, device: str) -> None:
        self._device = torch.device(device)
        self._steps: WeakKeyDictionary[Layer, Step] = WeakKeyDictionary()

    def logits(self, network: Network, codes: np.ndarray) -> np.ndarray:
        shapes = network.shapes
        for layer in network.layers:
            if layer not in self._steps:
                self._steps[layer] = self._prepare(layer, [shapes[index] for index in layer.inputs])
        size = max(
            1, _VALUES_AT_ONCE[self._device.type] // max(_largest(layer, shapes) for layer in network.layers)
        )
        scores = np.empty((len(codes), len(network.classes)), np.int32)
        for start in range(0, len(codes), size):
            tensors = {0: self._put(codes[start : start + size]).flatten(1)}
            for at, layer in enumerate(network.layers):
                tensors[at + 1] = self._steps[layer](*(tensors[index] for index in layer.inputs))
                tensors = {index: t for index, t in tensors.items() if network.last_readers.get(index) != at}
            scores[start : start + size] = tensors[len(network.layers)].cpu().numpy()
        return scores

    def _put(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.array(array, order="C")).to(self._device)

    def _prepare(self, layer: Layer, sources: list[Shape]) -> Step:
        """A step must not hold its layer, or the layer would never leave the cache."""
        match layer:
            case Convolution():
                return self._convolution(layer, sources[0])
            case MaxPool():
                windows, low, high = self._windows(layer.window, sources[0], -128), layer.low, layer.high
                return lambda x: windows(x).amax(-1).clamp(low, high).flatten(1)
            case AveragePool():
                windows, low, high = self._windows(layer.window, sources[0], 0), layer.low, layer.high
                counts = self._put(layer.counts(*sources[0][:2]).reshape(-1, 1))
                return lambda x: (
                    AveragePool.quotients(windows(x).sum(-1), counts).clamp(low, high).char().flatten(1)
                )
            case Mean():
                windows = self._windows(layer.window, sources[0], layer.input_zero_point)
                rounded = self._rounding(
                    layer.requantisation, np.array([-prod(layer.window.size) * layer.input_zero_point])
                )
                return lambda x: rounded(windows(x).sum(-1).reshape(1, -1)).reshape(len(x), -1)
            case Add():
                results = self._put(layer.apply(CODES[:, None], CODES).ravel())
                return lambda a, b: results[a.int() * 256 + b + (128 * 256 + 128)]
            case Lookup():
                table, middles = (
                    self._put(layer.table.ravel()),
                    self._put(np.arange(len(layer.table)) * 256 + 128),
                )
                return lambda x: table[x.reshape(len(x), -1, len(middles)) + middles].flatten(1)
        ends = np.cumsum([1, *map(prod, sources)])
        places = [
            np.arange(end - prod(shape), end).reshape(1, *shape)
            for end, shape in zip(ends[1:], sources, strict=True)
        ]
        if isinstance(layer, Pad):
            return self._picking(replace(layer, value=0).apply(*places).ravel(), layer.value)
        return self._picking(layer.apply(*places).ravel(), 0)

    def _picking(self, places: np.ndarray, padding: int) -> Step:
        """Place 0 is the padding, and the inputs' values follow."""
        index = self._put(places)
        return lambda *xs: torch.cat([xs[0].new_full((len(xs[0]), 1), padding), *xs], 1)[:, index]

    def _windows(self, window: Window, source: Shape, padding: int, depth: int = 1) -> Step:
        """Gives samples x positions x groups of `depth` channels x a group's values in the window."""
        taps = np.stack(list(window.taps(np.arange(1, prod(source) + 1).reshape(1, *source), 0)), 3)
        grouped = taps.reshape(-1, prod(window.size), source[2] // depth, depth).transpose(0, 2, 1, 3)
        return self._picking(grouped.reshape(*grouped.shape[:2], -1), padding)

    def _rounding(self, rule: Requantisation, constant: np.ndarray) -> Step:
        """For sums of channels x anything, before their `constant`."""
        largest = np.full(len(constant), 1 << 31)
        stairs = Staircases(codes_of=rule.apply, lowest=-largest, highest=largest)
        steps, low = self._put((stairs.steps() - constant).T), stairs.code_range[0]
        return lambda sums: (torch.searchsorted(steps, sums.long().contiguous(), right=True) + low).char()

    def _convolution(self, layer: Convolution, source: Shape) -> Step:
        windows = self._windows(layer.window, source, layer.input_zero_point, layer.weights.shape[3])
        weights = self._put(layer.weights.reshape(layer.groups, -1, layer.weights[0].size))
        rounded, masks = self._rounding(layer.requantisation, layer.constant), layer.masks
        table = self._put(layer.products) if masks is None else weights

        def step(x: torch.Tensor) -> torch.Tensor:
            rows = windows(x).flatten(0, 1)
            sums = _table_sums(rows, weights, table) if masks is None else _masked_sums(rows, weights, masks)
            return rounded(sums.flatten(1).T).T.reshape(len(x), -1)

        return step


def _largest(layer: Layer, shapes: list[Shape]) -> int:
    """The most values that one sample needs at once."""
    taps = prod(layer.window.size) if hasattr(layer, "window") else 1
    return prod(layer.shape[:2]) * max(taps * shapes[layer.inputs[0]][2], 4 * layer.shape[2])


def _masked_sums(
    rows: torch.Tensor, weights: torch.Tensor, masks: tuple[tuple[int, int], ...]
) -> torch.Tensor:
    """Rows x groups x values with groups x outputs x values gives rows x groups x outputs."""
    groups, outputs, size = weights.shape
    sums = rows.new_zeros((len(rows), groups, outputs), dtype=torch.int64)
    if groups == 1:
        # CUDA's int8 product wants more than 16 rows, and both other sizes in multiples of 8.
        rows = torch.nn.functional.pad(rows[:, 0], (0, -size % 8, 0, max(0, 32 - len(rows))))
        weights = torch.nn.functional.pad(weights[0], (0, -size % 8, 0, -outputs % 8))
    for x_mask, w_mask in masks:
        if groups == 1:
            sums[:, 0] += torch._int_mm(rows & x_mask, (weights & w_mask).T)[: len(sums), :outputs]
        else:
            sums += torch.einsum("rgv,gov->rgo", (rows & x_mask).double(), (weights & w_mask).double()).long()
    return sums


def _table_sums(rows: torch.Tensor, weights: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    if rows.is_cuda:
        from axcgen.networks.emulator.gpu_tables import table_sums

        return table_sums(rows, weights, table)
    sums = rows.new_zeros((len(rows), *weights.shape[:2]), dtype=torch.int64)
    for at in range(weights.shape[2]):
        sums += table[rows[:, :, at, None].int() + 128, weights[:, :, at].int() + 128]
    return sums


@cache
def _cuda() -> TorchEmulator:
    if not torch.cuda.is_available():
        raise InputError("--device cuda needs a GPU and PyTorch's CUDA build, but PyTorch finds no GPU")
    return TorchEmulator("cuda")


def cuda_logits(network: Network, codes: np.ndarray) -> np.ndarray:
    """The first samples are run on the processor too, so that a faulty device can't go unnoticed."""
    scores = _cuda().logits(network, codes)
    if not np.array_equal(scores[:_CHECKED_SAMPLES], network.scores(codes[:_CHECKED_SAMPLES], jobs=1)):
        raise ToolError("the GPU's logits differ from the CPU's; run without --device cuda")
    return scores
