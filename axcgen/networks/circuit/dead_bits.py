"""The low bits that no multiplier reads, which the accelerator neither computes, carries nor stores."""

from dataclasses import dataclass, replace

import numpy as np

from axcgen.multipliers.design import Multiplier
from axcgen.networks.design import Network
from axcgen.networks.layers import Concatenate, Convolution, MaxPool, Pad, Reshape
from axcgen.networks.requantisation import Staircases


@dataclass(frozen=True)
class DeadBits:
    """How many low bits a multiplier ignores of each operand, and leaves 0 in the product."""

    a: int
    b: int
    product: int

    @classmethod
    def of(cls, multiplier: Multiplier) -> "DeadBits":
        table = multiplier.table

        def ignored(rows: np.ndarray) -> int:
            return sum(bool((rows == rows[np.arange(256) >> n << n]).all()) for n in range(1, 8))

        ones = int(np.bitwise_or.reduce(table, None)) | 1 << 14
        zeros = 0 if multiplier.unsigned else (ones & -ones).bit_length() - 1
        return cls(ignored(table), ignored(table.T), zeros)

    def of_code_and_weight(self, swapped: bool) -> tuple[int, int]:
        return (self.b, self.a) if swapped else (self.a, self.b)


def unread_bits(network: Network) -> list[int]:
    """For each tensor, the low bits that can't change the logits."""
    unread = [7] * len(network.layers) + [0]
    for output, layer in reversed(list(enumerate(network.layers, 1))):
        if isinstance(layer, Convolution):
            ignored, _ = DeadBits.of(layer.multiplier).of_code_and_weight(layer.swapped)
        else:
            # These only move or pick codes, so the high bits out follow from the high bits in.
            ignored = unread[output] if isinstance(layer, MaxPool | Pad | Reshape | Concatenate) else 0
        for tensor in layer.inputs:
            unread[tensor] = min(unread[tensor], ignored)
    return unread


def coarsened(stairs: Staircases, unread: int) -> Staircases:
    """The codes without their `unread` low bits, which leaves far fewer steps to reproduce."""
    return replace(stairs, codes_of=lambda sums: stairs.codes_of(sums) >> unread)
