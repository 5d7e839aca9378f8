import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from axcgen import InputError, kernel, signed, storage, unsigned
from axcgen.eda.verilog import generate
from axcgen.kernels.approximations import Approximator
from axcgen.kernels.loading import read
from axcgen.kernels.products import signed_digits
from axcgen.kernels.reference import evaluate
from axcgen.kernels.space import KernelSpace
from axcgen.options import CircuitOptions
from axcgen.point import Point
from tests.kernels.programs import EXAMPLES, all_inputs, kernels, plain_outputs


def some_design(declared, codes, seed):
    space = KernelSpace(Approximator(declared.trace, codes), False, bool)
    rng = np.random.default_rng(seed)
    return space.design(rng.integers(space.upper + 1) // np.where(space.upper > 1, rng.integers(1, 4), 1))


def mismatches(design, codes, **options):
    return Point(design, {"id": 0}, codes).simulate(codes, **options)["mismatches"]


@settings(max_examples=100)
@given(kernels(), st.integers(0, 99))
def test_the_exact_design_is_exact_and_any_other_keeps_its_ranges(declared, seed):
    codes = all_inputs(declared)[::3]
    exact = storage.loads(storage.dumps(Approximator(declared.trace).exact))
    assert (exact.scores(codes) == plain_outputs(declared, codes)).all()
    design = some_design(declared, codes, seed)
    assert (design.compiled_scores(codes) == design.scores(codes)).all()
    values = evaluate(design.graph, codes.T, range(len(design.graph.nodes)))
    for node, each in zip(design.graph.nodes, values, strict=True):
        assert node.low <= each.min() and each.max() <= node.high and not (each & (1 << node.zeros) - 1).any()
    for column, (bits, is_signed) in zip(design.scores(codes).T, exact.output_types, strict=True):
        assert not (column + (is_signed << bits - 1) >> bits).any()


@settings(max_examples=14)
@given(kernels(), st.integers(0, 99), st.sampled_from([None, 0, 1, 2, 7]), st.booleans())
def test_verilog_equals_the_emulator(declared, seed, pipeline, dsp):
    codes = np.random.default_rng(seed).permutation(all_inputs(declared))[:200]
    design = Approximator(declared.trace).exact if seed % 3 == 0 else some_design(declared, codes, seed)
    assert mismatches(design, codes, pipeline=pipeline, dsp=dsp) == 0


@pytest.mark.parametrize("seed", [0, 1])
def test_wide_signed_products_with_their_extremes(seed):
    declared = kernel(a=signed(24, shape=2), b=unsigned(20), c=signed(24))(
        lambda a, b, c: a[0] * b - a[1] * c - 12345 * c
    )
    signature = declared.trace.signature
    codes = signature.uniform_codes(60, np.random.default_rng(0))
    codes[:30] = np.where(codes[:30] & 1, *signature.limits)
    design = some_design(declared, codes, seed) if seed else Approximator(declared.trace).exact
    assert mismatches(design, codes) == 0


def test_manifest_and_refusals():
    exact = Approximator(read(EXAMPLES / "polar.py").trace).exact
    manifest = generate(exact, CircuitOptions(pipeline=3)).manifest
    assert [(each["name"], each["lsb"], each["type"]) for each in manifest["features"]] == [
        ("x", 0, "s8"),
        ("y", 8, "s8"),
        ("angle", 16, "u8"),
    ]
    assert manifest["outputs"][1] == {"name": "projection", "lsb": 8, "bits": 9, "type": "s9"}
    assert (manifest["latency"], manifest["output_bits"]) == (3, 24)
    with pytest.raises(InputError, match="--macs"):
        exact.circuit(CircuitOptions(macs=4))


def test_signed_digits_sum_to_the_constant():
    assert signed_digits(255) == [(8, 1), (0, -1)]
    assert all(sum(sign << bit for bit, sign in signed_digits(each)) == each for each in range(-600, 600))
