"""Where keys fall among the real rows' keys. Ranks need no care for outliers, scales or missing values."""

import numpy as np

_MOST_TABULATED_KEYS = 1 << 16


class Ranks:
    def __init__(self, keys: np.ndarray) -> None:
        self._ascending = np.sort(keys.T, axis=1)

    def of(self, keys: np.ndarray) -> np.ndarray:
        """From 0 to 1. Equal keys share the middle of their span."""
        ranks = np.empty(keys.shape[::-1], np.float32)
        for at, ascending in enumerate(self._ascending):
            highest = int(keys[:, at].max(initial=0))
            asked = np.arange(highest + 1) if highest < _MOST_TABULATED_KEYS else keys[:, at]
            asked = asked.astype(ascending.dtype)
            middles = np.searchsorted(ascending, asked) + np.searchsorted(ascending, asked, "right")
            ranks[at] = middles[keys[:, at]] if highest < _MOST_TABULATED_KEYS else middles
        return ranks.T / np.float32(2 * self._ascending.shape[1])

    def keys_at(self, ranks: np.ndarray) -> np.ndarray:
        """Every key is one that occurs."""
        rows = self._ascending.shape[1]
        places = (ranks.T * np.float32(rows)).astype(np.int32).clip(0, rows - 1)
        return np.take_along_axis(self._ascending, places, axis=1).T
