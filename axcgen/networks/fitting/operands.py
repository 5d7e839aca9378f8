"""Any multiplier, seen as an exact product of two coarser operands plus noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from axcgen.multipliers.design import Multiplier
from axcgen.networks.layers import CODES

# Real-valued weights are rounded through a table with an entry for each of these.
WANTED = np.arange(-320, 321) / 2
# How a rectified tensor's codes are typically spread once its range is clipped.
_TYPICAL_CODES = np.exp(-(CODES + 128) / 70) / 140 + (CODES == -128) / 2


@dataclass(frozen=True)
class Wiring:
    """A multiplier with its operands in one order."""

    multiplier: Multiplier
    swapped: bool = False

    @property
    def products(self) -> np.ndarray:
        return self.multiplier.table.T if self.swapped else self.multiplier.table

    @cached_property
    def dropped(self) -> int:
        """How many of the activation's low bits it ignores."""
        kept = [np.arange(256) >> bits << bits for bits in range(1, 8)]
        return sum(np.array_equal(self.products, self.products[rows]) for rows in kept)

    @property
    def levels(self) -> np.ndarray:
        """What it reads of each activation code."""
        return CODES >> self.dropped << self.dropped

    @cached_property
    def typical(self) -> "WeightLevels":
        return WeightLevels.of(self, _TYPICAL_CODES)


@dataclass(frozen=True)
class WeightLevels:
    """Each weight code's products as a line through the activation's levels."""

    slopes: np.ndarray
    noise: np.ndarray  # the variance about the line, over that of the levels

    @classmethod
    def of(cls, wiring: Wiring, counts: np.ndarray) -> "WeightLevels":
        """`counts` says how often each activation code occurs."""
        shares = 0.99 * counts / counts.sum() + 0.01 / 256
        levels = wiring.levels - shares @ wiring.levels
        products = wiring.products - shares @ wiring.products
        variance = shares @ levels**2
        slopes = (shares * levels) @ products / variance
        noise = shares @ (products - np.outer(levels, slopes)) ** 2 / variance
        return cls(slopes.round(6), noise.round(6))

    def nearest(self, noise_weight: float) -> tuple[np.ndarray, np.ndarray]:
        """For each of `WANTED`: the best code plus 128, and its squared error. Ties go to the lowest."""
        _, distinct = np.unique(self.slopes + 1j * self.noise, return_index=True)
        errors = (WANTED[:, None] - self.slopes[distinct]) ** 2 + noise_weight * self.noise[distinct]
        return distinct[errors.argmin(1)], errors.min(1)
