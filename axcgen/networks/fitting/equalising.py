"""Stretches each weak channel of a tensor, so that all channels use the few levels that are kept.

A convolution can write each channel at its own scale, and read it so. Adds and pools treat all
channels alike, so the tensors that they join must be stretched alike.
"""

from dataclasses import dataclass

import numpy as np

from axcgen.networks.design import Network
from axcgen.networks.layers import CODES, Add, Convolution, Mean, Pad, Pool, Reshape

# Evening out the activations makes the weights that read them less even, so it stops part of the way.
_STRENGTH = 0.7
_MOST_STRETCH = 8.0
_SATURATED_SHARE = 1e-4
# A channel's spread is trusted once this many of its values are off the origin.
_TELLING_VALUES = 50


@dataclass(frozen=True, eq=False)
class Stretch:
    """Channel k's code c becomes `origin + factors[k] * (c - origin)`."""

    origin: float
    factors: np.ndarray

    def apply(self, codes: np.ndarray) -> np.ndarray:
        return self.origin + self.factors * (codes - self.origin)

    def undo(self, codes: np.ndarray) -> np.ndarray:
        return self.origin + (codes - self.origin) / self.factors


def origins(network: Network) -> list[float]:
    """Each tensor's code for zero. After a table it is only a guess."""
    found = [float(network.input.zero_point)]
    for layer in network.layers:
        if isinstance(layer, Convolution | Mean):
            found.append(float(layer.requantisation.zero_point))
        elif isinstance(layer, Add):
            slopes, intercept = layer.line
            found.append(float(slopes @ [found[at] for at in layer.inputs] + intercept))
        else:
            found.append(found[layer.inputs[0]])
    return found


def stretches(network: Network, counts: list[np.ndarray] | None) -> list[Stretch | None]:
    """For each tensor. `counts`, if known, says how often each of its channels holds each code."""
    zeros = origins(network)
    found: list[Stretch | None] = [None] * len(zeros)
    if counts is None:
        return found
    read = {layer.inputs[0] for layer in network.convolutions}
    for group in _free_groups(network, zeros):
        if spreads := [_spreads(counts[index], zeros[index]) for index in group if index in read]:
            spread = np.exp(np.log(spreads).mean(0))
            room = np.min([_room(counts[index], zeros[index]) for index in group], 0)
            factors = np.clip(np.minimum((spread.max() / spread) ** _STRENGTH, room), 1, _MOST_STRETCH)
            for index in group:
                found[index] = Stretch(zeros[index], factors)
    return found


def _free_groups(network: Network, zeros: list[float]) -> list[list[int]]:
    """The tensors that must be stretched alike, where every layer that touches them allows it."""
    groups, pinned = [0], {0, len(network.layers)}
    for index, layer in enumerate(network.layers, 1):
        # A stretch must leave padding and clamps in place.
        zero = zeros[layer.inputs[0]]
        padding, low, high = zero, -128, 127
        if isinstance(layer, Convolution | Mean | Add):
            low, high = layer.requantisation.low, layer.requantisation.high
            padding = zero if isinstance(layer, Add) else layer.input_zero_point
        elif isinstance(layer, Pool):
            low, high = layer.low, layer.high
        elif isinstance(layer, Pad) and not layer.before[2] + layer.after[2]:
            padding = layer.value
        elif not (isinstance(layer, Reshape) and layer.shape[2] == network.shapes[layer.inputs[0]][2]):
            pinned.update((index, *layer.inputs))
        if abs(padding - zero) > 0.5:
            pinned.update(layer.inputs)
        if high < 127 or (low > -128 and abs(low - zeros[index]) > 0.5):
            pinned.add(index)
        joined = set() if isinstance(layer, Convolution) else {groups[at] for at in layer.inputs}
        groups = [index if group in joined else group for group in groups] + [index]
    free = sorted(set(groups) - {groups[index] for index in pinned})
    return [[index for index, its_group in enumerate(groups) if its_group == group] for group in free]


def _spreads(counts: np.ndarray, origin: float) -> np.ndarray:
    """How far each channel's larger values lie from the origin; for a silent one, how far the tensor's do."""
    squares = (CODES - origin) ** 2
    second, fourth = counts @ squares + 1, counts @ squares**2 + 1
    active = counts @ (squares > 0.25)
    trust = active / (active + _TELLING_VALUES)
    return np.sqrt((fourth / second) ** trust * (fourth.sum() / second.sum()) ** (1 - trust))


def _room(counts: np.ndarray, origin: float) -> np.ndarray:
    """The most that each channel can be stretched before it saturates."""
    shares = counts.cumsum(1) / counts.sum(1, keepdims=True)
    lowest, highest = (
        CODES[(shares >= share).argmax(1)] for share in (_SATURATED_SHARE, 1 - _SATURATED_SHARE)
    )
    above = (127 - origin) / np.maximum(highest - origin, 1e-9)
    return np.where(
        lowest < origin - 0.5, np.minimum(above, (origin + 128) / np.maximum(origin - lowest, 0.5)), above
    )
