"""Runs candidates on the search rows, skipping the first layers where an earlier one had the same."""

from itertools import pairwise

import numpy as np

from axcgen.networks.caches import BoundedCache, prefix_digests
from axcgen.networks.design import Network
from axcgen.networks.emulator import cpu

CACHE_BYTES = 512 << 20
_REMEMBERED_PREFIXES = 1 << 14
_STEP = 64


class NetworkScorer:
    def __init__(
        self, exact: Network, codes: np.ndarray, device: str = "cpu", cache_bytes: int = CACHE_BYTES
    ) -> None:
        self._codes, self._device = codes, device
        self._batch = cpu.batch_size(exact)
        self.step = min(self._batch, _STEP) if device == "cpu" else 4 * _STEP
        self.cache: BoundedCache[dict[int, np.ndarray]] = BoundedCache(cache_bytes)
        # Each prefix, with the first design that had it.
        self._seen: BoundedCache[str] = BoundedCache(_REMEMBERED_PREFIXES)

    def answers(self, design: Network, start: int, stop: int) -> np.ndarray:
        return self.logits(design, start, stop).argmax(1)

    def logits(self, design: Network, start: int, stop: int) -> np.ndarray:
        """As real numbers."""
        return self._scores(design, start, stop).astype(np.float32) * np.float32(design.logit_step)

    def _scores(self, design: Network, start: int, stop: int) -> np.ndarray:
        if self._device != "cpu":
            return design.scores(self._codes[start:stop], device=self._device)
        digests = prefix_digests(design)
        # Most prefixes never come again, so only one that a second design has too is worth keeping.
        owners = [self._seen.get_or_make(digest, lambda: digests[-1], lambda _: 1) for digest in digests]
        shared = max((at for at, owner in enumerate(owners) if owner != digests[-1]), default=0)
        edges = [start, *range(start - start % self._batch + self._batch, stop, self._batch), stop]
        return np.concatenate([self._batch_scores(design, digests, shared, rows) for rows in pairwise(edges)])

    def _batch_scores(
        self, design: Network, digests: list[str], shared: int, rows: tuple[int, int]
    ) -> np.ndarray:
        cached = (self.cache.get((digests[at], rows)) for at in range(shared, 0, -1))
        tensors = next(filter(None, cached), {0: self._codes[slice(*rows)]})
        if max(tensors) < shared:
            tensors = {at: tensor.copy() for at, tensor in cpu.advance(design, tensors, shared).items()}
            self.cache.put(
                (digests[shared], rows), tensors, sum(tensor.nbytes for tensor in tensors.values())
            )
        last = len(design.layers)
        return cpu.advance(design, tensors, last)[last].reshape(rows[1] - rows[0], -1).copy()
