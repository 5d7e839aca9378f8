"""Opens an ONNX file within limits, and cuts its graph down to what computes the logits."""

from collections.abc import Collection
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from axcgen.errors import InputError
from axcgen.networks.assembly import MAX_TENSOR_VALUES

MAX_NODES = 20_000
MAX_CONSTANT_VALUES = 1 << 26

_QONNX = ("Quant", "IntQuant", "BipolarQuant", "Trunc", "MultiThreshold", "FloatQuant")
_DOMAINS = ("", "ai.onnx", "com.microsoft")
_SIGMOIDS = ("Sigmoid", "QLinearSigmoid")
_LINKS = ("Softmax", "LogSoftmax", "QLinearSoftmax", "ArgMax", *_SIGMOIDS)
_AROUND_LINKS = ("QuantizeLinear", "DequantizeLinear", "Identity", "Cast", "Reshape", "Flatten", "Squeeze")


def parse(path: Path) -> onnx.ModelProto:
    """From bytes, so that no other file that the model names is opened."""
    return onnx.load_model_from_string(path.read_bytes())


def trim_to_logits(model: onnx.ModelProto, operators: Collection[str]) -> bool:
    """Removes the closing softmax and all that the logits don't need. Tells if a sigmoid closed the graph."""
    graph = model.graph
    if len(graph.node) > MAX_NODES:
        raise InputError(f"the model has more than the limit of {MAX_NODES:,} nodes")
    for node in graph.node:
        if node.op_type in _QONNX:
            raise InputError(
                f"it is a QONNX model (operator {node.op_type}); axcgen takes int8 QDQ, QLinear or float ONNX"
            )
        if node.domain not in _DOMAINS:
            raise InputError(f"the operator {node.domain}.{node.op_type} is not supported")
    stored = [
        *graph.initializer,
        *(each.t for node in graph.node for each in node.attribute if each.HasField("t")),
    ]
    for tensor in stored:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise InputError(
                "its weights are in another file; export or save it with external data turned off"
            )
        if min(tensor.dims, default=0) < 0 or prod(tensor.dims) > MAX_CONSTANT_VALUES:
            raise InputError(
                f"the constant {tensor.name!r} passes the limit of {MAX_CONSTANT_VALUES:,} values"
            )
    if graph.sparse_initializer or model.functions:
        raise InputError("sparse constants and local functions are not supported")
    constants = {tensor.name for tensor in graph.initializer}
    _keep(graph.input, [each for each in graph.input if each.name not in constants])
    if len(graph.input) != 1 or len(graph.output) != 1:
        raise InputError(
            f"the model has {len(graph.input)} inputs and {len(graph.output)} outputs; it needs one of each"
        )
    producers = {name: node for node in graph.node for name in node.output}
    logits = name = graph.output[0].name
    link = None
    while (node := producers.pop(name, None)) is not None and node.op_type in (*_LINKS, *_AROUND_LINKS):
        name = node.input[0]
        if node.op_type in _LINKS:
            _check_link(node)
            logits, link = name, node.op_type
    wanted, needed = {logits}, []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            if node.op_type not in operators:
                raise InputError(f"the operator {node.op_type} is not supported")
            needed.append(node)
            wanted.update(filter(None, node.input))
    _keep(graph.node, needed[::-1])
    _keep(graph.initializer, [each for each in graph.initializer if each.name in wanted])
    _keep(graph.output, [onnx.ValueInfoProto(name=logits)])
    del graph.value_info[:]
    return link in _SIGMOIDS


def input_shape(model: onnx.ModelProto) -> tuple[int, ...]:
    """With a batch of one in front."""
    batch, *shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim] or [0]
    if batch > 1 or not 1 <= len(shape) <= 3 or min(shape) < 1:
        raise InputError(
            f"the model's input has the shape {[batch or 'N', *(each or '?' for each in shape)]}; "
            "it needs a batch of 1 or any size, then 1 to 3 axes of fixed length"
        )
    check_size(shape)
    return (1, *shape)


def check_size(shape: Collection[int]) -> None:
    if prod(shape) > MAX_TENSOR_VALUES:
        raise InputError(f"a tensor has the shape {list(shape)}; the limit is {MAX_TENSOR_VALUES:,} values")


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    values = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def array_of(tensor: onnx.TensorProto) -> np.ndarray:
    array = numpy_helper.to_array(tensor)
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise InputError(f"the constant {tensor.name!r} holds NaN")
    return array


def session_of(model: onnx.ModelProto, optimised_path: Path | None = None, jobs: int = 1) -> Any:
    """With a path, the model is saved there after the optimisations that keep to standard operators."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, jobs
    if optimised_path is not None:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(optimised_path)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )


def _check_link(node: onnx.NodeProto) -> None:
    attributes = attributes_of(node)
    if attributes.get("axis", 0 if node.op_type == "ArgMax" else 1) == 0 or attributes.get(
        "select_last_index"
    ):
        raise InputError(f"the closing {node.op_type} must run over the classes, with ties to the first")


def _keep(field: Any, items: list[Any]) -> None:
    del field[:]
    field.extend(items)
