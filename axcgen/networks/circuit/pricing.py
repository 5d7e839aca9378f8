"""A whole accelerator's LUTs, area or power, estimated from Yosys's results for one small block."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from axcgen.design import Circuit
from axcgen.eda.measure import yosys_measure
from axcgen.eda.streams import beat_stream, lockstep
from axcgen.multipliers.baugh_wooley import BaughWooley
from axcgen.multipliers.catalog import family_member
from axcgen.multipliers.circuit import MultiplierCircuit
from axcgen.multipliers.design import EXACT, Multiplier
from axcgen.networks.circuit.dead_bits import DeadBits
from axcgen.networks.circuit.mac_array import operand
from axcgen.networks.circuit.pipeline import Pipeline
from axcgen.networks.circuit.plan import Plan
from axcgen.networks.design import Network
from axcgen.options import CircuitOptions, ExploreOptions
from axcgen.search.task import Pricing
from axcgen.storage import stored

# The family is priced between these members, which are synthesised: bw_N_N_0.
_ANCHOR_DROPS = (7, 5, 4, 3, 2, 1, 0)
# In slices, from LeNet-5's totals: a multiplier with its share of adder tree and buffers, the rest of
# a layer that multiplies, and any other layer. Whole accelerators' results correct them.
_SLICES = (1.5, 3.5, 1.5)
_SECONDS_A_SLICE = 0.25
# Switching is simulated for a whole sample, which takes as long as synthesis at this latency.
_CYCLES_LIKE_SYNTHESIS = 200_000
_OPERAND_PAIRS = 1024


@stored("network.slice")
@dataclass(frozen=True)
class Slice:
    """What a MAC array has once for each multiplier: operand registers, the multiplier, and an adder.

    It offers as much of a design as synthesis needs. A beat is the two operands.
    """

    multiplier: Multiplier

    def beats(self, codes: np.ndarray) -> np.ndarray:
        return codes.view(np.uint8)

    def circuit(self, options: CircuitOptions) -> Circuit:
        manifest = {"input_bits": 16, "output_bits": 16, "beats_per_sample": 1, "latency": 3, "classes": []}
        return Circuit(core=_SliceCircuit(self.multiplier), manifest=manifest)


class _SliceCircuit(wiring.Component):
    def __init__(self, multiplier: Multiplier):
        self._multiplier = multiplier
        super().__init__({"i": In(beat_stream(16)), "o": Out(beat_stream(16))})

    def elaborate(self, platform: object) -> Module:
        m, dead = Module(), DeadBits.of(self._multiplier)
        pipe = Pipeline(m, lockstep(m, self.i, self.o, 3))
        m.submodules.multiplier = multiplier = MultiplierCircuit(self._multiplier)
        codes = self.i.payload.data[dead.a : 8], self.i.payload.data[8 + dead.b :]
        for port, code in zip((multiplier.A, multiplier.B), codes, strict=True):
            m.d.comb += port.eq(operand(pipe.register("code", code), self._multiplier.unsigned))
        product = pipe.register("product", multiplier.O[dead.product :])
        total = Signal(len(product), reset_less=True)
        m.d.comb += self.o.payload.data.eq(pipe.update(total, total + product))
        return m


def hardware_pricing(exact: Network, options: ExploreOptions, stimulus: np.ndarray) -> Pricing:
    """For the accelerator with the default `--macs`. `stimulus` is the codes of some samples."""
    objective = options.objective or "luts"
    measure = yosys_measure(options, objective, stimulus)
    plan = Plan(exact, CircuitOptions())
    counts = {array.layer.name: array.folding.multipliers for array in plan.arrays}
    slice_cost = _slice_costs(yosys_measure(options, objective, _operand_pairs(exact, stimulus)))
    layers = [len(plan.arrays), len(plan.stages) - len(plan.arrays)]
    seconds = _SECONDS_A_SLICE * (1 + (objective != "luts") * plan.latency / _CYCLES_LIKE_SYNTHESIS)

    def terms(design: Network) -> np.ndarray:
        slices = sum(counts[layer.name] * slice_cost(layer.multiplier) for layer in design.convolutions)
        return np.array([slices, *layers], np.float64)

    return Pricing(
        objective=objective,
        terms=terms,
        weights=np.array(_SLICES) * [1, slice_cost(EXACT), slice_cost(EXACT)],
        measure=measure,
        seconds_per_cost=seconds / slice_cost(EXACT),
    )


def _slice_costs(measure: Callable[[Any, float | None], float]) -> Callable[[Multiplier], float]:
    """An imported netlist is synthesised when first met; the family's hundreds would take too long."""
    anchors = [family_member(drop, drop) for drop in _ANCHOR_DROPS]
    sizes = [anchor.netlist.transistors for anchor in anchors]
    costs = [measure(Slice(anchor), None) for anchor in anchors]

    @cache
    def slice_cost(multiplier: Multiplier) -> float:
        if isinstance(multiplier.source, BaughWooley):
            return float(np.interp(multiplier.netlist.transistors, sizes, costs))
        return measure(Slice(multiplier), None)

    return slice_cost


def _operand_pairs(network: Network, stimulus: np.ndarray) -> np.ndarray:
    """Runs of neighbouring codes and weights, as the network's multipliers meet them in one sample."""
    tensors = network.tensors(stimulus[:1])
    length = max(16, _OPERAND_PAIRS // len(network.convolutions))
    runs = []
    for layer in network.convolutions:
        codes = tensors[layer.inputs[0]].ravel()
        runs.append([np.resize(codes[len(codes) // 2 :], length), np.resize(layer.weights, length)])
    return np.ascontiguousarray(np.concatenate(runs, 1).T)
