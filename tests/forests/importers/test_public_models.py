"""Models that other tools wrote, against the outputs published with them."""

import os
import re

import numpy as np
import pandas as pd
import pytest

from axcgen.data.reading import load_samples
from axcgen.models import load_model
from axcgen.options import ModelOptions
from axcgen.storage import digest

INPUTS = {
    "pmml/knime211_rf_iris.pmml": "iris_underscore",
    "pmml/knime35_ensemble_audit.pmml": "audit",
    "pmml/knime35_ensemble_iris.pmml": "iris_underscore",
    "pmml/lightgbm_iris.pmml": "iris",
    "pmml/r_rf_audit.pmml": "audit",
    "pmml/r_rf_iris.pmml": "iris_underscore",
    "pmml/sklearn_gb_iris.pmml": "iris",
    "pmml/sklearn_rf_iris.pmml": "iris",
    "pmml/sklearn_tree_audit.pmml": "audit_sklearn",
    "pmml/xgboost_iris.pmml": "iris",
    "xgboost/iris_dart.json": "iris",
    "xgboost/iris_na.json": "iris_na_xgboost",
    "xgboost/iris_v17.json": "iris",
    "lightgbm/iris_na.txt": "iris_na_lightgbm",
    "lightgbm/rf_iris.txt": "iris",
    "lightgbm/versicolor.txt": "versicolor",
}


def run(shared, name, rows):
    design = load_model(shared / "forests" / name, ModelOptions())
    samples = load_samples(shared / "forests" / "inputs" / f"{rows}.csv", features=design.features)
    design = design.for_samples(samples, ModelOptions())
    return design, samples, design.scores(design.encode(samples))


@pytest.mark.parametrize("name", INPUTS)
def test_expected_outputs(shared, name):
    design, _, scores = run(shared, name, INPUTS[name])
    expected = pd.read_csv((shared / "forests" / name).with_suffix(".expected.csv"), dtype=str)
    assert [str(design.classes[at]) for at in scores.argmax(axis=1)] == expected.iloc[:, 0].tolist()
    probabilities = expected.filter(regex="(?i)probability").to_numpy(float)
    if probabilities.size:
        np.testing.assert_allclose(design.likelihoods(scores), probabilities, atol=1e-6, rtol=0)


def test_nyoka_forest(shared):
    design, samples, scores = run(shared, "pmml/pyals_rf5_segment.pmml", "segment_pyals")
    assert (scores.argmax(axis=1) == samples.labels_among(design.classes)).sum() == 226


def test_numbered_classes_take_the_sorted_names(shared):
    design, samples, scores = run(shared, "xgboost/iris_dart.json", "iris")
    assert samples.spelling_of(design.classes) == ("setosa", "versicolor", "virginica")
    assert (scores.argmax(axis=1) == samples.labels_among(design.classes)).mean() > 0.9


def test_every_pmml_file_imports(shared):
    sizes = {
        path.stem: len(load_model(path, ModelOptions()).roots) for path in shared.glob("forests/pmml/*.pmml")
    }
    assert len(sizes) == 15
    assert (sizes["dmg_tree_golf"], sizes["dmg_majority_vote"], sizes["pyals_knime28_rf_segment"]) == (
        1,
        3,
        10,
    )


def test_weights_looked_up_by_leaf(shared):
    """The row reaches leaves 2, 2 and 3 of the specification's example, which weigh 4.75, 0.5 and 0.5."""
    design = load_model(shared / "forests/pmml/dmg_weighted_majority_vote.pmml", ModelOptions())
    row = load_samples([[4.9, 2.5, 4.5, 1.7]], features=design.features, need_labels=False)
    shares = dict(zip(design.classes, design.likelihoods(design.scores(design.encode(row)))[0], strict=True))
    assert shares == pytest.approx({1: 0, 2: 0.5 / 5.75, 3: 5.25 / 5.75})


@pytest.mark.parametrize(
    ("name", "pattern", "edited"),
    [
        ("lightgbm/iris_na.txt", r"\n", " \r\n"),
        ("xgboost/iris_na.json", r'("default_left": ?\[)([01])', r'\1"\2"'),
    ],
)
def test_an_edited_file_gives_the_same_design(shared, tmp_path, name, pattern, edited):
    original, copy = shared / "forests" / name, tmp_path / name.partition("/")[2]
    text, edits = re.subn(pattern, edited, original.read_text())
    copy.write_text(text)
    assert edits and digest(load_model(copy, ModelOptions())) == digest(load_model(original, ModelOptions()))


def test_predict_keeps_any_label_to_its_line(cli, shared, tmp_path):
    model = (shared / "forests/pmml/r_rf_iris.pmml").read_text().replace("setosa", "sétosa&#10;wild")
    (tmp_path / "model.pmml").write_text(model, encoding="utf-8")
    rows, ascii_only = (
        shared / "forests/inputs/iris_underscore.csv",
        os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    lines = cli("predict", tmp_path / "model.pmml", rows, env=ascii_only).stdout.splitlines()
    assert (len(lines), lines[0]) == (150, r"s\xe9tosa\nwild")
