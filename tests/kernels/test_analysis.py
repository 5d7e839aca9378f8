import json

import numpy as np
import pyagrum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from axcgen import InputError, analyze, kernel, signed, unsigned
from axcgen.kernels.analysis import bayesian, distributions, sweep
from axcgen.kernels.loading import read
from tests.kernels.programs import EXAMPLES, all_inputs, kernels, plain_outputs

SUMS = EXAMPLES / "sums.py"


def classes_of(output):
    return output.precise, output.acceptable, output.unacceptable


def true_classes(errors, alpha):
    return np.mean(errors == 0), np.mean((errors != 0) & (abs(errors) <= alpha)), np.mean(abs(errors) > alpha)


def true_errors(declared, drops):
    codes = all_inputs(declared)
    return plain_outputs(declared, codes) - plain_outputs(declared, codes >> drops << drops)


@settings(max_examples=60)
@given(kernels(), st.lists(st.integers(0, 2), min_size=3, max_size=3), st.integers(0, 12))
def test_every_method_against_python_on_all_inputs(declared, drops, alpha):
    errors, drop = true_errors(declared, np.array(drops)).T, dict(zip("xyz", drops, strict=True))
    for output, truth in zip(analyze(declared, drop, alpha).outputs, errors, strict=True):
        assert output.exact and classes_of(output) == pytest.approx(true_classes(truth, alpha), abs=1e-9)
        assert (output.mean_error, output.bias) == pytest.approx((abs(truth).mean(), truth.mean()), abs=1e-6)
        assert output.worst_error == abs(truth).max()
    simulated = analyze(declared, drop, alpha, method="simulate", samples=20_000).outputs
    modelled = analyze(declared, drop, alpha, method="paper").outputs
    for output, model, truth in zip(simulated, modelled, errors, strict=True):
        assert classes_of(output) == pytest.approx(true_classes(truth, alpha), abs=1.5 * output.margin)
        assert output.worst_error >= abs(truth).max()
        assert sum(classes_of(model)) == pytest.approx(1)


@settings(max_examples=8)
@given(kernels())
def test_compiled_sampling_is_within_a_tenth_of_a_point(declared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distributions, "MAX_COMBINATIONS", 0)
        outputs = analyze(declared, 1, 2).outputs
    for output, truth in zip(outputs, true_errors(declared, 1).T, strict=True):
        assert classes_of(output) == pytest.approx(true_classes(truth, 2), abs=0.001)
        assert output.margin < 0.001
        assert output.bias == pytest.approx(truth.mean(), abs=0.01 * truth.std() + 1e-9)


@pytest.mark.parametrize("name", ["matrix2_8bit", "matrix2_16bit", "dct", "pixel_blending", "polar"])
def test_examples_agree_with_simulation(name):
    declared = read(EXAMPLES / f"{name}.py")
    for best, plain in zip(
        sweep(declared, [2]), sweep(declared, [2], method="simulate", samples=10**5), strict=True
    ):
        assert best.mean_classes == pytest.approx(plain.mean_classes, abs=0.007)


def test_repeated_subgraphs_are_analysed_once_but_reuse_tells_them_apart():
    analysis = analyze(EXAMPLES / "box_blur.py", 3, 4)
    assert (len(analysis.distinct), len(analysis.outputs), analysis.outputs[-1].exact) == (1, 192, True)
    declared = kernel(x=signed(8, shape=3))(lambda x: (x[0] + x[1], x[1] + x[2], x[0] + x[0]))
    analysis = analyze(declared, 2, 4)
    assert [each.precise for each in analysis.distinct] == pytest.approx([1 / 16, 1 / 4])
    assert [each.precise for each in analyze(declared, "2,x[2]=0", 4).outputs] == pytest.approx(
        [1 / 16, 1 / 4, 1 / 4]
    )


def test_the_papers_tables_2_6_and_8(tmp_path, cli):
    cli(
        "analyze",
        SUMS,
        "--drop",
        2,
        "--alpha",
        4,
        "--export",
        tmp_path / "n.bifxml",
        "--draw",
        tmp_path / "n.svg",
    )
    network = pyagrum.loadBN(str(tmp_path / "n.bifxml"))
    assert network.cpt("x_0").tolist() == [0.25, 0.75, 0]
    precise, acceptable, unacceptable = np.eye(3)
    for node, both_acceptable in (("add1", [0, 2 / 3, 1 / 3]), ("add2", [0, 1 / 2, 1 / 2])):
        table = [
            [precise, acceptable, unacceptable],
            [acceptable, both_acceptable, unacceptable],
            [unacceptable] * 3,
        ]
        assert np.allclose(network.cpt(node).toarray(), table, atol=1e-5)
    assert "add2" in (tmp_path / "n.svg").read_text()


def test_the_papers_model_tells_its_operands_apart_and_samples_large_graphs(monkeypatch):
    declared = kernel(x=unsigned(8), y=unsigned(8))(lambda x, y: 8 * x + y)
    assert classes_of(analyze(declared, "x=1,y=2", 4, method="paper").outputs[0]) == pytest.approx(
        (1 / 8, 3 / 8, 1 / 2)
    )
    exact = analyze(SUMS, 2, 4, method="paper", given=["x[0]=P"]).mean_classes
    monkeypatch.setattr(bayesian, "_EXACT_LOOPS", -1)
    sampled = analyze(SUMS, 2, 4, method="paper", given=["x[0]=P"]).mean_classes
    assert sampled != exact and sampled == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("method", ["best", "sampled", "simulate"])
@pytest.mark.parametrize("evidence", ["x[0]=P", "x[1]=A", "add1=U", "add1=A,x[3]=P", "total=A"])
def test_evidence_conditions_the_truth(method, evidence, monkeypatch):
    x = np.indices((4,) * 4).reshape(4, -1)
    errors = {f"x[{at}]": x[at] for at in range(4)} | {"add1": x[0] + x[1], "total": x.sum(0)}
    keep = np.ones(256, bool)
    for item in evidence.split(","):
        error = errors[item[:-2]]
        keep &= {"P": error == 0, "A": (error > 0) & (error <= 4), "U": error > 4}[item[-1]]
    if method == "sampled":
        monkeypatch.setattr(distributions, "MAX_COMBINATIONS", 0)
    output = analyze(
        SUMS, 2, 4, given=[evidence], method=method.replace("sampled", "best"), samples=10**5
    ).outputs[0]
    assert output.exact == (method == "best")
    assert classes_of(output) == pytest.approx(
        true_classes(errors["total"][keep], 4), abs=output.margin + 1e-9
    )


@pytest.mark.parametrize("method", ["best", "paper", "simulate"])
def test_impossible_evidence_is_refused(method):
    with pytest.raises(InputError, match="never happens"):
        analyze(SUMS, 2, 4, given={"x[0]": "A", "add1": "P"}, method=method)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"drop": 9}, "0 to 8"),
        ({"drop": -1}, "number of bits"),
        ({"drop": "y=1"}, "inputs are x"),
        ({"alpha": float("nan")}, "--alpha"),
        ({"given": ["nobody=P"]}, "--nodes"),
        ({"given": ["x[0]=Q"]}, "NODE=P"),
        ({"data": np.ones((5, 4)) / 2}, "whole numbers"),
        ({"data": np.ones((5, 4)), "method": "paper"}, "--data"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(InputError, match=cause):
        analyze(SUMS, **{"drop": 2, "alpha": 4} | options)


def test_the_command_takes_samples_and_sweeps(tmp_path, cli):
    (tmp_path / "rows.csv").write_text("x[3],x[1],x[2],x[0]\n1,4,8,16\n0,1,1,1\n3,3,3,3\n0,0,0,3\n")
    done = cli("analyze", SUMS, "--drop", "2,x[3]=0", "--alpha", 4, "--data", tmp_path / "rows.csv", "--json")
    output = json.loads(done.stdout)["outputs"][0]
    assert [output[key] for key in ("name", "precise", "acceptable", "unacceptable")] == [
        "total",
        0.25,
        0.5,
        0.25,
    ]
    lines = cli("analyze", SUMS, "--sweep", "--plot", tmp_path / "sweep.png").stdout.splitlines()
    assert lines[1].split() == ["1", "1", "0.062500", "0.250000", "0.687500", "exact"]
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
