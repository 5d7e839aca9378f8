"""Multipliers and small tasks that several tests share."""

from dataclasses import replace

import numpy as np

from axcgen.data.samples import Samples
from axcgen.multipliers.catalog import family_member
from axcgen.multipliers.design import EXACT, Multiplier
from axcgen.multipliers.netlist import FIRST_A, FIRST_B, Netlist


def rewired(name, outputs, unsigned=False):
    """The exact multiplier's gates with other nets as some of its output bits."""
    nets = EXACT.netlist.outputs.copy()
    nets[list(outputs)] = list(outputs.values())
    return Multiplier(name=name, source=replace(EXACT.netlist, outputs=nets), unsigned=unsigned)


# Slightly wrong, doesn't commute, isn't 0 for a weight of 0, and is no sum of masked products.
TABLE = rewired("table", {0: 1, 2: FIRST_A + 1, 4: FIRST_B})
# Its products need more than 16 bits.
WIDE = rewired("wide", {}, unsigned=True)
ZERO = Multiplier(name="zero", source=Netlist.of([], [0] * 16))
MULTIPLIERS = [
    EXACT,
    TABLE,
    WIDE,
    ZERO,
    *(family_member(*n) for n in [(2, 2), (0, 0, 4), (1, 3, 6), (7, 0), (0, 1)]),
]


def with_random_multipliers(network, seed):
    rng = np.random.default_rng(seed)
    return network.with_layers(
        replace(layer, multiplier=MULTIPLIERS[rng.integers(len(MULTIPLIERS))], swapped=bool(rng.integers(2)))
        for layer in network.convolutions
    )


def with_one(network, multiplier):
    return network.with_layers(replace(layer, multiplier=multiplier) for layer in network.convolutions)


def digits(shared, count):
    with np.load(shared / "images" / "mnist_test.npz") as file:
        return Samples(
            values=file["x"][:count], labels=file["y"][:count].astype(int), classes=tuple(range(10))
        )
