"""A network's accelerator: a stage for each layer, joined by streams of int8 codes."""

from axcgen.networks.circuit.accelerator import network_circuit

__all__ = ["network_circuit"]
