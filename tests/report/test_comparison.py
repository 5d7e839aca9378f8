import numpy as np
import pytest
from pymoo.indicators.hv import HV

import axcgen
from axcgen.report.comparison import compare, hypervolumes


def run_of(*points, target="lut6", **summary):
    """`points` are (cost, accuracy), the exact design last."""
    entries = [
        {"id": f"p{at}", "cost": cost, "heldout_accuracy": accuracy, "heldout_loss": points[-1][1] - accuracy}
        for at, (cost, accuracy) in enumerate(points)
    ]
    entries[-1]["id"] = "exact"
    front = {"kind": "forest", "objective": "luts", "search": {"heldout_rows": 100}, "points": entries}
    return axcgen.Run({"front": front | summary, "defaults": {"target": target}}, None, None)


def test_coverage_both_ways_leaves_the_exact_design_out():
    a = run_of((10, 90), (20, 95), (100, 96))
    b = run_of((5, 80), (10, 90), (15, 89), (30, 94), (100, 96))
    summary = compare({"a": a, "b": b}).summary
    assert summary["coverage"] == [[1, 0.75], [0.5, 1]]
    assert [(each["name"], each["loss:1"]["cost"]) for each in summary["runs"]] == [("a", 20), ("b", 100)]


def test_hypervolume_equals_pymoos():
    fronts = list(np.random.default_rng(0).uniform(1, 50, (3, 12, 2)))
    logged = np.array(fronts)
    logged[..., 0] = np.log(logged[..., 0])
    low, extent = logged.min((0, 1)), 1.1 * np.ptp(logged, axis=(0, 1))
    expected = [HV(ref_point=low + extent)(front) / extent.prod() for front in logged]
    assert hypervolumes(fronts) == pytest.approx(expected)


def test_free_points_and_lone_exact_designs():
    free, lone = run_of((0, 95), (9, 95)), run_of((9, 95))
    volumes = [each["hypervolume"] for each in compare([free, lone]).summary["runs"]]
    assert volumes == pytest.approx([1, 0.1 / 1.1])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"objective": "area"}, "area"),
        ({"target": "ice40"}, "luts on ice40"),
        ({"metric": "balanced"}, "balanced"),
    ],
)
def test_unlike_measures_are_refused(other, cause):
    with pytest.raises(axcgen.InputError, match=cause):
        compare([run_of((9, 95)), run_of((9, 95), **other)])


def test_other_rows_are_pointed_out(caplog):
    compare([run_of((9, 95)), run_of((9, 94))])
    assert "held-out rows" in caplog.text
