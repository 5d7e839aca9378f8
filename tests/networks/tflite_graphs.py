"""Writes TFLite files with random weights, and runs files in LiteRT's reference kernels."""

from dataclasses import dataclass
from math import prod

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from axcgen.networks.importers import tflite
from axcgen.options import ModelOptions


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple
    scale: float
    zero_point: int


class Graph:
    """Each method adds an operator and returns its output. Shapes have the batch axis."""

    def __init__(self, shape, seed=0, scale=0.05, zero_point=None):
        self.rng = np.random.default_rng(seed)
        self.model = schema.ModelT(version=3, buffers=[schema.BufferT()], operatorCodes=[])
        self.graph = schema.SubGraphT(tensors=[], operators=[], inputs=[0])
        self.model.subgraphs = [self.graph]
        self.input = self.tensor((1, *shape), scale, zero_point)

    def tensor(self, shape, scale=None, zero_point=None, dtype="int8", values=None, axis=0):
        scale = self.rng.uniform(0.03, 0.09) if scale is None else scale
        zero_point = int(self.rng.integers(-60, 30)) if zero_point is None else zero_point
        tensor = schema.TensorT(shape=list(shape), type=getattr(schema.TensorType, dtype.upper()))
        tensor.name = f"t{len(self.graph.tensors)}"
        tensor.quantization = schema.QuantizationParametersT(
            scale=np.ravel(scale).tolist(), zeroPoint=[zero_point] * np.size(scale), quantizedDimension=axis
        )
        if values is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(
                schema.BufferT(data=np.frombuffer(np.array(values, dtype).tobytes(), "u1"))
            )
        self.graph.tensors.append(tensor)
        return Tensor(len(self.graph.tensors) - 1, tuple(shape), scale, zero_point)

    def integers(self, values):
        return self.tensor(np.shape(values), 1.0, 0, "int32", values)

    def like(self, x, shape):
        return self.tensor(shape, x.scale, x.zero_point)

    def operator(self, name, inputs, output, options=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        operator = schema.OperatorT(opcodeIndex=len(self.model.operatorCodes) - 1, outputs=[output.index])
        operator.inputs = [-1 if tensor is None else tensor.index for tensor in inputs]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, options + "T")(**fields)
        self.graph.operators.append(operator)
        return output

    def weighted(self, x, shape, axis, out_shape, per_channel=True, weights=None, bias=None):
        """The weights, the bias and the output, scaled so that the output spreads without saturating."""
        outputs = shape[axis]
        scales = (
            self.rng.uniform(0.7, 1.4, outputs if per_channel else 1) / 70 / (prod(shape) / outputs) ** 0.5
        )
        weights = self.rng.integers(-127, 128, shape) if weights is None else weights
        bias = self.rng.integers(-3000, 3000, outputs) if bias is None else bias
        return (
            self.tensor(shape, scales, 0, values=weights, axis=axis),
            self.tensor([outputs], scales * x.scale, 0, "int32", bias),
            self.tensor((*out_shape, outputs), x.scale * self.rng.uniform(0.8, 1.3)),
        )

    def conv(
        self, x, outputs, size=(3, 3), stride=(1, 1), dilation=(1, 1), same=True, groups=1, activation=0
    ):
        """`groups` of 0 makes the depthwise operator."""
        fields = _window(stride, same, activation) | {
            "dilationHFactor": dilation[0],
            "dilationWFactor": dilation[1],
        }
        positions = _positions(x, size, stride, dilation, same)
        if groups == 0:
            *constants, y = self.weighted(x, (1, *size, outputs), 3, positions)
            fields["depthMultiplier"] = outputs // x.shape[3]
            return self.operator("DEPTHWISE_CONV_2D", [x, *constants], y, "DepthwiseConv2DOptions", **fields)
        *constants, y = self.weighted(x, (outputs, *size, x.shape[3] // groups), 0, positions)
        return self.operator("CONV_2D", [x, *constants], y, "Conv2DOptions", **fields)

    def dense(self, x, outputs, activation=0, flatten=True, **weighted):
        if flatten:
            x = self.reshape(x, (1, prod(x.shape)))
        *constants, y = self.weighted(x, (outputs, x.shape[-1]), 0, x.shape[:-1], **weighted)
        fields = {"fusedActivationFunction": activation, "keepNumDims": not flatten}
        return self.operator("FULLY_CONNECTED", [x, *constants], y, "FullyConnectedOptions", **fields)

    def add(self, a, b, activation=0):
        y = self.tensor(a.shape, (a.scale + b.scale) * self.rng.uniform(0.5, 0.9))
        return self.operator("ADD", [a, b], y, "AddOptions", fusedActivationFunction=activation)

    def pool(self, x, kind, size, stride, same=False, activation=0):
        y = self.like(x, (*_positions(x, size, stride, (1, 1), same), x.shape[3]))
        fields = _window(stride, same, activation) | {"filterHeight": size[0], "filterWidth": size[1]}
        return self.operator(f"{kind}_POOL_2D", [x], y, "Pool2DOptions", **fields)

    def mean(self, x, axes, keep=True):
        y = self.tensor(np.zeros(x.shape).sum(axes, keepdims=keep).shape, x.scale * self.rng.choice([1, 0.6]))
        return self.operator("MEAN", [x, self.integers(axes)], y, "ReducerOptions", keepDims=keep)

    def pad(self, x, widths):
        widths = [(0, 0), *widths]
        y = self.like(x, np.add(x.shape, np.sum(widths, 1)).tolist())
        return self.operator("PAD", [x, self.integers(widths)], y)

    def concatenate(self, a, b, axis):
        b = self.operator("QUANTIZE", [b], self.like(a, b.shape))
        y = self.like(a, np.concatenate([np.zeros(a.shape), np.zeros(b.shape)], axis).shape)
        return self.operator("CONCATENATION", [a, b], y, "ConcatenationOptions", axis=axis)

    def reshape(self, x, shape):
        return self.operator("RESHAPE", [x, self.integers(shape)], self.like(x, shape))

    def unary(self, x, name):
        fixed = {"TANH": (1 / 128, 0), "LOGISTIC": (1 / 256, -128)}.get(name, ())
        return self.operator(name, [x], self.tensor(x.shape, *fixed))

    def content(self, output):
        self.graph.outputs = [output.index]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def _window(stride, same, activation):
    return {
        "strideH": stride[0],
        "strideW": stride[1],
        "padding": int(not same),
        "fusedActivationFunction": activation,
    }


def _positions(x, size, stride, dilation, same):
    spans = (1, 1) if same else (np.subtract(size, 1) * dilation + 1).tolist()
    return (
        1,
        *(
            (length - span) // step + 1
            for length, span, step in zip(x.shape[1:], spans, stride, strict=False)
        ),
    )


def random_graph(seed, steps=6):
    """A small graph of awkward shapes. Its last tensor is the output, so that nothing hides an error."""
    rng = np.random.default_rng(seed)

    def pair(high):
        return tuple(rng.integers(1, high + 1, 2).tolist())

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    graph = Graph((*rng.integers(4, 13, 2).tolist(), pick(1, 2, 3, 4, 6, 16)), seed)
    x = graph.conv(graph.input, pick(3, 4, 6, 8, 17, 36), pair(4), activation=pick(0, 1))
    for _ in range(steps):
        _, height, width, channels = x.shape
        size, activation = pair(3), pick(0, 0, 1, 2, 3)
        same = pick(True, False) or min(height, width) < 5
        match pick(
            "conv", "conv", "groups", "depthwise", "add", "pool", "mean", "pad", "join", "unary", "other"
        ):
            case "conv":
                x = graph.conv(x, pick(1, 5, 16, 33, 70), size, pair(2), pair(2), same, 1, activation)
            case "groups":
                groups = pick(*(count for count in (1, 2, 3, 4) if channels % count == 0))
                x = graph.conv(x, groups * pick(1, 3, 18), size, pair(2), (1, 1), same, groups, activation)
            case "depthwise":
                x = graph.conv(x, channels * pick(1, 1, 2), size, pair(2), pair(2), same, 0, activation)
            case "add":
                x = graph.add(x, graph.conv(x, channels, size), activation)
            case "pool":
                x = graph.pool(x, pick("MAX", "AVERAGE"), size, pair(3), same, activation)
            case "mean":
                x = graph.mean(x, pick((1, 2), (1,), (2,), (3,)))
            case "pad":
                x = graph.pad(x, rng.integers(0, 3, (3, 2)).tolist())
            case "join":
                x = graph.concatenate(x, graph.conv(x, channels, size), pick(1, 2, 3, -1))
            case "unary":
                x = graph.unary(x, pick("QUANTIZE", "RELU", "RELU6", "TANH"))
            case _:
                x = pick(
                    lambda x: graph.reshape(x, (1, x.shape[2], x.shape[3], x.shape[1])),
                    lambda x: graph.dense(x, 7, flatten=False),
                    lambda x: graph.add(
                        x, graph.tensor(x.shape[3:], values=rng.integers(-128, 128, x.shape[3]))
                    ),
                )(x)
    if prod(x.shape) == 1 or pick(True, False):
        x = graph.dense(x, pick(2, 10, 21), per_channel=pick(True, False))
    return graph.content(x)


def resnet(blocks, seed=0):
    """Three stages of residual blocks on 32 x 32 x 3, with `blocks` in each."""
    graph = Graph((32, 32, 3), seed)
    x = graph.conv(graph.input, 16, activation=1)
    for stage, count in enumerate(blocks):
        for block in range(count):
            channels, stride = 16 << stage, (2, 2) if stage and not block else (1, 1)
            y = graph.conv(graph.conv(x, channels, stride=stride, activation=1), channels)
            x = graph.add(x if stride == (1, 1) else graph.conv(x, channels, (1, 1), stride), y, activation=1)
    return graph.content(graph.dense(graph.mean(x, (1, 2), keep=False), 10))


def imported(content, folder):
    path = folder / "model.tflite"
    path.write_bytes(content)
    return tflite.read(path, ModelOptions())


def random_codes(network, count, seed=0):
    """The first two samples are all -128 and all 127."""
    codes = np.random.default_rng(seed).integers(-128, 128, (count, *network.input.shape), np.int8)
    codes[0], codes[1] = -128, 127
    return codes


def litert_logits(content, inputs):
    """What feeds the softmax, or else the output, for inputs of the model's own type."""
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    source, logits = interpreter.get_input_details()[0], interpreter.get_output_details()[0]["index"]
    for operator in interpreter._get_ops_details():
        if operator["op_name"] == "SOFTMAX":
            logits = operator["inputs"][0]
    rows = []
    for sample in inputs:
        interpreter.set_tensor(source["index"], sample.reshape(source["shape"]))
        interpreter.invoke()
        rows.append(interpreter.get_tensor(logits).ravel())
    return np.array(rows)
