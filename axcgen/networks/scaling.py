"""Notices samples whose scale is plainly not the model's, and finds the --scale that fits."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from axcgen.data.samples import Samples
from axcgen.errors import InputError
from axcgen.networks.inputs import Input
from axcgen.options import ModelOptions

if TYPE_CHECKING:
    from axcgen.networks.design import Network

# The usual ways to feed images, as the user would type them.
_USUAL = [
    ("1", "0"),
    ("1/255", "0"),
    ("255", "0"),
    ("1/127.5", "-1"),
    ("2", "-1"),
    ("1", "-128"),
    ("1", "128"),
]
_IMAGENET = ("1/58.395,1/57.12,1/57.375", "-2.118,-2.036,-1.804")
# In Cohen's kappa, which is 0 at chance and 1 without errors.
_NEAR_CHANCE, _DOUBTFUL, _PLAINLY_BETTER = 0.1, 0.6, 0.3
_PROBED_SAMPLES, _PROBED_VALUES, _FEWEST_TO_JUDGE = 256, 1 << 18, 30
_FEWEST_CODES = 4


def check_range(source: Input, samples: Samples) -> None:
    """Refuses samples that mostly saturate, or that a few codes would hold."""
    values = source.tensors(_some(samples, max(1, _PROBED_VALUES // source.features.count)))
    values = values[np.isfinite(values).all((1, 2, 3))]
    if values.size and (fault := _range_fault(source, values)):
        scored = {
            options: np.ptp(np.clip(fitted.unclipped_codes(values), -128, 127)) / 255
            - 3 * _saturated(fitted, values)
            for options in _candidates(source, values)
            for fitted in [source.with_options(options)]
        }
        # The last candidate fits any range, so the usual ones get a head start.
        best = max(
            scored, key=lambda options: scored[options] + 0.3 * ((options.scale, options.offset) in _USUAL)
        )
        low, high = (np.array([-128, 127]) - source.zero_point) * source.step
        raise InputError(
            f"{fault}: the model takes {low:.4g} to {high:.4g}, and the data runs from {values.min():.4g} to "
            f"{values.max():.4g}; try {_spelled(best)}"
        )


def check_accuracy(
    exact: Network, samples: Samples, rebuild: Callable[[Samples, ModelOptions], Network]
) -> None:
    """Refuses a model that scores near chance, or far below what another scale gives."""
    samples = _some(samples, _PROBED_SAMPLES)
    labels = samples.labels_among(exact.classes)

    def skill(network: Network) -> tuple[float, float]:
        answers = network.scores(network.encode(samples)).argmax(1)
        shares = [np.bincount(each, minlength=len(exact.classes)) / len(each) for each in (answers, labels)]
        accuracy, chance = float(np.mean(answers == labels)), float(shares[0] @ shares[1])
        return (accuracy - chance) / (1 - chance) if chance < 1 else 1.0, 100 * accuracy

    kappa, accuracy = skill(exact)
    if kappa >= _DOUBTFUL or len(samples) < _FEWEST_TO_JUDGE:
        return
    found = f"the exact model gets only {accuracy:.0f}% of {len(samples)} samples right"
    tried = {}
    for options in _candidates(exact.input, exact.input.tensors(samples)):
        try:
            tried[options] = skill(rebuild(samples, options))
        except InputError:
            continue  # out of range
    best = max(tried, key=lambda options: round(tried[options][0], 1), default=None)
    if best is not None and tried[best][0] >= kappa + _PLAINLY_BETTER:
        raise InputError(f"{found}, but {tried[best][1]:.0f}% with {_spelled(best)}; use that")
    if kappa < _NEAR_CHANCE:
        raise InputError(
            f"{found}, which is near chance; check --scale, --offset and that labels are class indices"
        )


def _some(samples: Samples, count: int) -> Samples:
    chosen = np.random.default_rng(0).choice(len(samples), min(count, len(samples)), replace=False)
    return samples.take(np.sort(chosen))


def _saturated(source: Input, values: np.ndarray) -> float:
    """Zeros don't count: a blank background fits every scale."""
    codes = source.unclipped_codes(values)[values != 0]
    return float(np.mean((codes < -129) | (codes > 128))) if codes.size else 0.0


def _range_fault(source: Input, values: np.ndarray) -> str | None:
    if (share := _saturated(source, values)) > 0.5:
        return f"{share:.0%} of the data's non-zero values saturate"
    codes = np.ptp(source.unclipped_codes(values)) + 1
    if codes < _FEWEST_CODES and len(np.unique(values)) > 4 * _FEWEST_CODES:
        return f"the data uses only {codes:.0f} of the input's 256 codes"
    return None


def _candidates(source: Input, values: np.ndarray) -> list[ModelOptions]:
    pairs = _USUAL + [_IMAGENET] * (source.shape[2] == 3)
    low, high = float(values.min()), float(values.max())
    if high > low:
        scale = 255 * source.step / (high - low)
        pairs.append((f"{scale:.6g}", f"{(-128 - source.zero_point) * source.step - low * scale:.6g}"))
    return [ModelOptions(scale=scale, offset=offset) for scale, offset in pairs]


def _spelled(options: ModelOptions) -> str:
    return f"--scale {options.scale}" + (f" --offset {options.offset}" if options.offset != "0" else "")
