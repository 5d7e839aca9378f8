"""The compiled entry points. Each runs one layer on a batch, without the GIL, and allocates nothing."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from axcgen.networks.emulator.passes import add_linearly, fill, requantise, stage_row
from axcgen.networks.emulator.target import kernel
from axcgen.networks.emulator.tiles import ROWS, ROWS_BYTES, VECTOR_BYTES, build_rows, sweep


class Layout(NamedTuple):
    """Where a windowed layer's data lie. Sizes are in bytes."""

    rows: int  # of an input image
    row_size: int
    lead: int  # the padding before a staged image's first row,
    gap: int  # between its rows,
    plane_size: int  # and its whole size. Each masked product has its own copy, called a plane.
    images: int  # staged at once
    pixels: int  # of an output image
    channels: int
    block: int  # pixels whose sums are finished and requantised together
    starts: np.ndarray  # int32: where each output pixel's window starts in the staged images
    offsets: np.ndarray  # int32: each step's offset from there
    # For each strip of output channels, last first: its first vector of weights, its number of
    # vectors and its first input byte.
    strips: np.ndarray


class Arithmetic(NamedTuple):
    method: int
    padding: int  # the code outside the image, plus 128
    planes: np.ndarray  # the mask and shift of each
    runs: np.ndarray  # for each run of steps that is summed in registers: its first, its end, its scale
    weights: np.ndarray  # bytes: vectors x steps x a vector's weights
    table: np.ndarray  # int16: columns x 256, if the weights are indices of columns
    constants: np.ndarray  # int32: vectors x lanes
    form: int
    terms: np.ndarray
    zero_point: int
    low: int
    high: int


@register_jitable(inline="always")
def _address(array: np.ndarray) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@kernel
def run_window(
    layout: Layout, math: Arithmetic, source: int, count: int, codes: int, scratch: tuple[int, int, int, int]
) -> None:
    """Strips overrun their last channel into the next pixel's first, which is why they run last first."""
    staged, sums, partial, rows = scratch
    weights, table, weight_stride = _address(math.weights), _address(math.table), math.weights.shape[1]
    step_size = weight_stride // len(layout.offsets)
    for image in range(0, count, layout.images):
        images = min(layout.images, count - image)
        _stage(layout, math, source + image * layout.rows * layout.row_size, images, staged)
        for first in range(0, images * layout.pixels, layout.block):
            pixels = min(layout.block, images * layout.pixels - first)
            starts = _address(layout.starts) + 4 * first
            for strip in range(len(layout.strips)):
                vector, width = layout.strips[strip, 0], layout.strips[strip, 1]
                inputs = staged + layout.strips[strip, 2]
                earlier, earlier_stride = _address(math.constants) + vector * VECTOR_BYTES, 0
                for run in range(len(math.runs)):
                    step, steps = math.runs[run, 0], math.runs[run, 1] - math.runs[run, 0]
                    later, later_stride = partial, width * VECTOR_BYTES
                    if run == len(math.runs) - 1:
                        later, later_stride = sums + vector * VECTOR_BYTES, 4 * layout.channels
                    factors = weights + vector * weight_stride + step * step_size
                    if math.method == ROWS:
                        for at in range(steps):
                            build_rows(
                                width,
                                table,
                                factors + at * step_size,
                                weight_stride,
                                rows + at * width * ROWS_BYTES,
                            )
                        factors = rows
                    offsets = _address(layout.offsets) + 4 * step
                    sweep(
                        math.method, width, inputs, starts, pixels, offsets, steps, factors, weight_stride,
                        math.runs[run, 2], table, earlier, earlier_stride, later, later_stride,
                    )  # fmt: skip
                    earlier, earlier_stride = later, later_stride
            requantise(
                math.form, sums, pixels * layout.channels, _address(math.terms), math.terms.shape[1],
                math.zero_point, math.low, math.high,
                codes + (image * layout.pixels + first) * layout.channels,
            )  # fmt: skip


@register_jitable(inline="always")
def _stage(layout: Layout, math: Arithmetic, source: int, images: int, staged: int) -> None:
    """Each write overruns into the next, so they go in rising order."""
    rows, row_size = (layout.rows, layout.row_size) if layout.gap else (1, layout.rows * layout.row_size)
    for image in range(images):
        for plane in range(len(math.planes)):
            mask, shift = math.planes[plane, 0], math.planes[plane, 1]
            at, gap = staged, layout.lead
            staged += layout.plane_size
            for row in range(rows):
                fill(at, gap, (math.padding & mask) >> shift)
                stage_row(source + (image * rows + row) * row_size, row_size, mask, shift, at + gap)
                at, gap = at + gap + row_size, layout.gap
            fill(at, staged - at, (math.padding & mask) >> shift)


@kernel
def run_add(line: np.ndarray, table: np.ndarray, first: int, second: int, count: int, codes: int) -> None:
    add_linearly(first, second, count, _address(line), _address(table), codes)


@kernel
def run_lookup(table: np.ndarray, source: np.ndarray, codes: np.ndarray) -> None:
    """Both tensors are pixels x the table's rows."""
    for pixel in range(source.shape[0]):
        for channel in range(source.shape[1]):
            codes[pixel, channel] = table[channel, source[pixel, channel] + 128]
