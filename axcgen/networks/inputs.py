"""How samples become the int8 codes of a network's input tensor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import prod

import numpy as np

from axcgen.data.samples import Features, Samples
from axcgen.errors import InputError
from axcgen.networks.layers import Shape
from axcgen.networks.requantisation import round_away
from axcgen.options import ModelOptions
from axcgen.storage import stored

_VALUES_AT_ONCE = 1 << 18


@stored("network.input")
@dataclass(frozen=True, kw_only=True)
class Input:
    """The model sees `x * scale + offset`, whose code is `round(that / step) + zero_point`, saturated."""

    shape: Shape
    step: float
    zero_point: int  # an unsigned tensor's, less 128
    ties_to_even: bool = False  # as in ONNX; TFLite rounds them away from zero
    # The user's --scale and --offset: one value, or one for each channel.
    scale: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)
    names: tuple[str, ...] | None = None  # of a table's columns, if the model knows them

    @property
    def features(self) -> Features:
        return Features(prod(self.shape), self.names)

    def with_options(self, options: ModelOptions) -> "Input":
        if options.input is not None:
            raise InputError("--input does not apply to a network, whose input is int8; see --scale")
        scale, offset = options.scale, options.offset
        return replace(
            self,
            scale=self.scale if scale is None else self._per_channel("scale", scale),
            offset=self.offset if offset is None else self._per_channel("offset", offset),
        )

    def tensors(self, samples: Samples) -> np.ndarray:
        """The samples' values, N x H x W x C. Axes of length 1 may be absent, and a table's row is flat."""
        if samples.categories:
            text = next(iter(samples.categories.values()))[0]
            raise InputError(f"a network takes numbers only, but the data has the text {text!r}")
        given = samples.values.shape[1:]
        if given != (prod(self.shape),) and _long_axes(given) != _long_axes(self.shape):
            raise InputError(
                f"the model takes samples of {_spelled(self.shape)} (height x width x channels), "
                f"but the data's are {_spelled(given)}"
            )
        return samples.values.reshape(len(samples), *self.shape)

    def encode(self, samples: Samples) -> np.ndarray:
        values = self.tensors(samples)
        codes = np.empty(values.shape, np.int8)
        quantise: Callable[[np.ndarray], np.ndarray] = self._quantise
        if values.dtype == np.uint8:
            table = self._quantise(np.arange(256)[:, None])
            channels = np.arange(table.shape[1])
            quantise = table.ravel().take if len(channels) == 1 else lambda part: table[part, channels]
        rows = max(1, _VALUES_AT_ONCE // prod(self.shape))
        for start in range(0, len(values), rows):
            codes[start : start + rows] = quantise(values[start : start + rows])
        return codes

    def unclipped_codes(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            seen = (values * np.array(self.scale) + np.array(self.offset)).astype(np.float32)
            steps = np.clip(seen / np.float32(self.step), -1e6, 1e6)
        return (np.rint(steps) if self.ties_to_even else round_away(steps)) + self.zero_point

    def _quantise(self, values: np.ndarray) -> np.ndarray:
        codes = self.unclipped_codes(values)
        if np.isnan(codes).any():
            raise InputError("the data has missing values (NaN), which a network can't take")
        return np.clip(codes, -128, 127).astype(np.int8)

    def _per_channel(self, option: str, given: str | float | Sequence[float]) -> tuple[float, ...]:
        items = given.split(",") if isinstance(given, str) else np.ravel(given).tolist()
        try:
            numbers = tuple(_number(str(item)) for item in items)
        except (ValueError, ArithmeticError):
            raise InputError(
                f"--{option} must be a number such as 0.5 or 1/255, or one for each channel, not {given!r}"
            ) from None
        if len(numbers) not in (1, self.shape[2]):
            raise InputError(
                f"--{option} lists {len(numbers)} values, but the model's input has {self.shape[2]} channels"
            )
        if option == "scale" and not all(numbers):
            raise InputError("--scale must not be 0")
        return numbers


def _number(text: str) -> float:
    """A finite number, or the quotient of two."""
    numerator, divided, denominator = text.partition("/")
    return float(Fraction(float(numerator)) / Fraction(float(denominator) if divided else 1))


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _spelled(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape)) or "1"
