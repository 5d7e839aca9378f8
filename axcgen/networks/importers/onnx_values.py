"""What a tensor of an ONNX graph stands for while the graph is translated."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from axcgen.errors import InputError
from axcgen.networks.assembly import Assembly
from axcgen.networks.layers import CODES, Lookup, Shape


class LayoutError(InputError):
    """An operator needs its values in another order than they stream in."""


@dataclass(frozen=True)
class Quantisation:
    """The zero point is that of the int8 codes: an unsigned tensor's codes are held less 128."""

    scale: np.float32
    zero_point: int
    unsigned: bool

    @classmethod
    def of(cls, scale: np.ndarray, zero_point: np.ndarray | None, unsigned: bool = True) -> "Quantisation":
        if zero_point is not None and zero_point.dtype not in (np.int8, np.uint8):
            raise InputError(f"activations must be int8 or uint8, not {zero_point.dtype}")
        if scale.size != 1 or scale.dtype != np.float32 or not 0 < scale.item() < np.inf:
            raise InputError("an activation tensor needs exactly one positive float32 scale")
        unsigned = unsigned if zero_point is None else zero_point.dtype == np.uint8
        return cls(scale.flat[0], (0 if zero_point is None else zero_point.item()) - 128 * unsigned, unsigned)

    @property
    def values(self) -> np.ndarray:
        """The real value of each code, as a table of one row."""
        return (CODES - self.zero_point).astype(np.float32)[None] * self.scale

    def codes_of(self, values: Any) -> np.ndarray:
        steps = np.rint(np.asarray(values, np.float32) / self.scale)
        if np.isnan(steps).any():
            raise InputError("it gives NaN for some of its input's codes")
        return np.clip(steps + self.zero_point, -128, 127).astype(np.int8)


@dataclass(frozen=True, kw_only=True, eq=False)
class Activations:
    # Shaped as in ONNX: each value's place in the network's tensor, which is H x W x C in row order.
    # Reshapes and transposes change only this, and cost nothing.
    places: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class Codes(Activations):
    """An integer tensor."""

    tensor: int
    quantisation: Quantisation


@dataclass(frozen=True, kw_only=True, eq=False)
class Reals(Activations):
    """A float tensor, each of whose values is a function of one code."""

    tensor: int
    table: np.ndarray  # float32 [channel, code + 128]; a single row serves all channels
    # Only while the table is plain dequantisation.
    quantisation: Quantisation | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Pending(Activations):
    """A float tensor whose layer can be made once a QuantizeLinear says how its output is coded."""

    # Takes that coding and the lowest and highest code; gives the network's tensor.
    build: Callable[[Quantisation, int, int], int]
    low: float = -np.inf
    high: float = np.inf
    built: dict[tuple[Quantisation, int, int], int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Weights:
    """A dequantised constant. The scale and the zero point broadcast against the codes."""

    codes: np.ndarray
    scale: np.ndarray
    zero_point: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return (self.codes.astype(np.int64) - self.zero_point).astype(np.float32) * self.scale


def channels_first(shape: Shape, rank: int = 4) -> np.ndarray:
    """The places of a tensor as convolutions and pools see it. With rank 3, it has a single row."""
    places = np.arange(np.prod(shape), dtype=np.int32).reshape(1, *shape).transpose(0, 3, 1, 2)
    return places if rank == 4 else places[:, :, 0]


def image_shape(places: np.ndarray) -> Shape:
    if places.ndim not in (3, 4) or len(places) != 1:
        raise InputError(
            f"it needs a batch of 1 with channels and one or two more axes, not {list(places.shape)}"
        )
    height, width = (1, *places.shape[2:])[-2:]
    shape = height, width, places.shape[1]
    if not np.array_equal(places, channels_first(shape, places.ndim)):
        raise LayoutError("a reshape or transpose before it reorders the pixels, which a stream can't do")
    return shape


def looked_up(assembly: Assembly, tensor: int, table: np.ndarray) -> int:
    if (table == CODES).all():
        return tensor
    return assembly.add(Lookup, "lookup", (tensor,), assembly.shapes[tensor], table=table)


def dequantised(value: Any) -> tuple[Reals, Quantisation]:
    if not isinstance(value, Reals) or value.quantisation is None:
        raise InputError(
            "its input is not quantised; quantise the whole model statically, or give the float model"
        )
    return value, value.quantisation


def constant(value: Any, role: str) -> np.ndarray:
    if not isinstance(value, np.ndarray | Weights):
        raise InputError(f"its {role} must be constant")
    return value.values if isinstance(value, Weights) else value
