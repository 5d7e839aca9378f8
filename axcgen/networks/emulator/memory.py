"""Aligned buffers. Each thread reuses its own, since fresh pages cost more than a small layer does."""

import threading
from collections.abc import Hashable
from math import prod
from typing import NamedTuple

import numpy as np

from axcgen.networks.emulator.target import SLACK

_LINE = 64


class Buffer(NamedTuple):
    """Has `SLACK` spare bytes after its end."""

    array: np.ndarray
    address: int

    def shaped(self, shape: tuple[int, ...]) -> "Buffer":
        return Buffer(self.array[: prod(shape)].reshape(shape), self.address)


def allocate(size: int) -> Buffer:
    raw = np.empty(size + _LINE + SLACK, np.int8)
    address = raw.ctypes.data
    skipped = -address % _LINE
    return Buffer(raw[skipped : skipped + size], address + skipped)


def aligned(array: np.ndarray) -> np.ndarray:
    copy = allocate(array.nbytes).array.view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class _Workspace(threading.local):
    def __init__(self) -> None:
        self._buffers: dict[Hashable, Buffer] = {}

    def take(self, name: Hashable, size: int) -> Buffer:
        """At least `size` bytes, valid until this thread takes the same name again."""
        if name not in self._buffers or len(self._buffers[name].array) < size:
            self._buffers[name] = allocate(size)
        return self._buffers[name]


WORKSPACE = _Workspace()
