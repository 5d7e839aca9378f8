import math

import numpy as np
import pytest
from hypothesis import given

from axcgen import InputError, isqrt, kernel, lookup, signed, unsigned
from axcgen.kernels import traced
from axcgen.kernels.emulator import compile_graph, run
from axcgen.kernels.loading import read
from axcgen.kernels.reference import evaluate
from tests.kernels.programs import EXAMPLES, all_inputs, kernels, plain_outputs


def outputs_of(declared, codes):
    graph = declared.trace.graph
    return run(compile_graph(graph, graph.outputs.tolist()), codes)


@given(kernels())
def test_both_emulators_equal_python_and_stay_in_range(declared):
    graph, codes = declared.trace.graph, all_inputs(declared)
    assert (outputs_of(declared, codes) == plain_outputs(declared, codes)).all()
    values = evaluate(graph, codes.T, range(len(graph.nodes)))
    for node, each in zip(graph.nodes, values, strict=True):
        assert node.low <= each.min() and each.max() <= node.high and not (each & (1 << node.zeros) - 1).any()
    assert (plain_outputs(declared, codes) == np.array(np.broadcast_arrays(*values))[graph.outputs].T).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a @ a.T,
        lambda a: np.array([[1, -2, 3]]) @ a.T,
        lambda a: np.dot(a[0], a[1]),
        lambda a: a.sum(axis=0) - np.sum(a),
        lambda a: np.abs(-a).max(),
        lambda a: np.maximum(a[0], a[1]) + np.minimum(a[0, 0], 3),
        lambda a: np.clip(np.stack([a[0] * 2, a[1]]), -100, 100),
        lambda a: a.astype(np.int32) * np.int64(3) >> 1,
        lambda a: a[0, 0] * np.arange(3) << np.arange(3),
        lambda a: np.cumsum(a[0]) // 3,
        lambda a: isqrt(np.square(a)),
        lambda a: lookup([5, 6, 7, 8], (a >> 6) + 2),
        lambda a: np.convolve(a[0], np.array([1, 2]), "valid"),
        lambda a: np.diff(a),
    ],
)
def test_numpy_code_equals_numpy(function):
    declared = kernel(a=signed(8, shape=(2, 3)))(function)
    codes = declared.trace.signature.uniform_codes(300, np.random.default_rng(0))
    assert (outputs_of(declared, codes) == [np.ravel(function(row.reshape(2, 3))) for row in codes]).all()


def test_wide_quotients_and_products_are_exact():
    declared = kernel(a=signed(30), b=unsigned(30))(lambda a, b: (a * b, a * b // (b // 2 + 3), a // 7))
    codes = declared.trace.signature.uniform_codes(500, np.random.default_rng(0))
    assert outputs_of(declared, codes).tolist() == [list(declared(*row)) for row in codes.tolist()]


def test_ranges_names_and_the_papers_operator_counts():
    trace = read(EXAMPLES / "matrix2_8bit.py").trace
    assert trace.signature.output_names[1] == "product[0,1]"
    assert trace.graph.nodes[-1][4:6] == (0, 2 * 255 * 255)
    assert trace.graph.operator_count == 4 + 8
    # Table 9's operators, and a shift for each output.
    assert read(EXAMPLES / "image_blending.py").trace.graph.operator_count == 36_864 + 12_288


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("y = x if x > 3 else 0", "branch"),
        ("y = x == 2", "branch"),
        ("y = x * 0.5", "0.5 is a float"),
        ("y = np.array([0.5, 1]) @ v", "float"),
        ("y = x / 2", "use //"),
        ("y = x ** 2", r"\*\* is not supported"),
        ("y = x & 3", "& is not supported"),
        ("y = np.cos(v)", "numpy.cos .* axcgen.lookup"),
        ("y = math.sqrt(x)", "axcgen.isqrt"),
        ("y = [1, 2][x]", "axcgen.lookup"),
        ("y = np.zeros(2, int); y[0] = x", "dtype=object"),
        ("y = np.zeros(2, int); y += v", "dtype=object"),
        ("y = 100 // x", "divisor can be zero"),
        ("y = 100 // (x // 4 - 1)", "once bits are dropped"),
        ("y = (x << 40) * (x << 20)", "needs 76 bits"),
        ("y = (v * 2).astype(np.uint8)", "would wrap"),
        ("y = axcgen.isqrt(x << 20)", "entries"),
        ("y = axcgen.lookup(math.cos, x)", "holds integers"),
        ("y = v[5]", "IndexError"),
        ("y = (", "never closed"),
    ],
)
def test_bad_code_is_refused_with_its_line(tmp_path, line, cause):
    path = tmp_path / "my kernel.py"
    path.write_text(
        "import math, axcgen, numpy as np\n"
        "@axcgen.kernel(x=axcgen.unsigned(8), v=axcgen.unsigned(8, shape=2))\n"
        f"def f(x, v):\n    {line}\n    return y\n"
    )
    with pytest.raises(InputError, match=f"my kernel.py:4: .*{cause}"):
        read(path)
    assert min.__class__ is math.sqrt.__class__


def test_a_file_needs_exactly_one_kernel(tmp_path):
    (tmp_path / "none.py").write_text("x = 1\n")
    with pytest.raises(InputError, match="has none"):
        read(tmp_path / "none.py")


def test_size_limits(monkeypatch):
    with pytest.raises(InputError, match="over 500,000 inputs"):
        kernel(x=unsigned(8, shape=(10**6, 10**6)))(lambda x: x)

    @kernel(x=unsigned(8))
    def endless(x):
        while True:
            x = x + 1

    monkeypatch.setattr(traced, "MAX_NODES", 1000)
    with pytest.raises(InputError, match="over 1,000 inputs and operators"):
        _ = endless.trace
