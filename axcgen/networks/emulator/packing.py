"""Turns a windowed layer's weights, multiplier and rounding into what the kernel reads."""

from dataclasses import dataclass
from functools import lru_cache
from math import lcm, prod

import numpy as np

from axcgen.multipliers.design import Multiplier
from axcgen.networks.emulator import passes
from axcgen.networks.emulator.kernels import Arithmetic
from axcgen.networks.emulator.layout import ROWS_RUN, Plan, plan
from axcgen.networks.emulator.memory import aligned
from axcgen.networks.emulator.target import LANES, TARGET
from axcgen.networks.emulator.tiles import DOT, LANE_LOOKUP, LANE_MAXIMUM, LANE_PRODUCT, ROWS
from axcgen.networks.layers import Convolution, MaxPool, Shape, Window
from axcgen.networks.requantisation import DOUBLE_ROUNDING, FLOAT32_EVEN, Requantisation

_NO_TABLE = np.zeros((1, 256), np.int16)
_INT16 = np.iinfo(np.int16)


@dataclass(frozen=True)
class _Plane:
    """One exact product: `((x + 128) & mask) >> shift`, times `factors`, times `scale`."""

    factors: np.ndarray  # outputs x weights
    mask: int = 255
    shift: int = 0
    scale: int = 1
    longest_run: int = 1 << 30


def pack_convolution(layer: Convolution, source: Shape) -> tuple[Plan, Arithmetic]:
    weights = layer.weights.reshape(len(layer.weights), -1)
    lanewise = layer.groups == source[2] == len(weights) > 1
    constant, table = layer.constant, _NO_TABLE
    if layer.masks is None:
        method = LANE_LOOKUP if lanewise else ROWS
        table = _columns(layer.multiplier, layer.swapped)
        columns = weights.astype(np.int16) + 129
        run = weights.shape[1] if lanewise else ROWS_RUN
        planes = [_Plane(columns + first, longest_run=run) for first in range(0, len(table) - 1, 256)]
    else:
        method, planes = LANE_PRODUCT if lanewise else DOT, []
        for x_mask, w_mask in layer.masks or ((0, 0),):
            factors = weights & np.int8(w_mask)
            # The staged input is unsigned: a kept sign bit has added 128 to it.
            constant = constant - (x_mask & 128) * factors.sum(1, np.int64)
            narrow = method == DOT and TARGET.name == "avx2"
            planes += (
                _narrow_planes(factors, x_mask & 255, w_mask) if narrow else [_Plane(factors, x_mask & 255)]
            )
    shape = plan(method, layer.window, source, len(weights), 1 if lanewise else layer.groups, len(planes))
    return shape, _pack(method, shape, planes, table, constant, layer.input_zero_point, layer.requantisation)


def pack_pool(
    window: Window, source: Shape, padding: int, requantisation: Requantisation, kind: type
) -> tuple[Plan, Arithmetic]:
    """The largest code in the window, or else the sum of `x - padding`."""
    taps, channels = prod(window.size), source[2]
    method, constant = (LANE_MAXIMUM, -128) if kind is MaxPool else (LANE_PRODUCT, -(128 + padding) * taps)
    shape = plan(method, window, source, channels, 1, 1)
    planes = [_Plane(np.ones((channels, taps), np.int8))]
    return shape, _pack(
        method, shape, planes, _NO_TABLE, np.full(channels, constant), padding, requantisation
    )


def _narrow_planes(factors: np.ndarray, x_mask: int, w_mask: int) -> list[_Plane]:
    """AVX2 multiplies bytes into 16-bit sums. Masked low bits leave room for a run of them;
    where there is too little, the input is split in two.
    """
    x_shift, w_shift = (max(0, (mask & -mask).bit_length() - 1) for mask in (x_mask, w_mask))
    largest = max(1, (x_mask >> x_shift) * ((128 if w_mask < 0 else w_mask) >> w_shift))
    longest_run = _INT16.max // (2 * largest)
    if longest_run < 4:
        low_bits = (1 << (x_shift + x_mask.bit_length()) // 2) - 1
        halves = (x_mask & low_bits, x_mask & ~low_bits)
        return [plane for half in halves for plane in _narrow_planes(factors, half, w_mask)]
    return [_Plane(factors >> w_shift, x_mask, x_shift, 1 << (x_shift + w_shift), longest_run)]


@lru_cache(maxsize=64)
def _columns(multiplier: Multiplier, swapped: bool) -> np.ndarray:
    """A column of zeros, then each weight's products. Those too wide for 16 bits come in parts."""
    rest = multiplier.table if swapped else multiplier.table.T
    parts = [_NO_TABLE]
    while len(parts) == 1 or rest.any():
        parts.append(np.clip(rest, _INT16.min, _INT16.max).astype(np.int16))
        rest = rest - parts[-1]
    return aligned(np.concatenate(parts))


def _pack(
    method: int,
    shape: Plan,
    planes: list[_Plane],
    table: np.ndarray,
    constant: np.ndarray,
    padding: int,
    requantisation: Requantisation,
) -> Arithmetic:
    step_values, dtype = (4, np.int8) if method == DOT else (1, np.int16)
    factors = np.stack([plane.factors for plane in planes], 1)
    spread = np.zeros((shape.vectors * LANES, len(planes), shape.steps * step_values), dtype)
    constants = np.zeros(shape.vectors * LANES, np.int32)
    for channels, lanes, slots in shape.placements:
        constants[lanes] = constant[channels]  # may wrap, as may the sum until its last step
        if slots[-1] == len(slots) - 1:
            spread[lanes, :, : len(slots)] = factors[channels]
        else:
            spread[lanes[:, None], :, slots] = factors[channels].transpose(0, 2, 1)
    by_lane = spread.view(np.int32 if method == DOT else dtype).reshape(shape.vectors, LANES, -1)

    runs = [
        (
            at * shape.steps + first,
            at * shape.steps + min(first + plane.longest_run, shape.steps),
            plane.scale,
        )
        for at, plane in enumerate(planes)
        for first in range(0, shape.steps, plane.longest_run)
    ]
    if all(plane.longest_run == _Plane.longest_run for plane in planes):
        runs = [(0, len(planes) * shape.steps, 1)]
    form, terms = _rounding_terms(requantisation)
    return Arithmetic(
        method=method,
        padding=padding + 128,
        planes=np.array([(plane.mask, plane.shift) for plane in planes], np.int64),
        runs=np.array(runs, np.int64),
        weights=aligned(by_lane.transpose(0, 2, 1)).reshape(shape.vectors, -1).view(np.uint8),
        table=table,
        constants=aligned(constants),
        form=form,
        terms=aligned(np.tile(terms, lcm(terms.shape[1], LANES) // terms.shape[1])),
        zero_point=int(requantisation.zero_point),
        low=int(requantisation.low),
        high=int(requantisation.high),
    )


def _rounding_terms(rule: Requantisation) -> tuple[int, np.ndarray]:
    if rule.rule != DOUBLE_ROUNDING:
        return passes.EVEN if rule.rule == FLOAT32_EVEN else passes.AWAY, rule.ratio.view(np.int64)[None]
    assert rule.exponent is not None
    exponent = rule.exponent.astype(np.int64)
    # With an exponent of 0 or more only the first rounding is left, and the sum is shifted up instead.
    twice = exponent < 0
    right, left = np.maximum(-exponent - 1, 0), np.maximum(exponent + 1, 0)
    nudge = (1 << (31 + right)) + twice * (1 << 30)
    terms = np.stack([rule.significand, nudge, nudge - twice * (1 << 31), right, left])
    if not twice.all():
        return passes.AMPLIFIED, terms
    return passes.RECTIFIED if rule.low >= rule.zero_point else passes.SIGNED, terms
