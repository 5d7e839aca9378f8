"""Plans a windowed layer's memory accesses. The plan depends on shapes alone, so candidates share it."""

from dataclasses import dataclass
from functools import lru_cache
from math import gcd, lcm

import numpy as np

from axcgen.networks.emulator.kernels import Layout
from axcgen.networks.emulator.target import LANES, SLACK
from axcgen.networks.emulator.tiles import DOT, PIXELS, ROWS, ROWS_BYTES, VECTOR_BYTES
from axcgen.networks.layers import Shape, Window

ROWS_RUN = 16  # steps whose rows are built at once; they should stay in the second-level cache
_ROWS_PIXELS = 4096  # enough to repay the building
_BLOCK_BYTES = 16 << 10  # of sums, which should stay in the first-level cache
_STAGED_BYTES = 1 << 22


@dataclass(frozen=True)
class Plan:
    layout: Layout
    steps: int  # of one plane
    vectors: int
    # Some output channels, their lanes among all vectors, and each weight's place among a plane's steps.
    placements: list[tuple[np.ndarray, np.ndarray, np.ndarray]]
    scratch: tuple[int, int, int, int]  # bytes of staged input, sums, partial sums and rows


@lru_cache(maxsize=1024)
def plan(method: int, window: Window, source: Shape, outputs: int, groups: int, planes: int) -> Plan:
    """A lane-wise method has one group, and its weights have a depth of 1.

    Where channels don't fill whole vectors, neighbouring pixels are merged into one with more
    channels, or neighbouring groups bundled. Each gets zero weights for the others' inputs.
    """
    height, width, channels = source
    lanewise = method not in (DOT, ROWS)
    row_stride = (window.before[1] + width + window.after[1]) * channels
    plane_size = (window.before[0] + height + window.after[0]) * row_stride
    rows, columns = window.positions(height, width)
    pixel_stride = window.stride[1] * channels
    depth = 1 if lanewise else channels // groups
    taps = _grid((*window.size, depth), (window.dilation[0] * row_stride, window.dilation[1] * channels, 1))

    per_group = outputs // groups
    bundled = min(groups, LANES // gcd(LANES, per_group))

    def steps_for(merged: int) -> tuple[np.ndarray, np.ndarray]:
        shifts = _grid((merged, bundled), (0 if lanewise else pixel_stride, depth))
        return _cover(taps + shifts[:, None], 4 if method == DOT else 1)

    def cost(merged: int) -> float:
        # Storing a vector of sums takes about as long as two steps.
        return (len(steps_for(merged)[0]) + 2) * -(-merged * outputs // LANES) / merged

    mergeable = groups == 1 and outputs % LANES and (not lanewise or window.stride[1] == 1)
    merged = min((n for n in range(1, 9 if mergeable else 2) if columns % n == 0), key=cost)
    offsets, slots = steps_for(merged)

    members = [np.flatnonzero(np.arange(outputs) // per_group % bundled == at) for at in range(bundled)]
    placements = [
        (members[at], members[at] + pixel * outputs, slots[pixel * bundled + at])
        for pixel, at in np.ndindex(merged, bundled)
    ]

    vectors, bundle_vectors = -(-merged * outputs // LANES), -(-merged * bundled * per_group // LANES)
    widest = 1 if lanewise else 2
    strips = [
        (vector, min(widest, end - vector), vector * LANES if lanewise else bundle * bundled * depth)
        for bundle, first in enumerate(range(0, vectors, bundle_vectors))
        for end in [min(first + bundle_vectors, vectors)]
        for vector in range(first, end, widest)
    ]

    pixels, sums_size = rows * columns // merged, 4 * merged * outputs
    unit = lcm(PIXELS, LANES // gcd(LANES, merged * outputs))
    block = max(16, _ROWS_PIXELS if method == ROWS else min(256, _BLOCK_BYTES // sums_size))
    block = -(-block // unit) * unit
    images = max(
        1, min(block * (1 if method == ROWS else 2) // pixels, _STAGED_BYTES // (planes * plane_size))
    )
    starts = _grid(
        (images, rows, columns // merged),
        (planes * plane_size, window.stride[0] * row_stride, merged * pixel_stride),
    )
    layout = Layout(
        rows=height,
        row_size=width * channels,
        lead=window.before[0] * row_stride + window.before[1] * channels,
        gap=row_stride - width * channels,
        plane_size=plane_size,
        images=images,
        pixels=pixels,
        channels=merged * outputs,
        block=block,
        starts=np.pad(starts, (0, PIXELS)).astype(np.int32),
        offsets=(np.arange(planes)[:, None] * plane_size + offsets).ravel().astype(np.int32),
        strips=np.array(strips[::-1], np.int64),
    )
    held = min(block, images * pixels + PIXELS)
    scratch = (
        images * planes * plane_size + SLACK,
        held * sums_size + SLACK,
        held * widest * VECTOR_BYTES,
        ROWS_RUN * widest * ROWS_BYTES if method == ROWS else 0,
    )
    return Plan(layout, len(offsets), vectors, placements, scratch)


def _grid(shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    return np.array(strides) @ np.indices(shape).reshape(len(shape), -1)


def _cover(wanted: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts of pieces of `size` bytes that hold every wanted offset, and each one's place in them."""
    distinct = np.unique(wanted)
    run_starts = np.maximum.accumulate(np.where(np.diff(distinct, prepend=-2) > 1, distinct, 0))
    starts = distinct[(distinct - run_starts) % size == 0]
    piece = np.searchsorted(starts, wanted, "right") - 1
    return starts, piece * size + wanted - starts[piece]
