"""A multiplier's error over all 65,536 operand pairs, by EvoApproxLib's definitions."""

from typing import Any

import numpy as np

from axcgen.multipliers.catalog import MultiplierSet
from axcgen.multipliers.design import CODES, Multiplier


def error_figures(multiplier: Multiplier) -> dict[str, float]:
    """In percent: mean and worst absolute error, of 2^16; mean relative error where the product is
    not 0; and the share of wrong products.
    """
    error = np.abs(multiplier.table - np.outer(CODES, CODES))
    operands = CODES + 128 * multiplier.unsigned
    size = np.abs(np.outer(operands, operands))
    return {
        "mae": 100 * float(error.mean()) / 2**16,
        "wce": 100 * float(error.max()) / 2**16,
        "mre": 100 * float((error[size > 0] / size[size > 0]).mean()),
        "error_rate": 100 * float((error > 0).mean()),
    }


def listing(members: MultiplierSet) -> list[dict[str, Any]]:
    """The entries of `axcgen multipliers`."""
    return [
        {
            "name": multiplier.name,
            "signed": not multiplier.unsigned,
            **error_figures(multiplier),
            "power_mw": float(power),
            "area": float(area),
            "cost_source": members.source,
        }
        for multiplier, power, area in zip(members.multipliers, members.power, members.area, strict=True)
    ]
