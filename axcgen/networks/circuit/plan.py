"""Everything that is decided before any hardware is generated: multipliers, buffers and timing."""

from collections.abc import Iterator
from functools import cached_property
from math import prod

import numpy as np

from axcgen.errors import InputError
from axcgen.networks.circuit.dead_bits import unread_bits
from axcgen.networks.circuit.folding import Folding, fold
from axcgen.networks.circuit.mac_array import MacStage
from axcgen.networks.circuit.ports import ARGMAX_LATENCY, UNPACK_LATENCY
from axcgen.networks.circuit.stage import Stage
from axcgen.networks.circuit.streaming import AddStage, ConcatenateStage, LookupStage, PadStage, ReshapeStage
from axcgen.networks.circuit.timing import Timetable
from axcgen.networks.circuit.windowed import AverageStage, MaxPoolStage
from axcgen.networks.design import Network
from axcgen.networks.layers import (
    Add,
    AveragePool,
    Concatenate,
    Convolution,
    Layer,
    Lookup,
    MaxPool,
    Mean,
    Pad,
    Reshape,
)
from axcgen.options import CircuitOptions

# Writing the Verilog takes about 150 bytes for each bit of memory, so this is what fits in 4 GiB.
MOST_MEMORY_BITS = 24 << 20
_WINDOW_STAGES: dict[type, type] = {MaxPool: MaxPoolStage, AveragePool: AverageStage, Mean: AverageStage}
_STREAM_STAGES: dict[type, type] = {
    Add: AddStage,
    Concatenate: ConcatenateStage,
    Lookup: LookupStage,
    Pad: PadStage,
    Reshape: ReshapeStage,
}


class Plan:
    """Buffers are sized from a timetable in which samples arrive evenly, one each `period`, and no
    stream ever waits for room.

    That timetable is one order in which the layers can finish every sample. Each layer reads and
    writes in a fixed order, so stalls can delay that but not prevent it: nothing can deadlock.
    """

    def __init__(self, network: Network, options: CircuitOptions):
        if options.bare or options.pipeline is not None:
            option = "--bare" if options.bare else "--pipeline"
            raise InputError(f"{option} does not apply to a network; --macs sets its size and speed")
        self.network, self.options = network, options
        _check_memory("weights", sum(8 * layer.weights.size for layer in network.convolutions))
        foldings = fold(network, options.macs)
        self.unread = unread_bits(network)
        self.stages = [
            self._stage(layer, foldings.get(layer.name), unread)
            for layer, unread in zip(network.layers, self.unread[1:], strict=True)
        ]
        self.arrays = [stage for stage in self.stages if isinstance(stage, MacStage)]
        # The cycles from one sample to the next when they come back to back.
        self.period = max([*map(prod, network.shapes), *(stage.cycles for stage in self.stages)])

        steady, codes = Timetable(self.period), prod(network.input.shape)
        times = self._times(np.arange(codes) * self.period // codes, steady)
        self.buffer_sizes = [
            stage.buffer_sizes([times[tensor] for tensor in stage.layer.inputs], steady)
            for stage in self.stages
        ]
        self.in_flight = int(times[-1][-1] + ARGMAX_LATENCY) // self.period + 2
        _check_memory("weights and buffers", self.constant_bits + self.buffer_bits)

    @cached_property
    def latency(self) -> int:
        """The cycles from a lone sample's first beat to its answer."""
        times = self._times(np.arange(prod(self.network.input.shape)), Timetable())
        return int(times[-1][-1]) + ARGMAX_LATENCY

    @property
    def multipliers(self) -> int:
        return sum(array.folding.multipliers for array in self.arrays)

    @property
    def utilisation(self) -> float:
        """The share of the multipliers' cycles that go to the network's own products."""
        return sum(array.layer.macs for array in self.arrays) / max(1, self.multipliers * self.period)

    @property
    def constant_bits(self) -> int:
        return sum(stage.constant_bits for stage in self.stages)

    @property
    def buffer_bits(self) -> int:
        return sum(
            stage.buffer_bits(sizes) for stage, sizes in zip(self.stages, self.buffer_sizes, strict=True)
        )

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        macs = self.options.macs
        yield f"{self.period:,} cycles per image, latency {self.latency:,} cycles"
        yield f"{self.multipliers:,} multipliers, utilisation {self.utilisation:.0%}"
        yield f"memory: {self.constant_bits:,} bits of weights and tables, {self.buffer_bits:,} of buffers"
        if macs is not None and macs > self.multipliers:
            yield f"the other {macs - self.multipliers:,} of --macs {macs} would make it no faster"
        if self.options.dsp and (
            in_logic := [array.layer.name for array in self.arrays if not array.in_dsps]
        ):
            yield f"no DSP block computes the products of {', '.join(in_logic)}: they stay in logic"

    def _stage(self, layer: Layer, folding: Folding | None, unread: int) -> Stage[Layer]:
        if folding is None:
            return _STREAM_STAGES[type(layer)](
                layer, [self.network.shapes[tensor] for tensor in layer.inputs], unread
            )
        if isinstance(layer, Convolution):
            return MacStage(layer, folding, unread, self.options)
        return _WINDOW_STAGES[type(layer)](layer, folding, unread)

    def _times(self, offered: np.ndarray, timetable: Timetable) -> list[np.ndarray]:
        """Of every tensor, from when each input code could be taken."""
        times = [offered + UNPACK_LATENCY]
        for stage in self.stages:
            # One more cycle passes in the layer's output buffer.
            times.append(stage.departures([times[tensor] for tensor in stage.layer.inputs], timetable) + 1)
        return times


def _check_memory(what: str, bits: int) -> None:
    if bits > MOST_MEMORY_BITS:
        raise InputError(
            f"this accelerator won't fit in memory: its {what} take {bits / 2**20:,.1f} Mbit, "
            f"all on the chip, and the limit is {MOST_MEMORY_BITS >> 20} Mbit"
        )
