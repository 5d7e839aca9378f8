"""The designs that a search may try. A gene is one layer's rung on a ladder from exact to cheapest."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.stats import qmc

from axcgen.multipliers.design import EXACT, Multiplier
from axcgen.networks.caches import prefix_digests
from axcgen.networks.design import Network
from axcgen.networks.fitting.network import Fitter
from axcgen.networks.fitting.operands import Wiring
from axcgen.networks.fitting.sensitivity import Sensitivity
from axcgen.networks.fitting.threads import single_threaded_blas
from axcgen.networks.layers import CODES, Convolution

# A dearer multiplier earns a rung only by cutting the predicted harm to this share.
_WORTH_A_RUNG = 0.85
_SPARE_RUNGS = 3
# Few or easy samples can hide all harm, so one of the first designs keeps this share of each layer's energy.
_SAFE_SHARE = 0.6
# The first population spans these predicted harms, the second for each point of loss allowed.
_LEAST_HARM, _HARM_PER_POINT = 0.0015, 0.03
# Later layers may make up for much of a predicted harm, so mutations can go on to this many times more.
_FARTHEST = 30


class PaperSpace:
    """One multiplier a layer, with ALWANN's weight tuning."""

    def __init__(self, exact: Network, powers: dict[Multiplier, float]) -> None:
        self._exact = exact
        cheaper = [multiplier for multiplier, power in powers.items() if power < powers[EXACT]]
        self._ladder = [EXACT, *sorted(cheaper, key=lambda multiplier: -powers[multiplier])]
        self.upper = np.full(len(exact.convolutions), len(self._ladder) - 1)
        self._layers: dict[tuple[str, int], Convolution] = {}

    def first_population(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """One multiplier throughout, as ALWANN starts, and random mixes of those down to each."""
        caps = np.linspace(0, self.upper[0], size).round().astype(np.int64)[:, None]
        uniform = np.unique(caps)[:, None].repeat(len(self.upper), 1)
        return np.concatenate([uniform, rng.integers(0, caps + 1, (size, len(self.upper)))])

    def design(self, genes: np.ndarray) -> Network:
        return self._exact.with_layers(map(self._tuned, self._exact.convolutions, genes.tolist()))

    def identity(self, design: Network) -> str:
        return prefix_digests(design)[-1]

    def _tuned(self, layer: Convolution, rung: int) -> Convolution:
        if (layer.name, rung) not in self._layers:
            multiplier = self._ladder[rung]
            weights = tuned_weights(multiplier)[layer.weights.astype(np.int16) + 128]
            self._layers[layer.name, rung] = replace(layer, weights=weights, multiplier=multiplier)
        return self._layers[layer.name, rung]


@cache
def tuned_weights(multiplier: Multiplier) -> np.ndarray:
    """For each weight w, the w' with the least `sum |M(a, w') - a * w|`; of several, the nearest."""
    products = multiplier.table
    errors = np.array([np.abs(products - CODES[:, None].astype(np.int32) * int(w)).sum(0) for w in CODES])
    return CODES[(errors * 256 + np.abs(CODES[:, None] - CODES)).argmin(1)].astype(np.int8)


class FittedSpace:
    """Any multiplier in either operand order, with the network fitted to the choice.

    Each layer has its own ladder: the multipliers that no cheaper one is predicted to match there.
    """

    def __init__(
        self,
        exact: Network,
        powers: dict[Multiplier, float],
        calibration: np.ndarray,
        effort: float,
        max_loss: float,
        jobs: int,
    ) -> None:
        self._names = [layer.name for layer in exact.convolutions]
        self._most_harm = _HARM_PER_POINT * max(max_loss, 1)
        wirings = [
            Wiring(multiplier, swapped)
            for multiplier, power in powers.items()
            for swapped in (False, True)
            if power < powers[EXACT]
            and not (swapped and np.array_equal(multiplier.table, multiplier.table.T))
        ]
        with single_threaded_blas(), ThreadPoolExecutor(jobs) as pool:
            self._fitter = Fitter(exact, calibration, effort)
            harms = list(pool.map(Sensitivity(self._fitter, wirings).harms, exact.convolutions))

        self._ladders, self._harms, self._energies = [], [], []
        prices = np.array([powers[wiring.multiplier] for wiring in wirings])
        for layer, its_harms in zip(exact.convolutions, harms, strict=True):
            rungs = _rungs(prices, its_harms)
            self._ladders.append([Wiring(EXACT), *(wirings[rung] for rung in rungs)])
            self._harms.append(np.append(0.0, its_harms[rungs]))
            self._energies.append(layer.macs * np.append(powers[EXACT], prices[rungs]))
        # Rungs far from any sensible choice would only waste mutations.
        dearest, cheapest = self._best_choices(np.array([_LEAST_HARM, _FARTHEST * self._most_harm]))
        safe = [np.count_nonzero(energies >= _SAFE_SHARE * energies[0]) - 1 for energies in self._energies]
        self._lowest = np.clip(dearest - _SPARE_RUNGS, 0, safe)
        last = [len(ladder) - 1 for ladder in self._ladders]
        self.upper = np.minimum(cheapest + _SPARE_RUNGS, last) - self._lowest

    def first_population(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """At harms from slight to past what is allowed, in an order whose every prefix spans them."""
        shares = np.roll(qmc.Halton(1, scramble=False).random(2 * size)[:, 0], -1)
        # The square root puts more of them among the cheap designs, where the front is steep.
        harms = _LEAST_HARM * (self._most_harm / _LEAST_HARM) ** np.sqrt(shares)
        chosen = self._best_choices(harms) - self._lowest
        return np.insert(chosen, 3, 0, axis=0)

    def _best_choices(self, wanted: np.ndarray) -> np.ndarray:
        """For each predicted harm, the rungs that reach it with the least energy."""
        rates = np.geomspace(1e-5, 1e3, 400) / sum(energies[0] for energies in self._energies)
        choices = [
            (harms + rates[:, None] * energies).argmin(1)
            for harms, energies in zip(self._harms, self._energies, strict=True)
        ]
        totals = sum(harms[chosen] for harms, chosen in zip(self._harms, choices, strict=True))
        return np.column_stack(choices)[np.minimum(np.searchsorted(totals, wanted), len(rates) - 1)]

    def design(self, genes: np.ndarray) -> Network:
        wirings = [ladder[gene] for ladder, gene in zip(self._ladders, genes + self._lowest, strict=True)]
        return self._fitter.fit(dict(zip(self._names, wirings, strict=True)))

    def identity(self, design: Network) -> str:
        return prefix_digests(design)[-1]


def _rungs(prices: np.ndarray, harms: np.ndarray) -> list[int]:
    """Dearest first."""
    kept: list[int] = []
    for at in np.lexsort((harms, prices)).tolist():
        if not kept or harms[at] < _WORTH_A_RUNG * harms[kept[-1]]:
            kept.append(at)
    return kept[::-1]
