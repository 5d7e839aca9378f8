from dataclasses import replace

import numpy as np
import pytest

from axcgen import open_run
from axcgen.forests.design import Tables
from axcgen.report.breakdowns import feature_rows, layer_rows, perturbations, unexplained


def test_perturbation_is_the_mean_change_of_scikit_learns_probabilities(forest_run, digits):
    forest, _, (X, _) = digits
    scores = forest_run.point("p01").scores(X)
    expected = np.abs(scores / scores.sum(1, keepdims=True) - forest.predict_proba(X)).mean(1)
    assert expected.any()
    np.testing.assert_allclose(np.sort(perturbations(forest_run)["p01"]), np.sort(expected), atol=1e-6)


def test_bits_below_those_compared_change_no_score(forest_run, digits):
    X = digits[2][0].astype(int)
    rows = feature_rows(forest_run)["p01"]
    assert sum(row.comparators for row in rows) == forest_run.front[0]["comparators"]
    assert any(row.compared_bits < row.bits for row in rows)
    kept = np.zeros_like(X)
    for row in rows:
        at = int(row.name.removeprefix("x"))
        kept[:, at] = X[:, at] & -1 << row.bits - row.compared_bits
    point = forest_run.point("p01")
    np.testing.assert_array_equal(point.scores(kept), point.scores(X))


def test_bits_that_tables_read_count_too(forest_run):
    run, design = open_run(forest_run.folder), forest_run.design("p01")
    # The first pixel is always blank, so no tree reads it.
    wiring = {"bit_feature": [0, 0], "bit_place": [7, 6], "inputs": [[0, 1]], "contents": [6]}
    tables = Tables(**{name: np.array(values) for name, values in wiring.items()})
    run.design = lambda _: replace(design, tables=tables)
    assert feature_rows(run)["p01"][-1] == ("x0", 0, 2, 8)


def test_a_new_scale_is_no_error_but_noise_is():
    exact, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    assert unexplained(exact, 3 * exact + 7) == pytest.approx(0, abs=1e-4)
    assert unexplained(exact, exact + noise) == pytest.approx(100 / np.sqrt(2), abs=0.5)
    assert unexplained(exact, 0 * exact) == 100


def test_layers_add_up_to_the_fronts_energy(network_run):
    rows = layer_rows(network_run)
    for point in network_run.front:
        assert sum(row.energy for row in rows[point["id"]]) == pytest.approx(100 * point["cost"])
    assert [row.error for row in rows["exact"]] == [0] * 5


def test_layer_outputs_equal_the_reference(network_run):
    design, codes = network_run.design("p01"), network_run.stimulus[:2]
    for ours, reference in zip(design.layer_outputs(codes).values(), design.tensors(codes)[1:], strict=True):
        np.testing.assert_array_equal(ours, reference)
