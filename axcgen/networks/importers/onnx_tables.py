"""ONNX's operators on single values. Between two quantisations, any chain of them is one table."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import TensorProto, helper

from axcgen.errors import InputError
from axcgen.networks.importers.onnx_file import session_of
from axcgen.networks.importers.onnx_layers import Attributes
from axcgen.networks.importers.onnx_shapes import ARITHMETIC
from axcgen.networks.importers.onnx_values import Activations, Pending, Reals, Weights, constant

if TYPE_CHECKING:
    from axcgen.networks.importers.onnx_graph import Translation

ACTIVATIONS = (
    "Sigmoid",
    "Tanh",
    "LeakyRelu",
    "HardSigmoid",
    "HardSwish",
    "Elu",
    "Selu",
    "Softplus",
    "Gelu",
    "Abs",
    "Neg",
)


def clip(translation: "Translation", attributes: Attributes, x: Any, *limits: Any) -> Any:
    low, high = (
        attributes.get(name, default) if given is None else constant(given, "limit").item()
        for name, default, given in zip(
            ("min", "max"),
            (0 if attributes["operator"] == "Relu" else -np.inf, np.inf),
            (*limits, None, None),
            strict=False,
        )
    )
    if isinstance(x, Pending):
        least, most = np.clip([x.low, x.high], low, high)
        return replace(x, low=least, high=most)
    return _with_table(x, _table(x).clip(low, high))


def activation(translation: "Translation", attributes: Attributes, x: Any) -> Reals:
    """onnxruntime fills the table, since its functions differ from NumPy's in their last bits."""
    options = dict(attributes)
    node = helper.make_node(options.pop("operator").removeprefix("QLinear"), ["x"], ["y"], **options)
    source, result = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    model = helper.make_model_gen_version(
        helper.make_graph([node], "table", source, result), opset_imports=[helper.make_opsetid("", 20)]
    )
    return _with_table(x, session_of(model).run(None, {"x": _table(x)})[0])


def arithmetic(translation: "Translation", attributes: Attributes, a: Any, b: Any) -> Reals:
    if _is_gate(a, b):
        return _with_table(a, ARITHMETIC[attributes["operator"]](a.table, b.table))
    if isinstance(a, Activations) and isinstance(b, Activations):
        raise InputError("one of its inputs must be constant")
    x: Any
    x, other = (a, b) if isinstance(a, Activations) else (b, a)
    if translation.exact and attributes["operator"] == "Mul" and isinstance(other, Weights):
        raise InputError("a product with a quantised constant is not supported; give the float model")
    operands = _table(x), translation.by_channel(x, constant(other, "other input"))
    return _with_table(x, ARITHMETIC[attributes["operator"]](*(operands if x is a else operands[::-1])))


def _is_gate(a: Any, b: Any) -> bool:
    """Such as `x * sigmoid(x)` in floats: two functions of the same codes."""
    if not (isinstance(a, Reals) and isinstance(b, Reals)) or (a.quantisation and b.quantisation):
        return False
    return a.tensor == b.tensor and np.array_equal(a.places, b.places)


def normalisation(translation: "Translation", attributes: Attributes, x: Any, *statistics: Any) -> Reals:
    table = _table(x)
    if attributes.get("training_mode"):
        raise InputError("the model was exported in training mode")
    gain, bias, mean, variance = (
        translation.by_channel(x, constant(each, "statistics").reshape(-1, *[1] * (x.places.ndim - 2)))
        for each in statistics
    )
    scale = 1 / np.sqrt(variance + np.float32(attributes.get("epsilon", 1e-5))) * gain
    return _with_table(x, table * scale + (bias - mean * scale))


def _table(x: Any) -> np.ndarray:
    if not isinstance(x, Reals):
        raise InputError(
            "its input is not quantised; quantise the whole model statically, or give the float model"
        )
    return x.table


def _with_table(x: Reals, table: np.ndarray) -> Reals:
    unchanged = np.array_equal(table, x.table)
    return replace(x, table=table.astype(np.float32), quantisation=x.quantisation if unchanged else None)
