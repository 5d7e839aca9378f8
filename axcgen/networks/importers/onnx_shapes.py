"""Operators that only move values, and those that exporters use to compute constants and shapes."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import onnx

from axcgen.errors import InputError
from axcgen.networks.importers.onnx_file import array_of, check_size
from axcgen.networks.importers.onnx_values import Weights, constant

REARRANGEMENTS = ("Identity", "Dropout", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze")
ARITHMETIC: dict[str, np.ufunc] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}


def rearrange(
    attributes: dict[str, Any], x: np.ndarray, detail: Any = None, training: Any = None
) -> np.ndarray:
    listed = attributes.get("axes") if detail is None else constant(detail, "shape or axes").ravel().tolist()
    match attributes["operator"]:
        case "Reshape":
            return x.reshape([length or x.shape[at] for at, length in enumerate(listed or ())])
        case "Flatten":
            return x.reshape(prod(x.shape[: attributes.get("axis", 1)]), -1)
        case "Transpose":
            return x.transpose(attributes.get("perm"))
        case "Squeeze":
            return x.squeeze(listed and tuple(listed))
        case "Unsqueeze":
            return np.expand_dims(x, tuple(listed or ()))
        case "Dropout" if training is not None and constant(training, "training mode").any():
            raise InputError("the model was exported in training mode")
    return x


def _rearranged(attributes: dict[str, Any], x: Any, *others: Any) -> Any:
    if isinstance(x, Weights):
        if x.scale.size == 1:
            return Weights(rearrange(attributes, x.codes, *others), x.scale.ravel(), x.zero_point.ravel())
        parts = np.broadcast_arrays(x.codes, x.scale, x.zero_point)
        return Weights(*(rearrange(attributes, part, *others) for part in parts))
    return rearrange(attributes, x, *others)


def _constant(attributes: dict[str, Any]) -> np.ndarray:
    name, value = next(iter(attributes.items()))
    return (
        array_of(value) if name == "value" else np.array(value, np.float32 if "float" in name else np.int64)
    )


def _filled(attributes: dict[str, Any], shape: np.ndarray) -> np.ndarray:
    check_size(shape.tolist())
    value = array_of(attributes["value"]) if "value" in attributes else np.zeros(1, np.float32)
    return np.full(shape.tolist(), value.item(), value.dtype)


def _gathered(attributes: dict[str, Any], x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    check_size((x.size, indices.size))
    return np.asarray(x.take(indices, attributes.get("axis", 0)))


def _joined(attributes: dict[str, Any], *parts: np.ndarray) -> np.ndarray:
    check_size([sum(part.size for part in parts)])
    return np.concatenate(parts, attributes["axis"])


def _sliced(attributes: dict[str, Any], x: np.ndarray, *limits: Any) -> np.ndarray:
    given: list[Any] = [*(limits or map(attributes.get, ("starts", "ends", "axes"))), None, None]
    starts, ends, axes, steps = given[:4]
    index = [slice(None)] * x.ndim
    for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
        index[at if axes is None else axes[at]] = slice(start, end, None if steps is None else steps[at])
    return x[tuple(index)]


def _computed(attributes: dict[str, Any], a: Any, b: Any) -> np.ndarray:
    a, b = constant(a, "input"), constant(b, "input")
    check_size(np.broadcast_shapes(a.shape, b.shape))
    return np.asarray(ARITHMETIC[attributes["operator"]](a, b)).astype(a.dtype)


# Each takes a node's attributes and its constant inputs.
FOLDED: dict[str, Callable[..., Any]] = {
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "Shape": lambda attributes, x: np.array(
        x.shape[attributes.get("start") : attributes.get("end")], np.int64
    ),
    "Cast": lambda attributes, x: constant(x, "input").astype(
        onnx.helper.tensor_dtype_to_np_dtype(attributes["to"])
    ),
    "Gather": _gathered,
    "Concat": _joined,
    "Slice": _sliced,
    **dict.fromkeys(ARITHMETIC, _computed),
    **dict.fromkeys(REARRANGEMENTS, _rearranged),
}
