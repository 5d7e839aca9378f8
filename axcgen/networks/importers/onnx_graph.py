"""Translates a quantised ONNX graph, in QDQ or QLinear form, into a network."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from axcgen.errors import InputError
from axcgen.networks.assembly import Assembly
from axcgen.networks.design import Network
from axcgen.networks.importers import onnx_layers, onnx_tables
from axcgen.networks.importers.onnx_file import array_of, attributes_of, check_size, input_shape
from axcgen.networks.importers.onnx_layers import Attributes
from axcgen.networks.importers.onnx_shapes import FOLDED, REARRANGEMENTS, rearrange
from axcgen.networks.importers.onnx_values import (
    Activations,
    Codes,
    LayoutError,
    Pending,
    Quantisation,
    Reals,
    Weights,
    channels_first,
    constant,
    looked_up,
)
from axcgen.networks.inputs import Input
from axcgen.networks.layers import Pad, Shape

Layout = tuple[Shape, np.ndarray]


def layouts(model: onnx.ModelProto) -> list[Layout]:
    """The ways to read the input as H x W x C, each with its places; the likelier first."""
    given = input_shape(model)
    height, width, channels = (1, *given)[-3:]
    last = (height, width, channels), np.arange(np.prod(given), dtype=np.int32).reshape(given)
    if len(given) == 2:
        return [last]
    shape = (*(1, *given[2:])[-2:], given[1])
    first: Any = shape, channels_first(shape, len(given))  # type: ignore[arg-type]
    # A convolution or a transpose that reads the input settles it; otherwise channels are the fewer.
    readers = {model.graph.input[0].name}
    for node in model.graph.node:
        if readers.intersection(node.input) and node.op_type != "Shape":
            if node.op_type == "Transpose":
                return [last, first]
            if "Conv" in node.op_type or "Pool" in node.op_type:
                return [first]
            if node.op_type in ("Reshape", "Flatten", "Unsqueeze"):
                break
            readers.update(node.output)
    return [first, last] if len(given) == 4 and given[1] <= given[3] else [last, first]


def translate(model: onnx.ModelProto, sigmoid: bool, choices: list[Layout], exact: bool) -> Network:
    """`exact` refuses what onnxruntime computes in a way that integers can only come close to."""
    with np.errstate(all="ignore"):
        try:
            return Translation(model, choices[0], exact).network(sigmoid)
        except LayoutError:
            if len(choices) == 1:
                raise
            return Translation(model, choices[1], exact).network(sigmoid)


class Translation:
    def __init__(self, model: onnx.ModelProto, layout: Layout, exact: bool) -> None:
        self.model, self.exact = model, exact
        self._shape, places = layout
        self._assembly: Assembly | None = None
        self._values: dict[str, Any] = {each.name: array_of(each) for each in model.graph.initializer}
        self._values[""] = None
        source = model.graph.input[0]
        kind = onnx.helper.tensor_dtype_to_np_dtype(source.type.tensor_type.elem_type)
        self._values[source.name] = Pending(places=places, build=self._start)
        if kind in (np.int8, np.uint8):
            coding = Quantisation.of(np.ones((), np.float32), np.zeros((), kind))
            self._values[source.name] = _quantize(self, {}, self._values[source.name], coding=coding)
        elif kind != np.float32:
            raise InputError(f"the model's input is {kind}; it must be float32, int8 or uint8")

    @property
    def assembly(self) -> Assembly:
        if self._assembly is None:
            raise InputError("it works on the input before that is quantised")
        return self._assembly

    def _start(self, coding: Quantisation, low: int, high: int) -> int:
        if self._assembly is not None:
            raise InputError("the model's input is quantised in two ways")
        source = Input(
            shape=self._shape, step=float(coding.scale), zero_point=coding.zero_point, ties_to_even=True
        )
        self._assembly = Assembly(source)
        return looked_up(self._assembly, 0, np.arange(-128, 128).clip(low, high).astype(np.int8)[None])

    def network(self, sigmoid: bool) -> Network:
        for node in self.model.graph.node:
            try:
                inputs = [self._values[name] for name in node.input]
                attributes = attributes_of(node) | {"operator": node.op_type}
                if node.op_type in FOLDED and not any(isinstance(each, Activations) for each in inputs):
                    self._values[node.output[0]] = FOLDED[node.op_type](attributes, *inputs)
                else:
                    self._values[node.output[0]] = OPERATORS[node.op_type](self, attributes, *inputs)
            except InputError as error:
                raise type(error)(f"{node.op_type} {node.name or node.output[0]!r}: {error}") from None
        logits = self._values[self.model.graph.output[0].name]
        if not isinstance(logits, Codes | Reals) or logits.quantisation is None:
            raise InputError(
                "the model's last layer has no QuantizeLinear after it, so its logits are not int8"
            )
        if logits.places.size != max(logits.places.shape) or (np.diff(logits.places.ravel()) != 1).any():
            raise InputError(
                f"the model's output has the shape {list(logits.places.shape)}; it needs one score a class"
            )
        last = logits.tensor
        if sigmoid and logits.places.size == 1:
            # One sigmoid stands for two classes. The first one's logit is 0.
            edges = {"before": (0, 0, 1), "after": (0, 0, 0), "value": logits.quantisation.zero_point}
            last = self.assembly.add(Pad, "pad", (last,), (1, 1, 2), **edges)
        used = len(self.assembly.shapes) - 1
        network = self.assembly.finish(last, float(logits.quantisation.scale))
        if last != used or len(network.last_readers) != len(network.layers):
            raise InputError("the model has layers that its output reads only the shape of")
        return network

    def places(self, shape: Shape, like: Activations) -> np.ndarray:
        check_size(shape)
        return channels_first(shape, like.places.ndim)

    def by_channel(self, x: Reals, values: np.ndarray) -> np.ndarray:
        """A constant that broadcasts against `x`, as a column with one row, or one for each channel."""
        if values.size == 1:
            return values.reshape(1, 1)
        spread = np.empty(x.places.size, values.dtype)
        spread[x.places.ravel()] = np.broadcast_to(values, x.places.shape).ravel()
        spread = spread.reshape(-1, self.assembly.shapes[x.tensor][2])
        if (spread != spread[0]).any():
            raise InputError("its constant may differ from channel to channel only")
        return spread[0, :, None]

    def clamped(self, x: Any, coding: Quantisation, low: int = -128, high: int = 127) -> int:
        """The network's tensor that holds a float tensor's codes."""
        if isinstance(x, Reals):
            return looked_up(self.assembly, x.tensor, coding.codes_of(x.table).clip(low, high))
        if not isinstance(x, Pending):
            raise InputError("its input must be a float tensor")
        least, most = coding.codes_of([x.low, x.high]).clip(low, high).tolist()
        if (coding, least, most) not in x.built:
            x.built[coding, least, most] = x.build(coding, least, most)
        return x.built[coding, least, most]


def _along(attributes: Attributes, x: np.ndarray, values: np.ndarray) -> np.ndarray:
    if attributes.get("block_size"):
        raise InputError("quantisation in blocks is not supported")
    shape = [1] * x.ndim
    if values.size > 1:
        shape[attributes.get("axis", 1)] = -1
    return values.reshape(shape)


def _quantize(
    translation: Translation,
    attributes: Attributes,
    x: Any,
    scale: Any = None,
    zero: Any = None,
    coding: Any = None,
) -> Any:
    if zero is None and coding is None:
        zero = np.zeros((), onnx.helper.tensor_dtype_to_np_dtype(attributes.get("output_dtype") or 2))
    if isinstance(x, Activations):
        coding = coding or Quantisation.of(constant(scale, "scale"), constant(zero, "zero point"))
        return Codes(places=x.places, tensor=translation.clamped(x, coding), quantisation=coding)
    x = constant(x, "input")
    codes = np.rint(x / _along(attributes, x, scale)) + _along(attributes, x, zero)
    return codes.clip(np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max).astype(zero.dtype)


def _dequantize(
    translation: Translation, attributes: Attributes, x: Any, scale: Any, zero: Any = None
) -> Any:
    scale = constant(scale, "scale")
    if isinstance(x, np.ndarray):
        if scale.dtype != np.float32 or not (np.isfinite(scale) & (scale > 0)).all():
            raise InputError("a scale is not a positive float32")
        zero = np.zeros((), x.dtype) if zero is None else constant(zero, "zero point")
        return Weights(x, _along(attributes, x, scale), _along(attributes, x, zero))
    if not isinstance(x, Codes):
        raise InputError("its input must be an integer tensor")
    coding = Quantisation.of(scale, zero, x.quantisation.unsigned)
    return Reals(places=x.places, tensor=x.tensor, table=coding.values, quantisation=coding)


def _add(translation: Translation, attributes: Attributes, a: Any, b: Any) -> Any:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return onnx_tables.arithmetic(translation, attributes, a, b)
    return onnx_layers.add(translation, a, b, as_typed=attributes["operator"] == "QLinearAdd")


def _cast(translation: Translation, attributes: Attributes, x: Any) -> Any:
    own = np.float32 if not isinstance(x, Codes) else np.uint8 if x.quantisation.unsigned else np.int8
    if onnx.helper.tensor_dtype_to_np_dtype(attributes["to"]) == own:
        return x
    if isinstance(x, Codes) and attributes["to"] == onnx.TensorProto.FLOAT:
        return _dequantize(translation, attributes, x, np.ones((), np.float32))
    raise InputError("a cast of activations to this type is not supported")


def _constants_only(*_: Any) -> None:
    raise InputError("it is supported only on constants and shapes")


def _rearranged(translation: Translation, attributes: Attributes, x: Any, *others: Any) -> Any:
    return replace(x, places=rearrange(attributes, x.places, *others))


def _qlinear(operator: Callable[..., Any], count: int, weight_axis: int = 0) -> Callable[..., Any]:
    """The QLinear form: `count` inputs with their codings, the output's coding, and perhaps a bias."""

    def translate_one(translation: Translation, attributes: Attributes, *inputs: Any) -> Any:
        axis = {"axis": 0 if attributes.get("transB") else weight_axis}
        operands = [_dequantize(translation, axis, *inputs[at : at + 3]) for at in range(0, 3 * count, 3)]
        scale, zero, *bias = inputs[3 * count :] if len(inputs) > 3 * count + 1 else (inputs[-1], None)
        source = next(each for each in inputs if isinstance(each, Codes))
        coding = Quantisation.of(constant(scale, "output's scale"), zero, source.quantisation.unsigned)
        return _quantize(translation, {}, operator(translation, attributes, *operands, *bias), coding=coding)

    return translate_one


def _qgemm(translation: Translation, attributes: Attributes, *inputs: Any) -> Any:
    if len(inputs) != 9 or inputs[7] is None:
        raise InputError("its output is not quantised")
    return _qlinear(onnx_layers.dense, 2, 1)(translation, attributes, *inputs[:6], *inputs[7:], inputs[6])


def _qlinear_concat(translation: Translation, attributes: Attributes, *inputs: Any) -> Any:
    operator = _qlinear(onnx_layers.concatenate, len(inputs) // 3)
    return operator(translation, attributes, *inputs[2:], *inputs[:2])


OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(FOLDED, _constants_only),
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "Conv": onnx_layers.convolution,
    "Gemm": onnx_layers.dense,
    "MatMul": onnx_layers.dense,
    "Add": _add,
    "MaxPool": onnx_layers.max_pool,
    "AveragePool": onnx_layers.average_pool,
    "GlobalAveragePool": onnx_layers.average_pool,
    "ReduceMean": onnx_layers.reduce_mean,
    "Pad": onnx_layers.pad,
    "Concat": onnx_layers.concatenate,
    "Cast": _cast,
    "Shape": lambda _, attributes, x: FOLDED["Shape"](attributes, x.places),
    "Relu": onnx_tables.clip,
    "Clip": onnx_tables.clip,
    "BatchNormalization": onnx_tables.normalisation,
    **dict.fromkeys(("Sub", "Mul", "Div"), onnx_tables.arithmetic),
    **dict.fromkeys(onnx_tables.ACTIVATIONS, onnx_tables.activation),
    **dict.fromkeys(REARRANGEMENTS, _rearranged),
    "QLinearConv": _qlinear(onnx_layers.convolution, 2),
    "QLinearMatMul": _qlinear(onnx_layers.dense, 2, 1),
    "QGemm": _qgemm,
    "QLinearAdd": _qlinear(_add, 2),
    "QLinearAveragePool": _qlinear(onnx_layers.average_pool, 1),
    "QLinearGlobalAveragePool": _qlinear(onnx_layers.average_pool, 1),
    "QLinearConcat": _qlinear_concat,
    "QLinearSigmoid": _qlinear(onnx_tables.activation, 1),
    "QLinearLeakyRelu": _qlinear(onnx_tables.activation, 1),
}
