"""Runs a network's layers on one batch of samples, in one thread."""

from math import prod

import numpy as np

from axcgen.networks.design import Network
from axcgen.networks.emulator.memory import WORKSPACE, Buffer
from axcgen.networks.emulator.steps import run_layer
from axcgen.networks.layers import Layer

_BATCH_BYTES = 1 << 21  # of the largest tensor
_LARGEST_BATCH = 512


def batch_size(network: Network) -> int:
    """A power of two: small enough to stay in the processor's caches, large enough to hide Python."""
    fitting = max(1, _BATCH_BYTES // max(map(prod, network.shapes)))
    return min(_LARGEST_BATCH, 1 << fitting.bit_length() - 1)


def advance(network: Network, tensors: dict[int, np.ndarray], stop: int) -> dict[int, np.ndarray]:
    """From the tensors that are alive after some layer, by index, to those alive once `stop` is written.

    The result lies in this thread's buffers, so it is valid only until the thread's next call.
    """
    count, shapes, last_readers = len(next(iter(tensors.values()))), network.shapes, network.last_readers
    slots: dict[int, int] = {}
    buffers: dict[int, Buffer] = {}

    def place(index: int) -> Buffer:
        slots[index] = min(set(range(len(slots) + 1)).difference(slots.values()))
        shape = (count, *shapes[index])
        buffers[index] = WORKSPACE.take(slots[index], prod(shape)).shaped(shape)
        return buffers[index]

    for index, tensor in tensors.items():
        place(index).array[...] = tensor
    for at in range(max(tensors), stop):
        layer = network.layers[at]
        run_layer(layer, place(at + 1), *(buffers[index] for index in layer.inputs))
        for index in set(layer.inputs):
            if last_readers[index] == at:
                del slots[index], buffers[index]
    return {index: buffer.array for index, buffer in buffers.items()}


def apply_layer(layer: Layer, *tensors: np.ndarray) -> np.ndarray:
    """`layer.apply`, by the kernels."""
    output = np.empty((len(tensors[0]), *layer.shape), np.int8)
    size = max(1, _BATCH_BYTES // max(tensor[0].size for tensor in (*tensors, output)))
    for start in range(0, len(output), size):
        parts = [tensor[start : start + size] for tensor in (output, *tensors)]
        buffers = [WORKSPACE.take(slot, part.size).shaped(part.shape) for slot, part in enumerate(parts)]
        for buffer, part in zip(buffers[1:], parts[1:], strict=True):
            buffer.array[...] = part
        run_layer(layer, *buffers)
        parts[0][...] = buffers[0].array
    return output


def logits(network: Network, codes: np.ndarray) -> np.ndarray:
    last = len(network.layers)
    return advance(network, {0: codes}, last)[last].reshape(len(codes), -1).copy()
