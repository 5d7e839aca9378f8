"""TFLite's int8 operators as layers, with the arithmetic of LiteRT's reference kernels."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy.special import expit
from tflite import ActivationFunctionType as Activation
from tflite import Padding

from axcgen.errors import InputError
from axcgen.networks import layers
from axcgen.networks.assembly import Assembly
from axcgen.networks.importers.tflite_file import Operator, Tensor
from axcgen.networks.layers import CODES, Shape, Window
from axcgen.networks.requantisation import (
    DOUBLE_ROUNDING,
    FLOAT64_AWAY,
    Requantisation,
    round_away,
    round_twice,
    split_ratio,
)

RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_ADD_SHIFT = 20
_ACTIVATION_RANGES = {
    Activation.NONE: (-np.inf, np.inf),
    Activation.RELU: (0, np.inf),
    Activation.RELU6: (0, 6),
    Activation.RELU_N1_TO_1: (-1, 1),
}


def shape_of(tensor: Tensor) -> Shape:
    """Without the batch axis, and with axes of length 1 put in front as needed."""
    *batch, height, width, channels = (1, 1, 1, *tensor.shape)
    if prod(batch) != 1:
        raise InputError(
            f"a tensor has the shape {tensor.shape}; the batch size must be 1, with 3 more axes at most"
        )
    return height, width, channels


class Translation:
    """Remembers which of the network's tensors holds each of the file's."""

    def __init__(self, assembly: Assembly, source: Tensor) -> None:
        self.assembly = assembly
        self._stored = {source: 0}

    def translate(self, operator: Operator) -> None:
        output = operator.outputs[0]
        types = ("int8", "uint8") if operator.name in ("QUANTIZE", *RESHAPES) else ("int8",)
        for tensor in (operator.operand(0), output):
            if tensor.type not in types:
                raise InputError(
                    f"it computes in {tensor.type}; convert the model with full int8 quantisation"
                )
        self._stored[output] = OPERATORS[operator.name](self, operator)
        if prod(self.assembly.shapes[self._stored[output]]) != prod(output.shape):
            raise InputError(f"the file gives its output the shape {output.shape}, which doesn't follow")

    def stored(self, tensor: Tensor) -> int:
        """The tensor's codes in row-major order, in whatever shape they were written."""
        if tensor not in self._stored:
            raise InputError(
                "it reads a constant, or a tensor that nothing wrote, where it needs activations"
            )
        return self._stored[tensor]

    def shaped(self, tensor: Tensor) -> int:
        self._stored[tensor] = self.assembly.reshaped(self.stored(tensor), shape_of(tensor))
        return self._stored[tensor]

    def add_lookup(self, source: Tensor, table: np.ndarray) -> int:
        if (table == CODES).all():
            return self.stored(source)
        table = np.atleast_2d(table).astype(np.int8)
        return self.assembly.add(
            layers.Lookup, "lookup", (self.shaped(source),), shape_of(source), table=table
        )


def _convolution(translation: Translation, operator: Operator) -> int:
    source, options = operator.operand(0), operator.options
    weights, stem = operator.operand(1).constant("weights", "int8"), "conv"
    if operator.name == "DEPTHWISE_CONV_2D":
        weights, stem = np.ascontiguousarray(weights.transpose(3, 1, 2, 0)), "depthwise"
    _, rows, columns, depth = weights.shape
    window = _window(operator, (rows, columns), (options.DilationHFactor(), options.DilationWFactor()))
    return translation.assembly.add_windowed(
        layers.Convolution,
        stem,
        translation.shaped(source),
        window,
        weights=weights,
        groups=source.shape[-1] // depth,
        **_arithmetic(operator, DOUBLE_ROUNDING, len(weights)),
    )


def _dense(translation: Translation, operator: Operator) -> int:
    source, assembly = operator.operand(0), translation.assembly
    weights = operator.operand(1).constant("weights", "int8")
    if operator.options.WeightsFormat():
        raise InputError("shuffled weights are not supported")
    outputs, depth = weights.shape
    fields = _arithmetic(operator, FLOAT64_AWAY, outputs)
    if prod(source.shape) == depth:
        return assembly.add_dense(translation.stored(source), weights, **fields)
    shape = shape_of(source) if source.shape[-1] == depth else (1, prod(source.shape) // depth, depth)
    rows = assembly.reshaped(translation.stored(source), shape)
    fields["weights"] = weights[:, None, None]
    return assembly.add_windowed(layers.Convolution, "dense", rows, Window(size=(1, 1)), **fields)


def _arithmetic(operator: Operator, rule: str, outputs: int) -> dict[str, Any]:
    source, weights, bias, *_ = (*operator.inputs, None)
    assert source is not None and weights is not None
    if weights.zero_points.any():
        raise InputError("its weights must have the zero point 0")
    ratio = source.scale * np.broadcast_to(weights.scales, outputs) / operator.outputs[0].scale
    return {
        "bias": np.zeros(outputs, np.int32) if bias is None else bias.constant("bias", "int32").ravel(),
        "input_zero_point": source.zero_point,
        "requantisation": _requantisation(rule, ratio, operator.outputs[0], _fused(operator)),
    }


def _add(translation: Translation, operator: Operator) -> int:
    first, second = sorted(map(operator.operand, (0, 1)), key=lambda tensor: tensor.content is not None)
    output = operator.outputs[0]
    common = 2 * max(first.scale, second.scale)
    terms = np.array(
        [
            round_twice((CODES - t.zero_point) << _ADD_SHIFT, *split_ratio(t.scale / common))
            for t in (first, second)
        ]
    )
    ratio = common / ((1 << _ADD_SHIFT) * output.scale)
    requantisation = _requantisation(DOUBLE_ROUNDING, ratio, output, _fused(operator))
    if second.content is not None and shape_of(second) in ((1, 1, 1), (1, 1, first.shape[-1])):
        constants = second.constant("second input", "int8").reshape(-1, 1).astype(np.int16)
        return translation.add_lookup(first, requantisation.apply(terms[0] + terms[1, constants + 128]))
    if shape_of(first) != shape_of(second):
        raise InputError(f"broadcasting {second.shape} against {first.shape} is not supported")
    inputs = (translation.shaped(first), translation.shaped(second))
    return translation.assembly.add(
        layers.Add, "add", inputs, shape_of(first), terms=terms, requantisation=requantisation
    )


def _pool(translation: Translation, operator: Operator) -> int:
    window = _window(operator, (operator.options.FilterHeight(), operator.options.FilterWidth()), (1, 1))
    low, high = _clamp(operator.outputs[0], _fused(operator))
    layer_type = layers.MaxPool if operator.name == "MAX_POOL_2D" else layers.AveragePool
    source = translation.shaped(operator.operand(0))
    return translation.assembly.add_windowed(layer_type, "pool", source, window, low=low, high=high)


def _mean(translation: Translation, operator: Operator) -> int:
    source, output = operator.operand(0), operator.outputs[0]
    axes = sorted(
        {_axis(source, axis) for axis in operator.operand(1).constant("axes", "int32").ravel()} - {-1}
    )
    height, width, _ = shape = shape_of(source)
    count = prod(shape[axis] for axis in axes)
    if 2 not in axes:
        size = (height if 0 in axes else 1, width if 1 in axes else 1)
    elif axes == [0, 2]:
        raise InputError("a mean over rows and channels alone is not supported")
    else:
        shape, size = (prod(shape) // count, count, 1), (1, count)
    # The division by the count is folded into the significand, which is not normalised again.
    whole = _requantisation(DOUBLE_ROUNDING, source.scale / output.scale, output, Activation.NONE)
    assert whole.exponent is not None
    shift = np.minimum(count.bit_length() - 1, 31 + whole.exponent)
    exponent = whole.exponent - shift
    ratio = np.ldexp((whole.significand << shift) // count, exponent - 31)
    return translation.assembly.add_windowed(
        layers.Mean,
        "mean",
        translation.assembly.reshaped(translation.stored(source), shape),
        Window(size=size),
        input_zero_point=source.zero_point,
        requantisation=replace(whole, ratio=ratio, exponent=exponent),
    )


def _pad(translation: Translation, operator: Operator) -> int:
    source, value = operator.operand(0), operator.outputs[0].zero_point
    if len(operator.inputs) > 2 and operator.inputs[2] is not None:
        value = operator.operand(2).constant("value", "int8").item()
    widths = [[0, 0]] * 3 + operator.operand(1).constant("widths", "int32", "int64").tolist()
    if np.any(widths[:-3]) or np.min(widths) < 0:
        raise InputError("it pads the batch axis, or by a negative width")
    before, after = zip(*widths[-3:], strict=True)
    shape: Any = tuple(map(sum, zip(shape_of(source), before, after, strict=True)))
    return translation.assembly.add(
        layers.Pad, "pad", (translation.shaped(source),), shape, before=before, after=after, value=value
    )


def _concatenation(translation: Translation, operator: Operator) -> int:
    parts, output = [operator.operand(at) for at in range(len(operator.inputs))], operator.outputs[0]
    axis = _axis(output, operator.options.Axis())
    if any((part.scale, part.zero_point) != (output.scale, output.zero_point) for part in parts):
        raise InputError("its inputs must have its output's scale and zero point")
    if _fused(operator) != Activation.NONE:
        raise InputError("a fused activation is not supported here")
    shapes, shape = np.array([shape_of(part) for part in parts]), shape_of(output)
    if axis < 0 or shapes[:, axis].sum() != shape[axis] or np.delete(shapes != shape, axis, 1).any():
        raise InputError("its inputs' shapes don't add up to its output's")
    inputs = tuple(map(translation.shaped, parts))
    return translation.assembly.add(layers.Concatenate, "concat", inputs, shape, axis=axis)


def _rescale(translation: Translation, operator: Operator) -> int:
    source, output = operator.operand(0), operator.outputs[0]
    ratio, activation = source.scale / output.scale, Activation.NONE
    if operator.name != "QUANTIZE":
        # The activation kernels divide the scales in float32.
        ratio, activation = float(np.float32(ratio)), getattr(Activation, operator.name)
    requantisation = _requantisation(DOUBLE_ROUNDING, ratio, output, activation)
    return translation.add_lookup(source, requantisation.apply(CODES - source.zero_point))


def _squash(translation: Translation, operator: Operator) -> int:
    source, output = operator.operand(0), operator.outputs[0]
    values = (source.scale * (CODES - source.zero_point)).astype(np.float32)
    squashed = np.tanh(values) if operator.name == "TANH" else expit(values)
    codes = round_away(squashed * np.float32(1 / output.scale)) + output.zero_point
    return translation.add_lookup(source, np.clip(codes, -128, 127))


def _reshape(translation: Translation, operator: Operator) -> int:
    return translation.stored(operator.operand(0))


def _window(operator: Operator, size: tuple[int, int], dilation: tuple[int, int]) -> Window:
    stride = (operator.options.StrideH(), operator.options.StrideW())
    window = Window(size=size, stride=stride, dilation=dilation)
    if operator.options.Padding() == Padding.VALID:
        return window
    rows, columns = (
        max((length - 1) // step * step + (taps - 1) * gap + 1 - length, 0)
        for length, step, taps, gap in zip(
            shape_of(operator.operand(0)), stride, size, dilation, strict=False
        )
    )
    before = (rows // 2, columns // 2)
    return replace(window, before=before, after=(rows - before[0], columns - before[1]))


def _axis(tensor: Tensor, axis: int) -> int:
    """The file's axis among rows, columns and channels; -1 for the batch."""
    return max(-1, range(3 - len(tensor.shape), 3)[axis])


def _fused(operator: Operator) -> int:
    return operator.options.FusedActivationFunction() if operator.options else Activation.NONE


def _clamp(output: Tensor, activation: int) -> tuple[int, int]:
    if activation not in _ACTIVATION_RANGES:
        raise InputError("of the fused activations, only RELU, RELU6 and RELU_N1_TO_1 are supported")
    steps = np.clip(np.divide(_ACTIVATION_RANGES[activation], output.scale), -256, 256).astype(np.float32)
    low, high = np.clip(round_away(steps) + output.zero_point, -128, 127)
    return int(low), int(high)


def _requantisation(rule: str, ratio: np.ndarray | float, output: Tensor, activation: int) -> Requantisation:
    if np.max(ratio) >= 1 << 20:
        raise InputError("its output's scale is more than a million times finer than its input's")
    return Requantisation.of(rule, ratio, output.zero_point, *_clamp(output, activation))


OPERATORS: dict[str, Callable[[Translation, Operator], int]] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _convolution,
    "FULLY_CONNECTED": _dense,
    "ADD": _add,
    "AVERAGE_POOL_2D": _pool,
    "MAX_POOL_2D": _pool,
    "MEAN": _mean,
    "PAD": _pad,
    "PADV2": _pad,
    "CONCATENATION": _concatenation,
    "TANH": _squash,
    "LOGISTIC": _squash,
    **dict.fromkeys(("QUANTIZE", "RELU", "RELU6", "RELU_N1_TO_1"), _rescale),
    **dict.fromkeys(RESHAPES, _reshape),
}
