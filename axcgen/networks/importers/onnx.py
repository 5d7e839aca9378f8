"""Imports an ONNX classifier: a quantised one bit for bit, a float one by quantising it."""

from pathlib import Path

from axcgen.design import Model
from axcgen.errors import require_extra
from axcgen.options import ModelOptions


def read(path: Path, options: ModelOptions) -> Model:
    require_onnx()
    from axcgen.networks.importers.onnx_file import parse, trim_to_logits
    from axcgen.networks.importers.onnx_float import FloatNetwork
    from axcgen.networks.importers.onnx_graph import OPERATORS, layouts, translate

    model = parse(path)
    sigmoid = trim_to_logits(model, OPERATORS)
    if any("Linear" in node.op_type or node.op_type == "QGemm" for node in model.graph.node):
        return translate(model, sigmoid, layouts(model), exact=True)
    return FloatNetwork.of(path, model, sigmoid)


def require_onnx() -> None:
    for module in ("onnx", "onnxruntime"):
        require_extra("onnx", module)
