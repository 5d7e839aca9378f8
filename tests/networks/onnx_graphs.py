"""Small float ONNX models with random weights, and onnxruntime as their quantiser and their oracle."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization


class Graph:
    """Each method adds a node and returns its output's name. The input is "x"."""

    def __init__(self, *shape):
        self.shape, self.nodes, self.constants = shape, [], []
        self.rng = np.random.default_rng(0)

    def __call__(self, operator, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name + "_node", **attributes))
        return name

    def constant(self, values):
        values = np.asarray(values)
        name = f"constant{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(values.astype("f4") if values.dtype.kind == "f" else values, name)
        )
        return name

    def random(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, *shape, **attributes):
        return self("Conv", x, self.random(*shape), self.random(shape[0]) / 4, **attributes)

    def dense(self, x, inputs, outputs=5):
        return self(
            "Gemm", self("Flatten", x), self.random(outputs, inputs), self.random(outputs) / 4, transB=1
        )

    def save(self, path):
        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", *self.shape])
        result = helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, ["N", "classes"])
        graph = helper.make_graph(self.nodes, "test", [source], [result], self.constants)
        onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
        return path


def quantise(path, inputs, form="QDQ", activations="QUInt8", weights="QInt8", **options):
    feeds = ({onnx.load(path).graph.input[0].name: each[None]} for each in inputs)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    target = path.with_suffix(".int8.onnx")
    quantization.quantize_static(
        path,
        target,
        Reader(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
        **options,
    )
    return target


def runtime_outputs(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Without VNNI, the default kernels can saturate their partial sums.
    if not np._core._multiarray_umath.__cpu_features__.get("AVX512VNNI"):
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return np.array([session.run(None, {name: each[None]})[0].ravel() for each in inputs])
