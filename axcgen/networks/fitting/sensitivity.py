"""Predicts the harm of each multiplier in each layer, from two trial fits a layer.

Harm is the divergence of the class likelihoods from the exact design's. One trial coarsens the
layer's inputs and one its weights; the harm of any multiplier is taken to follow its two errors.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from axcgen.multipliers.catalog import family_member
from axcgen.networks.emulator.cpu import advance, apply_layer, batch_size
from axcgen.networks.fitting.convolution import fit_convolution
from axcgen.networks.fitting.network import Fitter
from axcgen.networks.fitting.operands import Wiring
from axcgen.networks.fitting.recoding import UNCHANGED, UNIT_GAIN
from axcgen.networks.fitting.rounding import plain_scales
from axcgen.networks.layers import CODES, Convolution, Lookup

_COARSE_INPUTS, _COARSE_WEIGHTS = Wiring(family_member(5, 0)), Wiring(family_member(0, 5))
# Error feedback undoes most of a weight's rounding error, but none of the multiplier's noise.
_NOISE_WEIGHT = 4.0
_SAMPLED_WEIGHTS = 2048
# Softens the likelihoods, so that confident samples tell something too.
_TEMPERATURE = 2.0


class Sensitivity:
    def __init__(self, fitter: Fitter, wirings: Sequence[Wiring]) -> None:
        self._fitter, self._wirings = fitter, [*wirings, _COARSE_INPUTS, _COARSE_WEIGHTS]
        tables = np.array([wiring.typical.nearest(_NOISE_WEIGHT)[1] for wiring in self._wirings])
        self._tables, self._table_of = np.unique(tables, axis=0, return_inverse=True)

    def harms(self, layer: Convolution) -> np.ndarray:
        """One for each wiring, with every other layer exact."""
        input_errors = np.array([self._input_error(layer, dropped) for dropped in range(8)])
        of_inputs = input_errors[[wiring.dropped for wiring in self._wirings]]
        of_weights = self._weight_errors(layer)
        return (
            self._trial(layer, _COARSE_INPUTS) * of_inputs / max(of_inputs[-2], 1e-9)
            + self._trial(layer, _COARSE_WEIGHTS) * of_weights / max(of_weights[-1], 1e-9)
        )[:-2]

    def _input_error(self, layer: Convolution, dropped: int) -> float:
        fitter, index = self._fitter, layer.inputs[0]
        errors = fitter.errors(index, layer.input_zero_point, dropped)
        error = errors.min() if fitter.sources[index] else errors[UNIT_GAIN, layer.input_zero_point + 128]
        return float(_compounded(error, fitter.variance(index)))

    def _weight_errors(self, layer: Convolution) -> np.ndarray:
        weights = layer.weights.reshape(len(layer.weights), -1).astype(np.float64)
        some = weights[:: max(1, min(len(weights) // 4, weights.size // _SAMPLED_WEIGHTS))].T[None]
        errors = np.array([plain_scales(some, table)[1].sum() for table in self._tables])
        return _compounded(errors, np.square(some).sum())[self._table_of]

    def _trial(self, layer: Convolution, wiring: Wiring) -> float:
        fitter, index = self._fitter, layer.inputs[0]
        exact, windows = fitter.exact, fitter.windows[layer.name]
        recoding = fitter.recoding(index, [(layer, wiring)])
        codes = CODES[:, None] if recoding.stretch is None else recoding.stretch.apply(CODES[:, None])
        table = recoding.codes(codes).T.astype(np.int8)
        shape = exact.shapes[index]
        source = apply_layer(
            Lookup(name="", inputs=(index,), shape=shape, table=table), fitter.tensors[index]
        )
        fitted = fit_convolution(layer, wiring, windows, source, (recoding, UNCHANGED), windows.targets)

        written, last = exact.layers.index(layer) + 1, len(exact.layers)
        alive = {at: fitter.tensors[at] for at in range(written) if exact.last_readers[at] >= written}
        alive[written] = apply_layer(fitted, source)
        size = batch_size(exact)
        batches = (
            {at: t[start : start + size] for at, t in alive.items()} for start in range(0, len(source), size)
        )
        logits = np.concatenate([advance(exact, batch, last)[last].copy() for batch in batches])
        before, after = (
            log_softmax(codes * (exact.logit_step / _TEMPERATURE), -1)
            for codes in (fitter.tensors[-1], logits)
        )
        return float((np.exp(before) * (before - after)).sum(-1).mean()) + 1e-9


def _compounded(errors: np.ndarray, power: float) -> np.ndarray:
    """Harm outgrows an error that leaves little of the signal's `power`."""
    return errors / np.maximum(1 - errors / max(power, 1e-9), 0.05) ** 4
