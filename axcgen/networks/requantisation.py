"""How a wide sum becomes an int8 code. The rounding rule is data, so one layer type serves every format."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from axcgen.storage import stored

# TFLite: a product with a 31-bit significand rounded half up, then a shift rounded half away from zero.
DOUBLE_ROUNDING = "double_rounding"
# TFLite's dense layers: a float64 product, rounded half away from zero.
FLOAT64_AWAY = "float64_away"
# ONNX: the sum as a float32, times a float32, rounded half to even.
FLOAT32_EVEN = "float32_even"


@stored("network.requantisation")
@dataclass(frozen=True, kw_only=True, eq=False)
class Requantisation:
    """`clip(round(sum * ratio) + zero_point, low, high)`, which never falls as the sum rises."""

    rule: str
    ratio: np.ndarray  # float64, one for each channel; already rounded as the rule holds it
    # For double rounding, `ratio` is `significand * 2 ** (exponent - 31)`.
    exponent: np.ndarray | None = None
    zero_point: int
    low: int = -128
    high: int = 127

    @classmethod
    def of(
        cls, rule: str, ratio: ArrayLike, zero_point: int, low: int = -128, high: int = 127
    ) -> "Requantisation":
        ratio, exponent = np.array(ratio, np.float64, ndmin=1), None
        if rule == DOUBLE_ROUNDING:
            significand, exponent = split_ratio(ratio)
            ratio = np.ldexp(significand, exponent - 31)
        elif rule == FLOAT32_EVEN:
            ratio = ratio.astype(np.float32).astype(np.float64)
        return cls(rule=rule, ratio=ratio, exponent=exponent, zero_point=zero_point, low=low, high=high)

    @property
    def significand(self) -> np.ndarray:
        assert self.exponent is not None
        return np.ldexp(self.ratio, 31 - self.exponent).astype(np.int64)

    def apply(self, sums: np.ndarray) -> np.ndarray:
        """The codes of integer `sums`, whose last axis is the channel."""
        if self.rule == DOUBLE_ROUNDING:
            assert self.exponent is not None
            steps = round_twice(sums, self.significand, self.exponent)
        elif self.rule == FLOAT64_AWAY:
            steps = round_away(sums * self.ratio)
        else:
            steps = np.rint(sums.astype(np.float32) * self.ratio.astype(np.float32))
        return np.clip(steps + self.zero_point, self.low, self.high).astype(np.int8)


@dataclass(frozen=True, kw_only=True, eq=False)
class Staircases:
    """One function for each index of `lowest`, defined on the sums from `lowest` to `highest`."""

    codes_of: Callable[[np.ndarray], np.ndarray]  # the last axis picks the function
    lowest: np.ndarray
    highest: np.ndarray

    @property
    def code_range(self) -> tuple[int, int]:
        return int(self.codes_of(self.lowest).min()), int(self.codes_of(self.highest).max())

    def steps(self) -> np.ndarray:
        """Codes above the least x functions: the first sum to reach that code, or `highest + 1`."""
        low, high = self.code_range
        codes = np.arange(low + 1, high + 1)[:, None]
        short, reached = np.broadcast_arrays(self.lowest - 1 + 0 * codes, self.highest + 1)
        while (open_ := reached - short > 1).any():
            middle = (short + (reached - short) // 2).clip(self.lowest, self.highest)
            above = self.codes_of(middle) >= codes
            short, reached = np.where(open_ & ~above, middle, short), np.where(open_ & above, middle, reached)
        return reached


def split_ratio(ratio: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """TFLite's 31-bit significand and its exponent. A ratio under 2 ** -32 counts as 0."""
    fraction, exponent = np.frexp(ratio)
    significand = round_away(fraction * 2.0**31).astype(np.int64)
    carry = significand >> 31
    significand, exponent = significand >> carry, exponent + carry
    return np.where(exponent < -31, 0, significand), np.where(exponent < -31, 0, exponent)


def round_twice(values: np.ndarray, significand: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    left, right = np.maximum(exponent, 0), np.maximum(-exponent, 0)
    high = (values.astype(np.int64) * significand + (1 << 30 >> left)) >> (31 - left)
    return np.sign(high) * ((np.abs(high) + (1 << right >> 1)) >> right)


def round_away(values: np.ndarray) -> np.ndarray:
    """To the nearest whole number, ties away from zero. Adding a half first would round twice."""
    whole = np.trunc(values)
    return whole + np.trunc(2 * (values - whole))
