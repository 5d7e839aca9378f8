import contextlib

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from axcgen import InputError
from axcgen.data.samples import Samples
from axcgen.models import load_model
from axcgen.options import ModelOptions
from axcgen.point import Point
from tests.networks.onnx_graphs import Graph, quantise, runtime_outputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def residual(g):
    first = g("Relu", g.conv("x", 4, 2, 3, 3, pads=[1, 1, 1, 1]))
    total = g("Relu", g("Add", first, g.conv(first, 4, 1, 3, 3, group=4, auto_pad="SAME_UPPER")))
    return g.dense(g("GlobalAveragePool", total), 4)


def joined(g):
    return g.dense(g("Concat", g.conv("x", 3, 2, 1, 1), g.conv("x", 2, 2, 1, 1), axis=1), 5 * 42)


def pooled(g):
    return g.dense(
        g("MaxPool", g.conv("x", 3, 2, 1, 1), kernel_shape=[3, 2], strides=[2, 3], ceil_mode=1), 27
    )


# For an input of 2 channels, 6 rows and 7 columns.
MODELS = {
    "flattened": lambda g: g.dense("x", 84),
    "dilated": lambda g: g.dense(g.conv("x", 3, 2, 3, 2, dilations=[2, 2], pads=[0, 1, 2, 0]), 3 * 4 * 6),
    "strided": lambda g: g.dense(g.conv("x", 4, 1, 3, 2, group=2, strides=[2, 2], auto_pad="SAME_LOWER"), 48),
    "pooled": pooled,
    "residual": residual,
    "joined": joined,
    "relu6": lambda g: g.dense(g("Clip", g.conv("x", 3, 2, 3, 3), 0.0, 1.5), 60),
    "sigmoid": lambda g: g.dense(g("Sigmoid", g.dense("x", 84, 9)), 9),
    "leaky": lambda g: g.dense(g("LeakyRelu", g.dense("x", 84, 9), alpha=0.2), 9),
    "tanh": lambda g: g.dense(g("Tanh", g.dense("x", 84, 9)), 9),
    "padded": lambda g: g.dense(g("Pad", g.conv("x", 3, 2, 3, 3), [0, 0, 1, 0, 0, 1, 0, 2]), 4 * 5 * 7),
    "matmul": lambda g: g("Add", g("MatMul", g("Flatten", "x"), g.random(5, 84).T), g.random(5)),
    "channel constants": lambda g: g.dense(g("Add", g.random(3, 1, 1), g.conv("x", 3, 2, 3, 3)), 60),
    "transposed": lambda g: g.dense(g("Transpose", g.conv("x", 3, 2, 3, 3), perm=[0, 2, 3, 1]), 60),
}
FLOAT_ONLY = {
    "averaged": lambda g: g.dense(
        g("AveragePool", g.conv("x", 3, 2, 3, 3), kernel_shape=[2, 2], strides=[2, 2]), 12
    ),
    "mean": lambda g: g.dense(
        g("ReduceMean", g("Relu", g.conv("x", 6, 2, 3, 3)), axes=[2, 3], keepdims=0), 6
    ),
    "normalised": lambda g: g.dense(
        g("Div", g("Sub", "x", g.random(2, 1, 1)), 1 + g.random(2, 1, 1) ** 2), 84
    ),
    "batch norm": lambda g: g.dense(
        g("BatchNormalization", g.dense("x", 84, 9), *1 + g.random(4, 9) ** 2), 9
    ),
    "silu": lambda g: g.dense(g("Mul", x := g.conv("x", 3, 2, 3, 3), g("Sigmoid", x)), 60),
    "dropout": lambda g: g.dense(g("Dropout", g("HardSwish", g("Mul", g.dense("x", 84, 9), 2.0))), 9),
}
INPUTS = np.random.default_rng(1).normal(size=(400, 2, 6, 7)).astype(np.float32)


def saved(tmp_path, build, *shape):
    graph = Graph(*shape or (2, 6, 7))
    build(graph)
    return graph.save(tmp_path / "my model.onnx")


def logits_of(path, values, **options):
    samples = Samples(values=values)
    network = load_model(path, ModelOptions()).for_samples(samples, ModelOptions(**options))
    return network, network.scores(network.encode(samples), 1).astype(np.int64)


def assert_equals_runtime(path, inputs, values):
    """The runtime's outputs are dequantised, so their codes differ from the logits by the zero point."""
    network, logits = logits_of(path, values)
    differences = np.rint(runtime_outputs(path, inputs) / network.logit_step) - logits
    assert len(np.unique(logits)) > 20 and len(np.unique(differences)) == 1
    return network


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("name", MODELS)
def test_quantised_models_equal_onnxruntime(tmp_path, name, form):
    path = quantise(saved(tmp_path, MODELS[name]), INPUTS[:40], form, per_channel=True)
    assert_equals_runtime(path, INPUTS, INPUTS.transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dilated", {"activations": "QInt8"}),
        ("residual", {"activations": "QInt8", "form": "QOperator"}),
        ("dilated", {"weights": "QUInt8"}),
        ("relu6", {"extra_options": {"AddQDQPairToWeight": True}}),
    ],
)
def test_other_quantisations(tmp_path, name, options):
    path = quantise(saved(tmp_path, MODELS[name]), INPUTS[:40], **options)
    assert_equals_runtime(path, INPUTS, INPUTS.transpose(0, 2, 3, 1))


def test_channels_last_and_one_dimensional_inputs(tmp_path):
    inputs = INPUTS.transpose(0, 2, 3, 1).copy()
    path = saved(
        tmp_path, lambda g: g.dense(g.conv(g("Transpose", "x", perm=[0, 3, 1, 2]), 3, 2, 3, 3), 60), 6, 7, 2
    )
    assert_equals_runtime(quantise(path, inputs[:40]), inputs, inputs)
    inputs = INPUTS.reshape(-1, 2, 42)
    path = saved(tmp_path, lambda g: g.dense(g.conv("x", 3, 2, 5, strides=[2], pads=[1, 0]), 60), 2, 42)
    assert_equals_runtime(quantise(path, inputs[:40]), inputs, inputs.transpose(0, 2, 1))


def test_the_circuit_equals_onnxruntime(tmp_path):
    values = INPUTS.transpose(0, 2, 3, 1)
    network = assert_equals_runtime(quantise(saved(tmp_path, residual), INPUTS[:40]), INPUTS, values)
    assert Point(network, {"id": 0}, values).simulate(values[:3], scores=True)["mismatches"] == 0


def test_the_model_zoos_mnist_equals_onnxruntime(shared):
    images = np.load(shared / "images" / "mnist_test.npz")["x"][:1000]
    assert_equals_runtime(
        shared / "onnx" / "mnist-12-int8.onnx", images.transpose(0, 3, 1, 2).astype("f4"), images
    )


@pytest.mark.parametrize("name", [*MODELS, *FLOAT_ONLY])
def test_float_models_stay_close(tmp_path, name):
    path = saved(tmp_path, (MODELS | FLOAT_ONLY)[name])
    network, logits = logits_of(path, INPUTS[:100].transpose(0, 2, 3, 1))
    errors = runtime_outputs(path, INPUTS[:100]) / network.logit_step - logits
    assert errors.std() < 2.5 < 20 < logits.std()


def test_lenet_loses_little_and_a_run_says_so(shared, tmp_path):
    from axcgen.networks.task import prepare
    from axcgen.options import ExploreOptions

    with np.load(shared / "images" / "mnist_test.npz") as file:
        samples = Samples(
            values=file["x"][:2500], labels=file["y"][:2500].astype(int), classes=tuple(range(10))
        )
    options = ExploreOptions(scale="1/255", jobs=1)
    model = load_model(shared / "onnx" / "lenet5.onnx", options)
    facts = prepare(model, samples.take(slice(500)), None, samples.take(slice(500, None)), options).facts
    assert facts["float model's held-out accuracy"] > 97 and facts["lost by quantising to int8"] <= 0.5


@pytest.mark.parametrize(
    ("load", "scaler", "activation"),
    [
        (load_digits, None, "relu"),
        (load_breast_cancer, StandardScaler(), "relu"),
        (load_wine, MinMaxScaler(), "tanh"),
        (load_wine, RobustScaler(), "logistic"),
    ],
)
def test_an_mlp_agrees_with_scikit_learn(load, scaler, activation):
    X, y = load(return_X_y=True)
    mlp = MLPClassifier((16, 8), activation=activation, solver="lbfgs", max_iter=40, random_state=0)
    estimator = (make_pipeline(scaler, mlp) if scaler else mlp).fit(X, np.array(list("abcdefghij"))[y])
    model, samples = load_model(estimator, ModelOptions()), Samples(values=X)
    network = model.for_samples(samples.take(slice(0, None, 2)), ModelOptions())
    classes, expected = np.array(network.classes), estimator.predict(X)
    assert (classes[model.float_answers(samples, ModelOptions())] == expected).all()
    assert (classes[network.scores(network.encode(samples), 1).argmax(1)] == expected).mean() > 0.98


def test_refusals_name_their_cause(shared, tmp_path):
    def refused(cause, source):
        with pytest.raises(InputError, match=cause):
            load_model(source, ModelOptions())

    for name in ("qonnx_tfc_2w2a", "qonnx_jettagging"):
        refused("QONNX", shared / "onnx" / f"{name}.onnx")
    refused("operator Cos", saved(tmp_path, lambda g: g.dense(g("Cos", "x"), 84)))
    refused("limit", saved(tmp_path, lambda g: g("Flatten", g("Pad", "x", [0, 0, 9999, 9999, 0, 0, 0, 0]))))
    refused("ties", quantise(saved(tmp_path, FLOAT_ONLY["averaged"]), INPUTS[:9]))
    path = saved(tmp_path, MODELS["dilated"])
    refused("not quantised", quantise(path, INPUTS[:9], op_types_to_quantize=["Gemm"]))
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0)
    refused("another file", path)
    X, y = load_wine(return_X_y=True)
    refused("not fitted", MLPClassifier())
    refused("several labels", MLPClassifier(2, max_iter=1).fit(X, np.eye(3)[y]))
    refused("PCA", make_pipeline(PCA(2), MLPClassifier(2, max_iter=1)).fit(X, y))


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    path = saved(tmp_path_factory.mktemp("onnx"), residual)
    return [
        path.read_bytes(),
        *(quantise(path, INPUTS[:9], form).read_bytes() for form in ("QDQ", "QOperator")),
    ]


@settings(max_examples=150)
@given(which=st.integers(0, 2), seed=st.integers(0, 1 << 30), truncate=st.sampled_from([False] * 9 + [True]))
def test_a_damaged_file_gives_a_design_or_a_refusal(sound_files, tmp_path_factory, which, seed, truncate):
    rng, content = np.random.default_rng(seed), bytearray(sound_files[which])
    content[rng.integers(len(content))] = rng.integers(256 if seed % 2 else 8)
    path = tmp_path_factory.getbasetemp() / "damaged.onnx"
    path.write_bytes(content[: rng.integers(len(content))] if truncate else content)
    samples = Samples(values=INPUTS[:4].transpose(0, 2, 3, 1))
    with contextlib.suppress(InputError):
        network = load_model(path, ModelOptions()).for_samples(samples, ModelOptions())
        assert network.tensors(network.encode(samples))[-1].shape == (4, 1, 1, len(network.classes))
