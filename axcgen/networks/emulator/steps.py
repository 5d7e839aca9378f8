"""Prepares each layer for the kernels, once. What no kernel covers runs as its NumPy definition."""

from collections.abc import Callable
from functools import partial
from math import prod
from weakref import WeakKeyDictionary

import numpy as np

from axcgen.networks.emulator.kernels import Arithmetic, run_add, run_lookup, run_window
from axcgen.networks.emulator.layout import Plan
from axcgen.networks.emulator.memory import WORKSPACE, Buffer
from axcgen.networks.emulator.packing import pack_convolution, pack_pool
from axcgen.networks.layers import CODES, Add, AveragePool, Convolution, Layer, Lookup, MaxPool, Mean, Shape
from axcgen.networks.requantisation import FLOAT32_EVEN, Requantisation

# Takes the output's buffer, then the inputs'.
Step = Callable[..., None]

_LARGEST_PRODUCT = 1 << 17  # of any multiplier, with an unsigned one's offsets taken out
# A float32 ratio this much too large sends ties away from zero, and moves no other mean of up to
# `_LARGEST_AVERAGE` codes.
_TIE_BREAKER, _LARGEST_AVERAGE = 1 + 2.0**-21, 2048

_PREPARED: WeakKeyDictionary[Layer, Step | None] = WeakKeyDictionary()


def run_layer(layer: Layer, output: Buffer, *inputs: Buffer) -> None:
    if layer not in _PREPARED:
        _PREPARED[layer] = _prepare(layer, inputs[0].array.shape[1:])
    if step := _PREPARED[layer]:
        step(output, *inputs)
    else:
        output.array[...] = layer.apply(*(tensor.array for tensor in inputs))


def _prepare(layer: Layer, source: Shape) -> Step | None:
    match layer:
        case Convolution() if _fits_32_bits(layer):
            return partial(_window, *pack_convolution(layer, source))
        case MaxPool():
            clamp = Requantisation.of(FLOAT32_EVEN, 1, 0, layer.low, layer.high)
            return partial(_window, *pack_pool(layer.window, source, -128, clamp, MaxPool))
        case AveragePool() if layer.counts(*source[:2]).min() == prod(layer.window.size) <= _LARGEST_AVERAGE:
            ratio = _TIE_BREAKER / prod(layer.window.size)
            division = Requantisation.of(FLOAT32_EVEN, ratio, 0, layer.low, layer.high)
            return partial(_window, *pack_pool(layer.window, source, 0, division, AveragePool))
        case Mean() if prod(layer.window.size) < 1 << 23:
            packed = pack_pool(layer.window, source, layer.input_zero_point, layer.requantisation, Mean)
            return partial(_window, *packed)
        case Add():
            table = layer.apply(CODES[:, None], CODES)
            return partial(_add, _line_through(layer, table), table)
        case Lookup():
            return partial(_lookup, np.array(layer.table, np.int8, order="C"))
    return None


def _fits_32_bits(layer: Convolution) -> bool:
    room = ((1 << 31) - 1 - np.abs(layer.constant).max()) // layer.weights[0].size
    return room >= _LARGEST_PRODUCT or room >= np.abs(layer.products).max()


def _line_through(layer: Add, table: np.ndarray) -> np.ndarray:
    """Fits `table[a, b]` by `(a * slope_a + b * slope_b + intercept) >> shift` in 32 bits.

    The fit is then tried on every pair: all that it gets wrong have a fraction below `doubt`.
    """
    rule = layer.requantisation
    slopes, intercept = layer.line
    intercept += 0.5
    shift = int(np.clip(30 - np.ceil(np.log2(128 * np.abs(slopes).sum() + abs(intercept) + 2)), 0, 24))
    slope_a, slope_b, start = np.clip(
        np.rint(np.append(slopes, intercept) * 2.0**shift), -(2**30), 2**30
    ).astype(int)

    def wrong_fractions(start: int) -> np.ndarray:
        line = (CODES[:, None] * slope_a + CODES * slope_b + start).astype(np.int32)
        return line[np.clip(line >> shift, rule.low, rule.high) != table] & ((1 << shift) - 1)

    # Raising the line moves the errors just under a step to just over it, where one test finds them all.
    wrong = wrong_fractions(start)
    start += ((1 << shift) - wrong[wrong >= 1 << shift >> 1]).max(initial=0)
    doubt = wrong_fractions(start).max(initial=-1) + 1
    return np.array([slope_a, slope_b, start, shift, doubt, rule.low, rule.high], np.int64)


def _window(plan: Plan, arithmetic: Arithmetic, output: Buffer, source: Buffer) -> None:
    scratch = tuple([WORKSPACE.take(("scratch", at), size).address for at, size in enumerate(plan.scratch)])
    run_window(plan.layout, arithmetic, source.address, len(source.array), output.address, scratch)


def _add(line: np.ndarray, table: np.ndarray, output: Buffer, first: Buffer, second: Buffer) -> None:
    run_add(line, table, first.address, second.address, output.array.size, output.address)


def _lookup(table: np.ndarray, output: Buffer, source: Buffer) -> None:
    run_lookup(table, source.array.reshape(-1, len(table)), output.array.reshape(-1, len(table)))
