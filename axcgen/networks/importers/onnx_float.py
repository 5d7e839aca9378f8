"""A float ONNX model, which onnxruntime's static quantiser turns into int8 once there are samples."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import onnx
from onnx import TensorProto, helper, shape_inference, version_converter

from axcgen.data.samples import Features, Samples
from axcgen.data.unpacking import blaming
from axcgen.errors import InputError
from axcgen.networks.design import Network
from axcgen.networks.importers.onnx_file import array_of, check_size, input_shape, parse, session_of
from axcgen.networks.importers.onnx_graph import OPERATORS, Layout, layouts, translate
from axcgen.networks.importers.onnx_shapes import FOLDED
from axcgen.networks.inputs import Input
from axcgen.options import ModelOptions, core_count

CALIBRATION_ROWS = 512
# Scales for each channel need 13, and shapes are followed through a computed reshape from 14.
_LOWEST_OPSET = 14
_QUANTISED = sorted({*OPERATORS.keys() - FOLDED.keys(), "Add", "Sub", "Mul", "Div", "Concat"} - {"Pad"})
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, kw_only=True, eq=False)
class FloatNetwork:
    kind: ClassVar[str] = "network"

    path: Path  # for messages
    model: onnx.ModelProto  # up to its logits
    sigmoid: bool
    layout: Layout

    @classmethod
    def of(cls, path: Path, model: onnx.ModelProto, sigmoid: bool) -> "FloatNetwork":
        graph = model.graph
        if graph.input[0].type.tensor_type.elem_type != TensorProto.FLOAT:
            raise InputError("the input of a model without quantisation must be float32")
        for tensor in graph.initializer:
            array_of(tensor)
        graph.input[0].CopyFrom(
            helper.make_tensor_value_info(graph.input[0].name, TensorProto.FLOAT, input_shape(model))
        )
        graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
        standard = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
        if not standard:
            raise InputError("the model doesn't state its operator set")
        # Before version 4 of the format, each constant had to be an input too.
        model.ir_version = max(model.ir_version, 7)
        _check_tensors(model)
        if standard[0] < _LOWEST_OPSET:
            model = version_converter.convert_version(model, _LOWEST_OPSET)
        _check_tensors(model)
        return cls(path=path, model=model, sigmoid=sigmoid, layout=layouts(model)[0])

    @property
    def features(self) -> Features:
        return Features(self.layout[1].size)

    def for_samples(self, samples: Samples, options: ModelOptions) -> Network:
        """Calibrates on up to CALIBRATION_ROWS of `samples`, which must not be held-out rows."""
        source = self._source(options)
        rows = calibration_rows(samples)
        logging.getLogger("axcgen").info(f"Quantising the float model to int8 on {len(rows):,} rows.")
        network = self.quantise(seen_values(source, rows))
        return replace(network, input=replace(network.input, scale=source.scale, offset=source.offset))

    def quantise(self, values: np.ndarray) -> Network:
        """`values` are what the model sees, a flat H x W x C row for each sample."""
        from onnxruntime import quantization

        feeds = self._feeds(values)

        class Reader(quantization.CalibrationDataReader):
            def get_next(self) -> dict[str, np.ndarray] | None:
                return next(feeds, None)

        with blaming(self.path, "a model"), TemporaryDirectory() as folder, _quiet_root_logger():
            folded, quantised = Path(folder, "folded.onnx"), Path(folder, "quantised.onnx")
            session_of(self.model, folded)  # folds batch normalisation into the weights
            quantization.quantize_static(
                folded,
                quantised,
                Reader(),
                quant_format=quantization.QuantFormat.QDQ,
                op_types_to_quantize=_QUANTISED,
                nodes_to_exclude=_name_gates(folded),
                per_channel=True,
                extra_options={"ForceQuantizeNoInputCheck": True},
            )
            return translate(parse(quantised), self.sigmoid, [self.layout], exact=False)

    def float_answers(self, samples: Samples, options: ModelOptions) -> np.ndarray:
        """The index of the class that the model gives each sample before it is quantised."""
        source = self._source(options)
        session = session_of(self.model, jobs=core_count(getattr(options, "jobs", None)))
        answers = []
        for start in range(0, len(samples), _ROWS_AT_ONCE):
            for feed in self._feeds(seen_values(source, samples.take(slice(start, start + _ROWS_AT_ONCE)))):
                logits = session.run(None, feed)[0]
                answers.append(logits.argmax() if logits.size > 1 else logits.item() > 0)
        return np.array(answers, np.int64)

    def _source(self, options: ModelOptions) -> Input:
        return Input(shape=self.layout[0], step=1, zero_point=0).with_options(options)

    def _feeds(self, values: np.ndarray) -> Iterator[dict[str, Any]]:
        return ({self.model.graph.input[0].name: row[self.layout[1]]} for row in values.astype(np.float32))


def calibration_rows(samples: Samples, count: int = CALIBRATION_ROWS) -> Samples:
    return samples.take(np.sort(np.random.default_rng(0).permutation(len(samples))[:count]))


def seen_values(source: Input, samples: Samples) -> np.ndarray:
    values = source.tensors(samples) * np.array(source.scale) + np.array(source.offset)
    if not np.isfinite(values).all():
        raise InputError("the data has missing or infinite values, which a network can't take")
    return values.reshape(len(samples), -1)


def _name_gates(path: Path) -> list[str]:
    """Names the two nodes of each `x * sigmoid(x)` in the file. Left in floats, they become one table."""
    model, names = parse(path), list[str]()
    gates = {node.output[0]: node for node in model.graph.node if "Sigmoid" in node.op_type}
    for node in model.graph.node:
        for gate in filter(None, map(gates.get, node.input)):
            if node.op_type == "Mul" and gate.input[0] in node.input:
                gate.name, node.name = gate.name or gate.output[0], node.name or node.output[0]
                names += gate.name, node.name
    path.write_bytes(model.SerializeToString())
    return names


def _check_tensors(model: onnx.ModelProto) -> None:
    """onnxruntime would allocate whatever the graph asks for."""
    graph = shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph
    for tensor in (*graph.value_info, *graph.output):
        check_size([axis.dim_value or 1 for axis in tensor.type.tensor_type.shape.dim])


@contextmanager
def _quiet_root_logger() -> Iterator[None]:
    """The quantiser logs advice to the root logger, which without a handler would set up one for good."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
