"""The whole network as a pipeline of layers: pixels in, the class out."""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from axcgen.design import Circuit
from axcgen.eda.streams import beat_stream
from axcgen.multipliers.circuit import MultiplierCircuit
from axcgen.networks.circuit.plan import Plan
from axcgen.networks.circuit.ports import Argmax, Unpack, index_bits
from axcgen.networks.circuit.stage import LayerCircuit
from axcgen.networks.design import Network
from axcgen.options import CircuitOptions


class Accelerator(wiring.Component):
    """Has a submodule for each layer, by the layer's name, between `unpack` and `argmax`."""

    def __init__(self, plan: Plan):
        self._plan = plan
        network = plan.network
        self._argmax = Argmax(network.shapes[-1][2], plan.options.scores)
        super().__init__(
            {"i": In(beat_stream(8 * network.input.shape[2])), "o": Out(beat_stream(self._argmax.bits))}
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        m.submodules.unpack = unpack = Unpack(plan.network.input.shape, plan.in_flight, plan.unread[0])
        # Each tensor's stream, and those of its readers.
        tensors: list[tuple[stream.Interface, list[stream.Interface]]] = [(unpack.o, [])]
        for stage, sizes in zip(plan.stages, plan.buffer_sizes, strict=True):
            m.submodules[stage.layer.name] = layer = LayerCircuit(stage, sizes)
            for tensor, i in zip(stage.layer.inputs, layer.i, strict=True):
                tensors[tensor][1].append(i)
            tensors.append((layer.o, []))
        m.submodules.argmax = argmax = self._argmax
        tensors[-1][1].append(argmax.i)

        for source, readers in tensors:
            # A code goes to all its readers in the same cycle.
            m.d.comb += source.ready.eq(Cat(i.ready for i in readers).all())
            for i in readers:
                others_ready = Cat(other.ready for other in readers if other is not i).all()
                m.d.comb += [i.valid.eq(source.valid & others_ready), i.payload.eq(source.payload)]
        wiring.connect(m, wiring.flipped(self.i), unpack.i)
        wiring.connect(m, unpack.last, argmax.last)
        wiring.connect(m, argmax.o, wiring.flipped(self.o))
        return m


def network_circuit(network: Network, options: CircuitOptions) -> Circuit:
    plan = Plan(network, options)
    core = Accelerator(plan)
    multipliers = {array.block: array.layer.multiplier for array in plan.arrays if array.block}
    blocks = {name: MultiplierCircuit(multiplier) for name, multiplier in multipliers.items()}
    return Circuit(core=core, manifest=_manifest(plan, len(core.o.payload.data)), blocks=dict(blocks))


def _manifest(plan: Plan, output_bits: int) -> dict[str, Any]:
    network = plan.network
    source = network.input
    height, width, channels = source.shape
    names = source.names if source.names and len(source.names) == channels else None
    scales, offsets = (np.broadcast_to(values, channels).tolist() for values in (source.scale, source.offset))
    manifest = {
        "input_bits": 8 * channels,
        "output_bits": output_bits,
        "beats_per_sample": height * width,
        "input_shape": list(source.shape),
        "synthesize_by_part": True,
        "parts": ["unpack", *(layer.name for layer in network.layers), "argmax"],
        "latency": plan.latency,
        "cycles_per_sample": plan.period,
        "multipliers": plan.multipliers,
        "utilisation": plan.utilisation,
        "memory_bits": plan.constant_bits + plan.buffer_bits,
        "classes": list(network.classes),
        "features": [
            {
                "name": names[at] if names else f"channel_{at}",
                "lsb": 8 * at,
                "bits": 8,
                "type": "s8",
                # As for a table, code c stands for the user's value c * scale + offset.
                "scale": source.step / scale,
                "offset": (-source.zero_point * source.step - offset) / scale,
            }
            for at, (scale, offset) in enumerate(zip(scales, offsets, strict=True))
        ],
        "layers": [
            {
                "name": array.layer.name,
                "multiplier": array.layer.multiplier.name,
                "multipliers": array.folding.multipliers,
                "cycles": array.cycles,
                "accumulator_bits": array.accumulator.width,
            }
            for array in plan.arrays
        ],
        "probes": [
            {
                "name": layer.name,
                "valid": f"{layer.name}.o__valid",
                "ready": f"{layer.name}.o__ready",
                "data": f"{layer.name}.o__payload",
                "bits": 8,
                "unread_bits": unread,
                "shape": list(layer.shape),
            }
            for layer, unread in zip(network.layers, plan.unread[1:], strict=True)
        ],
    }
    if plan.options.scores:
        manifest["scores"] = {"lsb": index_bits(network.shapes[-1][2]), "bits": 8}
    return manifest
