"""The statistics that a least-squares fit of one layer needs, from a sample of its windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from numba import njit

from axcgen.networks.layers import CODES, Convolution

_ROWS_PER_WEIGHT, _FEWEST_ROWS, _MOST_ROWS = 48, 16384, 24576
_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Moments:
    """Each array's first axis is the group."""

    rows: int
    covariance: np.ndarray  # weights x weights
    cross: np.ndarray  # weights x outputs: the covariance of inputs and targets
    counts: np.ndarray  # weights x 256: the codes that each weight meets


class Windows:
    """The same random output positions of one layer, for every candidate."""

    def __init__(self, layer: Convolution, source: np.ndarray, effort: float) -> None:
        """`source` is the layer's input in the exact design."""
        self._layer = layer
        grid = (len(source), *layer.shape[:2])
        wanted = int(effort * np.clip(_ROWS_PER_WEIGHT * layer.weights[0].size, _FEWEST_ROWS, _MOST_ROWS))
        chosen = np.random.default_rng(0).choice(prod(grid), min(wanted, prod(grid)), replace=False)
        self.positions = np.unravel_index(np.sort(chosen), grid)
        self._corners = np.column_stack(self.positions) * (1, *layer.window.stride) - (
            0,
            *layer.window.before,
        )

        # Weights and targets are in the exact design's output codes, less their zero point.
        ratio = layer.requantisation.ratio
        scaled = layer.weights.reshape(len(ratio), -1) * ratio[:, None]
        self.weights = scaled.reshape(layer.groups, -1, scaled.shape[1]).transpose(0, 2, 1)
        parts = self._parts(source, layer.input_zero_point, CODES - layer.input_zero_point, self._no_counts())
        sums = np.concatenate([part @ self.weights.astype(np.float32) for _, part in parts], 1)
        self.targets = sums.transpose(1, 0, 2).reshape(len(chosen), -1) + (layer.bias * ratio).astype(
            np.float32
        )

    def moments(self, source: np.ndarray, padding: int, levels: np.ndarray, targets: np.ndarray) -> Moments:
        """Of the `levels` of the codes in `source`, with `targets`, which is positions x outputs."""
        groups, size, outputs = self.weights.shape
        rows, counts = len(targets), self._no_counts()
        means = targets.mean(0, np.float64)
        centred = (targets - means).astype(np.float32).reshape(rows, groups, outputs).transpose(1, 0, 2)
        # Levels counted from the padding's stay small, which float32 sums need.
        levels = levels - levels[padding + 128]
        squares, cross = np.zeros((groups, size, size), np.float32), np.zeros(self.weights.shape)
        for span, part in self._parts(source, padding, levels, counts):
            squares += part.transpose(0, 2, 1) @ part
            cross += part.transpose(0, 2, 1) @ centred[:, span]
        input_means = counts @ levels / rows
        covariance = squares / np.float64(rows) - input_means[:, :, None] * input_means[:, None]
        return Moments(rows, covariance, cross / rows, counts)

    def counts(self, source: np.ndarray, padding: int) -> np.ndarray:
        """`Moments.counts` alone."""
        counts = self._no_counts()
        for _ in self._parts(source, padding, CODES, counts):
            pass
        return counts

    def _no_counts(self) -> np.ndarray:
        return np.zeros((*self.weights.shape[:2], 256), np.uint32)

    def _parts(
        self, source: np.ndarray, padding: int, levels: np.ndarray, counts: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        groups, size, _ = self.weights.shape
        window, rows = self._layer.window, max(2048, _VALUES_AT_ONCE // (groups * size))
        for start in range(0, len(self._corners), rows):
            corners = self._corners[start : start + rows]
            part = np.empty((groups, len(corners), size), np.float32)
            _gather(
                source,
                corners,
                *window.size,
                *window.dilation,
                padding,
                levels.astype(np.float32),
                part,
                counts,
            )
            yield slice(start, start + rows), part


@njit(cache=True, nogil=True)
def _gather(
    source: np.ndarray,
    corners: np.ndarray,
    rows: int,
    columns: int,
    row_gap: int,
    column_gap: int,
    padding: int,
    levels: np.ndarray,
    windows: np.ndarray,
    counts: np.ndarray,
) -> None:
    _, height, width, channels = source.shape
    groups = len(windows)
    depth = channels // groups
    outside = np.full(channels, padding, np.int8)
    # A tap at a time keeps its counts in the cache. Unsigned indices spare the checks for negative ones.
    for tap in range(rows * columns):
        for at in range(len(corners)):
            row, column = (
                corners[at, 1] + tap // columns * row_gap,
                corners[at, 2] + tap % columns * column_gap,
            )
            pixel = (
                source[corners[at, 0], row, column] if 0 <= row < height and 0 <= column < width else outside
            )
            for group in range(groups):
                for channel in range(depth):
                    code, place = (
                        np.uint8(pixel[np.uint64(group * depth + channel)] + 128),
                        np.uint64(tap * depth + channel),
                    )
                    windows[group, at, place] = levels[code]
                    counts[group, place, code] += 1
