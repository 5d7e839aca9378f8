"""Refits one multiplying layer: least squares on what it really reads, then rounding, then the bias."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve

from axcgen.networks.fitting.moments import Moments, Windows
from axcgen.networks.fitting.operands import WeightLevels, Wiring
from axcgen.networks.fitting.recoding import Recoding
from axcgen.networks.fitting.rounding import round_plainly, round_weights
from axcgen.networks.layers import Convolution

# The pull toward the exact weights, as a share of an input's variance. It grows as samples get scarce.
_DAMPING, _DAMPING_PER_WEIGHT_A_ROW = 0.02, 0.05
_LARGEST_BIAS = 1 << 29
# Of one output. With more, least squares would take gigabytes, and far more samples than there are.
_MOST_WEIGHTS = 4608


def fit_convolution(
    layer: Convolution,
    wiring: Wiring,
    windows: Windows,
    source: np.ndarray,
    recodings: tuple[Recoding, Recoding],
    targets: np.ndarray,
) -> Convolution:
    """`layer` is the exact design's and `source` the candidate's. `recodings` are of input and output."""
    before, after = recodings
    padding = int(before.codes(layer.input_zero_point))
    groups, size, _ = windows.weights.shape
    depth = layer.weights.shape[3]
    gains = np.tile(np.resize(before.gain * before.factors, (groups, depth)), size // depth)
    exact = windows.weights / gains[..., None]
    if size <= _MOST_WEIGHTS:
        moments = windows.moments(source, padding, wiring.levels, targets)
        counts = moments.counts
        columns, scales = _refitted(exact, moments, wiring)
    else:
        counts = windows.counts(source, padding)
        columns, scales = round_plainly(exact, WeightLevels.of(wiring, counts.sum((0, 1))))

    mean_products = counts @ (wiring.products / len(targets))
    mean_sums = mean_products[np.arange(groups)[:, None, None], np.arange(size), columns].sum(2)
    codes = (columns - 128).astype(np.int8).reshape(layer.weights.shape)
    means = targets.mean(0, np.float64).reshape(scales.shape)
    constant = np.clip(means / scales - mean_sums, -_LARGEST_BIAS, _LARGEST_BIAS).ravel()
    return replace(
        layer,
        weights=codes,
        bias=(np.rint(constant) + padding * codes.sum((1, 2, 3), np.int64)).astype(np.int32),
        input_zero_point=padding,
        requantisation=after.requantisation(layer.requantisation, scales.ravel() * after.factors),
        multiplier=wiring.multiplier,
        swapped=wiring.swapped,
    )


def _refitted(exact: np.ndarray, moments: Moments, wiring: Wiring) -> tuple[np.ndarray, np.ndarray]:
    """As `round_weights`, for the least-squares weights near the `exact` ones."""
    size = exact.shape[1]
    variances = np.diagonal(moments.covariance, 0, 1, 2)
    # Even an input that never moved in these samples could move by a level.
    typical = variances.mean(1) + 4.0**wiring.dropped / 12
    damping = (typical * (_DAMPING + _DAMPING_PER_WEIGHT_A_ROW * size / moments.rows))[:, None, None]
    pull = moments.cross + damping * exact
    # Rounding starts from the last input, so the liveliest go there.
    order = variances.argsort(1, kind="stable")
    hessian = np.stack(
        [matrix[rows][:, rows] for matrix, rows in zip(moments.covariance, order, strict=True)]
    )
    hessian[:, np.arange(size), np.arange(size)] += damping[:, 0]
    factor = np.linalg.cholesky(hessian)
    weights = cho_solve((factor, True), np.take_along_axis(pull, order[..., None], 1), check_finite=False)

    levels = WeightLevels.of(wiring, moments.counts.sum((0, 1)))
    columns, scales = round_weights(weights, hessian, factor, levels)
    return np.take_along_axis(columns, order.argsort(1)[:, None], 2), scales
