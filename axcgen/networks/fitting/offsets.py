"""Bias correction of the logits against the labels.

A trained network often favours some classes. Its last layer's bias can undo that at no cost in
hardware, and the accuracy gained pays for cheaper multipliers.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax, softmax
from scipy.stats import chi2

from axcgen.networks.design import Network
from axcgen.networks.layers import Convolution, Reshape
from axcgen.search.divergence import calibrated_temperature

_PRIOR_VARIANCE = 0.2  # of an offset
_SIGNIFICANCE = 0.05
_STEPS = 60


def with_class_offsets(network: Network, logits: np.ndarray, labels: np.ndarray) -> Network:
    """`logits` are the network's own for samples with `labels`. It is returned as it is unless they
    show a plain bias, whose correction is no mere shift toward the common classes.
    """
    last = next(layer for layer in reversed(network.layers) if not isinstance(layer, Reshape))
    if not isinstance(last, Convolution) or len(last.bias) != len(network.classes):
        return network
    step = network.logit_step / calibrated_temperature(logits * network.logit_step, labels)
    offsets = _likeliest_offsets(logits * step, labels)
    before, after = (
        log_softmax(logits * step + shift, 1)[np.arange(len(labels)), labels] for shift in (0, offsets)
    )
    gains = after - before
    evidence, freedom = 2 * gains.sum(), len(offsets) - 1
    if evidence < chi2.isf(_SIGNIFICANCE, freedom) or (gains / np.bincount(labels)[labels]).sum() <= 0:
        return network
    offsets *= 1 - freedom / evidence  # the share that isn't luck, after James and Stein
    bias = last.bias + np.rint(offsets / step / np.maximum(last.requantisation.ratio, 1e-6))
    return network.with_layers([replace(last, bias=bias.clip(-(1 << 30), 1 << 30).astype(np.int32))])


def _likeliest_offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Shifts each class until it is expected as often as it occurs, but for the prior's pull."""
    offsets, counts = np.zeros(logits.shape[1]), np.bincount(labels, minlength=logits.shape[1])
    for _ in range(_STEPS):
        shares = softmax(logits + offsets, 1)
        missing = counts - shares.sum(0) - offsets / _PRIOR_VARIANCE
        offsets += np.clip(missing / (2 * (shares * (1 - shares)).sum(0) + 1 / _PRIOR_VARIANCE), -0.5, 0.5)
    return offsets
