"""Fits a whole network, layer after layer, each making up for the errors of those before it."""

from collections.abc import Mapping
from functools import cache, partial

import numpy as np

from axcgen.networks.caches import BoundedCache
from axcgen.networks.design import Network
from axcgen.networks.emulator.cpu import apply_layer
from axcgen.networks.fitting.convolution import fit_convolution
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

_FITTED_BYTES = 128 << 20
_COUNTED_VALUES = 1 << 21


class Fitter:
    """Holds what all candidates share. Threads may call `fit` at once."""

    def __init__(self, exact: Network, codes: np.ndarray) -> None:
        self.exact = exact
        self.tensors = [codes]
        for layer in exact.layers:
            self.tensors.append(apply_layer(layer, *(self.tensors[index] for index in layer.inputs)))
        self.windows = {c.name: Windows(c, self.tensors[c.inputs[0]]) for c in exact.convolutions}
        self.sources = sources(exact)
        self._order = _fitting_order(exact)
        self._partners = _partners(exact, self._order)
        self._fitted: BoundedCache[Layer] = BoundedCache(_FITTED_BYTES)
        self.counts = cache(self._counts)
        self.errors = cache(self._errors)

    def fit(self, wirings: Mapping[str, Wiring]) -> Network:
        """`wirings` has an entry for each multiplying layer's name."""
        exact, recodings = self.exact, self._recodings(wirings)
        layers: dict[int, Layer] = {}
        tensors = {0: self.tensors[0]}
        untouched = {0}

        def tensor(index: int) -> np.ndarray:
            # Run only on demand: a candidate whose layers are all cached needs none of them.
            for written, layer in layers.items():
                if index in tensors:
                    break
                if written not in tensors:
                    known = written in untouched
                    tensors[written] = (
                        self.tensors[written]
                        if known
                        else apply_layer(layer, *map(tensors.get, layer.inputs))
                    )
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
                wiring = wirings.get(layer.name)
                history += (wiring, recodings[index])
                as_it_was = wiring is None or wiring == Wiring(layer.multiplier)
                if as_it_was and recodings[index] == UNCHANGED and untouched.issuperset(layer.inputs):
                    untouched.add(index)
                    layers[index] = layer
                else:
                    layers[index] = self._fitted.get_or_make(
                        history, partial(refitted, index, layer), _footprint
                    )
        return exact.with_layers(layers.values())

    def recoding(self, source: int, readers: list[tuple[Convolution, Wiring]]) -> Recoding:
        """The best for the tensors that share `source`'s scale, given the multipliers that read them."""
        if not source or all(wiring.multiplier.is_exact for _, wiring in readers):
            return UNCHANGED
        zero = readers[0][0].input_zero_point
        errors = sum(self.errors(layer.inputs[0], zero, wiring.dropped) for layer, wiring in readers)
        for layer in self.exact.layers:
            if not isinstance(layer, Convolution | MaxPool | Pad | Reshape):
                # Readers that take all bits still suffer from the clipping.
                errors += sum(self.errors(at, zero, 0) for at in layer.inputs if self.sources[at] == source)
        noise = sum(wiring.typical.noise.mean() for _, wiring in readers)
        return best_recoding(np.asarray(errors), zero, float(noise))

    def _recodings(self, wirings: Mapping[str, Wiring]) -> list[Recoding]:
        readers: dict[int, list[tuple[Convolution, Wiring]]] = {source: [] for source in self.sources}
        for layer in self.exact.convolutions:
            readers[self.sources[layer.inputs[0]]].append((layer, wirings[layer.name]))
        chosen = {source: self.recoding(source, its_readers) for source, its_readers in readers.items()}
        return [chosen[source] for source in self.sources]

    def _counts(self, index: int) -> np.ndarray:
        tensor = self.tensors[index]
        some = tensor[: max(1, _COUNTED_VALUES // tensor[0].size)]
        return np.bincount(some.ravel().view(np.uint8) ^ 128, minlength=len(CODES))

    def _errors(self, index: int, zero: int, dropped: int) -> np.ndarray:
        return recoding_errors(self.counts(index), zero, dropped)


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
