"""What candidates share is found by digest and kept within a budget of memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

import xxhash

from axcgen.networks.design import Network
from axcgen.networks.layers import Layer
from axcgen.storage import digest

T = TypeVar("T")

_DIGESTS: WeakKeyDictionary[Layer, str] = WeakKeyDictionary()


def prefix_digests(network: Network) -> list[str]:
    """For each tensor, a digest of all the layers up to the one that writes it."""
    chain = [""]
    for layer in network.layers:
        if layer not in _DIGESTS:
            _DIGESTS[layer] = digest(layer)
        chain.append(xxhash.xxh3_128_hexdigest((chain[-1] + _DIGESTS[layer]).encode()))
    return chain


class BoundedCache(Generic[T]):
    """Forgets what was used longest ago. Threads may share it."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self.size = capacity, 0
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """A copy for another process starts empty."""
        return BoundedCache, (self._capacity,)

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: T, size: int) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, size
                self.size += size
            while self.size > self._capacity:
                self.size -= self._entries.popitem(last=False)[1][1]

    def get_or_make(self, key: Hashable, make: Callable[[], T], size_of: Callable[[T], int]) -> T:
        value = self.get(key)
        if value is None:
            value = make()
            self.put(key, value, size_of(value))
        return value
