"""Rounds real weights to a multiplier's levels so that the layer's output changes least.

Weights are rounded one after another, each making up for the errors before it (Babai's nearest
plane, as in GPTQ), at several scales. Single weights are then moved while that helps.
"""

import numpy as np
from numba import njit

from axcgen.networks.fitting.operands import WANTED, WeightLevels

_FIRST_WANTED, _LAST_INDEX = float(WANTED[0]), len(WANTED) - 1
_CLIPS = 2 ** (np.arange(-14, 3) / 6)  # of a channel's largest weight, tried with plain rounding
_STRETCHES = np.array([0.92, 1.0, 1.1, 1.22])  # of the best of those, tried with error feedback
_SMALLEST_SCALE = 1e-6  # keeps the bias of a dead channel within 32 bits
_WEAKEST_CHANNEL = 2.0**-8  # of the strongest; a wider span of scales would widen the requantiser
_BLOCK = 32
_SWEEPS = 4


def round_weights(
    weights: np.ndarray, hessian: np.ndarray, factor: np.ndarray, levels: WeightLevels
) -> tuple[np.ndarray, np.ndarray]:
    """Codes plus 128, and a scale for each output, that keep `error' hessian error` small.

    `weights` is groups x inputs x outputs, and `factor` is the Cholesky factor of `hessian`.
    """
    groups, size, outputs = weights.shape
    pivots = np.diagonal(factor, 0, 1, 2)
    # Feedback undoes only the error in a weight's slope, so its noise counts for more.
    codes, errors = levels.nearest(np.trace(hessian, 0, 1, 2).sum() / (pivots**2).sum())
    slopes = levels.slopes[codes].astype(np.float32)

    tried = (plain_scales(weights, errors)[0][:, None] * _STRETCHES[:, None]).reshape(groups, 1, -1)
    wanted = (np.tile(weights, len(_STRETCHES)) / tried).astype(np.float32)
    feedback = (factor / pivots[:, None]).astype(np.float32)
    misses, chosen = np.zeros_like(wanted), np.zeros(wanted.shape, np.int16)
    costs = np.zeros((groups, wanted.shape[2]), np.float32)
    for end in range(size, 0, -_BLOCK):
        start = max(0, end - _BLOCK)
        carried = feedback[:, end:, start:end].transpose(0, 2, 1) @ misses[:, end:]
        _round_block(wanted, feedback, pivots**2, carried, start, slopes, errors, misses, chosen, costs)
    best = (costs * tried[:, 0] ** 2).reshape(groups, -1, outputs).argmin(1)[:, None] * outputs + np.arange(
        outputs
    )
    scales = np.take_along_axis(tried, best, 2)
    chosen = np.take_along_axis(chosen, best, 2).transpose(0, 2, 1).copy()

    hessian = hessian.astype(np.float32)
    by_output, scales = weights.transpose(0, 2, 1).astype(np.float32), scales.transpose(0, 2, 1)
    pulls = by_output @ hessian
    gradients = (slopes[chosen] @ hessian - pulls / scales).astype(np.float32)
    noise = levels.noise[codes].astype(np.float32)
    _descend(hessian, gradients, slopes, noise, chosen)

    rounded = slopes[chosen]
    power = (rounded * (gradients + pulls / scales)).sum(2, keepdims=True)
    refitted = np.divide((rounded * pulls).sum(2, keepdims=True), power, out=scales.copy(), where=power > 0)
    return codes[chosen], np.clip(refitted, scales / 2, scales * 2)[..., 0]


def round_plainly(weights: np.ndarray, levels: WeightLevels) -> tuple[np.ndarray, np.ndarray]:
    """As `round_weights`, but each weight goes to its nearest level."""
    codes, errors = levels.nearest(1.0)
    scales, _ = plain_scales(weights, errors)
    entries = np.rint(2 * (weights / scales[:, None] - _FIRST_WANTED)).clip(0, _LAST_INDEX)
    return codes[entries.astype(np.int64)].transpose(0, 2, 1), scales


def plain_scales(weights: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each output's best scale for rounding to nearest, and its summed squared error."""
    largest = np.abs(weights).max(1)
    largest = np.maximum(largest, largest.max() * _WEAKEST_CHANNEL)
    scales = np.maximum(largest[:, None] / 127 * _CLIPS[:, None], _SMALLEST_SCALE)
    costs = np.zeros(scales.shape)
    _add_errors(np.ascontiguousarray(weights, np.float64), 1 / scales, errors, costs)
    costs *= scales**2
    return np.take_along_axis(scales, costs.argmin(1)[:, None], 1)[:, 0], costs.min(1)


@njit(inline="always")
def _entry(wanted: float) -> int:
    return np.uint64(min(max((wanted - _FIRST_WANTED) * 2 + 0.5, 0), _LAST_INDEX))  # type: ignore[return-value]


@njit(inline="always")
def _error(wanted: float, errors: np.ndarray) -> float:
    beyond = max(abs(wanted) + _FIRST_WANTED, 0.0)
    error = errors[_entry(wanted)]
    return (np.sqrt(error) + beyond) ** 2 if beyond else error


@njit(cache=True, nogil=True)
def _add_errors(weights: np.ndarray, gains: np.ndarray, errors: np.ndarray, costs: np.ndarray) -> None:
    for group in range(weights.shape[0]):
        for at in range(weights.shape[1]):
            for trial in range(gains.shape[1]):
                for output in range(weights.shape[2]):
                    costs[group, trial, output] += _error(
                        weights[group, at, output] * gains[group, trial, output], errors
                    )


@njit(cache=True, nogil=True, fastmath=True)
def _round_block(
    wanted: np.ndarray,
    feedback: np.ndarray,
    importance: np.ndarray,
    carried: np.ndarray,
    start: int,
    slopes: np.ndarray,
    errors: np.ndarray,
    misses: np.ndarray,
    chosen: np.ndarray,
    costs: np.ndarray,
) -> None:
    for group in range(len(wanted)):
        for at in range(start + carried.shape[1] - 1, start - 1, -1):
            for column in range(wanted.shape[2]):
                target = wanted[group, at, column] - carried[group, at - start, column]
                chosen[group, at, column] = _entry(target)
                misses[group, at, column] = slopes[_entry(target)] - wanted[group, at, column]
                costs[group, column] += importance[group, at] * _error(target, errors)
            missed = misses[group, at]
            for earlier in range(start, at):
                share, row = feedback[group, at, earlier], carried[group, earlier - start]
                for column in range(len(row)):
                    row[column] += share * missed[column]


@njit(cache=True, nogil=True, fastmath=True)
def _descend(
    hessian: np.ndarray, gradients: np.ndarray, slopes: np.ndarray, noise: np.ndarray, chosen: np.ndarray
) -> None:
    for group in range(chosen.shape[0]):
        for output in range(chosen.shape[1]):
            gradient, entries = gradients[group, output], chosen[group, output]
            for _ in range(_SWEEPS):
                for at in range(len(entries)):
                    row, old = hessian[group, at], entries[at]
                    new = _entry(slopes[old] - gradient[at] / row[at])
                    move = slopes[new] - slopes[old]
                    if 2 * move * gradient[at] + row[at] * (move * move + noise[new] - noise[old]) < 0:
                        entries[at] = new
                        for other in range(len(row)):
                            gradient[other] += move * row[other]
