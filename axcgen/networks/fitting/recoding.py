"""Gives a tensor a new scale and zero point, so that the bits its readers keep say the most.

A clipped range makes the kept levels finer, and a shifted zero point turns truncation into rounding.
The layer that writes the tensor takes the change into its requantisation, at no cost in hardware.
"""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from axcgen.networks.design import Network
from axcgen.networks.fitting.equalising import Stretch
from axcgen.networks.layers import (
    CODES,
    Add,
    AveragePool,
    Concatenate,
    Layer,
    Lookup,
    MaxPool,
    Mean,
    Pad,
    Reshape,
)
from axcgen.networks.requantisation import DOUBLE_ROUNDING, FLOAT64_AWAY, Requantisation

UNIT_GAIN = 2  # the index of a gain of 1
_GAINS = 2 ** ((np.arange(31) - UNIT_GAIN) / 8)
_ADD_FRACTION_BITS = 8
# Rounding errors average out in later layers and clipping errors don't, so these count for more.
_CLIPPING_WEIGHT = 1.5
# Of a new scale factor. The requantiser's multiplier is then that narrow too.
_RATIO_BITS = 9


@dataclass(frozen=True)
class Recoding:
    """The exact design's code c becomes `gain * c + shift`, after any stretch of its channel."""

    gain: float = 1.0
    shift: float = 0.0
    stretch: Stretch | None = None

    @property
    def factors(self) -> np.ndarray:
        return np.ones(1) if self.stretch is None else self.stretch.factors

    def level(self, code: np.ndarray | float) -> np.ndarray | float:
        return self.gain * code + self.shift

    def codes(self, codes: np.ndarray | float) -> np.ndarray:
        return np.clip(np.rint(self.level(codes)), -128, 127).astype(np.int64)

    def original(self, codes: np.ndarray) -> np.ndarray:
        codes = (codes - self.shift) / self.gain
        return codes if self.stretch is None else self.stretch.undo(codes)

    def requantisation(self, old: Requantisation, ratio: np.ndarray) -> Requantisation:
        """`ratio` leads to the exact design's scale."""
        zero_point, low, high = (int(self.codes(code)) for code in (old.zero_point, old.low, old.high))
        fraction, exponent = np.frexp(ratio * self.gain)
        ratio = np.ldexp(np.rint(np.ldexp(fraction, _RATIO_BITS)), exponent - _RATIO_BITS)
        # Rounding twice leans away from zero unless the second rounding drops several bits.
        rule = DOUBLE_ROUNDING if ratio.max() < 1 / 16 else FLOAT64_AWAY
        return Requantisation.of(rule, ratio, zero_point, low, high)


UNCHANGED = Recoding()


def recoding_errors(counts: np.ndarray, zero: int, dropped: int) -> np.ndarray:
    """The squared error of reading without `dropped` bits, for each gain and each new code of `zero`."""
    shares, values = counts / counts.sum(), CODES - zero
    codes = np.rint(_GAINS[:, None] * values).astype(np.int16)[:, None] + CODES[:, None].astype(np.int16)
    kept = np.clip(codes, -128, 127)
    clipping = np.square(codes - kept, dtype=np.float32) @ shares.astype(np.float32) / _GAINS[:, None] ** 2
    if not dropped:
        return _CLIPPING_WEIGHT * clipping + 1 / 12 / _GAINS[:, None] ** 2
    read = (kept >> dropped).astype(np.float32)
    # The reader's fit takes out any offset and slope.
    read -= (read @ shares.astype(np.float32))[..., None]
    values = values - shares @ values
    explained = (read @ (shares * values)) ** 2 / np.maximum(read**2 @ shares, 1e-12)
    return np.maximum(shares @ values**2 - explained, 0) + (_CLIPPING_WEIGHT - 1) * clipping


def best_recoding(errors: np.ndarray, zero: int, noise: float) -> Recoding:
    """`noise` is the readers' own, in new codes squared; a higher gain drowns it."""
    gain, code = np.unravel_index((errors + noise / _GAINS[:, None] ** 2).argmin(), errors.shape)
    return Recoding(float(_GAINS[gain]), float(CODES[code] - _GAINS[gain] * zero))


def sources(network: Network) -> list[int]:
    """For each tensor, the first that shares its scale; 0 if that scale must stay as it is."""
    found, pinned = [0], {len(network.layers)}
    for index, layer in enumerate(network.layers, 1):
        found.append(found[layer.inputs[0]] if isinstance(layer, MaxPool | Pad | Reshape) else index)
        padded = isinstance(layer, AveragePool) and any(layer.window.before + layer.window.after)
        if padded or isinstance(layer, Concatenate):
            pinned.update((index, *layer.inputs))
    pinned = {found[index] for index in pinned}
    return [0 if source in pinned else source for source in found]


def recoded(layer: Layer, inputs: list[Recoding], output: Recoding) -> Layer:
    """A layer without multipliers, as it is between recoded tensors."""
    # It treats all channels alike, so it needn't know of a stretch that its tensors share.
    *inputs, output = (replace(recoding, stretch=None) for recoding in (*inputs, output))
    if all(recoding == UNCHANGED for recoding in (*inputs, output)):
        return layer
    match layer:
        case MaxPool():
            return replace(layer, low=int(output.codes(layer.low)), high=int(output.codes(layer.high)))
        case Pad():
            return replace(layer, value=int(output.codes(layer.value)))
        case Lookup():
            levels = np.array([np.interp(inputs[0].original(CODES), CODES, row) for row in layer.table])
            return replace(layer, table=output.codes(levels).astype(np.int8))
        case Add():
            return _recoded_add(layer, inputs, output)
        case AveragePool():
            # The only pool that can rescale is a mean. Any code that both scales hold can be its origin.
            both = np.clip(np.max([each.original(CODES[0]) for each in (*inputs, output)]), -128, 127)
            origin = int(np.ceil(both - 1e-9))
            rule = Requantisation.of(
                DOUBLE_ROUNDING, 1 / prod(layer.window.size), origin, layer.low, layer.high
            )
            mean = Mean(
                name=layer.name,
                inputs=layer.inputs,
                shape=layer.shape,
                window=layer.window,
                input_zero_point=origin,
                requantisation=rule,
            )
            return recoded(mean, inputs, output)
        case Mean():
            rule = output.requantisation(layer.requantisation, layer.requantisation.ratio / inputs[0].gain)
            return replace(
                layer, input_zero_point=int(inputs[0].codes(layer.input_zero_point)), requantisation=rule
            )
    return layer


def _recoded_add(layer: Add, inputs: list[Recoding], output: Recoding) -> Add:
    old = layer.requantisation
    slopes, intercept = layer.line
    slopes = slopes * output.gain / [recoding.gain for recoding in inputs]
    intercept = output.level(intercept) - slopes @ [recoding.shift for recoding in inputs]
    # With the low clamp as zero point, every sum that matters is positive and ties all round up.
    low, high = int(output.codes(old.low)), int(output.codes(old.high))
    unit = 1 << _ADD_FRACTION_BITS
    factors = np.rint(slopes * unit).astype(np.int64)
    terms = np.outer(factors, CODES)
    terms[0] += round((intercept - low) * unit)
    return replace(
        layer, terms=terms, requantisation=Requantisation.of(DOUBLE_ROUNDING, 1 / unit, low, low, high)
    )
