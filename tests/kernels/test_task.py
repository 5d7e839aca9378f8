import json

import numpy as np
import pytest

from axcgen import InputError, explore, kernel, open_run, signed
from axcgen.kernels.loading import read
from axcgen.kernels.task import prepare
from axcgen.options import ExploreOptions
from tests.kernels.programs import EXAMPLES


def test_a_run_beats_uniform_dropping_and_outlives_its_kernel_file(tmp_path, cli):
    source, run, rows = tmp_path / "my blend.py", tmp_path / "run", tmp_path / "rows.csv"
    source.write_text((EXAMPLES / "pixel_blending.py").read_text())
    cli("explore", "--model", source, "--alpha", 4, "-o", run, "--generations", 4, "--jobs", 1)
    source.unlink()
    codes = np.random.default_rng(5).integers(0, 256, (3000, 3))
    np.savetxt(rows, codes, "%d", ",", header="a,b,weight", comments="")
    a, b, weight = codes.T
    errors = np.array(cli("predict", run, rows).stdout.split(), int) - (a * weight + b * (255 - weight) >> 8)
    assert errors.any() and np.mean(abs(errors) <= 4) > 0.98
    uniform = open_run(run).summary["facts"]["best uniform k, luts"]
    assert json.loads(cli("synth", run, "--json").stdout)["luts"] < 0.8 * uniform
    assert json.loads(cli("simulate", run, rows, "--rows", 100, "--json").stdout)["mismatches"] == 0


def test_exploring_from_python_on_samples():
    declared = kernel(x=signed(8, shape=2))(lambda x: x[0] * x[1])
    samples = np.random.default_rng(0).integers(-20, 20, (4000, 2))
    point = explore(samples, model=declared, alpha=16, generations=1, population=8, jobs=1).point("loss:1")
    errors = point.predict(samples)[:, 0] - samples.prod(1)
    assert errors.any() and np.mean(abs(errors) <= 16) > 0.98


def test_the_uniform_baseline_is_plain_precision_scaling():
    task = prepare(read(EXAMPLES / "sums.py"), None, None, None, ExploreOptions(alpha=28, method="paper"))
    codes = task.heldout.codes
    assert task.facts["best uniform k at loss:1"] == 3
    assert (task.space.design(task.space.uniform(3)).scores(codes)[:, 0] == (codes & -8).sum(1)).all()


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("sums", {}, "needs --alpha"),
        ("sums", {"alpha": 1, "trees": 3}, "--trees"),
        ("sums", {"alpha": 1, "input": "u8"}, "--input"),
        ("image_blending", {"alpha": 1}, "one tile"),
    ],
)
def test_refusals(name, options, cause):
    with pytest.raises(InputError, match=cause):
        prepare(read(EXAMPLES / f"{name}.py"), None, None, None, ExploreOptions(**options))
