"""ONNX's operators that become layers, with the arithmetic of onnxruntime's integer kernels."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from axcgen.errors import InputError
from axcgen.networks import layers
from axcgen.networks.importers.onnx_values import (
    Codes,
    Pending,
    Quantisation,
    Reals,
    Weights,
    channels_first,
    constant,
    dequantised,
    image_shape,
    looked_up,
)
from axcgen.networks.layers import CODES, Shape, Window
from axcgen.networks.requantisation import FLOAT32_EVEN, Requantisation

if TYPE_CHECKING:
    from axcgen.networks.importers.onnx_graph import Translation

Attributes = dict[str, Any]


def convolution(
    translation: "Translation", attributes: Attributes, x: Any, w: Any, bias: Any = None
) -> Pending:
    x, source = dequantised(x)
    shape = image_shape(x.places)
    weights, scales = _integer_weights(w, 0)
    weights = weights.reshape(*weights.shape[:2], *_pair(weights.shape[2:], 1)).transpose(0, 2, 3, 1)
    window, groups = _window(attributes, weights.shape[1:3], shape), attributes.get("group", 1)
    stem = "depthwise" if 1 < groups == shape[2] else "conv"
    build = _multiplying(translation, stem, x, shape, window, weights, source.scale * scales, bias, groups)
    return Pending(places=translation.places((*window.positions(*shape[:2]), len(weights)), x), build=build)


def dense(translation: "Translation", attributes: Attributes, x: Any, w: Any, bias: Any = None) -> Pending:
    x, source = dequantised(x)
    if attributes.get("transA") or attributes.get("alpha", 1) != 1 or attributes.get("beta", 1) != 1:
        raise InputError("transA, and alpha or beta other than 1, are not supported")
    weights, scales = _integer_weights(w, 0 if attributes.get("transB") else 1)
    if weights.ndim != 2 or not x.places.size == x.places.shape[-1] == weights.shape[1]:
        raise InputError(
            f"it must multiply one row by a matrix, not {list(x.places.shape)} by {list(w.codes.shape)}"
        )
    shape = translation.assembly.shapes[x.tensor]
    weights = weights[:, np.argsort(x.places.ravel())].reshape(-1, *shape)
    build = _multiplying(
        translation, "dense", x, shape, Window(size=shape[:2]), weights, source.scale * scales, bias, 1
    )
    return Pending(places=np.arange(len(weights)).reshape(*x.places.shape[:-1], -1), build=build)


def _integer_weights(w: Any, output_axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights less their zero point, outputs first, and each output's scale."""
    if not isinstance(w, Weights) or w.codes.dtype not in (np.int8, np.uint8):
        raise InputError(
            "its weights must be constant int8 or uint8; quantise the whole model, or none of it"
        )
    weights = np.moveaxis(w.codes.astype(np.int16) - w.zero_point, output_axis, 0)
    scales = np.moveaxis(np.broadcast_to(w.scale, w.codes.shape), output_axis, 0).reshape(len(weights), -1)
    if (scales != scales[:, :1]).any():
        raise InputError("its weights need one scale, or one for each output")
    return weights, scales[:, 0]


def _multiplying(
    translation: "Translation",
    stem: str,
    x: Reals,
    shape: Shape,
    window: Window,
    weights: np.ndarray,
    steps: np.ndarray,
    bias: Any,
    groups: int,
) -> Any:
    """`steps` is the real value of 1 in each output's accumulator."""
    assembly, biases = translation.assembly, _integer_bias(bias, steps)
    # Weights with a zero point can need 9 bits. They become sums of int8 weights on copies of the input.
    parts = [weights.clip(-128, 127)]
    while (rest := weights - sum(parts)).any():
        parts.append(rest.clip(-128, 127))
    if len(parts) > 1 and groups > 1:
        raise InputError("a grouped convolution needs symmetric weights; quantise them to int8")

    def build(output: Quantisation, low: int, high: int) -> int:
        tensor = assembly.reshaped(x.tensor, shape)
        if len(parts) > 1:
            logging.getLogger("axcgen").warning(
                f"A {stem} layer's weights have a zero point, which multiplies its cost by {len(parts)}; "
                "symmetric int8 weights avoid that."
            )
            wider = (*shape[:2], len(parts) * shape[2])
            tensor = assembly.add(layers.Concatenate, "concat", (tensor,) * len(parts), wider, axis=2)
        return assembly.add_windowed(
            layers.Convolution,
            stem,
            tensor,
            window,
            weights=np.ascontiguousarray(np.concatenate(parts, 3), np.int8),
            bias=biases,
            groups=groups,
            input_zero_point=dequantised(x)[1].zero_point,
            requantisation=_requantisation(steps / output.scale, output.zero_point, low, high),
        )

    return build


def _integer_bias(bias: Any, steps: np.ndarray) -> np.ndarray:
    if bias is None:
        return np.zeros(len(steps), np.int32)
    if isinstance(bias, Weights):
        if bias.zero_point.any() or not np.allclose(bias.scale.ravel(), steps, rtol=1e-4, atol=0):
            raise InputError("its bias must have the scale of its input times that of its weights")
        bias = bias.codes
    elif constant(bias, "bias").dtype.kind == "f":
        bias = np.rint(bias.ravel() / steps).clip(-(2**31), 2**31 - 128)
    return np.broadcast_to(bias.ravel(), len(steps)).astype(np.int32)


def _requantisation(ratio: Any, zero_point: int, low: int, high: int) -> Requantisation:
    if not np.max(ratio) < 1 << 20:
        raise InputError("its output's scale is more than a million times finer than its input's")
    return Requantisation.of(FLOAT32_EVEN, ratio, zero_point, low, high)


def add(translation: "Translation", first: Any, second: Any, as_typed: bool) -> Pending:
    """QLinearAdd. When onnxruntime fuses it from a QDQ group on x86, it makes the codes unsigned first."""
    assembly = translation.assembly
    x = dequantised(second if isinstance(first, Weights) else first)[0]
    fixed = next((each for each in (first, second) if isinstance(each, Weights)), None)
    if fixed is not None:
        fixed_coding = Quantisation.of(fixed.scale, fixed.zero_point)
        fixed_codes = translation.by_channel(x, fixed.codes.astype(np.int16) - 128 * fixed_coding.unsigned)
        # The kernel puts a constant second wherever it repeats along the last axis.
        if fixed is first and np.shape(fixed.codes)[-1:] != x.places.shape[-1:]:
            first, second = second, first
    elif not np.array_equal(x.places, dequantised(second)[0].places):
        raise InputError("its inputs differ in shape or order, and broadcasting them is not supported")
    a, b = (fixed_coding if each is fixed else dequantised(each)[1] for each in (first, second))

    def build(output: Quantisation, low: int, high: int) -> int:
        terms, rule = _sum_terms(a, b, output, 128 * (output.unsigned or not as_typed), low, high)
        if fixed is not None:
            fixed_terms, varying_terms = terms if fixed is first else terms[::-1]
            return looked_up(assembly, x.tensor, rule.apply(varying_terms + fixed_terms[fixed_codes + 128]))
        shape = assembly.shapes[x.tensor]
        inputs = (x.tensor, assembly.reshaped(second.tensor, shape))
        return assembly.add(layers.Add, "add", inputs, shape, terms=terms, requantisation=rule)

    return Pending(places=x.places, build=build)


def _sum_terms(
    a: Quantisation, b: Quantisation, output: Quantisation, shift: int, low: int, high: int
) -> tuple[np.ndarray, Requantisation]:
    """The narrowest fixed-point terms that give the kernel's float32 result on all 65,536 pairs."""

    def fused(x: Any, y: Any, z: Any) -> Any:
        return (np.float64(x) * np.float64(y) + np.float64(z)).astype(np.float32)

    p, q = a.scale / output.scale, b.scale / output.scale
    offset = np.float32(output.zero_point + shift) - fused(
        p, a.zero_point + shift, q * (b.zero_point + shift)
    )
    terms = np.array([(CODES + shift) * np.float64(p), fused(CODES + shift, q, offset)])
    wanted = np.clip(np.rint((terms[0, :, None] + terms[1]).astype(np.float32)) - shift, low, high)
    for bits in range(4, 48, 2):
        if not np.abs(terms).max() * 2.0**bits < 2.0**51:
            break
        # Without the codes' shift, which is even, the sum is nearer to zero and has fewer bits.
        for kept in (0, shift):
            scaled = np.rint(np.ldexp(terms - [[0], [shift - kept]], bits)).astype(np.int64)
            rule = Requantisation.of(FLOAT32_EVEN, 2.0**-bits, -kept, low, high)
            if (rule.apply(scaled[0, :, None] + scaled[1]) == wanted).all():
                return scaled, rule
    raise InputError("its inputs' scales are too far from its output's")


def max_pool(translation: "Translation", attributes: Attributes, x: Any) -> Any:
    shape = image_shape(x.places)
    window = _window(attributes, _pair(attributes["kernel_shape"], 1), shape)
    places = translation.places((*window.positions(*shape[:2]), shape[2]), x)

    def pooled(tensor: int) -> int:
        assembly = translation.assembly
        return assembly.add_windowed(layers.MaxPool, "pool", assembly.reshaped(tensor, shape), window)

    if isinstance(x, Pending):
        return replace(x, places=places, build=lambda *coding: pooled(x.build(*coding)), built={})
    if isinstance(x, Reals) and x.quantisation is None:
        return Pending(places=places, build=lambda *coding: pooled(translation.clamped(x, *coding)))
    return replace(x, places=places, tensor=pooled(x.tensor))


def average_pool(translation: "Translation", attributes: Attributes, x: Any) -> Pending:
    x, source = dequantised(x)
    shape = image_shape(x.places)
    window = _window(attributes, _pair(attributes.get("kernel_shape", shape[:2]), 1), shape)
    padded, count = any((*window.before, *window.after)), window.size[0] * window.size[1]
    if attributes.get("channels_last") or (
        padded and (attributes.get("ceil_mode") or not attributes.get("count_include_pad"))
    ):
        raise InputError("channels_last, and padding that is left out of the count, are not supported")

    def build(output: Quantisation, low: int, high: int) -> int:
        ratio = source.scale / (output.scale * np.float32(count))
        rule = _requantisation(ratio, output.zero_point, low, high)
        if translation.exact and (padded or window.size != shape[:2] or attributes.get("in_floats")):
            _refuse_ties(source, output, count)
        tensor = translation.assembly.reshaped(x.tensor, shape)
        return translation.assembly.add_windowed(
            layers.Mean, "mean", tensor, window, input_zero_point=source.zero_point, requantisation=rule
        )

    return Pending(places=translation.places((*window.positions(*shape[:2]), shape[2]), x), build=build)


def _refuse_ties(source: Quantisation, output: Quantisation, count: int) -> None:
    """onnxruntime adds this window up in float32, so near a tie its result is no function of the sum."""
    ratio = float(source.scale) / float(output.scale)
    steps = (np.arange(-128 * count, 127 * count + 1) / count - source.zero_point) * ratio
    steps = steps[np.abs(steps + output.zero_point + 0.5) < 128]
    reach = (128 + abs(source.zero_point)) * ratio
    if (np.abs(steps % 1 - 0.5) < ((count / 2 + 3) * reach + 256) * 2.0**-24).any():
        raise InputError(
            "onnxruntime breaks this average's ties by float rounding, which no integer circuit equals; "
            "give the float model, and axcgen will quantise it"
        )


def reduce_mean(translation: "Translation", attributes: Attributes, x: Any, axes: Any = None) -> Pending:
    axes = attributes.get("axes", []) if axes is None else constant(axes, "axes").tolist()
    if sorted(axis % x.places.ndim for axis in axes) != list(range(2, x.places.ndim)):
        raise InputError("only a mean over rows and columns is supported")
    mean = average_pool(translation, {"in_floats": True}, x)
    return mean if attributes.get("keepdims", 1) else replace(mean, places=mean.places.reshape(1, -1))


def pad(
    translation: "Translation",
    attributes: Attributes,
    x: Any,
    pads: Any = None,
    value: Any = None,
    axes: Any = None,
) -> Any:
    if attributes.get("mode", "constant") != "constant" or axes is not None:
        raise InputError("only constant padding, given for every axis, is supported")
    value = attributes.get("value", 0) if value is None else constant(value, "value").item()
    if isinstance(x, Codes):
        code = int(value) - 128 * x.quantisation.unsigned
    elif value == 0:
        code = dequantised(x)[1].zero_point
    else:
        raise InputError("a float tensor can be padded only with 0")
    widths = np.reshape(attributes["pads"] if pads is None else constant(pads, "widths"), (2, -1))
    if widths[:, 0].any() or widths.min() < 0:
        raise InputError("it pads the batch axis, or by a negative width")
    shape = image_shape(x.places)
    before, after = ((*_pair(each[2:], 0), each[1]) for each in widths.tolist())
    padded: Any = tuple(map(sum, zip(shape, before, after, strict=True)))
    tensor = translation.assembly.reshaped(x.tensor, shape)
    tensor = translation.assembly.add(
        layers.Pad, "pad", (tensor,), padded, before=before, after=after, value=code
    )
    return replace(x, tensor=tensor, places=channels_first(padded, x.places.ndim))


def concatenate(translation: "Translation", attributes: Attributes, *parts: Any) -> Pending:
    if not all(isinstance(part, Reals | Pending) for part in parts):
        raise InputError("its inputs must all be computed float tensors")
    rank = parts[0].places.ndim
    shapes = [image_shape(part.places[..., None] if rank == 2 else part.places) for part in parts]
    axis = {2: (None, 2), 3: (None, 2, 1), 4: (None, 2, 0, 1)}[rank][attributes["axis"]]
    if axis is None or np.delete(np.array(shapes) != shapes[0], axis, 1).any():
        raise InputError("it joins along the batch axis, or its inputs' shapes don't fit")
    shape: Any = tuple(sum(each[axis] for each in shapes) if at == axis else shapes[0][at] for at in range(3))

    def build(*coding: Any) -> int:
        tensors = [translation.clamped(part, *coding) for part in parts]
        inputs = tuple(map(translation.assembly.reshaped, tensors, shapes))
        return translation.assembly.add(layers.Concatenate, "concat", inputs, shape, axis=axis)

    places = np.arange(shape[2])[None] if rank == 2 else translation.places(shape, parts[0])
    return Pending(places=places, build=build)


def _pair(values: Any, fill: int) -> tuple[int, int]:
    """Rows and columns; an operator over one axis works on a single row."""
    rows, columns = (fill,) * (2 - len(values)) + tuple(values)
    return rows, columns


def _window(attributes: Attributes, size: Any, shape: Shape) -> Window:
    stride, dilation = (_pair(attributes.get(name, ()), 1) for name in ("strides", "dilations"))
    if min(*size, *stride, *dilation) < 1:
        raise InputError("its window has a size, stride or dilation below 1")
    pads, automatic = attributes.get("pads", ()), attributes.get("auto_pad", "NOTSET")
    before, after = np.array([_pair(pads[: len(pads) // 2], 0), _pair(pads[len(pads) // 2 :], 0)])
    lengths, reach = np.array(shape[:2]), (np.array(size) - 1) * dilation + 1
    if automatic in ("SAME_UPPER", "SAME_LOWER"):
        total = np.maximum((lengths - 1) // stride * stride + reach - lengths, 0)
        before = (total + (automatic == "SAME_LOWER")) // 2
        after = total - before
    elif attributes.get("ceil_mode"):
        # One more window fits, unless it would start in the padding.
        extra = -(lengths + before + after - reach) % stride
        after = after + extra * (after + extra < reach)
    return Window(
        size=tuple(size),
        stride=stride,
        dilation=dilation,
        before=_pair(before.tolist(), 0),
        after=_pair(after.tolist(), 0),
    )
