"""Reads a TFLite flatbuffer into plain tensors and operators, without interpreting them."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import tflite

from axcgen.errors import InputError

MAX_ENTRIES = 100_000  # tensors, or operators

_TYPES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
_OPTIONS = {code: name for name, code in vars(tflite.BuiltinOptions).items() if name.endswith("Options")}


@dataclass(frozen=True, kw_only=True, eq=False)
class Tensor:
    shape: tuple[int, ...]
    type: str
    scales: np.ndarray  # float32 values, widened to float64
    zero_points: np.ndarray
    content: np.ndarray | None  # a constant's bytes

    @property
    def scale(self) -> float:
        if len(self.scales) != 1:
            raise InputError("an activation tensor needs exactly one scale")
        return float(self.scales[0])

    @property
    def zero_point(self) -> int:
        """Of the int8 codes: an unsigned tensor's codes are held less 128."""
        zero_point = int(self.zero_points[0]) - 128 * (self.type == "uint8")
        if not -128 <= zero_point <= 127:
            raise InputError(f"the zero point {self.zero_points[0]} is out of range")
        return zero_point

    def constant(self, role: str, *types: str) -> np.ndarray:
        if self.content is None or self.type not in types:
            found = "computed" if self.content is None else self.type
            raise InputError(f"its {role} must be constant {' or '.join(types)}, not {found}")
        if self.content.size != prod(self.shape) * np.dtype(self.type).itemsize:
            raise InputError(f"the file doesn't hold the {prod(self.shape):,} values of its {role}")
        return self.content.view(self.type).reshape(self.shape).copy()


@dataclass(frozen=True, kw_only=True, eq=False)
class Operator:
    place: int  # from 0, as Netron counts
    name: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    options: Any

    def operand(self, at: int) -> Tensor:
        tensor = self.inputs[at]
        if tensor is None:
            raise InputError(f"its input {at} is missing")
        return tensor


@dataclass(frozen=True)
class Graph:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


def parse(content: bytes) -> Graph:
    if content[4:8] != b"TFL3":
        raise InputError("this is not a TFLite model")
    model = tflite.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    if max(graph.TensorsLength(), graph.OperatorsLength()) > MAX_ENTRIES:
        raise InputError(f"the model has more than the limit of {MAX_ENTRIES:,} tensors or operators")
    tensors = [_tensor(model, graph.Tensors(at)) for at in range(graph.TensorsLength())]
    return Graph(
        [tensors[at] for at in _vector(graph.InputsAsNumpy())],
        [tensors[at] for at in _vector(graph.OutputsAsNumpy())],
        [_operator(model, graph.Operators(at), at, tensors) for at in range(graph.OperatorsLength())],
    )


def _tensor(model: Any, tensor: Any) -> Tensor:
    quantisation = tensor.Quantization()
    content = _vector(model.Buffers(tensor.Buffer()).DataAsNumpy())
    with np.errstate(invalid="ignore"):
        scales = _vector(quantisation and quantisation.ScaleAsNumpy()).astype(np.float64)
    if not (np.isfinite(scales) & (scales > 0)).all():
        raise InputError("a tensor's scale is not a positive number")
    if tensor.ShapeLength() > 8:
        raise InputError(f"a tensor has {tensor.ShapeLength()} axes")
    return Tensor(
        shape=tuple(_vector(tensor.ShapeAsNumpy()).tolist()),
        type=_TYPES[tensor.Type()],
        scales=scales,
        zero_points=_vector(quantisation and quantisation.ZeroPointAsNumpy()),
        content=content if content.size else None,
    )


def _operator(model: Any, operator: Any, place: int, tensors: list[Tensor]) -> Operator:
    code = model.OperatorCodes(operator.OpcodeIndex())
    name = tflite.BUILTIN_OPCODE2NAME.get(code.BuiltinCode(), f"number {code.BuiltinCode()}")
    options = None
    if (table := operator.BuiltinOptions()) and operator.BuiltinOptionsType() in _OPTIONS:
        options = getattr(tflite, _OPTIONS[operator.BuiltinOptionsType()])()
        options.Init(table.Bytes, table.Pos)
    return Operator(
        place=place,
        name=f"CUSTOM {code.CustomCode()[:40]!r}" if name == "CUSTOM" else name,
        inputs=tuple(tensors[at] if at >= 0 else None for at in _vector(operator.InputsAsNumpy())),
        outputs=tuple(tensors[at] for at in _vector(operator.OutputsAsNumpy())),
        options=options,
    )


def _vector(field: np.ndarray | int | None) -> np.ndarray:
    """The flatbuffer classes give 0 for a vector that is absent."""
    return field if isinstance(field, np.ndarray) else np.zeros(0, np.int32)
