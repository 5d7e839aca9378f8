"""Fits a whole network, layer after layer, each making up for the errors of those before it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from axcgen.networks.caches import BoundedCache
from axcgen.networks.design import Network
from axcgen.networks.emulator.cpu import apply_layer
from axcgen.networks.fitting.convolution import fit_convolution
from axcgen.networks.fitting.equalising import origins, stretches
from axcgen.networks.fitting.moments import Windows
from axcgen.networks.fitting.operands import Wiring
from axcgen.networks.fitting.recoding import (
    UNCHANGED,
    Recoding,
    best_recoding,
    recoded,
    recoding_errors,
    sources,
)
from axcgen.networks.fitting.threads import single_threaded_blas
from axcgen.networks.layers import CODES, Add, Convolution, Layer, MaxPool, Pad, Reshape

_FITTED_BYTES = 384 << 20
_COUNTED_VALUES = 1 << 21
# Clipping counts as if this many values more were spread over all codes, so few samples clip little.
_UNSEEN_VALUES = 2.0
# From this many samples on, those of a tensor's channels tell how to stretch them.
_SAMPLES_TO_STRETCH = 16


class Fitter:
    """Holds what all candidates share. Threads may call `fit` at once."""

    def __init__(self, exact: Network, codes: np.ndarray, effort: float = 1.0) -> None:
        """`effort` scales the number of windows that each layer is fitted on."""
        self.exact = exact
        self.tensors = [codes]
        for layer in exact.layers:
            self.tensors.append(apply_layer(layer, *(self.tensors[index] for index in layer.inputs)))
        self.windows = {c.name: Windows(c, self.tensors[c.inputs[0]], effort) for c in exact.convolutions}
        self.sources = sources(exact)
        self._origins = origins(exact)
        self._counts = [_channel_counts(tensor) for tensor in self.tensors]
        self.stretches = stretches(exact, self._counts if len(codes) >= _SAMPLES_TO_STRETCH else None)
        self._order = _fitting_order(exact)
        self._partners = _partners(exact, self._order)
        self._fitted: BoundedCache[Layer] = BoundedCache(_FITTED_BYTES)
        self._errors: dict[tuple[int, int, int], np.ndarray] = {}

    def fit(self, wirings: Mapping[str, Wiring]) -> Network:
        """`wirings` has an entry for each multiplying layer's name."""
        exact, recodings = self.exact, self._recodings(wirings)
        layers: dict[int, Layer] = {}
        tensors = {0: self.tensors[0]}

        def tensor(index: int) -> np.ndarray:
            # Run only on demand: a candidate whose layers are all cached needs none of them.
            for written, layer in layers.items():
                if index in tensors:
                    break
                if written not in tensors:
                    tensors[written] = apply_layer(layer, *(tensors[at] for at in layer.inputs))
            return tensors[index]

        def refitted(index: int, layer: Layer) -> Layer:
            around = [recodings[source] for source in layer.inputs]
            if not isinstance(layer, Convolution):
                return recoded(layer, around, recodings[index])
            windows = self.windows[layer.name]
            targets = windows.targets
            if index in self._partners:
                partner, share = self._partners[index]
                found = recodings[partner].original(tensor(partner)[windows.positions])
                targets = targets + share * (self.tensors[partner][windows.positions] - found)
            source = tensor(layer.inputs[0])
            return fit_convolution(
                layer, wirings[layer.name], windows, source, (around[0], recodings[index]), targets
            )

        history: tuple[object, ...] = ()
        with single_threaded_blas():
            for index in self._order:
                layer = exact.layers[index - 1]
                history += (wirings.get(layer.name), recodings[index])
                layers[index] = self._fitted.get_or_make(history, partial(refitted, index, layer), _footprint)
        return exact.with_layers(layers.values())

    def recoding(self, index: int, readers: list[tuple[Convolution, Wiring]]) -> Recoding:
        """The best for a tensor, given the multipliers that read it or another of its scale."""
        source = self.sources[index]
        if not source:
            return UNCHANGED
        zero = readers[0][0].input_zero_point if readers else int(UNCHANGED.codes(self._origins[source]))
        errors = [self.errors(layer.inputs[0], zero, wiring.dropped) for layer, wiring in readers]
        for layer in self.exact.layers:
            if not isinstance(layer, Convolution | MaxPool | Pad | Reshape):
                # Readers that take all bits still suffer from the clipping.
                errors += [self.errors(at, zero, 0) for at in layer.inputs if self.sources[at] == source]
        noise = sum(wiring.typical.noise.mean() for _, wiring in readers)
        return replace(best_recoding(np.sum(errors, 0), zero, float(noise)), stretch=self.stretches[index])

    def errors(self, index: int, zero: int, dropped: int) -> np.ndarray:
        """`recoding_errors` of a tensor, once its channels are stretched."""
        if (key := (index, zero, dropped)) not in self._errors:
            self._errors[key] = recoding_errors(self._stretched_counts(index), zero, dropped)
        return self._errors[key]

    def variance(self, index: int) -> float:
        return float(np.cov(CODES, aweights=self._stretched_counts(index), ddof=0))

    def _stretched_counts(self, index: int) -> np.ndarray:
        counts, stretch = self._counts[index], self.stretches[index]
        codes = CODES[:, None].repeat(len(counts), 1)
        stretched = codes if stretch is None else UNCHANGED.codes(stretch.apply(codes))
        return np.bincount(stretched.ravel() + 128, counts.T.ravel(), len(CODES)) + _UNSEEN_VALUES / len(
            CODES
        )

    def _recodings(self, wirings: Mapping[str, Wiring]) -> list[Recoding]:
        readers: dict[int, list[tuple[Convolution, Wiring]]] = {source: [] for source in self.sources}
        for layer in self.exact.convolutions:
            readers[self.sources[layer.inputs[0]]].append((layer, wirings[layer.name]))
        chosen = {source: self.recoding(source, its_readers) for source, its_readers in readers.items()}
        return [
            replace(chosen[source], stretch=stretch)
            for source, stretch in zip(self.sources, self.stretches, strict=True)
        ]


def _channel_counts(tensor: np.ndarray) -> np.ndarray:
    """How often each channel holds each code."""
    some, channels = tensor[:: 1 + tensor.size // _COUNTED_VALUES], tensor.shape[3]
    places = some + (np.arange(channels) * 256 + 128)
    return np.bincount(places.ravel(), minlength=channels * 256).reshape(channels, 256)


def _footprint(layer: Layer) -> int:
    """Roughly, with the form that the emulator keeps for it."""
    return (1 << 17) + (8 * layer.weights.size if isinstance(layer, Convolution) else 0)


def _fitting_order(network: Network) -> list[int]:
    """Tensors by depth, so that a residual block's main path comes after its shortcut."""
    depths = [0]
    for layer in network.layers:
        depths.append(1 + max(depths[index] for index in layer.inputs))
    return sorted(range(1, len(depths)), key=depths.__getitem__)


def _partners(network: Network, order: list[int]) -> dict[int, tuple[int, float]]:
    """A layer that only feeds an add can also make up for the error in the add's other input.

    For such a layer's output: that input, and what one of its codes is worth in the layer's.
    """
    reads = np.bincount([index for layer in network.layers for index in layer.inputs])
    found = {}
    for add in network.layers:
        if isinstance(add, Add):
            slopes = dict(zip(add.inputs, add.line[0], strict=True))
            other, last = sorted(add.inputs, key=[0, *order].index)
            if reads[last] == 1 and slopes[last] > 0:
                found[last] = (other, slopes[other] / slopes[last])
    return found
